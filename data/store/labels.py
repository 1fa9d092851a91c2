"""Raters and their labels. Labels are only ever added, and the latest counts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from voirdire.data.cells import folded
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.rubric import Question, Rubric
from voirdire.data.scale import MISSING, UNPARSED
from voirdire.data.store import Database, bulk, responses
from voirdire.data.types import Ints

Role = Literal["judge", "human", "final"]
ROLE_WORDS = {"judge": "a judge", "human": "an annotator", "final": "an adjudicator"}

_OF = "FROM labels WHERE rater = ? AND question = (SELECT question FROM questions WHERE name = ?)"


@dataclass(frozen=True)
class Rater:
    number: int
    name: str
    role: Role


def raters(database: Database, role: Role | None = None) -> list[Rater]:
    """In the order in which they were loaded, without retired judges."""
    query = "SELECT rater, name, role FROM raters WHERE retired_name IS NULL ORDER BY COALESCE(sort_key, rater)"
    found = (Rater(*row) for row in database.execute(query))
    return [rater for rater in found if role in (None, rater.role)]


def find_rater(database: Database, name: str) -> Rater | None:
    """Returns the rater called `name`, whatever its case and spacing."""
    return next((each for each in raters(database) if folded(each.name) == folded(name)), None)


def enrol(database: Database, name: str, role: Role) -> Rater:
    """The rater of this name, whatever its case, added if new."""
    if not name.strip():
        raise InputError(f"The name of {ROLE_WORDS[role]} is empty. Give one.")
    if rater := find_rater(database, name):
        if rater.role != role:
            raise InputError(
                f"{quoted(rater.name)} is {ROLE_WORDS[rater.role]} in this study, and can't also be "
                f"{ROLE_WORDS[role]}. Use another name."
            )
        return rater
    added = database.execute("INSERT INTO raters (name, role) VALUES (?, ?) RETURNING rater", [name.strip(), role])
    return Rater(added.fetchone()[0], name.strip(), role)


def check_rubric(database: Database, rubric: Rubric, source: object) -> None:
    """Refuses a rubric under which the stored labels would mean something else."""
    current = {question.name: list(question.scale.levels) for question in rubric.questions}
    for name, stored in database.execute("SELECT name, levels FROM questions"):
        if current.get(name) != json.loads(stored):
            raise InputError(
                f"{source}: the question {quoted(name)} has labels on the levels {listed(json.loads(stored), 50)}, "
                "and the rubric no longer has it so. Put it back; for other levels, add a question with a new name."
            )


def latest(database: Database, among: Sequence[Rater], question: Question) -> Ints:
    """For each response, the last label from any of these raters. One's skip never hides another's label."""
    if len(among) > 1:
        return _latest_of_several(database, among, question)
    return _last(database, among[0], question)[1] if among else np.full(responses.count(database), MISSING, np.int8)


def _last(database: Database, rater: Rater, question: Question) -> tuple[Ints, Ints]:
    """For each response, the number of this rater's last label, and its level."""
    order, rows, given = bulk.integers(database, ("label", "response", "level"), _OF, [rater.number, question.name])
    last = np.zeros(responses.count(database), dtype=np.intp)
    np.maximum.at(last, rows, order)
    levels, counts = np.full(len(last), MISSING, dtype=np.int8), order == last[rows]
    levels[rows[counts]] = given[counts]
    return last, levels


def _latest_of_several(database: Database, among: Sequence[Rater], question: Question) -> Ints:
    # With MAX, SQLite takes the other columns from the row that has it.
    query = f"SELECT MAX(label), response, level {_OF} GROUP BY response"
    found = [row for rater in among for row in database.execute(query, [rater.number, question.name])]
    labels = np.full(responses.count(database), MISSING, dtype=np.int8)
    for _, row, level in sorted(found, key=lambda each: (each[2] >= 0, each[2] != MISSING, each[0])):
        labels[row] = level
    return labels


def find_ever_unparsed(database: Database, rater: Rater, question: Question) -> Ints:
    """Returns the responses on which any label of `rater`, the latest or an older one, is unparsed."""
    values = [rater.number, question.name, UNPARSED]
    return bulk.integers(database, ["response"], f"{_OF} AND level = ?", values)[0]


def remarks(database: Database, rater: Rater, question: Question) -> dict[int, str]:
    """By response, the note or unparsed answer that goes with the latest label."""
    who = [rater.number, question.name]
    noted = database.execute(f"SELECT label, response, remark {_OF} AND remark != '' ORDER BY label", who).fetchall()
    if not noted:
        return {}
    last, _ = _last(database, rater, question)
    return {row: remark for label, row, remark in noted if last[row] == label}


def add(
    database: Database, rater: Rater, question: Question, rows: Ints, labels: Ints, notes: Sequence[str], origin: str
) -> tuple[int, int]:
    """Stores the labels that differ from the latest ones. Returns how many were new, and how many changed."""
    before, noted = latest(database, [rater], question)[rows], remarks(database, rater, question)
    renoted = np.zeros(len(rows), dtype=bool)
    if noted or any(notes):
        renoted[:] = [note != noted.get(row, "") for row, note in zip(rows.tolist(), notes, strict=True)]
    differing = np.flatnonzero((labels != before) | renoted)
    if len(differing):
        new_notes = [notes[at] for at in differing.tolist()]
        append(database, rater, question, rows[differing], labels[differing], new_notes, origin)
    relabelled = labels != before
    return int((relabelled & (before == MISSING)).sum()), int((relabelled & (before != MISSING)).sum())


def append(
    database: Database, rater: Rater, question: Question, rows: Ints, labels: Ints, notes: Sequence[str], origin: str
) -> None:
    """Stores these labels without reading the earlier ones."""
    levels = json.dumps(question.scale.levels)
    database.execute("INSERT OR IGNORE INTO questions (name, levels) VALUES (?, ?)", [question.name, levels])
    (number,) = database.execute("SELECT question FROM questions WHERE name = ?", [question.name]).fetchone()
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    batch = database.execute("INSERT INTO batches (origin, stored_at) VALUES (?, ?)", [origin, now]).lastrowid
    bulk.insert(
        database,
        "labels (rater, question, batch, response, level, remark)",
        f"({rater.number}, {number}, {batch}, ?, ?, ?)",
        [rows.tolist(), labels.tolist(), notes],
    )
