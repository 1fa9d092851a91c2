"""The work that has been handed to annotators."""

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from voirdire.data.store import Database, labels
from voirdire.data.types import Ints

SHEET, STUDIO = "sheet", "studio"
# The locations of a packet in Label Studio.
OWN_SERVER, TEAM_SERVER = "own_server", "team_server"


@dataclass(frozen=True)
class Packet:
    number: int
    rater: labels.Rater
    channel: str
    locations: list[str]
    released: bool
    keys: list[str]
    rows: Ints
    tie_breaks: Ints
    """Those of the rows that were sent because their first two labels differ."""


def load(database: Database) -> list[Packet]:
    raters = {rater.number: rater for rater in labels.raters(database)}
    assigned: dict[int, list[tuple[str, int, int]]] = {}
    for packet, *item in database.execute("SELECT packet, key, response, tie_break FROM assignments ORDER BY position"):
        assigned.setdefault(packet, []).append(tuple(item))
    copies: dict[int, list[str]] = {packet: [] for packet in assigned}
    for packet, location in database.execute("SELECT packet, location FROM copies ORDER BY rowid"):
        copies[packet].append(location)
    loaded = []
    for at, rater, channel, released in database.execute("SELECT * FROM packets ORDER BY packet"):
        keys, rows, breaking = zip(*assigned[at], strict=True)
        tie_breaks = np.array(rows)[np.array(breaking, dtype=bool)]
        loaded.append(
            Packet(at, raters[rater], channel, copies[at], bool(released), [*keys], np.array(rows), tie_breaks)
        )
    return loaded


def rows_by_key(database: Database, rater: labels.Rater) -> dict[str, int]:
    query = "SELECT key, response FROM assignments JOIN packets USING (packet) WHERE rater = ?"
    return dict(database.execute(query, [rater.number]))


def new_key() -> str:
    """The letter keeps a spreadsheet from reading it as a number."""
    return f"k{secrets.token_hex(7)}"


def add(database: Database, rater: labels.Rater, channel: str, rows: Ints, tie_breaks: Collection[int]) -> None:
    """Assigns the rows in an order of the annotator's own, under keys that tell nothing of them."""
    packet = database.execute("INSERT INTO packets (rater, channel) VALUES (?, ?)", [rater.number, channel]).lastrowid
    assigned = (
        (new_key(), packet, row, row in tie_breaks) for row in np.random.default_rng().permutation(rows).tolist()
    )
    database.executemany("INSERT INTO assignments (key, packet, response, tie_break) VALUES (?, ?, ?, ?)", assigned)


def hand_out(database: Database, packet: Packet, location: str) -> None:
    """Records a place where the packet is, and that the audit waits for it."""
    database.execute("INSERT OR IGNORE INTO copies VALUES (?, ?)", [packet.number, location])
    database.execute("UPDATE packets SET released = 0 WHERE packet = ? AND released", [packet.number])


def pulled_keys(database: Database) -> set[str]:
    return {key for (key,) in database.execute("SELECT key FROM pulled")}


def get_pulled_contents(database: Database, location: str) -> dict[str, str]:
    """Return, by key, what the file at `location` held when it was last pulled."""
    return dict(database.execute("SELECT key, content FROM pulled WHERE location = ?", [location]))


def note_pulled(database: Database, location: str, contents: Mapping[str, str]) -> set[str]:
    """Records what a file holds under each key. Returns the keys that changed since it was last pulled."""
    before = get_pulled_contents(database, location)
    changed = {key: content for key, content in contents.items() if before.get(key) != content}
    database.executemany(
        "INSERT OR REPLACE INTO pulled VALUES (?, ?, ?)", ((location, *row) for row in changed.items())
    )
    return set(changed)


def release(database: Database, rater: labels.Rater) -> None:
    database.execute("UPDATE packets SET released = 1 WHERE rater = ?", [rater.number])


def await_again(database: Database, rater: labels.Rater) -> None:
    """Undo the release of `rater`, whose blank items are then open again rather than skipped."""
    database.execute("UPDATE packets SET released = 0 WHERE rater = ? AND released", [rater.number])
