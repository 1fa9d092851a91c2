"""Connects to a Ray cluster, or starts one that listens only on loopback."""

import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from voirdire.data.errors import InputError, quoted

LOCAL, AUTO = "local", "auto"
CONNECT_TIMEOUT_SECONDS = 10
ADDRESS_ADVICE = (
    f"Give {LOCAL}, {AUTO} for the cluster that this machine is in, or its head's HOST:PORT, as "
    "10.0.0.1:6379."
)


@contextmanager
def connect_to_ray(address: str) -> Iterator[None]:
    """A connection that the program already has is used, and left open."""
    endpoint = None if address in (LOCAL, AUTO) else _parse_address(address)
    if not find_spec("ray"):
        raise InputError("--ray needs Ray. In voirdire's folder, run: pip install '.[ray]'")
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0"))
        import ray

        if ray.is_initialized():
            if address != AUTO:
                raise InputError(
                    "This program is already connected to Ray. "
                    f"Give ray={AUTO!r} to use that cluster."
                )
        else:
            if endpoint:
                _check_connection(address, endpoint)
            if address == LOCAL or (endpoint and _is_loopback(endpoint[0])):
                stack.enter_context(restrict_to_loopback())
            if address == LOCAL:
                stack.enter_context(_require_token())
            stack.enter_context(
                redirect_stdout(sys.stderr)
            )  # Ray prints events, such as a dead node, there
            stack.callback(ray.shutdown)
            _initialize_ray(address)
        yield


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Ray has no public option for this. If a release renames what is patched, nothing starts."""
    # Else Ray takes its address from the route to a public DNS server, and binds every interface.
    with (
        patch.dict(os.environ, RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage reporting off, it queries clouds' metadata services.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


@contextmanager
def _require_token() -> Iterator[None]:
    """Else any user of this machine could run code in our Ray, and read the responses."""
    from ray import _raylet

    def reload_config() -> None:
        extension: Any = _raylet
        extension.Config.initialize("")
        extension.AuthenticationTokenLoader.instance().reset_cache()

    try:
        with patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)):
            reload_config()
            yield
    finally:
        reload_config()


def _initialize_ray(address: str) -> None:
    import ray

    try:
        # Twenty tries would take minutes on a port that is not Ray's.
        with patch(
            "ray._private.ray_constants.NUM_REDIS_GET_RETRIES", 20 if address == LOCAL else 1
        ):
            ray.init(
                address,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
            )
    except Exception as error:  # Ray has no one type for these
        cause = quoted(" ".join(str(error.__cause__ or error).split()), 300)
        advice = "See its logs, in the folder ray of the temporary folder."
        if address != LOCAL:
            advice = (
                "Run voirdire on one of the cluster's machines, with the cluster's versions of "
                "Python and Ray."
            )
        raise InputError(
            f"--ray {address}: Ray could not be reached or started: {cause}. {advice}"
        ) from error


def _parse_address(address: str) -> tuple[str, int]:
    if "://" in address:
        raise InputError(
            f"--ray {quoted(address)}: Ray Data does not run through a client or a dashboard. "
            f"{ADDRESS_ADVICE}"
        )
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and parts.netloc == address:
            return parts.hostname, parts.port
    raise InputError(f"--ray {quoted(address)} is not an address. {ADDRESS_ADVICE}")


def _check_connection(address: str, endpoint: tuple[str, int]) -> None:
    try:
        socket.create_connection(endpoint, CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"--ray {quoted(address)}: nothing answers there ({error}). "
            "Check the address that `ray start --head` gave."
        ) from error


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
