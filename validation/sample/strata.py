"""Cuts the responses into strata, and shares the labels among them."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voirdire.data.design import Stratum
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.scale import Scale
from voirdire.data.types import Floats, Ints
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.sample.guessing import Guess, guess
from voirdire.validation.sample.influence import TIERS, UNSPLIT, claims, tiers

# Two labels are the fewest that show any variance.
FLOOR = 2
# The share of the labels that may be spent on lifting thin strata to the floor before they are merged.
LIFT_BUDGET = 0.05

MERGED = UNSPLIT
MODEL, CONDITION, LEVEL, TIER, WEIGHT_CLASS = range(5)
# What each further step merges over, and whether it takes only the thin strata.
# The judge's level goes late, because the verdict rests on it, and the weight class last, because
# merging over it biases the estimates.
MERGES = (
    ([CONDITION], True),
    ([MODEL, CONDITION], True),
    ([MODEL, CONDITION], False),
    ([MODEL, CONDITION, TIER], False),
    ([MODEL, CONDITION, TIER, LEVEL], True),
    ([MODEL, CONDITION, TIER, LEVEL], False),
    ([WEIGHT_CLASS], True),
    ([WEIGHT_CLASS], False),
)
# Base weights in one stratum differ by less than this factor. A stratum's estimate is a ratio of
# weighted sums, whose bias with few labels grows with the spread of the weights.
WEIGHT_CLASS_RATIO = 2


def judge_columns(labels: Ints, scale: Scale) -> Ints:
    """A judge's labels with "unparsed" as one more level, after the last."""
    return np.where(labels < 0, len(scale), labels).astype(np.intp)


@dataclass(frozen=True)
class Sorting:
    """What the judges say of each row, as far as the sample uses it."""

    scale: Scale
    guess: Guess
    column: Ints
    """From the judge on trial."""
    tier: Ints

    @classmethod
    def of(cls, ratings: Ratings) -> Sorting:
        guessed, column = guess(ratings), judge_columns(next(iter(ratings.judges.values())), ratings.scale)
        return cls(ratings.scale, guessed, column, tiers(guessed, column, ratings.scale))

    @property
    def tiered(self) -> bool:
        return bool((self.tier != UNSPLIT).any())

    def cells(self, responses: Responses, rows: Ints) -> tuple[Ints, Ints]:
        """The finest strata of these rows, as `distinct_rows` gives them."""
        keys = (responses.models.codes, responses.conditions.codes, self.column, self.tier)
        return distinct_rows(*(key[rows] for key in keys))


def get_weight_classes(weights: Floats) -> Ints:
    """Return a class for each of `weights`, within which they are nearly equal."""
    return np.emath.logn(WEIGHT_CLASS_RATIO, weights / weights.min()).astype(np.intp)


def stratify(responses: Responses, sorting: Sorting, rows: Ints, n: int, weights: Floats) -> tuple[Ints, list[Stratum]]:
    """Return the stratum of each of `rows`, and the strata.

    Rows are split by model, condition, judge level, tier and weight class. Those cells are merged
    until `n` labels can serve them.

    Args:
        weights: the base weight of each of `rows`.
    """
    keys = _get_stratum_keys(responses, sorting, rows, weights)
    cells, cell_of_row = distinct_rows(*keys)
    cell_sizes, cell_totals = np.bincount(cell_of_row), np.bincount(cell_of_row, weights)
    untiered = distinct_rows(*np.delete(cells, TIER, axis=0))[1]
    # Square-root allocation oversamples the rare levels. Tiers divide that share by size, and
    # merging adds it up.
    even = cell_totals / np.sqrt(np.bincount(untiered, cell_totals))[untiered]
    targets = even
    if sorting.guess.informed:
        expected = sorting.guess.expected(cell_of_row, rows) * (cell_totals / cell_sizes)[:, None]
        targets = claims(even, np.arange(len(even)), cells[LEVEL], expected, sorting.scale)
    targets = n * targets / targets.sum()
    merges = iter(MERGES)
    while True:
        strata, stratum_of_cell = distinct_rows(*cells)
        floors = np.minimum(FLOOR, np.bincount(stratum_of_cell, cell_sizes))
        lift = np.maximum(floors - np.bincount(stratum_of_cell, targets), 0)
        only_levels_left = distinct_rows(*strata[[LEVEL, WEIGHT_CLASS]])[0].shape[1] == len(floors)
        is_affordable = lift.sum() <= LIFT_BUDGET * n or only_levels_left
        if len(floors) == 1 or (floors.sum() <= n and is_affordable):
            break
        over, only_thin = next(merges)
        for dimension in over:
            cells[dimension, lift[stratum_of_cell] > 0 if only_thin else slice(None)] = MERGED
    names = _name_strata(responses, sorting.scale, strata)
    shares = np.bincount(stratum_of_cell, even).tolist()
    return stratum_of_cell[cell_of_row], list(map(Stratum, names, shares, strict=True))


