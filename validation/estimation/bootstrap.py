"""A rescaled Bayesian bootstrap over the table of strata by labels, with half a label added for each limit."""

from itertools import pairwise

import numpy as np

from voirdire.data.types import Bools, Floats, Ints
from voirdire.validation.estimation.evidence import Evidence
from voirdire.validation.estimation.figures import Figures

DRAWS = 2000
TAIL = 0.025
EXTRA_LABEL = 0.5
# The 97.5% point of Gamma(EXTRA_LABEL): how many events may be expected where none was seen.
UNSEEN = 2.5
# From here the rescaling moves a margin by under 0.5%, and whole shapes are several times quicker to draw.
MANY_LABELS = 200
# An extra label leaves this much of its stratum, which keeps the sums clear of rounding error.
LEAST_LEFT = 1e-6


def furthest(values: Floats, side: int) -> Ints:
    """For each figure, the option that takes it furthest down (side -1) or up (side 1)."""
    best: Ints = np.where(np.isfinite(values), side * values, -np.inf).argmax(axis=1)
    return best


def with_more_labels(evidence: Evidence, figures: Figures, by_group: Floats, labels: float) -> Floats:
    """Figures by openings: each figure, had this many more labels fallen in one opening."""
    openings = evidence.openings
    seen = np.bincount(evidence.stratum, evidence.count * evidence.size)[openings.stratum]
    share = labels * openings.size / (seen + labels * openings.size)
    by_stratum = evidence.by_stratum(by_group * evidence.mass)
    arriving = figures.weights[:, :, openings.cell] * evidence.totals[openings.stratum]
    return figures.combine(
        by_stratum.sum(axis=2, keepdims=True) + share * (arriving - by_stratum[:, :, openings.stratum])
    )


def _gamma(rng: np.random.Generator, shapes: Floats) -> Floats:
    """A row of draws per shape."""
    draws = np.empty((len(shapes), DRAWS))
    for shape, row in zip(shapes.tolist(), draws, strict=True):
        rng.standard_gamma(shape, out=row)
    return draws


class Bootstrap:
    """Draws of every group's mass, shared by all the figures of one set of rows."""

    def __init__(self, evidence: Evidence, seed: int) -> None:
        self._evidence, self._rng = evidence, np.random.Generator(np.random.SFC64(seed))
        labels = np.bincount(evidence.stratum, evidence.count)
        # This rescaling gives a stratum's shares the unbiased variance p(1 - p) / (n - 1).
        self._shape: Floats = np.where(labels < MANY_LABELS, np.maximum(labels - 2, 0.3) / labels, 1.0)
        self._mass = _gamma(self._rng, self._shape[evidence.stratum] * evidence.count.astype(np.float64))
        self._mass += 1e-200
        self._mass *= evidence.size[:, None]
        self._totals = _gamma(self._rng, evidence.listed) * (evidence.totals / evidence.listed)[:, None]
        bounds = np.searchsorted(evidence.stratum, np.arange(len(labels) + 1)).tolist()
        self._groups = [slice(start, stop) for start, stop in pairwise(bounds)]
        self._seen = np.array([self._mass[groups].sum(axis=0) for groups in self._groups])
        for groups, total, seen in zip(self._groups, self._totals, self._seen, strict=True):
            self._mass[groups] *= total / seen
        # No limit uses two extra labels, so strata of one shape can share their draws.
        self._extra: dict[float, Floats] = {}

    def sums(self, by_group: Floats) -> Floats:
        """Sums by figures by draws."""
        flat: Floats = by_group.reshape(-1, len(self._mass)) @ self._mass
        return flat.reshape(*by_group.shape[:2], DRAWS)

    def limit(self, figures: Figures, by_group: Floats, sums: Floats, side: int) -> Floats:
        openings = self._evidence.openings
        best, moves = self._opening(figures, by_group, side)
        places: dict[tuple[int, float], list[int]] = {}
        for at, place in enumerate(
            zip(openings.stratum[best].tolist(), (openings.size[best] * moves).tolist(), strict=True)
        ):
            places.setdefault(place, []).append(at)
        moved = np.empty_like(sums)
        for (stratum, size), those in places.items():
            # The extra label takes its share of the stratum from the stratum's other labels.
            groups, extra = self._groups[stratum], size * self._extra_label(stratum)
            share = np.minimum(extra / (self._seen[stratum] + extra), 1 - LEAST_LEFT)
            arriving = figures.weights[:, those, openings.cell[best[those]], None]
            moved[:, those] = (arriving - by_group[:, those, groups]) @ (self._mass[groups] * share)
        moved += sums
        draws = figures.combine(moved)
        draws *= -side  # so that an undefined draw, which sorts last, is never taken for the limit
        rank = round(TAIL * DRAWS) - 1
        draws.partition(rank, axis=1)
        return -side * draws[:, rank]

    def _extra_label(self, stratum: int) -> Floats:
        shape = EXTRA_LABEL * float(self._shape[stratum])
        if shape not in self._extra:
            self._extra[shape] = self._rng.standard_gamma(shape, DRAWS)
        return self._extra[shape]

    def _opening(self, figures: Figures, by_group: Floats, side: int) -> tuple[Ints, Bools]:
        """Where one more label would move each figure furthest, and whether it would move it at all."""
        values = with_more_labels(self._evidence, figures, by_group, 1)
        now = figures.values(by_group, self._evidence.mass)
        best = furthest(values, side)
        return best, side * (values[np.arange(len(best)), best] - now) > 1e-12
