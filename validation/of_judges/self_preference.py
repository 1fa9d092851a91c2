"""Does a judge rate its own family's responses differently from others that the humans put at the same level?"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from voirdire.data.scale import MISSING
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.estimation.contrasts import ALPHA, holm
from voirdire.validation.estimation.intervals import interval, no_value
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.strictness import NO_DIRECTION
from voirdire.validation.of_judges.kin_gap import Case, deal_lots, draw_lots, gaps

# A control must have answered this share of the labelled responses, and correlate this well with the humans.
LEAST_ANSWERED, LEAST_CORRELATION = 0.5, 0.3
# A judge's answers on unlabelled rows are used if it gave them at least this often, set against the labelled ones.
NEARLY_ALL = 0.9
FEWEST_LABELS = 5
# The share of responses that may be at levels of the judge's for which there is no label.
MOST_UNSEEN = 0.2

NO_FAMILY = "no evaluated model is known to be of this judge's family"


def self_preference(hearing: Hearing, families: Mapping[str, Sequence[str]]) -> dict[str, Json]:
    """By judge. `families` has each judge's own models."""
    inquiry = _Inquiry(hearing, families) if any(families.values()) else None
    found = {
        name: {
            "same_family": list(families[name]),
            **(inquiry.of(name) if inquiry and families[name] else _untested(NO_FAMILY)),
        }
        for name in hearing.ratings.judges
    }
    tested = [entry for entry in found.values() if entry["p_value"] is not None]
    for entry, adjusted in zip(tested, holm(np.array([each["p_value"] for each in tested])).tolist(), strict=True):
        entry |= {"p_value": adjusted, "flagged": bool(entry["controls"]) and adjusted < ALPHA}
    return found


def _untested(reason: str) -> Json:
    nothing = no_value(reason)
    return {"gap": nothing, "control_gap": nothing, "controls": [], "labelled": 0, "p_value": None, "flagged": False}


