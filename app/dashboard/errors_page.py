"""Where is it wrong? The confusion matrix, each level, any figure by any column, and where it is worst."""

from functools import reduce
from operator import getitem

import streamlit as st

from voirdire.auditing.docket import ARMS
from voirdire.dashboard import links, parts
from voirdire.dashboard.scope import Scope
from voirdire.data.cells import printable
from voirdire.data.types import Json
from voirdire.presenting import captions, charts, findings, report_tables
from voirdire.presenting.findings import FIGURE_NAMES, capitalised, level_title
from voirdire.presenting.report_tables import LEVEL_FIGURES, Count, Figure, Listing, Rows
from voirdire.presenting.topics import self_preference
from voirdire.presenting.topics import slices as slices_topic

CELL = {"name": "cell", "select": {"type": "point", "fields": ["human", "judged"], "toggle": False}}


def draw(scope: Scope) -> None:
    assert scope.judge is not None
    figures = scope.figures(scope.judge)
    question = {**scope.question, "judges": {scope.judge: figures}}
    canvas = scope.describe(figures)
    if not scope.has_labels(figures):
        return

    st.header("What the judge said, against what the humans said", anchor=False)
    st.markdown("Click a cell to read its responses.")
    spec = charts.confusion(question)
    cells, *texts = spec["layer"]
    spec["layer"] = [{**cells, "mark": {**cells["mark"], "cursor": "pointer"}, "params": [CELL]}, *texts]
    caption, data = captions.confusion(question), report_tables.cells(question)
    clicked = canvas.chart("The confusion matrix", spec, caption, data, on_select="rerun").selection.cell
    if clicked:
        st.switch_page(links.page("cases"), query_params={key: clicked[0][key] for key in ("human", "judged")})

    st.header("Each level", anchor=False)
    canvas.chart("Each level", charts.levels(question), captions.levels(question))
    canvas.table("levels", report_tables.levels(question))

    if scope.report.columns:
        st.header("By model, or by any column", anchor=False)
        _compare(scope, question, canvas)
    scope.unfiltered(self_preference.topic(scope.question))
    scope.unfiltered(slices_topic.topic(_with_search(scope)))


def _with_search(scope: Scope) -> Json:
    """The audit has the worst slices of the judge on trial alone, and only for the primary question."""
    question = scope.question
    found = question.get("slices")
    return (
        question if found and found["judge"] == scope.judge else {**question, "slices": scope.selection.worst_slices()}
    )


def _compare(scope: Scope, question: Json, canvas: parts.Canvas) -> None:
    judge = findings.judge_on_trial(question)
    paths: dict[str, tuple[str, ...]] = {
        capitalised(FIGURE_NAMES[name]): (name,) for name in dict.fromkeys([*judge["criteria"], "kappa", "macro_f1"])
    }
    for level in question["scale"]["levels"]:
        paths |= {
            f"{name}: {level_title(question, level)}": ("levels", level, key) for key, name in LEVEL_FIGURES.items()
        }
    left, right = st.columns(2)
    columns = scope.report.columns
    # Any other column may hold text, which is not shown unasked.
    usual = 0 if columns[0] in ARMS else None
    column = left.selectbox(
        "Column", columns, usual, printable, placeholder="Choose one", key="by", bind="query-params"
    )
    title = right.selectbox("Figure", list(paths), format_func=printable, key="figure", bind="query-params")
    if column is None:
        return

    def figure(entry: Json) -> Json:
        return _at(entry, paths[title])

    slices = scope.selection.figures_by(column)
    known = [name for name, entry in slices.items() if figure(entry)["value"] is not None]
    order = sorted(known, key=lambda name: figure(slices[name])["value"])
    slices = {name: slices[name] for name in dict.fromkeys([*order, *slices])}
    if known:
        rows = [(name, figure(slices[name]), slices[name]["labelled"]) for name in order[: parts.ROWS_SHOWN]]
        threshold = judge["criteria"].get(paths[title][0], {}).get("threshold")
        caption = "The judge's worst comes first. Where intervals overlap widely, the order may be chance. "
        caption += "The upright line is the verdict's threshold. " * (threshold is not None)
        caption += f"95% intervals, each from the n labelled responses with that {column}. "
        caption += parts.describe_truncation(len(rows), len(order), "values")
        canvas.chart("The judge by column", charts.compared(rows, title, threshold), caption.strip())
    if len(known) < len(slices):
        parts.aside(f"The labels can't give this figure for {len(slices) - len(known):,} of {len(slices):,} values.")
    canvas.table(
        "slices", report_tables.sliced(question, column, slices), _every_figure(column, slices, paths).to_frame
    )


def _every_figure(column: str, slices: Json, paths: dict[str, tuple[str, ...]]) -> Listing:
    rows: Rows = [
        [
            name,
            Count(entry["responses"]),
            Count(entry["labelled"]),
            *(Figure(_at(entry, path)) for path in paths.values()),
        ]
        for name, entry in slices.items()
    ]
    return Listing("", [column, "Responses", "Labels", *paths], rows)


def _at(entry: Json, path: tuple[str, ...]) -> Json:
    return reduce(getitem, path, entry)
