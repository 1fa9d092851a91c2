"""Can I trust this judge? The verdict, its criteria and what to do next."""

import re
from weakref import WeakKeyDictionary

import streamlit as st

from voirdire.dashboard import links, parts
from voirdire.dashboard.scope import Scope
from voirdire.dashboard.sources import Source
from voirdire.data.errors import InputError
from voirdire.data.types import Json
from voirdire.presenting import advice, captions, charts, findings, report_tables
from voirdire.presenting.topics import TOPICS, collection, rubric_changes

# By a topic's module, the page that shows it; None for this one.
TOPIC_PAGES = {
    "rubric_changes": None,
    "collection": None,
    "self_preference": "errors",
    "slices": "errors",
    "ranks": "rates",
    "classification": "rates",
    "defences": "defences",
    "runs": "defences",
    "better_judge": "judges",
    "calibration": "judges",
    "strictness": "humans",
    "alt_test": "humans",
}
# Matches a command or an option in backticks. A backtick in a name stays text.
COMMAND_PATTERN = re.compile(r"`((?:voirdire|--)[^`]*)`")
_PLANS: WeakKeyDictionary[Source, dict[tuple[str, str | None], Json]] = WeakKeyDictionary()


def draw(scope: Scope) -> None:
    question = scope.question
    judge, design = findings.judge_on_trial(question), question["design"]
    canvas = scope.describe(design)
    if not design["labelled"]:
        parts.show("verdict", "unchecked", False, findings.verdict_reason(question))
        _draw_question_verdicts(scope)
        scope.ask_for_labels()
        _alarms(scope)
        return
    parts.notice(findings.weak_reference(question))
    parts.notice(findings.describe_overlap(question))
    parts.show("verdict", judge["verdict"], judge["provisional"], findings.verdict_reason(question))
    if reasons := judge["provisional_reasons"]:
        parts.show("provisional_reasons", [COMMAND_PATTERN.split(reason) for reason in reasons])
    _draw_question_verdicts(scope)
    _alarms(scope)
    parts.aside(" ".join([findings.basis(question), *findings.cautions(question)]))
    canvas.chart("The criteria", charts.criteria(question), captions.criteria(question))

    st.header("What to do next", anchor=False)
    _advise(scope, question, judge["verdict"])

    st.header("The figures behind it", anchor=False)
    canvas.table("criteria", report_tables.criteria(question))
    canvas.table("agreement", report_tables.overall(question))
    canvas.topic(rubric_changes.topic(scope.questions[scope.question_name]))
    canvas.topic(collection.topic(scope.questions[scope.question_name]))
    canvas.download("The whole audit as HTML", "audit", "html", scope.report.to_html, outlined=True)
    parts.aside(
        f"It is about the judge on trial, {scope.source.result['on_trial']}. It has a methods paragraph for a paper, "
        "and no response text."
    )


def _draw_question_verdicts(scope: Scope) -> None:
    """List every judged question's verdict, unless the selected question is the only one."""
    audits = {name: audit for name, audit in scope.questions.items() if audit["verdict"]}
    if audits.keys() - {scope.question_name}:
        parts.show("question_verdicts", audits)
    parts.notice(findings.describe_failed_questions(scope.source.result))


def _alarms(scope: Scope) -> None:
    """The audit's findings, which are made with the judge on trial whichever is chosen."""
    audited = scope.questions[scope.question_name]
    raised = [(topic, alarm) for topic in TOPICS if (found := topic(audited)) for alarm in found.alarms]
    if raised and scope.judge != audited["on_trial"]:
        parts.aside(f"With {audited['on_trial']} as the judge, the audit found:")
    for topic, alarm in raised:
        if page := TOPIC_PAGES.get(topic.__module__.rpartition(".")[2]):
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                parts.notice(alarm)
                st.page_link(links.page(page), label="See why", icon=":material/arrow_forward:", icon_position="right")
        else:
            parts.notice(alarm)


def _advise(scope: Scope, question: Json, verdict: str) -> None:
    is_provisional = findings.judge_on_trial(question)["provisional"]
    if is_provisional:
        parts.say("Resolve what makes this verdict provisional before you cite it.")
        # A study's next command concerns the judge on trial, as `question["provisional"]` does.
        if question["provisional"] and scope.status:
            parts.next_command(scope.status["next"])
    elif verdict == "inconclusive" and (left := _unjudged(question, findings.judge_on_trial(question))):
        parts.say(
            f"This judge has yet to judge {findings.count(left, 'labelled response')}. "
            "Run voirdire judge again before you ask for more labels."
        )
    elif verdict == "inconclusive":
        _advise_more_labels(scope)
    elif verdict == "fail":
        words = " ".join(["Don't cite this judge's scores as they are.", findings.weakest_level(question) or ""])
        links.step(words, "errors", "See its errors")
    else:
        words = "Cite its scores with this audit. A pass is for all the models together, so check each one."
        links.step(words, "errors", "See each model")
    if not is_provisional:
        links.step("The corrected scores rest on the humans' labels, whatever the verdict.", "rates", "See the scores")
    passing = {
        name + " (provisional)" * judge["provisional"]: judge
        for name, judge in question["judges"].items()
        if judge["verdict"] == "pass"
    }
    if passing and verdict != "pass":
        labels = (
            "the labels judged so far"
            if any(_unjudged(question, each) for each in passing.values())
            else "the same labels"
        )
        links.step(f"On {labels}, {findings.joined(list(passing))} would pass.", "judges", "Compare the judges")
    if disputed := question["humans"]["disputed"]:
        words = f"The annotators have no majority on {findings.count(disputed, 'response')}."
        links.step(words, "humans", "See the disputes")


def _unjudged(question: Json, judge: Json) -> int:
    return int(question["design"]["labelled"] - judge["labelled"])


def _advise_more_labels(scope: Scope) -> None:
    try:
        with st.spinner("Planning…"):
            plan = _plan(scope.source, scope.question_name, scope.judge)
    except InputError as error:
        parts.say(f"More labels would narrow the intervals. {error}")
        return
    parts.say(" ".join([advice.headline(plan), *advice.reasons(plan)]))
    if plan["next"]:
        parts.command(plan["next"])
    if listing := advice.options(plan):
        parts.show("table", listing)
    if assumptions := advice.assumptions(plan):
        parts.aside(" ".join(assumptions))


def _plan(source: Source, question: str, judge: str | None) -> Json:
    """Made once for each audit, and shared by everybody who has it open."""
    assert source.report is not None
    plans = _PLANS.setdefault(source, {})
    if (question, judge) not in plans:
        plans[question, judge] = source.report.plan(question=question, judge=judge)
    return plans[question, judge]
