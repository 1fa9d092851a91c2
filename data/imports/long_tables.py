"""Turns a table with a row per rating into one with a row per response, and a column per rater."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from voirdire.data.cells import MISSING_MARKS, distinct_texts, folded, header_key
from voirdire.data.columns import as_frame, cells_of
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.imports.file_names import ARM, RESPONSE_COLUMNS
from voirdire.data.imports.parts import Part, Wanted, column_of, part_of
from voirdire.data.ratings import Groups
from voirdire.data.readers.limits import check_size
from voirdire.data.store.responses import FIELDS, TEXT
from voirdire.data.table import Table
from voirdire.data.types import Ints

ITEM_COLUMNS = ("item", "item_id")
RATER_COLUMNS = ("annotator", "annotator_id", "rater", "rater_id", "worker", "worker_id", "coder")
LABEL_COLUMNS = ("label", "rating")
ID_LIKE = re.compile(r"(.*_)?(id|uid|uuid|key|idx|index)|(response|sample|example|post|doc|task|text)(id)?")
# Rows look like ratings if several raters share an id or text in this many of them, or another column in most.
SHARED, MOSTLY_SHARED = 0.1, 0.9
# A column with no more values than this may be a second dimension, such as the question.
FEW_VALUES = 20
# The audit compares each pair of them.
MAX_ANNOTATORS = 200


def widened(
    table: Table, wanted: Wanted, named: Mapping[str, str], annotator: str | None, questions: Sequence[str]
) -> Part | None:
    """None if the table is not long. `questions` are the names that a column of labels may have, the primary first."""
    rater = table.find(annotator) if annotator else _first(table, RATER_COLUMNS)
    if rater is None or annotator == "" or table.harness:
        return None
    plain = part_of(table, wanted, named)
    own_item = None if named.get("id") else _first(table, ITEM_COLUMNS)
    if _has_unique_ids(plain) and not (annotator and own_item):
        shared = None if named.get("id") else _shared_by_raters(plain, rater)
        if shared and annotator and shared == plain.fields.get("response"):  # the ids number the ratings
            plain = replace(plain, fields={name: column for name, column in plain.fields.items() if name != "id"})
        elif shared:
            raise _unclear(plain, rater, shared)
        elif not annotator:
            if not named.get("id") and (repeated_item := _find_repeated_item(plain, rater, own_item)):
                raise _unclear(plain, rater, repeated_item)
            return None
    item = own_item or plain.fields.get("id") or plain.fields.get("prompt_id") or plain.fields.get("response")
    if item is None:
        if shared := _shared_by_raters(plain, rater):
            raise _unclear(plain, rater, shared)
        if annotator:
            raise InputError(f"{table.source}: no column names the item of each rating. Give it with --id.")
        return None
    arm = [plain.fields[name] for name in ARM if name in plain.fields]
    # Without an id, rows are of one response only if their text is the same too.
    has_id = item in (own_item, plain.fields.get("id"))
    beside = [plain.fields[name] for name in TEXT if name in plain.fields and not has_id]
    keys: list[Ints] = [pd.factorize(table.frame[column].map(str.strip))[0] for column in (item, *beside)]
    keys += [Groups.of(table.frame[column]).codes for column in arm]
    rows = pd.MultiIndex.from_arrays(keys).factorize()[0]
    label_specs = _label_specs(plain, {rater, item}, questions)
    # A wide table too may say who labelled each row.
    repeats = len(set(rows)) < len(set(zip(rows, table.frame[rater], strict=True)))
    if not (annotator or repeats or (label_specs and own_item and not plain.labels["human"])):
        return None
    if not label_specs:
        raise InputError(
            f"{table.source} has a row per rating, by {quoted(rater)}. Name the column of the labels with --human; "
            f"it has {listed(table.frame.columns)}."
        )
    return _pivot(plain, rows, item, rater, label_specs, wanted, named)


def _has_unique_ids(part: Part) -> bool:
    if "id" not in part.fields or "" in (ids := part.texts("id")):
        return False
    return len(set(ids)) == len(ids) or len(set(ids)) == len(part.table.frame.drop_duplicates())


def _shared_by_raters(part: Part, rater: str) -> str | None:
    """A column whose values go to several raters once each, as a rated response's would."""
    table, frame = part.table, part.table.frame
    frame = frame[(frame[rater].map(str.strip) != "").to_numpy()]
    raters = Groups.of(frame[rater]).codes if len(frame) else np.array([], dtype=np.intp)
    if len(set(raters)) < 2:
        return None
    arm = [part.fields[name] for name in ARM if name in part.fields]
    asked = [part.fields[name] for name in ("prompt_id", "prompt") if name in part.fields]
    labels = {column for role in part.labels for column in part.label_columns(role)}
    others = frame.columns.difference([rater, *labels, *part.fields.values()], sort=False)
    # Beside an id, an item is a prompt.
    asked += [column for column in others if header_key(column) in ITEM_COLUMNS]
    text = part.fields.get("response") or _first(table, RESPONSE_COLUMNS)
    for column in [text] if text else others.difference(asked, sort=False):
        telling = text or ID_LIKE.fullmatch(header_key(column))
        if asked and not telling:  # it may only describe the prompt
            continue
        given = (frame[column].map(str.strip) != "").to_numpy()
        keys = [pd.factorize(frame[name][given])[0] for name in dict.fromkeys([column, *arm, *asked])]
        rows = pd.MultiIndex.from_arrays(keys).factorize()[0] if given.any() else keys[0]
        items, pairs = len(set(rows)), set(zip(rows, raters[given], strict=True))
        shared = int((np.bincount([row for row, _ in pairs], minlength=1)[rows] > 1).sum())
        least = SHARED if telling else MOSTLY_SHARED
        # A stock answer, or a batch's id, comes to one rater again and again.
        if shared < least * len(frame) or 4 * (len(rows) - len(pairs)) > len(pairs) - items:
            continue
        if not text and len(frame[given].drop_duplicates([column, *arm])) < items:  # it spans several prompts
            continue
        # A judge gives one response one label.
        verdicts = (frame[judge].to_numpy()[given] for judge in part.label_columns("judge"))
        if text or all(20 * (len({*zip(rows, each, strict=True)}) - items) <= len(rows) - items for each in verdicts):
            return str(column)
    return None


