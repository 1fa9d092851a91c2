"""Matches items by their text, for annotators who labelled them under different ids."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from voirdire.data.imports.file_names import PROMPT_COLUMNS, RESPONSE_COLUMNS
from voirdire.data.prompt_identity import NO_PROMPT, hash_prompt_column
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.table import Table
from voirdire.data.types import Ints
from voirdire.validation.of_humans.overlap import align_teams

# `text` is the field of Label Studio's text classification templates.
ITEM_TEXT_COLUMNS = (*RESPONSE_COLUMNS, "text")
CONTEXT_COLUMNS = ("prompt", *PROMPT_COLUMNS)


def match_items_by_text(
    table: Table,
    ratings: Ratings,
    responses: Responses,
) -> tuple[Ratings, dict[str, int]]:
    """Joins the labels of annotators who share no row of `table` but labelled the same texts.

    Args:
        table: the rows, with their text.
        ratings: their labels.
        responses: their models, conditions and runs, which must match as the text does.

    Returns:
        `ratings` with those labels moved, and for each annotator how many were.
    """
    humans, moved_counts = align_teams(ratings.humans, partial(_get_content_keys, table, responses))
    return replace(ratings, humans=humans), moved_counts


def _get_content_keys(table: Table, responses: Responses, rows: Ints) -> Ints:
    """Returns a code for each of `rows`: equal for equal content, and -1 without a text."""

    def hash_columns(names: tuple[str, ...]) -> list[Ints]:
        columns = filter(None, map(table.find, names))
        return [hash_prompt_column(table.frame[column].iloc[rows]) for column in columns]

    texts = hash_columns(ITEM_TEXT_COLUMNS)
    has_text = np.any([hashes != NO_PROMPT for hashes in texts], axis=0)
    groups = (responses.models, responses.conditions, responses.runs)
    parts = [*texts, *hash_columns(CONTEXT_COLUMNS), *(group.codes[rows] for group in groups)]
    return np.where(has_text, pd.MultiIndex.from_arrays(parts).factorize()[0], -1)
