"""Digests of the imported files that had no ids, by which a second import of one is recognised."""

import hashlib

import numpy as np

from voirdire.data.store import Database
from voirdire.data.types import Ints


def digest_rows(rows: Ints) -> str:
    """Identifies a file by the set of its response numbers `rows`."""
    return hashlib.sha256(np.sort(rows).astype("<i8").tobytes()).hexdigest()


def record_file(database: Database, rows: Ints) -> None:
    """Records that one file held exactly the responses `rows`."""
    database.execute("INSERT OR IGNORE INTO source_digests VALUES (?)", [digest_rows(rows)])


def is_recorded_file(database: Database, rows: Ints) -> bool:
    """Whether an earlier file held exactly the responses `rows`, of which there is at least one."""
    (undigested_count,) = database.execute("SELECT response_count FROM undigested").fetchone()
    # An older format shows only that a file's responses got consecutive numbers.
    if rows.max() < undigested_count and np.ptp(rows) + 1 == len(rows):
        return True
    query = "SELECT 1 FROM source_digests WHERE digest = ?"
    return database.execute(query, [digest_rows(rows)]).fetchone() is not None
