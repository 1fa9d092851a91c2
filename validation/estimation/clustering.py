"""Widens intervals for the correlation between responses to one prompt."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
import scipy  # which loads its parts on first use

from voirdire.data.types import Floats, Ints
from voirdire.validation.estimation.bootstrap import EXTRA_LABEL, TAIL, UNSEEN
from voirdire.validation.estimation.evidence import Evidence
from voirdire.validation.estimation.figures import Figures

CRITICAL_Z = NormalDist().inv_cdf(1 - TAIL)
# The upper limit for a Poisson count k is about k + z sqrt(k) + SKEW_MARGIN: the Cornish-Fisher
# expansion of the quantile of Gamma(k + EXTRA_LABEL).
SKEW_MARGIN = EXTRA_LABEL + (CRITICAL_Z**2 - 1) / 3
# With events in this many prompts, the next such prompt exceeds them all with probability under
# 2.5%, so the observed prompts are taken to show how events cluster.
MANY_PROMPTS = 40
# Under this many prompts in all, MANY_PROMPTS shrinks with the square root of their count, so that
# events in nearly all of 25 prompts count as many, and events in all of 10 do not.
FULL_SAMPLE_PROMPTS = 100
# From this many labels per labelled prompt, the labels are a sample of prompts, not of responses.
CLUSTERED_LABELS_PER_PROMPT = 2
# A linearised variance below this is rounding error: the metric cannot vary.
MIN_VARIANCE = 1e-14


def student_factor(groups: int) -> float:
    """How much wider a 95% interval is when its variance was estimated from this many groups."""
    return float(scipy.special.stdtrit(groups - 1, 1 - TAIL)) / CRITICAL_Z


def get_unseen_prompt_weight(event_prompt_count: Floats, prompt_count: Floats | int) -> Floats:
    """Returns how much of the allowance for unseen whole prompts applies.

    It is 0 with events in many prompts, and rises linearly to 1 with events in half as many.

    Args:
        event_prompt_count: the effective number of prompts in which an error, or another event
            that moves the metric towards the limit, was observed.
        prompt_count: the number of prompts in the sample.
    """
    many = MANY_PROMPTS * np.sqrt(np.minimum(prompt_count / FULL_SAMPLE_PROMPTS, 1))
    return np.asarray(np.clip(2 - 2 * event_prompt_count / many, 0, 1))


def get_labels_per_prompt(prompts: Ints | None) -> float:
    """Returns the mean number of labels in a prompt, given each label's prompt or None."""
    return 1.0 if prompts is None or not len(prompts) else len(prompts) / _count_distinct(prompts)


def scale_step_to_prompts(
    step: Floats | float,
    event_count: Floats | float,
    labels_per_prompt: Floats | float,
) -> Floats:
    """Returns how far an unseen event may move a linearised metric.

    That is a whole prompt's labels if nothing varied, and falls to one label as events are seen.

    Args:
        step: the furthest that one label could move the metric.
        event_count: how many labels were observed to move the metric, such as disagreements.
        labels_per_prompt: the mean number of labels in a prompt.
    """
    return np.asarray(step * np.maximum(labels_per_prompt / (1 + event_count), 1))


@dataclass(frozen=True)
class ClusterAdjustment:
    """What clustering does to the margins of some metrics. Arrays have a value per metric."""

    margin_factor: Floats
    """The square root of the design effect, at least 1."""
    skew_margin: Floats
    """An addition to the margin on the side of its sign."""
    influence: Floats
    """Metrics by groups: the derivative in each group's mass. 0 for a metric that cannot vary."""

    def widen(self, offset: Floats, side: int) -> Floats:
        """Widens `offset`, a limit less its estimate, on `side`: -1 for lower, 1 for upper."""
        return self.margin_factor * offset + side * np.maximum(side * self.skew_margin, 0)


