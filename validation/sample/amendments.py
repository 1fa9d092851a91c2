"""Changes to a design that draw no row: covering later rows, excluding rows and adopting labels.

Each keeps the drawn rows of every stratum a simple random sample of that stratum.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.design import EXCLUDED_STRATUM_NAME, Design, Stratum, Wave
from voirdire.data.types import Bools, Ints

# The stratum index of a row that the next wave will stratify.
UNASSIGNED = -1


def extend_design(design: Design | None, rows: pd.Index[Any]) -> Design:
    """Return `design` over `rows`, which start with its own. The further rows are UNASSIGNED."""
    if design is None:
        no_rows = np.empty(0, dtype=np.intp)
        design = Design(rows[:0], no_rows, (), no_rows, ())
    padding = (0, len(rows) - len(design.rows))
    stratum = np.pad(design.stratum, padding, constant_values=UNASSIGNED)
    base_weights = design.base_weights
    if base_weights is not None:
        base_weights = np.pad(base_weights, padding, constant_values=1)
    return replace(design, rows=rows, stratum=stratum, base_weights=base_weights)


def append_strata(design: Design, rows: Ints, codes: Ints, strata: Sequence[Stratum]) -> Design:
    """Return `design` with `rows` moved to the new `strata`, into which `codes` index."""
    names = {stratum.name for stratum in design.strata}
    suffix = f" | from wave {len(design.waves) + 1}" if design.waves else ""
    renamed = []
    for stratum in strata:
        name = stratum.name + suffix
        # Exports and weights identify a stratum by its name.
        if name in names:
            name += f" | #{len(names) + 1}"
        names.add(name)
        renamed.append(replace(stratum, name=name))
    stratum_indices = design.stratum.copy()
    stratum_indices[rows] = codes + len(design.strata)
    return replace(design, stratum=stratum_indices, strata=(*design.strata, *renamed))


def exclude_rows(design: Design, is_excluded: Bools) -> Design:
    """Return `design` with exactly the rows of `is_excluded` left out of the claim.

    Drawn rows among them leave the sample. The rest of a stratum's draws are then a simple random
    sample of the rest of its rows, as in any domain estimate. Rows that are no
    longer excluded become UNASSIGNED.
    """
    retained = [
        index
        for index in np.unique(design.stratum[~is_excluded]).tolist()
        if index != UNASSIGNED and design.strata[index].claim > 0
    ]
    strata = [design.strata[index] for index in retained]
    new_index = np.full(len(design.strata) + 1, UNASSIGNED)  # the last entry maps UNASSIGNED
    new_index[retained] = np.arange(len(retained))
    stratum_indices = np.where(is_excluded, len(strata), new_index[design.stratum])
    if is_excluded.any():
        strata.append(Stratum(EXCLUDED_STRATUM_NAME, 0.0))

    is_retained = ~is_excluded[design.drawn]
    wave_indices = np.repeat(np.arange(len(design.waves)), design.wave_sizes)
    wave_sizes = np.bincount(wave_indices[is_retained], minlength=len(design.waves)).tolist()
    waves = (replace(wave, n=n) for wave, n in zip(design.waves, wave_sizes, strict=True) if n)
    return replace(
        design,
        stratum=stratum_indices,
        strata=tuple(strata),
        drawn=design.drawn[is_retained],
        waves=tuple(waves),
    )


def append_imported_waves(design: Design, waves: Sequence[Ints], judge: str) -> Design:
    """Return `design` with the rows of each of `waves` drawn, in a wave that has no seed."""
    imported = (Wave(len(rows), None, len(design.rows), judge) for rows in waves if len(rows))
    drawn = np.concatenate([design.drawn, *waves])
    return replace(design, drawn=drawn, waves=(*design.waves, *imported))
