"""How many more labels would reach a goal, and with what chance."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from voirdire.data.design import Design
from voirdire.data.errors import InputError, quoted
from voirdire.data.scale import MISSING
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.estimation.contrasts import ALPHA, Contrasts
from voirdire.validation.estimation.intervals import no_value
from voirdire.validation.estimation.weighting import OUTSIDE, Weighting, from_design
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_judges.spending import widening
from voirdire.validation.of_judges.verdict import INCONCLUSIVE, thresholds_for
from voirdire.validation.of_models.rates import choose_baseline
from voirdire.validation.sample.rehearsal import NO_WAVE, Groups, Labelled, Limits, Rehearsal, responses_per_prompt
from voirdire.validation.sample.sampling import add_wave, next_wave
from voirdire.validation.sample.strata import allocate

RATES = "rates"
NOT_COVERED = "the sample does not cover this model"
MOST_LABELS = 20_000
ROUND_SIZES = [size * scale for scale in (1, 10, 100) for size in (20, 25, 30, 40, 50, 60, 70, 80, 100, 120, 150, 170)]
# This many round sizes are about a factor of three.
STEPS_SHOWN = 6


@dataclass(frozen=True)
class Growth:
    """How a sample takes more labels."""

    left: int | None
    """The responses that could be added to it; None where only the sample is listed."""
    wave: Callable[[int], tuple[Weighting, Ints]]
    """For a number of labels: the weighting, and how many each of its strata gets beyond those that it has drawn."""


def by_sampling(hearing: Hearing, design: Design | None) -> Growth:
    """As `sample` would draw them. The hearing is the primary question's."""
    weighting, responses, ratings = hearing.trial.weighting, hearing.trial.responses, hearing.ratings
    rows, read = len(responses), ratings.probabilities
    of_judge = cache(lambda judge: read(judge, np.arange(rows)))
    ratings = replace(
        ratings, probabilities=lambda judge, at: None if (found := of_judge(judge)) is None else found[at]
    )

    if design is not None and weighting.two_phase:
        design = replace(design, base_weights=weighting.size[: len(design.rows)])

    def wave(n: int) -> tuple[Weighting, Ints]:
        if design is None or len(design.rows) < rows:  # the wave makes strata, which depend on its size
            drawn = add_wave(pd.RangeIndex(rows), responses, ratings, n, 0, design)
            return from_design(drawn, np.arange(rows)), NO_WAVE
        wanted = np.zeros(len(design.strata), dtype=np.intp)
        in_weighting = np.zeros_like(wanted)
        in_weighting[design.stratum] = weighting.stratum
        np.add.at(wanted, in_weighting, next_wave(design, responses, ratings, n))
        return weighting, wanted

    unavailable_count = 0 if design is None else len(design) + int(design.is_excluded.sum())
    return Growth(rows - unavailable_count, wave)


def as_before(weighting: Weighting) -> Growth:
    """For a sample that was drawn elsewhere: each stratum keeps its share of the labels."""
    inside = weighting.stratum != OUTSIDE
    taken = np.bincount(weighting.stratum[inside], weighting.drawn[inside]).astype(np.intp)
    sizes, left = np.bincount(weighting.stratum[inside]), int((inside & ~weighting.drawn).sum())
    endless = False
    if weighting.kind == "weights":
        sizes, left = (taken > 0) * (taken + MOST_LABELS), int((~weighting.drawn).sum())
        endless = not left or bool((weighting.counted != 1).any())
    return Growth(None if endless else left, lambda n: (weighting, allocate(np.maximum(taken, 0.5), sizes, taken, n)))


