"""The human reference: one answer per item, shared between levels where the vote is tied."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from voirdire.data.ratings import Ratings
from voirdire.data.scale import MISSING, SKIPPED, Scale
from voirdire.data.types import Bools, Floats, Ints
from voirdire.validation.estimation.patterns import patterns
from voirdire.validation.of_humans.refits import Refits


@dataclass(frozen=True)
class Reference:
    answer: Ints
    """For each row, a row of `shares`, or MISSING, or SKIPPED if nobody did more than skip it."""
    shares: Floats
    """Distinct answers by level."""
    refits: Refits | None = None
    """Where a model made the answers."""

    @classmethod
    def exact(cls, labels: Ints, levels: int) -> Reference:
        return cls(labels, np.eye(levels))


def touched(ratings: Ratings, rows: int) -> Bools:
    """The rows that somebody labelled or skipped."""
    found = np.zeros(rows, dtype=bool)
    for labels in [*ratings.humans.values(), *([] if ratings.final is None else [ratings.final])]:
        found |= labels != MISSING
    return found


def count_votes(humans: Collection[Ints], rows: Ints, levels: int) -> Ints:
    """Rows by levels."""
    votes = np.zeros((len(rows), levels), dtype=np.int32)
    for labels in humans:
        given = np.flatnonzero(labels[rows] >= 0)
        votes[given, labels[rows[given]]] += 1
    return votes


def settle(votes: Ints, scale: Scale) -> Floats:
    """The median on an ordered scale, else the commonest label. Each row needs a vote."""
    if scale.ordered:
        below, total = votes.cumsum(axis=1), votes.sum(axis=1, keepdims=True)
        lower, upper = (2 * below >= total).argmax(axis=1), (2 * below > total).argmax(axis=1)
        winners = np.eye(len(scale))[lower] + np.eye(len(scale))[upper]
    else:
        winners = votes == votes.max(axis=1, keepdims=True)
    shares: Floats = winners / winners.sum(axis=1, keepdims=True)
    return shares


def _deciding_votes(ratings: Ratings, rows: Ints) -> Ints:
    votes = count_votes(ratings.humans.values(), rows, len(ratings.scale))
    if ratings.final is not None:
        final = count_votes([ratings.final], rows, len(ratings.scale))
        votes = np.where(final.any(axis=1, keepdims=True), final, votes)
    return votes


def voted(votes: Ints, scale: Scale) -> Reference:
    """The outcome of each row's vote. A row without one is SKIPPED."""
    example, kind = patterns(votes.T)
    cast = votes[example].any(axis=1)
    shares, of_kind = np.unique(settle(votes[example[cast]], scale), axis=0, return_inverse=True)
    answer = np.full(len(example), SKIPPED)
    answer[cast] = of_kind.ravel()
    return Reference(answer[kind], shares)


def human_reference(ratings: Ratings, drawn: Bools) -> Reference:
    """The adjudicated label, else the vote, for the rows of the sample."""
    rows, answer = np.flatnonzero(drawn & touched(ratings, len(drawn))), np.full(len(drawn), MISSING)
    found = voted(_deciding_votes(ratings, rows), ratings.scale)
    answer[rows] = found.answer
    return Reference(answer, found.shares)


def disputed(ratings: Ratings, rows: Ints) -> Ints:
    """Those of the rows that have labels, but no strict majority and no adjudicated label."""
    votes = _deciding_votes(ratings, rows)
    return rows[np.flatnonzero(votes.any(axis=1) & (2 * votes.max(axis=1) <= votes.sum(axis=1)))]
