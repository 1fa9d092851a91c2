"""Recognises third labels that were sought only for disputes, where nothing records that."""

import numpy as np

from voirdire.data.types import Ints
from voirdire.validation.estimation.patterns import patterns

# This many items, all of them disputed, show that further labels were sought only for disputes.
MIN_PATTERN_ITEMS = 5


def has_unrecorded_tie_breaks(votes: Ints, modal_label_count: int) -> bool:
    """Whether the items that got further labels are exactly the disputed ones.

    Args:
        votes: the count of labels, items by levels.
        modal_label_count: the commonest number of labels on an item that has several.
    """
    label_counts = votes.sum(axis=1)
    is_disputed = np.count_nonzero(votes, axis=1) > 1
    # Where most items are disputed, the commonest count is that of the second round.
    for size in (modal_label_count, 2):
        has_more = label_counts > size
        has_no_more = label_counts == size
        if min(has_more.sum(), has_no_more.sum()) < MIN_PATTERN_ITEMS:
            continue
        if is_disputed[has_more].all() and not is_disputed[has_no_more].any():
            return True
    return False


def drop_third_labels(votes: Ints) -> Ints:
    """Returns `votes`, items by levels, with each item of three labels cut to two that differ.

    The first two labels differed, so a level with two votes holds the third. Where all three
    differ, any may be the third, and items with the same votes drop each in rotation.
    """
    first_round = np.where(votes.sum(axis=1, keepdims=True) == 3, votes.clip(max=1), votes)
    ambiguous = np.flatnonzero(first_round.sum(axis=1) == 3)
    if len(ambiguous):
        _, pattern_codes = patterns(first_round[ambiguous].T)
        items = ambiguous[np.argsort(pattern_codes, kind="stable")]
        levels = np.nonzero(first_round[items])[1].reshape(-1, 3)
        indices = np.arange(len(items))
        first_round[items, levels[indices, indices % 3]] = 0
    return first_round
