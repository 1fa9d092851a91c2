"""Decides which judges came after the human labels, and so may have been tuned on them.

Batches are numbered in the order in which they were stored. A *cutoff* is the last batch that
existed before a prompt, a model's weights or an imported label did. A response is *exposed* to a
judge if its first human label is in a batch up to that judge's cutoff. An import stores its judges
before its annotators, so a file that holds both exposes nothing.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import itemgetter

import numpy as np

from voirdire.data.rubric import Rubric
from voirdire.data.store import Database, bulk, judgments, labels, responses, wordings
from voirdire.data.store.judgments import Setup
from voirdire.data.store.labels import Rater
from voirdire.data.types import Bools, Ints, Json

BEFORE_ALL_BATCHES = 0
_NEVER = np.iinfo(np.intp).max


@dataclass(frozen=True)
class SetupCutoffs:
    """The cutoffs of a judge that voirdire runs."""

    prompt: int
    weights: int


def find_late_judges(database: Database, sampled_rows: Ints | None) -> frozenset[str]:
    """Returns the names of the judges that may have been tuned on the audited human labels.

    Args:
        database: the study.
        sampled_rows: the responses whose labels the audit uses, or None for all of them.
    """
    first_batches = _find_first_human_batches(database, sampled_rows)
    if not (first_batches != _NEVER).any():
        return frozenset()
    judges = labels.raters(database, "judge")
    return frozenset(judge.name for judge in judges if _is_late(database, judge, first_batches))


def count_earlier_responses(database: Database) -> int:
    """Returns how many responses the judges had met when the last labelled response got its label.

    Responses are numbered in their order of arrival, so the others came after the human labels.
    If the stored labels do not show that, it returns the number of all responses.
    """
    first_batches = _find_first_human_batches(database, None)
    labelled_rows = np.flatnonzero(first_batches != _NEVER)
    if not len(labelled_rows) or labelled_rows[-1] == len(first_batches) - 1:
        return len(first_batches)
    last_labelled_row = int(labelled_rows[-1])
    judges = "SELECT rater FROM raters WHERE role = 'judge'"
    query = f"SELECT MAX(response) FROM labels WHERE batch <= ? AND +rater IN ({judges})"
    (last_judged_row,) = database.execute(query, [int(first_batches[last_labelled_row])]).fetchone()
    if last_judged_row is None:
        return len(first_batches)
    return max(int(last_judged_row), last_labelled_row) + 1


def declare_independent(database: Database, judge: Rater) -> None:
    """Records that `judge`, as it is now, was not tuned on the human labels."""
    database.execute(
        "INSERT INTO independence_declarations VALUES (?, ?, ?) ON CONFLICT (rater) DO UPDATE "
        "SET batch = excluded.batch, declared_at = excluded.declared_at "
        "WHERE excluded.batch > batch",
        [judge.number, get_last_batch(database), datetime.now(UTC).isoformat(timespec="seconds")],
    )


def retract_independence(database: Database, judge: Rater) -> None:
    """Undoes `declare_independent` for `judge`."""
    database.execute("DELETE FROM independence_declarations WHERE rater = ?", [judge.number])


def find_independent_judges(database: Database) -> frozenset[str]:
    """Returns the names of the judges that the user has declared independent."""
    judges = labels.raters(database, "judge")
    return frozenset(each.name for each in judges if _get_declared_batch(database, each) >= 0)


def inherit_exposures(database: Database, judge: Rater, rows: Ints) -> None:
    """Records that `rows` were exposed to `judge` in the study that it was exported from."""
    values = f"({judge.number}, {get_last_batch(database)}, ?)"
    table = "inherited_exposures (rater, batch, response)"
    bulk.insert(database, table, values, [rows.tolist()], "ON CONFLICT DO NOTHING")


def get_last_batch(database: Database) -> int:
    """Returns the cutoff of anything that comes into existence now."""
    return int(database.execute("SELECT COALESCE(MAX(batch), 0) FROM batches").fetchone()[0])


def find_time_cutoff(database: Database, modified_at: datetime) -> int:
    """Returns the cutoff of a file that last changed at `modified_at`."""
    query = "SELECT COALESCE(MAX(batch), 0) FROM batches WHERE julianday(stored_at) <= julianday(?)"
    return int(database.execute(query, [modified_at.isoformat()]).fetchone()[0])


@contextmanager
def record_rubric_cutoffs(database: Database, rubric: Rubric) -> Iterator[None]:
    """Records that the wording of `rubric` predates any labels that the block stores."""
    cutoff = get_last_batch(database)
    yield
    if database.in_transaction and get_last_batch(database) > cutoff:
        descriptions = (wordings.describe_wording(rubric, each) for each in rubric.questions)
        values = [(json.dumps(description), cutoff) for description in descriptions]
        database.executemany("INSERT OR IGNORE INTO wording_cutoffs VALUES (?, ?)", values)


def find_rubric_cutoff(database: Database, rubric: Rubric, questions: Iterable[str]) -> int:
    """Returns the cutoff of the prompt that `rubric` makes for the `questions` of these names."""
    query = "SELECT wording, cutoff FROM wording_cutoffs ORDER BY cutoff DESC"
    stored = database.execute(query)
    cutoffs: dict[str, int] = {_get_prompt_key(json.loads(text)): batch for text, batch in stored}
    descriptions = (wordings.describe_wording(rubric, rubric.question(name)) for name in questions)
    keys = map(_get_prompt_key, descriptions)
    return max(cutoffs.get(key, get_last_batch(database)) for key in keys)


def _get_prompt_key(wording: Json) -> str:
    """Serialises the parts of a question's `wording` that reach a judge."""
    get_text = itemgetter("name", "description", "examples")
    levels = [[value, *get_text(level)] for value, level in wording["levels"].items()]
    return json.dumps([wording["instructions"], wording["text"], wording["depends_on"], levels])


