"""The stored design. Its base weights stay in the imported columns."""

from itertools import chain

import numpy as np
import pandas as pd

from voirdire.data.design import Design, Stratum, Wave
from voirdire.data.store import Database
from voirdire.data.types import Ints


def load(database: Database) -> Design | None:
    """The design, whose rows are response numbers; None before the first sample."""

    def integers(query: str) -> Ints:
        return np.fromiter(chain.from_iterable(database.execute(query)), dtype=np.intp)

    waves = database.execute("SELECT n, seed, covered, judge FROM waves ORDER BY wave").fetchall()
    if not waves:
        return None
    stratum = integers("SELECT stratum FROM members ORDER BY response")
    return Design(
        rows=pd.RangeIndex(len(stratum)),
        stratum=stratum,
        strata=tuple(Stratum(*row) for row in database.execute("SELECT name, claim FROM strata ORDER BY stratum")),
        drawn=integers("SELECT response FROM draws ORDER BY position"),
        waves=tuple(Wave(n, int(seed) if seed else None, covered, judge) for n, seed, covered, judge in waves),
    )


def save(database: Database, design: Design) -> None:
    """Replace the stored design with `design`, whose rows are response numbers."""
    for table in ("draws", "members", "strata", "waves"):
        database.execute(f"DELETE FROM {table}")
    # The seed is text, as it may exceed 64 bits. An imported wave has an empty one.
    waves = ((wave.n, "" if wave.seed is None else str(wave.seed), wave.covered, wave.judge) for wave in design.waves)
    database.executemany("INSERT INTO waves (n, seed, covered, judge) VALUES (?, ?, ?, ?)", waves)
    strata = ((index, stratum.name, stratum.claim) for index, stratum in enumerate(design.strata))
    database.executemany("INSERT INTO strata VALUES (?, ?, ?)", strata)
    database.executemany("INSERT INTO members VALUES (?, ?)", enumerate(design.stratum.tolist()))
    database.executemany("INSERT INTO draws VALUES (?, ?)", enumerate(design.drawn.tolist()))
