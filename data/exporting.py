"""A study as one table, a row per response."""

from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.annotator_columns import annotator_columns
from voirdire.data.base_weights import attach_base_weights
from voirdire.data.cells import UNSCORED, is_fraction
from voirdire.data.columns import as_series, cells_of, placed
from voirdire.data.design import BASE_WEIGHT_COLUMN, STRATUM_COLUMN, WAVE_COLUMN, WEIGHT_COLUMN
from voirdire.data.errors import InputError
from voirdire.data.rubric import Question
from voirdire.data.scale import MISSING, SKIP_MARK, SKIPPED, UNPARSED
from voirdire.data.shelved import Shelf, Shelved
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, collected, judgments, labels, responses
from voirdire.data.store.labels import Rater
from voirdire.data.table import Table
from voirdire.data.types import Bools

# The columns that carry the rest of what the study's verdict depends on.
METADATA_COLUMN, STATUS_COLUMN = "study_metadata", "sample_status"
UNRESOLVED_WEIGHT_COLUMN = f"{WEIGHT_COLUMN} (imported)"


def study_frame(database: Database, snapshot: Snapshot, shelf: Shelf | None = None) -> pd.DataFrame:
    """Every value is text or missing, except the weight, the probabilities and the seconds.

    With a shelf, long text waits on it for `write_table`.
    """
    stored = responses.read(database, [*responses.FIELDS, *responses.extra_names(database)], shelf=shelf)
    columns = {name: stored[name] for name in stored.columns if name == "id" or any(stored[name])}
    for name, column in collected.columns(database, shelf).items():
        imported = cells_of(columns[str(name)]).copy() if name in columns else np.full(len(stored), "", dtype=object)
        columns[str(name)] = as_series(placed(imported, column.index.to_numpy(), cells_of(column)))
    run_here = judgments.setups(database)
    for rater, answers in snapshot.answers.items():
        notes: dict[int, str] = {}
        for question in snapshot.settings.rubric.questions:
            given, remarks = answers[question.name], labels.remarks(database, rater, question)
            if (given != MISSING).any():
                # An unparsed "3" must not be read back as level 3, nor "2.5" as a score that needs cuts.
                shown = {row: _unparsed(question, text) for row, text in remarks.items() if given[row] == UNPARSED}
                cells = np.full(len(given), "", dtype=object)
                for label, word in (dict(enumerate(question.scale.levels)) | {SKIPPED: SKIP_MARK}).items():
                    cells[given == label] = word
                if rater in run_here:  # where an empty cell means that the row is yet to be judged
                    cells[given == UNPARSED] = UNSCORED
                    shown = {row: text for row, text in shown.items() if text.strip()}
                cells[list(shown)] = np.array(list(shown.values()), dtype=object)
                columns[f"{rater.name}:{question.name}"] = as_series(cells)
            if rater in run_here:
                columns |= _beside_labels(database, rater, question)
            notes |= remarks
        if notes and rater.role != "judge":
            columns[f"{rater.name}:note"] = pd.Series(notes)
        columns |= annotator_columns(snapshot, rater)
    frame = pd.DataFrame({name: _with_gaps(column, stored.index) for name, column in columns.items()}, copy=False)
    if design := snapshot.design:
        try:
            design = attach_base_weights(design, Table(frame, "the study"), _find_labelled_rows(snapshot))
        except InputError:
            # The audit refuses weights of unknown meaning, but the labels must still be exported.
            frame[UNRESOLVED_WEIGHT_COLUMN] = frame.get(WEIGHT_COLUMN)
        if design.base_weights is not None:
            frame[BASE_WEIGHT_COLUMN] = pd.Series(design.base_weights)
        frame[STRATUM_COLUMN] = as_series(np.array([each.name for each in design.strata], object)[design.stratum])
        frame[WEIGHT_COLUMN] = design.weights
        if len(design.waves) > 1 or WAVE_COLUMN in frame:
            frame[WAVE_COLUMN] = design.wave_numbers.astype(str).astype(object)
    for name in (STRATUM_COLUMN, WEIGHT_COLUMN):
        frame[name] = frame.pop(name) if name in frame else np.nan
    return frame


def _find_labelled_rows(snapshot: Snapshot) -> Bools:
    primary = snapshot.settings.rubric.primary_question.name
    is_labelled = np.zeros(len(snapshot.table), dtype=bool)
    for rater, answers in snapshot.answers.items():
        if rater.role != "judge":
            is_labelled |= answers[primary] != MISSING
    return is_labelled


def _with_gaps(column: pd.Series[Any], index: pd.Index[Any]) -> pd.Series[Any]:
    if isinstance(column.array, Shelved) or column.dtype == float:
        return column.reindex(index)
    texts = column.astype(object).reindex(index)
    return texts.where(texts != "")


def _unparsed(question: Question, text: str) -> str:
    return text if question.scale.position(text) is None and not is_fraction(text) else f"unparsed: {text}"


def _beside_labels(database: Database, rater: Rater, question: Question) -> dict[str, pd.Series[Any]]:
    """What a judge that was run here gave with its labels."""
    shares = judgments.probabilities(database, rater, question)
    columns = {judgments.probability_column(question, level): shares[level] for level in question.scale.levels}
    columns[f"{question.name}:answer"] = pd.Series(judgments.current(database, rater, question, "answer"))
    shortened = judgments.current(database, rater, question, "shortened")
    columns["item:shortened"] = pd.Series(dict.fromkeys(shortened, "yes"))
    return {f"{rater.name}:{name}": column for name, column in columns.items() if len(column)}
