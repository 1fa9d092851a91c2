"""Moves many rows in and out of SQLite, with little work for each."""

from collections.abc import Iterable, Sequence
from itertools import batched, chain
from typing import Any

import numpy as np

from voirdire.data.store import Database
from voirdire.data.types import Ints

VALUES_PER_STATEMENT = 500


def insert(database: Database, into: str, row: str, columns: Sequence[Iterable[Any]], end: str = "") -> None:
    """Runs `INSERT INTO into VALUES row, row, ... end`, where `row` has a ? for each column."""
    # An error undoes the whole transaction, so SQLite need not copy pages to undo each statement.
    start = f"INSERT OR FAIL INTO {into}"
    size = len(columns) * max(1, VALUES_PER_STATEMENT // len(columns))
    for values in batched(chain.from_iterable(zip(*columns, strict=True)), size):
        database.execute(f"{start} VALUES {', '.join([row] * (len(values) // len(columns)))} {end}", values)


def integers(database: Database, columns: Sequence[str], rest: str, values: Sequence[object] = ()) -> list[Ints]:
    """Whole-number columns of `SELECT columns rest`, whose rows are in one order, though not a given one."""
    joined = database.execute(f"SELECT {', '.join(f'group_concat({name})' for name in columns)} {rest}", values)
    return [np.fromstring(text or "", dtype=np.intp, sep=",") for text in joined.fetchone()]
