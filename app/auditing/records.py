"""What an audit was made from, as far as the statistics don't hold it: the text and the user's other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from voirdire.data.cells import cell_text
from voirdire.data.columns import as_frame
from voirdire.data.design import DESIGN_COLUMNS
from voirdire.data.exporting import METADATA_COLUMN, STATUS_COLUMN
from voirdire.data.probabilities import stored_probabilities
from voirdire.data.ratings import Ratings
from voirdire.data.rubric import Question
from voirdire.data.scale import UNPARSED
from voirdire.data.shelved import Shelf, Shelved
from voirdire.data.snapshot import Opener, Snapshot
from voirdire.data.store import labels, responses
from voirdire.data.store.labels import Rater, Role
from voirdire.data.table import Table
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.progress import get_audit_step, has_imported_sample, progress

# What a table's one question is called.
QUESTION = "label"

Answers = Mapping[Rater, Mapping[str, Ints]]


class Records(Protocol):
    @property
    def answers(self) -> Answers:
        """Everybody's labels, by question."""

    @property
    def columns(self) -> Sequence[str]:
        """The names of the columns that hold neither ids, text, labels nor weights."""

    @property
    def unfit(self) -> Mapping[str, str]:
        """Those of `columns` that are known to be unfit for the search for bad slices, and why."""

    def status(self) -> Json | None:
        """Where the study stood, if it is one."""

    def read(self, names: Sequence[str], rows: Ints | None = None) -> pd.DataFrame:
        """Some of `columns`, `prompt` and `response`, for these rows or for all."""

    def containing(self, words: str) -> Bools:
        """The rows with these words in their id, prompt or response, whatever the case."""

    def remarks(self, rater: Rater, question: str, rows: Ints) -> dict[int, str]:
        """By row, an annotator's note or a judge's unparsed answer."""


class WholeStudy(Records, Protocol):
    """A study's own records, or those of its bundle."""

    @property
    def snapshot(self) -> Snapshot: ...

    def level_shares(self, question: Question, judge: str, rows: Ints) -> Floats | None:
        """A judge's probabilities, in the form that `data/probabilities.py` describes."""


@dataclass(frozen=True)
class StudyRecords:
    """Reads the study's file when asked. Responses that were added after the snapshot are left out."""

    snapshot: Snapshot
    open: Opener
    path: Path
    _remarks: dict[tuple[Rater, str], dict[int, str]] = field(default_factory=dict)
    _last_search: dict[str, Bools] = field(default_factory=dict)

    @property
    def answers(self) -> Answers:
        return self.snapshot.answers

    @cached_property
    def columns(self) -> list[str]:
        with self.open() as (database, _):
            own = [name for name in ("prompt_id", "run") if responses.is_given(database, name)]
            extras = responses.extra_names(database)
        return [name for name in extras if name not in DESIGN_COLUMNS] + own

    @property
    def unfit(self) -> Mapping[str, str]:
        return {}

    def status(self) -> Json:
        status = progress(self.snapshot, self.path)
        if status["next"] == get_audit_step(self.path) and has_imported_sample(self.snapshot):
            from voirdire.steps.imported_samples import find_coverage_step  # which imports this module

            status["next"] = find_coverage_step(self) or status["next"]
        return status

    def read(self, names: Sequence[str], rows: Ints | None = None) -> pd.DataFrame:
        with self.open() as (database, _):
            return responses.read(database, names, rows, Shelf() if rows is None else None).head(
                len(self.snapshot.table)
            )

    def containing(self, words: str) -> Bools:
        # A search reads all the text, and the dashboard asks for it again at every click.
        if (found := self._last_search.get(words)) is None:
            with self.open() as (database, _):
                found = np.isin(np.arange(len(self.snapshot.table)), responses.containing(database, words))
            self._last_search.clear()
            self._last_search[words] = found
        return found

    def remarks(self, rater: Rater, question: str, rows: Ints) -> dict[int, str]:
        # A judge has a label for every response, so its remarks are read only if these rows have any.
        if rater.role == "judge" and not (self.answers[rater][question][rows] == UNPARSED).any():
            return {}
        if (rater, question) not in self._remarks:
            with self.open() as (database, settings):
                self._remarks[rater, question] = labels.remarks(database, rater, settings.rubric.question(question))
        return self._remarks[rater, question]

    def level_shares(self, question: Question, judge: str, rows: Ints) -> Floats | None:
        with self.open() as (database, _):
            return stored_probabilities(database, question, judge, rows)


@dataclass(frozen=True)
class TableRecords:
    frame: pd.DataFrame
    answers: Answers
    fields: Mapping[str, str | None]
    """The columns of the id, the prompt and the response."""
    columns: Sequence[str]

    @classmethod
    def of(
        cls, table: Table, ratings: Ratings, final: str | None, texts: Mapping[str, str | None], taken: list[str | None]
    ) -> TableRecords:
        """`texts` are the columns of the prompt and the response, and `taken` any others that have a part."""
        finals = {} if ratings.final is None else {str(final): ratings.final}
        roles: dict[Role, dict[str, Ints]] = {"judge": ratings.judges, "human": ratings.humans, "final": finals}
        answers = {Rater(0, name, role): {QUESTION: given} for role in roles for name, given in roles[role].items()}
        fields = {"id": table.find("id"), **texts}
        used = {*fields, *map(str, [*fields.values(), *taken]), *(rater.name for rater in answers), *DESIGN_COLUMNS}
        used |= {METADATA_COLUMN, STATUS_COLUMN} if table.find(METADATA_COLUMN) else set()
        # A frame of its own, so that later changes to the user's can't move the rows.
        frame = table.frame.copy(deep=False).set_axis([str(name) for name in table.frame.columns], axis="columns")
        columns = [name for name in frame.columns.drop_duplicates(keep=False) if name not in used]
        return cls(frame, answers, {name: None if at is None else str(at) for name, at in fields.items()}, columns)

    @property
    def unfit(self) -> Mapping[str, str]:
        return {}

    def status(self) -> None:
        return None

    def _texts(self, column: str | None, rows: Ints | None = None) -> list[str]:
        if column is None:
            return [""] * len(self.frame if rows is None else rows)
        cells = self.frame[column]
        return [cell_text(cell) for cell in (cells if rows is None else cells.iloc[rows]).tolist()]

    def read(self, names: Sequence[str], rows: Ints | None = None) -> pd.DataFrame:
        def texts(column: str | None) -> object:
            cells = self.frame[column].array if column and rows is None else None
            return cells if isinstance(cells, Shelved) else self._texts(column, rows)

        return as_frame({name: texts(self.fields.get(name, name)) for name in names}, rows)

    def containing(self, words: str) -> Bools:
        wanted, found = words.casefold(), np.zeros(len(self.frame), dtype=bool)
        for column in filter(None, self.fields.values()):
            found |= np.fromiter((wanted in cell_text(cell).casefold() for cell in self.frame[column]), bool)
        return found

    def remarks(self, rater: Rater, question: str, rows: Ints) -> dict[int, str]:
        unparsed = rows[self.answers[rater][question][rows] == UNPARSED]
        return dict(zip(unparsed.tolist(), self._texts(rater.name, unparsed), strict=True))
