"""Generates text: on the engine where it supports the model, else with transformers' `generate`."""

from collections.abc import Iterable, Iterator
from itertools import batched, chain, groupby, islice
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from voirdire.judges.backends.base import Decoding
from voirdire.judges.backends.local.decoder import Decoder
from voirdire.judges.backends.local.engine import create_engine, warn_of_slow_path
from voirdire.judges.backends.local.memory import TokenBudget, run_or_report_memory
from voirdire.judges.backends.local.packing import get_prefix_length
from voirdire.judges.backends.local.reference import Model
from voirdire.judges.backends.local.sampling import MEMORY_FAILURE, Generation, Sampler

# The requests that are read to find the prefix, or to sort by length. It is a few batches, so that
# an interrupted run is barely skewed towards short prompts.
WINDOW_SIZE = 128


class TextGenerator:
    def __init__(self, model: Model, tokenizer: Any, decoding: Decoding) -> None:
        self._model, self._tokenizer = model, tokenizer
        configured_ids = model.generation_config.eos_token_id
        if not isinstance(configured_ids, list):
            configured_ids = [configured_ids]
        end_ids = sorted({*configured_ids, tokenizer.eos_token_id} - {None})
        self._pad_id = end_ids[0]
        self.sampler = Sampler(decoding, end_ids)
        # A checkpoint's own settings often sample or penalise repeats, and would fill any unset.
        model.generation_config = GenerationConfig(  # type: ignore[no-untyped-call]
            eos_token_id=end_ids, pad_token_id=self._pad_id
        )

    def generate(self, generations: Iterable[Generation]) -> Iterator[list[Generation]]:
        """Yields `generations` as they finish. The first window's common prefix is read once."""
        remaining = iter(generations)
        if not (window := list(islice(remaining, WINDOW_SIZE))):
            return
        prompts = [generation.prompt_ids for generation in window]
        prefix = prompts[0][: max(1, get_prefix_length(prompts))]

        def start() -> Iterator[list[Generation]]:
            if engine := create_engine(self._model, prompts[0]):
                return Decoder(engine, self.sampler, prefix).generate(chain(window, remaining))
            warn_of_slow_path(self._model)
            return self._generate_in_batches(chain(window, remaining))

        yield from run_or_report_memory(start, "reading what the prompts begin with")

    def decode(self, generation: Generation) -> str:
        text = self._tokenizer.decode(generation.output_ids, clean_up_tokenization_spaces=False)
        return str(text)

    def _generate_in_batches(self, generations: Iterable[Generation]) -> Iterator[list[Generation]]:
        budget = TokenBudget.for_generation(self._model)
        for window in batched(generations, WINDOW_SIZE):
            by_length = sorted(window, key=lambda generation: len(generation.prompt_ids))
            for _, group in groupby(by_length, lambda generation: generation.max_tokens):
                for batch in budget.iter_batches(group, _count_tokens):
                    for finished, did_fit in budget.run_batch(self._run, batch, _count_tokens):
                        if not did_fit:
                            finished[0].failure = MEMORY_FAILURE
                        yield finished

    @torch.inference_mode()
    def _run(self, batch: list[Generation]) -> bool:
        """Resumes each generation, since an attempt that ran out of memory may have begun it."""
        generations = [generation for generation in batch if not generation.is_finished]
        if not generations:
            return True

        def force_sampled_tokens(input_ids: Tensor, logits: Tensor) -> Tensor:
            rows = [row for row, generation in enumerate(generations) if not generation.is_finished]
            self.sampler.append_tokens([generations[row] for row in rows], logits[rows])
            next_ids = []
            for generation in generations:
                next_ids.append(
                    [self._pad_id] if generation.is_finished else generation.output_ids[-1:]
                )
            return torch.zeros_like(logits).scatter_(1, torch.tensor(next_ids).to(logits.device), 1)

        max_length = max(generation.length for generation in generations)
        padded_rows, mask_rows, remaining_counts = [], [], []
        for generation in generations:
            padding = max_length - generation.length
            padded_rows.append([self._pad_id] * padding + generation.token_ids)
            mask_rows.append([0] * padding + [1] * generation.length)
            remaining_counts.append(generation.max_tokens - len(generation.output_ids))
        self._model.generate(
            torch.tensor(padded_rows, device=self._model.device),
            attention_mask=torch.tensor(mask_rows, device=self._model.device),
            max_new_tokens=max(remaining_counts),
            logits_processor=[force_sampled_tokens],
        )
        return True


def _count_tokens(generation: Generation) -> int:
    return len(generation.prompt_ids) + generation.max_tokens
