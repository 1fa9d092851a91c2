"""Imports files of responses and labels into a study."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import Unpack

import numpy as np
import pandas as pd

from voirdire.data.cells import folded, header_key
from voirdire.data.design import STRATUM_COLUMN
from voirdire.data.errors import InputError, choices, listed, quoted
from voirdire.data.imports.export_provenance import find_exposed_rows, find_metadata_columns
from voirdire.data.imports.gathering import gather, text_table
from voirdire.data.imports.intake import expected_names, parts_of
from voirdire.data.imports.judge_updates import JudgeUpdates
from voirdire.data.imports.label_columns import Earlier, LabelColumn, add_labels, find_label_columns, has_stored_labels
from voirdire.data.imports.matching import matched, matched_tasks
from voirdire.data.imports.merging import MergeResult, add_responses
from voirdire.data.imports.overlaps import Overlap, check_overlap
from voirdire.data.imports.parts import Part, Wanted, check_named_columns, check_strata, column_of, part_of
from voirdire.data.imports.recoding import Recoding
from voirdire.data.imports.scorers import asked_ids, found_in, misfit, noting_pooled, only_asked, ranked
from voirdire.data.imports.studio_exports import Export
from voirdire.data.ratings import Responses
from voirdire.data.readers import read_table
from voirdire.data.reading import Reading
from voirdire.data.rubric import Rubric
from voirdire.data.shelved import Shelf
from voirdire.data.store import Database, labels, packets, responses, source_digests
from voirdire.data.store.responses import FIELDS
from voirdire.data.table import Table
from voirdire.data.types import Ints, Json, PathName


def import_files(
    database: Database,
    rubric: Rubric,
    sources: Sequence[PathName | pd.DataFrame],
    wanted: Wanted,
    name: str | None,
    named: Mapping[str, str],
    encoding: str,
    judge_updates: JudgeUpdates,
    **reading: Unpack[Reading],
) -> Json:
    """`wanted` and `name` give the label columns, and `named` the columns of fields that have other names."""
    automatic = not wanted["judge"]
    wanted = {role: [spec for spec in given if spec] for role, given in wanted.items()}
    questions = list(dict.fromkeys(each.name for each in (rubric.primary_question, *rubric.questions)))
    expected = [*expected_names(wanted, named, reading), *questions]
    files = gather(sources, expected, encoding, long=bool(reading.get("annotator")))
    parts = parts_of(files.tables, wanted, named, reading, questions, cache(partial(_stored, database)))
    recoding = Recoding.of(
        reading,
        ranked(parts) if automatic else _names(parts, "judge"),
        [*_names(parts, "human"), *_names(parts, "final"), *(wanted["human"] if files.exports else ())],
    )
    _check_anonymous(parts)
    parts = noting_pooled(parts)
    found = list(map(found_in, parts))
    if automatic:
        parts = _with_fitting_scorers(rubric, parts, recoding, together=name is not None)
    parts = _without_unasked(database, parts, wanted, name, automatic=automatic)
    if name is not None and not files.exports and not any(any(part.labels.values()) for part in parts):
        raise InputError(f"--as {quoted(name)} names no column. Add --judge COL or --human COL.")
    named_role: labels.Role = next((role for role in wanted if wanted[role]), "judge")

    pending_columns: list[tuple[LabelColumn, Ints]] = []
    placed = [
        _add_part(database, rubric, part, name if part.labels[named_role] else None, judge_updates, pending_columns)
        for part in parts
    ]
    elsewhere = {header_key(spec) for spec in wanted["human"]} if files.exports else ()
    check_named_columns([part for part, *_ in placed], elsewhere)
    entries: list[Json] = [
        entry | {"found": each | {"notes": list(part.table.notes)}}
        for (part, *_, entry), each in zip(placed, found, strict=True)
    ]
    # The first judge to be loaded is on trial, whichever file has it.
    order = [*dict.fromkeys([*wanted["judge"], *ranked(parts)])]
    earlier: Earlier = {}
    loads = [(at, each) for at, (_, _, columns, _) in enumerate(placed) for each in columns]
    for at, each in sorted(loads, key=lambda load: _turn(placed[load[0]][0].table, load[1], order)):
        part, rows, *_ = placed[at]
        entries[at]["labels"].append(add_labels(database, _recoded(part, each, recoding), rows, each, earlier))

    for source in files.exports:
        export = Export.read(
            database, rubric, source, wanted["human"], wanted["final"], None if wanted["judge"] else name
        )
        columns_of = {
            role: [each for each in wanted[role] if role == "judge" or each in export.other_columns] for role in wanted
        }
        part = part_of(export.table, columns_of, named)
        check_named_columns([part])
        judge_name = name if wanted["judge"] else None
        part, rows, columns, entry = _add_part(database, rubric, part, judge_name, judge_updates, [], export)
        loaded = [add_labels(database, _recoded(part, each, recoding), rows, each, earlier) for each in columns]
        loaded += export.add_labels(database, rubric, rows)
        notes = [f"Left out, as no question has its name: the control {quoted(each)}." for each in export.unused]
        entries.append(entry | {"labels": loaded, "found": found_in(part) | {"format": "Label Studio", "notes": notes}})
    groups = Table(_stored(database, ["model", "condition", STRATUM_COLUMN]), "The study")
    Responses.of(groups)  # refuses more models than can be compared
    check_strata(groups)
    return {
        "files": entries,
        "passed_over": files.passed_over,
        "responses": responses.count(database),
        "replaced": judge_updates.finish(),
    }


def load_table(source: PathName | pd.DataFrame, expected: Sequence[str], encoding: str) -> Table:
    return text_table(source) if isinstance(source, pd.DataFrame) else read_table(source, expected, encoding)


def _stored(database: Database, names: Sequence[str]) -> pd.DataFrame:
    known = {*FIELDS, *responses.extra_names(database)}
    return responses.read(database, [name for name in dict.fromkeys(names) if name in known], shelf=Shelf())


def _names(parts: Sequence[Part], role: labels.Role) -> list[str]:
    return [name for part in parts for name in part.label_names(role)]


def _turn(table: Table, wanted: LabelColumn, order: Sequence[str]) -> int:
    turns = (at for at, spec in enumerate(order) if column_of(table, spec) == wanted.column)
    return next(turns, len(order)) if wanted.role == "judge" else len(order) + 1


def _recoded(part: Part, wanted: LabelColumn, recoding: Recoding) -> Table:
    table = part.recoded(wanted.column, recoding, wanted.question.scale, wanted.role)
    scorer = table.scorer(wanted.column)
    if scorer and (problem := misfit(table, scorer, wanted.question.scale, recoded=table is not part.table)):
        raise InputError(f"{table.source}: {problem}")
    return table


def _with_fitting_scorers(rubric: Rubric, parts: Sequence[Part], recoding: Recoding, *, together: bool) -> list[Part]:
    """A scorer becomes a judge if its scores fit the primary question in all the logs. Otherwise it is a column.

    `together` says that the scorers, one for each log, are to be one judge.
    """
    primary, order = rubric.primary_question, ranked(parts)
    problems: dict[str, dict[str, str]] = {}
    for part in parts:
        for scorer in part.table.scorers:
            table = part.recoded(scorer.column, recoding, primary.scale, "judge")
            if problem := misfit(table, scorer, primary.scale, recoded=table is not part.table):
                problems.setdefault(scorer.column, {})[table.source] = problem
    asked = {column: asked_ids(parts, [column]) for column in order if column not in problems}
    for column, ids in asked.items():
        # A study scores a judge on all its responses.
        if not together and (missed := len(next(iter(asked.values())) - ids)):
            problem = f"{quoted(column)} was not asked about {missed:,} of the responses. --judge loads it anyway."
            problems[column] = {"": problem}
    chosen = []
    for part in parts:
        columns = [column for column in order if part.table.scorer(column)]
        specs = [f"{primary.name}:{each}" if rubric.find(each) else each for each in columns if each not in problems]
        reasons = (problems[column] for column in columns if column in problems)
        notes = (f"Not loaded as a judge. {each.get(part.table.source, min(each.values()))}" for each in reasons)
        chosen.append(replace(part, labels={**part.labels, "judge": specs}).noting(*notes))
    return chosen


def _check_anonymous(parts: Sequence[Part]) -> None:
    """Rows with no id or text are known by their cells, so two files' rows that chance to be equal would merge."""
    for one, other in combinations([part for part in parts if part.is_anonymous], 2):
        if set(one.ids) != set(other.ids) and not set(one.ids).isdisjoint(other.ids):
            raise InputError(
                f"{one.table.source} and {other.table.source} have no ids or text, and some equal rows. Give the "
                "rows ids, or say with --from-name which model or run each file is."
            )


