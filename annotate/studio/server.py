"""Starts and stops the study's own Label Studio."""

import ipaddress
import json
import re
import secrets
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

from voirdire.annotate.studio.access import FILE
from voirdire.annotate.studio.install import DATABASE, install, launch
from voirdire.annotate.studio.options import Tell
from voirdire.data.errors import InputError, quoted
from voirdire.data.files import replacing

LOG = "server.log"
LOOPBACK_NAMES = ["127.0.0.1", "localhost", "[::1]"]


@dataclass(frozen=True)
class Server:
    process: Popen[bytes]
    address: str
    """Where this machine reaches it."""
    port: int
    token: str


def link(host: str, port: int) -> str:
    """Where annotators reach a server that listens on this host."""
    # Not getfqdn, which on many machines is "localhost".
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return f"http://[{name}]:{port}" if ":" in name else f"http://{name}:{port}"


def listenable(host: str, port: int) -> str:
    """The host's address, if the port is free there."""
    try:
        family, *_, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda each: each[0])
        socket.create_server((str(place[0]), port), family=family).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Label Studio can't listen on port {port} of {quoted(host)}: {str(error).partition(' (while')[0]}. "
            "If the port is in use, choose another with --port; --host must be an address of this machine."
        ) from error
    return str(place[0])


@contextmanager
def running(folder: Path, host: str, port: int, public_url: str, tell: Tell) -> Iterator[Server]:
    ip = ipaddress.ip_address(listenable(host, port))
    empty = install(tell)
    if not (folder / DATABASE).exists():
        with replacing(folder / DATABASE) as draft:
            shutil.copyfile(empty, draft)
    local = link(("::1" if ip.version == 6 else "127.0.0.1") if ip.is_unspecified else str(ip), 0).removesuffix(":0")
    # On loopback, any other name is a web page that has pointed its own at this machine.
    names = [*LOOPBACK_NAMES, host, *(re.sub(r"^.*//|:[0-9]+$", "", url) for url in (local, public_url) if url)]
    token = secrets.token_hex(20)
    variables = {
        "VOIRDIRE_TOKEN": token,
        "VOIRDIRE_ACCESS": str((folder / FILE).absolute()),
        "VOIRDIRE_HOSTS": json.dumps(names if ip.is_loopback else ["*"]),
        "VOIRDIRE_PUBLIC_URL": public_url,
    }
    tell("Starting Label Studio.")
    if not ip.is_loopback and not public_url.startswith("https:"):
        tell("Passwords and texts will cross the network unencrypted. To add TLS, see docs/teams.md.")
    with (folder / LOG).open("wb") as log, launch([str(ip), str(port)], folder, variables, log) as process:
        if not (announced := process.stdout.readline() if process.stdout else b""):
            last = (folder / LOG).read_text(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"Label Studio did not start: {last or 'it was killed'}. See {folder / LOG}.")
        try:
            yield Server(process, f"{local}:{int(announced)}", int(announced), token)
        finally:
            process.communicate(b"\n")
