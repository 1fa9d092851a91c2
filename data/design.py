"""A drawn sample: its rows, their strata and their selection probabilities."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.errors import InputError
from voirdire.data.files import write_text
from voirdire.data.types import Bools, Floats, Ints, Json, PathName

# Format 2 adds base weights, rows without text, excluded strata and imported waves.
FORMAT = 2
READABLE_FORMATS = (1, FORMAT)

# The columns in which a table carries its design.
STRATUM_COLUMN, WEIGHT_COLUMN = "sample_stratum", "sample_weight"
WAVE_COLUMN = "sample_wave"
BASE_WEIGHT_COLUMN = "sample_base_weight"
DESIGN_COLUMNS = (STRATUM_COLUMN, WEIGHT_COLUMN, WAVE_COLUMN, BASE_WEIGHT_COLUMN)
# A random sample misses a group that should get this many rows less than once in 1,000 (e^-7).
MIN_EXPECTED_SAMPLE_COUNT = 7

# The stratum of the responses that the user excluded from the claim.
EXCLUDED_STRATUM_NAME = "(excluded: no text)"


@dataclass(frozen=True)
class Wave:
    n: int
    seed: int | None
    """None if the wave was imported: its rows were selected and labelled before `sample` ran."""
    covered: int
    """How many rows it was drawn from: the first of `Design.rows`."""
    judge: str


@dataclass(frozen=True)
class Stratum:
    name: str
    claim: float
    """Its allocation weight given only the judge's level; 0 if it is excluded from the claim."""


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A stratified random sample. `index` gives the rows to label."""

    rows: pd.Index[Any]
    stratum: Ints
    strata: tuple[Stratum, ...]
    drawn: Ints
    """Positions in `rows`, wave after wave, each wave in random order."""
    waves: tuple[Wave, ...]
    expected: Json = field(default_factory=dict)
    """The widths of interval to expect."""
    signature: Ints | None = None
    """A number for each row's model and judge label, which shows when a frame has been renumbered."""
    used: Json = field(default_factory=dict)
    """What steered the last wave, beside the judge on trial: other judges, probabilities and human labels."""
    base_weights: Floats | None = None
    """Each row's first-phase weight, if `rows` are a weighted sample of a larger benchmark."""
    without_text: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    """Positions of the rows that annotators cannot read, and that are not excluded."""

    def __len__(self) -> int:
        return len(self.drawn)

    def __repr__(self) -> str:
        return f"<Design: {len(self):,} of {len(self.rows):,} responses, in {len(self.strata)} strata>"

    @property
    def index(self) -> pd.Index[Any]:
        """The rows to label, in random order."""
        return self.rows[self.drawn]

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.stratum, minlength=len(self.strata))

    @property
    def allocation(self) -> Ints:
        return np.bincount(self.stratum[self.drawn], minlength=len(self.strata))

    @property
    def is_excluded(self) -> Bools:
        """For each row, whether the user excluded it from the claim. Such rows are never drawn."""
        indices = [index for index, stratum in enumerate(self.strata) if stratum.claim == 0]
        return np.isin(self.stratum, indices)

    @property
    def imported_rows(self) -> Ints:
        """Positions of the rows of the imported waves."""
        is_imported = np.array([wave.seed is None for wave in self.waves], dtype=bool)
        return self.drawn[np.repeat(is_imported, self.wave_sizes)]

    @property
    def row_weights(self) -> Floats:
        """How many responses each row represents before any row is drawn."""
        return np.ones(len(self.rows)) if self.base_weights is None else self.base_weights

    @property
    def weights(self) -> pd.Series[float]:
        """How many responses each drawn row represents.

        A stratum's total is divided among its drawn rows in proportion to their base weights.
        Without base weights, that is the inverse of the selection probability.
        """
        row_weights = self.row_weights
        drawn_strata = self.stratum[self.drawn]
        totals = np.bincount(self.stratum, row_weights)[drawn_strata]
        drawn_totals = np.bincount(drawn_strata, row_weights[self.drawn])[drawn_strata]
        weights = row_weights[self.drawn] * totals / drawn_totals
        return pd.Series(weights, index=self.index, name=WEIGHT_COLUMN)

    @property
    def wave_sizes(self) -> tuple[int, ...]:
        return tuple(wave.n for wave in self.waves)

    @property
    def wave_numbers(self) -> pd.Series[int]:
        """The wave of each drawn row, from 1."""
        numbers = [number for number, size in enumerate(self.wave_sizes, 1) for _ in range(size)]
        return pd.Series(numbers, self.index, name=WAVE_COLUMN)

    def to_dict(self) -> Json:
        """A summary, without the rows."""
        return {
            "n": len(self),
            "responses": len(self.rows),
            "population": round(self.row_weights[~self.is_excluded].sum()),
            "excluded": int(self.is_excluded.sum()),
            "without_text": len(self.without_text),
            "sampled_without_text": int(np.isin(self.drawn, self.without_text).sum()),
            "waves": [asdict(wave) for wave in self.waves],
            "strata": [
                {"name": stratum.name, "responses": int(size), "sampled": int(sampled)}
                for stratum, size, sampled in zip(self.strata, self.sizes, self.allocation, strict=True)
            ],
            "expected": self.expected,
            "used": self.used,
        }

    def save(self, path: PathName) -> None:
        stored = {
            "format": FORMAT,
            "rows": self.rows.tolist(),
            "stratum": self.stratum.tolist(),
            "strata": [asdict(stratum) for stratum in self.strata],
            "drawn": self.drawn.tolist(),
            "waves": [asdict(wave) for wave in self.waves],
            "expected": self.expected,
            "signature": None if self.signature is None else self.signature.tolist(),
            "used": self.used,
            "base_weights": None if self.base_weights is None else self.base_weights.tolist(),
            "without_text": self.without_text.tolist(),
        }
        try:
            text = json.dumps(stored)
        except TypeError as error:
            raise InputError("Only a design whose frame is indexed by numbers or text can be saved.") from error
        write_text(path, text)

    @classmethod
    def load(cls, path: PathName) -> Design:
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored["format"] not in READABLE_FORMATS:
                raise ValueError(f"it has format {stored['format']}, and the latest is {FORMAT}")
            base_weights = stored.get("base_weights")
            return cls(
                rows=pd.Index([tuple(row) if isinstance(row, list) else row for row in stored["rows"]]),
                stratum=np.array(stored["stratum"]),
                strata=tuple(Stratum(**stratum) for stratum in stored["strata"]),
                drawn=np.array(stored["drawn"]),
                waves=tuple(Wave(**wave) for wave in stored["waves"]),
                expected=stored["expected"],
                signature=None if stored["signature"] is None else np.array(stored["signature"]),
                used=stored.get("used", {}),
                base_weights=None if base_weights is None else np.array(base_weights, dtype=float),
                without_text=np.array(stored.get("without_text", []), dtype=np.intp),
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a design ({error}). Give a file that Design.save wrote.") from error
