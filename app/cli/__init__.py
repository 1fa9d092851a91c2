"""The command line: a thin layer over the Python API. Heavy imports wait until a command needs them."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer
from typer import Option

import voirdire
from voirdire.cli import annotation, auditing, collecting, exporting, judging, planning, sampling, studies, viewing
from voirdire.data.errors import InputError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)

# In the order of the work, which is that of --help.
for command in (
    studies.demo,
    studies.init,
    studies.import_,
    collecting.collect,
    judging.judge,
    studies.declare,
    studies.remove,
    sampling.sample,
    annotation.annotate,
    annotation.pull,
    annotation.adjudicate,
    annotation.release,
    studies.status,
    auditing.audit,
    planning.plan,
    viewing.dashboard,
    exporting.export,
):
    app.command(command.__name__.rstrip("_"))(command)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"voirdire {voirdire.__version__}")
        raise typer.Exit


@app.callback()
def _voirdire(
    version: Annotated[bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")] = False,
) -> None:
    """Put an LLM judge on trial. Start with: voirdire demo"""


def _skip_final_garbage_collection() -> None:
    """It takes a tenth of a short command. Without it, Triton would report its objects as leaked."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console that can't show a name must not stop the command
    atexit.register(_skip_final_garbage_collection)
    try:
        app(prog_name="voirdire")
    except (InputError, OSError) as error:
        from voirdire.data.cells import sanitize_multiline

        print(f"Error: {sanitize_multiline(str(error))}", file=sys.stderr)
        sys.exit(2)
