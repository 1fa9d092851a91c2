"""Responses, their text and the user's other columns. An empty text means "not given"."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched, chain

import numpy as np
import pandas as pd

from voirdire.data.columns import Cells, Column, as_frame, filled
from voirdire.data.shelved import BATCH_ROWS, Shelf, Shelved
from voirdire.data.store import Database, bulk
from voirdire.data.types import Ints

IDENTITY = ("id", "prompt_id", "model", "condition", "run")
TEXT = ("prompt", "response")
FIELDS = (*IDENTITY, *TEXT)
MAX_EXTRA_COLUMNS = 1000
# Ids come in any order, so their index should fit in SQLite's cache. That of two million does.
WRITING_CACHE_KIB = 128_000


def count(database: Database) -> int:
    return int(database.execute("SELECT COALESCE(MAX(response) + 1, 0) FROM responses").fetchone()[0])


def extra_names(database: Database) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM extra_columns ORDER BY number")]


def _places(database: Database, names: Sequence[str]) -> list[tuple[str, str]]:
    """The table and SQL column of each name. No text of the user's becomes part of a statement."""
    known = {name: ("extras", f"c{at}") for at, name in database.execute("SELECT number, name FROM extra_columns")}
    known |= {name: ("responses", name) for name in IDENTITY}
    known |= {"prompt": ("texts", "prompt"), "response": ("texts", "response_text")}
    return [known[name] for name in names]


def read(
    database: Database, names: Sequence[str], rows: Ints | None = None, shelf: Shelf | None = None
) -> pd.DataFrame:
    """These columns, indexed by response number: for the given rows in their order, or for all.

    With a shelf, long text is put on it.
    """
    if not names:
        return pd.DataFrame(index=pd.RangeIndex(count(database)) if rows is None else rows)
    places = _places(database, names)
    joins = "".join(f" LEFT JOIN {table} USING (response)" for table in sorted(dict(places).keys() - {"responses"}))
    columns = ", ".join(f"COALESCE({table}.{column}, '')" for table, column in places)
    found: Iterable[tuple[str, ...]]
    if rows is None:
        found = database.execute(f"SELECT {columns} FROM responses{joins} ORDER BY response")
    else:
        wanted = "json_each(?) AS wanted CROSS JOIN responses ON responses.response = wanted.value"
        query = f"SELECT {columns} FROM {wanted}{joins} ORDER BY wanted.key"
        batches = (json.dumps(rows[at : at + BATCH_ROWS].tolist()) for at in range(0, len(rows), BATCH_ROWS))
        found = chain.from_iterable(database.execute(query, [batch]) for batch in batches)
    filling = [Column(None if name in IDENTITY else shelf) for name in names]
    for batch in batched(found, BATCH_ROWS):
        for column, texts in zip(filling, zip(*batch, strict=True), strict=True):
            column.extend(texts)
    return as_frame({name: column.cells() for name, column in zip(names, filling, strict=True)}, rows)


def is_given(database: Database, name: str) -> bool:
    """Whether any response has a value in this column."""
    ((table, column),) = _places(database, [name])
    return database.execute(f"SELECT 1 FROM {table} WHERE {column} != '' LIMIT 1").fetchone() is not None


def containing(database: Database, words: str) -> Ints:
    """The responses with these words in their id, prompt or response, whatever the case."""
    # SQLite's own lower() is several times quicker, and knows only ASCII.
    database.create_function("casefold", 1, str.casefold, deterministic=True)
    fold = "lower" if words.isascii() else "casefold"
    query = (
        f"SELECT response FROM responses WHERE instr({fold}(id), :words) UNION ALL SELECT response FROM texts "
        f"WHERE instr({fold}(prompt), :words) OR instr({fold}(response_text), :words)"
    )
    return np.array([row for (row,) in database.execute(query, {"words": words.casefold()})], dtype=np.intp)


def without_text(database: Database, rows: Ints) -> Ints:
    """Those of the rows that can't be labelled. An empty one can, if it was collected or its model has others."""
    query = (
        "SELECT response, model, has_prompt, has_response OR response IN (SELECT response FROM collected) "
        "FROM responses WHERE response IN (SELECT value FROM json_each(?))"
    )
    found = database.execute(query, [json.dumps(rows.tolist())]).fetchall()
    answering = {model for _, model, _, answered in found if answered}
    return np.array(
        [row for row, model, asked, answered in found if not (answered or (asked and model in answering))], int
    )


def numbers(database: Database, ids: Sequence[str]) -> Ints:
    """Each id's response number, or -1 if it is new."""
    known: dict[str, int] = {}
    if len(ids) > count(database) // 10:
        known.update(database.execute("SELECT id, response FROM responses"))
    else:
        for batch in batched(ids, bulk.VALUES_PER_STATEMENT):
            marks = ", ".join("?" * len(batch))
            known.update(database.execute(f"SELECT id, response FROM responses WHERE id IN ({marks})", batch))
    return np.array([known.get(name, -1) for name in ids], dtype=np.intp)


def add_extra_column(database: Database, name: str) -> None:
    number = database.execute("INSERT INTO extra_columns (name) VALUES (?)", [name]).lastrowid
    database.execute(f"ALTER TABLE extras ADD COLUMN c{number} TEXT NOT NULL DEFAULT ''")


def clear_extra_column(database: Database, name: str) -> None:
    """Empties the user's column `name` in every response."""
    ((table, column),) = _places(database, [name])
    database.execute(f"UPDATE {table} SET {column} = '' WHERE {column} != ''")


def write(database: Database, rows: Ints, columns: Mapping[str, Sequence[str] | Cells]) -> None:
    """Sets these columns, adding the rows that are new. `id` must be among them, except with known rows' extras."""
    database.execute(f"PRAGMA cache_size = -{WRITING_CACHE_KIB}")
    by_table: dict[str, dict[str, Iterable[object]]] = {}
    for (table, column), cells in zip(_places(database, list(columns)), columns.values(), strict=True):
        by_table.setdefault(table, {})[column] = cells.encoded() if isinstance(cells, Shelved) else cells
    for name in columns.keys() & TEXT:
        by_table["responses"][f"has_{name}"] = filled(columns[name]).astype(int).tolist()
    known = bool((rows < count(database)).any())
    for table, values_of in by_table.items():
        # Shelved text comes as bytes.
        marks = "".join(", ?" if name.startswith("has_") else ", CAST(? AS TEXT)" for name in values_of)
        updates = ", ".join(f"{name} = excluded.{name}" for name in values_of)
        bulk.insert(
            database,
            f"{table} (response, {', '.join(values_of)})",
            f"(?{marks})",
            [rows.tolist(), *values_of.values()],
            f"ON CONFLICT (response) DO UPDATE SET {updates}" if known else "",
        )
