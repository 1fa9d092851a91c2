"""The one error that users are meant to see, and the pieces of its messages."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave cannot be used. The message names the place and the fix."""


def quoted(value: object, limit: int = 60) -> str:
    """A value as a message shows it: short, in quotes, with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= limit else text[: limit - 1] + "…")


def listed(values: Iterable[object], limit: int = 12) -> str:
    shown = [quoted(value) for value in values]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def choices(wrong: object, known: Iterable[object]) -> str:
    """What to use in place of a name that does not exist."""
    names = [str(name) for name in known]
    nearest = difflib.get_close_matches(str(wrong), names, n=1)
    guess = f"Did you mean {quoted(nearest[0])}? " if nearest else ""
    return f"{guess}Choose from {listed(names, 25)}." if names else "There are none yet."
