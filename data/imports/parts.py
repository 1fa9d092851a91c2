"""One of a command's tables, with what each of its columns is for."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from voirdire.data.cells import distinct_texts, header_key
from voirdire.data.columns import cells_of
from voirdire.data.design import STRATUM_COLUMN
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.imports.merging import response_ids
from voirdire.data.imports.recoding import Recoding
from voirdire.data.scale import Scale
from voirdire.data.store.labels import Role
from voirdire.data.store.responses import FIELDS, TEXT
from voirdire.data.table import Table

Wanted = Mapping[Role, Sequence[str]]

MAX_STRATA = 5000


@dataclass(frozen=True)
class Part:
    table: Table
    fields: Mapping[str, str]
    """The column of each field of a response that it has."""
    labels: Wanted
    """Its label columns, each as COL or QUESTION:COL."""
    lacks: Sequence[str] = ()
    """The columns that the user named and it does not have."""
    ratings_from: Mapping[str, str] = field(default_factory=dict)
    """For each column that was made from a long table, the column that its labels stood in."""
    had_no_ids: bool = False
    """Whether its id column holds generated ids."""

    @cached_property
    def ids(self) -> list[str]:
        return response_ids(self.table, self.fields)

    @property
    def only_human_labels(self) -> bool:
        return not self.table.harness and not self.labels["judge"] and any(self.labels.values())

    @property
    def has_generated_ids(self) -> bool:
        return self.had_no_ids or "id" not in self.fields

    @property
    def is_anonymous(self) -> bool:
        """Whether nothing but their labels and other columns tells its rows apart."""
        return not self.fields.keys() & {"id", "prompt_id", *TEXT}

    def texts(self, name: str) -> list[str]:
        return [text.strip() for text in cells_of(self.table.frame[self.fields[name]])]

    def label_columns(self, role: Role) -> list[str]:
        return [str(column_of(self.table, spec)) for spec in self.labels[role]]

    def label_names(self, role: Role) -> list[str]:
        """What the user calls each: all the annotators of a long table go by its one column of labels."""
        return [self.name_of(column, role) for column in self.label_columns(role)]

    def name_of(self, column: str, role: Role) -> str:
        return column if role == "judge" else self.ratings_from.get(column, column)

    def recoded(self, column: str, recoding: Recoding, scale: Scale | None, role: Role) -> Table:
        return recoding.applied(self.table, column, self.name_of(column, role), scale, judge=role == "judge")

    def with_field(self, name: str, cells: object) -> Part:
        column = self.fields.get(name, name)
        if (name not in self.fields and self.table.find(name)) or [*self.fields.values()].count(column) > 1:
            column = f"({name})"  # the column of that name has another use
        return replace(self, table=self.table.with_column(column, cells), fields={**self.fields, name: column})

    def with_ids(self, ids: Sequence[str]) -> Part:
        """Returns it with an id column of `ids`, remembering whether they were generated."""
        return replace(self.with_field("id", list(ids)), had_no_ids=self.has_generated_ids)

    def noting(self, *notes: str) -> Part:
        return replace(self, table=self.table.noting(*notes)) if notes else self


def check_strata(table: Table) -> None:
    """The intervals take time and memory for each stratum."""
    column = table.find(STRATUM_COLUMN)
    if column and (strata := len(set(distinct_texts(table.frame[column])[1]) - {""})) > MAX_STRATA:
        raise InputError(
            f"{table.source}: {quoted(column)} names {strata:,} strata, and the limit is {MAX_STRATA:,}. "
            "Merge some, or drop the column and keep the weights."
        )


def column_of(table: Table, spec: str) -> str | None:
    """The column that COL or QUESTION:COL names."""
    return table.find(spec) or (table.find(spec.partition(":")[2]) if ":" in spec else None)


def expected_columns(wanted: Wanted, named: Mapping[str, str], *more: str | None) -> list[str]:
    for name in named.keys() - set(FIELDS):
        raise InputError(f"{quoted(name)} is not a field of a response. {choices(name, FIELDS)}")
    specs = [spec for given in wanted.values() for spec in given]
    columns = (spec.partition(":")[2] or spec for spec in specs)
    return [*FIELDS, *named.values(), *specs, *columns, *filter(None, more)]


def part_of(table: Table, wanted: Wanted, named: Mapping[str, str]) -> Part:
    """A field's column is the one that the user named, else one of its name that has no other use."""
    columns = {spec: column_of(table, spec) for given in wanted.values() for spec in given}
    lacks = [spec for spec, column in columns.items() if column is None]
    fields, unused = {}, {name for name, column in named.items() if not column}
    for name, given in named.items():
        if given and (column := table.find(given)):
            fields[name] = column
        elif given and not table.harness:
            lacks.append(given)
            if name not in TEXT:
                table.require(given)
    for name in FIELDS:
        if name not in {*fields, *unused} and (column := table.find(name)):
            fields |= {} if column in {*fields.values(), *columns.values()} else {name: column}
    labels = {role: [spec for spec in given if columns[spec]] for role, given in wanted.items()}
    return Part(table, fields, labels, lacks)


def check_named_columns(parts: Sequence[Part], elsewhere: Collection[str] = ()) -> None:
    """A file may lack a column that another has for the same responses. Otherwise its header is likely misspelt."""
    for part in parts:
        for name in part.lacks:
            others = [each for each in parts if column_of(each.table, name)]
            logged = part.table.harness or all(each.table.harness for each in others)
            own = set(part.ids) if others else set()
            if header_key(name) in elsewhere or (others and logged) or any(own.intersection(e.ids) for e in others):
                continue
            column = name.partition(":")[2] or name
            known = [*part.table.frame.columns, *dict.fromkeys(part.ratings_from.values())]
            raise InputError(f"{part.table.source} has no column {quoted(column)}. {choices(column, known)}")
