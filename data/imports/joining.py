"""Joins the tables of a one-table audit: rows with one id become one row, with the columns of all."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from voirdire.data.cells import header_key, is_failure, label_key
from voirdire.data.columns import Cells, as_frame, cells_of, filled, placed
from voirdire.data.errors import InputError, quoted
from voirdire.data.imports.file_names import Stored
from voirdire.data.imports.matching import matched
from voirdire.data.imports.merging import check_repeats, same_value
from voirdire.data.imports.overlaps import Overlap, check_overlap
from voirdire.data.imports.parts import Part, check_named_columns
from voirdire.data.store.labels import Role
from voirdire.data.store.responses import FIELDS
from voirdire.data.store.source_digests import digest_rows
from voirdire.data.table import Table
from voirdire.data.types import Ints


def joined(given: Sequence[Part], on_trial: str | None) -> Part:
    """Its fields are in columns of their own names. Each response must be in a file that has `on_trial`."""
    most = sum(len(part.table) for part in given)
    columns: dict[str, Cells] = defaultdict(lambda: np.full(most, "", dtype=object))
    columns |= {name: columns[name] for name in FIELDS}
    spellings = {name: name for name in FIELDS}
    numbers: dict[str, int] = {}
    parts: list[Part] = []
    places: list[tuple[Part, Ints, Mapping[str, str]]] = []
    labels: dict[Role, dict[str, None]] = {role: {} for role in given[0].labels}
    file_digests: set[str] = set()
    for at, part in enumerate(given):
        known_count = len(numbers)
        part = _with_ids(part, at, lambda names: _frame({name: columns[name] for name in names}, len(numbers)))
        check_repeats(part.table, part.ids)
        rows = np.array([numbers.setdefault(name, len(numbers)) for name in part.ids], dtype=np.intp)
        sources = _sources(part, spellings)
        of_labels = {column for role in labels for column in part.label_columns(role)}
        if part.had_no_ids:
            overlap = _find_overlap(part, rows, known_count, sources, columns, of_labels)
            check_overlap(part, overlap, lambda known: digest_rows(known) in file_digests)
            file_digests.add(digest_rows(rows))
        for name, column in sources.items():
            columns[name] = _filled(columns[name], part, rows, name, column, of_labels)
        for role, names in labels.items():
            names |= {spellings.get(header_key(column), column): None for column in part.label_columns(role)}
        parts.append(part)
        places.append((part, rows, sources))
    check_named_columns(parts)
    if on_trial is not None:
        _check_judged(parts, on_trial)

    def origin(position: int, name: str) -> str:
        holding = [(part, np.flatnonzero(rows == position), of.get(name)) for part, rows, of in places]
        cells = [(part.table, int(at[0]), column) for part, at, column in holding if len(at)]
        table, at, column = max(cells, key=lambda cell: bool(cell[2] and cell[0].frame[cell[2]].iloc[cell[1]].strip()))
        return table.cell(at, column or name)

    fields = {name: name for name in FIELDS if any(name in part.fields for part in parts)}
    frame = _frame(
        {name: cells for name, cells in columns.items() if name in fields or name not in FIELDS}, len(numbers)
    )
    source = f"{parts[0].table.source} and {len(parts) - 1} more"
    scorers = tuple(scorer for part in parts for scorer in part.table.scorers)
    ratings_from = {name: column for part in parts for name, column in part.ratings_from.items()}
    table = Table(frame, source, scorers=scorers, origin=origin, shelf=parts[0].table.shelf)
    return Part(table, fields, {role: list(names) for role, names in labels.items()}, (), ratings_from)


def _frame(columns: Mapping[str, Cells], rows: int) -> pd.DataFrame:
    return as_frame({name: cells[:rows] for name, cells in columns.items()})


def _with_ids(part: Part, number: int, known: Stored) -> Part:
    """Rows that nothing identifies are responses of their own, however alike they are."""
    if part.is_anonymous:
        return part.with_field("id", [f"{number + 1}/{row}" for row in range(len(part.table))])
    part = matched(part, known)
    return part.with_ids(part.ids)


def _find_overlap(
    part: Part,
    rows: Ints,
    known_count: int,
    sources: Mapping[str, str],
    columns: Mapping[str, Cells],
    label_columns: Collection[str],
) -> Overlap:
    """Compares `part`, whose `sources` are not yet in the joined `columns`, with the earlier files."""
    is_known = rows < known_count
    fills_cells, repeats = False, []
    for name, source in sources.items():
        was_filled = filled(columns[name][rows[is_known]])
        if source in label_columns:
            repeats.append(bool(was_filled.any()))
        else:
            fills_cells |= bool((filled(cells_of(part.table.frame[source])[is_known]) & ~was_filled).any())
    return Overlap(rows, known_count, fills_cells, any(repeats), not all(repeats))


def _sources(part: Part, spellings: dict[str, str]) -> dict[str, str]:
    """For each joined column, this table's. `spellings` has the first spelling of each name, and grows."""
    sources = dict(part.fields)
    for column in part.table.frame.columns:
        if header_key(column) not in FIELDS:
            name = spellings.setdefault(header_key(column), column)
            if sources.setdefault(name, column) != column:
                raise InputError(f"{part.table.source}: {quoted(name)} and {quoted(column)} read as one. Rename one.")
    return sources


def _filled(cells: Cells, part: Part, rows: Ints, name: str, column: str, of_labels: Collection[str]) -> Cells:
    is_score = part.table.scorer(column) is not None
    given = cells_of(part.table.frame[column])
    taken = np.zeros(len(rows), dtype=bool)
    for at, (before, text) in enumerate(zip(cells[rows], given, strict=True)):
        if not text.strip() or text == before or (is_score and before and is_failure(text)):
            continue
        if not before or (is_score and is_failure(before)):
            taken[at] = True
        elif label_key(before) != label_key(text) if column in of_labels else _changes(name, before, text):
            raise part.table.error(
                at,
                column,
                f"an earlier file has {quoted(before)} for the id {quoted(part.ids[at])}, and this has "
                f"{quoted(text)}. If each file is one model's or one annotator's, say so with --from-name.",
            )
    return placed(cells, rows[taken], given[taken])


def _changes(name: str, before: str, now: str) -> bool:
    """Of a plain column, the first file's value is kept."""
    return name in FIELDS and not same_value(name, before, now)


def _check_judged(parts: Sequence[Part], judge: str) -> None:
    judged = {name for part in parts if part.table.find(judge) for name in part.ids}
    for part in parts:
        if (at := next((at for at, name in enumerate(part.ids) if name not in judged), None)) is not None:
            raise InputError(
                f"{part.table.place(at)}: no file with the column {quoted(judge)} has a response with the id "
                f"{quoted(part.ids[at])}. Correct it, or take the row out. Their ids are like {quoted(min(judged))}."
            )
