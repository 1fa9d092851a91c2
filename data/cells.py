"""How a cell becomes text, and which spellings count as the same."""

import json
import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.errors import InputError
from voirdire.data.types import Ints

# What R, pandas, SQL and spreadsheets write for a missing value.
MISSING_MARKS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"})

# Starts a cell that stands for a judge's failure, as in "unscored: grade_parse_failure".
UNSCORED = "unscored"

# C0 and C1 controls but tab, LF and CR; Unicode's Bidi_Control set; and what XML 1.0 forbids.
_UNSAFE_CHARACTERS = (
    r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f"
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"
    r"\ud800-\udfff\ufffe\uffff"
)
_UNSAFE_IN_LINE = re.compile(rf"[{_UNSAFE_CHARACTERS}\t\n\r\u2028\u2029]")
_UNSAFE_IN_DOCUMENT = re.compile(rf"[{_UNSAFE_CHARACTERS}]|\r(?!\n)")

_NUMBER = re.compile(r"[+-]?(\d{1,18}([.]\d*|,\d{1,2})?|[.,]\d+)(e[+-]?\d{1,2})?", re.ASCII)


def cell_text(value: Any) -> str:
    """The text that a person would see in the cell; empty for a missing value."""
    if isinstance(value, str):
        return value
    if value is None or type(value) is int:  # most other cells, which need none of the slow checks below
        return "" if value is None else str(value)
    if isinstance(value, list | dict | tuple):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def cell_texts(values: "pd.Series[Any] | pd.Index[Any]") -> list[str]:
    # Widened to 64 bits, as `tolist` does it, a score of 0.7 would read as 0.699999988 and fall below a cut at 0.7.
    narrow = str(values.dtype).lower() == "float32"
    return [*map(cell_text, values.to_numpy(np.float32, na_value=np.nan) if narrow else values.tolist())]


def distinct_texts(column: "pd.Series[Any]") -> tuple[Ints, list[str]]:
    """Each row's position in a list of the column's texts, so that work is done once per value."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes, [text.strip() for text in cell_texts(values)]


def whole_characters(text: str) -> str:
    """Without half of a surrogate pair, as a cut-off emoji leaves it, which can't be stored."""
    try:
        if not text.isascii():
            text.encode("utf-16")
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def printable(text: str) -> str:
    """Return `text` as one line, with U+FFFD for each control, bidi or XML-forbidden character."""
    return _UNSAFE_IN_LINE.sub("\ufffd", text)


def sanitize_multiline(text: str) -> str:
    """Return `text` as `printable` does, but keep its tabs, line feeds and CRLF pairs."""
    return _UNSAFE_IN_DOCUMENT.sub("\ufffd", text)


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def label_key(text: str) -> str:
    """Equal for labels that differ only in case, spaces or the spelling of a number."""
    key = folded(unicodedata.normalize("NFKC", text)).replace("\N{MINUS SIGN}", "-")
    if _NUMBER.fullmatch(key):
        return format((Decimal(key.replace(",", ".")) + 0).normalize(), "f")
    return key


def is_number(key: str) -> bool:
    return re.fullmatch(r"-?\d+(\.\d+)?", key, re.ASCII) is not None


def is_failure(text: str) -> bool:
    """Whether a judge's cell says that it gave no answer."""
    key = folded(text)
    return not key or key in MISSING_MARKS or key.partition(":")[0] == UNSCORED


def score_in(text: str) -> float | None:
    """The number in a cell, with a decimal point or comma. The comma of 1,250 may mark thousands, so that is none."""
    key = label_key(text)
    if re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", key, re.ASCII) is None:
        return None
    return None if may_be_thousands(key) else float(key.replace(",", "."))


def may_be_thousands(key: str) -> bool:
    return re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", key, re.ASCII) is not None


def is_fraction(text: str) -> bool:
    return (score := score_in(text)) is not None and not score.is_integer()


def header_key(name: object) -> str:
    """Equal for `prompt_id`, `Prompt ID` and ` prompt-id `."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


def check_whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} is {value!r}. Give a whole number, {least} or more.")
