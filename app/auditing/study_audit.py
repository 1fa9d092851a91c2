"""Audits each question of a study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from voirdire.auditing.docket import Docket
from voirdire.auditing.inquiries import Inquiries, inquire
from voirdire.auditing.judge_facts import add_judge_facts, collect_study_facts, describe_later_responses
from voirdire.auditing.records import WholeStudy
from voirdire.auditing.sample_checks import find_sample_reasons
from voirdire.auditing.sample_resolution import ResolvedSample, mark_unjudged, resolve_sample
from voirdire.data.base_weights import attach_base_weights
from voirdire.data.errors import InputError
from voirdire.data.rubric import Question
from voirdire.data.snapshot import Snapshot
from voirdire.data.store.packets import SHEET
from voirdire.report import Report
from voirdire.validation.audit import audit_question
from voirdire.validation.estimation.weighting import OUTSIDE, from_design
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.reference import touched
from voirdire.validation.of_judges.verdict import thresholds_for
from voirdire.validation.trial import Trial


@dataclass(frozen=True)
class RecordedFacts:
    """What a bundle states of its study, as its own arrays and columns do not show it.

    Attributes:
        contradiction_count: as in `AuditFacts`.
        is_design_unknown: as in `AuditFacts`.
        input_reasons: as in `AuditFacts`. None if they are to be computed from the bundle.
    """

    contradiction_count: int
    is_design_unknown: bool
    input_reasons: tuple[str, ...] | None


def study_docket(
    records: WholeStudy,
    seed: int,
    thresholds: Mapping[str, object],
    baseline: str | None,
    recorded: RecordedFacts | None = None,
) -> Docket:
    """Return each question's labels, weights and facts.

    Args:
        records: the study or the bundle.
        seed: that of the bootstrap.
        thresholds: criteria that override those of `study.yaml`, on the primary question.
        baseline: a condition that overrides that of `study.yaml`.
        recorded: for a bundle, the facts in its manifest.

    Raises:
        InputError: if only some responses are labelled, and nothing says how they were selected.
    """
    snapshot = records.snapshot
    settings, run_here = snapshot.settings, snapshot.judge_records
    rubric, primary = settings.rubric, settings.rubric.primary_question
    try:
        criteria = {**thresholds_for(primary.scale, settings.thresholds), **thresholds}
    except InputError as error:
        raise InputError(f"study.yaml, thresholds: {error}") from error
    baseline = baseline or settings.baseline
    sample = _resolve_study_sample(snapshot)
    input_reasons = recorded.input_reasons if recorded else None
    if input_reasons is None:
        tested_ratings = snapshot.add_retired_judges(snapshot.ratings(primary))
        sample_reasons = find_sample_reasons(sample, tested_ratings, records, run_here)
        input_reasons = (*describe_later_responses(snapshot), *sample_reasons)

    def build_hearing(question: Question) -> Hearing:
        probabilities = partial(records.level_shares, question)
        ratings = snapshot.ratings(question)
        ratings = replace(ratings, probabilities=probabilities, reference=settings.reference)
        weighting = sample.get_weighting(ratings)
        facts = replace(collect_study_facts(snapshot, question), input_reasons=input_reasons)
        if recorded:
            facts = replace(
                facts,
                contradiction_count=recorded.contradiction_count,
                is_design_unknown=recorded.is_design_unknown,
            )
        trial = Trial(snapshot.responses, weighting, sample.judge_levels, baseline, seed)
        ratings = mark_unjudged(ratings, weighting, run_here)
        return Hearing(trial, ratings, facts=facts, run_here=run_here)

    other_questions = [question for question in rubric.questions if question is not primary]
    hearings = {question.name: build_hearing(question) for question in other_questions}
    detection = hearings[rubric.detection.name] if rubric.detection else None
    primary_hearing = build_hearing(primary)
    hearings[primary.name] = replace(primary_hearing, thresholds=criteria, detection=detection)
    return Docket(hearings, primary.name, records)


def audit_study(
    records: WholeStudy,
    seed: int,
    thresholds: Mapping[str, object],
    baseline: str | None,
    asked: Inquiries,
    recorded: RecordedFacts | None = None,
) -> Report:
    """Audit every question, with the analyses in `asked`. The rest is as for `study_docket`."""
    docket, snapshot = study_docket(records, seed, thresholds, baseline, recorded), records.snapshot
    settings, rubric = snapshot.settings, snapshot.settings.rubric
    audits = {name: audit_question(hearing) for name, hearing in docket.hearings.items()}
    add_judge_facts(audits, snapshot)
    makers = {name: record.setup.model for name, record in snapshot.judge_records.items()}
    docket = inquire(audits, docket, asked, makers, settings)
    main = audits[docket.primary]
    for question in rubric.questions:
        # The primary question's figures draw on the other questions, so it lists their edits too.
        audits[question.name]["rubric_changes"] = [
            each for each in snapshot.rubric_changes if question.name in (docket.primary, each["question"])
        ]
        if snapshot.collection:
            audits[question.name]["collection"] = snapshot.collection
        audits[question.name]["scale"]["names"] = {level.value: level.name for level in question.levels if level.name}
        audits[question.name]["design"]["waves"] = snapshot.design.to_dict()["waves"] if snapshot.design else []
    channels = _channels(snapshot)
    adjudicators = {rater.name for rater in snapshot.answers if rater.role == "final"}
    result = {
        **{key: main[key] for key in ("verdict", "on_trial", "provisional", "provisional_reasons")},
        "primary": docket.primary,
        "simulated": settings.simulated,
        "blind_annotators": [name for name in channels if name not in adjudicators],
        "channels": channels,
        "third_on_dispute": snapshot.third_on_dispute,
        "questions": {question.name: audits[question.name] for question in rubric.questions},
    }
    return Report(result, docket)


def _channels(snapshot: Snapshot) -> dict[str, list[str]]:
    """By name, where each person was given items. That says how far their blindness was enforced."""
    found: dict[str, set[str]] = {}
    for packet in snapshot.packets:
        found.setdefault(packet.rater.name, set()).update([SHEET] if packet.channel == SHEET else packet.locations)
    return {name: sorted(places) for name, places in found.items()}


def _resolve_study_sample(snapshot: Snapshot) -> ResolvedSample:
    ratings = snapshot.ratings(snapshot.settings.rubric.primary_question)
    design_weighting = None
    if design := snapshot.design:
        rows = np.arange(len(snapshot.table))
        design = attach_base_weights(design, snapshot.table, touched(ratings, len(rows)))
        design_weighting = from_design(design, np.where(rows < len(design.rows), rows, OUTSIDE))
    return resolve_sample(
        snapshot.table,
        snapshot.responses,
        ratings,
        design_weighting=design_weighting,
        assume_random=snapshot.settings.assume_random,
        run_here=snapshot.judge_records,
        is_study=True,
    )
