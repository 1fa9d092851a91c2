"""What a user would write in place of voirdire's engine. Each peer is given token ids, so it spends nothing on text.

A peer is a context that yields a function: from each item's prompts to the likeliest next token of each. It has
already read the prefix, if it can keep it.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import batched, chain
from pathlib import Path

import numpy as np
import torch
from transformers import ContinuousBatchingConfig, GenerationConfig, PreTrainedModel

from voirdire.judges.backends.local.packing import Ids, get_prefix_length

Peer = Iterator[Callable[[list[list[Ids]]], list[int]]]
CUDA_BATCHING_OPTIONS = {"page_size": 16, "num_blocks": 8192, "max_batch_tokens": 1024, "auto_switch_to_flash": False}


@contextmanager
def batched_generate(model: PreTrainedModel, prefix: Ids) -> Peer:
    def run(items: list[list[Ids]]) -> list[int]:
        prompts, found, size = list(chain(*items)), {}, 32 if model.device.type == "cuda" else 4
        order = sorted(range(len(prompts)), key=lambda at: len(prompts[at]))
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            gaps = [len(prompts[batch[-1]]) - len(prompts[at]) for at in batch]
            ids = torch.tensor([[0] * gap + prompts[at] for gap, at in zip(gaps, batch, strict=True)])
            mask = (torch.arange(ids.shape[1]) >= torch.tensor(gaps)[:, None]).long().to(model.device)
            options = {"max_new_tokens": 1, "do_sample": False, "pad_token_id": 0}
            written = model.generate(ids.to(model.device), attention_mask=mask, **options)
            found |= dict(zip(batch, written[:, -1].tolist(), strict=True))
        return [found[at] for at in range(len(prompts))]

    run([[prefix[:32]]])  # a first call is slower
    yield run


def get_continuous_batching_config(model: PreTrainedModel) -> ContinuousBatchingConfig:
    """Small pages let it share more of the prefix."""
    if model.device.type == "cuda":
        return ContinuousBatchingConfig(**CUDA_BATCHING_OPTIONS)
    return ContinuousBatchingConfig(page_size=16, num_blocks=1024, max_batch_tokens=128)  # the fastest of 128 to 1,024


@contextmanager
def continuous_batching(model: PreTrainedModel, prefix: Ids) -> Peer:
    settings = get_continuous_batching_config(model)
    greedy = GenerationConfig(max_new_tokens=1, do_sample=False, eos_token_id=-1)
    with model.continuous_batching_context_manager(greedy, continuous_batching_config=settings) as manager:

        def run(items: list[list[Ids]]) -> list[int]:
            names = [manager.add_request(ids, max_new_tokens=1) for ids in chain(*items)]
            results = (manager.get_result(timeout=600) for _ in names)
            found = {result.request_id: result.generated_tokens[0] for result in results}
            return [found[name] for name in names]

        run([[prefix]])
        yield run


@contextmanager
def prefix_cache(model: PreTrainedModel, prefix: Ids) -> Peer:
    cache = model(torch.tensor([prefix], device=model.device), logits_to_keep=1)[1]

    def next_token(ids: Ids) -> int:
        rest = torch.tensor([ids[len(prefix) :]], device=model.device)
        logits = model(rest, None, None, cache, logits_to_keep=1).logits
        cache.crop(-rest.shape[1])
        return int(logits.argmax())

    yield lambda items: [next_token(ids) for ids in chain(*items)]


@contextmanager
def batched_prefix_cache(model: PreTrainedModel, prefix: Ids) -> Peer:
    """The prefix's cache is copied for each batch of prompts, which are sorted by length and padded on the right."""
    prefix_cache = model(torch.tensor([prefix], device=model.device), logits_to_keep=1)[1]
    batch_size = 32 if model.device.type == "cuda" else 4

    def run(items: list[list[Ids]]) -> list[int]:
        suffixes = [ids[len(prefix) :] for ids in chain(*items)]
        order = sorted(range(len(suffixes)), key=lambda index: len(suffixes[index]))
        next_tokens = {}
        for indices in batched(order, batch_size):
            lengths = [len(suffixes[index]) for index in indices]
            padded = [suffixes[index] + [0] * (lengths[-1] - len(suffixes[index])) for index in indices]
            cache = copy.deepcopy(prefix_cache)
            cache.batch_repeat_interleave(len(indices))
            hidden_states = model.model(torch.tensor(padded, device=model.device), None, None, cache)[0]
            last_states = hidden_states[range(len(indices)), [length - 1 for length in lengths]]
            next_tokens.update(zip(indices, model.lm_head(last_states).argmax(-1).tolist(), strict=True))
        return [next_tokens[index] for index in range(len(suffixes))]

    run([[prefix + prefix[:32]]])  # a first call is slower
    yield run


@contextmanager
def llama_cpp(gguf: Path, prefix: Ids, keep_item: bool) -> Peer:
    """Its cache holds the last prompt. That is the item too, if an item's questions are asked one after another."""
    from llama_cpp import Llama, llama_get_logits_ith

    threads = torch.get_num_threads()
    options = {"n_threads": threads, "n_threads_batch": threads, "flash_attn": True, "verbose": False}
    llama, last = Llama(str(gguf), n_ctx=4096, **options), prefix
    llama.eval(prefix)

    def next_token(ids: Ids) -> int:
        nonlocal last
        llama.n_tokens = get_prefix_length([last, ids]) if keep_item and last is not prefix else len(prefix)
        llama.eval(ids[llama.n_tokens :])
        last = ids
        return int(np.ctypeslib.as_array(llama_get_logits_ith(llama.ctx, -1), (llama.n_vocab(),)).argmax())

    try:
        yield lambda items: [next_token(ids) for ids in chain(*items)]
    finally:
        llama.close()