@dataclass(frozen=True, eq=False)
class Outlook:
    """A judge's figures and the models' rates, as they are and as they may be after more labels."""

    hearing: Hearing
    judge: str
    growth: Growth
    precision: float
    _waves: dict[int, tuple[Weighting, Ints]] = field(default_factory=dict)
    _rehearsals: dict[tuple[bool, bool], tuple[Weighting, Rehearsal]] = field(default_factory=dict)
    _judged: dict[tuple[str, ...], Contrasts] = field(default_factory=dict)

    @cached_property
    def now(self) -> Json:
        return self.hearing.verdict(self.judge, self.hearing.trial.weighting.covered)

    @cached_property
    def _standings(self) -> Json:
        return self.hearing.rates(self.judge, self.hearing.trial.weighting.covered)

    @property
    def rates_now(self) -> Json:
        """Also of the models that came after the sample, which a further wave would cover."""
        known = self._standings["models"]
        return {model: known[model]["rate"] if model in known else no_value(NOT_COVERED) for model in self.models}

    @property
    def pairs_now(self) -> list[Json]:
        rankings, baseline = self._standings["rankings"], self._standings["baseline"]
        return [pair for ranking in rankings if ranking["condition"] == baseline for pair in ranking["pairs"]]

    @property
    def outstanding(self) -> int:
        return int(self._awaited(self.hearing.trial.weighting).sum())

    def looks_after(self, n: int) -> int:
        weighting = self.hearing.trial.weighting
        return (len(weighting.waves) or int(weighting.drawn.any())) + bool(n)

    def figures(self, names: list[str], n: int) -> dict[str, Limits]:
        asks = {name: name == "detection_accuracy" and self._detection is not None for name in names}
        futures = {detection: self._labelled(n, detection, by_model=False) for detection in set(asks.values())}
        return {name: futures[asks[name]].figure(name, self._per_prompt) for name in names}

    def rates(self, n: int) -> Limits:
        """A row for each of `models`."""
        labelled = self._labelled(n, self._detection is not None, by_model=True)
        return labelled.rates(self._per_prompt_and_model).of_parts(labelled.parts, self._model_codes)

    def difference(self, first: str, second: str, n: int) -> tuple[Contrasts, Ints]:
        """Two models' difference in each future, and how many pairs are no clearer: its factor in Holm's method."""
        labelled = self._labelled(n, self._detection is not None, by_model=True)
        names, rates = self.hearing.trial.responses.models.names, labelled.rates(1)
        present = [names[at] for at in labelled.parts if at < len(names)]
        for model in {first, second} - {*present}:
            raise InputError(f"The sample has no response of {quoted(model)}. Draw and label some, and plan again.")
        one, other, count = present.index(first), present.index(second), len(present)
        value, width = rates.value[:count], rates.width[:count]

        def clarity(at: int) -> Floats:
            found: Floats = np.abs(value - value[at]) / np.hypot(width, width[at])
            return found

        ours = clarity(one)[other]
        rivals = np.sum([(clarity(at)[:at] <= ours).sum(axis=0) for at in range(count)], axis=0)
        return labelled.difference(one, other, self._as_judged(first, second)), rivals

    def _as_judged(self, *models: str) -> Contrasts:
        """The judge's own difference has the error that comes from the choice of prompts."""
        if models not in self._judged:
            measures, names = self.hearing.rate_measures(self.judge), self.hearing.trial.responses.models.names
            assert measures is not None
            one, other = (measures.judged.shares(np.flatnonzero(self._model == names.index(each))) for each in models)
            if isinstance(one, str) or isinstance(other, str):
                raise InputError(
                    f"One of these models has no rate yet. {self.judge} must judge it, and the sample must cover it: "
                    "after an import, draw a further wave."
                )
            self._judged[models] = Contrasts.of([one - other])
        return self._judged[models]

    @cached_property
    def models(self) -> list[str]:
        """Those that have a rate: in the baseline condition."""
        return [self.hearing.trial.responses.models.names[at] for at in self._model_codes]

    @cached_property
    def _model_codes(self) -> Ints:
        return np.setdiff1d(self._model, [len(self.hearing.trial.responses.models.names)])

    @cached_property
    def _model(self) -> Ints:
        """Each row's model, and one more number for the rows of the other conditions."""
        responses = self.hearing.trial.responses
        baseline = responses.conditions.names.index(choose_baseline(responses, self.hearing.trial.baseline))
        return np.where(responses.conditions.codes == baseline, responses.models.codes, len(responses.models.names))

    @cached_property
    def _per_prompt(self) -> float:
        return responses_per_prompt(self.hearing.trial.responses.prompts)

    @cached_property
    def _per_prompt_and_model(self) -> float:
        prompts = self.hearing.trial.responses.prompts
        return responses_per_prompt(None if prompts is None else prompts[self._model == self._model.min()])

    @property
    def _detection(self) -> Hearing | None:
        return self.hearing.detection_by(self.judge)

    def _awaited(self, weighting: Weighting) -> Bools:
        awaited: Bools = weighting.drawn & (self.hearing.reference.answer == MISSING)
        return awaited

    def _labelled(self, n: int, detection: bool, *, by_model: bool) -> Labelled:
        if n not in self._waves:
            self._waves.clear()
            self._waves[n] = self.growth.wave(n) if n else (self.hearing.trial.weighting, NO_WAVE)
        (weighting, wanted), key = self._waves[n], (detection, by_model)
        if key not in self._rehearsals or self._rehearsals[key][0] is not weighting:
            hearing = self._detection if detection and self._detection else self.hearing
            reach = hearing.reaches[self.judge]
            judged = replace(weighting, stratum=np.where(reach.scored | by_model, weighting.stratum, OUTSIDE))
            part = self._model if by_model else None
            groups = Groups(judged, reach.column, hearing.reference, self._awaited(weighting), part)
            seed = (hearing.trial.seed, int(detection))
            self._rehearsals[key] = weighting, Rehearsal(groups, hearing.ratings.scale, self.precision, seed)
        return self._rehearsals[key][1].after(wanted)


