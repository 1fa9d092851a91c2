"""How a reference that a model made would change, had the model been fitted to another sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy

from voirdire.data.types import Floats, Ints

# A dataclass evaluates its annotations, which would load scipy.sparse in every command.
if TYPE_CHECKING:
    from scipy.sparse import csr_array

REFITS = 30


@dataclass(frozen=True)
class Refits:
    moves: csr_array
    """For each response, the change in its share of each level under the first refit, then the second, and so on."""

    @classmethod
    def of(cls, moves: Iterable[Floats], rows: Ints, kind: Ints, responses: int) -> Refits:
        """Each of `moves` is kinds by levels, and each of the `rows` has a `kind`. No other row moves."""
        by_kind = scipy.sparse.hstack([scipy.sparse.csr_array(each) for each in moves])
        spread = scipy.sparse.csr_array((np.ones(len(rows)), (rows, kind)), (responses, by_kind.shape[0]))
        return cls(scipy.sparse.csr_array(spread @ by_kind))

    def each(self, rows: Ints) -> Iterator[Floats]:
        """For each refit, these rows by levels."""
        moves, levels = self.moves[rows].tocsc(), self.moves.shape[1] // REFITS
        return (moves[:, start : start + levels].toarray() for start in range(0, moves.shape[1], levels))

    def summed(self, rows: Ints, weights: Floats, unit: Ints, units: int) -> Floats:
        """Refits by levels by units: the weighted moves of each unit's rows."""
        adding = scipy.sparse.csr_array((weights, (np.arange(len(rows)), unit)), (len(rows), units))
        sums: Floats = (self.moves[rows].T @ adding).toarray().reshape(REFITS, -1, units)
        return sums

    def changes(self, rows: Ints, worth: Floats) -> Floats:
        """For each refit, the change in a sum to which these rows add their `worth` at each level."""
        moves = self.moves[rows].tocoo()
        refit, level = np.divmod(moves.col, worth.shape[1])
        return np.bincount(refit, moves.data * worth[moves.row, level], REFITS).astype(np.float64)


def fit_variance(changes: Floats) -> Floats:
    """From a figure's change under each refit, on the last axis. It is taken around the fit, so a bias counts too."""
    variance: Floats = (np.where(np.isfinite(changes), changes, 0) ** 2).mean(axis=-1)
    return variance
