"""Tells a new version of a sheet's row from one in an old copy, which must not undo it."""

import math
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

from voirdire.data.store.row_versions import RowVersion, SaveTime

_PROPERTIES_PART = "docProps/core.xml"
_MODIFIED_TAG = "{http://purl.org/dc/terms/}modified"


@dataclass(frozen=True)
class SheetFile:
    """When a returned sheet was saved.

    Attributes:
        save_time: orders it among other copies.
        records_save_time: whether the time is stored inside the file, and so survives copying.
    """

    save_time: SaveTime
    records_save_time: bool

    @classmethod
    def from_path(cls, path: Path) -> SheetFile:
        """Read the times of the file at `path`."""
        modified_at, saved_at = path.stat().st_mtime, _read_workbook_time(path)
        if saved_at is None:
            return cls(SaveTime(math.floor(modified_at), modified_at), records_save_time=False)
        return cls(SaveTime(saved_at, modified_at), records_save_time=True)

    def is_outdated(self, content: str, previous: str | None, history: Sequence[RowVersion]) -> bool:
        """Return whether a row of this file predates the version that the study holds.

        Args:
            content: the row as it is now.
            previous: the row when this file's location was last pulled, if it was.
            history: the versions that were accepted under the row's key, oldest first.
        """
        if not history or content == history[-1].content:
            return False
        current = history[-1]
        if self.save_time < current.save_time:
            return True
        # An old copy that was saved again looks new. So a replaced answer can return only by an
        # edit of the very workbook that held its replacement.
        was_replaced = any(version.content == content for version in history)
        return was_replaced and not (self.records_save_time and previous == current.content)


def _read_workbook_time(path: Path) -> float | None:
    """Return the Unix time at which a workbook says it was last saved; None for any other file."""
    with suppress(zipfile.BadZipFile, KeyError, ValueError, ElementTree.ParseError):
        with zipfile.ZipFile(path) as archive:
            properties = ElementTree.fromstring(archive.read(_PROPERTIES_PART))
        saved_at = datetime.fromisoformat(properties.findtext(_MODIFIED_TAG, "").strip())
        return saved_at.replace(tzinfo=saved_at.tzinfo or UTC).timestamp()
    return None
