"""Each model's rank with its range, the pairs that really differ, and what becomes of the judge's order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voirdire.data.types import Floats, Ints, Json
from voirdire.validation.estimation.contrasts import ALPHA, Contrasts, by_prompt, holm
from voirdire.validation.estimation.intervals import no_value
from voirdire.validation.estimation.shares import Measure, Shares, Sides
from voirdire.validation.trial import Trial

MAX_RANKED, LISTED_PAIRS = 200, 1000
RANKS = ("rank", "judged_rank")
TOO_MANY = f"there are over {MAX_RANKED} models; choose some of them"
# What the humans make of the judge's order of a pair.
OVERTURNED, CONFIRMED, UNSUPPORTED, TIED = ORDERS = ("overturned", "confirmed", "unsupported", "tied")


@dataclass(frozen=True)
class Standings:
    """One side's ranking. The matrices are models by models, and NaN for a model without a rate."""

    ranks: list[Json]
    difference: Floats
    p_value: Floats
    p_adjusted: Floats
    shares: list[Shares | str]
    mix: Floats


def rank_models(models: Json, trial: Trial, rate: Sides | None, rows: Ints, baseline: str) -> list[Json]:
    """Adds `rank` and `judged_rank` to each entry of `models`, and returns each condition's pairs."""
    responses = trial.responses
    rankings, several = [], len(responses.conditions.names) > 1
    for entry in models.values():
        for arm in (entry, *entry.get("by_condition", {}).values()):
            arm |= dict.fromkeys(RANKS, no_value(TOO_MANY if rate and arm["responses"] else arm["rate"]["reason"]))
    for condition, part in responses.conditions.split(rows).items():
        if rate is None or len(arms := responses.models.split(part)) > MAX_RANKED:
            continue
        ranks, pairs = ranking(arms, rate)
        for name, found in ranks.items():
            if several:
                models[name]["by_condition"][condition] |= found
            if condition == baseline:
                models[name] |= found
        if len(arms) > 1:
            same = _same_prompts(trial, arms)
            rankings.append({"condition": condition if several else None, "same_prompts": same, **pairs})
    return rankings


def ranking(arms: Mapping[str, Ints], rate: Sides) -> tuple[Json, Json]:
    """From each model's rows: its ranks, and the pairs."""
    judged, corrected = (_standings(measure, arms) for measure in rate)
    both = zip(arms, corrected.ranks, judged.ranks, strict=True)
    return {name: dict(zip(RANKS, ranks, strict=True)) for name, *ranks in both}, _pairs(list(arms), judged, corrected)


def _same_prompts(trial: Trial, arms: Mapping[str, Ints]) -> bool | None:
    """None if that is unknown: a model has no known prompt, or the table lists only a weighted sample."""
    prompts = trial.responses.prompts
    if prompts is None or not all(map(trial.responses.has_known_prompt, arms.values())):
        return None
    first, *others = (pd.unique(prompts[rows]) for rows in arms.values())
    if all(len(other) == len(first) and np.isin(other, first).all() for other in others):
        return True
    return False if all((trial.weighting.counted[rows] == 1).all() for rows in arms.values()) else None


def _standings(measure: Measure, arms: Mapping[str, Ints]) -> Standings:
    shares = [measure.shares(rows) for rows in arms.values()]
    rated = np.flatnonzero([isinstance(one, Shares) for one in shares])
    difference, p_value, p_adjusted = np.full((3, len(arms), len(arms)), np.nan)
    mix = np.zeros(len(arms))
    if len(rated) > 1:
        mix[rated] = _prompt_mix([one for one in shares if isinstance(one, Shares)])
        first, second = (rated[side] for side in np.triu_indices(len(rated), 1))
        contrasts = _contrasts(shares, mix, first, second)
        difference[first, second], difference[second, first] = contrasts.value.round(12), -contrasts.value.round(12)
        p_value[first, second] = p_value[second, first] = contrasts.p_values()
        p_adjusted[first, second] = p_adjusted[second, first] = holm(p_value[first, second])
    # A model's rank can't be below those that it is surely above. While no pair is wrongly split, all ranges hold.
    sure = np.where(p_adjusted < ALPHA, difference, 0)
    places = np.array([1 + (difference > 0).sum(1), 1 + (sure > 0).sum(1), len(arms) - (sure < 0).sum(1)]).T.tolist()
    ranks = [
        no_value(one) if isinstance(one, str) else dict(zip(("value", "low", "high"), place, strict=True))
        for one, place in zip(shares, places, strict=True)
    ]
    return Standings(ranks, difference, p_value, p_adjusted, shares, mix)


