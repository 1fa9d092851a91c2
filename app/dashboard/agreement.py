"""The sections that the pages on the judges and on the humans share."""

from voirdire.dashboard import links, parts
from voirdire.dashboard.scope import Scope
from voirdire.data.types import Json
from voirdire.presenting import charts, report_tables
from voirdire.presenting.findings import FIGURE_NAMES, capitalised, count, level_title, verdict_kappa
from voirdire.presenting.report_tables import Listing, Rows

CASES_SHOWN = 8


def kappas(
    canvas: parts.Canvas,
    question: Json,
    title: str,
    who: str,
    entries: Json,
    reading: str,
    *,
    note: str = "",
) -> None:
    """A chart and a table of each entry's agreement. `note` says what `entries` omits."""
    kappa = verdict_kappa(question)
    rows = [(name, entry[kappa], entry["items"]) for name, entry in entries.items()][: parts.ROWS_SHOWN]
    caption = f"{reading} 1 is full agreement and 0 is chance. 95% intervals, from the n responses in common."
    truncation = parts.describe_truncation(len(rows), len(entries))
    caption = " ".join(filter(None, [caption, truncation, note]))
    canvas.chart(title, charts.compared(rows, capitalised(FIGURE_NAMES[kappa])), caption)
    canvas.table(title, report_tables.agreement(question, title, who, entries), note=note)


def first_cases(canvas: parts.Canvas, scope: Scope, kind: str, finding: str, raters: list[str]) -> None:
    """What these raters said on the first few cases, and the way to the rest. `finding` has {} for their number."""
    question, cases = scope.question, scope.selection.cases(only=kind)
    if not cases:
        parts.say("There are none.")
        return
    finding = finding.format(count(len(cases), "response"))

    def said(case: Json, rater: str) -> str:
        answers = case["raters"].get(rater, {}).get("answers", {})
        return level_title(question, answers.get(scope.question_name, {}).get("label", ""))

    rows: Rows = [[case["id"], *(said(case, name) for name in raters)] for case in cases[:CASES_SHOWN].to_list()]
    links.step(
        finding + f" Here are the first {len(rows)}." * (len(cases) > len(rows)),
        "cases",
        "Read them",
        show=links.KINDS[kind],
    )
    listing = Listing("What each said", ["Response", *raters], rows)
    truncation = parts.describe_truncation(len(rows), len(cases), "responses")
    canvas.table(kind, listing, cases.to_frame, note=truncation)
