"""Builds the `Hearing` of a single table: its weights, its finality facts and its criteria."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voirdire.auditing.records import Records
from voirdire.auditing.sample_checks import find_sample_reasons
from voirdire.auditing.sample_resolution import ResolvedSample, mark_unjudged, resolve_sample
from voirdire.auditing.study_export import StudyExport, is_export
from voirdire.auditing.table_weights import check_design, design_weighting, signature
from voirdire.data.base_weights import restore_base_weights
from voirdire.data.design import WEIGHT_COLUMN, Design
from voirdire.data.errors import InputError, listed
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.table import Table
from voirdire.validation.finality import AuditFacts
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.reference import touched
from voirdire.validation.of_judges.verdict import FAIL
from voirdire.validation.trial import Trial


@dataclass(frozen=True)
class TableAudit:
    """The inputs of one table's audit. The options are those of `voirdire.audit`.

    Attributes:
        human_columns: the columns of the annotators and of the adjudicator.
        run_here: as `Hearing.run_here`.
        export: if the table is an export that has its study's metadata.
    """

    table: Table
    responses: Responses
    ratings: Ratings
    records: Records
    human_columns: Sequence[str]
    run_here: Sequence[str]
    export: StudyExport | None
    by: str | None
    design: Design | None
    weight: str | None
    assume_random: bool
    thresholds: Mapping[str, object]
    baseline: str | None
    seed: int

    def build_hearing(self) -> Hearing:
        """Return the hearing of the audited question.

        Raises:
            InputError: if nothing states how the labelled rows were selected.
        """
        stratifying_ratings = self._get_stratifying_ratings()
        sample = self._resolve_sample(stratifying_ratings)
        reasons = find_sample_reasons(sample, stratifying_ratings, self.records, self.run_here)
        if self.export is not None:
            return self._build_export_hearing(self.export, sample, reasons)
        facts = replace(self._get_design_facts(), input_reasons=reasons)
        if is_export(self.table, next(iter(self.ratings.judges)), self.human_columns):
            loss = "its study's scale, thresholds, other questions and progress"
            facts = replace(facts, export_losses=(loss,))
        return replace(self._build_question(sample, self.ratings, facts), thresholds=self.thresholds)

    def _get_stratifying_ratings(self) -> Ratings:
        """Return the audited human labels with the judges whose first defines "judge level".

        For an export that is the study's judge on trial, on the primary question.
        """
        if self.export is None:
            return self.ratings
        primary = self.export.metadata.questions[0]
        study_judges = [self.export.get_judge_name(name) for name in primary.raters.get("judge", ())]
        if self.export.is_primary and study_judges[:1] == list(self.ratings.judges)[:1]:
            return self.ratings
        ratings = self.export.read_ratings(primary, [], self.ratings.reference)
        if not ratings.judges:
            return self.ratings
        return replace(ratings, humans=self.ratings.humans, final=self.ratings.final)

    def _resolve_sample(self, ratings: Ratings) -> ResolvedSample:
        table = self.table
        is_labelled = touched(ratings, len(table))
        weighting = None
        if (design := self.design) is not None:
            if self.weight:
                raise InputError("Both a design and a weight column were given. Give one of them.")
            check_design(design, table)
            design = restore_base_weights(design, table, is_labelled)
            weighting = design_weighting(design, table, signature(table, design, self.by))
        sample = resolve_sample(
            table,
            self.responses,
            ratings,
            design_weighting=weighting,
            weight=self.weight,
            assume_random=self.assume_random,
            run_here=self.run_here,
        )
        if sample.known_weighting is None and not is_labelled.any():
            raise InputError(f"{table.source}: the human columns are empty. Fill them in for the labelled rows.")
        return sample

    def _get_design_facts(self) -> AuditFacts:
        if (design := self.design) is None:
            return AuditFacts()
        index = self.table.frame.index
        unanswerable_rows = design.rows[np.intersect1d(design.drawn, design.without_text)]
        return AuditFacts(
            excluded_rows=np.flatnonzero(index.isin(design.rows[design.is_excluded])),
            unanswerable_rows=np.flatnonzero(index.isin(unanswerable_rows)),
        )

    def _build_question(self, sample: ResolvedSample, ratings: Ratings, facts: AuditFacts) -> Hearing:
        weighting = sample.get_weighting(ratings)
        trial = Trial(self.responses, weighting, sample.judge_levels, self.baseline, self.seed)
        ratings = mark_unjudged(ratings, weighting, self.run_here)
        return Hearing(trial, ratings, facts=facts, run_here=self.run_here)

    def _build_export_hearing(
        self, export: StudyExport, sample: ResolvedSample, sample_reasons: Sequence[str]
    ) -> Hearing:
        reasons = [*sample_reasons, *export.find_gaps(self.human_columns)]
        has_study_scale = self.ratings.scale == export.question.scale
        if not has_study_scale:
            reasons.append(
                "The scale is not that of this export's study: leave out `--levels`, `--type`, "
                "`--positive` and `--severe`."
            )
        weight_column = self.table.pick(self.weight, WEIGHT_COLUMN)
        if WEIGHT_COLUMN in export.metadata.columns and weight_column != self.table.find(WEIGHT_COLUMN):
            reasons.append("The weights are not those of this export's study: leave out `--weight`.")
        added_judges = export.find_added_judges(self.ratings.judges)
        facts = replace(export.get_facts(export.question), added_judges=added_judges)
        hearing = self._build_question(sample, self.ratings, facts)
        hearing = replace(hearing, thresholds=self.thresholds)
        if has_study_scale and export.is_primary:
            others = self._build_other_questions(export, sample)
            hearing = replace(
                hearing,
                thresholds={**export.metadata.thresholds, **self.thresholds},
                detection=others.get(export.metadata.detection or ""),
            )
            # A `fail` on any question fails the study's check, and a table reports only one question.
            failed_names = [name for name, other in others.items() if _has_failed(other)]
            if failed_names and not _has_failed(hearing):
                reasons.append(f"The study fails on {listed(failed_names)}: run `voirdire audit` on the study.")
        facts = replace(hearing.facts, input_reasons=(*hearing.facts.input_reasons, *reasons))
        return replace(hearing, facts=facts)

    def _build_other_questions(self, export: StudyExport, sample: ResolvedSample) -> dict[str, Hearing]:
        """Return, by name, a hearing of each further question that a judge has answered."""
        hearings = {}
        for question in export.metadata.questions[1:]:
            if "judge" not in question.raters:
                continue
            ratings = export.read_ratings(question, list(self.ratings.judges), self.ratings.reference)
            if ratings.judges:
                hearings[question.name] = self._build_question(sample, ratings, export.get_facts(question))
        return hearings


def _has_failed(hearing: Hearing) -> bool:
    result = hearing.verdict(hearing.first_judge, hearing.trial.weighting.covered)
    return bool(result["verdict"] == FAIL)