def record_setup_cutoffs(database: Database, judge: Rater, setup: Setup, own: SetupCutoffs) -> None:
    """Stores the cutoffs of the newly enrolled `judge`.

    Args:
        database: the study.
        judge: a judge that voirdire runs.
        setup: its setup. An earlier judge with the same prompt hash or the same hash of weights,
            retired or not, shows that these are at least as old as that judge's.
        own: the cutoffs that its files and its rubric show.
    """
    prompt_cutoff, weights_cutoff = own.prompt, own.weights
    query = "SELECT rater, prompt_hash, revision FROM judge_setups WHERE rater != ?"
    for number, prompt_hash, revision in database.execute(query, [judge.number]).fetchall():
        earlier = _load_setup_cutoffs(database, number)
        if prompt_hash == setup.prompt_hash:
            prompt_cutoff = min(prompt_cutoff, earlier.prompt)
        if revision == setup.revision:
            weights_cutoff = min(weights_cutoff, earlier.weights)
    values = [judge.number, prompt_cutoff, weights_cutoff]
    database.execute("INSERT INTO setup_cutoffs VALUES (?, ?, ?)", values)


def _load_setup_cutoffs(database: Database, rater_number: int) -> SetupCutoffs:
    query = "SELECT prompt_cutoff, weights_cutoff FROM setup_cutoffs WHERE rater = ?"
    stored = database.execute(query, [rater_number]).fetchone() or (None, None)
    first_run = _find_batch(database, rater_number, "MIN") - 1
    return SetupCutoffs(*(first_run if cutoff is None else cutoff for cutoff in stored))


