"""Coefficients of agreement among any number of annotators, with their intervals."""

from collections.abc import Callable

import krippendorff
import numpy as np
import scipy

from voirdire.data.types import Floats, Ints, Json
from voirdire.validation.estimation.bootstrap import EXTRA_LABEL, TAIL, UNSEEN
from voirdire.validation.estimation.clustering import get_labels_per_prompt, scale_step_to_prompts, student_factor
from voirdire.validation.estimation.intervals import interval, no_value
from voirdire.validation.estimation.patterns import patterns

JACKKNIFE_GROUPS = 30

Coefficient = Callable[[Ints, Ints], float]
"""From patterns of votes by level, and the items that have each. NaN where it is undefined."""


def _varied(votes: Ints, items: Ints) -> bool:
    return bool(np.count_nonzero(items @ votes) > 1)


def alpha(ordered: bool, votes: Ints, items: Ints) -> float:
    if not _varied(votes, items):
        return np.nan
    each = np.repeat(votes, items, axis=0)
    return krippendorff.alpha(value_counts=each, level_of_measurement="ordinal" if ordered else "nominal")


def fleiss(votes: Ints, items: Ints) -> float:
    from statsmodels.stats.inter_rater import fleiss_kappa

    return float(fleiss_kappa(np.repeat(votes, items, axis=0))) if _varied(votes, items) else np.nan


def with_interval(coefficient: Coefficient, votes: Ints, prompts: Ints | None, seed: int) -> Json:
    """A gamma interval for the disagreement, one less the coefficient, with a grouped jackknife's variance.

    As for the judge, the limits allow for a disagreement, and for an agreement on a rare level, that went unseen.
    """
    example, kind = patterns(votes.T[::-1])
    votes, items = votes[example], np.bincount(kind)
    raters = votes.sum(axis=1)
    if not (raters > 1).any():
        return no_value("no item has labels from two annotators")
    if np.isnan(observed := 1 - coefficient(votes, items)):
        return no_value("the annotators used only one level, so chance agreement is total")

    # Units are numbered by content, so that the order of the rows does not matter.
    if prompts is None:
        kind, unit = np.repeat(np.arange(len(items)), items), np.arange(len(kind))
    else:
        unit = (np.cumsum(np.bincount(prompts) > 0) - 1)[prompts]
    groups = min(JACKKNIFE_GROUPS, int(unit.max()) + 1)
    group = np.random.default_rng(seed).permutation(int(unit.max()) + 1)[unit] % groups
    by_group = np.bincount(group * len(items) + kind, minlength=groups * len(items)).reshape(groups, -1)
    left_out: Floats = np.array([1 - coefficient(votes, items - own) for own in by_group])
    if np.isnan(left_out).any():
        return interval(1 - observed, -1, 1)
    variance = float(left_out.var()) * (groups - 1) * student_factor(groups) ** 2

    def change(*levels: int) -> float:
        """From one more item, on which one annotator chose the last of these levels and the rest the first."""
        item = np.zeros((1, votes.shape[1]), dtype=votes.dtype)
        item[0, levels[0]] = raters[raters > 1].min() - 1
        item[0, levels[-1]] += 1
        return 1 - coefficient(np.vstack([votes, item]), np.append(items, 1)) - observed

    by_use = np.argsort(-(items @ votes), kind="stable").tolist()
    rarest = by_use[np.count_nonzero(items @ votes) - 1]
    # On an ordered scale, the disagreement that went unseen may be a distant one.
    others = {by_use[1], 0, votes.shape[1] - 1} - {by_use[0]}
    step, gain = max(*(change(by_use[0], other) for other in others), 0), max(-change(rarest), 0)
    disputed_count = items[np.count_nonzero(votes, axis=1) > 1].sum()
    step = float(scale_step_to_prompts(step, disputed_count, get_labels_per_prompt(prompts)))

    def quantile(mean: float, spread: float, tail: float) -> float:
        return float(scipy.special.gammaincinv(mean**2 / spread, tail)) * spread / mean if spread and mean > 0 else mean

    most = quantile(observed + EXTRA_LABEL * step, variance + EXTRA_LABEL * step**2, 1 - TAIL)
    least = observed - float(np.hypot(observed - quantile(observed, variance, TAIL), UNSEEN * gain))
    return interval(1 - observed, max(1 - most, -1), min(1 - least, 1))
