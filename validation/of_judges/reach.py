"""How far one judge got through the responses, and how those stand for the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voirdire.data.scale import MISSING, Scale
from voirdire.data.types import Bools, Floats, Ints
from voirdire.validation.agreement import asked_weights
from voirdire.validation.estimation.evidence import Tally
from voirdire.validation.estimation.slicing import carried_by, narrowed_to
from voirdire.validation.estimation.weighting import OUTSIDE, Weighting
from voirdire.validation.of_humans.reference import Reference
from voirdire.validation.sample.strata import judge_columns
from voirdire.validation.trial import Trial


@dataclass(frozen=True, eq=False)
class Reach:
    trial: Trial
    scale: Scale
    labels: Ints
    on_trial: bool
    run_here: bool
    """Whether a missing label is known to mean that the judge was never asked."""

    @cached_property
    def column(self) -> Ints:
        return judge_columns(self.labels, self.scale)

    @cached_property
    def scored(self) -> Bools:
        """A judge that voirdire ran is scored on the responses that it has got to."""
        given: Bools = self.labels != MISSING
        return given if self.run_here else np.ones_like(given)

    @cached_property
    def in_part(self) -> bool:
        """Whether the responses that the judge was never asked about are left out, and not held against it."""
        rest = (self.trial.weighting.counted > 0) & ~self.trial.weighting.drawn
        # A table can't tell "not asked" from "no answer". For its judge on trial, an empty cell is a failure.
        given = self.labels != MISSING if self.on_trial else self.labels >= 0
        return bool(not self.scored.all() or (rest.any() and not (given & rest).any()))

    @property
    def unfinished(self) -> bool:
        """Whether some of the sample has yet to be judged."""
        return not self.scored[self.trial.weighting.drawn].all()

    def narrowed(self, weighting: Weighting) -> Weighting:
        """Strata made from an unfinished run put what it had not reached with its unparsed answers.

        Those can't stand for the rest. The run went in random order, so all that it reached does.
        """
        inside = weighting.stratum != OUTSIDE
        if not (left := ~self.scored & inside).any():
            return weighting
        with_level = (self.trial.kin < self.trial.kin.max()) & inside
        beyond_sample = weighting.stratum[with_level & ~weighting.drawn]
        set_apart = not (left & with_level).any() and not np.isin(weighting.stratum[left], beyond_sample).any()
        if weighting.kind == "assumed" or (len(beyond_sample) and set_apart):
            return narrowed_to(weighting, self.scored)
        return weighting

    @cached_property
    def weights(self) -> Floats:
        """Each row's weight in the judge's own shares."""
        if self.on_trial and not self.in_part:
            return self.trial.weighting.counted
        return asked_weights(self.narrowed(self.trial.weighting), self.labels)

    @cached_property
    def as_judged(self) -> Tally:
        """The judge's answers in the place of the humans'. Strata that it has not reached have no label."""
        weighting, asked = self.narrowed(self.trial.weighting), self.weights > 0
        unreached = _unreached(weighting, asked) & (weighting.counted > 0)
        return Tally(
            np.where(asked, 0, np.where(unreached, 1, OUTSIDE)),
            np.where(unreached, weighting.size, self.weights),
            np.zeros_like(self.column),
            1,
            Reference.exact(np.where(asked, self.column, MISSING), len(self.scale) + 1),
            self.trial.kin if unreached.any() else None,
        )

    def against(self, reference: Reference) -> Tally:
        """For a judge that was run in part: the labels of what it reached, each with its design weight.

        A stratum that it has not reached counts as one without labels, so the limits allow for any outcome there.
        """
        weighting = self.trial.weighting
        asked = self.scored if self.run_here else weighting.drawn
        if weighting.kind == "assumed" or self.unfinished:
            weighting = self.narrowed(weighting)
        asked = asked & (weighting.stratum != OUTSIDE)
        unreached = _unreached(weighting, asked)
        column, answer = self._guessed(asked, unreached), np.where(unreached, MISSING, reference.answer)
        # So that a stratum with no label yet has the judge's answers, and not its gaps.
        weighting = carried_by(carried_by(weighting, asked), asked & (answer != MISSING))
        labelled = replace(reference, answer=answer)
        return Tally(
            weighting.stratum,
            weighting.size,
            column,
            len(self.scale) + 1,
            labelled,
            self.trial.kin,
            estimated_totals=weighting.two_phase,
        )

    def _guessed(self, asked: Bools, unreached: Bools) -> Ints:
        """`column`, with the `unreached` rows spread over the levels as the most similar `asked` ones are."""
        column, kin = self.column.copy(), self.trial.kin
        for level in np.unique(kin[unreached]) if asked.any() else ():
            rows, alike = unreached & (kin == level), asked & (kin == level)
            given = np.sort(column[alike if alike.any() else asked])
            # Steps of the golden ratio spread any stretch of rows evenly.
            column[rows] = given[(np.arange(1, rows.sum() + 1) * 0.6180339887 % 1 * len(given)).astype(np.intp)]
        return column


def _unreached(weighting: Weighting, asked: Bools) -> Bools:
    """The rows of the strata in which the judge was asked nothing."""
    left: Bools = (weighting.stratum != OUTSIDE) & ~asked
    return left & ~np.isin(weighting.stratum, weighting.stratum[asked]) if left.any() else left
