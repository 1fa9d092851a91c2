"""Decides which responses share a prompt: by `prompt_id`, and by the prompt's text without one."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.cells import MISSING_MARKS, cell_texts, distinct_texts
from voirdire.data.shelved import Shelved
from voirdire.data.types import Ints

# The hash of an empty prompt, which identifies nothing.
NO_PROMPT = 0
# Fits an SQLite INTEGER. Among a million distinct prompts, a collision has probability 3e-8.
HASH_BYTES = 8

_EMPTY_TEXTS = frozenset({b"", *map(str.encode, MISSING_MARKS)})
_MAX_EMPTY_LENGTH = max(map(len, _EMPTY_TEXTS))


def hash_prompt(text: str | bytes | bytearray) -> int:
    """Returns a signed 64-bit hash of `text` that ignores outer whitespace and CRLF line endings.

    It is `NO_PROMPT` for an empty `text` and for a missing-value marker such as `NA`. Studies store
    these hashes, so a change to this function needs a new study format.
    """
    encoded = text.encode(errors="replace") if isinstance(text, str) else bytes(text)
    normalized = encoded.strip().replace(b"\r\n", b"\n")
    if len(normalized) <= _MAX_EMPTY_LENGTH and normalized.lower() in _EMPTY_TEXTS:
        return NO_PROMPT
    return int.from_bytes(hashlib.sha256(normalized).digest()[:HASH_BYTES], signed=True)


def hash_prompts(texts: Iterable[str] | Shelved) -> Ints:
    """Returns `hash_prompt` of each of `texts`, without loading a `Shelved` column whole."""
    stream = texts.encoded() if isinstance(texts, Shelved) else texts
    return np.fromiter(map(hash_prompt, stream), np.int64)


def hash_prompt_column(column: pd.Series[Any]) -> Ints:
    """Returns `hash_prompt` of each cell of `column`, whose cells may be of any type."""
    if isinstance(column.array, Shelved):
        return hash_prompts(column.array)
    try:
        codes, values = pd.factorize(column, use_na_sentinel=False)
    except TypeError:  # unhashable cells, such as lists of chat messages
        return hash_prompts(cell_texts(column))
    return hash_prompts(cell_texts(values))[codes]


def anonymize_hashes(hashes: Ints) -> Ints:
    """Replaces `hashes` by their ranks, which index prompts identically but identify no text."""
    ranks = pd.factorize(hashes, sort=True)[0] + 1
    return np.where(hashes == NO_PROMPT, NO_PROMPT, ranks).astype(np.int32)


@dataclass(frozen=True)
class PromptIndex:
    """Numbers the prompts independently of row order.

    Prompts with an id come first, then those identified by text, then one for each other row.
    """

    codes: Ints
    """Each row's prompt number."""
    ids: tuple[str, ...]
    """The id of each of the first prompts."""
    text_prompt_count: int


def index_prompts(
    id_column: pd.Series[Any] | None, get_hashes: Callable[[], Ints | None], row_count: int
) -> PromptIndex | None:
    """Groups `row_count` rows by prompt.

    A row without an id joins the prompt of a row that has an id and the same text. Rows with
    different ids stay apart whatever their text, as they may differ in an image or a context.

    Args:
        id_column: each row's `prompt_id`, or None if there is no such column.
        get_hashes: returns each row's `hash_prompt`, or None if there is no text. It is called only
            if a row has no id.
        row_count: the number of rows.

    Returns:
        None if no prompt is identified. A value that is the same in every row, such as a shared
        instruction, identifies none: it does not say which responses are correlated.
    """
    codes: Ints = np.full(row_count, -1, dtype=np.intp)
    ids: tuple[str, ...] = ()
    if id_column is not None:
        codes, ids = _index_ids(id_column)
    text_prompt_count = 0
    if (codes < 0).any() and (hashes := get_hashes()) is not None:
        codes, text_prompt_count = _index_texts(codes, len(ids), hashes)
    identified_count = len(ids) + text_prompt_count
    unidentified = codes < 0
    if identified_count == 0 or (identified_count == 1 and not unidentified.any()):
        return None
    codes[unidentified] = identified_count + np.arange(unidentified.sum())
    return PromptIndex(codes, ids, text_prompt_count)


def _index_ids(column: pd.Series[Any]) -> tuple[Ints, tuple[str, ...]]:
    """Returns each row's index in the sorted ids, or -1 for an empty cell, and those ids."""
    rows, texts = distinct_texts(column)
    index_by_id = {text: index for index, text in enumerate(sorted(set(texts) - {""}))}
    codes = np.array([index_by_id.get(text, -1) for text in texts], dtype=np.intp)
    return codes[rows], tuple(index_by_id)


def _index_texts(id_codes: Ints, id_count: int, hashes: Ints) -> tuple[Ints, int]:
    """Fills the -1 entries of `id_codes` from `hashes`, and returns the count of added prompts."""
    text_codes, distinct_hashes = pd.factorize(hashes, sort=True)
    has_text = distinct_hashes != NO_PROMPT
    if has_text.sum() < 2:
        return id_codes, 0
    has_id = id_codes >= 0
    prompt_by_text = np.full(len(distinct_hashes), -1, dtype=np.intp)
    np.maximum.at(prompt_by_text, text_codes[has_id], id_codes[has_id])
    prompt_by_text[~has_text] = -1
    is_new = has_text & (prompt_by_text < 0)
    added_count = int(is_new.sum())
    prompt_by_text[is_new] = id_count + np.arange(added_count)
    return np.where(has_id, id_codes, prompt_by_text[text_codes]), added_count
