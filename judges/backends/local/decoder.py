"""Continuous batching on the engine: a generation that ends frees its slot for the next."""

from collections import deque
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np
import torch

from voirdire.judges.backends.local.attention import KeysAndValues
from voirdire.judges.backends.local.engine import Engine, KVCache
from voirdire.judges.backends.local.memory import TokenBudget, run_if_memory_allows
from voirdire.judges.backends.local.packing import Ids, PackedBatch, count_common_tokens
from voirdire.judges.backends.local.paged_cache import PAGE_SIZE, PagedKVCache, Slot
from voirdire.judges.backends.local.sampling import MEMORY_FAILURE, Generation, Sampler

# By device, the generations at a time past which more are little faster.
MAX_SLOTS = {"cpu": 96, "mps": 96, "cuda": 256}
# A prefill costs a pass through the weights, so it waits until this share of the slots is free.
MIN_FREE_SLOT_SHARE = 1 / 8


class Decoder:
    """Computes `prefix` once. A generation reuses as much of it as it begins with."""

    def __init__(self, engine: Engine, sampler: Sampler, prefix: Ids) -> None:
        self._engine, self._sampler, self._prefix = engine, sampler, prefix
        self._prefix_cache = engine.cache_prefix(prefix)
        self._cache: PagedKVCache | None = None
        self._slots: list[Slot] = []
        self._queue: deque[Generation] = deque()
        self._reset_limits()

    def generate(self, generations: Iterator[Generation]) -> Iterator[list[Generation]]:
        """Yields `generations` as they finish."""
        while True:
            self._queue.extend(islice(generations, max(0, self._max_slots - len(self._queue))))
            if not (self._slots or self._queue):
                return
            finished = run_if_memory_allows(self._advance)
            if finished is None:
                finished = self._reduce_batch_size()
            if finished:
                yield finished

    def _reset_limits(self) -> None:
        model = self._engine.model
        self._prefill_budget = TokenBudget.for_prefill(model)
        self._max_cached_tokens = TokenBudget.for_generation(model).max_tokens
        self._max_slots = MAX_SLOTS[model.device.type]

    @torch.inference_mode()
    def _advance(self) -> list[Generation]:
        """Runs one prefill or one decoding step, and returns the generations that finished."""
        if self._cache is None:
            self._cache = PagedKVCache(self._prefix_cache, self._max_cached_tokens)
        has_free_slots = len(self._slots) <= (1 - MIN_FREE_SLOT_SHARE) * self._max_slots
        if has_free_slots and (new_slots := self._admit_generations(self._cache)):
            self._prefill(self._cache, new_slots)
        elif self._slots:
            self._decode_step(self._cache)
        else:
            self._queue[0].failure = MEMORY_FAILURE
            return [self._queue.popleft()]
        finished_slots = [slot for slot in self._slots if slot.generation.is_finished]
        self._cache.release_pages(finished_slots)
        self._slots = [slot for slot in self._slots if not slot.generation.is_finished]
        return [slot.generation for slot in finished_slots]

    def _admit_generations(self, cache: PagedKVCache) -> list[Slot]:
        """Leaves each slot a spare page, so that a preempted one is not readmitted at once."""
        old_count = len(self._slots)
        free_page_count = cache.free_page_count - old_count
        while self._queue and len(self._slots) < self._max_slots:
            generation = self._queue[0]
            slot = Slot(generation, count_common_tokens(generation.token_ids[:-1], self._prefix))
            free_page_count -= slot.missing_page_count + bool(self._slots)
            if free_page_count < 0:
                break
            self._slots.append(slot)
            self._queue.popleft()
        return self._slots[old_count:]

    def _prefill(self, cache: PagedKVCache, slots: list[Slot]) -> None:
        """Sorting puts the runs of one prompt in one batch, which stores their tokens once."""
        slots = sorted(slots, key=lambda slot: (slot.prefix_length, slot.generation.token_ids))
        for length, group in groupby(slots, lambda slot: slot.prefix_length):
            prefix = [
                KeysAndValues(keys[:length], values[:length]) for keys, values in self._prefix_cache
            ]
            for batch_slots in self._prefill_budget.iter_batches(
                group, lambda slot: slot.paged_length
            ):
                generations = [slot.generation for slot in batch_slots]
                sequences = [generation.token_ids for generation in generations]
                batch = PackedBatch.from_sequences(sequences, length)
                batch_cache: KVCache = []
                logits = self._engine.apply_head(self._engine.prefill(prefix, batch, batch_cache))
                cache.store_prompts(batch_slots, batch.sequence_indices, batch_cache)
                self._sampler.append_tokens(generations, logits)

    def _decode_step(self, cache: PagedKVCache) -> None:
        while sum(slot.missing_page_count for slot in self._slots) > cache.free_page_count:
            # The newest has the least to recompute.
            cache.release_pages(self._slots[-1:])
            self._queue.appendleft(self._slots.pop().generation)
        if not self._slots:
            return
        cache.allocate_pages(self._slots)
        generations = [slot.generation for slot in self._slots]
        token_ids = np.array([generation.output_ids[-1] for generation in generations])
        positions = np.array([generation.length - 1 for generation in generations])
        attend = cache.create_attention(self._slots)
        all_indices = list(range(len(generations)))
        hidden_states = self._engine.run_layers(token_ids, positions, all_indices, attend)
        self._sampler.append_tokens(generations, self._engine.apply_head(hidden_states))

    def _reduce_batch_size(self) -> list[Generation]:
        """Recovers from running out of memory, and returns the generations that are finished."""
        generations = [slot.generation for slot in self._slots]
        self._slots, self._cache = [], None
        if len(generations) > 1:
            self._max_slots = len(generations) // 2
            self._prefill_budget.max_tokens //= 2
        elif generations and self._max_cached_tokens < 4 * generations[0].length + PAGE_SIZE:
            generations[0].failure = MEMORY_FAILURE
            self._reset_limits()  # that generation was the cause
        else:  # the pool itself is too large
            self._max_cached_tokens //= 2
        unfinished = [generation for generation in generations if not generation.is_finished]
        self._queue.extendleft(reversed(unfinished))
        return [generation for generation in generations if generation.is_finished]
