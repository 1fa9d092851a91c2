"""Parses structured data that was saved as text, without evaluating it.

`json` and `ast.literal_eval` each reject forms in which conversations commonly arrive: NumPy's
repr has no commas, an SDK's has constructor calls, and a spreadsheet truncates a long cell.
"""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

CLASS_KEY = "__class__"
"""The key under which a parsed constructor call has its class name."""

_TOKEN = re.compile(
    r"""
      (?P<string> "(?:[^"\\]++|\\.?)*+(?:"|\Z) | '(?:[^'\\]++|\\.?)*+(?:'|\Z) )
    | (?P<open> [\[{] | [\w.]*+\( )
    | (?P<close> [\]})] )
    | (?P<separator> [:=] )
    | (?P<atom> <[^<>]*+> | [\w.+\-…]++ )
    | (?P<invalid> [^\s,] )
    """,
    re.VERBOSE | re.DOTALL,
)
_NULLS = ("null", "None", "nan", "NaN")
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def parse_literal(text: str) -> Any:
    """Return the dict, list or string that `text` spells, or None if it is anything else.

    Consecutive containers, as in JSON Lines, are one list. `Name(key=value)` is a dict, and
    `array([...])` a list. Brackets and quotes that are still open at the end are closed.
    """
    try:
        values = _Parser(text).parse_document()
    except ValueError, RecursionError:
        return None
    if len(values) == 1:
        return values[0]
    return values if values and all(isinstance(value, dict | list) for value in values) else None


class _Parser:
    """A recursive descent parser over the tokens of one text."""

    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.finditer(text)

    def parse_document(self) -> list[Any]:
        """Return the top-level values. A word among them means that the text is prose."""
        values = []
        for token in self._tokens:
            if token.lastgroup == "atom":
                raise ValueError(f"{token[0]!r} is outside any bracket.")
            values.append(self._parse_value(token))
        return values

    def _parse_value(self, token: re.Match[str]) -> Any:
        match token.lastgroup:
            case "string":
                return _decode_string(token[0])
            case "atom":
                return None if token[0] in _NULLS else _BOOLEANS.get(token[0], token[0])
            case "open":
                return self._parse_container(token[0])
        raise ValueError(f"{token[0]!r} does not start a value.")

    def _parse_container(self, opening: str) -> Any:
        elements: list[Any] = []
        fields: dict[str, Any] = {}
        pending_key = None
        for token in self._tokens:
            if token.lastgroup == "close":
                break
            if token.lastgroup == "separator" and elements:
                pending_key = str(elements.pop())
            elif pending_key is None:
                elements.append(self._parse_value(token))
            else:
                fields[pending_key], pending_key = self._parse_value(token), None
        if opening == "{":
            return fields
        if opening in ("[", "("):
            return elements
        return elements[0] if elements else fields | {CLASS_KEY: opening.removesuffix("(")}


def _decode_string(token: str) -> str:
    """Return the value of a JSON or Python string `token`, which may lack its closing quote."""
    quote = token[0]
    # The second candidate closes a truncated string, less any escape that was cut in half.
    for candidate in (token, re.sub(r"\\\w{0,8}\Z", "", token) + quote):
        with suppress(ValueError):
            return str(json.loads(candidate, strict=False))
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return str(ast.literal_eval(candidate))
    return token.strip(quote)
