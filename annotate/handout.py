"""Hands the sample out as spreadsheets."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from voirdire.annotate.items import items_of, notices
from voirdire.annotate.sheet_writer import write_sheet
from voirdire.data.errors import InputError
from voirdire.data.files import replacing
from voirdire.data.readers import read_table
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, packets
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import Packet
from voirdire.data.types import Json


def hand_out(
    database: Database, snapshot: Snapshot, raters: Collection[Rater], folder: Path, home: Path, drafts: ExitStack
) -> Json:
    """Writes these people's packets. A file that exists is never written over.

    The sheets get their names when `drafts` closes, which must be after the commit: a sheet whose keys the study does
    not keep could never be pulled, while one that is missing is written by the next run.
    """
    rubric = snapshot.settings.rubric
    sheets, unwritten = [], []
    for rater in raters:
        own = (each for each in snapshot.packets if each.rater == rater and each.channel == packets.SHEET)
        for count, packet in enumerate(own, 1):
            stem = " ".join(rater.name.split())  # an imported name can hold tabs and line breaks
            path = folder / (f"{stem}.xlsx" if count == 1 else f"{stem} ({count}).xlsx")
            if path.exists():
                _check_is_packet(path, packet, home)
            elif packet.locations and not snapshot.open_items(packet, rubric.primary_question):
                continue
            else:
                unwritten.append((path, packet))
            packets.hand_out(database, packet, location_of(path, home))
            sheets.append({"name": rater.name, "file": str(path), "items": len(packet.keys), "new": not path.exists()})
    for path, packet in unwritten:
        items, deciding = items_of(database, snapshot, packet), packet.rater.role == "final"
        write_sheet(drafts.enter_context(replacing(path)), rubric, items, notices(snapshot, deciding))
    return {"annotators": sheets, "without_text": len(snapshot.without_text)}


def location_of(path: Path, home: Path) -> str:
    """Relative to the study's folder if inside it, so that the study can be moved."""
    path, home = path.resolve(), home.resolve()
    return str(path.relative_to(home) if path.is_relative_to(home) else path)


def _check_is_packet(path: Path, packet: Packet, home: Path) -> None:
    if location_of(path, home) in packet.locations:
        return
    table = read_table(path, ["key"])
    if not (table.find("key") and set(table.column("key")) & set(packet.keys)):
        raise InputError(f"{path} exists, and is not this study's sheet. Move it, or choose another folder.")
