"""Lists contradictory answers, for the person who must have them corrected."""

from collections.abc import Iterator, Sequence

from voirdire.data.errors import listed, quoted
from voirdire.data.snapshot import Snapshot
from voirdire.data.types import Json


def list_contradictions(snapshot: Snapshot) -> list[Json]:
    """Return an entry for each rater in `snapshot` and each rule that they broke.

    An entry has `annotator`, `rule`, the responses' `ids`, and the `keys` under which the
    annotator was given them.
    """
    entries = []
    for contradiction in snapshot.contradictions:
        rows = contradiction.rows.tolist()
        key_by_row = {
            row: key
            for packet in snapshot.packets
            if packet.rater == contradiction.rater
            for row, key in zip(packet.rows.tolist(), packet.keys, strict=True)
        }
        entries.append(
            {
                "annotator": contradiction.rater.name,
                "rule": contradiction.exclusion.describe(),
                "ids": snapshot.responses.ids[contradiction.rows].tolist(),
                "keys": [key_by_row[row] for row in rows if row in key_by_row],
            }
        )
    return entries


def describe_contradictions(entries: Sequence[Json]) -> Iterator[str]:
    """Yield a line for each of the `entries` from `list_contradictions`."""
    for entry in entries:
        yield (
            f"Contradictory answers by {quoted(entry['annotator'])} ({len(entry['ids']):,}), "
            f"counted as skips until corrected or adjudicated: {entry['rule']}. "
            f"Ids: {listed(entry['ids'], 5)}."
        )
