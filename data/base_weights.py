"""Reads the weights of a table that is itself a sample of a larger benchmark.

A sample drawn from such a table is the second phase of a two-phase design, and every estimate
needs the first-phase (base) weights too. A `sample_weight` column has two meanings, though:

- the table lists only a sample, and every row has a weight. These are base weights.
- the table lists the whole benchmark, and the weights mark an earlier sample of its rows, as in an
  export. The table then has no base weights.

A table that fits neither, or both, is refused. A `sample_base_weight` column states the answer.
"""

from dataclasses import replace

import numpy as np

from voirdire.data.cells import MISSING_MARKS, distinct_texts, folded
from voirdire.data.design import BASE_WEIGHT_COLUMN, DESIGN_COLUMNS, STRATUM_COLUMN, WEIGHT_COLUMN, Design
from voirdire.data.errors import InputError, quoted
from voirdire.data.table import Table
from voirdire.data.types import Bools, Floats

# Weights that expand a sample to its table sum to the row count. Missing labels lower that ratio,
# and rounding may raise it.
MIN_EXPANSION_RATIO, MAX_EXPANSION_RATIO = 0.8, 1.02
# Imported weights that differ by less than this fraction are equal but for rounding.
WEIGHT_TOLERANCE = 0.01

BASE_WEIGHT_FIX = (
    f"Give every row a {BASE_WEIGHT_COLUMN}: the number of responses that it represents, "
    "which is 1 if the whole benchmark is listed."
)


def read_weights(table: Table, column: str) -> Floats:
    """Return the weights in `column` of `table`, with 0 for an empty cell."""
    codes, texts = distinct_texts(table.frame[column])
    weights = np.zeros(len(texts))
    for code, text in enumerate(texts):
        if _is_empty(text):
            continue
        try:
            weights[code] = float(text.replace(",", "."))
        except ValueError:
            weights[code] = np.nan
        if not 0 <= weights[code] < np.inf:
            problem = f"{quoted(text)} is not a weight. Give a number above 0, such as 12.5."
            raise table.error(int((codes == code).argmax()), column, problem)
    # 1,250 is 1.25 where other weights have decimal commas, and may be 1250 where they have none.
    comma_texts = [text for text in texts if "," in text]
    if comma_texts and all(_may_group_thousands(text) for text in comma_texts):
        text = comma_texts[0]
        problem = f"the comma in {quoted(text)} may mark decimals or thousands. Write a point or none."
        raise table.error(int((codes == texts.index(text)).argmax()), column, problem)
    return weights[codes]


def find_base_weights(table: Table, is_labelled: Bools, design: Design | None = None) -> Floats | None:
    """Return each row's base weight, or None if `table` lists the whole benchmark.

    Args:
        table: a row per response.
        is_labelled: for each row, whether it has a human label.
        design: the sample drawn so far, whose rows are the first rows of `table`.

    Raises:
        InputError: if the meaning of the weights is ambiguous.
    """
    weights = read_base_weights(table)
    if weights is not None:
        _check_complete(table, weights, BASE_WEIGHT_COLUMN)
    else:
        weights = read_optional_weights(table, WEIGHT_COLUMN)
        if not weights.any() or _marks_earlier_sample(table, weights, design):
            return None
        _check_complete(table, weights, WEIGHT_COLUMN)
        _check_unambiguous(table, weights, is_labelled, design)
    # Normalised weights are rescaled, as no row represents less than one response.
    weights = weights / min(1.0, weights.min())
    return None if (weights == 1).all() else weights


def read_base_weights(table: Table) -> Floats | None:
    """Return the weights in the `sample_base_weight` column of `table`, or None if it has none.

    An empty cell gives 0.
    """
    weights = read_optional_weights(table, BASE_WEIGHT_COLUMN)
    return weights if weights.any() else None


def attach_base_weights(design: Design, table: Table, is_labelled: Bools) -> Design:
    """Return a study's `design` with the base weights that were imported for its rows.

    Args:
        design: the stored design, whose rows are the first rows of `table`.
        table: the study's responses, with any imported design columns.
        is_labelled: for each row of `table`, whether it has a human label.
    """
    row_count = len(design.rows)
    covered_table = replace(table, frame=table.frame.iloc[:row_count])
    base_weights = find_base_weights(covered_table, is_labelled[:row_count], design)
    return replace(design, base_weights=base_weights)