class Goal(Protocol):
    def today(self, outlook: Outlook) -> Json:
        """What the goal is, where it stands, and whether it is `met`."""

    def after(self, outlook: Outlook, n: int) -> Json:
        """The `chance` of meeting it with `n` more labels."""

    def too_close(self, outlook: Outlook, n: int) -> list[str]:
        """What `n` more labels would leave open if today's estimates were exactly right."""


@dataclass(frozen=True)
class Verdict:
    def today(self, outlook: Outlook) -> Json:
        found = {key: outlook.now[key] for key in ("verdict", "provisional", "criteria")}
        return {"kind": "verdict", **found, "met": found["verdict"] != INCONCLUSIVE}

    def after(self, outlook: Outlook, n: int) -> Json:
        thresholds = thresholds_for(outlook.hearing.ratings.scale, outlook.hearing.thresholds)
        limits, factor = outlook.figures(list(thresholds), n), widening(outlook.looks_after(n))
        futures = min(each.value.shape[1] for each in limits.values())
        clear = [(each.value - factor * each.below >= thresholds[name])[0, :futures] for name, each in limits.items()]
        short = [(each.value + factor * each.above < thresholds[name])[0, :futures] for name, each in limits.items()]
        passes, fails = float(np.all(clear, axis=0).mean()), float(np.any(short, axis=0).mean())
        return {"chance": passes + fails, "pass": passes, "fail": fails}

    def too_close(self, outlook: Outlook, n: int) -> list[str]:
        criteria, factor = outlook.now["criteria"], widening(outlook.looks_after(n))
        gaps = {name: each["value"] - each["threshold"] for name, each in criteria.items() if each["value"] is not None}
        limits = outlook.figures(list(gaps), n)
        margins = {
            name: factor * np.median(each.below if gaps[name] >= 0 else each.above) for name, each in limits.items()
        }
        failing = any(gap < -margins[name] for name, gap in gaps.items())
        return [] if failing else [name for name, gap in gaps.items() if abs(gap) < margins[name]]


