"""The steps of `sample` that a study and a frame share."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voirdire.auditing.records import Records
from voirdire.auditing.sample_checks import find_sample_reasons
from voirdire.auditing.sample_resolution import ResolvedSample
from voirdire.auditing.table_weights import weights_in
from voirdire.data.base_weights import WEIGHT_TOLERANCE, find_base_weights
from voirdire.data.cells import check_whole
from voirdire.data.design import STRATUM_COLUMN, WAVE_COLUMN, WEIGHT_COLUMN, Design
from voirdire.data.errors import InputError
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.estimation.weighting import OUTSIDE, Weighting, assumed
from voirdire.validation.of_humans.reference import touched
from voirdire.validation.sample.amendments import (
    UNASSIGNED,
    append_imported_waves,
    append_strata,
    exclude_rows,
    extend_design,
)
from voirdire.validation.sample.forecast import expected_widths
from voirdire.validation.sample.sampling import add_wave
from voirdire.validation.sample.strata import Sorting, describe_strata, get_weight_classes


@dataclass(frozen=True)
class SampleOptions:
    """The options of `sample`, as `Study.sample` documents them."""

    n: int
    seed: int
    assume_random: bool = False
    ignore_labels: bool = False
    exclude_without_text: bool = False

    def __post_init__(self) -> None:
        check_whole("n", self.n, 0 if self.assume_random or self.exclude_without_text else 1)
        check_whole("The seed", self.seed, 0)
        if self.assume_random and self.ignore_labels:
            raise InputError(
                "--assume-random adds the existing labels to the sample, and --ignore-labels "
                "leaves them out. Give one of them."
            )


@dataclass(frozen=True)
class SamplingFrame:
    """The responses to sample from, in the order of the earlier design's rows.

    Attributes:
        table: has the design's index, and any imported design columns.
        ratings: the labels of the primary question.
        has_text: for each row, whether an annotator has anything to read.
        records: the source of the further columns.
        run_here: as `Hearing.run_here`.
        later_count: how many of the last rows arrived after the existing labels.
        tested_ratings: `ratings` with any further judges by which those may have been selected.
    """

    table: Table
    responses: Responses
    ratings: Ratings
    has_text: Bools
    records: Records
    run_here: Collection[str] = ()
    later_count: int = 0
    tested_ratings: Ratings | None = None


def update_design(frame: SamplingFrame, earlier: Design | None, options: SampleOptions) -> Design:
    """Return `earlier`, or a new design, covering all of `frame` and with a further wave."""
    sorting = Sorting.of(frame.ratings)
    is_labelled = touched(frame.ratings, len(frame.table))
    design = extend_design(earlier, frame.table.frame.index)
    base_weights = find_base_weights(frame.table, is_labelled, earlier)
    if base_weights is None and design.base_weights is not None:
        raise InputError(
            f"The design was drawn from weighted rows, and {frame.table.source} no longer has "
            f"their {WEIGHT_COLUMN}. Restore that column."
        )
    design = replace(design, base_weights=base_weights)
    design = _handle_missing_text(design, frame.has_text, options)
    if not options.ignore_labels:
        design = _adopt_labels(design, frame, sorting, is_labelled, options)
    if options.n:
        design = add_wave(design.rows, frame.responses, frame.ratings, options.n, options.seed, design, sorting)
    else:
        design = _finish_without_wave(design)
    return replace(design, expected=expected_widths(design, frame.responses, sorting))


def _handle_missing_text(design: Design, has_text: Bools, options: SampleOptions) -> Design:
    """Exclude the rows without text if that was ever requested, and otherwise list them."""
    no_rows = np.empty(0, dtype=np.intp)
    if not has_text.any():
        if options.exclude_without_text:
            raise InputError(
                "No response has text, so --exclude-without-text would exclude all of them. "
                "Import the text, or omit the option if they are labelled elsewhere."
            )
        return replace(design, without_text=no_rows)
    if options.exclude_without_text or design.is_excluded.any():
        return replace(exclude_rows(design, ~has_text), without_text=no_rows)
    rows = np.flatnonzero(~has_text)
    if len(rows):
        logging.getLogger("voirdire").warning(
            f"No text to label in {len(rows):,} of {len(has_text):,} responses. Those that are "
            "sampled count as skipped, which widens the intervals. --exclude-without-text "
            "(exclude_without_text=True) leaves them out of the claim."
        )
    return replace(design, without_text=rows)


def _adopt_labels(
    design: Design,
    frame: SamplingFrame,
    sorting: Sorting,
    is_labelled: Bools,
    options: SampleOptions,
) -> Design:
    """Make the human labels on rows that have no stratum yet a part of `design`.

    Raises:
        InputError: if nothing says how those rows were selected.
    """
    is_new = design.stratum == UNASSIGNED
    is_new[len(is_new) - frame.later_count :] = False
    label_count = int((is_new & is_labelled).sum())
    if not label_count:
        return design
    imported = None if design.waves else weights_in(frame.table, None, sorting.column, is_labelled)
    if imported is not None and imported.kind == "stratified" and not is_labelled.all():
        weighting = _refine_strata(imported, design, is_new)
        wave_numbers = _read_wave_numbers(frame.table)
    elif options.assume_random or (design.waves and is_labelled[is_new].all()):
        weighting = assumed(frame.responses, sorting.column, is_labelled & is_new)
        weighting = _refine_strata(weighting, design, is_new)
        wave_numbers = np.zeros(len(is_new), dtype=np.intp)
        if imported is not None and design.base_weights is None:
            _check_equal_probabilities(weighting, imported)
        _check_randomness(weighting, frame, sorting.column)
    else:
        raise InputError(_describe_label_choice(label_count, int(is_new.sum()), frame.later_count))

    rows = np.flatnonzero(is_new & (weighting.stratum != OUTSIDE))
    _, codes = np.unique(weighting.stratum[rows], return_inverse=True)
    strata = describe_strata(frame.responses, sorting, rows, codes, design.row_weights[rows])
    drawn = rows[weighting.drawn[rows]]
    waves = [drawn[wave_numbers[drawn] == number] for number in np.unique(wave_numbers[drawn])]
    design = append_strata(design, rows, codes, strata)
    return append_imported_waves(design, waves, next(iter(frame.ratings.judges)))


def _refine_strata(weighting: Weighting, design: Design, is_new: Bools) -> Weighting:
    """Split the strata of `weighting` by the weight classes of `design`, and by `is_new`."""
    weight_classes = get_weight_classes(design.row_weights)
    _, codes = distinct_rows(weighting.stratum, weight_classes, is_new.astype(np.intp))
    return replace(weighting, stratum=np.where(weighting.stratum == OUTSIDE, OUTSIDE, codes))


def _describe_label_choice(label_count: int, row_count: int, later_count: int) -> str:
    if label_count == row_count and not later_count:
        return (
            f"All {row_count:,} responses already have human labels, so the audit needs no sample. "
            "To audit on a new sample alone, add --ignore-labels (ignore_labels=True)."
        )
    return (
        f"Human labels already exist on {label_count:,} of {row_count:,} responses that no sample "
        "covers. If those were drawn at random, overall or within model and judge level, add "
        "--assume-random (assume_random=True) to keep them in the sample. Otherwise add "
        "--ignore-labels (ignore_labels=True) to leave them out of the estimates."
    )


def _read_wave_numbers(table: Table) -> Ints:
    """Return each row's `sample_wave`, which `weights_in` has validated, or 0 if it has none."""
    if (column := table.find(WAVE_COLUMN)) is None:
        return np.zeros(len(table), dtype=np.intp)
    return pd.to_numeric(table.frame[column], errors="coerce").fillna(0).to_numpy(dtype=np.intp)


