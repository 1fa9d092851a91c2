"""Finds the scale of a table whose levels were not given, and asks where it is ambiguous."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from voirdire.data.cells import MISSING_MARKS, distinct_texts, is_failure, is_number, label_key
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.scale import MAX_LEVELS, NOMINAL, ORDINAL, SKIP_MARKS, Scale, parse_question_type
from voirdire.data.table import Table

ASK = "Give the levels from low to high with --levels."
CUT = "State the cut points of a judge's scores with --cuts."
FAILURE_WORDS = {"error", "failed", "invalid", "none", "unknown", "unparsed", "timeout", "?", "-"}
REPEATS_OF_A_LEVEL = 3


@dataclass
class _Values:
    """The distinct labels in some columns: how often each occurs, and where first."""

    table: Table
    counts: Counter[str] = field(default_factory=Counter)
    spellings: dict[str, str] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    has_empty_cells: bool = False

    def add(self, column: str) -> None:
        rows, texts = distinct_texts(self.table.column(column))
        for text, count in zip(texts, np.bincount(rows).tolist(), strict=True):
            key = label_key(text)
            self.has_empty_cells |= not key
            if key and key not in SKIP_MARKS:
                self.counts[key] += count
                self.spellings.setdefault(key, text)
                self.columns.setdefault(key, column)

    def error(self, key: str, problem: str) -> InputError:
        rows, texts = distinct_texts(self.table.column(self.columns[key]))
        first = int((rows == texts.index(self.spellings[key])).argmax())
        return self.table.error(first, self.columns[key], f"{quoted(self.spellings[key])} {problem}")


def resolve_scale(
    table: Table,
    judges: Sequence[str],
    humans: Sequence[str],
    levels: Sequence[object] | None,
    question_type: str | None,
) -> Scale:
    """Return the scale that the user stated, with whatever they left out taken from the labels.

    Args:
        table: a row per response.
        judges: the columns of judges' labels.
        humans: the columns of human labels.
        levels: the levels from low to high. They are ordinal unless `question_type` is nominal.
        question_type: `ordinal` or `nominal`. If it and `levels` are None, the scale is `inferred`.
    """
    if question_type is not None:
        question_type = parse_question_type(question_type)
    if levels is not None:
        return Scale.of(levels, ordered=question_type != NOMINAL)
    scale = infer_scale(table, judges, humans, is_nominal=question_type == NOMINAL)
    if question_type == ORDINAL and not scale.ordered:
        raise InputError(
            f"{table.source}: the type is ordinal, but the labels {listed(scale.levels)} are not "
            f"numbers, so their order is unknown. {ASK}"
        )
    return replace(scale, inferred=question_type is None)


def infer_scale(table: Table, judges: Sequence[str], humans: Sequence[str], *, is_nominal: bool = False) -> Scale:
    """Return an ordinal scale for whole numbers, unless `is_nominal`, and a nominal one for words."""
    judged, labelled = _Values(table), _Values(table)
    for values, columns in ((judged, judges), (labelled, humans)):
        for column in columns:
            values.add(column)
    leading = labelled if set(labelled.counts) - MISSING_MARKS else judged
    votes = {key: count for key, count in leading.counts.items() if not is_failure(key)}
    if not votes:
        raise InputError(f"{table.source}: the label columns are empty. Name columns that hold labels.")
    if is_nominal:
        return _words(judged, labelled)
    if 2 * sum(count for key, count in votes.items() if is_number(key)) > sum(votes.values()):
        return _numbers(judged, labelled)
    if votes.keys() <= {"false", "true"}:
        return Scale(("false", "true"), ordered=True, inferred=True)
    return _words(judged, labelled)


def _numbers(judged: _Values, labelled: _Values) -> Scale:
    numbers: dict[int, _Values] = {}
    for values in (judged, labelled):
        for key in filter(is_number, values.counts):
            if "." in key:
                raise values.error(key, f"is not a whole number, and scores are never rounded. {ASK} {CUT}")
            numbers[int(key)] = values
    humans_go_below_zero = any(key.startswith("-") for key in labelled.counts if is_number(key))
    least_human = min((int(key) for key in labelled.counts if is_number(key)), default=0)
    low, high = min(numbers), max(numbers)
    if low < (least_human if humans_go_below_zero else 0):
        raise judged.error(str(low), f"is used by no human, and may be a code for failure. {ASK}")
    highest_human = max((int(key) for key in labelled.counts if is_number(key)), default=high)
    below_top = max((number for number in numbers if number < high), default=high)
    if high > highest_human and high - below_top > 3 and high - low < MAX_LEVELS:
        raise judged.error(str(high), f"is far above every other label, and may be a code for failure. {ASK}")
    if high - low >= MAX_LEVELS:
        furthest = max(low, high, key=abs)
        raise numbers[furthest].error(
            str(furthest), f"makes a scale of {high - low + 1} levels, and the limit is {MAX_LEVELS}. {ASK}"
        )
    return Scale(tuple(map(str, range(low, high + 1))), ordered=True, inferred=True)


def _words(judged: _Values, labelled: _Values) -> Scale:
    for key in MISSING_MARKS & set(labelled.counts):
        # Beside empty cells, or used as often by the judge, it is not how this file writes "no label".
        if not labelled.has_empty_cells and 4 * judged.counts[key] < labelled.counts[key]:
            raise labelled.error(key, f"may be a level or a missing label. Empty those cells, or: {ASK}")
    # A judge's one-off remarks are unparsed; a short answer that it repeats is a level that no human chose.
    repeated = {
        key: judged.spellings[key]
        for key, count in judged.counts.items()
        if count >= REPEATS_OF_A_LEVEL and len(key.split()) <= 2 and key not in FAILURE_WORDS and not is_failure(key)
    }
    if labelled.counts and not set(labelled.counts) & set(judged.counts):
        repeated = {}
    spellings = repeated | labelled.spellings
    if not 0 < len(spellings) <= MAX_LEVELS:
        raise InputError(
            f"{judged.table.source}: the labels make {len(spellings)} levels, and a scale has 1 to "
            f"{MAX_LEVELS}. Check that these columns hold labels. {ASK}"
        )
    are_codes = all(map(is_number, spellings))
    levels = tuple(spellings[key] for key in sorted(spellings, key=float if are_codes else str))
    return Scale(levels, ordered=False, inferred=True)
