"""Prefix reuse for any causal model, through transformers' own cache.

Padding must not enter a cache that is read again, since a recurrent state cannot be rewound. So a
group of items is read unpadded up to a common length, and only then copied for each prompt.
"""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from voirdire.judges.backends.local.packing import Ids, get_prefix_length
from voirdire.judges.backends.local.reference import Model, run_model

# Each prompt of a group holds a copy of the prefix's cache.
MAX_GROUP_PROMPTS = 32
# By device, the most tokens that a group may add, by padding or by reading part of an item for
# each of its prompts, as a share of those that it needs. A GPU gains more from a large batch.
MAX_OVERHEAD = {"cpu": 0.05, "mps": 0.25, "cuda": 0.25}

Item = Sequence[Ids]


class PrefixReuseModel:
    """Computes `prefix` once, and each item's shared tokens once for all of its prompts."""

    def __init__(self, model: Model, prefix: Ids) -> None:
        self._model, self._prefix_length = model, len(prefix)
        self._prefix_cache = self._extend_cache(None, [prefix])

    @torch.inference_mode()
    def compute_logits(self, items: Sequence[Item], label_ids: Tensor) -> Tensor:
        """Returns the next token's logits for each prompt of each of `items`."""
        logits_by_item: dict[int, Tensor] = {}
        for indices in self._group_items(items):
            logits = self._compute_group_logits([items[index] for index in indices], label_ids)
            logits_by_item.update(zip(indices, logits.chunk(len(indices)), strict=True))
        return torch.cat([logits_by_item[index] for index in range(len(items))])

    def _group_items(self, items: Sequence[Item]) -> Iterator[list[int]]:
        """Yields the indices of items of similar length."""
        shared_lengths = [get_prefix_length(item) for item in items]
        max_overhead = MAX_OVERHEAD[self._model.device.type]
        group: list[int] = []
        for index in sorted(range(len(items)), key=shared_lengths.__getitem__):
            if group:
                prompt_count = len(items[index])
                extra_tokens = prompt_count * (shared_lengths[index] - shared_lengths[group[0]])
                needed_tokens = max(map(len, items[index])) - self._prefix_length
                is_full = (len(group) + 1) * prompt_count > MAX_GROUP_PROMPTS
                if is_full or extra_tokens > max_overhead * needed_tokens:
                    yield group
                    group = []
            group.append(index)
        yield group

    def _compute_group_logits(self, items: Sequence[Item], label_ids: Tensor) -> Tensor:
        cache, cached_length = copy.deepcopy(self._prefix_cache), self._prefix_length
        self._repeat_rows(cache, row_count=1, repeats=len(items))
        prompt_count = len(items[0])
        shared_length = min(map(get_prefix_length, items))
        if prompt_count > 1:
            if shared_length > cached_length:
                shared_parts = [item[0][cached_length:shared_length] for item in items]
                cache, cached_length = self._extend_cache(cache, shared_parts), shared_length
            self._repeat_rows(cache, len(items), prompt_count)
        suffixes = [ids[cached_length:] for item in items for ids in item]
        return run_model(self._model, suffixes, label_ids, cache)

    @torch.inference_mode()
    def _extend_cache(self, cache: Any, sequences: Sequence[Ids]) -> Any:
        inputs = torch.tensor(sequences, device=self._model.device)
        return self._model(inputs, cache=cache, use_cache=True, logits_to_keep=1).cache

    def _repeat_rows(self, cache: Any, row_count: int, repeats: int) -> None:
        if repeats > 1:
            rows = torch.arange(row_count, device=self._model.device)
            cache.reorder_cache(rows.repeat_interleave(repeats))
