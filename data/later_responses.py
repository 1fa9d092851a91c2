"""Counts the responses that arrived after an imported sample, which has no design to list its rows."""

from contextlib import suppress

import numpy as np

from voirdire.data.base_weights import read_optional_weights
from voirdire.data.design import MIN_EXPECTED_SAMPLE_COUNT, WEIGHT_COLUMN
from voirdire.data.errors import InputError
from voirdire.data.table import Table
from voirdire.data.types import Bools

# Weights that sum to the row count within this fraction represent the whole table.
WEIGHT_SUM_TOLERANCE = 0.05


def count_later_responses(table: Table, is_labelled: Bools, earlier_count: int) -> int:
    """Return how many rows at the end of `table` had no chance of being sampled.

    Args:
        table: a study's responses in their order of arrival, with any imported weights.
        is_labelled: for each row, whether it has a human label.
        earlier_count: how many rows the study is known to have had when the labels were stored.
    """
    weights = np.zeros(len(table))
    with suppress(InputError):  # the audit reports a malformed weight
        weights = read_optional_weights(table, WEIGHT_COLUMN)
    is_sampled = is_labelled | (weights > 0)
    later_count = len(table) - earlier_count
    if not later_count or is_sampled[earlier_count:].any():
        return 0
    if is_sampled[:earlier_count].all():
        # The sample may have been imported first, and the rest of its benchmark afterwards.
        covers_table = np.isclose(weights.sum(), len(table), rtol=WEIGHT_SUM_TOLERANCE)
        return later_count if weights.any() and not covers_table else 0
    # If only the sample had been judged, the study may have had a few more rows.
    expected_count = later_count * is_sampled[:earlier_count].mean()
    is_chance = is_sampled[earlier_count - 1] and expected_count < MIN_EXPECTED_SAMPLE_COUNT
    return 0 if is_chance else later_count
