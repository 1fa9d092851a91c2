"""Keeps a spreadsheet from running a CSV's text as a formula."""

import re

# A plain negative number is left alone. Leading apostrophes count, so that the guard can be undone exactly.
_RISKY = re.compile(r"'*(?:[\t\r]|\s*(?:[=@]|[+-](?!\d+(?:\.\d+)?\Z)))")


def guard(text: str) -> str:
    return "'" + text if _RISKY.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _RISKY.match(text) else text
