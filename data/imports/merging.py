"""Adds a table's responses to a study. A known id may gain columns, but never changes its text."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from json.encoder import encode_basestring_ascii as json_string

import numpy as np
import pandas as pd

from voirdire.data.cells import folded, header_key
from voirdire.data.columns import Cells, cells_of, filled
from voirdire.data.design import DESIGN_COLUMNS
from voirdire.data.errors import InputError, quoted
from voirdire.data.formulas import guard
from voirdire.data.imports.spacing import single_spaced
from voirdire.data.store import Database, responses
from voirdire.data.store.responses import FIELDS, IDENTITY, MAX_EXTRA_COLUMNS, TEXT
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints, Json

ROWS_PER_COMPARISON = 5000


@dataclass(frozen=True)
class MergeResult:
    """What `add_responses` did.

    Attributes:
        rows: each row's response number.
        report: the counts of added, updated and known responses, and the further columns.
        fills_cells: whether a known response gained a value in a cell that was empty.
    """

    rows: Ints
    report: Json
    fills_cells: bool


def add_responses(
    database: Database, table: Table, fields: Mapping[str, str], ids: list[str], taken: Collection[str]
) -> MergeResult:
    """Stores the rows of `table` under `ids`. The columns `taken` hold labels, and are left out."""
    sources = dict(fields) | _extra_columns(database, table, {*fields.values(), *taken})
    columns = {name: _cells(table, name, source) for name, source in sources.items() if name != "id"}
    names = np.array(ids, dtype=object)
    repeated = check_repeats(table, ids)

    rows = responses.numbers(database, ids)
    known, new = np.flatnonzero((rows >= 0) & ~repeated), np.flatnonzero((rows < 0) & ~repeated)
    rows[new] = responses.count(database) + np.arange(len(new))
    if repeated.any():
        rows = pd.Series(rows).groupby(pd.factorize(names)[0]).transform("first").to_numpy()

    changed = {name: np.zeros(len(table), dtype=bool) for name in columns}
    fills_cells = False
    for start in range(0, len(known) if columns else 0, ROWS_PER_COMPARISON):
        batch = known[start : start + ROWS_PER_COMPARISON]
        stored = responses.read(database, list(columns), rows[batch])
        for name, cells in columns.items():
            given, before = np.asarray(cells[batch]), cells_of(stored[name])
            differing = given != before
            for at, old, now in zip(batch[differing].tolist(), before[differing], given[differing], strict=True):
                if now.strip() and not (old and same_value(name, old, now)):
                    if old.strip() and name in FIELDS:
                        raise table.error(at, sources[name], _conflict(name, ids[at], old, now))
                    changed[name][at] = True
                    fills_cells |= not old
    responses.write(database, rows[new], {"id": names[new], **{name: cells[new] for name, cells in columns.items()}})
    updated = np.zeros(len(table), dtype=bool)
    for name, chosen in changed.items():
        responses.write(
            database, rows[chosen], {name: columns[name][chosen]} | ({"id": names[chosen]} if name in FIELDS else {})
        )
        updated |= chosen
    kept = [name for name in sources if name not in FIELDS]
    report = {"added": len(new), "updated": int(updated.sum()), "known": len(known), "kept_columns": kept}
    return MergeResult(rows, report, fills_cells)


def _cells(table: Table, name: str, source: str | None) -> Cells:
    if source is None:
        return np.full(len(table), "", dtype=object)
    cells = cells_of(table.frame[source])
    return np.fromiter(map(str.strip, cells), object, len(cells)) if name in IDENTITY else cells


def response_ids(table: Table, fields: Mapping[str, str]) -> list[str]:
    ids: list[str] = _cells(table, "id", fields.get("id")).tolist()
    if "" not in ids:
        return ids
    return [given or made for given, made in zip(ids, stable_ids(table, fields), strict=True)]


def _extra_columns(database: Database, table: Table, used: Collection[str]) -> dict[str, str]:
    """The stored name of each further column, and its name in the table."""
    stored = {header_key(name): name for name in responses.extra_names(database)}
    extras: dict[str, str] = {}
    for column in table.frame.columns.difference(list(used), sort=False):
        name = f"{column} (imported)" if header_key(column) in FIELDS else column
        if header_key(name) in DESIGN_COLUMNS:  # the audit and the export read these by name
            name = header_key(name)
        if header_key(name) not in stored:
            if len(stored) == MAX_EXTRA_COLUMNS:
                raise InputError(f"{table.source}: a study keeps up to {MAX_EXTRA_COLUMNS:,} columns. Drop some.")
            responses.add_extra_column(database, name)
            stored[header_key(name)] = name
        if (other := extras.setdefault(stored[header_key(name)], column)) != column:
            raise InputError(f"{table.source}: {quoted(other)} and {quoted(column)} read as one name. Rename one.")
    return extras


def stable_ids(table: Table, fields: Mapping[str, str]) -> Iterator[str]:
    """Ids from what tells rows apart: the prompt's id, else the text, else every cell. Twins are numbered.

    Stored studies have them, so they must stay the SHA-256 of the JSON of [[model, condition, run], marks].
    """
    columns = {name: _cells(table, name, fields.get(name)) for name in FIELDS if name != "id"}
    named = filled(columns["prompt_id"])
    worded = (filled(columns["prompt"]) | filled(columns["response"])) & ~named
    cells = table.frame[sorted(table.frame.columns, key=header_key)][~named & ~worded]
    marks = {
        (True, False): map(json_string, columns["prompt_id"][named]),
        (False, True): _json_lists(columns[name][worded] for name in TEXT),
        (False, False): _json_lists(cells_of(column) for _, column in cells.items()),
    }
    arm = cache(lambda *names: json.dumps([*map(folded, names)]))
    arms = map(arm, columns["model"], columns["condition"], columns["run"], strict=True)
    seen: dict[str, int] = {}
    for place, kind in zip(arms, zip(named.tolist(), worded.tolist(), strict=True), strict=True):
        name = "r" + hashlib.sha256(f"[{place}, {next(marks[kind])}]".encode()).hexdigest()[:16]
        seen[name] = times = seen.get(name, 0) + 1
        yield name if times == 1 else f"{name}-{times}"


def _json_lists(columns: Iterable[Cells]) -> Iterator[str]:
    """Each row as a JSON list of its texts, whatever their spacing."""
    strings = [map(json_string, single_spaced(cells)) for cells in columns]
    return map("[{}]".format, map(", ".join, zip(*strings, strict=True)))


def check_repeats(table: Table, ids: list[str]) -> Bools:
    """Marks the rows that repeat an earlier one exactly. Any other reuse of an id is an error."""
    repeated = pd.Index(ids, dtype=object).duplicated()
    if not repeated.any():
        return repeated
    twins = np.flatnonzero(pd.Index(ids, dtype=object).duplicated(keep=False))
    if (clash := repeated[twins] & ~table.frame.iloc[twins].duplicated().to_numpy()).any():
        at = int(twins[clash.argmax()])
        raise InputError(
            f"{table.place(at)}: the id {quoted(ids[at])} is also in row {table.frame.index[ids.index(ids[at])]}, "
            "with other values. Give each response its own id; if this column names prompts, use --prompt-id."
        )
    return repeated


def same_value(name: str, before: str, now: str) -> bool:
    """Whether two values differ only as saving a file again can make them."""
    if name in ("model", "condition"):
        return folded(before) == folded(now)
    return now.strip().splitlines() in (before.strip().splitlines(), guard(before).strip().splitlines())


def _conflict(name: str, response_id: str, before: str, now: str) -> str:
    shared = next((at for at, pair in enumerate(zip(before, now, strict=False)) if pair[0] != pair[1]), 0)
    start = max(0, shared - 20)
    return (
        f"the id {quoted(response_id)} is already stored with a different {name}: {quoted(before[start:])} there, "
        f"{quoted(now[start:])} here. Give a new response a new id. If the ids name prompts, use --prompt-id; "
        "if each file is one model's, use --model-name or --from-name; if each is a batch of samples "
        "without ids, add a `run` column that differs between the files."
    )
