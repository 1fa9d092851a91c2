"""Finds which annotators can be compared, and matches items that they labelled under other ids."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import scipy

from voirdire.data.scale import MISSING
from voirdire.data.types import Bools, Ints

# Two teams labelled one set of items if this share of the smaller team's items match by content.
# A few matches are coincidence, such as a stock refusal that different prompts received.
MIN_MATCHED_SHARE = 0.5


def find_teams(humans: Mapping[str, Ints]) -> list[list[str]]:
    """Groups the annotators in `humans` who are linked, directly or not, through shared items.

    An annotator without a label is in no team. The teams are sorted by their members' names.
    """
    rows_by_name = {name: np.flatnonzero(humans[name] >= 0) for name in sorted(humans)}
    rows_by_name = {name: rows for name, rows in rows_by_name.items() if len(rows)}
    if not rows_by_name:
        return []
    items = np.concatenate(list(rows_by_name.values()))
    annotators = np.repeat(np.arange(len(rows_by_name)), list(map(len, rows_by_name.values())))
    labelled = scipy.sparse.csr_array((np.ones(len(items)), (annotators, items)))
    _, team_codes = scipy.sparse.csgraph.connected_components(labelled @ labelled.T, directed=False)
    teams: dict[int, list[str]] = {}
    for name, code in zip(rows_by_name, team_codes.tolist(), strict=True):
        teams.setdefault(code, []).append(name)
    return list(teams.values())


def align_teams(
    humans: Mapping[str, Ints], get_content_keys: Callable[[Ints], Ints]
) -> tuple[dict[str, Ints], dict[str, int]]:
    """Moves each team's labels to the rows in which an earlier team labelled the same content.

    Separate annotation projects give one item different ids, so their annotators share no row.

    Args:
        humans: each annotator's label for every row.
        get_content_keys: returns a code for each of the given rows, equal for equal content and
            negative where there is none. It is called only if there are several teams.

    Returns:
        The labels, and for each annotator whose labels moved, how many did.
    """
    aligned = dict(humans)
    moved_counts: dict[str, int] = {}
    teams = find_teams(humans)
    if len(teams) < 2:
        return aligned, moved_counts
    team_rows = [np.flatnonzero(_get_labelled_mask(humans, team)) for team in teams]
    labelled_rows = np.concatenate(team_rows)
    keys = pd.Series(get_content_keys(labelled_rows), labelled_rows)
    earlier_rows: list[Ints] = []
    for team, rows in zip(teams, team_rows, strict=True):
        for index, candidates in enumerate(earlier_rows):
            sources, targets = _match_rows(keys[rows], keys[candidates])
            if len(sources) < MIN_MATCHED_SHARE * min(len(rows), len(candidates)):
                continue
            for name in team:
                moved_counts[name] = int((humans[name][sources] >= 0).sum())
                aligned[name] = _move_labels(humans[name], sources, targets)
            earlier_rows[index] = np.concatenate([candidates, np.setdiff1d(rows, sources)])
            break
        else:
            earlier_rows.append(rows)
    return aligned, moved_counts


def _get_labelled_mask(humans: Mapping[str, Ints], team: list[str]) -> Bools:
    return np.asarray(np.any([humans[name] >= 0 for name in team], axis=0))


def _match_rows(source_keys: pd.Series[int], target_keys: pd.Series[int]) -> tuple[Ints, Ints]:
    """Returns the rows on each side whose key occurs exactly once on both sides."""
    sources = source_keys[source_keys >= 0].drop_duplicates(keep=False)
    targets = target_keys[target_keys >= 0].drop_duplicates(keep=False)
    indices = pd.Index(targets).get_indexer(pd.Index(sources))
    is_matched = indices >= 0
    return sources.index.to_numpy()[is_matched], targets.index.to_numpy()[indices[is_matched]]


def _move_labels(labels: Ints, sources: Ints, targets: Ints) -> Ints:
    moved = labels.copy()
    moved[targets] = labels[sources]
    moved[sources] = MISSING
    return moved
