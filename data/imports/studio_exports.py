"""Imports a Label Studio export: its tasks as responses, and each account's annotations as an annotator's labels."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from voirdire.data.cells import cell_text, folded, header_key
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.readers.label_studio import SCALES, Annotation, Task, read_export, standing
from voirdire.data.readers.source import Source
from voirdire.data.rubric import Question, Rubric
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.store import Database, labels, packets, practice, responses, submissions
from voirdire.data.store.labels import Role
from voirdire.data.table import Table
from voirdire.data.types import Ints, Json

NUMBERED = re.compile(r"account \d+")


@dataclass(frozen=True)
class Export:
    table: Table
    """The tasks' data, with a row for each distinct one, numbered by its first task."""
    annotations: list[dict[tuple[str, Role], list[Annotation]]]
    """For each row, by name and role."""
    questions: dict[str, Question]
    """By control."""
    other_columns: list[str]
    """Those of the `--human` and `--final` options that name no control."""
    unused: list[str]
    """The controls that answer no question."""
    named: bool
    """Whether the user named the accounts."""

    @classmethod
    def read(
        cls,
        database: Database,
        rubric: Rubric,
        source: Source,
        humans: Sequence[str],
        finals: Sequence[str] = (),
        name: str | None = None,
    ) -> Export:
        """`name` is for a lone account, or else takes the place of the word "account" before each number."""
        tasks = read_export(source)
        every = [each for task in tasks for each in task.annotations]
        controls = list(dict.fromkeys(at for each in every if not each.was_cancelled for at in each.values(*SCALES)))
        questions, other_columns = _questions(rubric, controls, [*humans, *finals], source.path)
        role: Role = "final" if set(finals) - set(other_columns) else "human"
        if role == "final" and set(humans) - set(other_columns):
            raise InputError(f"{source.path} holds either annotators' labels or final ones. Give --human or --final.")
        accounts = {each.account for each in every}
        names = {each: f"{name or 'account'} {each}" if isinstance(each, int) else str(each) for each in accounts}
        names |= dict.fromkeys(accounts, name) if name and len(accounts) == 1 else {}
        ours = _our_tasks(database, tasks, source.path)
        rows: dict[str, tuple[int, dict[str, str], dict[tuple[str, Role], list[Annotation]]]] = {}
        for number, task in enumerate(tasks, 1):
            owner, response_id = ours.get(number, (None, ""))
            data = {"id": response_id} if owner else {field.strip(): cell_text(v) for field, v in task.data.items()}
            by_name = rows.setdefault(json.dumps(data, sort_keys=True), (number, data, defaultdict(list)))[2]
            for annotation in task.annotations:
                if owner is None and annotation.account is None:
                    raise InputError(f"{source.path}, task {number}: an annotation has no completed_by. Export again.")
                by_name[(owner.name, owner.role) if owner else (names[annotation.account], role)].append(annotation)
        numbers, data_rows, annotations = zip(*rows.values(), strict=True)
        frame = pd.DataFrame(list(data_rows), index=list(numbers), dtype=object)
        table = Table(frame.where(frame.notna(), ""), str(source.path))
        unused = [control for control in controls if control not in questions]
        return cls(table, list(annotations), questions, other_columns, unused, name is not None)

    def add_labels(self, database: Database, rubric: Rubric, rows: Ints) -> list[Json]:
        gathered: dict[tuple[str, Role], dict[int, list[Annotation]]] = defaultdict(lambda: defaultdict(list))
        place = dict(zip(rows.tolist(), range(len(rows)), strict=True))
        for row, by_name in zip(rows.tolist(), self.annotations, strict=True):
            for who, annotations in by_name.items():
                gathered[who][row] += annotations
        loaded = []
        known = {rater: submissions.latest(database, rater) for rater in labels.raters(database)}
        for (name, role), by_row in gathered.items():
            rater = self._rater(database, name, role, by_row, known)
            stored = known.get(rater, {})
            chosen = {row: standing(annotations) for row, annotations in by_row.items()}
            chosen = {row: each for row, each in chosen.items() if not each.timing.precedes(stored.get(row))}
            own_rows = np.array(list(chosen), dtype=np.intp)
            # An annotation that was stored before must not undo a correction made since.
            seen = np.array(
                [bool(each.timing.annotation) and each.timing == stored.get(row) for row, each in chosen.items()], bool
            )
            submissions.add(database, rater, ((row, each.timing) for row, each in chosen.items()))
            for control, question in (self.questions or {"": rubric.primary_question}).items():
                given = np.array(
                    [self._label(each, control, question, place[row]) for row, each in chosen.items()], int
                )
                settled = (labels.latest(database, [rater], question)[own_rows] >= 0) & (seen | (given == SKIPPED))
                kept = np.flatnonzero((given != MISSING) & ~settled)
                notes = [each.note * (question is rubric.primary_question) for each in chosen.values()]
                arguments = own_rows[kept], given[kept], [notes[at] for at in kept.tolist()]
                added, changed = labels.add(database, rater, question, *arguments, Path(self.table.source).name)
                counts = {"added": added, "changed": changed, "unparsed": 0}
                loaded.append({"name": rater.name, "role": rater.role, "question": question.name, **counts})
        return loaded

    def _rater(
        self,
        database: Database,
        name: str,
        role: Role,
        by_row: Mapping[int, list[Annotation]],
        known: Mapping[labels.Rater, Mapping[int, submissions.Timing]],
    ) -> labels.Rater:
        """One account can be exported by number and by email, and every server has an account 1."""
        ours = {(row, each.timing.annotation) for row, annotations in by_row.items() for each in annotations}
        numbered = not self.named and NUMBERED.fullmatch(name)
        namesake = None
        for rater, timings in known.items():
            theirs = {(row, each.annotation) for row, each in timings.items() if each.annotation and row in by_row}
            if folded(rater.name) == folded(name):
                if theirs & ours:
                    return rater
                namesake = rater if theirs else None
            elif theirs & ours and not self.named and bool(numbered) != bool(NUMBERED.fullmatch(rater.name)):
                return rater
        if numbered and namesake:
            raise InputError(
                f"{self.table.source}: {quoted(name)} already has other annotations of these responses, and a number "
                "does not say whether it is the same person. Name this file's account with --as NAME."
            )
        return labels.enrol(database, name, role)

    def _label(self, annotation: Annotation, control: str, question: Question, at: int) -> int:
        if annotation.is_skip:
            return SKIPPED
        values, place = annotation.values(*SCALES).get(control, []), f"{self.table.place(at)}, {quoted(control)}"
        if len(values) > 1:
            raise InputError(f"{place}: one annotation has several answers, {listed(values)}. Leave it one.")
        return question.scale.require(values[0], f"{place}: the answer") if values else MISSING