def _unclear(part: Part, rater: str, column: str) -> InputError:
    option = f"--annotator {quoted(rater)}" if column == part.fields.get("response") else f"--id {quoted(column)}"
    return InputError(
        f"{part.table.source}: {quoted(column)} repeats across the raters in {quoted(rater)}, so its rows may be "
        f"ratings. If they are, give {option}. If each row is a response, give --annotator ''."
    )


def _find_repeated_item(part: Part, rater: str, item: str | None) -> str | None:
    """Return the column that may name the rated response, in a table whose `id` is unique.

    That is `item`, or else the prompt's id, if rows of several raters have the same value in it,
    and the same model, condition, run and text.
    """
    frame = part.table.frame
    column = item or part.fields.get("prompt_id")
    if column is None:
        return None
    is_rated = np.ones(len(frame), dtype=bool)
    for name in (column, rater):
        codes, texts = distinct_texts(frame[name])
        is_rated &= np.array([bool(text) for text in texts])[codes]
    identity = [column, *(part.fields[name] for name in (*ARM, "response") if name in part.fields)]
    keys = pd.DataFrame({name: pd.factorize(frame[name])[0] for name in [*identity, rater]})[is_rated]
    is_shared = keys.drop_duplicates().duplicated(identity, keep=False)
    # Several responses to one prompt may have the same stock text by chance.
    return column if is_shared.any() and (item or is_shared.sum() >= MOSTLY_SHARED * len(keys)) else None


def _first(table: Table, names: Sequence[str]) -> str | None:
    return next(filter(None, map(table.find, names)), None)


def _label_specs(part: Part, keys: set[str], questions: Sequence[str]) -> dict[str, str]:
    """For each column of labels, the end of its raters' column names: a question's name, unless it is the primary."""
    table = part.table
    if part.labels["human"]:
        columns = {spec: str(column_of(table, spec)) for spec in part.labels["human"]}
        return {
            column: f":{spec.partition(':')[0]}" if table.find(spec) is None else _ending(column, questions)
            for spec, column in columns.items()
        }
    taken = {
        *keys,
        *part.fields.values(),
        *(column_of(table, spec) for given in part.labels.values() for spec in given),
    }
    free = [column for column in table.frame.columns if column not in taken]
    for names in (questions, LABEL_COLUMNS):
        if found := [column for column in free if header_key(column) in map(header_key, names)]:
            return {column: _ending(column, questions) for column in found}
    return {free[0]: ""} if len(free) == 1 else {}


