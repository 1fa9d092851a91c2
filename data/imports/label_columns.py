"""Which of a table's columns hold whose labels for which question, and the loading of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voirdire.data.cells import distinct_texts, folded
from voirdire.data.errors import InputError, quoted
from voirdire.data.rubric import Question, Rubric
from voirdire.data.scale import MISSING, UNPARSED
from voirdire.data.store import Database, graders, judgments, labels
from voirdire.data.store.labels import Rater, Role
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints, Json

# By rater and question, what the earlier files of one import gave: the file, its rows and their labels.
Earlier = dict[tuple[int, str], list[tuple[str, Ints, Ints]]]


@dataclass(frozen=True)
class LabelColumn:
    column: str
    rater: str
    role: Role
    question: Question


def find_label_columns(
    table: Table, rubric: Rubric, wanted: Mapping[Role, Sequence[str]], name: str | None
) -> list[LabelColumn]:
    """`wanted` holds COL or QUESTION:COL. `name` is for all the columns of the first role that has any."""
    named_role = next((role for role, given in wanted.items() if given), None)
    if name is not None and named_role is None:
        raise InputError(f"--as {quoted(name)} names no column. Add --judge COL or --human COL.")
    found: list[LabelColumn] = []
    for role, given in wanted.items():
        for spec in given:
            column, rater, question = _parse(table, rubric, spec)
            rater = name if name is not None and role == named_role else rater
            for other in found:
                if folded(other.rater) == folded(rater) and other.question is question:
                    raise InputError(
                        f"{table.source}: {quoted(other.column)} and {quoted(column)} would both be "
                        f"{quoted(rater)}'s answer to {question.name}. Give each as QUESTION:COL, or name it once."
                    )
            found.append(LabelColumn(column, rater, role, question))
    return found


def _parse(table: Table, rubric: Rubric, spec: str) -> tuple[str, str, Question]:
    if column := table.find(spec):
        rater, colon, suffix = column.rpartition(":")
        if colon and (question := rubric.find(suffix)):  # NAME:QUESTION, as an export has it
            return column, rater, question
        if (question := rubric.find(column)) and question is not rubric.primary_question:
            raise InputError(
                f"{table.source}: the column {quoted(column)} has the name of a question that is not the primary "
                f"one. Say which it answers, as {question.name}:{column}, and name its rater with --as."
            )
        return column, column, rubric.primary_question
    prefix, colon, rest = spec.partition(":")
    if not colon:
        table.require(spec)
    question = rubric.question(prefix)
    column = table.require(rest)
    return column, column.removesuffix(f":{question.name}"), question


def has_stored_labels(database: Database, column: LabelColumn, rows: Ints) -> bool:
    """Whether the rater of `column` has answered its question on any of `rows`."""
    rater = labels.find_rater(database, column.rater)
    if rater is None:
        return False
    return bool((labels.latest(database, [rater], column.question)[rows] != MISSING).any())


@dataclass(frozen=True)
class _JudgeUpdate:
    """A judge's column beside the labels from earlier commands, with one entry per table row."""

    rater: Rater
    rows: Ints
    stored: Ints
    given: Ints
    is_blank: Bools


def _find_conflicts(database: Database, table: Table, column: LabelColumn, update: _JudgeUpdate) -> Bools:
    """Marks the rows which show that `column` is not from the run that gave the stored labels.

    A file may add responses, and retry those that were unparsed. It may not change a parsed label.
    """
    stored, given = update.stored, update.given
    if update.rater in judgments.setups(database):
        return np.asarray(~update.is_blank & (given != stored))
    conflicts: Bools = (stored >= 0) & (given >= 0) & (given != stored)
    failures = (stored >= 0) & (given < 0)
    if table.scorer(column.column) or not failures.any():  # a log and its retry come in any order
        return conflicts
    if not ((stored >= 0) & (given >= 0)).any():  # the complement of an earlier file
        failures &= ~update.is_blank
    was_retried = np.isin(update.rows, labels.find_ever_unparsed(database, update.rater, column.question))
    return conflicts | (failures & ~was_retried)


