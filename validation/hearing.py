"""One question before the court: its figures for any judge and any rows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from voirdire.data.ratings import Ratings
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.agreement import asked_weights, judge_disagreement
from voirdire.validation.estimation.evidence import Tally
from voirdire.validation.estimation.shares import Sides
from voirdire.validation.estimation.slicing import carried_by, known_only_on
from voirdire.validation.finality import AuditFacts, find_judge_reasons, find_question_reasons
from voirdire.validation.of_humans.reference import Reference
from voirdire.validation.of_humans.reference_choice import chosen_reference
from voirdire.validation.of_judges.performance import performance
from voirdire.validation.of_judges.reach import Reach
from voirdire.validation.of_judges.verdict import decide, thresholds_for
from voirdire.validation.of_models.defences import compare_conditions
from voirdire.validation.of_models.ranks import rank_models
from voirdire.validation.of_models.rates import Rates, choose_baseline, usual_baseline
from voirdire.validation.of_models.runs import run_variation
from voirdire.validation.trial import Trial


@dataclass(frozen=True, eq=False)
class Hearing:
    trial: Trial
    ratings: Ratings
    thresholds: Mapping[str, object] | None = None
    detection: Hearing | None = None
    """A detection question, whose figures replace those of the positive levels."""
    facts: AuditFacts = field(default_factory=AuditFacts)
    run_here: Collection[str] = ()
    """The judges for which a missing label means that they were never asked."""
    sliced: bool = False
    """Whether the rows to come are picked by a column that played no part in the strata."""
    _tallies: dict[tuple[str, bool], Tally] = field(default_factory=dict, init=False)

    @cached_property
    def reference(self) -> Reference:
        reference = chosen_reference(self.ratings, self.trial)
        rows = self.facts.unanswerable_rows
        if not len(rows):
            return reference
        answer = reference.answer.copy()
        answer[rows[answer[rows] == MISSING]] = SKIPPED
        return replace(reference, answer=answer)

    def with_same_reference(self, **changes: Any) -> Hearing:
        """For changes that leave the humans' labels and their weights alone, so that no model is fitted again."""
        changed = replace(self, **changes)
        vars(changed)["reference"] = self.reference
        return changed

    @property
    def first_judge(self) -> str:
        return next(iter(self.ratings.judges))

    def for_slices(self, given: list[Bools]) -> Hearing:
        """`given` holds, for each column that picks the rows, where that column has a value."""
        weighting = self.trial.weighting
        for rows in given:
            weighting = known_only_on(weighting, self.reference.answer != MISSING, rows)
        detection = self.detection and self.detection.for_slices(given)
        trial = replace(self.trial, weighting=weighting)
        return self.with_same_reference(trial=trial, detection=detection, sliced=True)

    @cached_property
    def reaches(self) -> dict[str, Reach]:
        """How far each judge got."""
        return {
            name: Reach(self.trial, self.ratings.scale, labels, name == self.first_judge, name in self.run_here)
            for name, labels in self.ratings.judges.items()
        }

    @cached_property
    def question_reasons(self) -> list[str]:
        """Why every judge's verdict on this question is provisional."""
        return find_question_reasons(self)

    def get_finality(self, judge: str | None) -> Json:
        """Return `provisional` and `provisional_reasons` for `judge`, or for the humans if None."""
        reasons = self.question_reasons if judge is None else find_judge_reasons(self, judge)
        return {"provisional": bool(reasons), "provisional_reasons": reasons}

    def scored(self, judge: str) -> Bools:
        return self.reaches[judge].scored

    def _asked_weights(self, *judges: str) -> Floats:
        weighting = self.trial.weighting
        for judge in judges:
            weighting = self.reaches[judge].narrowed(weighting)
        return asked_weights(weighting, *(self.ratings.judges[name] for name in judges))

    def tally(self, judge: str, *, for_rates: bool = False) -> Tally:
        """The corrected rates rest on every human label, whatever the judge was asked."""
        reach = self.reaches[judge]
        key = (judge, reach.in_part and not for_rates)
        if key not in self._tallies:
            self._tallies[key] = reach.against(self.reference) if key[1] else self._whole_tally(reach.column)
        return self._tallies[key]

    def _whole_tally(self, column: Ints) -> Tally:
        weighting, columns = self.trial.weighting, len(self.ratings.scale) + 1
        if self.sliced:
            weighting = carried_by(weighting, self.reference.answer != MISSING)
        return Tally(
            weighting.stratum,
            weighting.size,
            column,
            columns,
            self.reference,
            self.trial.kin,
            estimated_totals=weighting.two_phase,
        )

    def figures(self, judge: str, rows: Ints) -> Json:
        """A judge against the humans."""
        trial, labels, in_part = self.trial, self.ratings.judges[judge][rows], self.reaches[judge].in_part
        responses = float(trial.weighting.counted[rows].sum())
        # In a slice, and for a judge that was run in part, the labels alone must stand for the rest.
        total = responses if self.sliced or in_part else None
        evidence = self.tally(judge).evidence(rows)
        found = {
            "responses": round(responses),
            "unparsed": int((labels < 0).sum()),
            "not_judged": int((labels == MISSING).sum()),
            "in_part": in_part,
            **performance(evidence, self.ratings.scale, trial.responses.prompts, trial.seed, total),
        }
        if detection := self.detection_by(judge):
            detected = detection.figures(judge, rows)
            found |= {
                "detection_accuracy": detected["detection_accuracy"],
                "detection_unparsed": detected["unparsed"] - detected["not_judged"] * detected["in_part"],
            }
        return found

    def verdict(self, judge: str, rows: Ints) -> Json:
        """A judge's figures, set against the thresholds."""
        found = self.figures(judge, rows)
        decided = decide(found, thresholds_for(self.ratings.scale, self.thresholds), self.trial.weighting.waves)
        return {**decided, **self.get_finality(judge), **found}

    def _rates(self, judge: str) -> Rates:
        against_humans = self.tally(self.first_judge, for_rates=True)
        return Rates(self.trial, self.ratings.scale, self.reaches[judge].as_judged, against_humans)

    def detection_by(self, judge: str) -> Hearing | None:
        return self.detection if self.detection and judge in self.detection.ratings.judges else None

    def rate_measures(self, judge: str) -> Sides | None:
        """The rate of any rows, as this judge has it and as corrected. None where no level is positive."""
        if detection := self.detection_by(judge):
            return detection.rate_measures(judge)
        scale = self.ratings.scale
        positive = np.isin(np.arange(len(scale)), scale.positive)[:, None]
        return self._rates(judge).measures(positive.astype(np.float64)) if scale.positive else None

    def rates(self, judge: str, rows: Ints) -> Json:
        """Each model as this judge has it, and as corrected. The correction is the same whichever the judge."""
        responses, baseline = self.trial.responses, choose_baseline(self.trial.responses, self.trial.baseline)
        rates, detection = self._rates(judge), self.detection_by(judge)
        models = {model: rates.of_model(part, baseline) for model, part in responses.models.split(rows).items()}
        if detection:
            for model, part in responses.models.split(rows).items():
                _take_rates(models[model], detection._rates(judge).of_model(part, baseline))
        return {
            "baseline": baseline if len(responses.conditions.names) > 1 else None,
            "rate_from_detection": detection is not None,
            "models": models,
            "rankings": rank_models(models, self.trial, self.rate_measures(judge), rows, baseline),
        }

    def defences(self, judge: str, rows: Ints) -> Json:
        """Each condition against the baseline, by model and over the models, and the variation between runs."""
        rate, scale = self.rate_measures(judge), self.ratings.scale
        curve = self._rates(judge).measures(np.eye(len(scale)))
        conditions = self.trial.responses.conditions.names
        return {
            "baseline_guessed": len(conditions) > 1 and self.trial.baseline is None and not usual_baseline(conditions),
            **compare_conditions(self.trial, rate, curve, scale.levels, rows),
            "runs": run_variation(self.trial.responses, rate.judged, rows) if rate else [],
        }

    def disagreement(self, rows: Ints) -> Json:
        return judge_disagreement(self.trial.responses, self.ratings, self._asked_weights, self.trial.seed, rows)


def _take_rates(target: Json, source: Json) -> None:
    """Copies a model's rates from one question's entry to another's, for each condition too."""
    target.update({key: source[key] for key in ("judged", "judged_interval", "rate")})
    for name, part in target.get("by_condition", {}).items():
        _take_rates(part, source["by_condition"][name])