def _find_batch(database: Database, rater_number: int, aggregate: str) -> int:
    """Returns a rater's first (`MIN`) or last (`MAX`) batch, with one index lookup per question."""
    own_labels = "FROM labels WHERE rater = ? AND question = questions.question"
    per_question = f"SELECT (SELECT {aggregate}(label) {own_labels}) FROM questions"
    query = f"SELECT COALESCE({aggregate}(batch), 0) FROM labels WHERE label IN ({per_question})"
    return int(database.execute(query, [rater_number]).fetchone()[0])


def _get_declared_batch(database: Database, judge: Rater) -> int:
    """Returns the last batch that a declaration on `judge` covers, or -1 if there is none."""
    query = "SELECT COALESCE(MAX(batch), -1) FROM independence_declarations WHERE rater = ?"
    return int(database.execute(query, [judge.number]).fetchone()[0])


def _find_first_human_batches(database: Database, sampled_rows: Ints | None) -> Ints:
    """Returns, per response, the batch of its first human label on any question, or `_NEVER`."""
    humans = "SELECT rater FROM raters WHERE role != 'judge'"
    clause = f"FROM labels WHERE rater IN ({humans}) AND level >= 0"
    rows, batches = bulk.integers(database, ("response", "batch"), clause)
    if sampled_rows is not None:
        is_sampled = np.isin(rows, sampled_rows)
        rows, batches = rows[is_sampled], batches[is_sampled]
    first_batches = np.full(responses.count(database), _NEVER)
    np.minimum.at(first_batches, rows, batches)
    return first_batches


def _is_late(database: Database, judge: Rater, first_batches: Ints) -> bool:
    declared_batch = _get_declared_batch(database, judge)
    clause = "FROM inherited_exposures WHERE rater = ? AND batch > ?"
    (inherited,) = bulk.integers(database, ["response"], clause, [judge.number, declared_batch])
    if (first_batches[inherited] != _NEVER).any():
        return True
    earliest_human_batch = int(first_batches.min())
    # A setup never changes, so a declaration covers every later run of it too.
    if declared_batch < 0 and judge in judgments.setups(database):
        cutoffs = _load_setup_cutoffs(database, judge.number)
        if earliest_human_batch <= max(cutoffs.prompt, cutoffs.weights):
            return True
    if _find_batch(database, judge.number, "MAX") <= max(earliest_human_batch, declared_batch):
        return False
    return _has_late_imports(database, judge, first_batches, declared_batch)


def _has_late_imports(
    database: Database,
    judge: Rater,
    first_batches: Ints,
    declared_batch: int,
) -> bool:
    """Whether an import after `declared_batch` gave `judge` a label that came after human labels.

    A new label exposes its own response. An overwritten one, which only an older format can hold,
    shows that the judge changed, and exposes every response that had a human label by then.
    """
    columns = ("response", "batch", "level")
    own_labels = "FROM labels WHERE rater = ? AND question = ?"
    clause = f"{own_labels} AND batch > ? AND label NOT IN (SELECT label FROM judgments)"
    earliest_human_batch = int(first_batches.min())
    for (question,) in database.execute("SELECT question FROM questions").fetchall():
        key = [judge.number, question]
        values = [*key, max(earliest_human_batch, declared_batch)]
        rows, batches, levels = bulk.integers(database, columns, clause, values)
        if ((levels >= 0) & (first_batches[rows] < batches)).any():
            return True
        if len(rows) and _is_overwrite(database, key, rows, batches, len(first_batches)).any():
            return True
    return False


def _is_overwrite(
    database: Database,
    key: list[int],
    rows: Ints,
    batches: Ints,
    row_count: int,
) -> Bools:
    """Marks the labels at `rows` and `batches` that follow a parsed one with the same `key`."""
    clause = "FROM labels WHERE rater = ? AND question = ? AND level >= 0"
    parsed_rows, parsed_batches = bulk.integers(database, ("response", "batch"), clause, key)
    first_parsed_batches = np.full(row_count, _NEVER)
    np.minimum.at(first_parsed_batches, parsed_rows, parsed_batches)
    return np.asarray(first_parsed_batches[rows] < batches)
