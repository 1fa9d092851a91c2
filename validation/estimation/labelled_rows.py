"""The labelled rows one by one, with their design weights, for figures that don't fit in one judge's table."""

from collections.abc import Iterable

import numpy as np
import scipy

from voirdire.data.scale import MISSING
from voirdire.data.types import Floats, Ints
from voirdire.validation.estimation.clustering import get_labels_per_prompt
from voirdire.validation.estimation.margins import summing
from voirdire.validation.estimation.slicing import carried_by
from voirdire.validation.estimation.weighting import OUTSIDE
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.refits import fit_variance


class LabelledRows:
    """Those of some rows on which all of some judges can be set against the humans."""

    def __init__(self, hearing: Hearing, judges: list[str], rows: Ints) -> None:
        weighting, answer = hearing.trial.weighting, hearing.reference.answer
        for reach in (hearing.reaches[judge] for judge in judges):
            if weighting.kind == "assumed" or reach.unfinished:
                weighting = reach.narrowed(weighting)
            answer = np.where(reach.scored & (weighting.stratum != OUTSIDE), answer, MISSING)
        if hearing.sliced:
            weighting = carried_by(weighting, answer != MISSING)
        inside = weighting.stratum != OUTSIDE
        self.rows: Ints = rows[inside[rows]]
        self.stratum: Ints = weighting.stratum[self.rows]
        size, answer = weighting.size[self.rows], answer[self.rows]
        whole = np.bincount(weighting.stratum[inside], weighting.size[inside])
        totals, seen, counts = (
            np.bincount(self.stratum, each, len(whole)) for each in (size, size * (answer != MISSING), None)
        )
        is_known_total = np.isclose(totals, whole) & (not weighting.two_phase)
        self._listed = np.where(is_known_total, totals, counts).clip(1)

        self.share: Floats = size / max(float(totals.sum()), 1)
        """Each row's own share of the responses."""
        self.weight: Floats = self.share * np.divide(totals, seen, np.ones(len(seen)), where=seen > 0)[self.stratum]
        """The share that each row's label stands for, or would."""
        self.known: Ints = np.flatnonzero(answer >= 0)
        self.unknown: Ints = np.flatnonzero((answer < 0) & ((answer != MISSING) | (seen == 0)[self.stratum]))
        """Skipped by everybody, or in a stratum that has no label. Like `known`, these are positions in `rows`."""
        self.truth: Floats = hearing.reference.shares[answer[self.known]]
        """For each known row, the reference's share of each level."""
        self._refits = hearing.reference.refits

        prompts = hearing.trial.responses.prompts
        self._prompts = None if prompts is None else prompts[self.rows]
        freedom = len(self.known) - int(np.count_nonzero(np.bincount(self.stratum[self.known])))
        if self._prompts is not None and (units := np.count_nonzero(np.bincount(self._prompts))) > 1:
            freedom = min(freedom, int(units) - 1)
        self.freedom = float(max(freedom, 1))
        labelled_prompts = None if self._prompts is None else self._prompts[self.known]
        self.labels_per_prompt = get_labels_per_prompt(labelled_prompts)

    def fit_variances(self, worths: Iterable[Floats], contrasts: Floats) -> Floats:
        """What a fitted reference adds to `variances`. For each figure, `worths` has the known rows by levels."""
        if self._refits is None:
            return np.zeros(len(contrasts))
        rows, weight = self.rows[self.known], self.weight[self.known, None]
        return fit_variance(contrasts @ np.array([self._refits.changes(rows, weight * each) for each in worths]))

    def variances(self, influence: Floats, contrasts: Floats) -> Floats:
        """Of each contrast of the weighted sums of `influence`, which is known rows by figures, centred on 0."""
        strata, stratum, weight = len(self._listed), self.stratum[self.known], self.weight[self.known]
        labels, mass = np.bincount(stratum, minlength=strata), np.bincount(stratum, weight, strata)
        averaging = scipy.sparse.csr_array(
            (weight / mass[stratum], (stratum, np.arange(len(weight)))), (strata, len(weight))
        )
        means = averaging @ influence
        # A stratum's only label has no spread of its own, so its distance from the overall mean stands in.
        residuals = influence - (means * (labels > 1)[:, None])[stratum]
        residuals *= (weight * np.sqrt(labels / np.maximum(labels - 1, 1))[stratum])[:, None]

        def squares(terms: Floats) -> Floats:
            found: Floats = ((contrasts @ (terms.T @ terms)) * contrasts).sum(axis=1)
            return found

        variances = squares(residuals) + squares(means * (mass / np.sqrt(self._listed))[:, None])
        if self._prompts is None:
            return variances
        # Every row brings its stratum's mean to its prompt, and a labelled row its residual too.
        by_prompt = summing(self._prompts).tocsc()
        of_stratum = scipy.sparse.csr_array(
            (self.share, (np.arange(len(self.rows)), self.stratum)), (len(self.rows), strata)
        )
        of_prompt = (by_prompt @ of_stratum) @ means + by_prompt[:, self.known] @ residuals
        units, together = len(of_prompt), squares(of_prompt)
        # Where a prompt has several labels, a few prompts can carry a figure, so the weightiest counts once more.
        if (shared := 1 - units / len(self.known)) > 0:
            together += shared * np.array([np.abs(of_prompt @ each).max() for each in contrasts]) ** 2
        apart = squares(residuals) + squares(means * np.sqrt(np.bincount(self.stratum, self.share**2, strata))[:, None])
        widened: Floats = variances + (together * units / max(units - 1, 1) - apart).clip(0)
        return widened
