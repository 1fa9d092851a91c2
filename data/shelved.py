"""A pandas column whose text waits in a temporary file, so that a table's memory does not grow with its text."""

import hashlib
import io
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take

from voirdire.data.errors import InputError
from voirdire.data.types import Bools, Ints

# Few enough to stay in the processor's cache, and to wake no garbage collection.
BATCH_ROWS = 200
BATCH_BYTES = 2**20
# Up to this size a shelf needs no file.
SMALL_SHELF = 2**24


class Shelf:
    """A file with no name, which is only added to. It goes with the last column that uses it, or with the process."""

    def __init__(self) -> None:
        self._file: io.BytesIO | io.RawIOBase = io.BytesIO()
        self._lock, self._end = threading.Lock(), 0

    def put(self, texts: Sequence[str]) -> "Shelved":
        encoded = [*map(str.encode, texts)]
        sizes = np.fromiter(map(len, encoded), np.uint32, len(encoded))
        data = b"".join(encoded)
        with self._lock:
            start = self._end
            try:
                if isinstance(self._file, io.BytesIO) and start + len(data) > SMALL_SHELF:
                    # Not SpooledTemporaryFile: on a disk that fills as it moves there, it loses text without an error.
                    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    weakref.finalize(self, file.close)
                    _write(file, 0, self._file.getvalue())
                    self._file = file
                _write(self._file, start, data)
                self._end += len(data)
            except OSError as error:
                raise InputError(
                    f"The text can't be kept in {tempfile.gettempdir()} while it is read: {error.strerror}. "
                    "Make room there, or name another folder in the environment variable TMPDIR."
                ) from error
        return Shelved(self, start + sizes.cumsum(dtype=np.int64) - sizes, sizes)

    def keep(self, texts: Iterable[str]) -> "Shelved":
        return Shelved._concat_same_type([self.put([]), *map(self.put, batched(texts, BATCH_ROWS))])

    def get(self, start: int, end: int) -> bytearray:
        data = bytearray(end - start)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(data)
        return data


def _write(file: io.BytesIO | io.RawIOBase, start: int, data: bytes) -> None:
    file.seek(start)
    left = memoryview(data)
    while left:
        left = left[file.write(left) :]


class ShelvedDtype(ExtensionDtype):
    name, type, na_value = "shelved text", str, ""

    @classmethod
    def construct_array_type(cls) -> Any:
        return Shelved


class Shelved(ExtensionArray):
    """Choosing, joining, comparing, mapping and iterating hold little text at a time. `tolist` holds it all."""

    dtype = ShelvedDtype()

    def __init__(self, shelf: Shelf, starts: Ints, sizes: Ints) -> None:
        self.shelf, self.starts, self.sizes = shelf, starts, sizes

    @classmethod
    def _from_sequence(cls, scalars: Iterable[str], *, dtype: object = None, copy: bool = False) -> "Shelved":
        return scalars.copy() if isinstance(scalars, Shelved) else Shelf().keep(scalars)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence["Shelved"]) -> "Shelved":
        parts = [part.on(to_concat[0].shelf) for part in to_concat]
        starts, sizes = np.concatenate([part.starts for part in parts]), np.concatenate([part.sizes for part in parts])
        return cls(parts[0].shelf, starts, sizes)

    def on(self, shelf: Shelf) -> "Shelved":
        return self if shelf is self.shelf else shelf.keep(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_sequence, (list(self),)

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, item: Any) -> Any:
        if pd.api.types.is_integer(item):
            start = int(self.starts[item])
            return self.shelf.get(start, start + int(self.sizes[item])).decode()
        item = pd.api.indexers.check_array_indexer(self, item)
        return Shelved(self.shelf, self.starts[item], self.sizes[item])

    def __setitem__(self, key: Any, value: Any) -> None:
        texts = [value] if isinstance(value, str) else value
        new = texts.on(self.shelf) if isinstance(texts, Shelved) else self.shelf.keep(texts)
        rows: Any = [key] if pd.api.types.is_integer(key) else key
        self.starts[rows], self.sizes[rows] = new.starts, new.sizes

    def encoded(self) -> Iterator[bytearray]:
        """Each text as UTF-8."""
        return chain.from_iterable(self._runs())

    def _runs(self) -> Iterator[list[bytearray]]:
        """Texts that lie end to end are read at once."""
        for first in range(0, len(self), BATCH_ROWS):
            starts = self.starts[first : first + BATCH_ROWS]
            ends = starts + self.sizes[first : first + BATCH_ROWS]
            breaks = (starts[1:] != ends[:-1]) | (np.diff(starts // BATCH_BYTES) != 0)
            for low, high in pairwise([0, *(np.flatnonzero(breaks) + 1).tolist(), len(starts)]):
                data = self.shelf.get(int(starts[low]), int(ends[high - 1]))
                yield [data[start:end] for start, end in pairwise([0, *(ends[low:high] - starts[low]).tolist()])]

    def __iter__(self) -> Iterator[str]:
        return map(bytearray.decode, self.encoded())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.fromiter(self, object, len(self)).astype(dtype or object, copy=False)

    def __eq__(self, other: object) -> Bools:  # type: ignore[override]
        if isinstance(other, str) and not other:
            return np.asarray(self.sizes == 0)
        others = other if isinstance(other, Iterable) and not isinstance(other, str) else [other] * len(self)
        return np.fromiter((ours == theirs for ours, theirs in zip(self, others, strict=True)), bool, len(self))

    __hash__ = None  # type: ignore[assignment]

    @property
    def nbytes(self) -> int:
        return self.starts.nbytes + self.sizes.nbytes

    def isna(self) -> Bools:
        return np.zeros(len(self), dtype=bool)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: object = None) -> "Shelved":
        """A row that is missing is empty."""
        starts, sizes = (take(each, indices, allow_fill=allow_fill, fill_value=0) for each in (self.starts, self.sizes))
        return Shelved(self.shelf, np.asarray(starts), np.asarray(sizes))

    def copy(self) -> "Shelved":
        return Shelved(self.shelf, self.starts.copy(), self.sizes.copy())

    def map(self, mapper: Any, na_action: object = None) -> Any:
        results = map(mapper, self)
        first = list(islice(results, 1))
        if all(isinstance(each, str) for each in first):
            return self.shelf.keep(chain(first, results))
        return np.fromiter(chain(first, results), object, len(self))

    def factorize(self, use_na_sentinel: bool = True) -> tuple[Ints, "Shelved"]:
        numbers: dict[bytes, int] = {}
        found = (numbers.setdefault(hashlib.sha256(text).digest(), len(numbers)) for text in self.encoded())
        codes = np.fromiter(found, np.intp, len(self))
        return codes, self[np.unique(codes, return_index=True)[1]]
