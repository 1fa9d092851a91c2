"""A set of responses' estimated shares, with all that a comparison with another set must know of their error."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from voirdire.data.types import Floats, Ints
from voirdire.validation.estimation.evidence import Evidence, Tally
from voirdire.validation.estimation.intervals import VOIDING_SHARE


@dataclass(frozen=True)
class Shares:
    """A value per outcome, such as a level. A cell is a stratum in which some of the responses have no label."""

    value: Floats
    below: Floats
    above: Floats
    """How far unknown labels could move the value."""
    cell_weight: Floats
    cell_labels: Floats
    """The labels of a simple random sample from an endless cell that would tell as much."""
    cell_share: Floats
    """Cells by outcomes."""
    prompts: Ints
    prompt_weight: Floats
    heaviest_row: float
    influence: Floats
    """Prompts by outcomes: each prompt's part in the error, to first order."""
    refitted: Floats
    """Outcomes by refits of the reference: the change in the value."""

    @classmethod
    def of(cls, evidence: Evidence, outcomes: Floats, prompt_of_row: Ints | None) -> Shares:
        """`outcomes` is levels by outcomes. Without prompts, each response is its own."""
        total, known, by_stratum = evidence.totals.sum(), ~evidence.unknown, evidence.by_stratum
        mass, outcome = evidence.mass / total, evidence.truth[:, : len(outcomes)] @ outcomes
        value, means = mass @ outcome, (by_stratum(mass * outcome.T) / by_stratum(mass)).T

        left = 1 - by_stratum(evidence.count.astype(np.float64)) / np.bincount(evidence.row_stratum)
        cells = (left > 0) & (by_stratum(known.astype(np.float64)) > 0)
        weight = by_stratum(known * mass)[cells]
        # Unequal weights count for fewer labels (Kish). One label less gives a cell the unbiased variance.
        labels = np.maximum(weight**2 / by_stratum(known * mass**2 / evidence.count)[cells] - 1, 1) / left[cells]
        per_label = np.zeros(len(cells))
        per_label[cells] = 1 / labels
        unbiased = np.sqrt(1 + known * per_label[evidence.stratum])[:, None]

        # Every row contributes its stratum's mean, and a labelled row also its weighted residual.
        of_row = evidence.rows if prompt_of_row is None else prompt_of_row[evidence.rows]
        prompts, prompt = np.unique(of_row, return_inverse=True)
        rows = np.flatnonzero(evidence.row_group >= 0)
        group = evidence.row_group[rows]
        amounts = np.concatenate([evidence.row_size / total, (mass / evidence.count)[group]])
        places = np.concatenate([prompt, prompt[rows]]), np.concatenate([evidence.row_stratum, len(means) + group])
        terms = np.vstack([means - value, unbiased * (outcome - means[evidence.stratum])])
        return cls(
            value=value,
            below=(mass * evidence.unknown) @ outcome,
            above=(mass * evidence.unknown) @ (1 - outcome),
            cell_weight=weight,
            cell_labels=labels,
            cell_share=(by_stratum(known * mass * outcome.T)[:, cells] / weight).T.clip(0, 1),
            prompts=prompts,
            prompt_weight=np.bincount(prompt, evidence.row_size) / total,
            heaviest_row=evidence.row_size.max() / total,
            influence=sparse.coo_array((amounts, places), shape=(len(prompts), len(terms))) @ terms,
            refitted=(evidence.refit_moves.sum(axis=2)[:, : len(outcomes)] @ outcomes).T / total,
        )

    def __sub__(self, other: Shares) -> Shares:
        """For shares that rest on different labels."""
        prompts = (
            self.prompts if np.array_equal(self.prompts, other.prompts) else np.union1d(self.prompts, other.prompts)
        )
        influence, weight = np.zeros((len(prompts), len(self.value))), np.zeros(len(prompts))
        for sign, side in ((1, self), (-1, other)):
            at = np.searchsorted(prompts, side.prompts)
            influence[at] += sign * side.influence
            weight[at] = np.maximum(weight[at], side.prompt_weight)
        return Shares(
            value=self.value - other.value,
            below=self.below + other.above,
            above=self.above + other.below,
            cell_weight=np.concatenate([self.cell_weight, -other.cell_weight]),
            cell_labels=np.concatenate([self.cell_labels, other.cell_labels]),
            cell_share=np.vstack([self.cell_share, other.cell_share]),
            prompts=prompts,
            prompt_weight=weight,
            heaviest_row=max(self.heaviest_row, other.heaviest_row),
            influence=influence,
            refitted=self.refitted - other.refitted,
        )


@dataclass(frozen=True)
class Measure:
    """Some outcomes, by one side's labels: a judge's or the humans'."""

    tally: Tally
    outcomes: Floats
    """Levels by outcomes: 1 where the level counts."""
    prompts: Ints | None
    unlabelled: str
    unguessable: str
    """Why some responses have no shares: none has a label, or too many have nothing to borrow one from."""

    def shares(self, rows: Ints, factor: Floats | None = None) -> Shares | str:
        """Or why there are none. `factor` scales each row's weight."""
        evidence = self.tally.evidence(rows, factor)
        if evidence is None:
            return self.unlabelled
        if evidence.mass[evidence.unguessable].sum() > VOIDING_SHARE * evidence.mass.sum():
            return self.unguessable
        return Shares.of(evidence, self.outcomes, self.prompts)

    @cached_property
    def by_row(self) -> Floats:
        """The first outcome of each response, or NaN where it has no label on the scale."""
        return self.tally.by_row(self.outcomes[:, 0])


class Sides(NamedTuple):
    judged: Measure
    corrected: Measure
