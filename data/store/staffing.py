"""Who gets new items, and by which rule."""

import secrets

from voirdire.data.store import Database, labels
from voirdire.data.store.labels import Rater


def team(database: Database) -> dict[Rater, str]:
    """Each member's channel."""
    channels = dict(database.execute("SELECT rater, channel FROM team"))
    return {rater: channels[rater.number] for rater in labels.raters(database) if rater.number in channels}


def join(database: Database, rater: Rater, channel: str) -> None:
    database.execute("INSERT OR REPLACE INTO team VALUES (?, ?)", [rater.number, channel])


def leave(database: Database, rater: Rater) -> None:
    database.execute("DELETE FROM team WHERE rater = ?", [rater.number])


def third_on_dispute(database: Database) -> bool:
    return bool(database.execute("SELECT third_on_dispute FROM staffing").fetchone()[0])


def ask_third_on_dispute(database: Database) -> None:
    """For good: with more labels on top of the tie-breaks, no set of labels would be a fair one for alpha."""
    database.execute("UPDATE staffing SET third_on_dispute = 1")


def tag(database: Database) -> str:
    """Made at first use, so that copies of a study that part ways before then get their own."""
    database.execute("UPDATE staffing SET tag = ? WHERE tag IS NULL", [f"s{secrets.token_hex(3)}"])
    return str(database.execute("SELECT tag FROM staffing").fetchone()[0])
