"""The agreement among annotators, where there is no judge to put on trial."""

import html
from typing import TYPE_CHECKING

import numpy as np
from rich.console import Group, RenderableType

from voirdire.auditing.item_matching import match_items_by_text
from voirdire.auditing.table_weights import weights_in
from voirdire.data.annotator_columns import tie_breaks_in
from voirdire.data.errors import InputError
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.table import Table
from voirdire.presenting import report_tables
from voirdire.presenting.findings import SIMULATED, count, describe_overlap, main_question, pairs_left_out, scale_text
from voirdire.presenting.lines import table, text
from voirdire.presenting.terminal import plain_text
from voirdire.presenting.topics import strictness
from voirdire.report import Report
from voirdire.validation.audit import audit_question
from voirdire.validation.estimation.weighting import assumed
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.humans import WEAK_ALPHA
from voirdire.validation.of_humans.reference import touched
from voirdire.validation.trial import Trial

if TYPE_CHECKING:
    from voirdire.study import Study

ANNOTATORS_SHOWN = 10


class AgreementReport(Report):
    """Its JSON is that of a question that no judge has answered."""

    def __reduce__(self) -> tuple[type[Report], tuple[dict[str, object]]]:
        return AgreementReport, (self._result,)

    @property
    def verdict(self) -> str:
        return "not judged"

    def to_text(self, *, full: bool = False, width: int = 80) -> str:
        result = main_question(self._result)
        humans, scale = result["humans"], result["scale"]
        strict = strictness.topic(result)
        listings = [
            report_tables.humans(result),
            report_tables.agreement(result, "", "Against the others", report_tables.against_others(result)),
            *(strict.tables.values() if strict else ()),
            *[report_tables.agreement(result, "", "Pair", report_tables.annotator_pairs(result))] * full,
        ]
        raters = count(len(humans["annotators"]) - len(humans["not_compared"]), "annotator")
        view: list[RenderableType] = [text(SIMULATED, "yellow")] * bool(self._result.get("simulated"))
        view.append(text(f"No judge, so no verdict. The agreement of {raters} on {humans['alpha_items']:,} items:"))
        if overlap := describe_overlap(result):
            view.append(text(overlap, "yellow"))
        for listing in listings:
            if listing.rows and (full or len(listing.rows) <= ANNOTATORS_SHOWN):
                view += [text(""), table(listing.header, ([*map(str, row)] for row in listing.rows))]
        view += [
            text(""),
            *map(text, [*(strict.remarks if strict else ()), *filter(None, [pairs_left_out(result)] * full)]),
            text(f"Scale: {scale_text(scale)}" + ("; change it with --levels." if scale["inferred"] else ".")),
        ]
        if humans["weak"]:
            view.append(text(f"An alpha under {WEAK_ALPHA} makes these labels a weak reference for a judge."))
        return plain_text(Group(*view), width)

    def to_html(self) -> str:
        figures = html.escape(self.to_text(full=True, width=120))
        return (
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Agreement</title><pre>{figures}</pre></html>'
        )


def _comparable(ratings: Ratings) -> bool:
    return bool(np.any(np.sum([labels >= 0 for labels in ratings.humans.values()], axis=0) > 1))


def agreement_report(table: Table, ratings: Ratings, responses: Responses, weight: str | None, seed: int) -> Report:
    ratings, matched_counts = match_items_by_text(table, ratings, responses)
    if not _comparable(ratings):
        raise InputError(
            f"{table.source}: no judge was named, and no item has labels from two annotators to compare. "
            "Give the judge's column with --judge, or each annotator's with --human."
        )
    kin, labelled = np.zeros(len(table), dtype=np.intp), touched(ratings, len(table))
    weighting = weights_in(table, weight, kin, labelled) or assumed(responses, kin, labelled)
    result = audit_question(Hearing(Trial(responses, weighting, kin, None, seed), ratings))
    result["humans"]["matched_by_text"] = matched_counts
    return AgreementReport(result)


def study_agreement(study: Study, seed: int) -> Report | None:
    """For a study that has several annotators and no judge. Otherwise None."""
    status = study.status()
    if status["on_trial"] is not None or len(status["annotators"]) < 2:
        return None
    frame, question = Table(study.to_frame(), str(study.path)), study.settings.rubric.primary_question
    columns = {name: column for name in status["annotators"] if (column := frame.find(f"{name}:{question.name}"))}
    humans = {name: question.scale.human_labels(frame, column) for name, column in columns.items()}
    ties = tie_breaks_in(frame, columns.values())
    ratings = Ratings(question.scale, {}, humans, None, {name: ties[at] for name, at in columns.items() if at in ties})
    responses = Responses.of(frame)
    matched_ratings, _ = match_items_by_text(frame, ratings, responses)
    if not _comparable(matched_ratings):
        return None
    result = agreement_report(frame, ratings, responses, None, seed).to_dict()
    whole = {key: result[key] for key in ("verdict", "on_trial", "provisional", "provisional_reasons")}
    whole |= {"primary": question.name, "simulated": status["simulated"], "questions": {question.name: result}}
    return AgreementReport(whole)
