"""Who has labelled or still holds each sampled item, and which items need one more annotator."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voirdire.data.scale import MISSING
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import Packet
from voirdire.data.types import Bools, Ints

FIRST_LABELS = 2


def assigned(packets: Sequence[Packet], rater: Rater, *, awaited: bool = False) -> Ints:
    own = (each.rows for each in packets if each.rater == rater and not (awaited and each.released))
    return np.unique(np.concatenate([np.empty(0, dtype=np.intp), *own]))


@dataclass(frozen=True)
class Workload:
    """Each array has a value for each of `rows`, on the primary question."""

    rows: Ints
    labels: Mapping[Rater, Ints]
    """The annotators'."""
    decided: Bools
    packets: Sequence[Packet]
    imported: Bools | np.bool = np.False_
    """Labelled before the sample was drawn, so not handed out."""

    def given_to(self, rater: Rater, *, awaited: bool = False) -> Bools:
        return np.isin(self.rows, assigned(self.packets, rater, awaited=awaited))

    def has_met(self, rater: Rater) -> Bools:
        met: Bools = self.given_to(rater) | (self.labels[rater] != MISSING)
        return met

    def still_out(self) -> Ints:
        """How many annotators have yet to answer."""
        pending_counts = np.zeros(len(self.rows), dtype=np.intp)
        for rater, labels in self.labels.items():
            pending_counts += self.given_to(rater, awaited=True) & (labels == MISSING)
        return pending_counts

    def wanted(self) -> tuple[Ints, Bools]:
        """Under third-on-dispute: the first labels that nobody has been asked for, and the ties to break."""
        given = np.array([*self.labels.values()]).reshape(len(self.labels), len(self.rows))
        count, out = (given >= 0).sum(axis=0), self.still_out()
        differ = ((given >= 0) & (given != given.max(axis=0, initial=0))).any(axis=0)
        is_open = ~(self.decided | self.imported)
        ties = (count == FIRST_LABELS) & differ & (out == 0) & is_open
        return np.maximum(FIRST_LABELS - count - out, 0) * is_open, ties

    def due(self, team: Collection[Rater]) -> Ints:
        """How many of the wanted labels this team can still give."""
        short, ties = self.wanted()
        free = sum((~self.has_met(rater) for rater in team), np.zeros(len(self.rows), dtype=np.intp))
        return np.minimum(short + ties, free)
