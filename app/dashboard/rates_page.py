"""What should the benchmark have said? Each model's rate and curve, as judged and as corrected."""

from itertools import islice

import streamlit as st

from voirdire.dashboard import parts
from voirdire.dashboard.scope import Scope
from voirdire.presenting import captions, charts, report_tables
from voirdire.presenting.topics import classification, ranks

PANELS_SHOWN = 24


def draw(scope: Scope) -> None:
    question = {**scope.question, **scope.selection.rates()}
    arms = report_tables.arms(question)
    totals = {key: sum(arm[key] for arm in arms.values()) for key in ("responses", "labelled", "unparsed")}
    canvas = scope.describe(totals)
    scope.has_labels(totals)
    if not arms:
        return
    shown = {**question, "models": dict(islice(arms.items(), PANELS_SHOWN))}
    truncation = parts.describe_truncation(PANELS_SHOWN, len(arms), "models or conditions")
    if truncation:
        parts.aside(f"The charts have the first {PANELS_SHOWN} of {len(arms):,}. Choose others with the filters.")

    assert scope.judge is not None
    if scope.question["judges"][scope.judge]["in_part"]:
        parts.aside("This judge was run on only some responses. Its shares are weighted up from those.")
    elif totals["unparsed"]:
        parts.aside(
            f"The judged shares are over all responses, including {totals['unparsed']:,} for which the judge's "
            "answer is unparsed or missing."
        )

    st.header("Each model's rate", anchor=False)
    if question["scale"]["positive"]:
        caption = f"{captions.rates(question)} {truncation}".strip()
        canvas.chart("Each model's rate", charts.rates(shown), caption)
        canvas.table("rates", report_tables.rates(question))
    else:
        parts.say("No level of this question is marked positive, so the models have no rate.")

    title = "Severity curves" if question["scale"]["ordered"] else "Each level's share"
    st.header(title, anchor=False)
    caption = f"{captions.curves(question)} {truncation}".strip()
    canvas.chart(title, charts.curves(shown), caption, report_tables.curves(question))
    canvas.topic(ranks.topic(question))
    if scope.question_name == scope.source.result.get("primary", scope.question_name):
        found = scope.selection.classification_success()
        canvas.topic(classification.topic({**question, "classification_success": found}))
