"""Brings a study's file to the current format, or lets it be read as if it had been."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

FORMAT = 5
FORMATS = Path(__file__).with_name("formats")


def format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def upgrade(database: sqlite3.Connection) -> None:
    for number in range(format_of(database) + 1, FORMAT + 1):
        for statement in _statements(FORMATS / f"{number}.sql"):
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {number}")


def overlay(database: sqlite3.Connection) -> None:
    """Leaves the file as it is: it may be read-only, or cited by its checksum. A copy would be too slow for each read.

    New tables are temporary. A format that changes a table has a file of temporary views, which hide the stored one.
    """
    for number in range(format_of(database) + 1, FORMAT + 1):
        for statement in _statements(FORMATS / f"{number}.sql"):
            if not statement.startswith(("ALTER", "UPDATE")):
                database.execute(re.sub("^CREATE TABLE", "CREATE TEMP TABLE", statement))
        for views in FORMATS.glob(f"{number}-views.sql"):
            for statement in _statements(views):
                database.execute(statement)


def _statements(file: Path) -> Iterator[str]:
    """One at a time, as `executescript` would end the transaction."""
    statement = ""
    for line in file.read_text("utf-8").splitlines(True):
        if not line.startswith("--"):
            statement += line
        if sqlite3.complete_statement(statement):
            yield statement.strip()
            statement = ""
