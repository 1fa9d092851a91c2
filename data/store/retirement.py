"""Retires judges. A retired judge's labels stay in the file, and enter no estimate."""

import secrets

import numpy as np

from voirdire.data.cells import folded
from voirdire.data.probabilities import find_probability_columns
from voirdire.data.rubric import Rubric
from voirdire.data.scale import MISSING
from voirdire.data.store import Database, labels, responses
from voirdire.data.store.labels import Rater


def retire_judge(database: Database, rubric: Rubric, judge: Rater) -> None:
    """Hides `judge`, frees its name, and empties the columns of its imported probabilities."""
    database.execute(
        "UPDATE raters SET retired_name = name, name = ? WHERE rater = ?",
        [f"retired-{secrets.token_hex()}", judge.number],
    )
    # They are found by name, so the next judge of this name would otherwise inherit them.
    extra_names = responses.extra_names(database)
    for stem in (judge.name, *(f"{judge.name}:{each.name}" for each in rubric.questions)):
        for column in find_probability_columns(extra_names, stem):
            responses.clear_extra_column(database, column)


def replace_judge(database: Database, rubric: Rubric, judge: Rater) -> Rater:
    """Retires `judge`, and returns a judge with no labels that has its name and its sort order."""
    retire_judge(database, rubric, judge)
    successor = labels.enrol(database, judge.name, "judge")
    sort_key = "SELECT COALESCE(sort_key, rater) FROM raters WHERE rater = ?"
    query = f"UPDATE raters SET sort_key = ({sort_key}) WHERE rater = ?"
    database.execute(query, [judge.number, successor.number])
    return successor


def list_retired_judges(database: Database) -> list[Rater]:
    """Returns the retired judges, oldest first, under the names that they had."""
    query = "SELECT rater, retired_name FROM raters WHERE retired_name IS NOT NULL ORDER BY rater"
    return [Rater(number, name, "judge") for number, name in database.execute(query)]


def count_dropped_labels(
    database: Database,
    rubric: Rubric,
    retired: Rater,
    successor: Rater,
) -> int:
    """Counts the parsed labels of `retired` whose response and question `successor` lacks."""
    dropped_count = 0
    for question in rubric.questions:
        was_parsed = labels.latest(database, [retired], question) >= 0
        is_missing = labels.latest(database, [successor], question) == MISSING
        dropped_count += int((was_parsed & is_missing).sum())
    return dropped_count


def restore_identical_judge(database: Database, rubric: Rubric, judge: Rater) -> Rater | None:
    """Swaps the newly imported `judge` for a retired one with the same name and the same labels.

    The two are one judge, so it keeps the provenance that it had, whether late or not.

    Returns:
        The restored judge, or None if no retired judge is identical.
    """
    for retired in list_retired_judges(database):
        is_namesake = folded(retired.name) == folded(judge.name)
        if is_namesake and _has_same_labels(database, rubric, judge, retired):
            for table in ("labels", "graders", "raters"):
                database.execute(f"DELETE FROM {table} WHERE rater = ?", [judge.number])
            query = "UPDATE raters SET name = retired_name, retired_name = NULL WHERE rater = ?"
            database.execute(query, [retired.number])
            return retired
    return None


def _has_same_labels(database: Database, rubric: Rubric, first: Rater, second: Rater) -> bool:
    for question in rubric.questions:
        first_labels = labels.latest(database, [first], question)
        if not np.array_equal(first_labels, labels.latest(database, [second], question)):
            return False
    return True
