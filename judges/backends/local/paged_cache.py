"""The keys and values of many growing sequences: one shared prefix, and the rest in pages."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from voirdire.judges.backends.local.attention import KeysAndValues
from voirdire.judges.backends.local.engine import Attend, KVCache
from voirdire.judges.backends.local.memory import upload
from voirdire.judges.backends.local.packing import Indices
from voirdire.judges.backends.local.sampling import Generation

PAGE_SIZE = 32


@dataclass(eq=False)
class Slot:
    """A generation's entry in the cache. Its first `prefix_length` tokens are the prefix's."""

    generation: Generation
    prefix_length: int
    pages: list[int] = field(default_factory=list)

    @property
    def paged_length(self) -> int:
        return self.generation.length - self.prefix_length

    @property
    def missing_page_count(self) -> int:
        return math.ceil(self.paged_length / PAGE_SIZE) - len(self.pages)


class PagedKVCache:
    """The pages in use are always the pool's first, so attention reads them without a copy."""

    def __init__(self, prefix_cache: KVCache, max_tokens: int) -> None:
        self._prefix = []
        for keys, values in prefix_cache:
            self._prefix.append(
                (keys.transpose(0, 1).contiguous(), values.transpose(0, 1).contiguous())
            )
        head_count, self._prefix_length, head_size = self._prefix[0][0].shape
        shape = (len(prefix_cache), 2, max_tokens // PAGE_SIZE, head_count, PAGE_SIZE, head_size)
        self._pool = prefix_cache[0].keys.new_empty(shape)
        # For each page in use, its slot and its index among that slot's pages.
        self._owners: list[tuple[Slot, int]] = []

    @property
    def free_page_count(self) -> int:
        return self._pool.shape[2] - len(self._owners)

    def allocate_pages(self, slots: Sequence[Slot]) -> None:
        start = len(self._owners)
        for slot in slots:
            for _ in range(slot.missing_page_count):
                self._owners.append((slot, len(slot.pages)))
                slot.pages.append(len(self._owners) - 1)
        # An attention weight of 0 would not hide a stale infinity.
        self._pool[:, :, start : len(self._owners)] = 0

    def release_pages(self, slots: Collection[Slot]) -> None:
        """Moves the last pages in use into the freed ones."""
        for freed_page in sorted((page for slot in slots for page in slot.pages), reverse=True):
            slot, index = self._owners.pop()
            if freed_page < len(self._owners):
                self._pool[:, :, freed_page] = self._pool[:, :, len(self._owners)]
                self._owners[freed_page] = (slot, index)
                slot.pages[index] = freed_page

    def store_prompts(
        self, slots: Sequence[Slot], sequence_indices: Sequence[Indices], cache: KVCache
    ) -> None:
        """Stores the keys and values that `cache` holds at each slot's `sequence_indices`."""
        self.allocate_pages(slots)
        locations = []
        for slot, indices in zip(slots, sequence_indices, strict=True):
            page_indices, page_offsets = np.divmod(np.arange(len(indices)), PAGE_SIZE)
            locations.append(np.stack([np.array(slot.pages)[page_indices], page_offsets, indices]))
        pages, offsets, sources = upload(np.concatenate(locations, axis=1), self._pool.device)
        for layer, (keys, values) in zip(self._pool, cache, strict=True):
            layer[0, pages, :, offsets] = keys[sources]
            layer[1, pages, :, offsets] = values[sources]

    def create_attention(self, slots: Sequence[Slot]) -> Attend:
        """For one step, in which each slot reads its last token. No other slot may have pages."""
        device = self._pool.device
        slot_indices = {slot: index for index, slot in enumerate(slots)}
        slot_rows, page_rows = [], []
        for slot in slots:
            slot_rows.append(
                (slot.pages[-1], (slot.paged_length - 1) % PAGE_SIZE, slot.prefix_length)
            )
        for slot, index in self._owners:
            page_rows.append((slot_indices[slot], slot.paged_length - index * PAGE_SIZE))
        last_pages, last_offsets, prefix_lengths = upload(np.array(slot_rows), device).T
        owners, page_lengths = upload(np.array(page_rows), device).T
        page_mask = _build_length_mask(page_lengths, PAGE_SIZE)
        prefix_mask = _build_length_mask(prefix_lengths, self._prefix_length)

        def attend(
            layer_index: int, queries: Tensor, current: KeysAndValues, scale: float
        ) -> Tensor:
            keys, values = self._pool[layer_index, :, : len(owners)]
            prefix_keys, prefix_values = self._prefix[layer_index]
            keys[last_pages, :, last_offsets] = current.keys
            values[last_pages, :, last_offsets] = current.values
            # Scores are indexed by page or slot, key head, query head in its group, and token.
            grouped = (queries * scale).view(len(slots), len(prefix_keys), -1, queries.shape[-1])
            page_scores = (grouped.index_select(0, owners) @ keys.mT).float().add_(page_mask)
            prefix_scores = torch.einsum("shgd,htd->shgt", grouped, prefix_keys)
            prefix_scores = prefix_scores.float().add_(prefix_mask)
            totals = _exponentiate_scores(prefix_scores, page_scores, owners)
            output = torch.einsum("shgt,htd->shgd", prefix_scores.to(keys.dtype), prefix_values)
            output = output.float().contiguous()
            output.index_add_(0, owners, (page_scores.to(keys.dtype) @ values).float())
            return output.div_(totals).to(keys.dtype).flatten(1, 2)

        return attend


def _exponentiate_scores(prefix_scores: Tensor, page_scores: Tensor, owners: Tensor) -> Tensor:
    """Turns the scores into one softmax's numerators for each slot, and returns their sums."""
    page_maxima = page_scores.amax(-1, keepdim=True)
    maxima = prefix_scores.amax(-1, keepdim=True)
    maxima.scatter_reduce_(0, owners.view(-1, 1, 1, 1).expand_as(page_maxima), page_maxima, "amax")
    page_scores.sub_(maxima.index_select(0, owners)).exp_()
    prefix_scores.sub_(maxima).exp_()
    totals = prefix_scores.sum(-1, keepdim=True)
    return totals.index_add_(0, owners, page_scores.sum(-1, keepdim=True))


def _build_length_mask(lengths: Tensor, width: int) -> Tensor:
    """Returns what to add to each row of scores so that only its first `lengths` count."""
    is_visible = torch.arange(width, device=lengths.device) < lengths[:, None]
    return torch.where(is_visible, 0.0, -torch.inf)[:, None, None]