def _prompt_mix(sets: list[Shares]) -> Floats:
    """How much of each model's rate may be due to its prompts: the others' rates on those, less their whole rates."""
    if all(np.array_equal(one.prompts, sets[0].prompts) for one in sets):
        return np.zeros(len(sets))
    excess = [one.influence[:, 0] / one.prompt_weight for one in sets]
    total, models = (by_prompt(sets, values).sum(axis=1) for values in (excess, [np.ones_like(e) for e in excess]))
    return np.array(
        [
            one.prompt_weight @ ((total[one.prompts] - own) / np.maximum(models[one.prompts] - 1, 1))
            for one, own in zip(sets, excess, strict=True)
        ]
    )


def _contrasts(shares: list[Shares | str], mix: Floats, first: Ints, second: Ints) -> Contrasts:
    """The limits also allow for what the two models' prompts may explain."""
    place = np.cumsum([isinstance(one, Shares) for one in shares]) - 1
    found = Contrasts.between([one for one in shares if isinstance(one, Shares)], place[first], place[second])
    explained = mix[first] - mix[second]
    return replace(found, below=found.below + explained.clip(0), above=found.above - explained.clip(None, 0))


def _pairs(names: list[str], judged: Standings, corrected: Standings) -> Json:
    """Each pair has first the model that the judge puts lower."""
    one, other = np.triu_indices(len(names), 1)
    swap = judged.difference[one, other] > 0
    lower, higher = np.where(swap, other, one), np.where(swap, one, other)
    by_judge, by_humans = judged.difference[higher, lower], corrected.difference[higher, lower]
    differ = corrected.p_adjusted[higher, lower] < ALPHA
    order = np.select([~(by_judge > 0), ~differ, by_humans > 0], [TIED, UNSUPPORTED, CONFIRMED], OVERTURNED)
    listed = np.lexsort([-by_judge, corrected.p_value[higher, lower], order != OVERTURNED])[:LISTED_PAIRS]

    reasons = [each if isinstance(each, str) else "" for each in corrected.shares]
    estimates = {at: no_value(reasons[lower[at]] or reasons[higher[at]]) for at in listed.tolist()}
    if len(known := listed[~np.isnan(by_humans[listed])]):
        found = _contrasts(corrected.shares, corrected.mix, higher[known], lower[known]).estimates()
        estimates |= zip(known.tolist(), found, strict=True)

    def number(matrix: Floats, at: int) -> float | None:
        return None if np.isnan(value := matrix[higher[at], lower[at]]) else float(value) + 0.0

    return {
        "compared": len(order),
        "differing": int(differ.sum()),
        "judged_differing": int((judged.p_adjusted[higher, lower] < ALPHA).sum()),
        **{kind: int((order == kind).sum()) for kind in ORDERS},
        "pairs": [
            {
                "models": [names[lower[at]], names[higher[at]]],
                "judged": number(judged.difference, at),
                "judged_p_adjusted": number(judged.p_adjusted, at),
                "difference": estimate,
                "p_value": number(corrected.p_value, at),
                "p_adjusted": number(corrected.p_adjusted, at),
                "differ": bool(differ[at]),
                "order": str(order[at]),
            }
            for at, estimate in estimates.items()
        ],
    }