def restore_base_weights(design: Design, table: Table, is_labelled: Bools) -> Design:
    """Return a frame's `design` with the base weights in `table`, if it has none of its own.

    Release 0.3.0 saved designs without them.

    Args:
        design: what `voirdire.sample` returned.
        table: the design's rows, or its drawn rows, in any order and with a unique index.
        is_labelled: for each row of `table`, whether it has a human label.
    """
    columns = [column for column in map(table.find, DESIGN_COLUMNS) if column is not None]
    if design.base_weights is not None or not columns:
        return design
    frame = table.frame[columns]
    rows = frame.index.get_indexer(design.rows)
    if (rows >= 0).all():
        return attach_base_weights(design, replace(table, frame=frame.iloc[rows]), is_labelled[rows])
    weights = read_optional_weights(table, WEIGHT_COLUMN)
    design_weights = design.weights.reindex(frame.index)
    if np.ptp(weights) > 0 and not np.allclose(weights, design_weights, rtol=WEIGHT_TOLERANCE):
        raise InputError(
            f"{table.source} has a {WEIGHT_COLUMN} that is not the design's, and lacks rows of the "
            "design. Give the whole frame that it was drawn from."
        )
    return design


def _is_empty(text: str) -> bool:
    return not text or folded(text) in MISSING_MARKS


def _may_group_thousands(text: str) -> bool:
    return len(text.partition(",")[2]) == 3 and not text.startswith("0")


def read_optional_weights(table: Table, name: str) -> Floats:
    """Return the weights in the column `name` of `table`, or zeros if it has no such column."""
    column = table.find(name)
    return np.zeros(len(table)) if column is None else read_weights(table, column)


def _expands_to(weights: Floats, row_count: float) -> bool:
    """Return whether the positive `weights` expand a sample to a table of `row_count` rows."""
    ratio = weights.sum() / row_count
    is_count = weights[weights > 0].min(initial=1) >= 1
    return bool(is_count and MIN_EXPANSION_RATIO <= ratio <= MAX_EXPANSION_RATIO)


def _marks_earlier_sample(table: Table, weights: Floats, design: Design | None) -> bool:
    """Return whether `weights` belong to a sample of `table`, and not to `table` itself."""
    is_weighted = weights > 0
    covered_weights = weights if design is None else weights[: len(design.rows)]
    if is_weighted.all() or (covered_weights.all() and (covered_weights != 1).any()):
        return False
    if _expands_to(weights, len(table)):
        return True
    # The rows after the last weighted one may have arrived later.
    earlier_weights = np.trim_zeros(weights, "b")
    is_partial = not earlier_weights.all() and weights[is_weighted].min() >= 1
    min_sum, max_sum = MIN_EXPANSION_RATIO * len(earlier_weights), MAX_EXPANSION_RATIO * len(table)
    if is_partial and min_sum <= weights.sum() <= min(max_sum, len(earlier_weights) / MIN_EXPANSION_RATIO):
        return True
    # An export names the stratum of every row that its design covers. Other rows arrived later.
    if column := table.find(STRATUM_COLUMN):
        codes, texts = distinct_texts(table.frame[column])
        has_stratum = np.array([not _is_empty(text) for text in texts])[codes]
        if weights.sum() <= MAX_EXPANSION_RATIO * has_stratum.sum():
            return True
    if design is None:
        return False
    # The drawn rows of an export come back with their labels, and with the design's own weights.
    is_drawn_subset = np.isin(np.flatnonzero(is_weighted), design.drawn).all()
    return bool(is_drawn_subset and weights.sum() <= MAX_EXPANSION_RATIO * len(design.rows))


def _check_complete(table: Table, weights: Floats, name: str) -> None:
    if missing_count := int((weights == 0).sum()):
        problem = (
            f"{missing_count:,} of {len(table):,} rows have no weight, so their share of the "
            f"benchmark is unknown. {BASE_WEIGHT_FIX}"
        )
        raise table.error(int(weights.argmin()), table.require(name), problem)


def _check_unambiguous(table: Table, weights: Floats, is_labelled: Bools, design: Design | None) -> None:
    """Refuse `weights` that are on every row, if they may still not be base weights."""
    if np.ptp(weights) == 0 and weights[0] <= 1:
        return
    is_undrawn = np.ones(len(table), dtype=bool)
    if design is not None:
        is_undrawn[design.drawn] = False
    if is_undrawn.any() and _expands_to(weights[is_labelled & is_undrawn], int(is_undrawn.sum())):
        raise InputError(
            f"{table.source}: every row has a {WEIGHT_COLUMN}, but those of the labelled rows sum "
            "to the row count, so the rows may be a sample or the whole benchmark. " + BASE_WEIGHT_FIX
        )
    if design is None or np.ptp(weights) == 0:
        return
    # Release 0.3.0 exported weights without the base weights, and an import of those replaced them.
    second_phase_weights = replace(design, base_weights=None).weights
    if np.allclose(weights[design.drawn], second_phase_weights):
        raise InputError(
            f"{table.source}: an export of this sample has overwritten the {WEIGHT_COLUMN} of its "
            f"rows. {BASE_WEIGHT_FIX}"
        )
