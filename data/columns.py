"""Builds columns of text a batch at a time: repeated values are held once, and long text goes on a shelf."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voirdire.data.shelved import BATCH_ROWS, Shelf, Shelved
from voirdire.data.types import Bools

Cells = NDArray[np.object_] | Shelved

# A column is shelved once it has more different values than this, or holds more characters for each row.
MOST_VALUES = 20_000
MOST_CHARACTERS = 64


class Column:
    """With no shelf, it stays in memory."""

    def __init__(self, shelf: Shelf | None) -> None:
        self._shelf, self.rows = shelf, 0
        self._values: dict[str, str] | None = {}
        # Arrays, as the garbage collector would walk through lists again and again.
        self._held: list[NDArray[np.object_]] = []
        self._shelved: list[Shelved] = []
        self._characters = 0.0

    def extend(self, texts: Sequence[str]) -> None:
        self.rows += len(texts)
        if self._values is not None and texts:
            before = len(self._values)
            texts = [*map(self._values.setdefault, texts, texts)]
            if added := len(self._values) - before:
                self._characters += added * sum(map(len, texts)) / len(texts)
            if len(self._values) > MOST_VALUES or self._characters > MOST_CHARACTERS * self.rows:
                self._values = None
        self._held.append(np.fromiter(texts, object, len(texts)))
        if self._values is None and self._shelf:
            self._shelved += [self._shelf.put(each.tolist()) for each in self._held]
            self._held.clear()

    def cells(self) -> Cells:
        if self._shelved:
            return Shelved._concat_same_type(self._shelved)
        return np.concatenate([np.empty(0, dtype=object), *self._held])


def gathered(texts: Iterable[str], shelf: Shelf | None) -> Cells:
    column = Column(shelf)
    for batch in batched(texts, BATCH_ROWS):
        column.extend(batch)
    return column.cells()


def cells_of(column: "pd.Series[Any]") -> Cells:
    return column.array if isinstance(column.array, Shelved) else column.to_numpy(dtype=object)


def as_series(cells: Any, index: Any = None) -> "pd.Series[Any]":
    """pandas would copy text into a type of its own."""
    return pd.Series(cells, index=index, dtype=None if isinstance(cells, Shelved) else object, copy=False)


def as_frame(columns: Mapping[Any, Any], index: Any = None) -> pd.DataFrame:
    frame = pd.DataFrame({name: as_series(cells) for name, cells in columns.items()}, copy=False)
    return frame if index is None or not columns else frame.set_axis(index)


def loaded(frame: pd.DataFrame) -> pd.DataFrame:
    """With its shelved columns in memory, and their empty cells missing."""
    frame = frame.copy(deep=False)
    for at, (_, column) in enumerate(frame.items()):
        if isinstance(cells := column.array, Shelved):
            texts: Any = as_series(np.where(filled(cells), np.asarray(cells), np.nan), frame.index)
            frame.isetitem(at, texts)
    return frame


def filled(cells: Cells | Sequence[str]) -> Bools:
    return cells.sizes > 0 if isinstance(cells, Shelved) else np.fromiter(map(bool, cells), bool, len(cells))


def placed(cells: Cells, rows: Any, texts: Cells) -> Cells:
    """The column with these texts in these rows. It is changed in place, unless they move it to their shelf."""
    if isinstance(texts, Shelved) and not isinstance(cells, Shelved):
        cells = texts.shelf.keep(cells)
    cells[rows] = texts
    return cells
