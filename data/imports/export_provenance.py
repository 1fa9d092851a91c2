"""Reads which judges came after the human labels in the study that a table was exported from.

Without this, importing an export into a new study would clear a tuned judge, because a judge and
human labels from one file count as independent.
"""

import json
from collections.abc import Sequence

import numpy as np

from voirdire.data.cells import folded
from voirdire.data.columns import cells_of, filled
from voirdire.data.exporting import METADATA_COLUMN, STATUS_COLUMN
from voirdire.data.imports.label_columns import LabelColumn
from voirdire.data.table import Table
from voirdire.data.types import Bools


def find_metadata_columns(table: Table) -> list[str]:
    """Returns the columns of `table` that describe another study, and so are not stored."""
    if table.find(METADATA_COLUMN) is None:
        return []
    return [column for name in (METADATA_COLUMN, STATUS_COLUMN) if (column := table.find(name))]


def find_exposed_rows(table: Table, columns: Sequence[LabelColumn]) -> dict[str, Bools]:
    """Returns the rows with human labels, for each judge of `columns` that was late."""
    late_judges, human_columns = _read_metadata(table)
    judges = [each.rater for each in columns if each.role == "judge" and _get_exported_name(each) in late_judges]
    if not judges:
        return {}
    present_columns = filter(None, map(table.find, human_columns))
    masks = [filled(cells_of(table.frame[column])) for column in present_columns]
    # If the human labels were cut from the file, any row may have had one.
    is_exposed = np.any(masks, axis=0) if masks else np.ones(len(table), dtype=bool)
    return dict.fromkeys(judges, is_exposed)


def _get_exported_name(column: LabelColumn) -> str:
    """Returns the case-folded NAME of a column NAME:QUESTION, which `--as` does not change."""
    return folded(column.column.rpartition(":")[0] or column.column)


def _read_metadata(table: Table) -> tuple[set[str], set[str]]:
    """Returns the case-folded names of the late judges, and the columns of human labels."""
    late_judges: set[str] = set()
    human_columns: set[str] = set()
    if (column := table.find(METADATA_COLUMN)) is None:
        return late_judges, human_columns
    cells = cells_of(table.frame[column])
    for index in np.flatnonzero(filled(cells)).tolist():
        try:
            for question in json.loads(str(cells[index]))["questions"]:
                late_judges.update(map(folded, question["facts"].get("late_judges", ())))
                raters = question["raters"]
                humans = [*raters.get("human", ()), *raters.get("final", ())]
                human_columns.update(f"{name}:{question['name']}" for name in humans)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            problem = "this is not the JSON of an export. Export again, or rename the column."
            raise table.error(index, column, problem) from error
    return late_judges, human_columns
