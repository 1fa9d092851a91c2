"""The versions of each sheet row that have been accepted. They are only ever added to."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from voirdire.data.store import Database


@dataclass(frozen=True, order=True)
class SaveTime:
    """Two Unix times that order the copies of a sheet.

    Attributes:
        saved_at: the second in which it was saved.
        modified_at: the file's modification time, which breaks ties.
    """

    saved_at: float
    modified_at: float


@dataclass(frozen=True)
class RowVersion:
    """A row's answers and note as JSON, and the time of the file that held them."""

    content: str
    save_time: SaveTime


def load_history(database: Database) -> dict[str, list[RowVersion]]:
    """Return the versions in `database` by key, oldest first. An unknown key has none."""
    history: dict[str, list[RowVersion]] = defaultdict(list)
    query = "SELECT key, content, saved_at, modified_at FROM row_versions ORDER BY version"
    for key, content, saved_at, modified_at in database.execute(query):
        history[key].append(RowVersion(content, SaveTime(saved_at, modified_at)))
    return history


def add_versions(database: Database, contents: Mapping[str, str], save_time: SaveTime) -> None:
    """Make `contents`, by key, the current versions, as saved at `save_time`."""
    database.executemany(
        "INSERT INTO row_versions (key, content, saved_at, modified_at) VALUES (?, ?, ?, ?)",
        ((key, text, save_time.saved_at, save_time.modified_at) for key, text in contents.items()),
    )
