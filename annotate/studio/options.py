"""What a user can choose about the server. This module loads nothing heavy."""

from collections.abc import Callable
from typing import TypedDict

Tell = Callable[[str], None]


def quietly(_: str) -> None:
    """Tells nobody."""


class ServerOptions(TypedDict, total=False):
    """Each stays as it was last time, unless it is given."""

    port: int | None
    """0 takes any that is free."""
    host: str | None
    public_url: str | None
    """Where annotators reach the server, if a proxy is in front of it."""
    url: str | None
    """A server that the team already runs."""
    blur: bool | None
    tell: Tell
    """Called with each step of installing and starting."""