def _check_equal_probabilities(weighting: Weighting, imported: Weighting) -> None:
    """Refuse the assumed `weighting` if the `imported` weights vary within one of its strata."""
    rows = np.flatnonzero(weighting.drawn & imported.drawn)
    by_stratum = pd.Series(imported.size[rows]).groupby(weighting.stratum[rows])
    if (by_stratum.max() > (1 + WEIGHT_TOLERANCE) * by_stratum.min()).any():
        raise InputError(
            f"--assume-random contradicts the labels' {WEIGHT_COLUMN}, which varies within model "
            f"and judge level. Give every row its {STRATUM_COLUMN} to keep the labels in the "
            "sample, or use --ignore-labels (ignore_labels=True)."
        )


def _check_randomness(weighting: Weighting, frame: SamplingFrame, judge_levels: Ints) -> None:
    """Refuse labels that the audit would not accept as random, since a design would hide that."""
    if weighting.kind != "assumed":
        return
    sample = ResolvedSample(
        frame.table,
        frame.responses,
        judge_levels,
        is_labelled=weighting.drawn,
        known_weighting=weighting,
        assume_random=True,
        is_study=False,
    )
    if reasons := find_sample_reasons(sample, frame.tested_ratings or frame.ratings, frame.records, frame.run_here):
        raise InputError(
            "The existing labels cannot be taken as random, so use --ignore-labels "
            f"(ignore_labels=True). {' '.join(reasons)}"
        )


def _finish_without_wave(design: Design) -> Design:
    """Return `design`, amended with `n=0`, if it needs no further wave to cover its rows."""
    if uncovered_count := int((design.stratum == UNASSIGNED).sum()):
        raise InputError(f"n is 0, but the sample does not cover {uncovered_count:,} responses. Give 1 or more.")
    if not design.waves:
        raise InputError("n is 0, and no sampled response has text. Give 1 or more.")
    *earlier_waves, last_wave = design.waves
    last_wave = replace(last_wave, covered=len(design.rows))
    return replace(design, waves=(*earlier_waves, last_wave), used={})