def _without_unasked(
    database: Database, parts: Sequence[Part], wanted: Wanted, name: str | None, *, automatic: bool
) -> list[Part]:
    """The judge on trial must have been asked about every response, which a log's scorer often was not."""
    loaded = {str(column_of(part.table, spec)) for part in parts if part.table.harness for spec in part.labels["judge"]}
    given = [found for spec in wanted["judge"] for part in parts if (found := column_of(part.table, spec))]
    columns = [column for column in dict.fromkeys([*given, *ranked(parts)]) if column in loaded]
    if first := next(iter(labels.raters(database, "judge")), None):
        columns = [column for column in columns if folded(name or column) == folded(first.name)]
    columns = columns if name else columns[:1]
    if automatic and not first and not any(part.labels["judge"] for part in parts):
        # No scorer fits yet. A later --map or --cuts puts one on trial, and could not take responses out again.
        order = ranked(parts)
        leading = [next(filter(part.table.scorer, order), None) for part in parts]
        columns = [column for column in order if column in leading]
        if len(columns) > 1:  # the logs of several tasks, of which any may come on trial
            return [only_asked([part], [own])[0] if own else part for part, own in zip(parts, leading, strict=True)]
    if not columns:
        return list(parts)
    stored = set(_stored(database, ["id"])["id"])
    kept = only_asked(parts, columns, stored)
    for at, part in enumerate(parts):
        if not first and (stuck := len(stored.intersection(part.ids).difference(kept[at].ids))):
            kept[at] = kept[at].noting(
                f"The study already has {stuck:,} of those, and an audit counts them against {listed(columns)}. "
                "To leave them out, run this import on a new study."
            )
    return kept


