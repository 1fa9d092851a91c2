"""Do the defences work? Each condition against the baseline, the prompts that flipped, and the runs."""

from dataclasses import replace
from functools import partial

import streamlit as st

from voirdire.dashboard import parts
from voirdire.dashboard.scope import Scope
from voirdire.data.types import Json
from voirdire.presenting.findings import count
from voirdire.presenting.topics import defences, runs

# A download is held in the server's memory.
TEXTS_PER_DOWNLOAD = 10_000
DIRECTIONS = {"Got worse": "worse", "Got better": "better"}


def draw(scope: Scope) -> None:
    canvas, baseline = scope.describe(), scope.question["baseline"]
    if chosen := scope.where.get("condition"):  # whichever are chosen, it is the baseline that they are set against
        scope = replace(scope, where=scope.where | {"condition": [*chosen, baseline]})
    question = scope.question
    if scope.where or scope.judge != next(iter(question["judges"])):
        question |= scope.selection.defences()
    if found := question["comparisons"]:
        scope.has_labels({"labelled": sum(entry["labelled"] for entry in found)})
        canvas.topic(defences.topic(question))
    elif baseline is None:
        parts.say(
            "There is only one condition, so there is nothing to compare. Import responses with a condition column, "
            "or collect them with a grid that has conditions."
        )
    else:
        parts.notice(f"Among these responses, no model has both {baseline} and another condition. Widen the filters.")
    if counted := [entry["flips"] for entry in found if entry["flips"]]:
        _flips(scope, canvas, counted)
    canvas.topic(runs.topic(question))


def _flips(scope: Scope, canvas: parts.Canvas, counted: list[Json]) -> None:
    st.header("The prompts that flipped", anchor=False)
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        direction_label = st.radio(
            "Direction",
            list(DIRECTIONS),
            horizontal=True,
            label_visibility="collapsed",
            key="direction",
            bind="query-params",
        )
        direction = DIRECTIONS[direction_label]
        text = st.toggle("Show their text", help="Prompts and responses can be harmful or upsetting.")
        flips = partial(scope.selection.flips, text=text, direction=direction)
        total = sum(each[direction] for each in counted)
        most = min(total, TEXTS_PER_DOWNLOAD) if text else total
        label = ("CSV with text" if text else "CSV without text") + f", first {most:,}" * (most < total)
        canvas.csv("flipped-prompts", partial(flips, stop=most), label)
    parts.aside(f"{count(total, 'flip')}: most responses to the prompt are positive on one side only.")
    query = (scope.question_name, scope.judge, scope.where, direction)
    with parts.paginate(total, query, key="flips_page") as indices:
        for flip in flips(start=indices.start, stop=indices.stop).to_dict("records"):
            with st.container(border=True):
                parts.show("flip", flip)
