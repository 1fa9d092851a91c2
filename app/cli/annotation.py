"""The commands that hand out items and collect labels."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import voirdire
from voirdire.cli.options import AsJson, Encoding, StudyPath
from voirdire.data.errors import InputError

Sheets = Annotated[Path | None, Option(metavar="DIR", help="Write .xlsx files here, in place of Label Studio.")]
Port = Annotated[int | None, Option(metavar="P", help="The server's port; 0 for any.  [default: 8080]")]
Host = Annotated[str | None, Option(metavar="ADDRESS", help="Where it listens.  [default: 127.0.0.1]")]
PublicUrl = Annotated[str | None, Option(metavar="URL", help="Its address behind a proxy that adds TLS.")]
Url = Annotated[
    str | None, Option("--url", metavar="URL", help="Use the team's server, with the token in LABEL_STUDIO_API_KEY.")
]
Blur = Annotated[bool | None, Option("--blur/--no-blur", help="Blur each text until it is wanted.  [default: blur]")]

_tell = partial(print, file=sys.stderr)


def annotate(
    study: StudyPath,
    annotator: Annotated[list[str] | None, Option(metavar="NAME", help="Who labels. Repeatable.")] = None,
    third_on_dispute: Annotated[
        bool, Option("--third-on-dispute", help="Two people label each item, and a third where they differ.")
    ] = False,
    practice: Annotated[
        Path | None, Option(metavar="FILE", help="Hand out only these items, with known answers.")
    ] = None,
    sheets: Sheets = None,
    port: Port = None,
    host: Host = None,
    public_url: PublicUrl = None,
    url: Url = None,
    blur: Blur = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Have the sample labelled blind, in Label Studio or by sheet.

    It runs until Ctrl-C. Run again, it resumes, with the people and options that it had.
    """
    from voirdire.cli import output

    opened, names = voirdire.Study(study), annotator or ()
    server: dict[str, Any] = {"port": port, "host": host, "public_url": public_url, "url": url, "blur": blur}
    if sheets:
        _refuse_with_sheets(server | {"practice": practice})
        result = opened.write_sheets(names, sheets, third_on_dispute=third_on_dispute)
        output.show(result, output.handed_out, as_json, opened)
        return
    from voirdire.cli.watching import serve

    work: dict[str, Any] = {"third_on_dispute": third_on_dispute, "practice": practice, "encoding": encoding}
    serve(opened, partial(opened.annotate, names, **work, **server, tell=_tell), as_json)


def adjudicate(
    study: StudyPath,
    adjudicator: Annotated[str, Option("--adjudicator", "--annotator", metavar="NAME", help="Who decides.")],
    question: Annotated[
        list[str] | None, Option(metavar="NAME", help="Whose disputes to send. Repeatable.  [default: the primary]")
    ] = None,
    sheets: Sheets = None,
    port: Port = None,
    host: Host = None,
    public_url: PublicUrl = None,
    url: Url = None,
    blur: Blur = None,
    as_json: AsJson = False,
) -> None:
    """Send the items that have no majority for a deciding label."""
    from voirdire.cli import output
    from voirdire.steps.labelling import NothingToDo

    opened, questions = voirdire.Study(study), question or ()
    server: dict[str, Any] = {"port": port, "host": host, "public_url": public_url, "url": url, "blur": blur}
    try:
        if sheets:
            _refuse_with_sheets(server)
            result = opened.write_disputes(adjudicator, sheets, questions=questions)
            output.show(result, output.handed_out, as_json, opened)
        else:
            from voirdire.cli.watching import serve

            serve(opened, partial(opened.adjudicate, adjudicator, questions=questions, **server, tell=_tell), as_json)
    except NothingToDo as reason:
        output.show({"url": None, "annotators": [], "message": str(reason)}, output.message, as_json, opened)


def _refuse_with_sheets(options: dict[str, Any]) -> None:
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"--{name.replace('_', '-')} is for Label Studio. Leave out either it or --sheets.")


def pull(
    study: StudyPath,
    sheets: Annotated[
        list[Path] | None, Argument(metavar="[SHEET...]", help="Files or folders, if not where they were written.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Store these sheets' answers even where newer ones were pulled.")
    ] = False,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Collect the labels, finished or not."""
    from voirdire.cli import output

    opened = voirdire.Study(study)
    result = opened.pull(*sheets or (), encoding=encoding, overwrite=overwrite, tell=_tell)
    output.show(result, output.pulled, as_json, opened)


def release(
    study: StudyPath,
    annotator: Annotated[str, Argument(metavar="NAME", help="The annotator.")],
    as_json: AsJson = False,
) -> None:
    """Stop waiting for an annotator who will not finish."""
    from voirdire.cli import output

    opened = voirdire.Study(study)
    opened.release(annotator)
    output.show(opened.status(), output.standing, as_json)
