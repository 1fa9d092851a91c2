"""When each item was labelled, and how long it took."""

from collections.abc import Iterable
from typing import NamedTuple

from voirdire.data.store import Database
from voirdire.data.store.labels import Rater


class Timing(NamedTuple):
    submitted_at: str | None
    seconds: float | None
    annotation: str | None

    def precedes(self, other: "Timing | None") -> bool:
        return bool(other and self.submitted_at and other.submitted_at and self.submitted_at < other.submitted_at)


def latest(database: Database, rater: Rater) -> dict[int, Timing]:
    """By response."""
    query = "SELECT response, submitted_at, seconds, annotation FROM submissions WHERE rater = ? ORDER BY submission"
    return {row: Timing(*timing) for row, *timing in database.execute(query, [rater.number])}


def add(database: Database, rater: Rater, timings: Iterable[tuple[int, Timing]]) -> None:
    """Stores those that differ from the latest."""
    before = latest(database, rater)
    database.executemany(
        "INSERT INTO submissions (rater, response, submitted_at, seconds, annotation) VALUES (?, ?, ?, ?, ?)",
        ((rater.number, row, *timing) for row, timing in timings if timing != before.get(row, (None, None, None))),
    )
