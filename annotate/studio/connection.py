"""Reaches the study's server: the team's, ours if another command runs it, or else ours, started now."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from voirdire.annotate.studio import server
from voirdire.annotate.studio.access import OWN, Access
from voirdire.annotate.studio.client import TOKEN_VARIABLE, Client
from voirdire.annotate.studio.options import ServerOptions, quietly
from voirdire.data.errors import InputError, quoted


@dataclass(frozen=True)
class Connection:
    client: Client
    site: str
    """The server's key in `Access.accounts`."""
    link: str
    """Where annotators reach it."""
    started: server.Server | None = None

    @property
    def borrowed(self) -> bool:
        """Whether another command runs the server."""
        return self.site == OWN and self.started is None


@contextmanager
def connect(folder: Path, options: ServerOptions, *, private: bool = False) -> Iterator[Connection]:
    """The caller holds the folder's lock. A server that is started `private` is for this command alone."""
    stored = Access.load(folder)
    access = _chosen(stored, options)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "server.lock", blocking=False, thread_local=False))
            running = False
        except Timeout:
            running = True
        started = None
        if running:
            if access.model_copy(update={"port": access.port or stored.port}) != stored:
                raise InputError(
                    f"Another command is serving this study at {_link(stored)}. Stop it first, or leave out "
                    "--url, --host, --port and --public-url to add to its work."
                )
            access = stored
        if access.url != OWN:
            stack.close()
            address, token = access.url, _token(access.url)
        elif running:
            address, token = access.running_at, access.token
        else:
            where = ("127.0.0.1", 0, "") if private else (access.host, access.port, access.public_url)
            started = stack.enter_context(server.running(folder, *where, options.get("tell", quietly)))
            address, token = access.running_at, access.token = started.address, started.token
            access.port = access.port if private else started.port
        if (blur := options.get("blur")) is not None:
            access.blur = blur
        client = stack.enter_context(closing(Client(address, token, own=access.url == OWN)))
        access.save(folder)
        yield Connection(client, access.url, _link(access), started)


def _chosen(access: Access, options: ServerOptions) -> Access:
    url, port, public = options.get("url"), options.get("port"), options.get("public_url")
    given = {
        "host": options.get("host"),
        "port": port,
        "public_url": public and _address(public, "--public-url", with_path=False),
    }
    own = {name: value for name, value in given.items() if value is not None}
    if url is None:
        if not 0 <= (port or 0) <= 65535:
            raise InputError(f"--port {port} is not a port. Use 1 to 65535, or 0 for any free one.")
        return access.model_copy(update=own | {"url": OWN} if own else {})
    if own:
        raise InputError("--url is a server that already runs, so leave out --host, --port and --public-url.")
    return access.model_copy(update={"url": _address(url, "--url", with_path=True)})


def _link(access: Access) -> str:
    return access.url or access.public_url or server.link(access.host, access.port)


def _token(url: str) -> str:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{url} needs a token. Set {TOKEN_VARIABLE} to one from Account & Settings on that server.")
    return token


def _address(url: str, option: str, *, with_path: bool) -> str:
    """Without the page that it was copied from."""
    example = f"Write {option} as https://label.example.org."
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if "@" in url.partition("?")[0]:
        raise InputError(f"{option} holds a login, which would be shown and stored. {example}")
    if not usable:
        raise InputError(f"{quoted(url, 200)} is not a web address. {example}")
    path = parts.path.partition("/projects")[0].partition("/user/")[0].rstrip("/")
    if path and not with_path:
        raise InputError(f"{option} has the path {quoted(path)}, and Label Studio must be at the root. {example}")
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"
