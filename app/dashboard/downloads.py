"""Serves downloads from a route that generates each file inside the request that fetches it.

`st.download_button` with a callable needs two steps: the server stores the generated file, and the
browser then requests it. No session references the stored file, and Streamlit's
`MediaFileManager.remove_orphaned_files` deletes it on its second call. That call ends every script
run of every session, fragments included, so two runs between the steps give a 404.
"""

import mimetypes
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import quote
from weakref import WeakValueDictionary

import streamlit as st
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from voirdire.data.errors import InputError

type FileFactory = Callable[[], str | bytes]

SESSION_KEY = "downloads"


@dataclass(eq=False)
class _SessionDownloads:
    """One tab's files. A file's URL is stable across reruns, so a click during a rerun succeeds."""

    token: str = field(default_factory=secrets.token_urlsafe)
    factories: dict[str, FileFactory] = field(default_factory=dict)
    rendered_names: set[str] = field(default_factory=set)


# The session state holds the only strong reference, so a token expires with its session.
_SESSIONS: WeakValueDictionary[str, _SessionDownloads] = WeakValueDictionary()


def register_file(file_name: str, factory: FileFactory) -> str:
    """Return the relative URL at which the result of `factory` is served as `file_name`."""
    session = _get_session()
    session.factories[file_name] = factory
    session.rendered_names.add(file_name)
    return f"downloads/{session.token}/{quote(file_name)}"


def remove_stale_files() -> None:
    """Release the factories, and the audits in their closures, that this run did not register."""
    session = _get_session()
    session.factories = {name: session.factories[name] for name in session.rendered_names}
    session.rendered_names = set()


def _get_session() -> _SessionDownloads:
    session: _SessionDownloads = st.session_state.setdefault(SESSION_KEY, _SessionDownloads())
    _SESSIONS[session.token] = session
    return session


def _serve_file(request: Request) -> Response:
    """Generate one file. Starlette runs a synchronous endpoint in its thread pool."""
    file_name = request.path_params["file_name"]
    session = _SESSIONS.get(request.path_params["token"])
    factory = session.factories.get(file_name) if session else None
    if factory is None:
        return PlainTextResponse("This download has expired. Reload the page.", status_code=404)
    try:
        content = factory()
    except InputError as error:
        return PlainTextResponse(str(error), status_code=409)
    headers = {
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(file_name)}",
        "Cache-Control": "no-store",
    }
    media_type = mimetypes.guess_file_type(file_name)[0] or "application/octet-stream"
    return Response(content, headers=headers, media_type=media_type)


# `base_path` is empty unless `server.baseUrlPath` is set.
ROUTE = Route("/{base_path:path}downloads/{token}/{file_name}", _serve_file)
