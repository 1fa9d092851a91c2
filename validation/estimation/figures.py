"""Each figure, defined once, as a function of the table of human level by judge level.

The table has a row per level, and a column per level and one more for unparsed answers. A figure first
takes a few weighted sums of its cells and then combines them, which makes thousands of tables cheap.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from voirdire.data.scale import Scale
from voirdire.data.types import Bools, Floats

Key = tuple[str, ...]

# Bounds the memory that a long scale's figures take at once.
BATCH = 64


@dataclass(frozen=True)
class Figures:
    """Figures of one form."""

    keys: Sequence[Key]
    undefined: Sequence[str]
    """Why each has no value, if it has none."""
    weights: Floats
    """Sums by figures by cells."""
    combine: Callable[[Floats], Floats]
    """From sums by figures by tables, to figures by tables."""
    least: float = 0.0
    is_prevalence: Bools | bool = False
    """Whether each is the share of responses in some cells, and not a measure of agreement."""

    def values(self, by_group: Floats, mass: Floats) -> Floats:
        """Each figure on one table, from its weights by group and each group's mass."""
        return self.combine((by_group @ mass)[..., None])[:, 0]


@dataclass(frozen=True)
class Ratio:
    key: Key
    above: Bools | Floats
    below: Bools | Floats | bool = True
    undefined: str = "there are no responses"
    is_prevalence: bool = False


def _divide(sums: Floats) -> Floats:
    quotient: Floats = sums[0] / sums[1]
    return quotient


def ratios(definitions: Iterator[Ratio]) -> Iterator[Figures]:
    while batch := list(islice(definitions, BATCH)):
        weights = np.empty((2, len(batch), *batch[0].above.shape))
        for at, ratio in enumerate(batch):
            weights[0, at], weights[1, at] = ratio.above, ratio.below
        keys, reasons = [ratio.key for ratio in batch], [ratio.undefined for ratio in batch]
        is_prevalence = np.array([ratio.is_prevalence for ratio in batch])
        yield Figures(keys, reasons, weights.reshape(2, len(batch), -1), _divide, 0.0, is_prevalence)


def _grid(scale: Scale) -> tuple[Floats, Floats]:
    """The human's and the judge's level in each cell."""
    human, judge = np.indices((len(scale), len(scale) + 1), dtype=float)
    return human, judge


def _f1(scale: Scale, level: int) -> tuple[Floats, Floats]:
    human, judge = _grid(scale)
    return 2.0 * ((human == level) & (judge == level)), 1.0 * (human == level) + (judge == level)


def accuracies(scale: Scale) -> Iterator[Ratio]:
    human, judge = _grid(scale)
    yield Ratio(("accuracy",), human == judge)
    if scale.positive:
        same_side = np.isin(human, scale.positive) == np.isin(judge, scale.positive)
        yield Ratio(("detection_accuracy",), same_side & (judge < len(scale)))


def per_level(scale: Scale) -> Iterator[Ratio]:
    human, judge = _grid(scale)
    for at, level in enumerate(scale.levels):
        hit = (human == at) & (judge == at)
        yield Ratio(("levels", level, "precision"), hit, judge == at, "the judge gave no labelled item this level")
        yield Ratio(("levels", level, "recall"), hit, human == at, "the humans gave no item this level")
        yield Ratio(("levels", level, "f1"), *_f1(scale, at), "untested: no labelled item has this level")


def confusion_cells(scale: Scale) -> Iterator[Ratio]:
    human, judge = _grid(scale)
    for row, column in np.ndindex(human.shape):
        yield Ratio(("cells", str(row), str(column)), (human == row) & (judge == column), is_prevalence=True)


def prevalences(scale: Scale, level_of_cell: Floats) -> Iterator[Ratio]:
    """The share of responses at each level, and at the positive levels together."""
    for at, level in enumerate(scale.levels):
        yield Ratio(("curve", level), level_of_cell == at, is_prevalence=True)
    if scale.positive:
        yield Ratio(("rate",), np.isin(level_of_cell, scale.positive), is_prevalence=True)


def human_prevalences(scale: Scale) -> Iterator[Ratio]:
    return prevalences(scale, _grid(scale)[0])


def kappa_names(scale: Scale) -> tuple[str, ...]:
    """The last is the one that the verdict uses."""
    return ("kappa", "kappa_linear", "kappa_quadratic") if scale.ordered else ("kappa",)


def kappas(scale: Scale, names: Sequence[str]) -> Figures:
    """Cohen's (1968) kappa over the answered rows: one less observed over expected disagreement."""
    size = len(scale)
    human, judge = _grid(scale)
    answered = judge < size
    distance = np.abs(human - judge)
    penalties = {"kappa": 1.0 * (distance > 0), "kappa_linear": distance, "kappa_quadratic": distance**2}
    weights = np.empty((2 + 2 * size, len(names), size, size + 1))
    for at, name in enumerate(names):
        penalty = penalties[name] * answered
        weights[0, at], weights[1, at] = penalty, answered
        for level in range(size):
            weights[2 + level, at] = (human == level) & answered
            weights[2 + size + level, at] = penalty[level]

    def combine(sums: Floats) -> Floats:
        expected = np.einsum("l...,l...->...", sums[2 : 2 + size], sums[2 + size :])
        kappa: Floats = 1 - sums[0] * sums[1] / expected
        return kappa

    reason = "both sides used one and the same level, or none, so chance agreement is total"
    keys = [(name,) for name in names]
    return Figures(keys, [reason] * len(names), weights.reshape(len(weights), len(names), -1), combine, -1.0)


def used_levels(table: Floats) -> list[int]:
    return [int(level) for level in np.flatnonzero(table.sum(axis=1) + table.sum(axis=0)[:-1])]


def mean_f1s(scale: Scale, table: Floats) -> Figures:
    """F1 averaged over the levels that either side used in `table`, and over the severe ones among them."""
    used = used_levels(table)
    sets = {"macro_f1": np.ones(len(used), dtype=bool)}
    if scale.severe:
        sets["severe_f1"] = np.isin(used, scale.severe)
    parts = np.array([_f1(scale, level) for level in used]).reshape(2 * len(used), 1, table.size)
    included = np.array(list(sets.values()), dtype=float)

    def combine(sums: Floats) -> Floats:
        f1 = sums[0::2] / np.maximum(sums[1::2], np.finfo(float).tiny)
        mean: Floats = np.einsum("fl,lft->ft", included, f1) / included.sum(axis=1, keepdims=True)
        return mean

    reasons = ["no labelled item has any level", "no labelled item has a severe level"][: len(sets)]
    return Figures([(name,) for name in sets], reasons, np.repeat(parts, len(sets), axis=1), combine)
