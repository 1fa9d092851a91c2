"""An annotator's answers to one item, and the storing of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from voirdire.data.rubric import Rubric
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.store import Database, labels
from voirdire.data.types import Ints


@dataclass(frozen=True)
class Answer:
    key: str
    labels: tuple[int, ...]
    """One for each question that was asked."""
    note: str
    place: str


def store_answers(
    database: Database,
    rubric: Rubric,
    rater: labels.Rater,
    questions: Sequence[str],
    answers: Sequence[Answer],
    rows: Ints,
    origin: str,
    revised: Collection[str],
) -> Counter[str]:
    """A cell emptied in a row that has other answers is taken back. An empty row changes no label.

    `revised` keys had been answered before. Under any other, a skip only means that the item was done elsewhere.
    """
    given = np.array([answer.labels for answer in answers], dtype=np.int8).reshape(len(answers), len(questions))
    only_a_note = (given == MISSING).all(axis=1)
    first_time = np.array([answer.key not in revised for answer in answers], dtype=bool)
    counts = Counter(added=0, changed=0)
    for column, name in zip(given.T, questions, strict=True):
        question = rubric.question(name)
        before = labels.latest(database, [rater], question)[rows]
        kept = np.flatnonzero(~(first_time & (column == SKIPPED) & (before >= 0)))
        notes = [answers[at].note if question is rubric.primary_question else "" for at in kept.tolist()]
        column = np.where(only_a_note, before, column)
        added, changed = labels.add(database, rater, question, rows[kept], column[kept], notes, origin)
        counts.update(added=added, changed=changed)
    return counts
