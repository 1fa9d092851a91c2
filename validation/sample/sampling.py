"""Draws a wave of the sample."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.cells import check_whole
from voirdire.data.design import Design, Wave
from voirdire.data.errors import InputError
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.types import Ints
from voirdire.validation.of_humans.reference import Reference, human_reference
from voirdire.validation.sample.allocation import share_out
from voirdire.validation.sample.amendments import UNASSIGNED, append_strata, extend_design
from voirdire.validation.sample.strata import FLOOR, Sorting, stratify


def next_wave(design: Design, responses: Responses, ratings: Ratings, n: int) -> Ints:
    """How many of `n` more labels each of the design's strata would get, as `draw` shares them out."""
    return share_out(design, Sorting.of(ratings), _labels_so_far(design, ratings, len(responses)), n)


def _labels_so_far(design: Design, ratings: Ratings, rows: int) -> Reference | None:
    drawn = np.zeros(rows, dtype=bool)
    drawn[design.drawn] = True
    reference = human_reference(ratings, drawn)
    return reference if (reference.answer >= 0).any() else None


def add_wave(
    rows: pd.Index[Any],
    responses: Responses,
    ratings: Ratings,
    n: int,
    seed: int,
    earlier: Design | None = None,
    sorting: Sorting | None = None,
) -> Design:
    """Return a design with `n` more rows than `earlier`, whose rows must be the first of `rows`.

    Earlier strata stay as they are, so that all waves together are one stratified random sample.
    Rows that have no stratum yet get strata of their own.
    """
    check_whole("n", n, 1)
    check_whole("The seed", seed, 0)
    design = extend_design(earlier, rows)
    included_count = int((~design.is_excluded).sum())
    if n > (left := included_count - len(design)):
        fix = f"Ask for {left:,} or fewer." if left else "Every response is in the sample."
        raise InputError(f"n is {n:,}, but {left:,} responses are left to draw from. {fix}")

    sorting, number = sorting or Sorting.of(ratings), len(design.waves) + 1
    if len(new_rows := np.flatnonzero(design.stratum == UNASSIGNED)):
        proportional_count = round((len(design) + n) * len(new_rows) / included_count)
        label_count = min(n, max(FLOOR, proportional_count))
        weights = design.row_weights[new_rows]
        codes, strata = stratify(responses, sorting, new_rows, label_count, weights)
        design = append_strata(design, new_rows, codes, strata)

    reference = _labels_so_far(design, ratings, len(rows))
    wanted = share_out(design, sorting, reference, n)
    rng = np.random.default_rng([seed, number])
    free = rng.permutation(np.delete(np.arange(len(rows)), design.drawn))
    place_in_stratum = pd.Series(free).groupby(design.stratum[free]).cumcount().to_numpy()
    # Shuffled again: thinly sampled strata would otherwise come first.
    chosen = rng.permutation(free[place_in_stratum < wanted[design.stratum[free]]])
    return replace(
        design,
        drawn=np.concatenate([design.drawn, chosen]),
        waves=(*design.waves, Wave(int(n), int(seed), len(rows), next(iter(ratings.judges)))),
        used={
            "other_judges": list(sorting.guess.others),
            "probabilities": list(sorting.guess.with_probabilities),
            "left_out": sorting.guess.left_out,
            "labels": 0 if reference is None else int((reference.answer >= 0).sum()),
        },
    )