def _our_tasks(database: Database, tasks: Sequence[Task], path: Path) -> dict[int, tuple[labels.Rater, str]]:
    """By task, the owner and the response's id of those that this study handed out."""
    keys = {
        key: (packet.rater, response_id)
        for packet in packets.load(database)
        for key, response_id in zip(packet.keys, responses.read(database, ["id"], packet.rows)["id"], strict=True)
    }
    practised = practice.keys(database)
    accounts: dict[labels.Rater, set[object]] = defaultdict(set)
    ours = {}
    for number, task in enumerate(tasks, 1):
        if (key := str(task.data.get("key"))) in practised:
            raise InputError(f"{path} is an export of a practice round, which stays out of the study's labels.")
        if key in keys:
            ours[number] = rater, _ = keys[key]
            accounts[rater].update(each.account for each in task.annotations)
            if len(accounts[rater]) > 1:
                raise InputError(
                    f"{path}, task {number}: more than one account has labelled in {rater.name}'s project. "
                    "Collect it with voirdire pull, which can tell them apart."
                )
    return ours


def _questions(
    rubric: Rubric, controls: Sequence[str], humans: Sequence[str], path: Path
) -> tuple[dict[str, Question], list[str]]:
    """A control answers the question of its name, or the one that `--human QUESTION:CONTROL` gives."""
    named = {header_key(control): control for control in controls}
    questions, other_columns = {}, []
    for spec in humans:
        question, _, name = ("", "", spec) if header_key(spec) in named else spec.partition(":")
        if control := named.get(header_key(name)):
            questions[control] = rubric.question(question) if question else rubric.primary_question
        else:
            other_columns.append(spec)
    for control in controls:
        if control not in questions and (found := rubric.find(control)) and found not in questions.values():
            questions[control] = found
    if not questions and len(controls) == 1:
        questions[controls[0]] = rubric.primary_question
    if (
        unused := [each for each in controls if each not in questions]
    ) and rubric.primary_question not in questions.values():
        raise InputError(
            f"{path}: none of the controls {listed(controls)} has the primary question's name. Say which answers it, "
            f"as --human {rubric.primary_question.name}:{unused[0]}."
        )
    if len({question.name for question in questions.values()}) < len(questions):
        raise InputError(
            f"{path}: two of {listed(questions)} would answer one question. Give each as QUESTION:CONTROL."
        )
    return questions, other_columns
