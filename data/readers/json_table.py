"""JSON as a table: an object on each line, a list of objects, or a frame as pandas writes it."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import batched, chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.cells import cell_text, header_key, whole_characters
from voirdire.data.columns import as_frame
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.readers.filling import Filling
from voirdire.data.readers.limits import TOO_DEEP, check_size, too_deep
from voirdire.data.readers.source import JSON_SUFFIXES, NoResponses, Source
from voirdire.data.shelved import BATCH_ROWS, Shelf
from voirdire.data.table import Table
from voirdire.data.types import Json

SUFFIXES = JSON_SUFFIXES


def read(source: Source) -> Table:
    """A nested value is kept as its JSON text. A part of it that is asked for, as `scores.judge`, is a column."""
    records = enumerate(_rows_in(source), 1) if isinstance(source.document, dict) else source.records()
    if paths := [name for name in source.expected if "." in name]:
        records = ((number, _picked(record, paths) | record) for number, record in records)
    return Table(frame_of(source.path, records, source.shelf), str(source.path))


def frame_of(path: Path, records: Iterable[tuple[int, Json]], shelf: Shelf | None = None) -> pd.DataFrame:
    filling, numbers, count = Filling(path, shelf), [], 0
    for batch in batched(records, BATCH_ROWS):
        columns = _columns(path, batch)
        given = [*map(any, zip(*columns.values(), strict=True))]
        if len(kept := [*compress(batch, given)]) < len(batch):
            columns = _columns(path, kept)
        check_size(path, count + len(kept), len({*filling.columns, *columns}))
        for name, texts in columns.items():
            filling.extend(name, texts, count)
        numbers.append(np.array([number for number, _ in kept], dtype=np.intp))
        count += len(kept)
    for name in filling.columns:
        filling.extend(name, [], count)
    return as_frame(filling.cells(), np.concatenate(numbers) if numbers else None)


def _columns(path: Path, batch: Sequence[tuple[int, Json]]) -> dict[str, list[str]]:
    records = [record for _, record in batch]
    names = {key: whole_characters(key.strip()) for key in dict.fromkeys(chain.from_iterable(records))}
    check_size(path, len(records), len(names))
    if any(key != name for key, name in names.items()):
        records = [{names[key]: value for key, value in record.items()} for record in records]
    columns = {}
    for name in dict.fromkeys(names.values()):
        values = [record.get(name, "") for record in records]
        kinds = set(map(type, values))
        if any(issubclass(kind, dict | list) for kind in kinds):
            for (number, _), value in zip(batch, values, strict=True):
                if too_deep(value):
                    raise InputError(f"{path}, row {number}, column {quoted(name)}: {TOO_DEEP}")
        texts = values if kinds == {str} else [*map(cell_text, values)]
        columns[name] = texts if all(map(str.isascii, texts)) else [*map(whole_characters, texts)]
    return columns


def _picked(record: Json, paths: Sequence[str]) -> Json:
    def step(value: Any, key: str) -> Any:
        return value.get(key) if isinstance(value, dict) else None

    return {path: value for path in paths if (value := reduce(step, path.split("."), record)) is not None}


def _rows_in(source: Source) -> list[Json]:
    """The rows of a file that is one object."""
    whole: Json = source.document
    values, expected = list(whole.values()), set(map(header_key, source.expected))

    def known(names: Iterable[str]) -> int:
        return len(expected.intersection(map(header_key, names)))

    if isinstance(names := whole.get("columns"), list) and isinstance(rows := whole.get("data"), list):
        for number, row in enumerate(rows, 1):
            if not isinstance(row, list) or len(row) != len(names):
                raise InputError(f"{source.path}, row {number}: it is not a list of {len(names)} cells. Complete it.")
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if known(whole) and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(whole, row, strict=True)) for row in zip(*values, strict=True)]
    if values and all(isinstance(value, dict) for value in values):
        if known(whole) > known(values[0]):
            keys = dict.fromkeys(key for column in values for key in column)
            return [{name: column.get(key) for name, column in whole.items()} for key in keys]
        if known(values[0]):
            has_ids = any(header_key(name) == "id" for name in values[0])
            return values if has_ids else [{"id": key, **row} for key, row in whole.items()]
    lists = {
        name: value
        for name, value in whole.items()
        if isinstance(value, list) and value and all(isinstance(row, dict) for row in value)
    }
    likely = [name for name, rows in lists.items() if known(rows[0]) or not expected]
    if len(likely) == 1:
        # What is said once of all the rows, such as their model, holds for each.
        shared = {name: value for name, value in whole.items() if header_key(name) in ("model", "condition", "run")}
        return [shared | row for row in lists[likely[0]]]
    if likely:
        raise InputError(f"{source.path}: the lists {listed(likely)} could each be the table. Save each as a file.")
    if known(whole) > 1:
        return [whole]
    raise NoResponses(f"{source.path} is neither a known log nor a list of rows. Its keys are {listed(whole)}.")