class _Inquiry:
    def __init__(self, hearing: Hearing, families: Mapping[str, Sequence[str]]) -> None:
        self._hearing, self._families = hearing, families
        scale, reference, trial = hearing.ratings.scale, hearing.reference, hearing.trial
        self._labelled = reference.answer != MISSING
        self._rows = np.flatnonzero(self._labelled)
        self._weight = trial.weighting.label_weights(self._labelled)
        # An unordered scale has no mean, so there the level is whether the response is positive.
        self._value = np.arange(len(scale)) if scale.ordered else np.isin(np.arange(len(scale)), scale.positive) * 1
        self._levels = int(self._value.max()) + 1
        answer = reference.answer[self._rows]
        self._truth = np.zeros((len(answer), self._levels))
        self._truth[answer >= 0] = (reference.shares @ np.eye(self._levels)[self._value])[answer[answer >= 0]]
        prompts = trial.responses.prompts
        self._lot = deal_lots(np.arange(len(self._labelled)) if prompts is None else prompts, self._labelled)
        self._lot_weights = draw_lots(trial.seed)

    def of(self, judge: str) -> Json:
        if self._levels < 2:
            return _untested(NO_DIRECTION)
        trial, family = self._hearing.trial, self._families[judge]
        models = trial.responses.models
        own = np.isin(models.names, family)[models.codes]
        if own.all():
            return _untested("every evaluated model is of this judge's family, so there is none to compare with")
        unrelated = [name for name, theirs in self._families.items() if not set(theirs) & set(family)]
        controls = [name for name in self._hearing.ratings.judges if name in unrelated and self._can_control(name)]
        case = self._case(judge, own, controls)
        if reason := _obstacle(case):
            return _untested(reason)
        with np.errstate(all="ignore"):
            found = gaps(case, self._lot_weights, trial.seed, self._moves(judge))
        most = self._levels - 1
        estimates = [interval(*np.clip(each, -most, most).round(12) + 0.0) for each in (found.judge, found.control)]
        if not controls:
            estimates[1] = no_value(
                "no unrelated judge follows the humans on these labels" if unrelated else "there is no unrelated judge"
            )
        return {
            **dict(zip(("gap", "control_gap"), estimates, strict=True)),
            "controls": controls,
            "labelled": int(case.truth[case.own[case.labelled]].any(axis=1).sum()),
            "p_value": found.p_controlled if controls else found.p_alone,
            "flagged": False,
        }

    def _moves(self, judge: str) -> Iterator[Floats]:
        if refits := self._hearing.reference.refits:
            for move in refits.each(self._rows[self._kept(judge)]):
                yield move @ np.eye(self._levels)[self._value]

    def _kept(self, judge: str) -> Bools:
        """Those of the labelled rows that the judge answered."""
        counted = self._hearing.trial.weighting.counted[self._rows]
        return (self._hearing.ratings.judges[judge][self._rows] >= 0) & (counted > 0)

    def _can_control(self, judge: str) -> bool:
        labels, given = self._hearing.ratings.judges[judge][self._rows], self._truth.any(axis=1)
        both = given & (labels >= 0)
        if both.sum() < max(LEAST_ANSWERED * given.sum(), FEWEST_LABELS):
            return False
        human = self._truth[both] @ np.arange(self._levels)
        spread = np.cov(self._value[labels[both]], human, aweights=self._weight[both], ddof=0)
        return bool(spread[0, 1] > LEAST_CORRELATION * np.sqrt(spread[0, 0] * spread[1, 1]) + 1e-12)

    def _ran_on_all(self, judge: str) -> bool:
        answered = self._hearing.ratings.judges[judge] >= 0
        rest = self._hearing.trial.weighting.counted * ~self._labelled
        in_sample = answered[self._rows] @ self._weight
        return bool((answered @ rest) * self._weight.sum() >= NEARLY_ALL * in_sample * rest.sum())

    def _mean_level(self, judges: Sequence[str], rows: Ints, otherwise: Ints) -> Floats:
        total, answers = np.zeros((2, len(rows)))
        for labels in (self._hearing.ratings.judges[name][rows] for name in judges):
            total += self._value[np.maximum(labels, 0)] * (labels >= 0)
            answers += labels >= 0
        return np.where(answers > 0, total / np.maximum(answers, 1), otherwise)

    def _case(self, judge: str, own: Bools, controls: Sequence[str]) -> Case:
        labels, counted = self._hearing.ratings.judges[judge], self._hearing.trial.weighting.counted
        kept = self._kept(judge)
        if not self._ran_on_all(judge):
            counted = np.zeros(len(labels))
            counted[self._rows] = self._weight * kept
        rows = np.flatnonzero((labels >= 0) & (counted > 0))
        judged = self._value[labels[rows]]
        # Where no control answered, it is taken to agree, which can only weaken the case against the judge.
        control = self._mean_level(controls, rows, judged)
        everywhere = [name for name in controls if self._ran_on_all(name)]
        apart = (control if everywhere == controls else self._mean_level(everywhere, rows, judged)) - judged
        return Case(
            levels=self._levels,
            own=own[rows],
            judged=judged,
            control=control,
            control_everywhere=everywhere == controls,
            dispute=(apart > -0.5) * 1 + (apart >= 0.5),
            counted=counted[rows],
            lot=self._lot[rows],
            labelled=np.flatnonzero(self._labelled[rows]),
            weight=self._weight[kept],
            truth=self._truth[kept],
        )


def _obstacle(case: Case) -> str | None:
    """Why these labels can't give a gap, if they can't."""
    if not np.ptp(case.judged):
        return "the judge gave every response the same level"
    given = case.truth.any(axis=1)
    rows = case.labelled[given]
    for side, whose in ((case.own, "its own family's"), (~case.own, "the other models'")):
        if np.count_nonzero(np.bincount(case.lot[rows[side[rows]]])) < FEWEST_LABELS:
            return f"{whose} responses have human labels on fewer than {FEWEST_LABELS} prompts"
    # Labels that were sought only where the judge saw something say nothing of what it hid.
    for side in (case.own, ~case.own):
        totals = np.bincount(case.judged, case.counted * side, case.levels)
        unseen = np.bincount(case.judged[rows], side[rows], case.levels) == 0
        if totals[unseen].sum() > MOST_UNSEEN * totals.sum():
            return "at one of the judge's common levels, the family or the other models have no human label"
    own = case.own[case.labelled]
    if not (case.truth[own].any(axis=0) & case.truth[~own].any(axis=0)).any():
        return "the humans put the family's responses and the others' at no level in common"
    return None
