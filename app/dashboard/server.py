"""Serves the dashboard on loopback, for `voirdire dashboard` and for `streamlit run`."""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from voirdire.dashboard import downloads
from voirdire.dashboard.guard import Guard
from voirdire.dashboard.layout import draw
from voirdire.dashboard.sources import Watched
from voirdire.data.errors import InputError

# .streamlit/config.toml has the same, for `streamlit run`.
SETTINGS = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    "client.disableDataExport": True,  # our own downloads are safe to open in a spreadsheet
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
    "global.disableWidgetStateDuplicationWarning": True,  # a new search turns back to the first page
    "logger.enableRich": False,  # it prints to stdout, which --json needs
    "runner.postScriptGC": False,  # a full collection after each run holds up the next
    "server.address": "127.0.0.1",
    "server.allowedHosts": ["127.0.0.1", "localhost"],
    "server.enableAgentApi": False,
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.showEmailPrompt": False,
    "theme.dark.primaryColor": "#2B8FD0",
    "theme.headingFontSizes": ["1.9rem", "1.3rem", "1.1rem"],
    "theme.light.primaryColor": "#0A6FB0",
}


def app_options(study: str | Path | None, ready: Callable[[], None] = lambda: None) -> dict[str, Any]:
    """The arguments of `st.App`, for a study's folder or for none."""
    watched = None if study is None else Watched(Path(study))

    def script() -> None:
        draw(watched)

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        if watched:
            # The audit is made while the browser is still loading.
            threading.Thread(target=watched.current, daemon=True).start()
        ready()
        yield
        st.cache_resource.clear()  # removes the demo's files

    return {
        "script_path": script,
        "lifespan": lifespan,
        "routes": [downloads.ROUTE],
        "middleware": [Middleware(Guard)],
    }


def serve(study: Path | None, port: int | None, announce: Callable[[str], None]) -> None:
    """Runs until it is interrupted. With no port, it takes the first free one from 8501."""
    listening = threading.Event()

    def ready() -> None:
        listening.set()
        announce(f"http://{st.get_option('server.address')}:{st.get_option('server.port')}")

    settings = {**SETTINGS, "logger.hideWelcomeMessage": True, **({} if port is None else {"server.port": port})}
    try:
        with suppress(KeyboardInterrupt):
            st.App(**app_options(study, ready)).run(config=settings)
    except SystemExit as error:
        if listening.is_set() or error.code != 1:
            raise
        raise InputError(f"Port {st.get_option('server.port')} is not free. Choose another with --port.") from error
