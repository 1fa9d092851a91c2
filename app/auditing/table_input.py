"""Makes the one table of an audit from whatever it was given, and finds its scale."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pandas as pd

from voirdire.data.errors import InputError, quoted
from voirdire.data.imports.gathering import gather
from voirdire.data.imports.intake import expected_names, parts_of
from voirdire.data.imports.joining import joined
from voirdire.data.imports.long_tables import RATER_COLUMNS
from voirdire.data.imports.parts import Part, Wanted, check_named_columns
from voirdire.data.imports.recoding import Recoding
from voirdire.data.imports.scorers import found_in, misfit, noting_pooled, only_asked, own_question, ranked
from voirdire.data.inference import resolve_scale
from voirdire.data.reading import Reading, as_list
from voirdire.data.scale import ORDINAL, Scale, parse_question_type
from voirdire.data.store.labels import Role
from voirdire.data.table import Table
from voirdire.data.types import Json, PathName

Sources = pd.DataFrame | PathName | Table | Sequence[pd.DataFrame | PathName]
Names = str | Sequence[str]
Levels = Iterable[object] | str | int


def audited_part(
    sources: Sources,
    wanted: Wanted,
    columns: Mapping[str, str | None],
    encoding: str,
    reading: Reading,
    tell: Callable[[Json], None] | None,
) -> Part:
    """`columns` has, for some fields, the column that the user named."""
    named = {name: str(column) for name, column in columns.items() if column}
    as_text = {role: [str(spec) for spec in given if spec != ""] for role, given in wanted.items()}
    expected = expected_names(as_text, named, reading)
    given = Table(sources) if isinstance(sources, pd.DataFrame) else sources
    reshaped = any(reading.get(option) for option in ("annotator", "model_name", "from_name"))
    if isinstance(given, Table):
        if not len(given):
            raise InputError(f"{given.source} has no rows. Give a row per response.")
        if not reshaped and not any(map(given.find, RATER_COLUMNS)):
            return Part(given, {}, wanted)
    if isinstance(sources, Table):
        tables, passed_over = [sources], []
    else:
        listed = [sources] if isinstance(sources, pd.DataFrame) else as_list(sources)
        files = gather(listed, expected, encoding, long=bool(reading.get("annotator")))
        for export in files.exports:
            raise InputError(f"{export.path} is taken for Label Studio's export. Import it into a study to audit it.")
        tables, passed_over = files.tables, files.passed_over
    # Rates may be compared by any column. That one tells responses apart only where they have no model of their own.
    own = {name: column for name, column in named.items() if name != "model" or _names_models(tables, column, reading)}
    parts = noting_pooled(parts_of(tables, as_text, own, reading))
    if isinstance(given, Table) and not reshaped and not parts[0].ratings_from:
        return Part(given, {}, wanted)  # with its own index, which a design goes by
    if not wanted["judge"]:
        order = ranked(parts)
        parts = [replace(part, labels={**part.labels, "judge": [*filter(part.table.scorer, order)]}) for part in parts]
    judges = as_text["judge"] if wanted["judge"] else ranked(parts)
    found = list(map(found_in, parts))
    if judges and any(part.table.harness and part.table.find(judges[0]) for part in parts):
        parts = only_asked(parts, judges[:1])
    if tell:
        notes = ({"notes": list(part.table.notes)} for part in parts)
        tell({"files": [each | note for each, note in zip(found, notes, strict=True)], "passed_over": passed_over})
    if len(parts) == 1:
        check_named_columns(parts)
        part = parts[0]
    else:
        part = joined(parts, next(iter(judges), None))
    return replace(part, labels={**part.labels, "judge": judges})


def _names_models(tables: Sequence[Table], column: str, reading: Reading) -> bool:
    return all(table.find(column) and not table.find("model") for table in tables) and not reading.get("from_name")


def on_scale(
    part: Part,
    levels: Sequence[object] | None,
    question_type: str | None,
    reading: Reading,
    *,
    all_scorers: bool,
) -> tuple[Table, Scale, list[str]]:
    """The table with its scores mapped and cut, its scale, and its judges: of `all_scorers`, those that fit."""
    roles: dict[Role, list[str]] = {role: [*map(part.table.require, given)] for role, given in part.labels.items()}
    judges, humans = roles["judge"], [*roles["human"], *roles["final"]]
    names = {role: [part.name_of(column, role) for column in columns] for role, columns in roles.items()}
    recoding = Recoding.of(reading, names["judge"], [*names["human"], *names["final"]])

    def recoded(scale: Scale | None, leaving: Sequence[str] = ()) -> tuple[Table, set[str]]:
        current, changed = part, set[str]()
        for role, columns in roles.items():
            for column in (each for each in columns if each not in leaving):
                if (table := current.recoded(column, recoding, scale, role)) is not current.table:
                    current, changed = replace(current, table=table), changed | {column}
        return current.table, changed

    if levels is not None:
        scale = resolve_scale(part.table, judges, humans, levels, question_type)
    else:
        cut = [column for column in judges if recoding.cuts_for(str(column), judge=True)]
        mapped, changed = recoded(None, cut)
        telling = [column for column in (judges[:1] if all_scorers else judges) if column not in cut]
        own = _harness_scale(mapped, judges[0], humans) if judges and judges[0] not in changed else None
        if own and question_type is not None:
            own = replace(own, ordered=parse_question_type(question_type) == ORDINAL, inferred=False)
        scale = own or resolve_scale(mapped, telling, humans, None, question_type)
    table, changed = recoded(scale)
    fitting: list[str] = []
    for column in judges:
        scorer = table.scorer(column)
        problem = scorer and misfit(table, scorer, scale, recoded=column in changed)
        if problem and not (all_scorers and fitting):
            raise InputError(f"{table.source}: {problem}")
        fitting += [] if problem else [column]
    return table, scale, fitting


def _harness_scale(table: Table, judge: str, humans: Sequence[str]) -> Scale | None:
    """The scale of the scorer on trial, if the humans used it too."""
    question = own_question([scorer for scorer in table.scorers if scorer.column == judge], "grade")
    with suppress(InputError):
        if question and all(question.scale.human_labels(table, column) is not None for column in humans):
            return replace(question.scale, inferred=True)
    return None


def as_levels(levels: Levels | None) -> list[object] | None:
    if levels is None:
        return None
    return list(levels.split(",")) if isinstance(levels, str) else as_list(levels)


def named_columns(table: Table, names: Names) -> list[str]:
    columns = [table.require(name) for name in as_list(names)]
    for column in columns:
        if columns.count(column) > 1:
            raise InputError(f"The column {quoted(column)} is given twice. Give it once.")
    return columns
