"""Finds evidence in the data against the way that its labelled rows are weighted.

Each check yields sentences for `AuditFacts.input_reasons`. None of them changes a weight.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from voirdire.auditing.records import Records
from voirdire.auditing.sample_resolution import ResolvedSample
from voirdire.data.cells import cell_texts, distinct_texts, header_key, is_failure, score_in
from voirdire.data.design import STRATUM_COLUMN, WEIGHT_COLUMN
from voirdire.data.errors import listed, quoted
from voirdire.data.ratings import UNNAMED, Groups, Ratings
from voirdire.data.scale import MISSING
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints
from voirdire.validation.estimation.weighting import Weighting
from voirdire.validation.sample.balance import BalanceTest

# These bound the cells that are read: this many labelled rows, as many others, and these columns.
MAX_COMPARED_ROWS = 3000
MAX_COMPARED_COLUMNS = 100
# Ids in random order ascend in half of the adjacent pairs. Those of concatenated files restart.
MIN_ASCENDING_SHARE = 0.9
ORDER_PROBE_COUNT = 1000
# A judge is taken to be run in part if it has no answer on this share of the unlabelled rows, and
# the labelled rows have under `MAX_GAP_RATIO` of that share.
MIN_GAP_SHARE = 0.1
MAX_GAP_RATIO = 0.25
# Weights represent every row if their sum is at least this share of the row count.
MIN_WEIGHT_COVERAGE = 0.95
# An integer index that holds less of its range was selected from a larger frame.
MAX_SUBSET_DENSITY = 0.25

# What voirdire's readers and pandas' call a first column with an empty header.
_SAVED_INDEX_NAMES = ("column 1", "Unnamed: 0")
_WEIGHT_NAME = re.compile(r"((sampl(e|ing)|design|survey)_?)?(weights?|wt)|ipw|(inclusion|sampling|selection)_?prob\w*")


def find_sample_reasons(
    sample: ResolvedSample, ratings: Ratings, records: Records, run_here: Collection[str]
) -> tuple[str, ...]:
    """Return a sentence for each sign that `sample` does not represent the responses.

    Args:
        sample: what `resolve_sample` returned.
        ratings: the labels of the primary question.
        records: the source of the further columns.
        run_here: as `Hearing.run_here`.
    """
    weighting = sample.get_weighting(ratings)
    if not sample.is_labelled.any():
        return ()
    reasons: list[str] = []
    if next(iter(ratings.judges)) not in run_here:
        reasons += _check_judge_coverage(ratings, weighting)
    if not sample.is_study:
        reasons += _check_repeated_ids(sample)
    if weighting.kind == "assumed":
        reasons += _check_randomness(sample, weighting, ratings, records)
    if weighting.kind == "census" and not (sample.assume_random or weighting.two_phase):
        reasons += _check_census(sample, records)
    return tuple(reasons)


def _check_judge_coverage(ratings: Ratings, weighting: Weighting) -> Iterator[str]:
    """Report a first judge whose gaps may be failures, or rows that it was never given."""
    if weighting.kind == "stratified" or weighting.drawn.all():
        return
    judge, labels = next(iter(ratings.judges.items()))
    is_gap = labels < 0
    gap_share = is_gap[~weighting.drawn].mean()
    if gap_share < MIN_GAP_SHARE or is_gap[weighting.drawn].mean() >= MAX_GAP_RATIO * gap_share:
        return
    represented_share = weighting.size[weighting.drawn].sum() / weighting.counted.sum()
    if weighting.kind == "weights" and gap_share == 1 and represented_share >= MIN_WEIGHT_COVERAGE:
        return
    yield (
        f"{judge} has no answer on {is_gap[~weighting.drawn].sum():,} of the "
        f"{(~weighting.drawn).sum():,} responses outside the sample, so its level on them is "
        "unknown: run it on every response, or give the sample's weights."
    )


def _check_repeated_ids(sample: ResolvedSample) -> Iterator[str]:
    """Report labelled rows that share an id, and that the intervals take to be independent."""
    responses = sample.responses
    if responses.prompts is not None or (column := sample.table.find("id")) is None:
        return
    rows = _select_compared_rows(sample.is_labelled)
    rows = rows[sample.is_labelled[rows]]
    codes, texts = distinct_texts(sample.table.frame[column].iloc[rows])
    groups = [group.codes[rows] for group in (responses.models, responses.conditions, responses.runs)]
    has_id = np.array([not is_failure(text) for text in texts])[codes]
    is_repeated = pd.MultiIndex.from_arrays([codes, *groups]).duplicated() & has_id
    if is_repeated.any():
        yield (
            f"The id {quoted(texts[codes[is_repeated.argmax()]])} is on several labelled rows, which count as "
            "independent responses: delete the copies, or give `--annotator COL` if the rows are "
            f"ratings, or `--prompt-id {column}` if the ids name prompts."
        )


def _check_randomness(
    sample: ResolvedSample, weighting: Weighting, ratings: Ratings, records: Records
) -> Iterator[str]:
    rows = _select_compared_rows(sample.is_labelled)
    prompts = sample.responses.prompts
    test = BalanceTest(
        is_labelled=sample.is_labelled[rows],
        strata=weighting.stratum[rows],
        judge_levels=sample.judge_levels[rows],
        prompts=None if prompts is None else prompts[rows],
    )
    _, *other_judges = ratings.judges
    columns: dict[str, Ints] = {name: ratings.judges[name][rows].astype(np.intp) for name in other_judges}
    if records.columns:
        frame = records.read(records.columns[:MAX_COMPARED_COLUMNS], rows)
        columns |= {str(name): _encode_categories(cells) for name, cells in frame.items()}
    fix = "draw a sample with `voirdire sample`, or give their design or weights"
    if names := [name for name, categories in columns.items() if test.rejects_column(categories)]:
        yield (f"The labelled rows differ from the rest in {listed(names)} more than a random draw would: {fix}.")
    elif test.rejects_order() and _is_sorted_by_id(sample.table):
        yield f"The labelled rows are blocks of a table sorted by id, and no random draw: {fix}."


def _select_compared_rows(is_labelled: Bools) -> Ints:
    """Return a random subset of the labelled rows and one of the others, in the table's order."""
    rng = np.random.default_rng(0)
    groups = (np.flatnonzero(is_labelled), np.flatnonzero(~is_labelled))
    subsets = [rng.choice(rows, min(len(rows), MAX_COMPARED_ROWS), replace=False) for rows in groups]
    return np.sort(np.concatenate(subsets))


