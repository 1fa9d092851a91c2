"""`sample` on one table, with no study."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from voirdire.auditing.records import TableRecords
from voirdire.auditing.table_input import Levels, Names, as_levels, named_columns
from voirdire.auditing.table_weights import design_weighting, signature
from voirdire.data.design import Design
from voirdire.data.errors import InputError, quoted
from voirdire.data.inference import resolve_scale
from voirdire.data.probabilities import table_probabilities
from voirdire.data.ratings import Groups, Ratings, Responses
from voirdire.data.reading import as_list
from voirdire.data.table import Table
from voirdire.data.types import Bools
from voirdire.steps.sample_design import SampleOptions, SamplingFrame, update_design


def sample(
    frame: pd.DataFrame,
    *,
    judge: Names,
    levels: Levels | None = None,
    question_type: str | None = None,
    by: str | None = None,
    condition: str | None = None,
    n: int = 300,
    seed: int = 0,
    design: Design | None = None,
    humans: Names = (),
    final: str | None = None,
    assume_random: bool = False,
    ignore_labels: bool = False,
    exclude_without_text: bool = False,
) -> Design:
    """Draw `n` rows to label, stratified by model, condition, judge level and the doubt on it.

    Args:
        frame: a row per response. If every row has a `sample_weight`, the rows are themselves a
            sample, and the design keeps those weights.
        judge: the column of the judge on trial, or a list that starts with it. The others'
            disputes steer the sample, as do any columns `JUDGE:p:LEVEL` of probabilities.
        levels: the scale from low to high. Inferred if left out.
        question_type: `ordinal` or `nominal`. By default ordinal if `levels` is given, else
            inferred.
        by: the column of the evaluated model. By default `model`, if there is one.
        condition: the column of the condition. By default `condition`, if there is one.
        n: the number of rows to draw.
        seed: the random seed.
        design: an earlier design on this frame, to which a further wave is added.
        humans: a column per annotator, with the labels so far, from which this wave learns.
        final: a column of adjudicated labels, which override their vote.
        assume_random: the labels on rows that `design` does not cover were drawn at random,
            overall or within model and judge level. They join the sample.
        ignore_labels: leave those labels out of the sample.
        exclude_without_text: exclude the rows that have no text from the claim.
    """
    options = SampleOptions(n, seed, assume_random, ignore_labels, exclude_without_text)
    table = Table(frame)
    if not len(table):
        raise InputError(f"{table.source} has no rows. Give a row per response.")
    judges = named_columns(table, judge)
    if not judges:
        raise InputError(f"{table.source}: no judge was named. Give its column with --judge.")
    annotators, finals = named_columns(table, humans), named_columns(table, as_list(final or ()))
    if both := set(judges) & {*annotators, *finals}:
        raise InputError(f"The column {quoted(both.pop())} is given as a judge and as a human. Give it once.")
    scale = resolve_scale(table, judges, annotators + finals, as_levels(levels), question_type)
    scale = scale.marked(None, None)
    if not frame.index.is_unique:
        raise InputError("The frame's index repeats, so it can't name the rows. Call reset_index(drop=True).")
    if design is not None:
        table = _align_to_design(table, design, by)
    ratings = Ratings(
        scale,
        judges={str(name): scale.judge_labels(table, name) for name in judges},
        humans={str(name): scale.human_labels(table, name) for name in annotators},
        final=scale.human_labels(table, finals[0]) if finals else None,
        probabilities=partial(table_probabilities, table, scale),
    )
    responses = Responses.of(table, by, condition, "", prompt="")
    has_text = _find_rows_with_text(table, responses.models)
    texts = {name: table.find(name) for name in ("prompt", "response")}
    arm_columns = [table.pick(by, "model"), table.pick(condition, "condition")]
    records = TableRecords.of(table, ratings, next(iter(finals), None), texts, arm_columns)
    sampling_frame = SamplingFrame(table, responses, ratings, has_text, records)
    updated = update_design(sampling_frame, design, options)
    return replace(updated, signature=signature(table, updated, by))


def _align_to_design(table: Table, design: Design, by: str | None) -> Table:
    """Return `table` with the rows of `design` first. Refuse a table that is not the design's."""
    design_weighting(design, table, signature(table, design, by), whole=True)
    index = table.frame.index
    if index[: len(design.rows)].equals(design.rows):
        return table
    return Table(table.frame.loc[design.rows.append(index.difference(design.rows, sort=False))])


def _find_rows_with_text(table: Table, models: Groups) -> Bools:
    """Return which rows can be labelled, by the rule that `backlog.with_text` applies to a study.

    A prompt with an empty response can be, if the model's other responses show that it was asked.
    """
    has_response = _find_filled_cells(table, "response")
    is_answering_model = np.isin(models.codes, models.codes[has_response])
    return has_response | (is_answering_model & _find_filled_cells(table, "prompt"))


def _find_filled_cells(table: Table, name: str) -> Bools:
    if (column := table.find(name)) is None:
        return np.zeros(len(table), dtype=bool)
    cells = table.frame[column]
    return (cells.notna() & cells.astype(str).str.strip().ne("")).to_numpy(dtype=bool)
