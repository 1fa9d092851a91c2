"""The command that says how many more labels are needed."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import voirdire
from voirdire.cli.options import AsJson, Seed, StudyPath

if TYPE_CHECKING:
    from voirdire.data.types import Json
    from voirdire.presenting.lines import Lines


def plan(
    study: StudyPath,
    width: Annotated[float | None, Option(help="Aim for a 95% interval this wide, in place of a verdict.")] = None,
    figure: Annotated[
        str | None, Option(metavar="NAME", help="With --width: a figure, or rates for every model's.  [default: kappa]")
    ] = None,
    separate: Annotated[tuple[str, str] | None, Option(metavar="MODEL MODEL", help="Aim to tell these apart.")] = None,
    chance: Annotated[float | None, Option(help="The chance of success to aim for.  [default: 0.8]")] = None,
    n: Annotated[int | None, Option("-n", "--n", help="Forecast this many more labels.")] = None,
    seconds: Annotated[float | None, Option(help="Per annotator and item.  [default: as timed, else 60]")] = None,
    labels_per_item: Annotated[float | None, Option(help="[default: as the team works, else 3]")] = None,
    precision: Annotated[
        float | None, Option(help="Before any label: the share of the judge's that are right.  [default: 0.85]")
    ] = None,
    judge: Annotated[str | None, Option(metavar="NAME", help="[default: the one on trial]")] = None,
    question: Annotated[str | None, Option(metavar="NAME", help="[default: the primary one]")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Say how many more labels, and hours, would settle the verdict."""
    from voirdire.cli import output

    result = voirdire.Study(study).plan(
        width=width,
        figure=figure,
        separate=separate,
        chance=chance,
        n=n,
        seconds=seconds,
        labels_per_item=labels_per_item,
        precision=precision,
        judge=judge,
        question=question,
        seed=seed,
    )
    output.show(result, _planned, as_json)


def _planned(result: Json) -> Lines:
    from voirdire.presenting import advice
    from voirdire.presenting.lines import table, text

    yield text(advice.headline(result), "bold")
    yield from map(text, advice.reasons(result))
    if listing := advice.options(result):
        yield from (text(""), table(listing.header, ([*map(str, row)] for row in listing.rows)), text(""))
    if said := advice.assumptions(result):
        yield text(" ".join(said))
