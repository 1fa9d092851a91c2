"""How the labelled rows stand for the rest, from a design, from given weights, or by assumption."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from voirdire.data.design import Design
from voirdire.data.errors import InputError
from voirdire.data.ratings import Responses
from voirdire.data.types import Bools, Floats, Ints
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.sample.strata import FLOOR, LEVEL, MERGED

OUTSIDE = -1
# A cell that a simple random sample would give this many labels is empty one time in twenty.
EMPTY_BY_CHANCE = 3


@dataclass(frozen=True)
class Weighting:
    """A value per row. A label weighs its stratum's total `size` over the `size` of its labelled rows."""

    kind: Literal["stratified", "assumed", "census", "weights"]
    stratum: Ints
    """OUTSIDE for a row that plays no part in the weights."""
    size: Floats
    """1 where the table lists every response; the given weight where it lists only a sample."""
    drawn: Bools
    counted: Floats
    """The row's weight in figures that need no human label; 0 if the sample does not cover it."""
    waves: tuple[int, ...] = ()
    """How many rows each wave drew, where that is known."""
    two_phase: bool = False
    """Whether the rows are a weighted sample, so that the strata's totals are estimates."""

    @property
    def covered(self) -> Ints:
        return np.flatnonzero(self.counted)

    def label_weights(self, labelled: Bools) -> Floats:
        """The design weight of each of the `labelled` rows."""
        inside = self.stratum != OUTSIDE
        totals = np.bincount(self.stratum[inside], self.size[inside])
        of, size = self.stratum[labelled], self.size[labelled]
        weights: Floats = size * totals[of] / np.bincount(of, size)[of]
        return weights


def from_strata(stratum: Ints, drawn: Bools) -> Weighting:
    return Weighting("stratified", stratum, np.ones(len(stratum)), drawn, (stratum != OUTSIDE).astype(float))


def from_design(design: Design, position: Ints) -> Weighting:
    """`position` is each row's place in the design, or OUTSIDE."""
    # Numbered by name, as they are when read back from an export, so that both give the same limits.
    rank = np.unique([stratum.name for stratum in design.strata], return_inverse=True)[1]
    is_outside = (position == OUTSIDE) | design.is_excluded[position]
    stratum = np.where(is_outside, OUTSIDE, rank[design.stratum[position]])
    weighting = replace(from_strata(stratum, np.isin(position, design.drawn)), waves=design.wave_sizes)
    if design.base_weights is None:
        return weighting
    return with_base_weights(weighting, design.base_weights[position])


def with_base_weights(weighting: Weighting, base_weights: Floats) -> Weighting:
    """Return `weighting` for rows that each represent `base_weights` responses."""
    is_covered = weighting.counted > 0
    size = np.where(is_covered, base_weights, 1.0)
    return replace(weighting, size=size, counted=size * is_covered, two_phase=True)


def from_weights(weights: Floats, stratum: Ints | None, kin: Ints, labelled: Bools) -> Weighting:
    """From a column of weights, which is 0 outside the sample, and the strata if they are known.

    `kin` is each row's level from the judge on trial.
    """
    drawn = weights > 0

    def adds_up(rows: Bools) -> bool:
        """Whether these rows' weights are responses per label, for a benchmark that is this whole table."""
        return bool(weights[rows].min(initial=1) >= 1 and 0.8 <= weights[rows].sum() / len(rows) <= 1.02)

    # Some people give every row of the benchmark its stratum's weight, labelled or not.
    if drawn.all() and not adds_up(drawn):
        if adds_up(labelled):
            drawn = labelled
        elif stratum is None and labelled.mean() < 0.5:
            raise InputError(
                "Every row has a weight, but most have no label, so the table may be an unfinished sample or "
                "the whole benchmark. Empty the weights of the rows that have no label."
            )
    if stratum is not None and _lists_every_response(np.where(drawn, weights, 0), stratum):
        return from_strata(stratum, drawn)

    size = np.where(drawn, weights / min(1.0, weights[drawn].min()), 0)
    only_the_sample = drawn.all() or (drawn.mean() > 0.9 and not adds_up(drawn))
    counted = size if only_the_sample else np.ones(len(weights))
    # Unknown strata are taken as one. No weight stands for a judge level without labels, so it is set apart.
    stratum = np.where(drawn, 0 if stratum is None else stratum + 1, OUTSIDE)
    unseen = ~np.isin(kin, kin[drawn & labelled]) & (counted > 0)
    if unseen.any() and (seen := drawn & ~unseen).any():
        size = np.where(unseen, counted, size * counted[~unseen].sum() / size[seen].sum())
        stratum = np.where(unseen, stratum.max() + 1 + kin, stratum)
    return Weighting("weights", stratum, size, drawn, counted)


def _lists_every_response(weights: Floats, stratum: Ints) -> bool:
    """Whether each stratum's weights are equal and add up to its rows in the table."""
    inside, drawn = stratum != OUTSIDE, weights > 0
    if (drawn & ~inside).any():
        return False
    of = stratum[drawn]
    return np.allclose(weights[drawn], np.bincount(stratum[inside])[of] / np.bincount(of)[of], rtol=0.01)


def assumed(responses: Responses, judge_levels: Ints, is_labelled: Bools) -> Weighting:
    """Return the weighting of a draw at random within model, condition and judge level.

    It also holds for a simple random sample. If every row is labelled, it is that of a census.

    Args:
        responses: each row's model and condition.
        judge_levels: each row's level from the judge on trial.
        is_labelled: for each row, whether it has a human label or a skip.
    """
    ones = np.ones(len(responses))
    if is_labelled.all():
        return Weighting("census", np.zeros(len(ones), dtype=np.intp), ones, is_labelled, ones)
    cells, row_cells = distinct_rows(responses.models.codes, responses.conditions.codes, judge_levels)
    row_counts = np.bincount(row_cells)
    label_counts = np.bincount(row_cells, is_labelled)
    if not label_counts.all():
        # Small cells are empty by chance, so they are merged by level. A large one was left out.
        is_small = row_counts * is_labelled.mean() < EMPTY_BY_CHANCE
        cells[:LEVEL, is_small & (label_counts < np.minimum(FLOOR, row_counts))] = MERGED
    return Weighting("assumed", distinct_rows(*cells)[1][row_cells], ones, is_labelled, ones)
