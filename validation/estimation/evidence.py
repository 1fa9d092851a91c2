"""Reduces rows to the small table of strata by labels on which every estimate is made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voirdire.data.scale import MISSING
from voirdire.data.types import Bools, Floats, Ints
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.estimation.weighting import OUTSIDE
from voirdire.validation.of_humans.reference import Reference
from voirdire.validation.of_humans.refits import Refits


@dataclass(frozen=True)
class Openings:
    """The places where one more label could have fallen."""

    stratum: Ints
    cell: Ints
    size: Floats


@dataclass(frozen=True)
class Evidence:
    """What some rows show. Rows that are alike form a group; arrays have a value per group unless noted.

    Groups are in order of stratum.

    A group is either of labelled rows, or of unknown ones: skipped, or in a stratum that has no label.
    """

    stratum: Ints
    count: Ints
    size: Floats
    mass: Floats
    """How many responses the group stands for."""
    column: Ints
    truth: Floats
    """Groups by levels. For an unknown group it is borrowed from similar rows."""
    unknown: Bools
    unguessable: Bools
    """Unknown, and nothing at the same judge level has a label to lend."""
    columns: int
    given: Bools
    """Per column: whether any of the rows, labelled or not, is in it."""
    totals: Floats
    """Per stratum: its responses."""
    listed: Floats
    """Per stratum: the count behind its total, which sets how much that total can vary."""
    openings: Openings
    rows: Ints
    row_stratum: Ints
    row_group: Ints
    """Per row: its group, or MISSING if it has no label."""
    row_size: Floats
    refits: Refits | None = None

    @cached_property
    def spread(self) -> Floats:
        """Groups by cells."""
        in_column = np.eye(self.columns)[self.column]
        return (self.truth[:, :, None] * in_column[:, None, :]).reshape(len(self.truth), -1)

    def by_stratum(self, by_group: Floats) -> Floats:
        """Sums along the last axis. Every stratum has a group."""
        return np.add.reduceat(by_group, np.searchsorted(self.stratum, np.arange(len(self.totals))), axis=-1)

    @property
    def table(self) -> Floats:
        """Estimated responses, by human level and judge column."""
        return np.asarray((self.mass @ self.spread).reshape(-1, self.columns))

    @cached_property
    def refit_moves(self) -> Floats:
        """Refits by levels by columns: how `table` would change. One table of zeros where no model was fitted."""
        if self.refits is None:
            return np.zeros((1, self.truth.shape[1], self.columns))
        group = self.row_group[labelled := self.row_group >= 0]
        weights = (self.mass / self.count)[group]
        return self.refits.summed(self.rows[labelled], weights, self.column[group], self.columns)

    @property
    def label_table(self) -> Floats:
        """The labels themselves, unweighted."""
        return np.asarray(((self.count * ~self.unknown) @ self.spread).reshape(-1, self.columns))


class Tally:
    """One side's labels against a reference, sorted once so that any set of rows is quick to weigh.

    `column` is known for every row, and the reference only for some. A stratum without labels borrows
    from the rows with the same `kin`, which is the level that made the strata. With `estimated_totals`
    a stratum's total is a sum of first-phase weights, and varies as its count of rows does.
    """

    def __init__(
        self,
        stratum: Ints,
        size: Floats,
        column: Ints,
        columns: int,
        reference: Reference,
        kin: Ints | None = None,
        *,
        estimated_totals: bool = False,
    ) -> None:
        self._estimated_totals = estimated_totals
        sizes, size_code = np.unique(size, return_inverse=True)
        kin = np.zeros_like(column) if kin is None else kin
        kinds, self._kind_of_row = distinct_rows(stratum, column, reference.answer, kin, size_code)
        self._stratum, self._column, self._answer, self._kin = kinds[:4]
        self._size = sizes[kinds[4]]
        self._columns, self._refits = columns, reference.refits
        labelled = self._answer >= 0
        self._truth = np.zeros((len(labelled), reference.shares.shape[1]))
        self._truth[labelled] = reference.shares[self._answer[labelled]]

        inside = self._stratum != OUTSIDE
        responses = np.bincount(self._kind_of_row) * self._size * inside
        of = np.maximum(self._stratum, 0)
        self._stratum_totals = np.bincount(of, responses)
        weight = self._stratum_totals / np.maximum(np.bincount(of, responses * labelled), np.finfo(float).eps)
        self._lendable = (responses * weight[of])[:, None] * self._truth

    @cached_property
    def _borrowed(self) -> tuple[Floats, Bools]:
        """For each kind, the levels of the most similar labelled rows, and whether none of those were kin."""
        lent = np.tile(self._lendable.sum(axis=0), (len(self._kin), 1))
        no_kin = np.ones(len(lent), dtype=bool)
        for alike in ((self._kin,), (self._kin, self._column), (self._kin, self._column, self._stratum)):
            _, pool = distinct_rows(*alike)
            pooled = np.column_stack([np.bincount(pool, level) for level in self._lendable.T])[pool]
            lends = pooled.any(axis=1)
            lent[lends], no_kin[lends] = pooled[lends], False
        return lent / lent.sum(axis=1, keepdims=True), no_kin

    def by_row(self, worth: Floats) -> Floats:
        """Each row's label as a number, given the `worth` of the first levels. NaN without a label among those."""
        truth = self._truth[:, : len(worth)]
        found: Floats = np.where(truth.any(axis=1), truth @ worth, np.nan)[self._kind_of_row]
        return found

    def _kinds(self, rows: Ints, factor: Floats | None) -> tuple[Ints, Floats, Ints]:
        """The kinds among these rows, their sizes, and each row's place in that list."""
        kind_of_row = self._kind_of_row[rows]
        if factor is None:
            present = np.bincount(kind_of_row, minlength=len(self._stratum)) > 0
            return np.flatnonzero(present), self._size[present], (np.cumsum(present) - 1)[kind_of_row]
        factors, code = np.unique(factor, return_inverse=True)
        (kinds, codes), local = distinct_rows(kind_of_row, code)
        return kinds, self._size[kinds] * factors[codes], local

    def evidence(self, rows: Ints, factor: Floats | None = None) -> Evidence | None:
        """The evidence of these rows, each stratum weighted to its size among them; None without a label.

        `factor` scales each row's size.
        """
        inside = self._stratum[self._kind_of_row[rows]] != OUTSIDE
        rows = rows[inside]
        kinds, size, local = self._kinds(rows, None if factor is None else factor[inside])
        count, answer, column = np.bincount(local), self._answer[kinds], self._column[kinds]
        if not (answer >= 0).any():
            return None
        strata, stratum = np.unique(self._stratum[kinds], return_inverse=True)
        totals = np.bincount(stratum, count * size).astype(np.float64)
        sampled = np.bincount(stratum, answer != MISSING) > 0
        kept = (answer != MISSING) | ~sampled[stratum]
        seen = np.bincount(stratum, count * size * kept)

        truth, unguessable = self._truth[kinds], np.zeros(len(kinds), dtype=bool)
        if (unknown := kept & (answer < 0)).any():
            truth[unknown], unguessable[unknown] = (each[kinds[unknown]] for each in self._borrowed)

        whole = np.isclose(totals, self._stratum_totals[strata]) & (not self._estimated_totals)
        return Evidence(
            stratum=stratum[kept],
            count=count[kept],
            size=size[kept],
            mass=(count * size * (totals / seen)[stratum])[kept],
            column=column[kept],
            truth=truth[kept],
            unknown=(answer < 0)[kept],
            unguessable=unguessable[kept],
            columns=self._columns,
            given=np.bincount(column, minlength=self._columns) > 0,
            totals=totals,
            listed=np.where(whole, totals, np.bincount(stratum, count)),
            openings=self._openings(stratum, column, count, size, np.where(sampled, totals / seen, 0)),
            rows=rows,
            row_stratum=stratum[local],
            row_group=np.where(answer >= 0, np.cumsum(kept) - 1, MISSING)[local],
            row_size=size[local],
            refits=self._refits,
        )

    def _openings(self, stratum: Ints, column: Ints, count: Ints, size: Floats, weight: Floats) -> Openings:
        """`weight` is that of a label of size 1 in each stratum, or 0 where none was drawn."""
        largest, responses = np.zeros((2, len(weight), self._columns))
        np.maximum.at(largest, (stratum, column), size)
        np.add.at(responses, (stratum, column), count * size)
        # A level that the judge never gave could still come up: in one more response, not in one more label.
        host, absent = int((responses.sum(axis=1) * (weight > 0)).argmax()), ~responses.any(axis=0)
        largest[host, absent] = responses[host, absent] = largest[host].max()
        of, at = np.nonzero(responses * weight[:, None])
        # A label can't stand for more responses than the judge put in that column.
        sizes = np.minimum(largest[of, at], responses[of, at] / weight[of])
        levels = self._truth.shape[1]
        cells = at[:, None] + self._columns * np.arange(levels)
        return Openings(np.repeat(of, levels), cells.ravel(), np.repeat(sizes, levels))