class PromptEffect:
    """A design effect (Kish, 1965): the linearised variance by prompt, over that by row.

    Every row contributes its stratum's mean influence, and a labelled row also its weighted
    residual. The standard error grows with the square root of the design effect. The skew grows
    faster, as a few whole prompts are fewer events than their rows.
    """

    def __init__(self, evidence: Evidence, prompt_of_row: Ints) -> None:
        self._evidence = evidence
        stratum_count = len(evidence.totals)
        labelled = np.flatnonzero(evidence.row_group >= 0)
        group = evidence.row_group[labelled]
        rows = np.concatenate([np.arange(len(prompt_of_row)), labelled])
        terms = np.concatenate([evidence.row_stratum, stratum_count + group])
        amounts = np.concatenate([evidence.row_size, (evidence.mass / evidence.count)[group]])

        def compute_gram_matrix(unit: Ints) -> scipy.sparse.csr_array:
            shape = (int(unit.max()) + 1, stratum_count + len(evidence.mass))
            summed = scipy.sparse.csr_array((amounts, (unit, terms)), shape=shape)
            return summed.T @ summed

        self._by_row = compute_gram_matrix(rows)
        self._by_prompt = compute_gram_matrix(prompt_of_row[rows])
        unlabelled_cubes = evidence.row_size * evidence.row_size * evidence.row_size
        unlabelled_cubes[labelled] = 0
        self._unlabelled_cubes = np.bincount(evidence.row_stratum, unlabelled_cubes, stratum_count)

        prompt_count = _count_distinct(prompt_of_row)
        labelled_prompt_count = _count_distinct(prompt_of_row[labelled])
        if len(labelled) >= CLUSTERED_LABELS_PER_PROMPT * labelled_prompt_count:
            prompt_count = labelled_prompt_count
        self._prompt_count = prompt_count
        self._labels_per_prompt = len(labelled) / prompt_count
        sample_size = max(prompt_count, 2)
        self._small_sample = student_factor(sample_size) ** 2 * sample_size / (sample_size - 1)

    @classmethod
    def of(cls, evidence: Evidence, prompts: Ints | None) -> PromptEffect | None:
        """None where the prompts are unknown, or none of them is repeated."""
        if prompts is None:
            return None
        of_row = prompts[evidence.rows]
        return cls(evidence, of_row) if _count_distinct(of_row) < len(of_row) else None

    def compute_adjustment(self, figures: Figures, by_group: Floats) -> ClusterAdjustment:
        """Linearises `figures`, whose weights by group are `by_group`."""
        evidence = self._evidence
        sums = (by_group @ evidence.mass)[..., None]
        step = 1e-6 * evidence.mass.min()
        change = figures.combine(sums + step * by_group) - figures.combine(sums)
        influence = np.nan_to_num(change) / step
        means = evidence.by_stratum(influence * evidence.mass) / evidence.totals
        residuals = influence - means[:, evidence.stratum]
        terms = np.hstack([means, residuals])

        row_variance = _evaluate_quadratic_form(self._by_row, terms)
        varies = row_variance > MIN_VARIANCE
        prompt_variance = _evaluate_quadratic_form(self._by_prompt, terms)
        design_effect = np.where(varies, prompt_variance / row_variance, 0)
        margin_factor = np.sqrt(np.maximum(design_effect * self._small_sample, 1))

        # For a count of rare events this is what one event adds to the metric.
        row_skew = np.where(varies, self._sum_row_cubes(means, residuals) / row_variance, 0)
        # The bootstrap's margin has the rows' skew already, and `margin_factor` scales that.
        skew_factor = np.maximum(self._get_skew_effect(design_effect) - margin_factor, 0)
        skew_margin = SKEW_MARGIN * row_skew * skew_factor
        return ClusterAdjustment(margin_factor, skew_margin, influence * varies[:, None])

    def allow_for_unseen_prompts(
        self, limit: Floats, side: int, figures: Figures, by_group: Floats, influence: Floats
    ) -> Floats:
        """Moves `limit` out to where a few whole prompts that never came up would take a metric.

        A design effect can't show that events come a whole prompt at a time if few were observed.

        Args:
            limit: each metric's limit so far.
            side: -1 for lower limits, 1 for upper limits.
            figures: the metrics.
            by_group: their weights by group.
            influence: that of their `ClusterAdjustment`.
        """
        # Unseen errors only lower an agreement, but they move a prevalence either way.
        applies = np.logical_or(side < 0, figures.is_prevalence)
        if self._labels_per_prompt <= 1 or not applies.any():
            return limit
        event_prompt_count = self._count_event_prompts(side * influence)
        weight = applies * get_unseen_prompt_weight(event_prompt_count, self._prompt_count)
        if not weight.any():
            return limit
        sums = (by_group @ self._evidence.mass)[..., None]
        added_mass = UNSEEN * weight[:, None] * self._prompt_mass
        values = figures.combine(sums + added_mass * figures.weights)
        furthest = side * np.fmax(side * limit, np.fmax.reduce(side * values, axis=1))
        return np.where(weight > 0, furthest, limit)

    @cached_property
    def _prompt_mass(self) -> Floats:
        """For each cell, the responses that one prompt's labels would represent in it."""
        evidence, openings = self._evidence, self._evidence.openings
        label_sizes = np.bincount(evidence.stratum, evidence.count * evidence.size)
        opening_weights = openings.size * (evidence.totals / label_sizes)[openings.stratum]
        cell_weights = np.zeros(evidence.spread.shape[1])
        np.maximum.at(cell_weights, openings.cell, opening_weights)
        mean_prompt_mass = evidence.totals.sum() / self._prompt_count
        return np.asarray(np.minimum(self._labels_per_prompt * cell_weights, mean_prompt_mass))

    def _get_skew_effect(self, design_effect: Floats) -> Floats:
        """Returns the factor on third moment over variance, for beta-binomial prompts."""
        excess = np.maximum(design_effect - 1, 0)
        other_labels = self._labels_per_prompt - 1
        correlation = np.minimum(excess / other_labels, 1) if other_labels > 0 else 1.0
        return np.asarray(1 + 2 * excess / (1 + correlation))

    def _sum_row_cubes(self, means: Floats, residuals: Floats) -> Floats:
        """Returns each metric's third moment, with the rows taken as independent."""
        evidence = self._evidence
        label_weight = evidence.mass / evidence.count
        of_label = evidence.size * means[:, evidence.stratum] + label_weight * residuals
        label_counts = evidence.count * ~evidence.unknown
        labelled_sum = (of_label * of_label * of_label) @ label_counts
        return np.asarray(labelled_sum + (means * means * means) @ self._unlabelled_cubes)

    def _count_event_prompts(self, influence: Floats) -> Floats:
        """Returns Kish's effective number of prompts that hold labels of positive `influence`."""
        evidence = self._evidence
        events = np.maximum(influence, 0) * ~evidence.unknown
        terms = np.hstack([np.zeros((len(events), len(evidence.totals))), events])
        squares = _evaluate_quadratic_form(self._by_prompt, terms)
        return np.asarray(np.where(squares > 0, (events @ evidence.mass) ** 2 / squares, 0))


def _count_distinct(codes: Ints) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _evaluate_quadratic_form(matrix: scipy.sparse.csr_array, vectors: Floats) -> Floats:
    """Returns v' `matrix` v for each row v of `vectors`."""
    return np.asarray((vectors.T * (matrix @ vectors.T)).sum(axis=0))
