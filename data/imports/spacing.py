"""Evens out the spacing of many texts at once. Splitting each into words would be most of the time of an import."""

from collections.abc import Iterable, Iterator
from itertools import batched, pairwise

import numpy as np
from numpy.typing import NDArray

from voirdire.data.shelved import BATCH_ROWS, Shelved

SPACE = ord(" ")
# What `str.split` parts text at, as UTF-8. The last of them is U+3000.
BLANKS = [chr(code).encode() for code in range(0x3001) if chr(code).isspace()]
MAY_BE_BLANK = np.isin(np.arange(256), [blank[0] for blank in BLANKS])
BLANK_CODES = np.array(sorted(int.from_bytes(blank) for blank in BLANKS))


def single_spaced(texts: Iterable[str]) -> Iterator[str]:
    """`" ".join(text.split())` of each."""
    encoded: Iterator[bytes | bytearray] = texts.encoded() if isinstance(texts, Shelved) else map(str.encode, texts)
    for batch in batched(encoded, BATCH_ROWS):
        # With a space on each side of each text, its own first and last spaces are repeats too.
        data = np.frombuffer(bytearray(b" ").join([b"", *batch, b" "]), np.uint8)
        _to_spaces(data)
        spaces = data == SPACE
        repeats = spaces[1:] & spaces[:-1]
        kept = data[1:][~repeats].data
        ends = np.cumsum([len(text) + 1 for text in batch])
        ends -= np.flatnonzero(repeats).searchsorted(ends)
        yield from [str(kept[start : max(start, end - 1)], "utf-8") for start, end in pairwise([0, *ends.tolist()])]


def _to_spaces(data: NDArray[np.uint8]) -> None:
    """Overwrites each byte of each blank character."""
    starts = np.flatnonzero((data < SPACE) | (data >= 0xC0))
    starts = starts[MAY_BE_BLANK[data[starts]]]
    first, second, third = (data[starts + at].astype(np.intp) for at in range(3))
    sizes = 1 + (first >= 0xC0) + (first >= 0xE0)
    codes = (first << 16 | second << 8 | third) >> 8 * (3 - sizes)
    blank = BLANK_CODES.take(BLANK_CODES.searchsorted(codes), mode="clip") == codes
    for at in range(3):
        data[starts[blank & (sizes > at)] + at] = SPACE
