"""The question, judge and filters that the user chose in the sidebar. They live in the URL."""

from dataclasses import dataclass, replace
from functools import cached_property

import streamlit as st

from voirdire.auditing.docket import ARMS
from voirdire.auditing.records import QUESTION
from voirdire.auditing.selection import Selection
from voirdire.dashboard import parts
from voirdire.dashboard.sources import Source
from voirdire.data.cells import printable
from voirdire.data.errors import InputError
from voirdire.data.types import Json
from voirdire.presenting.findings import count
from voirdire.presenting.topic import Topic
from voirdire.progress import command
from voirdire.report import Report


@dataclass(frozen=True)
class Scope:
    source: Source
    report: Report
    question_name: str
    judge: str | None
    where: dict[str, list[str]]

    @cached_property
    def selection(self) -> Selection:
        return self.select(self.judge)

    def select(self, judge: str | None) -> Selection:
        return self.report.select(question=self.question_name, judge=judge, where=self.where)

    @property
    def questions(self) -> Json:
        return _questions(self.source)

    @property
    def question(self) -> Json:
        """The question's audit, unfiltered, as if the chosen judge were on trial."""
        return {**self.questions[self.question_name], "on_trial": self.judge}

    def figures(self, judge: str) -> Json:
        """A judge's figures on the filtered responses."""
        found: Json = self.select(judge).figures() if self.where else self.question["judges"][judge]
        return found

    @property
    def simulated(self) -> bool:
        return bool(self.source.result.get("simulated"))

    @property
    def filters(self) -> list[str]:
        return [f"{column} is {' or '.join(values)}" for column, values in self.where.items()]

    def has_labels(self, figures: Json) -> bool:
        """If not, it says so, with the way to get some."""
        if not figures["labelled"]:
            if self.question["design"]["labelled"]:
                parts.notice("No response that passes the filters has a human label. Widen them.")
            else:
                parts.notice("No response has a human label for this question yet, so the judge is unchecked.")
                self.ask_for_labels()
        return bool(figures["labelled"])

    @property
    def status(self) -> Json | None:
        """The study's, if the question is the primary one, which is what a status counts."""
        status = self.source.status
        return status if status and status["primary"] == self.question_name else None

    def ask_for_labels(self) -> None:
        """Shows the command that brings in more labels for this question."""
        if study := self.source.status:
            # Annotators answer every question, so while the primary one is open, its next step serves them all.
            planned = self.status or needs_labels(self.questions[study["primary"]])
            by_file = command("import", study["study"], "FILE", "--human", f"{self.question_name}:COL")
            parts.next_command(study["next"] if planned else by_file)

    def ask_for_judge(self, *options: str) -> None:
        if study := self.source.status:
            parts.offer_judge(study, self.question_name, *options)

    def describe(self, figures: Json | None = None, *, judge: bool = True) -> parts.Canvas:
        """Says what the page is about. `figures` gives the numbers of responses and of labels."""
        marks, facts = self._subject(figures, judge)
        parts.show("scope", marks, facts, self.filters)
        return parts.Canvas(" · ".join([*marks, *facts, *self.filters]), self.simulated, self.source)

    def unfiltered(self, topic: Topic | None) -> None:
        """Draws a topic that is about all the responses, whatever the filters."""
        marks, facts = self._subject(self.question["design"], judge=True)
        if topic and self.where:
            topic = replace(topic, remarks=["The filters don't apply here.", *topic.remarks])
        parts.Canvas(" · ".join([*marks, *facts]), self.simulated, self.source).topic(topic)

    def _subject(self, figures: Json | None, judge: bool) -> tuple[list[str], list[str]]:
        facts = [f"Judge: {self.judge}"] * bool(judge and self.judge)
        facts += [f"Question: {self.question_name}"] * (len(self.questions) > 1)
        if figures:
            facts.append(f"{count(figures['responses'], 'response')}, {figures['labelled']:,} labelled")
        audit = self.question["judges"].get(self.judge, self.question)
        provisional = audit["provisional"] and self.question["design"]["labelled"]
        return ["Simulated"] * self.simulated + ["Provisional"] * bool(provisional), facts


def needs_labels(question: Json) -> bool:
    """Whether `question` has no human labels, or planned ones that have not arrived."""
    design = question["design"]
    return bool(design["unlabelled"] or design["awaited"] or not design["labelled"])


def _questions(source: Source) -> Json:
    found: Json = source.result.get("questions", {QUESTION: source.result})
    return found


def _select_option(label: str, options: list[str], key: str) -> str:
    """Draw a select box that follows the default, `options[0]`, until the user picks another.

    Streamlit would keep the previous default for as long as it remains one of `options`.
    """
    default, previous_default = options[0], st.session_state.get(f"default_{key}")
    st.session_state[f"default_{key}"] = default
    if previous_default not in (None, default) and st.session_state.get(key) == previous_default:
        st.session_state[key] = default
    return st.selectbox(label, options, format_func=printable, key=key, bind="query-params")


def _select_judge(judges: list[str]) -> str | None:
    if judges:
        return _select_option("Judge", judges, "judge")
    # No key: an empty box stores None, which Streamlit keeps as the choice once there are options.
    st.selectbox("Judge", [], placeholder="None yet", disabled=True)
    return None


def choose(source: Source, report: Report, *, filtered: bool) -> Scope:
    """Draws the controls. A page that is not `filtered` is about all the responses, and keeps the filters for later."""
    questions = _questions(source)
    question = source.result.get("primary", QUESTION)
    if len(questions) > 1:
        names = list(dict.fromkeys([question, *questions]))
        question = _select_option("Question", names, "question")
    judge = _select_judge(list(questions[question]["judges"]))
    if source.is_agreement_only:
        return Scope(source, report, question, judge, {})

    def values(label: str, column: str, key: str) -> list[str]:
        options = report.values(column)
        return st.multiselect(
            label,
            options,
            format_func=printable,
            placeholder="All",
            key=key,
            bind="query-params",
            disabled=not filtered,
        )

    arms = [name for name in ARMS if name in report.columns]
    where = {name: values(name.capitalize(), name, name) for name in arms}
    if others := [name for name in report.columns if name not in arms]:
        column = st.selectbox(
            "Filter by another column",
            others,
            index=None,
            format_func=printable,
            placeholder="None",
            key="column",
            bind="query-params",
            disabled=not filtered,
            on_change=lambda: st.session_state.update(value=[]),
        )
        try:
            where |= {} if column is None else {column: values("Its values", column, "value")}
        except InputError as error:
            parts.notice(str(error))
    if where and not filtered:
        st.caption("Filters don't apply to this page.")
    return Scope(source, report, question, judge, {name: kept for name, kept in where.items() if kept and filtered})
