"""The columns that go beside an annotator's labels in an export, and the reading back of the tie-breaks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.cells import distinct_texts, folded
from voirdire.data.snapshot import Snapshot
from voirdire.data.store.labels import Rater
from voirdire.data.table import Table
from voirdire.data.types import Bools

TIE_BREAK, MARK = "item:tie_break", "yes"


def annotator_columns(snapshot: Snapshot, rater: Rater) -> dict[str, pd.Series[Any]]:
    """Their names have a second colon, which no question's column has."""
    timings = snapshot.timings.get(rater, {})
    columns: dict[str, dict[int, object]] = {
        "item:labelled_at": {row: each.submitted_at for row, each in timings.items() if each.submitted_at},
        "item:seconds": {row: each.seconds for row, each in timings.items() if each.seconds},
        TIE_BREAK: dict.fromkeys(np.flatnonzero(snapshot.tie_breaks.get(rater.name, False)).tolist(), MARK),
    }
    return {f"{rater.name}:{name}": pd.Series(cells) for name, cells in columns.items() if cells}


def tie_breaks_in(table: Table, label_columns: Iterable[str]) -> dict[str, Bools]:
    """For each column NAME:QUESTION, the rows on which an export marks NAME as the third on a dispute."""
    found = {}
    for column in label_columns:
        if marks := table.find(f"{column.rpartition(':')[0]}:{TIE_BREAK}"):
            rows, texts = distinct_texts(table.frame[marks])
            found[column] = np.array([folded(text) == MARK for text in texts])[rows]
    return found
