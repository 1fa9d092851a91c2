"""Determines how the labelled rows of a table or a study represent all of its rows.

The selection probabilities come from a design, from a weight column, or from the user's statement
that the rows were drawn at random. They are never inferred from the labels.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from voirdire.auditing.table_weights import weights_in, with_waves
from voirdire.data.base_weights import find_base_weights, read_base_weights
from voirdire.data.errors import InputError
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.scale import MISSING
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints
from voirdire.validation.estimation.weighting import Weighting, assumed, with_base_weights
from voirdire.validation.of_humans.reference import touched
from voirdire.validation.sample.strata import judge_columns

_ASSUMPTION = "If they were drawn at random, overall or within model and judge level"
_TABLE_FIX = (
    f"{_ASSUMPTION}, give --assume-random (assume_random=True). If voirdire drew them, give "
    "design=, or audit the study. If they have sampling weights, give --weight COL. "
    "Rows that were picked in any other way support no estimate: draw a sample."
)
_STUDY_FIX = (
    f"{_ASSUMPTION}, set `assume_random: true` in study.yaml, or give --assume-random. If they "
    "have sampling weights, import those as a column sample_weight. Otherwise run voirdire sample."
)


@dataclass(frozen=True)
class ResolvedSample:
    """The sample that every question of an audit shares.

    Attributes:
        table: the source of the weight and wave columns.
        responses: each row's model, condition and prompt.
        judge_levels: each row's level from the judge on trial, on the primary question. It is
            constant if that judge was run only on the sample. This is `Trial.kin`.
        is_labelled: the rows with a human label or a skip on the primary question.
        known_weighting: from a design or a weight column. None if there is neither.
        assume_random: whether the user stated that the labelled rows were drawn at random.
        is_study: whether messages name the options of a study, or those of a single table.
    """

    table: Table
    responses: Responses
    judge_levels: Ints
    is_labelled: Bools
    known_weighting: Weighting | None
    assume_random: bool
    is_study: bool

    def get_weighting(self, ratings: Ratings) -> Weighting:
        """Return the weighting of the question that has these `ratings`.

        Raises:
            InputError: if only some rows are labelled, and nothing states how they were selected.
        """
        if self.known_weighting is not None:
            return self.known_weighting
        is_labelled = touched(ratings, len(self.responses))
        if is_labelled.any() and not is_labelled.all() and not self.assume_random:
            if not self.is_labelled.all():
                raise InputError(self._describe_missing_design(is_labelled))
            # In a census, the rows that lack a further question's label are unfinished work.
            is_labelled = self.is_labelled
        weighting = with_waves(assumed(self.responses, self.judge_levels, is_labelled), self.table)
        if read_base_weights(self.table) is None:
            return weighting
        base_weights = find_base_weights(self.table, is_labelled)
        return weighting if base_weights is None else with_base_weights(weighting, base_weights)

    def _describe_missing_design(self, is_labelled: Bools) -> str:
        return (
            f"{self.table.source}: {is_labelled.sum():,} of {len(is_labelled):,} responses have a "
            "human label, and no design or weights say how those were selected. "
            + (_STUDY_FIX if self.is_study else _TABLE_FIX)
        )


def resolve_sample(
    table: Table,
    responses: Responses,
    ratings: Ratings,
    *,
    design_weighting: Weighting | None = None,
    weight: str | None = None,
    assume_random: bool = False,
    run_here: Collection[str] = (),
    is_study: bool = False,
) -> ResolvedSample:
    """Return the sample behind the labels in `ratings`.

    Args:
        table: a row per response, with any weight, stratum and wave columns.
        responses: those of `table`.
        ratings: the labels of the primary question, with at least one judge.
        design_weighting: that of a stored design, which takes precedence over any weight column.
        weight: the weight column. None finds it by name, and "" means none.
        assume_random: whether labelled rows with no design and no weights were drawn at random.
        run_here: as `Hearing.run_here`.
        is_study: whether `table` is a study's.
    """
    judge, judge_labels = next(iter(ratings.judges.items()))
    judge_levels = judge_columns(judge_labels, ratings.scale)
    is_labelled = touched(ratings, len(responses))
    known = design_weighting or weights_in(table, weight, judge_levels, is_labelled)
    is_sampled = known.drawn if known else is_labelled
    if judge not in run_here and _answers_only_sample(judge_labels, is_sampled):
        # The level is unknown outside the sample, so it can't define strata.
        judge_levels = np.zeros_like(judge_levels)
        known = design_weighting or weights_in(table, weight, judge_levels, is_labelled)
    return ResolvedSample(table, responses, judge_levels, is_labelled, known, assume_random, is_study)


def mark_unjudged(ratings: Ratings, weighting: Weighting, run_here: Collection[str]) -> Ratings:
    """Return `ratings`, with MISSING outside the sample if the first judge has no answer there.

    A judge's empty cell is otherwise read as a failure to answer, and scored as an error.
    """
    judge = next(iter(ratings.judges), None)
    if judge is None or judge in run_here:
        return ratings
    labels = ratings.judges[judge]
    if not _answers_only_sample(labels, weighting.drawn):
        return ratings
    marked_labels = np.where(weighting.drawn, labels, MISSING).astype(labels.dtype)
    return replace(ratings, judges=ratings.judges | {judge: marked_labels})


def _answers_only_sample(judge_labels: Ints, is_sampled: Bools) -> bool:
    return not is_sampled.all() and not (judge_labels[~is_sampled] >= 0).any()
