"""The alternative annotator test (Calderon, Reichart and Dror, 2025), with design weights.

Each annotator in turn is left out, and set against the judge at matching the remaining annotators.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from voirdire.data.scale import MISSING, Scale
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.estimation.clustering import get_labels_per_prompt
from voirdire.validation.estimation.contrasts import discoveries
from voirdire.validation.estimation.intervals import no_value
from voirdire.validation.estimation.margins import Margins, effective_items, steady, total_variance
from voirdire.validation.estimation.patterns import patterns
from voirdire.validation.of_humans.reference import count_votes

# The head start that the paper gives a judge against experts, skilled annotators and crowd workers.
EPSILONS = (0.2, 0.15, 0.1)
LEAST_ITEMS = 30
TOO_FEW = f"no annotator has {LEAST_ITEMS} items that the judge and another annotator labelled too"


@dataclass(frozen=True)
class Contest:
    """Independent labels on some items."""

    humans: dict[str, Ints]
    scale: Scale

    def results(self, judges: Ints, weights: Floats, prompts: Ints | None) -> list[Json]:
        """For each row of `judges`, over the items that have a weight. An answer under 0 loses."""
        annotators: dict[str, Floats] = {}
        items: dict[str, int] = {}
        influence, step = np.zeros((len(weights), len(judges))), np.zeros(len(weights))
        for name, own, outcomes in self._duels(judges, weights > 0):
            share = weights[own] / weights[own].sum()
            lead, advantage = share @ outcomes, share @ (outcomes <= 0)
            influence[own] += share[:, None] * ((outcomes <= 0) - advantage)
            step[own] += share
            variance, units = total_variance(
                share[:, None] * (outcomes - lead), None if prompts is None else prompts[own]
            )
            beyond = (lead - np.array(EPSILONS)[:, None]) / np.sqrt(variance.clip(1e-24))
            p_values = scipy.special.stdtr(max(min(effective_items(share), units) - 1, 1), beyond)
            annotators[name], items[name] = np.vstack([advantage, p_values]), len(own)
        if not annotators:
            return [untested(TOO_FEW) for _ in judges]

        figures, used = np.array(list(annotators.values())), step > 0
        used_prompts = None if prompts is None else prompts[used]
        variance, units = total_variance(influence[used] / len(items), used_prompts)
        mean, freedom = figures[:, 0].mean(axis=0), max(min(effective_items(step), units) - 1, 1)
        steps = np.array([mean, 1 - mean]) * step.max() / len(items)
        labels_per_prompt = get_labels_per_prompt(used_prompts)
        margins = Margins(mean, variance, freedom, steps, labels_per_prompt=labels_per_prompt)
        return [_result(items, figures[..., at], found) for at, found in enumerate(margins.estimates(0, 1))]

    def _duels(self, judges: Ints, counted: Bools) -> Iterator[tuple[str, Ints, Ints]]:
        """Each annotator's items, and on those, by judge: 1 where the annotator is closer to the rest, -1 where not."""
        levels = len(self.scale)
        votes = count_votes(self.humans.values(), np.arange(len(counted)), levels)
        counted, (example, kind) = counted & (votes.sum(axis=1) > 1), patterns(votes.T)
        # Whole numbers that rank answers as the paper's scores do: negative RMSE on an ordered scale, else accuracy.
        apart = np.subtract.outer(np.arange(levels), np.arange(levels)) ** 2
        apart = apart if self.scale.ordered else apart.clip(0, 1)
        from_all = votes[example] @ apart
        for name, labels in self.humans.items():
            if len(own := np.flatnonzero(counted & (labels >= 0))) >= LEAST_ITEMS:
                given, answers, pattern = labels[own, None], judges[:, own].T, kind[own, None]
                of_judge = from_all[pattern, answers.clip(0)] - apart[given, answers.clip(0)]
                yield name, own, np.where(answers < 0, 1, np.sign(of_judge - from_all[pattern, given]))


def untested(reason: str) -> Json:
    return {"passed": None, "winning_rate": None, "advantage_probability": no_value(reason), "annotators": {}}


def _result(items: dict[str, int], figures: Floats, advantage: Json) -> Json:
    """`figures` has, for each annotator, the judge's advantage and then a p-value for each epsilon."""
    won = np.array([discoveries(p_values) for p_values in figures[:, 1:].T])
    rates = won.mean(axis=1).tolist()
    return {
        "passed": rates[0] >= 0.5,
        "winning_rate": rates[0],
        "winning_rate_by_epsilon": dict(zip(map(str, EPSILONS), rates, strict=True)),
        "advantage_probability": advantage,
        "annotators": {
            name: {"items": count, "advantage": steady(own[0]), "p_value": steady(own[1]), "won": beaten}
            for (name, count), own, beaten in zip(items.items(), figures.tolist(), won[0].tolist(), strict=True)
        },
    }


def alt_test(contest: Contest, judges: dict[str, tuple[Ints, Floats]], weights: Floats, prompts: Ints | None) -> Json:
    """Each judge comes with its labels and its own weights, and is set beside judges that always give one level."""
    votes = np.concatenate([labels[labels >= 0] for labels in contest.humans.values()] or [np.empty(0, np.int8)])
    levels = np.flatnonzero(np.bincount(votes)).astype(np.int8)
    alike = [name for name, (_, own) in judges.items() if np.array_equal(own, weights)]
    entrants = np.full((len(alike) + len(levels), len(weights)), MISSING, dtype=np.int8)
    entrants[: len(alike)], entrants[len(alike) :] = [judges[name][0] for name in alike] or 0, levels[:, None]
    results = contest.results(entrants, weights, prompts)
    found = dict(zip(alike, results, strict=False))
    for name, (labels, own) in judges.items():
        found[name] = found.get(name) or contest.results(labels[None], own, prompts)[0]

    constants = [
        {"level": contest.scale.levels[level], **result}
        for level, result in zip(levels, results[len(alike) :], strict=True)
        if result["annotators"]
    ]
    best = max(constants, key=lambda each: (each["passed"], each["advantage_probability"]["value"]), default=None)
    return {
        "epsilon": EPSILONS[0],
        "score": "neg_rmse" if contest.scale.ordered else "accuracy",
        "uninformative": bool(best and best["passed"]),
        "constant_judge": best,
        "judges": {name: found[name] for name in judges},
    }