def _encode_categories(cells: pd.Series[str]) -> Ints:
    groups = Groups.of(cells)
    is_empty = np.array(groups.names) == UNNAMED
    return np.where(is_empty[groups.codes], MISSING, groups.codes)


def _is_sorted_by_id(table: Table) -> bool:
    """Whether the ids ascend, so that the rows were not shuffled after they were numbered."""
    rows = np.unique(np.linspace(0, len(table) - 1, ORDER_PROBE_COUNT).astype(np.intp))
    for column in filter(None, map(table.find, ("id", "prompt_id"))):
        keys = [_get_natural_key(text) for text in cell_texts(table.frame[column].iloc[rows])]
        is_ascending = [first < second for first, second in pairwise(keys) if first != second]
        if is_ascending and np.mean(is_ascending) >= MIN_ASCENDING_SHARE:
            return True
    return False


def _get_natural_key(text: str) -> str:
    """Return a key under which "r9" sorts before "r10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)


def _check_census(sample: ResolvedSample, records: Records) -> Iterator[str]:
    """Report a fully labelled table that is evidently a sample of a larger one."""
    weight_fix = "import its weights as sample_weight" if sample.is_study else "give `--weight`"
    fix = f"{weight_fix}, or `--assume-random` if the rows count equally"
    stratum_column = sample.table.find(STRATUM_COLUMN)
    if stratum_column and any(distinct_texts(sample.table.frame[stratum_column])[1]):
        yield f"The rows have a {STRATUM_COLUMN} and no weights, so they are a sample: {fix}."
    elif weight_column := _find_unused_weights(records, len(sample.table)):
        if "prob" in header_key(weight_column):
            fix = (
                f"add a column {WEIGHT_COLUMN} of 1 / probability, or give `--assume-random` if the rows count equally"
            )
        yield f"The column {quoted(weight_column)} may describe a sample's weights, and is unused: {fix}."
    elif _is_drawn_from_larger_frame(sample.table):
        yield (
            "The table's index shows that its rows were selected from a larger frame: give their "
            "design or `--weight`, or `--assume-random` (`assume_random=True`) if they count equally."
        )


def _find_unused_weights(records: Records, row_count: int) -> str | None:
    names = [name for name in records.columns if _WEIGHT_NAME.fullmatch(header_key(name))]
    if not names:
        return None
    rows = np.unique(np.linspace(0, row_count - 1, MAX_COMPARED_ROWS).astype(np.intp))
    for name, cells in records.read(names, rows).items():
        values = {score_in(text) for text in set(cells) if text.strip()}
        if len(values) > 1 and None not in values:
            return str(name)
    return None


def _get_source_index(frame: pd.DataFrame) -> pd.Index[Any]:
    """Return the index that pandas or R saved as an unnamed first column, or else that of `frame`."""
    if frame.columns[0] in _SAVED_INDEX_NAMES:
        with suppress(TypeError, ValueError, OverflowError):
            return pd.Index(np.asarray(frame.iloc[:, 0], dtype=object).astype(np.int64))
    return frame.index


def _is_drawn_from_larger_frame(table: Table) -> bool:
    """Whether the index is a sparse subset of row numbers that no filter on a column explains."""
    frame, index = table.frame, _get_source_index(table.frame)
    # A reshaped table is indexed by some of its file's row numbers, and a named index holds ids.
    if table.origin or table.harness or index.name is not None or index.dtype.kind not in "iu":
        return False
    if len(index) > MAX_SUBSET_DENSITY * (index.max() - index.min() + 1):
        return False
    if not index.is_monotonic_increasing:
        return True
    return all(len(set(cell_texts(cells.head(MAX_COMPARED_ROWS)))) > 1 for _, cells in frame.items())
