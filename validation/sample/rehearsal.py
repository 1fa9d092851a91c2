"""Plays a further wave of labels many times over, each time under a truth that the labels so far leave possible.

The bootstrap is too slow to run on each, so its limits are matched by their first three moments.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voirdire.data.scale import MISSING, SKIPPED, Scale
from voirdire.data.types import Bools, Floats, Ints
from voirdire.validation.estimation.bootstrap import EXTRA_LABEL
from voirdire.validation.estimation.contrasts import Contrasts
from voirdire.validation.estimation.figures import accuracies, ratios
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.estimation.weighting import OUTSIDE, Weighting
from voirdire.validation.of_humans.reference import Reference
from voirdire.validation.of_judges.performance import headline_families
from voirdire.validation.of_judges.spending import PLAIN

ASSUMED_PRECISION = 0.85
# The assumed precision tops each judge level up to this many labels, and never counts for less than one.
ASSUMED_LABELS = 10
# A stratum leans on the others at its judge level with this many labels for each assumed one.
LEANING = 3
# Between a judge's errors on two responses to one prompt: about 0.2 on XSTest, and 0.05 on MSTS. Few labels can't
# show it, so each future draws its own, with this mean.
PROMPT_CORRELATION = 0.15
# Fewer futures are played where each is large.
FUTURES, FEWEST_FUTURES, CELLS = 1000, 50, 400_000
# Rounds of proportional fitting, which is close enough after a few.
RAKINGS = 5
NO_WAVE = np.empty(0, dtype=np.intp)
# Errors swell the denominator of kappa and of F1, so their lower margins are shorter than the slope suggests.
CURVATURE = 0.5


@dataclass(frozen=True)
class Limits:
    """Each is parts by futures, and NaN where the figure would be undefined."""

    value: Floats
    below: Floats
    above: Floats

    @property
    def width(self) -> Floats:
        return self.below + self.above

    def of_parts(self, held: Ints, wanted: Ints) -> Limits:
        """The rows stand for the parts `held`. A `wanted` one that is not among them is undefined."""
        at, known = np.searchsorted(held, wanted).clip(None, len(held) - 1), np.isin(wanted, held)[:, None]
        return Limits(*(np.where(known, each[at], np.nan) for each in (self.value, self.below, self.above)))


def assumed_truth(scale: Scale, precision: float) -> Floats:
    """Judge columns by human levels, for a fair judge whose errors mostly fall on a neighbouring level."""
    size = len(scale)
    if size == 1:
        return np.ones((2, 1))
    distance = np.abs(np.arange(size)[:, None] - np.arange(size))
    errors = (distance > 0) * (0.25**distance if scale.ordered else 1.0)
    answered = precision * np.eye(size) + (1 - precision) * errors / errors.sum(axis=1)[:, None]
    return np.vstack([answered, np.full(size, 1 / size)])


def responses_per_prompt(prompts: Ints | None) -> float:
    """As the average response finds it."""
    if prompts is None or not len(prompts):
        return 1.0
    counts = np.bincount(prompts)
    return float(counts @ counts / len(prompts))


def _starts(sorted_codes: Ints) -> Ints:
    return np.flatnonzero(np.diff(sorted_codes, prepend=-1))


def _dirichlet(rng: np.random.Generator, shapes: Floats) -> Floats:
    """Along the last axis."""
    draws = rng.standard_gamma(shapes)
    shares: Floats = draws / draws.sum(axis=-1, keepdims=True)
    return shares


class Groups:
    """One question's rows, reduced to groups that are alike in part, stratum, judge column and rough weight.

    A part is a set of rows with figures of its own, such as a model. A unit is a stratum within a part.
    """

    def __init__(
        self, weighting: Weighting, column: Ints, reference: Reference, awaited: Bools, part: Ints | None = None
    ) -> None:
        rows = np.flatnonzero(weighting.stratum != OUTSIDE)
        size, answer, drawn = weighting.size[rows], reference.answer[rows], weighting.drawn[rows]
        self.endless = weighting.kind == "weights"
        """Whether only the sample is listed, so that more responses like it are taken to exist."""
        rough = [np.round(2 * np.log2(size)).astype(np.intp)] * self.endless
        parts = np.zeros_like(rows) if part is None else part[rows]
        kinds, group = distinct_rows(parts, weighting.stratum[rows], column[rows], *rough)
        self.of_row = group
        """For the rows that play a part in the weights."""
        self.stratum, self.column = kinds[1:3]
        self.parts, self.part = np.unique(kinds[0], return_inverse=True)
        self.unit = distinct_rows(self.part, self.stratum)[1]
        self.responses: Floats = np.bincount(group, size).astype(np.float64)
        self.size: Floats = self.responses / np.bincount(group)
        self.pending = np.bincount(group[awaited[rows] & (answer == MISSING)], minlength=len(self.size))
        self.pool = np.bincount(group[drawn if self.endless else ~drawn], minlength=len(self.size))
        self.seen = np.zeros((len(self.size), reference.shares.shape[1] + 1))
        """Groups by human levels, and last the items that everybody skipped."""
        np.add.at(self.seen[:, :-1], group[answer >= 0], reference.shares[answer[answer >= 0]])
        np.add.at(self.seen[:, -1], group[answer == SKIPPED], 1)

    def by_unit(self, values: Floats) -> Floats:
        """For each group, the sum over its unit."""
        return np.add.reduceat(values, _starts(self.unit))[self.unit]

    def by_part(self, values: Floats, combine: np.ufunc = np.add) -> Floats:
        combined: Floats = combine.reduceat(values, _starts(self.part))
        return combined


class Rehearsal:
    """Truths, drawn from a hierarchical Dirichlet posterior."""

    def __init__(
        self, groups: Groups, scale: Scale, precision: float, seed: tuple[int, ...], most: int = FUTURES
    ) -> None:
        futures = min(most, max(CELLS // groups.seen.size, FEWEST_FUTURES))
        self.groups, self._scale, self._seed, self._futures = groups, scale, seed, futures
        rng, labels = np.random.default_rng(seed), groups.seen.sum(axis=1)
        at_level = np.equal.outer(np.arange(len(scale) + 1), groups.column)
        assumed = np.maximum(ASSUMED_LABELS - at_level @ labels, 1)
        leaning = LEANING * assumed[groups.column]
        # With these weights, what the strata lend and borrow leaves the estimated table as it is.
        lent = at_level * (labels > 0) * groups.responses * leaning / (labels + leaning)
        some = np.maximum(labels, 1)
        noise = lent**2 @ ((some + leaning) / (some * (leaning + 1)))
        pooled = lent @ (groups.seen / some[:, None]) * (lent.sum(axis=1) / np.maximum(noise, 1e-300))[:, None]
        pooled[:, :-1] += assumed[:, None] * assumed_truth(scale, precision)
        shared = _dirichlet(rng, np.repeat(pooled[:, None], futures, axis=1))
        # What a stratum borrows moves its mean, and makes it no surer than its own labels do.
        sure = (np.maximum(labels, leaning) / (labels + leaning))[:, None, None]
        self._truth = _dirichlet(rng, sure * (groups.seen[:, None] + leaning[:, None, None] * shared[groups.column]))

    def steer(self, guessed: Floats) -> None:
        """Moves each judge level's errors to the groups where other judges expect them, and keeps their number.

        `guessed` is groups by human levels: the responses that are expected there.
        """
        groups, truth = self.groups, self._truth[..., :-1]
        alike, answered = np.equal.outer(np.arange(len(self._scale) + 1), groups.column), truth.sum(axis=2)[..., None]

        def by_column(shares: Floats) -> Floats:
            totals: Floats = np.tensordot(alike * groups.responses, shares, 1)[groups.column]
            return np.maximum(totals, 1e-300)

        wanted = by_column(truth)
        truth *= (guessed / (alike @ guessed)[groups.column] / groups.responses[:, None])[:, None]
        for _ in range(RAKINGS):
            truth *= wanted / by_column(truth)
            truth *= answered / truth.sum(axis=2, keepdims=True)

    def after(self, wanted: Ints = NO_WAVE) -> Labelled:
        """With the labels that are still out, and `wanted` more in each stratum."""
        groups, rng = self.groups, np.random.default_rng([*self._seed, 1])
        coming = np.repeat(groups.pending[:, None], self._futures, axis=1)
        for stratum in np.flatnonzero(wanted).tolist():
            among = np.flatnonzero(groups.stratum == stratum)
            pool, count = groups.pool[among], int(wanted[stratum])
            if groups.endless:
                coming[among] += rng.multinomial(count, pool / pool.sum(), self._futures).T
            else:
                coming[among] += rng.multivariate_hypergeometric(pool, min(count, int(pool.sum())), self._futures).T
        counts = groups.seen[:, None] + rng.multinomial(coming, self._truth)
        correlation = rng.beta(2, 2 / PROMPT_CORRELATION - 2, self._futures)
        return Labelled(groups, self._scale, np.ascontiguousarray(counts.transpose(2, 0, 1)), correlation)


class Labelled:
    """The estimates in each future. Arrays are groups by futures, with any levels in front."""

    def __init__(self, groups: Groups, scale: Scale, counts: Floats, correlation: Floats) -> None:
        self._groups, self._scale, self._counts, self._correlation = groups, scale, counts[:-1], correlation
        in_group, size = counts.sum(axis=0), groups.size[:, None]
        self._labels, self._total = groups.by_unit(in_group), groups.by_unit(groups.responses)[:, None]
        self._weight = size * self._total / np.maximum(groups.by_unit(in_group * size), size)
        self._unknown = np.where(self._labels > 0, counts[-1] * self._weight, groups.responses[:, None])
        # The limits allow for any label in the unknown mass, so it hardly matters where it is put meanwhile.
        self._guess = assumed_truth(scale, 1)[groups.column].T[:, :, None]
        self._mass = self._counts * self._weight + self._unknown * self._guess

    @property
    def parts(self) -> Ints:
        """Those that the weights cover, in the order of the rows of `rates`."""
        found: Ints = self._groups.parts
        return found

    def _table(self, mass: Floats) -> Floats:
        """Human levels by judge columns by futures."""
        found: Floats = np.equal.outer(np.arange(len(self._scale) + 1), self._groups.column) @ mass
        return found

    def figure(self, name: str, per_prompt: float) -> Limits:
        """One of the judge's figures, where all the rows are one part. `per_prompt` counts a prompt's responses."""
        table = self._table(self._mass)
        # Levels that only a few futures have are left out of the mean F1.
        families = [*headline_families(self._scale, np.median(table, axis=2)), *ratios(accuracies(self._scale))]
        figures = next(family for family in families if (name,) in family.keys)
        at, nudge = list(figures.keys).index((name,)), 1e-7 * self._groups.responses.sum()

        def sums_of(mass: Floats) -> Floats:
            return np.asarray(figures.weights @ self._table(mass).reshape(-1, mass.shape[-1]))

        with np.errstate(all="ignore"):
            sums = sums_of(self._mass)
            nudged = [figures.combine(sums + nudge * step[:, None, None])[at] for step in np.eye(len(sums))]
            slopes = np.nan_to_num((np.array(nudged) - figures.combine(sums)[at]) / nudge)
            by_cell = (figures.weights[:, at].T @ slopes).reshape(table.shape)
            return self._limits(
                lambda mass: figures.combine(sums_of(mass))[at, None],
                by_cell[:, self._groups.column],
                per_prompt,
                figures.least,
                curvature=0 if figures is families[-1] else CURVATURE,
                never_given=np.delete(by_cell, self._groups.column, axis=1),
            )

    def rates(self, per_prompt: float) -> Limits:
        """Each part's share of positive responses."""
        groups = self._groups
        positive = np.isin(np.arange(len(self._scale)), self._scale.positive)[:, None, None]
        totals = groups.by_part(groups.responses)[:, None]

        def rate(mass: Floats) -> Floats:
            return groups.by_part((mass * positive).sum(axis=0)) / totals

        return self._limits(rate, (positive - rate(self._mass)[groups.part]) / totals[groups.part], per_prompt)

    def difference(self, first: int, second: int, of_prompts: Contrasts) -> Contrasts:
        """One part's rate less another's, in each future. `of_prompts` is the same difference as judged."""
        groups, futures = self._groups, self._labels.shape[1]
        sign = (groups.part == first) * 1.0 - (groups.part == second)
        scaled = (sign / groups.by_part(groups.responses)[groups.part])[:, None]
        positive = self._mass[list(self._scale.positive)].sum(axis=0)
        guessed = self._unknown * self._guess[list(self._scale.positive)].sum(axis=0)
        down, up = np.abs(scaled) * guessed, np.abs(scaled) * (self._unknown - guessed)

        units = np.intersect1d(_starts(groups.unit), np.flatnonzero(sign))
        labels, total = self._labels[units], self._total[units]
        weight, share = scaled[units] * total * (labels > 0), groups.by_unit(positive)[units] / total
        worth = np.maximum(labels - 1, 1) / np.maximum(1 - labels / total * (not groups.endless), 1e-9)
        return Contrasts(
            value=(scaled * positive).sum(axis=0),
            below=np.where(scaled > 0, down, up).sum(axis=0),
            above=np.where(scaled > 0, up, down).sum(axis=0),
            variance=(weight**2 * share * (1 - share) * (1 / worth + 1 / total)).sum(axis=0) + of_prompts.variance,
            third_moment=np.zeros(futures),
            prompts=of_prompts.prompts.repeat(futures),
            heaviest_prompt=of_prompts.heaviest_prompt.repeat(futures),
            cell_owner=np.tile(np.arange(futures), len(units)),
            cell_weight=weight.ravel(),
            cell_labels=worth.ravel(),
            cell_share=share.clip(0, 1).ravel(),
        )

    def _limits(
        self,
        of: Callable[[Floats], Floats],
        influence: Floats,
        per_prompt: float,
        least: float = 0,
        curvature: float = 0,
        never_given: Floats | None = None,
    ) -> Limits:
        """`of` gives the figure from the masses, and `influence` its slope in each of them.

        `never_given` has the slopes at the levels that the judge never gave, where one response could still come up.
        """
        groups, labels, weight = self._groups, self._labels, self._weight
        carried = self._mass * influence
        mean = groups.by_unit(carried.sum(axis=0)) / self._total
        moved = (influence - mean) * weight
        squares, unbiased = self._counts * moved**2, labels / np.maximum(labels - 1, 1)
        variance = squares.sum(axis=0) * unbiased + groups.responses[:, None] * mean**2
        variance += self._correlation * (per_prompt - 1) * (carried * influence).sum(axis=0)
        variance, third = groups.by_part(variance), groups.by_part(2 * (squares * moved).sum(axis=0) * unbiased)

        # The extra label's share of its stratum has a beta distribution.
        share = EXTRA_LABEL / (labels + EXTRA_LABEL)
        strength = np.maximum(labels - 2, 0.3) * (1 + EXTRA_LABEL / np.maximum(labels, 1))
        spread = share * (1 - share) / (strength + 1)
        moments = (share, spread, 2 * spread * (1 - 2 * share) / (strength + 2))
        reach = labels * np.minimum(groups.responses[:, None], weight)
        value, margins = of(self._mass), []
        for side, furthest in ((-1, influence.min(axis=0)), (1, influence.max(axis=0))):
            step = side * (furthest - mean) * reach
            first, second, skewed = (
                groups.by_part(step ** (power + 1) * moment, np.maximum) for power, moment in enumerate(moments)
            )
            if never_given is not None:
                stray = (side * never_given).max(axis=(0, 1), initial=0)
                first, second = np.maximum(first, EXTRA_LABEL * stray), np.maximum(second, EXTRA_LABEL * stray**2)
                skewed = np.maximum(skewed, 2 * EXTRA_LABEL * stray**3)
            shift: Floats | float = 0.0
            widened = variance + second
            if self._unknown.any():
                worst = np.equal.outer(np.arange(len(influence)), (side * influence).argmax(axis=0))
                shift = np.maximum(side * (of(self._counts * weight + self._unknown * worst) - value), 0)
                # The share of skips is uncertain too. At the worst case a ratio has the slope (shift / linear) ** 2.
                linear = groups.by_part(self._unknown * side * (furthest - (influence * self._guess).sum(axis=0)))
                skips = groups.by_part((labels > 0) * self._unknown * weight * (furthest - mean) ** 2)
                widened += skips * np.minimum(shift / np.maximum(linear, 1e-12), 1) ** 4
            margin = first + _upper_point(widened, side * third + skewed)
            if side < 0:
                margin /= 1 + curvature * margin / np.maximum(value, margin + 1e-12)
            margins.append(shift + margin)
        return Limits(value, np.minimum(margins[0], value - least), np.minimum(margins[1], 1 - value))


def _upper_point(variance: Floats, third: Floats) -> Floats:
    """The 97.5% point of a centred gamma distribution with these moments, by Wilson and Hilferty's cube."""
    skew = np.clip(third / np.maximum(variance, 1e-100) ** 1.5, -2, 4) / 6
    bend = skew * (PLAIN - skew)
    point: Floats = np.sqrt(variance) * (PLAIN - skew) * (1 + bend + bend**2 / 3)
    return point
