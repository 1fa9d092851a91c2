"""A judge's probability for each level, from a study or from a table's columns.

Both give an array of rows by levels. A row adds up to 1, or is all NaN where the judge gave none, as for an unparsed
answer or one that follows from another question. Both give None if none of the rows has any.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from voirdire.data.cells import distinct_texts, header_key, is_failure, score_in
from voirdire.data.errors import quoted
from voirdire.data.rubric import Question
from voirdire.data.scale import Scale
from voirdire.data.store import Database, judgments, labels, responses
from voirdire.data.table import Table
from voirdire.data.types import Floats, Ints

MARK = ":p:"
# What rounding to two decimals can do to a row's sum, per column.
ROUNDING = 0.00501


def stored_probabilities(database: Database, question: Question, judge: str, rows: Ints) -> Floats | None:
    """Of a judge that voirdire ran, or that was imported beside columns `JUDGE:p:LEVEL` or `JUDGE:QUESTION:p:LEVEL`."""
    rater = next(each for each in labels.raters(database, "judge") if each.name == judge)
    if rater in judgments.setups(database):
        found = judgments.probabilities(database, rater, question, pd.unique(rows))
        return found.reindex(rows).to_numpy(float) if len(found) else None
    extras, stems = responses.extra_names(database), [f"{judge}:{question.name}"]
    # A column that names no question belongs to the first one that the judge was loaded for.
    first = "SELECT name FROM labels JOIN questions USING (question) WHERE rater = ? ORDER BY label LIMIT 1"
    if find_probability_columns(extras, judge) and database.execute(first, [rater.number]).fetchone() == (
        question.name,
    ):
        stems.append(judge)
    for stem in stems:
        if columns := find_probability_columns(extras, stem):
            frame = responses.read(database, ["id", *columns], rows).set_index("id")
            return table_probabilities(Table(frame, "the study"), question.scale, stem, np.arange(len(rows)))
    return None


def table_probabilities(table: Table, scale: Scale, judge: str, rows: Ints) -> Floats | None:
    """From the columns `JUDGE:p:LEVEL`, as `Judge.label` and `export` write them. One level's may be left out."""
    columns = find_probability_columns(table.frame.columns, judge)
    positions = [scale.position(level) for level in columns.values()]
    if all(at is None for at in positions) or not len(rows):
        return None
    given = np.column_stack([_numbers(table, column, rows) for column in columns])
    known, given = ~np.isnan(given).all(axis=1), np.nan_to_num(given)
    found = given @ np.equal.outer([-1 if at is None else at for at in positions], np.arange(len(scale)))
    rest, absent = 1 - given.sum(axis=1), sorted(set(range(len(scale))) - set(positions))
    if len(absent) == 1:
        found[:, absent[0]] = rest.clip(0)
        rest = rest.clip(None, 0)
    if (wrong := known & (np.abs(rest) > ROUNDING * len(columns))).any():
        at = int(wrong.argmax())
        raise table.error(
            int(rows[at]),
            next(iter(columns)),
            f"the probabilities of {quoted(judge)} add up to {given[at].sum():.3g}. "
            "Give one for each level, so that they add up to 1, or rename these columns to leave them out.",
        )
    # An inferred scale lacks the levels that nobody gave, so their share is spread over the rest.
    total = found.sum(axis=1, keepdims=True)
    shares: Floats = found / np.where(total > 0, total, np.nan)
    shares[~known] = np.nan
    return None if np.isnan(shares).all() else shares


def find_probability_columns(names: Iterable[object], judge: str) -> dict[str, str]:
    """The judge's columns of probabilities, each with the level that it names."""
    parts = {name: name.replace(MARK.upper(), MARK).rpartition(MARK) for name in names if isinstance(name, str)}
    return {
        name: level for name, (stem, mark, level) in parts.items() if mark and header_key(stem) == header_key(judge)
    }


def _numbers(table: Table, column: str, rows: Ints) -> Floats:
    cells = table.column(column).iloc[rows]
    if cells.dtype.kind == "f":
        numbers: Floats = cells.to_numpy(float, na_value=np.nan)
    else:
        codes, texts = distinct_texts(cells)
        numbers = np.array([_number(text) for text in texts])[codes]
    if (wrong := (numbers < 0) | (numbers > 1 + ROUNDING)).any():
        at = int(wrong.argmax())
        raise table.error(
            int(rows[at]),
            column,
            f"{quoted(cells.iloc[at])} is not a probability. Give a number from 0 to 1, or leave the cell empty.",
        )
    return numbers


def _number(text: str) -> float:
    """NaN for an empty cell, and -1 for one that holds no number."""
    if is_failure(text):
        return np.nan
    try:
        return float(text)
    except ValueError:
        score = score_in(text.removesuffix("%"))
        return -1.0 if score is None else score / (100 if text.endswith("%") else 1)
