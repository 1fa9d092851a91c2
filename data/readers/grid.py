"""Makes a table of rows as people lay them out: under a title, with gaps and empty margins."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from voirdire.data.cells import header_key, is_number, label_key
from voirdire.data.columns import as_frame
from voirdire.data.errors import InputError, quoted
from voirdire.data.readers.filling import Filling
from voirdire.data.readers.limits import check_size
from voirdire.data.shelved import BATCH_ROWS, Shelf

# How far down the header may be.
HEAD = 50
SUMMARY_WORDS = frozenset({"total", "totals", "grand total", "sum", "average"})

Row = list[str]


class Usual(str):
    """An expected name that the user did not give, and that a codebook is as likely to have as the table."""


def find_header(rows: Sequence[Row], expected: Sequence[str]) -> tuple[tuple[int, int], int]:
    """How well the best of the first rows serves as a header, and its position."""
    wanted = set(map(header_key, expected))
    head = [[cell for cell in row if cell.strip()] for row in rows[:HEAD]]
    widest = max(map(len, head), default=0)

    def merit(at: int) -> tuple[int, bool]:
        return len(wanted & set(map(header_key, head[at]))), 2 * len(head[at]) > widest

    best = max(range(len(head)), key=merit, default=0)
    return ((merit(best)[0], len(head[best])) if head else (0, 0)), best


def _is_summary(row: Row) -> bool:
    first, *rest = (label_key(cell) for cell in row if cell.strip())
    return first.rstrip(":") in SUMMARY_WORDS and all(map(is_number, rest))


def to_frame(path: Path, rows: Iterable[Row], expected: Sequence[str], shelf: Shelf | None = None) -> pd.DataFrame:
    """The rows under the header, indexed by their number in a spreadsheet."""
    rest = iter(rows)
    if not (head := list(islice(rest, HEAD))):
        return pd.DataFrame()
    _, start = find_header(head, expected)
    header = head[start]
    check_size(path, len(head) - start - 1, len(header))
    filling, numbers, count, last = Filling(path, shelf), [], 0, header
    for batch in batched(_body(path, header, enumerate(chain(head[start + 1 :], rest), start + 2)), BATCH_ROWS):
        check_size(path, count + len(batch), len(header))
        own, body = zip(*batch, strict=True)
        for at, texts in enumerate(zip(*body, strict=True)):
            filling.extend(header[at], texts, count, key=at)
        numbers.append(np.array(own))
        count, last = count + len(batch), body[-1]
    if count > 1 and _is_summary(last):
        raise InputError(
            f"{path}, row {numbers[-1][-1]}: this looks like a row of totals, and not a response. Remove it."
        )
    found = filling.cells()
    columns: dict[str, object] = {}
    for at, name in enumerate(map(str.strip, header)):
        if name or any(map(str.strip, found.get(at, ()))):
            if (name := name or f"column {at + 1}") in columns:
                raise InputError(f"{path}, row {start + 1}: two columns are named {quoted(name)}. Rename one.")
            columns[name] = found.get(at, [])
    return as_frame(columns, np.concatenate(numbers) if numbers else None)


def _body(path: Path, header: Row, rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """Those that hold anything, each as wide as the header."""
    width = len(header)
    for number, row in rows:
        # Files that were joined end to end repeat their header.
        if row == header or not any(map(str.strip, row)):
            continue
        if len(row) != width:
            if stray := next(filter(str.strip, row[width:]), None):
                raise InputError(
                    f"{path}, row {number}: {quoted(stray)} lies beyond the header's {width} columns. "
                    "Name its column, or put quotes around text that holds the separator."
                )
            row = row[:width] + [""] * (width - len(row))
        yield number, row
