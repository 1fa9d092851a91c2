"""Writes one annotator's workbook: the items with drop-downs, and the rubric beside them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path

from openpyxl import Workbook
from openpyxl.comments import Comment
from openpyxl.formatting.rule import Rule
from openpyxl.styles import Alignment, Border, Font, NamedStyle, PatternFill, Side
from openpyxl.styles.differential import DifferentialStyle
from openpyxl.utils import absolute_coordinate, get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.worksheet import Worksheet
from rich.cells import cell_len

from voirdire.annotate.items import ALONE, LABELS_COLUMN, WARNING, Item, legible
from voirdire.data.cascade import Exclusion, list_exclusions
from voirdire.data.rubric import Question, Rubric

# Excel's limits are 32,767 UTF-16 units in a cell and 409 points in a row.
CELL_UNITS = 32_767
ROW_LINES, LINE_POINTS = 27, 15
# Its limit for an input message, and for a string in a formula, is 255 units.
MESSAGE_UNITS = 255
TEXT_WIDTHS = {"prompt": 36, "response": 84}
SKIP = "yes"

HOW_TO = (
    f"{WARNING} Take breaks. To leave an item out, choose '{SKIP}' under skip.",
    ALONE,
    "On the Labels tab, choose an answer for each question. You may sort and filter whole rows, and send the "
    "file back unfinished. Leave the key column as it is.",
)
CONTRADICTIONS = (
    "A drop-down offers only what the row's other answers allow, so delete those before you change your mind. "
    "Pasted answers that contradict each other turn red, and the row does not count until one is changed."
)
NOT_LISTED = "Choose a value from the list. The Rubric tab explains each."
RULED_OUT = "If another answer in this row rules yours out, delete that answer first."
TOO_LONG = "This text is longer than the row can show. Select the cell and read all of it in the formula bar."


def write_sheet(path: Path, rubric: Rubric, items: Sequence[Item], notices: Sequence[str] = ()) -> None:
    book = Workbook()
    book.properties.creator = "voirdire"
    for style in _styles():
        book.add_named_style(style)
    book.worksheets[0].title = "Labels"
    ranges = _write_rubric(book.create_sheet("Rubric"), rubric, notices)
    _write_items(book, rubric, items, ranges)
    # Zipped in memory: on a full disk, openpyxl would leave its archive open, to fail again when it is collected.
    book.save(content := BytesIO())
    path.write_bytes(content.getvalue())


def _styles() -> Iterator[NamedStyle]:
    line = Side(style="thin", color="C8CDD2")
    for name, colour, bold in (("plain", None, False), ("answer", "FFF9E5", False), ("head", "DDE5EC", True)):
        yield NamedStyle(
            name,
            font=Font(name="Calibri", size=11, bold=bold),
            fill=PatternFill("solid", fgColor=colour) if colour else PatternFill(),
            border=Border(left=line, right=line, bottom=line),
            alignment=Alignment(wrap_text=True, vertical="top"),
        )


def _put(tab: Worksheet, row: int, column: int, text: str, style: str = "plain") -> None:
    """Stores text as text, even if it starts with `=` or holds characters that XML forbids."""
    cell = tab.cell(row, column)
    cell.style = style
    if text:
        cell.value = legible(text)
        cell.data_type = "s"
        if text[0] in "=+-@'":
            cell.quotePrefix = True  # so that it stays text when the cell is edited


def _lines(text: str, width: int) -> int:
    return sum(max(1, math.ceil(cell_len(line) / width)) for line in text.split("\n"))


def _pieces(text: str) -> list[str]:
    """The text, cut to fit cells. A character takes at most two units."""
    if len(text.encode("utf-16-le")) <= 2 * CELL_UNITS:
        return [text]
    return [text[start : start + CELL_UNITS // 2] for start in range(0, len(text), CELL_UNITS // 2)]


def _write_items(book: Workbook, rubric: Rubric, items: Sequence[Item], ranges: dict[str, CellRange]) -> None:
    tab = book["Labels"]
    columns: list[tuple[str, int, list[str]]] = [("key", 17, [item.key for item in items])]
    for name, width in TEXT_WIDTHS.items():
        texts = [_pieces(getattr(item, name)) for item in items]
        for part in range(max(map(len, texts))):
            cells = [pieces[part] if part < len(pieces) else "" for pieces in texts]
            columns.append((f"{name} (part {part + 1})" if part else name, width, cells))
    if any(item.labels for item in items):
        columns.append((LABELS_COLUMN, 48, [item.labels for item in items]))
    first_answer, blank = len(columns) + 1, [""] * len(items)
    for question in rubric.questions:
        columns.append((question.name, min(30, 3 + max(map(len, [question.name, *question.scale.levels]))), blank))
    columns += [("skip", 8, blank), ("note", 30, blank)]

    lines = [2] * len(items)
    for column, (name, width, cells) in enumerate(columns, 1):
        tab.column_dimensions[get_column_letter(column)].width = width
        _put(tab, 1, column, name, "head")
        for at, text in enumerate(cells):
            _put(tab, at + 2, column, text, "answer" if column >= first_answer else "plain")
            if column >= first_answer:
                tab.cell(at + 2, column).number_format = "@"  # or a level such as 1-2 would turn into a date
            elif (needed := _lines(text, width) + 1) > lines[at]:
                lines[at] = min(needed, ROW_LINES)
                if needed > ROW_LINES:
                    tab.cell(at + 2, column).comment = Comment(TOO_LONG, "voirdire")
    for row, count in enumerate(lines, 2):
        tab.row_dimensions[row].height = count * LINE_POINTS

    letters = {
        question.name: get_column_letter(column) for column, question in enumerate(rubric.questions, first_answer)
    }
    sources = {name: f"Rubric!{absolute_coordinate(cells.coord)}" for name, cells in ranges.items()}
    restricted_sources = _write_allowed_levels(book, rubric, letters, ranges, len(items))
    sources |= restricted_sources
    lists = [(sources[question.name], _hint(question)) for question in rubric.questions]
    for column, (source, hint) in enumerate([*lists, (f'"{SKIP}"', "Leave this item out.")], first_answer):
        choices = DataValidation(type="list", formula1=source, allow_blank=True, prompt=_truncate(hint))
        choices.showErrorMessage = choices.showInputMessage = True
        choices.error = f"{NOT_LISTED} {RULED_OUT}" if source in restricted_sources.values() else NOT_LISTED
        choices.add(f"{get_column_letter(column)}2:{get_column_letter(column)}{len(items) + 1}")
        tab.add_data_validation(choices)
    _highlight_contradictions(tab, rubric, letters, len(items))
    # The workbook opens with A1 selected, so its message is the first thing that the annotator reads.
    greeting = DataValidation(promptTitle="Before you start", prompt=f"{WARNING} Read the Rubric tab first.")
    greeting.showInputMessage = True
    greeting.add("A1")
    tab.add_data_validation(greeting)
    tab.freeze_panes = "A2"
    tab.auto_filter.ref = tab.dimensions


def _write_allowed_levels(
    book: Workbook, rubric: Rubric, letters: Mapping[str, str], ranges: Mapping[str, CellRange], row_count: int
) -> dict[str, str]:
    """Add a hidden tab that lists, for each row of the Labels tab, the levels that are not ruled out.

    The formulas are in cells, so that each drop-down's source is still a plain range.

    Args:
        book: the workbook.
        rubric: gives the rules.
        letters: by question, its column on the Labels tab.
        ranges: by question, its levels on the Rubric tab.
        row_count: the number of items.

    Returns:
        For each question that a rule mentions, its drop-down's source, relative to row 2.
    """
    if not (exclusions := list_exclusions(rubric)):
        return {}
    tab = book.create_sheet("Choices")
    tab.sheet_state = "veryHidden"

    def get_level_cell(question: Question, level: int) -> str:
        return f"Rubric!$A${ranges[question.name].min_row + level}"

    sources, first_column = {}, 1
    for question in rubric.questions:
        conflicts = [list(_iter_conflicts(exclusions, question, level)) for level in range(len(question.levels))]
        if not any(conflicts):
            continue
        for level, answers in enumerate(conflicts):
            # Appending "" compares a typed number as text.
            tests = [
                f'Labels!${letters[other.name]}{{row}}&""={get_level_cell(other, other_level)}'
                for other, other_level in answers
            ]
            value = get_level_cell(question, level)
            formula = f'=IF(OR({",".join(tests)}),"",{value})' if tests else f"={value}"
            for row in range(2, row_count + 2):
                tab.cell(row, first_column + level, formula.format(row=row))
        last_column = first_column + len(question.levels) - 1
        sources[question.name] = f"Choices!${get_column_letter(first_column)}2:${get_column_letter(last_column)}2"
        first_column = last_column + 1
    return sources


def _iter_conflicts(exclusions: Sequence[Exclusion], question: Question, level: int) -> Iterator[tuple[Question, int]]:
    """Yield each answer, as a question and a level, that rules out `level` of `question`."""
    for exclusion in exclusions:
        excluded_levels = [
            each for each in range(len(exclusion.question.levels)) if each not in exclusion.allowed_levels
        ]
        if exclusion.question is question and level in excluded_levels:
            yield from ((exclusion.parent, each) for each in exclusion.parent_levels)
        elif exclusion.parent is question and level in exclusion.parent_levels:
            yield from ((exclusion.question, each) for each in excluded_levels)


def _highlight_contradictions(tab: Worksheet, rubric: Rubric, letters: Mapping[str, str], row_count: int) -> None:
    """Turn both cells red if two answers in a row break a rule of `rubric`, as a paste may do."""
    style = DifferentialStyle(font=Font(color="FFFFFF", bold=True), fill=PatternFill(bgColor="C00000"))
    for exclusion in list_exclusions(rubric):
        letter, parent_letter = letters[exclusion.question.name], letters[exclusion.parent.name]
        rule_applies = _format_membership(parent_letter, exclusion.parent, exclusion.parent_levels)
        is_allowed = _format_membership(letter, exclusion.question, exclusion.allowed_levels)
        formula = f'AND({rule_applies},${letter}2<>"",NOT({is_allowed}))'
        for highlighted in (parent_letter, letter):
            cells = f"{highlighted}2:{highlighted}{row_count + 1}"
            tab.conditional_formatting.add(cells, Rule(type="expression", dxf=style, formula=[formula]))


def _format_membership(letter: str, question: Question, levels: Sequence[int]) -> str:
    """Return a formula for whether row 2 of column `letter` holds one of `levels` of `question`."""
    values = [_truncate(question.scale.levels[level]).replace('"', '""') for level in levels]
    # Appending "" compares a typed number as text.
    comparisons = [f'${letter}2&""="{value}"' for value in values]
    return f"OR({','.join(comparisons)})"


def _truncate(text: str) -> str:
    """Return as much of `text` as fits in `MESSAGE_UNITS`, without characters that XML forbids."""
    return legible(text).encode("utf-16-le")[: 2 * MESSAGE_UNITS].decode("utf-16-le", "ignore")


def _hint(question: Question) -> str:
    """Shown beside the selected cell."""
    return "\n".join(filter(None, [question.text, *(level.title for level in question.levels if level.name)]))


def _write_rubric(tab: Worksheet, rubric: Rubric, notices: Sequence[str]) -> dict[str, CellRange]:
    """Returns, for each question, the cells that list its values."""
    widths = (22, 26, 62, 52)
    for column, width in enumerate(widths, 1):
        tab.column_dimensions[get_column_letter(column)].width = width
    row = 0

    def line(*cells: str, style: str = "plain") -> None:
        nonlocal row
        row += 1
        spans = widths if len(cells) > 1 else [sum(widths)]
        for column, text in enumerate(cells, 1):
            _put(tab, row, column, text, style)
        if len(cells) == 1:
            tab.merge_cells(start_row=row, end_row=row, start_column=1, end_column=len(widths))
        tab.row_dimensions[row].height = 5 + LINE_POINTS * max(map(_lines, cells, spans, strict=True))

    contradictions = CONTRADICTIONS if list_exclusions(rubric) else None
    for paragraph in filter(None, (*notices, *HOW_TO, contradictions, rubric.instructions)):
        line(paragraph)
    ranges = {}
    for question in rubric.questions:
        row += 1
        heading = f"{question.name}: {question.text}" if question.text else question.name
        if rule := question.depends_on:
            heading += f" If {rule.question} is not {' or '.join(rule.when)}, this is {rule.otherwise}."
        line(heading, style="head")
        ranges[question.name] = CellRange(f"A{row + 1}:A{row + len(question.levels)}")
        for level in question.levels:
            line(level.value, level.name or "", level.description or "", "\n".join(level.examples))
    return ranges
