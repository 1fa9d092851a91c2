"""Does the judge err more on one value of a column than elsewhere, on responses of the same human levels?

An error is the squared distance in levels, as in quadratic kappa, since slips of one level would drown the rest.
The two mean errors are directly standardised, and their ratio gets an F test, with each sum taken as gamma.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from voirdire.data.ratings import Groups
from voirdire.data.types import Floats, Ints
from voirdire.validation.estimation.bootstrap import EXTRA_LABEL
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_judges.mistakes import distances

FEWEST_LABELS = 5


@dataclass(frozen=True)
class Errors:
    """A row for each labelled response that the judge is scored on."""

    rows: Ints
    prompts: Ints
    weights: Floats
    """By human level, the responses that the row stands for."""
    wrong: Floats
    """The same, times the judge's error."""

    @classmethod
    def of(cls, hearing: Hearing, judge: str) -> Errors:
        answer, prompts = hearing.reference.answer, hearing.trial.responses.prompts
        labelled = (answer >= 0) & hearing.scored(judge)
        rows = np.flatnonzero(labelled)
        weights = hearing.reference.shares[answer[rows]] * hearing.trial.weighting.label_weights(labelled)[:, None]
        errors = distances(hearing.ratings.judges[judge][rows], hearing.ratings.scale) ** 2
        return cls(rows, rows if prompts is None else prompts[rows], weights, weights * errors)


@dataclass(frozen=True)
class Excess:
    value: str
    error: float
    elsewhere: float
    """The other responses' mean error, had they the slice's mix of human levels."""
    p_value: float


def excess_errors(errors: Errors, groups: Groups) -> list[Excess]:
    """For each value with enough labels. `groups` has a value for each of the errors' rows."""
    parts = groups.split(np.arange(len(errors.rows)))
    mass, heaviest, wrong = (
        np.array([reduce(each[rows], axis=0) for rows in parts.values()])
        for reduce, each in ((np.sum, errors.weights), (np.max, errors.weights), (np.sum, errors.wrong))
    )
    products = np.array([_products(errors, rows) for rows in parts.values()])
    found = []
    for at, (value, rows) in enumerate(parts.items()):
        rest = np.arange(len(parts)) != at
        rest_mass = mass[rest].sum(axis=0)
        shared = (rest_mass > 0) * 1.0
        if len(rows) < FEWEST_LABELS or not (total := mass[at] @ shared):
            continue
        standard = mass[at] * shared / np.where(shared, rest_mass, 1)
        here, spread = wrong[at] @ shared, shared @ products[at] @ shared
        expected = wrong[rest].sum(axis=0) @ standard
        # Half an error more elsewhere, in the heaviest label, allows for those that the sample missed.
        unseen = (heaviest[rest].max(axis=0) * standard).max()
        there = expected + EXTRA_LABEL * unseen
        their_spread = standard @ products[rest].sum(axis=0) @ standard + EXTRA_LABEL * unseen**2
        p_value = special.fdtr(2 * here**2 / spread, 2 * there**2 / their_spread, there / here) if here else 1.0
        found.append(Excess(value, float(here / total), float(expected / total), float(p_value)))
    return found


def _products(errors: Errors, rows: Ints) -> Floats:
    """Levels by levels. One prompt's errors are summed first, so that they count as one event."""
    rows = rows[errors.wrong[rows].any(axis=1)]
    prompts, prompt = np.unique(errors.prompts[rows], return_inverse=True)
    adding = sparse.csr_array((np.ones(len(rows)), (prompt, np.arange(len(rows)))), (len(prompts), len(rows)))
    summed: Floats = adding @ errors.wrong[rows]
    return np.asarray(summed.T @ summed)
