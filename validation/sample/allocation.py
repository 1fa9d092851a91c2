"""How many labels of a wave each stratum gets, given the judges and the human labels so far."""

import numpy as np

from voirdire.data.design import Design
from voirdire.data.types import Bools, Floats, Ints
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.of_humans.reference import Reference
from voirdire.validation.sample.influence import claims
from voirdire.validation.sample.strata import Sorting, allocate

# The guess counts as much as this many labels.
GUESS_WORTH = 20
# A stratum's own labels count only where they exceed what was expected by this many standard deviations, and one.
SURPRISE = 2.0


def share_out(design: Design, sorting: Sorting, reference: Reference | None, n: int) -> Ints:
    """`n` more labels, by stratum. `reference` has the labels of the design's drawn rows, if there are any."""
    wanted = np.array([stratum.claim for stratum in design.strata])
    if reference is not None or sorting.guess.informed:
        covered = slice(len(design.rows))
        (stratum, column, tier), group = distinct_rows(design.stratum, sorting.column[covered], sorting.tier[covered])
        expected = sorting.guess.expected(group, covered)
        if reference is not None:
            labelled, seen = np.flatnonzero(reference.answer >= 0), np.zeros_like(expected)
            np.add.at(seen, group[labelled], reference.shares[reference.answer[labelled]])
            wrong = column[:, None] != np.arange(seen.shape[1])
            expected = _learnt(expected, seen, distinct_rows(column, tier)[1], wrong)
        totals = np.bincount(group, design.row_weights * ~design.is_excluded)
        expected *= (totals / np.bincount(group))[:, None]
        wanted = claims(wanted, stratum, column, expected, sorting.scale)
    capacities = np.bincount(design.stratum, ~design.is_excluded).astype(np.intp)
    return allocate(wanted, capacities, design.allocation, n)


def _learnt(expected: Floats, seen: Floats, kind: Ints, wrong: Bools) -> Floats:
    """`expected`, corrected by the labels `seen`. Those and `wrong` are groups by levels.

    A stratum that got more labels whenever its first ones showed errors would dilute them, and keep its lucky
    draws as they are, which flatters the judge. So it learns from its `kind`, a judge level and tier, in the other
    strata, and from its own labels only what chance can't explain.
    """
    sizes, labels = expected.sum(axis=1, keepdims=True), seen.sum(axis=1, keepdims=True)
    of_kind = np.zeros((kind.max() + 1, seen.shape[1]))
    np.add.at(of_kind, kind, seen)
    chances = GUESS_WORTH * expected / sizes + of_kind[kind] - seen
    chances /= chances.sum(axis=1, keepdims=True)
    # Errors may be too many at one level, or only taken together.
    errors = seen * wrong
    together = _excess(errors.sum(axis=1, keepdims=True), labels, (chances * wrong).sum(axis=1, keepdims=True))
    together = together * errors / np.maximum(errors.sum(axis=1, keepdims=True), 1)
    chances += np.maximum(_excess(seen, labels, chances), together) / np.maximum(labels, 1)
    learnt: Floats = sizes * chances / chances.sum(axis=1, keepdims=True)
    return learnt


def _excess(seen: Floats, labels: Floats, chance: Floats) -> Floats:
    due = labels * chance
    excess: Floats = np.maximum(seen - due - SURPRISE * np.sqrt(due * np.abs(1 - chance)) - 1, 0)
    return excess