def _refuse_other_run(database: Database, table: Table, column: LabelColumn, update: _JudgeUpdate) -> None:
    conflicts = _find_conflicts(database, table, column, update)
    if conflicts.any():
        raise table.error(
            int(conflicts.argmax()),
            column.column,
            f"the study has a judge {quoted(update.rater.name)}, and this file differs from its labels "
            f"in {int(conflicts.sum()):,} of {len(conflicts):,} rows, such as this one. Two runs are "
            "never mixed: give --as NAME to keep both, or --replace to keep only this import's labels.",
        )


def _check_grader(database: Database, table: Table, column: LabelColumn, judge: Rater) -> None:
    """Refuses a log whose scorer has the name of a judge that another model graded."""
    scorer = table.scorer(column.column)
    if scorer is None or scorer.grader is None:
        return
    is_self_graded = table.find("model") is not None and set(table.column("model")) == {scorer.grader}
    other = graders.find_other_grader(database, judge, scorer.grader, is_self_graded=is_self_graded)
    # A name from `--as` is the user's statement that the logs are one judge.
    if other and column.rater == column.column:
        raise InputError(
            f"{table.source}: {quoted(judge.name)} is graded by {quoted(scorer.grader)} here, and by "
            f"{quoted(other)} in an earlier log. Import this log on its own, with --as NAME to keep "
            "both judges or --replace to keep only this one. Logs that are imported under one new "
            "--as NAME count as one judge, whatever their graders."
        )
    graders.record_grader(database, judge, scorer.grader, is_self_graded=is_self_graded)


def add_labels(database: Database, table: Table, rows: Ints, wanted: LabelColumn, earlier: Earlier) -> Json:
    """Stores a column. An empty cell never replaces a label, and a judge's label never changes."""
    rater, scale = labels.enrol(database, wanted.rater, wanted.role), wanted.question.scale
    codes, texts = distinct_texts(table.frame[wanted.column])
    if wanted.role == "judge":
        given = scale.judge_labels(table, wanted.column)
        blank = np.array([not text for text in texts], dtype=bool)[codes]
        stored = labels.latest(database, [rater], wanted.question)[rows]
        if table.scorer(wanted.column):
            keep = ~blank & ((given != UNPARSED) | (stored == MISSING))
        else:
            keep = (given != UNPARSED) | (stored == MISSING) | (~blank & (stored == UNPARSED))
        # What this import's own files stored is checked against each other below.
        own_rows = [each for _, each, _ in earlier.get((rater.number, wanted.question.name), [])]
        stored = np.where(np.isin(rows, np.concatenate([rows[:0], *own_rows])), MISSING, stored)
        update = _JudgeUpdate(rater, rows, stored, given, blank)
        _refuse_other_run(database, table, wanted, update)
        _check_grader(database, table, wanted, rater)
        if rater in judgments.setups(database):
            keep[:] = False
    else:
        given = scale.human_labels(table, wanted.column)
        keep = given != MISSING
    kept = np.flatnonzero(keep)
    kept = kept[np.unique(rows[kept], return_index=True)[1]]
    for source, their_rows, theirs in earlier.setdefault((rater.number, wanted.question.name), []):
        _, ours_at, theirs_at = np.intersect1d(rows[kept], their_rows, return_indices=True)
        if len(clashing := ours_at[given[kept[ours_at]] != theirs[theirs_at]]):
            raise table.error(
                int(kept[clashing[0]]),
                wanted.column,
                f"{source} gives the same response another label. If the files hold different responses, give "
                "them distinct ids, or their models with --from-name; if this one corrects that one, import it "
                "afterwards.",
            )
    binding = kept[given[kept] != UNPARSED] if table.scorer(wanted.column) else kept
    earlier[rater.number, wanted.question.name].append((table.source, rows[binding], given[binding]))
    notes = np.where(given[kept] == UNPARSED, np.array(texts, dtype=object)[codes[kept]], "").tolist()
    added, changed = labels.add(
        database, rater, wanted.question, rows[kept], given[kept], notes, Path(table.source).name
    )
    return {
        "name": rater.name,
        "role": rater.role,
        "question": wanted.question.name,
        "added": added,
        "changed": changed,
        "unparsed": int((given[kept] == UNPARSED).sum()),
    }
