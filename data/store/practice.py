"""Practice items, and what each annotator made of them. Only the latest round is marked."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voirdire.data.store import Database, labels, packets
from voirdire.data.store.labels import Rater

_LATEST = "round = (SELECT MAX(round) FROM practice_items)"


@dataclass(frozen=True)
class PracticeItem:
    prompt: str
    response: str
    expected: dict[str, str]
    explanation: str


@dataclass(frozen=True)
class Attempt:
    key: str
    item: PracticeItem
    given: dict[str, str] | None
    """None until answered, and empty for a skip."""


def latest_round(database: Database) -> int:
    return int(database.execute("SELECT COALESCE(MAX(round), 0) FROM practice_items").fetchone()[0])


def _items(database: Database) -> dict[int, PracticeItem]:
    query = f"SELECT item, prompt, response, expected, explanation FROM practice_items WHERE {_LATEST} ORDER BY item"
    return {
        item: PracticeItem(prompt, response, json.loads(expected), explanation)
        for item, prompt, response, expected, explanation in database.execute(query)
    }


def start_round(database: Database, items: Sequence[PracticeItem], raters: Sequence[Rater], afresh: bool) -> None:
    """Unless `afresh`, the same texts again are the same round, with its answers and explanations updated."""
    stored = _items(database)
    known = {(item.prompt, item.response): number for number, item in stored.items()}
    same = not afresh and known.keys() == {(item.prompt, item.response) for item in items}
    number = latest_round(database) + (not same)
    database.executemany(
        "INSERT OR REPLACE INTO practice_items VALUES (?, ?, ?, ?, ?, ?)",
        (
            (known[texts] if same else None, number, *texts, json.dumps(item.expected), item.explanation)
            for item in items
            for texts in [(item.prompt, item.response)]
        ),
    )
    numbers = list(_items(database))
    for rater in raters:
        order = np.random.default_rng().permutation(numbers).tolist()
        tasks = ((packets.new_key(), rater.number, item) for item in order)
        database.executemany("INSERT OR IGNORE INTO practice_tasks VALUES (?, ?, ?, NULL)", tasks)


def attempts(database: Database) -> dict[Rater, list[Attempt]]:
    items, raters = _items(database), {rater.number: rater for rater in labels.raters(database)}
    found: dict[Rater, list[Attempt]] = {}
    for key, rater, item, given in database.execute("SELECT * FROM practice_tasks ORDER BY rater, rowid"):
        if item in items:
            found.setdefault(raters[rater], []).append(Attempt(key, items[item], given and json.loads(given)))
    return found


def keys(database: Database) -> set[str]:
    """Of every round."""
    return {key for (key,) in database.execute("SELECT key FROM practice_tasks")}


def answer(database: Database, given: Mapping[str, Mapping[str, str]]) -> None:
    """By key."""
    rows = ({"key": key, "given": json.dumps(values)} for key, values in given.items())
    database.executemany("UPDATE practice_tasks SET given = :given WHERE key = :key AND given IS NOT :given", rows)
