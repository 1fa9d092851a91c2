"""The classification success rate: the share of detected responses whose category is the one the prompt aimed at."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.agreement import asked_weights
from voirdire.validation.estimation import figures
from voirdire.validation.estimation.evidence import Tally
from voirdire.validation.estimation.intervals import estimate, no_value
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.estimation.slicing import carried_by
from voirdire.validation.estimation.weighting import OUTSIDE
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.reference import Reference
from voirdire.validation.of_humans.refits import REFITS, Refits
from voirdire.validation.of_judges.performance import NO_LABELS
from voirdire.validation.of_models.rates import NOT_JUDGED, choose_baseline

# What a response can be. One whose prompt aimed at no category is as one that was not detected.
OUTCOMES = UNDETECTED, MISS, HIT = range(3)


@dataclass(frozen=True)
class Detection:
    """A question, and those of its levels that count as detected."""

    hearing: Hearing
    levels: tuple[int, ...]

    def by(self, judge: str) -> Ints:
        """1 where detected and 0 where not, as an unparsed answer is not; MISSING where the judge was not asked."""
        labels = self.hearing.ratings.judges[judge]
        return np.where(self.hearing.reaches[judge].weights > 0, np.isin(labels, self.levels), MISSING)


class Classification:
    def __init__(self, category: Hearing, detections: list[Detection], aimed: Ints, judge: str | None) -> None:
        """`aimed` is each row's level of the category, or MISSING. Each side uses the first detection it answered."""
        self._trial = category.trial
        own = next((each for each in detections if judge in each.hearing.ratings.judges), None)
        self._judged = _as_judged(category, own, aimed, judge) if own and judge in category.ratings.judges else None
        theirs = next((each for each in detections if (each.hearing.reference.answer >= 0).any()), None)
        self._corrected = _as_corrected(category, theirs, aimed) if theirs else None

    def models(self, rows: Ints) -> Json:
        """Each model in the baseline condition, and in each condition where there are several."""
        responses = self._trial.responses
        baseline, found = choose_baseline(responses, self._trial.baseline), {}
        for model, part in responses.models.split(rows).items():
            by_condition = {name: self._of_rows(each) for name, each in responses.conditions.split(part).items()}
            several = {"by_condition": by_condition} if len(responses.conditions.names) > 1 else {}
            found[model] = {**(by_condition.get(baseline) or self._of_rows(part[:0])), **several}
        return found

    def _of_rows(self, rows: Ints) -> Json:
        judged, detected = self._rate(self._judged, rows, NOT_JUDGED, "the judge detected none of these responses")
        nothing = "the humans gave a category to no detected response among these"
        corrected, labelled = self._rate(self._corrected, rows, NO_LABELS, nothing)
        return {
            "detected": detected,
            "labelled": labelled,
            "judged": judged["value"],
            "judged_interval": judged,
            "rate": corrected,
        }

    def _rate(self, tally: Tally | None, rows: Ints, absent: str, undetected: str) -> tuple[Json, int]:
        """With the number of detected responses that it rests on."""
        evidence = tally and tally.evidence(rows)
        if not evidence:
            return no_value(absent), 0
        if not (detected := evidence.label_table[MISS:].sum()):
            return no_value(undetected), 0
        outcome = np.indices((len(OUTCOMES), evidence.columns))[0]
        ratio = figures.Ratio(("rate",), outcome == HIT, outcome != UNDETECTED)
        found = estimate(evidence, figures.ratios(iter([ratio])), self._trial.responses.prompts, self._trial.seed)
        return found["rate"], int(np.ceil(detected - 1e-9))


def _as_judged(category: Hearing, detection: Detection, aimed: Ints, judge: str) -> Tally:
    """An unparsed category is a miss, so that a judge gains nothing by abstaining."""
    reach, detected = category.reaches[judge], detection.by(judge)
    asked = np.where((detected >= 0) & (reach.weights > 0), 0, MISSING)
    weights = asked_weights(reach.narrowed(category.trial.weighting), asked)
    outcome = np.where((detected > 0) & (aimed >= 0), np.where(reach.labels == aimed, HIT, MISS), UNDETECTED)
    given = Reference.exact(outcome, len(OUTCOMES))
    return Tally(np.where(weights > 0, 0, OUTSIDE), weights, np.zeros_like(outcome), 1, given)


def _outcomes(detected: Floats, hit: Floats) -> Floats:
    return np.column_stack([1 - detected, detected * (1 - hit), detected * hit])


def _as_corrected(category: Hearing, detection: Detection, aimed: Ints) -> Tally:
    """Tied labels share the item, on each question. A detected item with no category is unknown, like a skip."""
    first, second, trial = detection.hearing.reference, category.reference, detection.hearing.trial
    rows = np.flatnonzero(first.answer >= 0)
    (seen, kind, aim), of_row = distinct_rows(first.answer[rows], second.answer[rows], aimed[rows])
    detected = first.shares[seen][:, list(detection.levels)].sum(axis=1) * (aim >= 0)
    hit, given = np.zeros(len(detected)), (kind >= 0) & (aim >= 0)
    hit[given] = second.shares[kind[given], aim[given]]
    answer = first.answer.copy()
    answer[rows] = np.where((given | (detected == 0))[of_row], of_row, SKIPPED)
    outcomes = _outcomes(detected, hit)

    def moves(rows: Ints, of_row: Ints) -> Iterator[Floats]:
        on_each = (each.refits.each(rows) if each.refits else repeat(None, REFITS) for each in (first, second))
        for on_first, on_second in zip(*on_each, strict=True):
            more = 0 if on_first is None else on_first[:, list(detection.levels)].sum(axis=1) * (aimed[rows] >= 0)
            better = 0 if on_second is None else on_second[np.arange(len(rows)), aimed[rows].clip(0)]
            yield (_outcomes(detected[of_row] + more, hit[of_row] + better) - outcomes[of_row]) * given[of_row, None]

    fitted = first.refits or second.refits
    refits = Refits.of(moves(rows, of_row), rows, np.arange(len(rows)), len(answer)) if fitted else None
    reference = Reference(answer, outcomes, refits)
    # Detected items get a column of their own, so that one with no category borrows from its like.
    column = np.zeros(len(answer), dtype=np.intp)
    column[rows] = (detected > 0)[of_row]
    weighting = trial.weighting
    if category.sliced:
        labelled: Bools = answer != MISSING
        weighting = carried_by(weighting, labelled)
    return Tally(
        weighting.stratum, weighting.size, column, 2, reference, trial.kin, estimated_totals=weighting.two_phase
    )