@dataclass(frozen=True)
class Width:
    figure: str
    width: float

    def today(self, outlook: Outlook) -> Json:
        estimates = outlook.rates_now.values() if self.figure == RATES else [outlook.now[self.figure]]
        widths = [None if each["value"] is None else each["high"] - each["low"] for each in estimates]
        now = None if None in widths else max(width or 0.0 for width in widths)
        met = now is not None and now <= self.width
        return {"kind": "width", "figure": self.figure, "width": self.width, "now": now, "met": met}

    def after(self, outlook: Outlook, n: int) -> Json:
        limits = outlook.rates(n) if self.figure == RATES else outlook.figures([self.figure], n)[self.figure]
        widest = np.nan_to_num(limits.width, nan=1).max(axis=0)
        return {"chance": float((widest <= self.width).mean()), "width": round(float(np.median(widest)), 4)}

    def too_close(self, outlook: Outlook, n: int) -> list[str]:
        return []


@dataclass(frozen=True)
class Separation:
    first: str
    second: str

    def today(self, outlook: Outlook) -> Json:
        rates = {model: outlook.rates_now[model] for model in (self.first, self.second)}
        met = any(pair["differ"] for pair in outlook.pairs_now if set(pair["models"]) == set(rates))
        return {"kind": "separate", "rates": rates, "met": met}

    def after(self, outlook: Outlook, n: int) -> Json:
        differences, rivals = outlook.difference(self.first, self.second, n)
        return {"chance": float((differences.p_values() * rivals < ALPHA).mean())}

    def too_close(self, outlook: Outlook, n: int) -> list[str]:
        one, other = (outlook.rates_now[model]["value"] for model in (self.first, self.second))
        if one is None or other is None:
            return []
        differences, rivals = outlook.difference(self.first, self.second, n)
        as_today = replace(differences, value=np.full(len(rivals), one - other))
        return [self.first, self.second] * bool(np.median(as_today.p_values() * rivals) >= ALPHA)


def plan_labels(outlook: Outlook, goal: Goal, chance: float, n: int | None = None) -> Json:
    """The smallest round number of labels that has this chance, or else what `n` labels would do."""
    left, outstanding, today = outlook.growth.left, outlook.outstanding, goal.today(outlook)
    most = MOST_LABELS if left is None else min(left, MOST_LABELS)
    sizes = [0] * bool(outstanding) + [size for size in ROUND_SIZES if size < most] + [most] * bool(most)
    tried: dict[int, Json] = {}

    def option(size: int) -> Json:
        if size not in tried:
            tried[size] = {"labels": size, **goal.after(outlook, size)}
        return tried[size]

    def fewest(wanted: float) -> int | None:
        if outstanding and option(0)["chance"] >= wanted:
            return 0
        if option(most)["chance"] < wanted:
            return None
        return sizes[bisect_left(sizes, True, hi=len(sizes) - 1, key=lambda size: option(size)["chance"] >= wanted)]

    met = today.pop("met") and not outstanding and n is None
    found: Json = {"goal": today, "wanted_chance": chance, "outstanding": outstanding, "left": left}
    found |= {"labels": None, "chance": None, "even_odds": None, "options": [], "too_close": []}
    if met or not sizes:
        return found | ({"outcome": "met", "labels": 0} if met else {"outcome": "benchmark_too_small"})
    labels = fewest(chance) if n is None else n
    if labels is None:
        found["outcome"] = "benchmark_too_small" if most == left else "out_of_reach"
        found["even_odds"] = fewest(0.5) if chance > 0.5 else None
        shown = {*sizes[::-STEPS_SHOWN][:3], found["even_odds"] or most}
    else:
        found |= {"outcome": "given" if n else "reachable" if labels else "awaiting", "labels": labels}
        found["chance"] = option(labels)["chance"]
        at = bisect_left(sizes, labels)
        nearby = (at + step * STEPS_SHOWN // 2 for step in (-2, -1, 1) if labels and not n)
        shown = {labels, *(sizes[min(near, len(sizes) - 1)] for near in nearby if near >= 0)}
    found["options"] = [option(size) for size in sorted(shown | ({0} if outstanding else set()))]
    return found | {"too_close": goal.too_close(outlook, most)}
