"""Student's intervals and tests for linearised figures, with an allowance for one label that the sample missed."""

from dataclasses import dataclass

import numpy as np
import scipy

from voirdire.data.types import Floats, Ints, Json
from voirdire.validation.estimation.bootstrap import EXTRA_LABEL, TAIL
from voirdire.validation.estimation.clustering import scale_step_to_prompts
from voirdire.validation.estimation.intervals import interval


@dataclass(frozen=True)
class Margins:
    """A value per figure. `steps` and `slack` have two rows: down, then up."""

    centre: Floats
    variance: Floats
    freedom: Floats | float
    steps: Floats
    """The furthest that one more label could move the figure."""
    slack: Floats | float = 0.0
    """The furthest that the responses with unknown labels could move it."""
    labels_per_prompt: Floats | float = 1.0
    event_count: int | None = None
    """How many labels moved the figures. By default it is estimated from `variance` and `steps`."""

    @property
    def _shift_and_spread(self) -> tuple[Floats, Floats]:
        # Where nothing was seen this allows for 2.5 labels, as the bootstrap's Gamma(0.5) does.
        implied_count = self.variance.clip(0) / np.maximum(self.steps, 1e-12) ** 2
        event_count = implied_count if self.event_count is None else self.event_count
        steps = scale_step_to_prompts(self.steps, event_count, self.labels_per_prompt)
        return self.slack + EXTRA_LABEL * steps, np.sqrt(self.variance.clip(0) + steps**2)

    def limits(self, tail: float = TAIL) -> tuple[Floats, Floats]:
        shift, spread = self._shift_and_spread
        down, up = shift + scipy.special.stdtrit(self.freedom, 1 - tail) * spread
        return self.centre - down, self.centre + up

    def estimates(self, least: float, most: float) -> list[Json]:
        columns = np.clip([self.centre, *self.limits()], least, most).round(12) + 0.0
        return [interval(*each) for each in columns.T.tolist()]

    def p_values(self) -> list[float]:
        """Two-sided, against 0. One is under 0.05 exactly when its interval leaves 0 out."""
        shift, spread = self._shift_and_spread
        beyond = ((np.array([self.centre, -self.centre]) - shift) / np.maximum(spread, 1e-12)).max(axis=0)
        return [steady(p_value) for p_value in np.minimum(2 * scipy.special.stdtr(self.freedom, -beyond), 1).tolist()]


def steady(number: float) -> float:
    """Without the last digits, which depend on the order of the rows."""
    return float(f"{number:.8g}")


def summing(unit: Ints) -> scipy.sparse.csr_array:
    """The matrix that adds up the rows of each unit that occurs."""
    of_row = (np.cumsum(np.bincount(unit) > 0) - 1)[unit]
    return scipy.sparse.csr_array((np.ones(len(unit)), (of_row, np.arange(len(unit)))))


def total_variance(terms: Floats, prompts: Ints | None) -> tuple[Floats, int]:
    """The variance of each column's sum, which is 0, and the number of units behind it.

    It is the larger of that with rows apart and that with rows summed by prompt.
    """
    ways = [terms] if prompts is None else [terms, summing(prompts) @ terms]
    ways = [way for way in ways if len(way) > 1] or ways
    variances = [np.einsum("ij,ij->j", way, way) * len(way) / max(len(way) - 1, 1) for way in ways]
    return np.max(variances, axis=0), len(ways[-1])


def effective_items(weights: Floats) -> float:
    """Kish's number of equally weighted items that would tell as much."""
    return float(weights.sum() ** 2 / (weights @ weights))