def _ending(column: str, questions: Sequence[str]) -> str:
    return next((f":{name}" for name in questions[1:] if header_key(name) == header_key(column)), "")


def _pivot(
    long: Part, rows: Ints, item: str, rater: str, endings: Mapping[str, str], wanted: Wanted, named: Mapping[str, str]
) -> Part:
    table, raters = long.table, Groups.of(long.table.frame[rater])
    if len(set(endings.values())) < len(endings):
        raise InputError(f"{table.source}: two of {listed(endings)} would answer one question. Name one with --human.")
    if len(raters.names) > MAX_ANNOTATORS:
        raise InputError(
            f"{table.source}: {quoted(rater)} names {len(raters.names):,} annotators, and the limit is "
            f"{MAX_ANNOTATORS}. Check the column, or number each item's ratings in it."
        )
    for column in (item, rater):
        if (blank := (table.frame[column].map(str.strip) == "").to_numpy()).any():
            raise table.error(int(blank.argmax()), column, "the cell is empty. Give each rating its item and rater.")
    _check_spellings(table, rater, raters)
    count = int(rows.max()) + 1
    check_size(table.source, count, len(raters.names) * len(endings))
    first = np.unique(rows, return_index=True)[1]
    needed = {column_of(table, spec) for role in ("judge", "final") for spec in long.labels[role]}
    needed |= {column for name, column in long.fields.items() if name != "id"}
    sources, dropped = _of_items(table, rows, first, needed, {rater, *endings})
    notes = [f"Left out {listed(dropped)}, which differ between an item's ratings."] if dropped else []
    columns = {name: cells_of(table.frame[name])[at] for name, at in sources.items()}
    ratings_from = {}
    for column, ending in endings.items():
        given = table.frame[column].to_numpy()
        rated = np.flatnonzero([folded(text) not in ("", *MISSING_MARKS) for text in given])
        marked = np.flatnonzero([bool(text.strip()) for text in given])
        latest = np.full((len(raters.names), count), -1, dtype=np.int32)
        # NA may be a level, so it is kept, though it never takes the place of another rating.
        for chosen in (marked, rated):
            cells = raters.codes[chosen], rows[chosen]
            latest[cells] = -1
            np.maximum.at(latest, cells, chosen)
        for name, at in zip(raters.names, latest, strict=True):
            if header_key(name) in {*FIELDS, *map(header_key, [*table.frame.columns.drop(list(endings))])} - {rater}:
                raise InputError(f"{table.source}: the annotator {quoted(name)} has a column's name. Rename one.")
            columns[name + ending], sources[name + ending] = np.where(at < 0, "", given[at]), at
            ratings_from[name + ending] = column
        _check_dimensions(table, dropped, rated, rows, raters.codes)
        notes += _repeats(column, rows[rated], raters.codes[rated], given[rated])

    def origin(position: int, column: str) -> str:
        at = int(sources[column][position]) if column in sources else -1
        return table.cell(at if at >= 0 else int(first[position]), ratings_from.get(column, column))

    frame = as_frame(columns, table.frame.index[first])
    who = f"{len(raters.names):,} annotators" if raters.names[1:] else "one annotator"
    said = f"Read {len(table):,} ratings by {who}, from a row per rating."
    wide = replace(table, frame=frame, origin=origin).noting(said, *notes)
    return _with_roles(wide, item, endings, ratings_from, wanted, named)


def _check_spellings(table: Table, column: str, raters: Groups) -> None:
    """One person under two spellings would count as two annotators."""
    seen: dict[str, str] = {}
    for at, name in enumerate(raters.names):
        if (other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(".,;\0"), name)) != name:
            problem = f"{quoted(name)} and {quoted(other)} may be one annotator. Spell them alike, or clearly apart."
            raise table.error(int((raters.codes == at).argmax()), column, problem)


