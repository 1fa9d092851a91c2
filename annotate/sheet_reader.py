"""Reads a returned sheet, finished or not, and matches its rows to the assignments by their keys."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from voirdire.annotate.answers import Answer
from voirdire.annotate.items import LABELS_COLUMN, Item, get_displayed_scale
from voirdire.data.cells import folded, header_key
from voirdire.data.errors import InputError, quoted
from voirdire.data.readers import read_table
from voirdire.data.rubric import RESERVED, Rubric
from voirdire.data.scale import MISSING, SKIP_MARKS, SKIPPED
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints

SKIP_WORDS = SKIP_MARKS | {"yes", "y", "x", "true", "1"}
NO_SKIP_WORDS = frozenset({"", "no", "n", "false", "0"})
# Enough of a text to tell items apart, counted after its punctuation and spaces are removed.
FINGERPRINT_LENGTH = 200


@dataclass(frozen=True)
class Sheet:
    """A returned sheet.

    Attributes:
        path: its file.
        row_numbers: by key, the number that a spreadsheet shows beside the row.
        questions: those that have a column.
        answers: one for each row in which the annotator entered something.
    """

    path: Path
    row_numbers: dict[str, int]
    questions: list[str]
    answers: list[Answer]

    def locate(self, keys: Sequence[str]) -> str:
        """Return the file and the rows of `keys`, for a message."""
        numbers = ", ".join(str(self.row_numbers[key]) for key in keys)
        return f"{self.path}, {'row' if len(keys) == 1 else 'rows'} {numbers}"


def read_sheet(
    path: Path,
    rubric: Rubric,
    texts: Mapping[str, tuple[str, str]],
    encoding: str = "utf-8",
    dropped_questions: Collection[str] = (),
) -> Sheet:
    """Read a sheet, or raise InputError if any answer in it would be lost or misread.

    Args:
        path: an .xlsx, .csv or .tsv file.
        rubric: the study's rubric.
        texts: by key, the stored prompt and response.
        encoding: that of a CSV file.
        dropped_questions: the names of questions that were handed out and are not in `rubric`.
    """
    table = read_table(path, ["key", *(question.name for question in rubric.questions)], encoding)
    table.require(rubric.primary_question.name)
    questions = [question for question in rubric.questions if table.find(question.name)]
    if absent := [question.name for question in rubric.questions if question not in questions]:
        known = {
            *RESERVED,
            header_key(LABELS_COLUMN),
            *(header_key(question.name) for question in questions),
        }
        for column in table.frame.columns:
            if re.sub(r"_\(part_\d+\)$", "", header_key(column)) not in known and any(table.frame[column]):
                raise InputError(
                    f"{path} has no column {quoted(absent[0])}, and {quoted(column)} is not a question. "
                    "Put the header back, or remove that column."
                )
    for name in dropped_questions:
        if table.find(name) and any(cell.strip() for cell in table.column(name)):
            raise InputError(
                f"{path} has answers to {quoted(name)}, which is no longer in the rubric. Put the "
                "question back in study.yaml, or delete that column to discard its answers."
            )
    columns = [get_displayed_scale(question).human_labels(table, question.name) for question in questions]
    labels: Ints = np.array(columns).T
    # A skip stands for the questions left open, so it never takes away an answer.
    labels[_skips(table)[:, None] & (labels == MISSING)] = SKIPPED
    notes = table.column("note").tolist() if table.find("note") else [""] * len(table)
    keys = [folded(key) for key in table.column("key")]

    answers = []
    for at, key in enumerate(keys):
        entered = bool((labels[at] != MISSING).any())
        if key not in texts and (key or entered):
            problem = f"{quoted(key)} is not a key of this study. Restore the cell, or pull into the sheet's study."
            raise table.error(at, "key", problem)
        if key and (entered or notes[at].strip()):
            answers.append(Answer(key, tuple(labels[at].tolist()), notes[at].strip(), table.place(at)))
    _check_alignment(table, keys, texts)
    row_numbers = {key: int(number) for key, number in zip(keys, table.frame.index, strict=True) if key}
    return Sheet(path, row_numbers, [question.name for question in questions], answers)


def _skips(table: Table) -> Bools:
    words = [folded(text) for text in table.column("skip")] if table.find("skip") else [""] * len(table)
    for at, word in enumerate(words):
        if word not in SKIP_WORDS and word not in NO_SKIP_WORDS:
            raise table.error(at, "skip", f"{quoted(word)} is unclear. Write 'yes', or leave the cell empty.")
    return np.array([word in SKIP_WORDS for word in words])


def _check_alignment(table: Table, keys: list[str], texts: Mapping[str, tuple[str, str]]) -> None:
    """Refuse a row that shows another key's item, as sorting only some columns leaves it."""
    if table.find("prompt") is None or table.find("response") is None:
        return
    expected = {key: _list_fingerprints(*texts[key]) for key in keys if key}
    known_fingerprints = set().union(*expected.values()) - {("", "")}
    rows = zip(keys, table.column("prompt"), table.column("response"), strict=True)
    for index, (key, prompt, response) in enumerate(rows):
        shown = (_get_fingerprint(prompt), _get_fingerprint(response))
        if key and shown not in expected[key] and shown in known_fingerprints:
            raise InputError(
                f"{table.place(index)}: the key {quoted(key)} stands beside another item's "
                "response. Some columns were sorted without the rest. Undo that, or put each key "
                "back beside its response."
            )


def _list_fingerprints(prompt: str, response: str) -> set[tuple[str, str]]:
    """Sheets written by 0.3.0 show some conversations as stored, and others as rendered."""
    item = Item.of("", prompt, response)
    prompts = map(_get_fingerprint, (prompt, item.prompt))
    responses = map(_get_fingerprint, (response, item.response))
    return set(product(prompts, responses))


def _get_fingerprint(text: str) -> str:
    return re.sub(r"\W", "", text[: 10 * FINGERPRINT_LENGTH])[:FINGERPRINT_LENGTH]
