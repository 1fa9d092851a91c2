"""The models that graded an imported judge's labels, where a harness's log names them."""

from voirdire.data.store import Database
from voirdire.data.store.labels import Rater


def record_grader(database: Database, judge: Rater, model: str, *, is_self_graded: bool) -> None:
    """Records that `model` gave labels of `judge`: to its own responses, if `is_self_graded`."""
    query = "INSERT OR IGNORE INTO graders VALUES (?, ?, ?)"
    database.execute(query, [judge.number, model, is_self_graded])


def find_other_grader(
    database: Database,
    judge: Rater,
    model: str,
    *,
    is_self_graded: bool,
) -> str | None:
    """Returns a recorded grader of `judge` that is not `model`, if there is one.

    Logs in which each model grades itself, as it does by default in Inspect, share one procedure.
    """
    query = "SELECT model FROM graders WHERE rater = ? AND model != ? AND NOT (self_graded AND ?)"
    found = database.execute(query, [judge.number, model, is_self_graded]).fetchone()
    return str(found[0]) if found else None
