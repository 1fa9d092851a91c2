"""Hashes of the prompts' text, so that an audit can cluster by prompt without reading any text."""

import numpy as np

from voirdire.data.prompt_identity import NO_PROMPT, hash_prompt
from voirdire.data.store import Database, bulk, responses
from voirdire.data.types import Ints

# An empty prompt is never stored as a hash, because a later import may fill it.
_UNHASHED = (
    "SELECT response, (SELECT hash_prompt(CAST(prompt AS BLOB)) FROM texts "
    "WHERE texts.response = responses.response) FROM responses "
    "WHERE response NOT IN (SELECT response FROM prompt_hashes) AND has_prompt"
)


def store_missing_hashes(database: Database) -> None:
    """Hashes the prompts that have no stored hash, unless every response has a prompt id."""
    if _prepare_hashing(database):
        database.execute(f"INSERT OR IGNORE INTO prompt_hashes {_UNHASHED}")


def load_hashes(database: Database) -> Ints | None:
    """Returns each response's `hash_prompt`, or None if every response has a prompt id.

    Text is read only where no hash is stored, as in an older format that has not been upgraded.
    """
    if not _prepare_hashing(database):
        return None
    hashes = np.full(responses.count(database), NO_PROMPT, dtype=np.int64)
    rows, stored = bulk.integers(database, ("response", "hash"), "FROM prompt_hashes")
    hashes[rows] = stored
    if len(rows) < len(hashes):
        for row, value in database.execute(_UNHASHED):
            hashes[row] = value or NO_PROMPT
    return hashes


def _prepare_hashing(database: Database) -> bool:
    """Registers the SQL function `hash_prompt`, and returns whether any response needs a hash."""
    database.create_function("hash_prompt", 1, lambda text: hash_prompt(text) or None)
    query = "SELECT 1 FROM responses WHERE prompt_id = '' LIMIT 1"
    return database.execute(query).fetchone() is not None
