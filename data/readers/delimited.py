"""CSV and TSV, with whichever separator the file uses."""

import csv
import io
from array import array
from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from voirdire.data.columns import Cells, as_frame, cells_of, gathered, placed
from voirdire.data.design import STRATUM_COLUMN
from voirdire.data.errors import InputError, quoted
from voirdire.data.formulas import unguard
from voirdire.data.readers.grid import HEAD, Row, find_header, to_frame
from voirdire.data.readers.limits import MAX_CELL
from voirdire.data.readers.source import Source
from voirdire.data.table import Table
from voirdire.data.types import Ints

SUFFIXES = (".csv", ".tsv", ".txt")
SEPARATORS = ",\t;|"
HEAD_CHARACTERS = 100_000


def read(source: Source) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    with source.opened() as file:
        head = file.read(HEAD_CHARACTERS)
    separator = max(SEPARATORS, key=lambda candidate: _merit(head, candidate, source))
    lengths = array("I")
    frame = to_frame(source.path, _rows(source, separator, lengths), source.expected, source.shelf)
    numbers = frame.index.to_numpy(dtype=np.intp)
    _check_short_rows(source, separator, numbers, np.array(lengths, dtype=np.intp)[numbers - 1])
    if STRATUM_COLUMN in frame.columns:  # one of our exports
        plain = {unguard(str(name)): _unguarded(cells_of(column)) for name, column in frame.items()}
        frame = as_frame(plain, frame.index)
    return Table(frame, str(source.path))


def _rows(source: Source, separator: str, lengths: array[int]) -> Iterator[Row]:
    """Each row's length is added to `lengths`."""
    with source.opened() as file:
        try:
            for row in csv.reader(file, delimiter=separator, strict=True):
                lengths.append(len(row))
                if separator == "\t":
                    _check_stray_quotes(source, len(lengths), row)
                yield row
        except csv.Error as error:
            raise InputError(
                f"{source.path}, row {len(lengths) + 1}: {error}. The file may be cut short. Otherwise put the cell "
                f"in quotes, double the quotes inside it, and keep it under {MAX_CELL:,} characters."
            ) from error


def _unguarded(cells: Cells) -> Cells:
    rows = np.flatnonzero(np.fromiter((text.startswith("'") for text in cells), bool, len(cells)))
    return placed(cells.copy(), rows, gathered(map(unguard, cells[rows]), getattr(cells, "shelf", None)))


def _check_short_rows(source: Source, separator: str, numbers: Ints, lengths: Ints) -> None:
    """People leave out the empty cells at the end of a row. A row that was broken or cut off is short too."""
    width = lengths.max(initial=0)
    short = lengths < width
    if not short.any():
        return
    following, rare = np.append(lengths[1:], 0), 4 * short.sum() < len(lengths)
    broken = (lengths + following == width + 1) & (following > 1) & (rare | (following != lengths))
    if short[-1] and short.sum() == 1:
        with source.opened() as file:
            broken[-1] = not deque(file, 1)[0].endswith(("\n", "\r"))
    if (faulty := short & (broken | ((lengths == 1) & (rare or width > 2)))).any():
        number = numbers[faulty.argmax()]
        row = next(islice(_rows(source, separator, array("I")), number - 1, None))
        raise InputError(
            f"{source.path}, row {number}: it ends at {quoted(row[-1])}, after {len(row)} of {width} cells. The "
            "file may be cut short. Otherwise complete or remove the row, and put quotes around line breaks."
        )


def _check_stray_quotes(source: Source, number: int, row: Row) -> None:
    """In a TSV that quotes nothing, text that starts with a quotation mark swallows the rows after it."""
    if len(row) > 1 and any("\n" in cell and "\t" in cell for cell in row):
        lines = "\t".join(row).split("\n")
        if all(line.count("\t") == len(row) - 1 for line in lines):
            raise InputError(
                f"{source.path}, row {number}: a quotation mark joins {len(lines)} lines that each look like a "
                "row. Put that text in quotes with its own quotes doubled, or save the file as CSV or JSONL."
            )


def _merit(head: str, separator: str, source: Source) -> tuple[int, int]:
    """The right separator yields the expected names, and rows as wide as the header."""
    rows = list(islice(csv.reader(io.StringIO(head, newline=""), delimiter=separator), HEAD))
    (known, names), start = find_header(rows, source.expected)
    return known, (names - 1) * sum(len(row) == len(rows[start]) for row in rows[start:])