def _of_items(
    table: Table, rows: Ints, first: Ints, needed: set[str | None], of_ratings: set[str]
) -> tuple[dict[str, Ints], list[str]]:
    """For each column that describes the item, the row that gives it. It may be empty in the item's other rows."""
    sources, dropped = {}, []
    for column in table.frame.columns.drop(list(of_ratings)):
        texts = cells_of(table.frame[column])
        given = np.flatnonzero([bool(text.strip()) for text in texts])
        at = first.copy()
        items, earliest = np.unique(rows[given], return_index=True)
        at[items] = given[earliest]
        later = given[given != at[rows[given]]]
        pairs = zip(later.tolist(), texts[later], texts[at[rows[later]]], strict=True)
        clash = next((row for row, own, other in pairs if own != other and folded(own) != folded(other)), None)
        if clash is None:
            sources[column] = at
        elif column in needed:
            other = int(at[rows[clash]])
            fix = "Give each response its own id, or --annotator '' if each row is a response."
            ours, theirs = (quoted(texts[row].strip()) for row in (clash, other))
            problem = f"{ours} differs from {theirs} in row {table.frame.index[other]}"
            raise table.error(clash, column, f"{problem}, for the same item. {fix}")
        else:
            dropped.append(column)
    return sources, dropped


def _check_dimensions(table: Table, dropped: Sequence[str], rated: Ints, rows: Ints, raters: Ints) -> None:
    """Ratings of an item on several questions, or of several models' answers to it, are not repeats."""
    pairs = pd.DataFrame({"item": rows[rated], "rater": raters[rated]})
    # Any column may tell a few repeats apart by chance.
    if not (surplus := pairs.duplicated().sum()) or surplus < min(10, SHARED * len(rated)):
        return
    for column in dropped:
        values = table.frame[column].iloc[rated].map(folded).to_numpy()
        most = len(rated) - 1 if ID_LIKE.fullmatch(header_key(column)) else min(FEW_VALUES, len(rated) // 2)
        if len(set(values)) <= most and not pairs.assign(value=values).duplicated().any():
            raise InputError(
                f"{table.source}: an annotator rates an item once for each {quoted(column)}, so these are not "
                "repeats. If it names the model, give it with --model (in an audit, --by); if the response, with --id; "
                "if the question, give each question a column. To count only the last rating, drop the column."
            )


def _repeats(column: str, rows: Ints, raters: Ints, labels: np.typing.NDArray[np.object_]) -> list[str]:
    ratings = pd.DataFrame({"item": rows, "rater": raters, "label": [*map(folded, labels)]})
    if not (surplus := ratings.duplicated(["item", "rater"]).sum()):
        return []
    changed = (ratings.drop_duplicates().groupby(["item", "rater"]).size() > 1).sum()
    return [
        f"Ratings in {quoted(column)} that repeat an annotator and item: {surplus:,}. The last in the file counts, "
        f"and for {changed:,} pairs they differ."
    ]


def _with_roles(
    wide: Table,
    item: str,
    endings: Mapping[str, str],
    ratings_from: Mapping[str, str],
    wanted: Wanted,
    named: Mapping[str, str],
) -> Part:
    """A rater is an annotator, unless given as a judge or an adjudicator, or other annotators are named."""

    def of_rater(spec: str) -> list[str]:
        return [name for name, at in ratings_from.items() if folded(name.removesuffix(endings[at])) == folded(spec)]

    of_labels = Table(pd.DataFrame(columns=list(endings)))
    given = {
        role: [spec for spec in wanted[role] if role != "human" or not column_of(of_labels, spec)] for role in wanted
    }
    roles = {role: [column for spec in specs for column in of_rater(spec) or [spec]] for role, specs in given.items()}
    if not any(column in ratings_from for column in roles["human"]):
        roles["human"] += [name for name in ratings_from if name not in {*roles["judge"], *roles["final"]}]
    names_item = header_key(item) in ITEM_COLUMNS or item == wide.find(named.get("id") or "id")
    part = replace(part_of(wide, roles, {**named, "id": item} if names_item else named), ratings_from=ratings_from)
    if names_item and len(set(part.texts("id"))) < len(wide):  # the items are prompts, which several models answered
        arms = zip(*(part.texts(name) for name in (*ARM, "id") if name in part.fields), strict=True)
        part = part if "prompt_id" in part.fields else part.with_field("prompt_id", part.texts("id"))
        part = part.with_field("id", ["/".join(arm) for arm in arms])
    return part
