"""Ties a table's rows to their sample: through a design, or through columns of weights and strata."""

import re
import zlib
from dataclasses import replace

import numpy as np

from voirdire.data.base_weights import read_base_weights, read_weights
from voirdire.data.cells import MISSING_MARKS, distinct_texts, folded, header_key, label_key
from voirdire.data.design import EXCLUDED_STRATUM_NAME, STRATUM_COLUMN, WAVE_COLUMN, WEIGHT_COLUMN, Design
from voirdire.data.errors import InputError, quoted
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints
from voirdire.validation.estimation.weighting import (
    OUTSIDE,
    Weighting,
    from_design,
    from_strata,
    from_weights,
    with_base_weights,
)

MAX_WAVES = 1000
# The `header_key` of a column of inclusion probabilities, which are the reciprocals of weights.
_PROBABILITY_NAME = re.compile(r"((incl\w*?|sampl(e|ing)|selection)_?)?(p|pi|prob\w*|rate|fraction)")

_DESIGN_FIX = "Give the frame that it was drawn from, with the index that it had then."


def check_design(design: Design, table: Table) -> None:
    """Raise an InputError unless `design` is a Design that can be matched to `table` by index."""
    if not isinstance(design, Design):
        raise InputError("design must be what voirdire.sample or voirdire.Design.load returned.")
    if not table.frame.index.is_unique:
        raise InputError(f"The frame's index repeats, so its rows can't be matched to the design. {_DESIGN_FIX}")


def design_weighting(design: Design, table: Table, signature: Ints | None, whole: bool = False) -> Weighting:
    """For the frame that the design was drawn from, in any order; or, unless `whole`, for its drawn rows."""
    check_design(design, table)
    index = table.frame.index
    position = design.rows.get_indexer(index)
    found = position != OUTSIDE
    only_drawn = not whole and len(index) == len(design) and bool(np.isin(position, design.drawn).all())
    if found.sum() < len(design.rows) and not only_drawn:
        absent = design.rows.difference(index, sort=False)
        raise InputError(
            f"{table.source} lacks {len(absent):,} of the design's rows, such as {quoted(absent[0])}. {_DESIGN_FIX}"
        )
    if signature is not None and design.signature is not None:
        now, then = signature[found], design.signature[position[found]]
        # Corrected judge labels change the counts. The same counts in other rows mean a renumbering.
        if (now != then).any() and np.array_equal(np.sort(now), np.sort(then)):
            first = int(np.flatnonzero(found)[(now != then).argmax()])
            raise InputError(f"{table.place(first)} is not the row that the design has under that index. {_DESIGN_FIX}")
    if found.sum() == len(design.rows):
        return from_design(design, position)
    weights = np.asarray(design.weights.loc[index], dtype=np.float64)
    weighting = from_weights(weights, design.stratum[position], np.zeros_like(position), np.ones(len(index), bool))
    return replace(weighting, waves=design.wave_sizes, two_phase=design.base_weights is not None)


def weights_in(table: Table, weight: str | None, kin: Ints, labelled: Bools) -> Weighting | None:
    """From the named column, or from those that `export` writes; None if the table has no weights."""
    column = table.pick(weight, WEIGHT_COLUMN)
    if column is None:
        return None
    weights, stratum = read_weights(table, column), _strata(table)
    if weight is None and not weights.any():
        return None
    if _PROBABILITY_NAME.fullmatch(header_key(column)) and weights.max() <= 1:
        raise InputError(
            f"{table.source}: the column {quoted(column)} seems to hold inclusion probabilities, and a "
            f"weight is 1 / probability. Put the weights in a column {WEIGHT_COLUMN}."
        )
    # An export marks its sample by the weights; elsewhere a label without one is more likely a slip.
    unweighted = labelled & (weights == 0)
    if (stratum is None and unweighted.any()) or not weights.any():
        problem = "the row has a human label but no weight. Give it one above 0, or remove the label."
        raise table.error(int(unweighted.argmax()), column, problem)
    base_weights = read_base_weights(table)
    if base_weights is not None and stratum is not None:
        lists_first_phase = np.isclose(base_weights[stratum != OUTSIDE].sum(), weights.sum(), rtol=0.01)
        if lists_first_phase:
            return with_waves(with_base_weights(from_strata(stratum, weights > 0), base_weights), table)
    try:
        weighting = from_weights(weights, stratum, kin, labelled)
    except InputError as error:
        raise InputError(f"{table.source}, column {quoted(column)}: {error}") from error
    return with_waves(replace(weighting, two_phase=base_weights is not None), table)


def with_waves(weighting: Weighting, table: Table) -> Weighting:
    """In a table that numbers them. The drawn rows without a number are a wave too."""
    if (column := table.find(WAVE_COLUMN)) is None:
        return weighting
    rows, texts = distinct_texts(table.frame[column])
    numbers = np.zeros(len(texts), dtype=np.intp)
    for at, text in enumerate(texts):
        if text and folded(text) not in MISSING_MARKS:
            if not (key := label_key(text)).isdecimal() or float(key) > MAX_WAVES:
                problem = f"{quoted(text)} is not the number of a wave. Give a whole number up to {MAX_WAVES:,}."
                raise table.error(int((rows == at).argmax()), column, problem)
            numbers[at] = int(key) + 1
    return replace(weighting, waves=tuple(filter(None, np.bincount(numbers[rows[weighting.drawn]]).tolist())))


def _strata(table: Table) -> Ints | None:
    if (column := table.find(STRATUM_COLUMN)) is None:
        return None
    rows, texts = distinct_texts(table.frame[column])
    names = {text for text in texts if text and folded(text) not in MISSING_MARKS}
    number = {name: index for index, name in enumerate(sorted(names - {EXCLUDED_STRATUM_NAME}))}
    return np.array([number.get(text, OUTSIDE) for text in texts])[rows] if number else None


def signature(table: Table, design: Design, by: str | None) -> Ints | None:
    """A checksum of each row's model and judge label, or None without the design's judge."""
    if (judge := table.find(design.waves[0].judge)) is None:
        return None
    signature = np.zeros(len(table), dtype=np.int64)
    for column in filter(None, (judge, table.pick(by, "model"))):
        rows, texts = distinct_texts(table.frame[column])
        sums = np.array([zlib.crc32(label_key(text).encode(errors="replace")) for text in texts])
        signature = (31 * signature + sums[rows]) % 2**20
    return signature
