"""The upload form: one widget per keyword argument of `voirdire.audit`.

Each label names the command-line option, because error messages and provisional reasons do.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from voirdire.auditing.thresholds import parse_thresholds
from voirdire.data.cells import header_key, printable
from voirdire.data.design import WEIGHT_COLUMN
from voirdire.data.ratings import REFERENCES
from voirdire.data.reading import as_list
from voirdire.data.scale import MAX_LEVELS, QUESTION_TYPES
from voirdire.data.table import Table

type Kind = Literal["column", "columns", "levels", "choice", "text", "lines", "flag", "integer"]

FIELDS_PER_ROW = 3
# A longer value is a judge's remark, which may quote a response, so it is not offered as a level.
MAX_LEVEL_LENGTH = 40


@dataclass(frozen=True)
class Field:
    """One widget of the form.

    Attributes:
        parameter: the keyword argument of `voirdire.audit`.
        placeholder: what applies while the widget is empty, or an example of its syntax.
        default_column: the name by which `audit` finds the column if none is selected.
        choices: the options of a field of kind "choice".
    """

    parameter: str
    kind: Kind
    label: str
    placeholder: str = "None"
    default_column: str = ""
    choices: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        return f"pick-{self.parameter}"


LABEL_FIELDS = (
    Field("judge", "columns", "Judges (`--judge`)", "The first is on trial"),
    Field("humans", "columns", "Annotators (`--human`)", "A column each"),
    Field("final", "column", "Adjudicated label (`--final`)"),
)
SECTIONS = {
    "Labels": LABEL_FIELDS,
    "Scale": (
        Field("levels", "levels", "Levels, low to high (`--levels`)", "Inferred"),
        Field("positive", "levels", "Positive levels (`--positive`)", "All but the lowest"),
        Field("severe", "levels", "Severe levels (`--severe`)", "The upper half"),
        Field("question_type", "choice", "Type (`--type`)", "Inferred", choices=QUESTION_TYPES),
        Field("value_map", "lines", "Other spellings (`--map`)", "[COL:]A=B,... (one per line)"),
        Field("cuts", "lines", "Score cut points (`--cuts`)", "[COL:]A,B,... (one per line)"),
    ),
    "Sample": (
        Field("weight", "column", "Sampling weight (`--weight`)", default_column=WEIGHT_COLUMN),
        Field("assume_random", "flag", "Labelled rows were drawn at random (`--assume-random`)"),
    ),
    "Other columns": (
        Field("by", "column", "Evaluated model (`--by`)", default_column="model"),
        Field("condition", "column", "Condition (`--condition`)", default_column="condition"),
        Field("run", "column", "Run (`--run`)", default_column="run"),
        Field("id_column", "column", "Response's id (`--id`)", default_column="id"),
        Field("prompt_id", "column", "Prompt's id (`--prompt-id`)", default_column="prompt_id"),
        Field("annotator", "column", "Rater, in a long table (`--annotator`)", "Found by name"),
        Field("prompt", "column", "Prompt's text", default_column="prompt"),
        Field("response", "column", "Response's text", default_column="response"),
        Field("model_name", "text", "Model of every row (`--model-name`)"),
    ),
    "Analysis": (
        Field("baseline", "text", "Baseline condition (`--baseline`)", "Inferred"),
        Field("reference", "choice", "Reference (`--reference`)", "vote", choices=REFERENCES),
        Field("seed", "integer", "Seed (`--seed`)", "0"),
        Field("thresholds", "lines", "Thresholds (`--threshold`)", "NAME=VALUE (one per line)"),
        Field(
            "same_family",
            "lines",
            "Same family (`--same-family`)",
            "JUDGE=MODEL,... (one per line)",
        ),
        Field("slices", "columns", "Slices (`--slice`)"),
        Field("aimed", "column", "Aimed category (`--aimed`)", default_column="aimed_category"),
    ),
}
FIELDS = tuple(field for fields in SECTIONS.values() for field in fields)


def draw_fields(table: Table) -> None:
    """Draw every field for `table`. Values persist in the session while the form is not shown."""
    for title, fields in SECTIONS.items():
        st.subheader(title, anchor=False)
        for start in range(0, len(fields), FIELDS_PER_ROW):
            row = fields[start : start + FIELDS_PER_ROW]
            for column, field in zip(st.columns(FIELDS_PER_ROW), row, strict=False):
                with column:
                    _draw_field(field, table)


def get_audit_options() -> dict[str, Any]:
    """Return the keyword arguments for `voirdire.audit`, without those of empty fields."""
    options = {}
    for field in FIELDS:
        value = st.session_state[field.key]
        if field.kind == "lines":
            value = [line.strip() for line in value.splitlines() if line.strip()]
        elif field.kind == "text":
            value = value.strip()
        # For a column, "" is an explicit "none", which overrides `default_column`.
        if value or (value == "" and field.kind == "column"):
            options[field.parameter] = value
    options["thresholds"] = parse_thresholds(options.get("thresholds", ()))
    return options


def find_missing_columns(table: Table) -> list[str]:
    """Return the selected columns that `table` lacks, which drawing the fields will deselect."""
    column_fields = [field for field in FIELDS if field.kind in ("column", "columns")]
    selected = [name for field in column_fields for name in _get_selected_columns(field)]
    return [name for name in dict.fromkeys(selected) if name not in table.frame]


def _get_selected_columns(field: Field) -> list[str]:
    return as_list(st.session_state.get(field.key) or ())


def _draw_field(field: Field, table: Table) -> None:
    column_names = list(table.frame.columns)
    label, placeholder = field.label, field.placeholder
    state: dict[str, Any] = {"key": field.key, "persist_state": "session"}
    match field.kind:
        case "column":
            default = _find_default_column(field, column_names)
            options = [*column_names, ""] if default else column_names
            placeholder = printable(default or placeholder)
            st.selectbox(label, options, None, _format_option, placeholder=placeholder, **state)
        case "columns" | "levels":
            is_levels = field.kind == "levels"
            st.multiselect(
                label,
                _find_label_values(table) if is_levels else column_names,
                format_func=_format_option,
                placeholder=placeholder,
                accept_new_options=is_levels,
                select_all=False,
                **state,
            )
        case "choice":
            st.selectbox(label, field.choices, None, placeholder=placeholder, **state)
        case "text":
            st.text_input(label, placeholder=placeholder, **state)
        case "lines":
            st.text_area(label, placeholder=placeholder, height="content", **state)
        case "flag":
            st.checkbox(label, wrap=True, **state)
        case "integer":
            st.number_input(label, min_value=0, value=None, placeholder=placeholder, **state)


def _format_option(name: str) -> str:
    return printable(name) or "None"


def _find_default_column(field: Field, column_names: list[str]) -> str | None:
    matches = (name for name in column_names if header_key(name) == field.default_column)
    return next(matches, None) if field.default_column else None


def _find_label_values(table: Table) -> list[str]:
    """Return the most frequent values of the selected label columns, sorted."""
    names = [name for field in LABEL_FIELDS for name in _get_selected_columns(field)]
    cells = (cell for name in names if name in table.frame for cell in table.frame[name])
    counts = Counter(cell for cell in cells if 0 < len(cell) <= MAX_LEVEL_LENGTH)
    return sorted(value for value, _ in counts.most_common(MAX_LEVELS))
