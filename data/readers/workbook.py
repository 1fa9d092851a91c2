"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

from voirdire.data.cells import cell_text
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.readers.grid import Row, Usual, find_header, to_frame
from voirdire.data.readers.limits import check_archive
from voirdire.data.readers.source import Source
from voirdire.data.store.responses import FIELDS
from voirdire.data.table import Table

SUFFIXES = (".xlsx", ".xlsm")
# openpyxl makes an object for every cell that a tab spans, merges or links.
MAX_CELLS = 5_000_000
CELL = re.compile(rb"<(?:\w+:)?c[ >/]")
AREA = re.compile(rb"<(?:\w+:)?(?:mergeCell|hyperlink) [^<>]*?ref=.([A-Z]+\d+:[A-Z]+\d+)")
NEVER_COMPUTED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read(source: Source) -> Table:
    """The tab whose header has the expected names."""
    tabs = {name: rows for name, rows in _tabs(source).items() if any(map(any, rows))}
    known = _known(tabs, source.expected)
    likely = [name for name in tabs if known[name] >= min(2, max(known.values()))]
    if len(likely) > 1 and known[likely[0]]:
        raise InputError(f"{source.path}: the tabs {listed(likely)} could each be the table. Save each as a file.")
    rows = tabs[likely[0]] if likely else []
    return Table(to_frame(source.path, rows, source.expected, source.shelf), str(source.path))


def _known(tabs: Mapping[str, list[Row]], expected: Sequence[str]) -> dict[str, int]:
    """How many of the most telling names each tab's header has."""
    telling = [name for name in expected if not isinstance(name, Usual)]
    named = [name for name in telling if name not in FIELDS]
    for names, least in ((telling, 2), (named, 1), (expected, 0)):
        known = {tab: find_header(rows, names)[0][0] for tab, rows in tabs.items()}
        if max(known.values(), default=0) >= least:
            break
    return known


def _tabs(source: Source) -> dict[str, list[Row]]:
    """Leaves out the tabs that only a program can unhide, which hold its own working data."""
    from openpyxl.reader.excel import ExcelReader

    try:
        uncomputed_cells = _check_parts(source)
        # openpyxl warns of every feature that it would not write back.
        with warnings.catch_warnings(action="ignore"):
            reader = ExcelReader(source.path, data_only=True)
            reader.read()
            parts = {sheet.name: relationship.target for sheet, relationship in reader.parser.find_sheets()}
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in zipfile, in the XML parser or in openpyxl itself
        raise InputError(
            f"{source.path} is not a readable .xlsx workbook ({error}). Save it again, without a password."
        ) from error
    tabs = {}
    for tab in reader.wb.worksheets:
        if tab.sheet_state == "veryHidden":
            continue
        if cell := uncomputed_cells.get(parts[tab.title]):
            raise InputError(
                f"{source.path}, cell {cell}: its formula was never computed, so it would read as "
                "empty. Open the workbook in a spreadsheet program, and save it."
            )
        _check_cells(source, tab.title, tab.max_row * tab.max_column)
        rows = tabs[tab.title] = [[_shown(cell) for cell in row] for row in tab.iter_rows()]
        # A cell merged downwards, such as a model's name, holds for each of its rows.
        for area in tab.merged_cells.ranges:
            for row in rows[area.min_row : area.max_row]:
                row[area.min_col - 1] = rows[area.min_row - 1][area.min_col - 1]
    return tabs


def _shown(cell: Any) -> str:
    """An id such as 007 is often the number 7, in the format 000."""
    text = cell_text(cell.value)
    return text.zfill(len(cell.number_format)) if text.isdigit() and not cell.number_format.strip("0") else text


def _check_cells(source: Source, part: str, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{source.path}: {quoted(part)} spans over {MAX_CELLS:,} cells. Save the table as CSV.")


def _check_parts(source: Source) -> dict[str, str]:
    """Refuse a workbook that is too large. Return, by part, a cell whose formula has no value."""
    from openpyxl.worksheet.cell_range import CellRange

    uncomputed_cells = {}
    with zipfile.ZipFile(source.path) as archive:
        check_archive(source.path, archive.infolist())
        cells = 0
        for member in archive.infolist():
            with archive.open(member) as file:
                content = file.read(member.file_size + 1)
            if "worksheets/" not in member.filename:
                continue
            areas = (CellRange(area.decode()).size for area in AREA.findall(content))
            cells += sum(size["rows"] * size["columns"] for size in areas) + sum(1 for _ in CELL.finditer(content))
            _check_cells(source, member.filename, cells)
            if formula := NEVER_COMPUTED.search(content):
                uncomputed_cells[member.filename] = formula[1].decode()
    return uncomputed_cells