def describe_strata(responses: Responses, sorting: Sorting, rows: Ints, codes: Ints, weights: Floats) -> list[Stratum]:
    """Return strata that were made elsewhere, each named after what its rows have in common.

    Args:
        codes: the stratum of each of `rows`, numbered from 0 without gaps.
        weights: the base weight of each of `rows`.
    """
    first_rows = np.unique(codes, return_index=True)[1]
    shared_keys = [
        np.where(np.bincount(codes, key != key[first_rows][codes]) > 0, MERGED, key[first_rows])
        for key in _get_stratum_keys(responses, sorting, rows, weights)
    ]
    names = _name_strata(responses, sorting.scale, np.array(shared_keys))
    return list(map(Stratum, names, np.sqrt(np.bincount(codes, weights)).tolist(), strict=True))


def _get_stratum_keys(responses: Responses, sorting: Sorting, rows: Ints, weights: Floats) -> list[Ints]:
    keys = (responses.models.codes, responses.conditions.codes, sorting.column, sorting.tier)
    return [*(key[rows] for key in keys), get_weight_classes(weights)]


def _name_strata(responses: Responses, scale: Scale, keys: Ints) -> list[str]:
    """Return a name for each column of `keys`, which has a row per dimension."""

    def get_name(names: Sequence[str], code: int) -> str:
        return "(merged)" if code == MERGED else names[code]

    has_weight_classes = keys[WEIGHT_CLASS].max() > 0
    stratum_names = []
    for model, condition, level, tier, weight_class in keys.T.tolist():
        parts = [get_name(responses.models.names, model)]
        if len(responses.conditions.names) > 1:
            parts.append(get_name(responses.conditions.names, condition))
        parts.append(get_name([*scale.levels, "(unparsed)"], level))
        if tier != UNSPLIT:
            parts.append(TIERS[tier])
        if has_weight_classes and weight_class != MERGED:
            parts.append(f"weight class {weight_class + 1}")
        stratum_names.append(" | ".join(parts))
    return stratum_names


def allocate(claims: Floats, sizes: Ints, taken: Ints, n: int) -> Ints:
    """How many of `n` more labels each stratum gets: its floor first, then by Sainte-Laguë's method."""
    counts: list[int] = taken.tolist()

    def priority(stratum: int) -> tuple[int, float, int]:
        return min(counts[stratum], FLOOR), (counts[stratum] + 0.5) / claims[stratum], stratum

    queue = sorted(priority(stratum) for stratum in np.flatnonzero(taken < sizes).tolist())
    for _ in range(n):
        *_, stratum = heapq.heappop(queue)
        counts[stratum] += 1
        if counts[stratum] < sizes[stratum]:
            heapq.heappush(queue, priority(stratum))
    return np.array(counts, dtype=np.intp) - taken.astype(np.intp)
