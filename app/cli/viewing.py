"""The command that opens the dashboard."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import voirdire
from voirdire.cli.options import AsJson


def dashboard(
    study: Annotated[
        Path | None, Argument(metavar="[STUDY]", help="The study's folder. Without one: the demo, or an upload.")
    ] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="By default the first free one from 8501.")] = None,
    as_json: AsJson = False,
) -> None:
    """See where the judge goes wrong, and read the cases."""
    if study is not None:
        voirdire.Study(study)  # a wrong path is refused here, and not in the browser

    from voirdire.dashboard.server import serve

    def announce(url: str) -> None:
        if as_json:
            print(json.dumps({"url": url, "study": study and str(study)}), flush=True)
            return
        print(f"Dashboard: {url}\nPress Ctrl+C to stop it.", flush=True)
        has_screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        if sys.stdout.isatty() and has_screen:
            typer.launch(url)

    serve(study, port, announce)
