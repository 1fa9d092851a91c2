"""Score intervals and tests for differences of shares. docs/methods.md gives the formulas.

They are in closed form but for one root, so a p-value can be as small as thousands of comparisons need.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from scipy import sparse, special

from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.estimation.intervals import interval
from voirdire.validation.estimation.shares import Shares
from voirdire.validation.of_humans.refits import fit_variance

ALPHA = 0.05
CRITICAL = NormalDist().inv_cdf(1 - ALPHA / 2)
# The multiplier's logarithm is found by halving this range, to five digits.
LOG_RANGE, HALVINGS = (-10.0, 22.0), 22


@dataclass(frozen=True)
class Contrasts:
    """Many differences at once: a value for each, or for each of their cells. See `Shares`."""

    value: Floats
    below: Floats
    above: Floats
    variance: Floats
    third_moment: Floats
    """The sums over prompts of the influence squared, and cubed."""
    prompts: Floats
    heaviest_prompt: Floats
    cell_owner: Ints
    cell_weight: Floats
    cell_labels: Floats
    cell_share: Floats
    fourth_moment: Floats | float = 0.0
    heaviest_row: Floats | float = 1.0
    """Without these two, a prompt that never came up is allowed its whole weight."""
    fit_variance: Floats | float = 0.0
    """From the fit of a reference that a model made."""

    @classmethod
    def of(cls, differences: Sequence[Shares]) -> Contrasts:
        """Each outcome of each, in that order."""
        outcomes = len(differences[0].value)

        def each(part: Callable[[Shares], Any]) -> Floats:
            return np.concatenate([np.broadcast_to(part(one), outcomes) for one in differences])

        variance, third, fourth = np.hstack([_moments(one.influence) for one in differences])
        owners = np.repeat(np.arange(len(differences)), [len(one.cell_weight) for one in differences])
        return cls(
            value=each(lambda one: one.value),
            below=each(lambda one: one.below),
            above=each(lambda one: one.above),
            variance=variance,
            third_moment=third,
            fourth_moment=fourth,
            prompts=each(lambda one: len(one.prompts)),
            heaviest_prompt=each(lambda one: one.prompt_weight.max()),
            heaviest_row=each(lambda one: one.heaviest_row),
            fit_variance=each(lambda one: fit_variance(one.refitted)),
            cell_owner=(owners[:, None] * outcomes + np.arange(outcomes)).ravel(),
            cell_weight=np.concatenate([one.cell_weight for one in differences]).repeat(outcomes),
            cell_labels=np.concatenate([one.cell_labels for one in differences]).repeat(outcomes),
            cell_share=np.vstack([one.cell_share for one in differences]).ravel(),
        )

    @classmethod
    def between(cls, sets: Sequence[Shares], first: Ints, second: Ints) -> Contrasts:
        """The same as `of` on each `sets[first] - sets[second]`, for one outcome, in a few matrix products."""
        own = cls.of(sets)
        plain = by_prompt(sets, [one.influence[:, 0] for one in sets])
        asked, square = by_prompt(sets, [np.ones(len(one.prompts)) for one in sets]), plain * plain

        def cross(left: Any, right: Any) -> tuple[Floats, Floats]:
            """Each pair's sum over prompts of the first's `left` by the second's `right`, and the other way round."""
            products = sparse.coo_array(left.T @ right).toarray()
            return products[first, second], products[second, first]

        def both(each: Floats | float) -> Floats:
            return np.asarray(np.take(each, np.array([first, second])))

        # Each moment of a difference follows from the binomial theorem.
        third, leaning, cubed = both(own.third_moment), cross(square, plain), cross(square * plain, plain)
        cells = sparse.csr_array(
            (np.ones(len(own.cell_owner)), (own.cell_owner, np.arange(len(own.cell_owner)))),
            shape=(len(sets), len(own.cell_owner)),
        )
        refitted = np.vstack([one.refitted for one in sets])
        signed = (cells[first] - cells[second]).tocoo()
        return cls(
            value=own.value[first] - own.value[second],
            below=own.below[first] + own.above[second],
            above=own.above[first] + own.below[second],
            variance=both(own.variance).sum(axis=0) - 2 * cross(plain, plain)[0],
            third_moment=third[0] - third[1] - 3 * (leaning[0] - leaning[1]),
            fourth_moment=both(own.fourth_moment).sum(axis=0) + 6 * cross(square, square)[0] - 4 * np.add(*cubed),
            prompts=both(own.prompts).sum(axis=0) - cross(asked, asked)[0],
            heaviest_prompt=both(own.heaviest_prompt).max(axis=0),
            heaviest_row=both(own.heaviest_row).max(axis=0),
            fit_variance=fit_variance(refitted[first] - refitted[second]),
            cell_owner=signed.row,
            cell_weight=signed.data * own.cell_weight[signed.col],
            cell_labels=own.cell_labels[signed.col],
            cell_share=own.cell_share[signed.col],
        )

    def estimates(self, most: float = 1) -> list[Json]:
        """With 95% intervals, which stay within `most` of 0."""
        low, high = (
            self.value + side * (unknown + self._solve(np.full(len(self.value), side), lambda z, _: z > CRITICAL)[1])
            for side, unknown in ((-1.0, self.below), (1.0, self.above))
        )
        limits = np.clip([self.value, low, high], -most, most).round(12) + 0.0
        return [interval(*three) for three in limits.T.tolist()]

    def p_values(self) -> Floats:
        """Two-sided, against no difference. Under 0.05 just where the interval leaves out 0."""
        distance = np.abs(self.value) - np.where(self.value > 0, self.below, self.above)
        z, _ = self._solve(np.where(self.value > 0, -1.0, 1.0), lambda _, margin: margin > distance)
        return np.asarray(np.where(distance > 1e-12, 2 * special.ndtr(-z), 1.0))

    def _solve(self, side: Floats, beyond: Callable[[Floats, Floats], Any]) -> tuple[Floats, Floats]:
        """The score statistic and the margin on that side, at the point where they first go `beyond`."""
        rising = np.where(self.cell_weight * side[self.cell_owner] > 0, self.cell_share, 1 - self.cell_share)
        pull, skew = np.abs(self.cell_weight) / self.cell_labels, np.maximum(side * self._skew, 0)
        low, high = (np.full(len(side), end) for end in LOG_RANGE)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            multiplier = np.exp(middle)
            # Each cell's likeliest share, were the difference that far off. One that saw no error can move too.
            tilt = np.maximum(multiplier[self.cell_owner] * pull, 1e-7)
            from_labels = self._label_variance((tilt - 1 + np.sqrt((tilt - 1) ** 2 + 4 * tilt * rising)) / (2 * tilt))
            from_labels += self.fit_variance
            z = multiplier * np.sqrt(from_labels + self._prompt_variance + self.heaviest_prompt**2)
            margin = np.sqrt(z**2 * from_labels + self._prompt_margin(z**2, skew) ** 2)
            too_far = beyond(z, margin)
            low, high = np.where(too_far, low, middle), np.where(too_far, middle, high)
        return z, margin

    def _label_variance(self, share: Floats) -> Floats:
        spread = self.cell_weight**2 * np.maximum(share * (1 - share), 0) / self.cell_labels
        return np.bincount(self.cell_owner, spread, len(self.value)).astype(np.float64)

    @cached_property
    def _prompt_variance(self) -> Floats:
        """What would be left with every response labelled."""
        return np.maximum(self.variance - self._label_variance(self.cell_share), 0)

    @cached_property
    def _skew(self) -> Floats:
        """How fast the variance grows with the value."""
        slope = self.third_moment / np.maximum(self.variance, 1e-15)
        return np.clip(slope, -self.heaviest_prompt, self.heaviest_prompt)

    @cached_property
    def _unseen_step(self) -> Floats:
        """How far a prompt of a kind that never came up may move the value.

        A whole prompt's weight where few prompts differ, and the usual step where many do; at least a response's.
        """
        variance, fourth = np.maximum(self.variance, 1e-15), np.maximum(self.fourth_moment, 1e-24)
        usual, differing = np.sqrt(fourth / variance), variance**2 / fourth
        step = np.maximum(np.maximum(usual, self.heaviest_prompt / (1 + differing)), self.heaviest_row)
        capped: Floats = np.minimum(step, self.heaviest_prompt)
        return capped

    def _prompt_margin(self, z_squared: Floats, skew: Floats) -> Floats:
        """Solves margin^2 = z^2 (variance + skew margin + margin^2 / prompts), and allows for unseen prompts."""
        room, half = np.maximum(1 - z_squared / self.prompts, 1e-12), z_squared * skew / 2
        seen = (half + np.sqrt(half**2 + room * z_squared * self._prompt_variance)) / room
        unseen = z_squared * self._unseen_step
        return np.asarray(np.where(z_squared < self.prompts, np.maximum(seen, unseen / (1 + unseen)), 4.0))


def _moments(influence: Floats) -> Floats:
    square = influence * influence
    return np.array([np.einsum("po,po->o", square, other) for other in (np.ones_like(square), influence, square)])


def holm(p_values: Floats) -> Floats:
    """Holm's adjusted p-values. statsmodels collects the garbage on each call, which takes longer than the tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(0, 1)
    return adjusted


def discoveries(p_values: Floats) -> Bools:
    """Those that Benjamini and Yekutieli's procedure rejects."""
    from statsmodels.stats.multitest import fdrcorrection

    found: Bools = fdrcorrection(p_values, ALPHA, method="negcorr")[0]
    return found


def by_prompt(sets: Sequence[Shares], values: Sequence[Floats]) -> Any:
    """Prompts by sets, from each set's value for each of its prompts. Sparse unless most have most prompts."""
    rows = np.concatenate([one.prompts for one in sets])
    columns = np.repeat(np.arange(len(sets)), [len(one.prompts) for one in sets])
    matrix = sparse.coo_array((np.concatenate(values), (rows, columns)))
    return matrix.toarray() if 4 * len(rows) > np.prod(matrix.shape) else matrix.tocsr()
