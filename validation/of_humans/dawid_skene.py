"""Dawid and Skene's (1979) model: each annotator has a confusion matrix, learnt with the true levels by EM."""

from collections.abc import Sequence

import numpy as np
import scipy

from voirdire.data.types import Floats, Ints
from voirdire.validation.estimation.patterns import patterns

MOST_STEPS, TOLERANCE, TIED = 1000, 1e-8, 1e-6
# Each annotator starts with this many right answers at each level, and this share of that many of each wrong one.
# Without them, a few heavy items can make the fit at 300 labels take a careless annotator for the best.
PRIOR, PRIOR_SLIPS = 2.0, 0.05
# Keeps a confusion that was never seen from ruling a level out for good.
FLOOR = 1e-10


class DawidSkene:
    """Each item needs a label."""

    def __init__(self, humans: Sequence[Ints], levels: int) -> None:
        example, self.kind = patterns(humans)
        labels = np.array([each[example] for each in humans])
        person, item = np.nonzero(labels >= 0)
        places = (item, person * levels + labels[person, item])
        self._said = scipy.sparse.csr_array((np.ones(len(item)), places), (len(example), len(humans) * levels))
        self._levels = levels

    def likeliest(self, weights: Floats, tolerance: float = TOLERANCE) -> Floats:
        """For each `kind` of item, a share for its likeliest levels, when the items have these weights."""
        by_kind = np.bincount(self.kind, weights) / weights.mean()
        chances = posteriors(self._said, by_kind, self._levels, tolerance=tolerance)
        best = chances >= chances.max(axis=1, keepdims=True) - TIED
        shares: Floats = best / best.sum(axis=1, keepdims=True)
        return shares


def posteriors(
    said: scipy.sparse.csr_array, weights: Floats, levels: int, prior: float = PRIOR, tolerance: float = TOLERANCE
) -> Floats:
    """Items by levels. `said` counts each item's labels, in a column per annotator and level."""
    heard, start = said.T.tocsr(), prior * (np.eye(levels) + PRIOR_SLIPS) + FLOOR
    chances: Floats = said @ np.tile(np.eye(levels), (said.shape[1] // levels, 1))
    chances /= chances.sum(axis=1, keepdims=True)
    for _ in range(MOST_STEPS):
        mass = weights[:, None] * chances
        confusions = (heard @ mass).reshape(-1, levels, levels) + start
        confusions /= confusions.sum(axis=1, keepdims=True)
        scores = said @ np.log(confusions).reshape(-1, levels) + np.log(np.maximum(mass.sum(axis=0), FLOOR))
        before, chances = chances, scipy.special.softmax(scores, axis=1)
        if np.abs(chances - before).max() < tolerance:
            break
    return chances
