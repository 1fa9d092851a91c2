"""Tests whether labelled rows could be a random draw within their strata.

Under such a draw, being labelled is independent of every other variable, given the stratum. The
test is the likelihood-ratio (G) test of that independence. It holds on a random subset of the
labelled rows and one of the others, so its cost need not grow with the table.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from voirdire.data.types import Bools, Ints

# A rejection overrules the user's statement. This level leaves room for a hundred columns, and for
# the error of the chi-square approximation in sparse tables.
SIGNIFICANCE_LEVEL = 1e-6
# A column with more distinct values holds ids or text, and its cells are too sparse to test.
MAX_CATEGORY_COUNT = 100
POSITION_BIN_COUNT = 10
# A column that records the draw varies among unlabelled rows only where labelling is unfinished.
# This is the most such rows that it may have, per labelled row.
MAX_UNFINISHED_RATIO = 0.25


@dataclass(frozen=True)
class BalanceTest:
    """Compares labelled with unlabelled rows. Every array has one value per compared row.

    Attributes:
        is_labelled: whether the row has a human label.
        strata: the row's stratum, numbered from 0.
        judge_levels: the row's level from the judge on trial, which is constant in most strata.
        prompts: the row's prompt, or None if prompts are unknown.
    """

    is_labelled: Bools
    strata: Ints
    judge_levels: Ints
    prompts: Ints | None

    def rejects_column(self, categories: Ints) -> bool:
        """Whether labelling depends on a column's `categories`, which are negative where empty."""
        has_value = categories >= 0
        prompts = None if self.prompts is None else self.prompts[has_value]
        subset = BalanceTest(self.is_labelled[has_value], self.strata[has_value], self.judge_levels[has_value], prompts)
        categories = categories[has_value]
        if subset.is_labelled.all() or not subset.is_labelled.any():
            return False
        if categories.max() >= MAX_CATEGORY_COUNT or subset._records_draw(categories):
            return False
        # Another judge's labels can be balanced overall, and not within the first judge's levels.
        pairs = subset.judge_levels * MAX_CATEGORY_COUNT + categories
        return subset._rejects(categories) or subset._rejects(pairs)

    def rejects_order(self) -> bool:
        """Whether labelling depends on a row's position among the rows of its stratum."""
        sizes = np.bincount(self.strata)
        order = np.argsort(self.strata, kind="stable")
        stratum_starts = (sizes.cumsum() - sizes)[self.strata[order]]
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - stratum_starts
        return self._rejects(ranks * POSITION_BIN_COUNT // sizes[self.strata])

    def _records_draw(self, categories: Ints) -> bool:
        """Whether a column is all but constant on the unlabelled rows of each stratum.

        A flag such as `in_sample` is, and so is a copy of the judge's labels with the humans'
        corrections. Both are results of the draw, and no evidence against it.
        """
        counts = _cross_tabulate(self.strata[~self.is_labelled], categories[~self.is_labelled])
        exception_count = counts.sum() - counts.max(axis=1).sum()
        return bool(exception_count <= MAX_UNFINISHED_RATIO * self.is_labelled.sum())

    def _rejects(self, categories: Ints) -> bool:
        codes = np.unique(categories, return_inverse=True)[1]
        totals = _cross_tabulate(self.strata, codes)
        stratum_sizes = totals.sum(axis=1)
        labelled_rates = np.bincount(self.strata, self.is_labelled) / stratum_sizes.clip(1)
        statistic = 0.0
        for rows, rates in ((self.is_labelled, labelled_rates), (~self.is_labelled, 1 - labelled_rates)):
            observed = np.bincount(codes[rows], minlength=totals.shape[1])
            statistic += 2 * scipy.special.rel_entr(observed, rates @ totals).sum()
        degrees_of_freedom = max(totals.shape[1] - 1, 1)
        p_value = scipy.special.chdtrc(degrees_of_freedom, statistic / self._get_design_effect())
        return bool(p_value < SIGNIFICANCE_LEVEL)

    def _get_design_effect(self) -> float:
        """Return the variance inflation if whole prompts were drawn, and the column is theirs.

        That is the labelled rows' size-weighted mean cluster size.
        """
        if self.prompts is None:
            return 1.0
        cluster_sizes = np.unique(self.prompts[self.is_labelled], return_counts=True)[1]
        return float((cluster_sizes**2).sum() / cluster_sizes.sum())


def _cross_tabulate(row_codes: Ints, column_codes: Ints) -> Ints:
    counts = np.zeros((row_codes.max() + 1, column_codes.max() + 1), dtype=np.intp)
    np.add.at(counts, (row_codes, column_codes), 1)
    return counts
