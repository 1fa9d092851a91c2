"""Lays token sequences end to end, with no padding and with every shared beginning stored once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Ids = list[int]
Indices = NDArray[np.int64]


def count_common_tokens(first: Ids, second: Ids) -> int:
    """Returns the length of the longest common prefix of `first` and `second`."""
    for index, (first_id, second_id) in enumerate(zip(first, second, strict=False)):
        if first_id != second_id:
            return index
    return min(len(first), len(second))


def get_prefix_length(sequences: Sequence[Ids]) -> int:
    """Returns the length of the longest common prefix that leaves each of `sequences` a token."""
    common_length = count_common_tokens(min(sequences), max(sequences))
    return min(common_length, min(map(len, sequences)) - 1)


def count_packed_tokens(sequences: Sequence[Ids], prefix_length: int) -> int:
    """Returns an upper bound on the tokens that `sequences` add to a batch."""
    repeated_count = (len(sequences) - 1) * get_prefix_length(sequences)
    return sum(map(len, sequences)) - repeated_count - prefix_length


class Segment(NamedTuple):
    """The tokens `start:stop` of a batch: what one sequence adds to those before it."""

    start: int
    stop: int
    context: Indices
    """The batch indices of the whole sequence, which end with `start:stop`."""


@dataclass(frozen=True)
class PackedBatch:
    """The trie of some sequences, in depth-first order and without their cached prefix."""

    token_ids: Indices
    positions: Indices
    """Each token's position in its sequence, counting the prefix."""
    subtree_stops: Indices
    """Token `i` attends to token `j` if `j <= i < subtree_stops[j]`."""
    segments: list[Segment]
    sequence_indices: list[Indices]
    """For each sequence, in the order given, the batch indices of its tokens."""

    @classmethod
    def from_sequences(cls, sequences: Sequence[Ids], prefix_length: int) -> Self:
        """Packs `sequences`, which share their first `prefix_length` tokens and are all longer."""
        suffixes = [ids[prefix_length:] for ids in sequences]
        token_ids: Ids = []
        segments: list[Segment] = []
        previous: Ids = []
        context = np.empty(0, dtype=np.int64)
        sequence_indices = [context] * len(suffixes)
        # In sorted order, a sequence shares more with no earlier one than with its predecessor.
        for index in sorted(range(len(suffixes)), key=suffixes.__getitem__):
            suffix = suffixes[index]
            common_length = count_common_tokens(previous, suffix)
            if common_length < len(suffix):
                start = len(token_ids)
                token_ids += suffix[common_length:]
                context = np.concatenate(
                    [context[:common_length], np.arange(start, len(token_ids))]
                )
                segments.append(Segment(start, len(token_ids), context))
            sequence_indices[index] = context
            previous = suffix

        positions, subtree_stops = np.empty((2, len(token_ids)), dtype=np.int64)
        for segment in segments:
            positions[segment.context] = prefix_length + np.arange(len(segment.context))
            subtree_stops[segment.context] = segment.stop
        return cls(np.array(token_ids), positions, subtree_stops, segments, sequence_indices)

    @property
    def last_indices(self) -> list[int]:
        """For each sequence, the batch index of its last token."""
        return [int(indices[-1]) for indices in self.sequence_indices]