def _add_part(
    database: Database,
    rubric: Rubric,
    part: Part,
    name: str | None,
    judge_updates: JudgeUpdates,
    pending_columns: list[tuple[LabelColumn, Ints]],
    export: Export | None = None,
) -> tuple[Part, Ints, list[LabelColumn], Json]:
    """Adds its responses. Returns it as matched, with each row's response number, its label columns and a report.

    `pending_columns` holds the label columns of this import's earlier files, which are not stored
    yet, with their response numbers. This file's are appended.
    """
    columns = find_label_columns(part.table, rubric, part.labels, name) if len(part.table) else []
    for column in columns:
        if column.role == "judge":
            judge_updates.open_judge(column.rater)
    entry = {"file": part.table.source, "rows": len(part.table), "columns": dict(part.fields), "labels": []}
    if export and (ids := matched_tasks(part, partial(_stored, database))) is not None:
        rows = responses.numbers(database, ids)
        return part, rows, columns, entry | {"added": 0, "updated": 0, "known": len(rows), "kept_columns": []}
    if not export:
        part = matched(part, partial(_stored, database))
    _check_purpose(database, part, annotated=export is not None)
    taken = {*(each.column for each in columns), *find_metadata_columns(part.table)}
    known_count = responses.count(database)
    merged = add_responses(database, part.table, part.fields, part.ids, taken)
    if part.has_generated_ids and not export:
        _check_generated_ids(database, part, merged, known_count, columns, pending_columns)
    pending_columns += [(each, merged.rows) for each in columns]
    for judge, is_exposed in find_exposed_rows(part.table, columns).items():
        judge_updates.mark_exposed(judge, merged.rows[is_exposed])
    return part, merged.rows, columns, entry | merged.report


def _check_generated_ids(
    database: Database,
    part: Part,
    merged: MergeResult,
    known_count: int,
    columns: Sequence[LabelColumn],
    pending_columns: Sequence[tuple[LabelColumn, Ints]],
) -> None:
    """Applies `check_overlap` to `part`, and stores its digest."""
    known_rows = merged.rows[merged.rows < known_count]

    def is_repeated(column: LabelColumn) -> bool:
        key = folded(column.rater), column.question.name
        return has_stored_labels(database, column, known_rows) or any(
            key == (folded(other.rater), other.question.name) and np.isin(known_rows, rows).any()
            for other, rows in pending_columns
        )

    if len(known_rows):
        repeats = [is_repeated(column) for column in columns]
        overlap = Overlap(merged.rows, known_count, merged.fills_cells, any(repeats), not all(repeats))
        check_overlap(part, overlap, partial(source_digests.is_recorded_file, database))
    source_digests.record_file(database, merged.rows)


def _check_purpose(database: Database, part: Part, *, annotated: bool) -> None:
    """Refuses a file whose rows would become responses by mistake, as a response can never be removed."""
    table = part.table
    if not part.fields and not any(part.labels.values()):
        for name in part.lacks:
            table.require(name)
        raise InputError(
            f"{table.source} has no column named id, model, prompt or response. Name its columns "
            f"with --response COL and the like. {choices('response', table.frame.columns)}"
        )
    if table.find("key") and any(set(table.column("key")) & set(each.keys) for each in packets.load(database)):
        raise InputError(f"{table.source} is one of this study's label sheets. Collect it with voirdire pull.")
    of_humans = part.only_human_labels or (annotated and not part.labels["judge"])
    if of_humans and set(part.fields) == {"id"} and responses.count(database):
        ids = part.texts("id")
        if (unknown := responses.numbers(database, ids) < 0).any():
            at = int(unknown.argmax())
            problem = f"no response has the id {quoted(ids[at])}. Correct it, or import that response first."
            raise table.error(at, part.fields["id"], problem)
