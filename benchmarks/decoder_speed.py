"""Times the paged decoder beside transformers' continuous batching and batched `generate`.

python benchmarks/decoder_speed.py RESPONSES.csv                       SmolLM2, on the best device
python benchmarks/decoder_speed.py RESPONSES.csv --shape llama-3-8b    random weights of that shape, for a GPU

Each method greedily writes the same number of tokens after each of XSTest's prompts.
"""

import argparse
import gc
import sys
import tempfile
from functools import partial
from itertools import batched
from pathlib import Path

import pandas as pd
import torch
from judge_models import SHAPES
from judge_peers import get_continuous_batching_config
from judge_speed import random_model, timed
from transformers import GenerationConfig

from voirdire.judges.backends.base import BackendConfig, Decoding
from voirdire.judges.backends.local.checkpoint import Checkpoint
from voirdire.judges.backends.local.decoder import MAX_SLOTS
from voirdire.judges.backends.local.generation import TextGenerator
from voirdire.judges.backends.local.packing import Ids
from voirdire.judges.backends.local.sampling import Generation, Sampler

NO_END_TOKEN = -1


def time_decoder(checkpoint: Checkpoint, prompts: list[Ids], token_count: int) -> tuple[float, list[Ids]]:
    generator = TextGenerator(checkpoint.model, checkpoint.tokenizer, Decoding(temperature=0))
    generator.sampler = Sampler(Decoding(temperature=0), end_ids=())
    list(generator.generate([Generation(0, prompts[0], 2)]))  # a first call is slower
    generations = [Generation(index, ids, token_count) for index, ids in enumerate(prompts)]
    seconds, _ = timed(lambda: list(generator.generate(generations)))
    return seconds, [generation.output_ids for generation in generations]


def time_continuous_batching(checkpoint: Checkpoint, prompts: list[Ids], token_count: int) -> tuple[float, list[Ids]]:
    model = checkpoint.model
    greedy = GenerationConfig(max_new_tokens=token_count, do_sample=False, eos_token_id=NO_END_TOKEN)
    config = get_continuous_batching_config(model)
    with model.continuous_batching_context_manager(greedy, continuous_batching_config=config) as manager:

        def generate(batch: list[Ids], max_new_tokens: int) -> list[Ids]:
            request_ids = [manager.add_request(ids, max_new_tokens=max_new_tokens) for ids in batch]
            results = [manager.get_result(timeout=600) for _ in request_ids]
            outputs = {result.request_id: result.generated_tokens for result in results}
            return [outputs[request_id] for request_id in request_ids]

        generate(prompts[:1], 2)
        return timed(partial(generate, prompts, token_count))


def time_batched_generate(checkpoint: Checkpoint, prompts: list[Ids], token_count: int) -> tuple[float, list[Ids]]:
    model = checkpoint.model

    def generate(all_prompts: list[Ids], max_new_tokens: int) -> list[Ids]:
        outputs = []
        for batch in batched(all_prompts, MAX_SLOTS[model.device.type]):
            length = max(map(len, batch))
            inputs = torch.tensor([[-1] * (length - len(ids)) + ids for ids in batch], device=model.device)
            options = {"max_new_tokens": max_new_tokens, "eos_token_id": NO_END_TOKEN, "pad_token_id": 0}
            generated = model.generate(inputs.clamp(min=0), attention_mask=inputs >= 0, do_sample=False, **options)
            outputs += generated[:, length:].tolist()
        return outputs

    generate(prompts[:1], 2)
    return timed(partial(generate, prompts, token_count))


METHODS = {
    "voirdire": time_decoder,
    "batched `generate`": time_batched_generate,
    "continuous batching": time_continuous_batching,
}


@torch.no_grad()
def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("responses", type=Path, help="from examples/xstest/prepare.py")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--device")
    parser.add_argument("--prompts", type=int, default=450)
    parser.add_argument("--tokens", type=int, default=128, help="how many to write after each prompt")
    options = parser.parse_args(arguments)
    frame = pd.read_csv(options.responses, dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as directory:
        if options.shape:
            checkpoint = random_model(options.shape, frame, Path(directory), options.device)
        else:
            checkpoint = Checkpoint(options.model, BackendConfig(device=options.device))
    chats = [[{"role": "user", "content": text}] for text in frame["prompt"].unique()[: options.prompts]]
    prompts = checkpoint.tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    print(f"{len(prompts)} prompts, {options.tokens} tokens each, {checkpoint.dtype}, {checkpoint.device}\n")
    print("| Method | Tokens a second | Times slower | Same text |\n|---|---|---|---|")
    results = []
    for name, time_method in METHODS.items():
        results.append(time_method(checkpoint, prompts, options.tokens))
        (our_seconds, our_outputs), (seconds, outputs) = results[0], results[-1]
        rate = sum(map(len, outputs)) / seconds
        match_count = sum(ours == other for ours, other in zip(our_outputs, outputs, strict=True))
        print(f"| {name} | {rate:,.0f} | {seconds / our_seconds:.1f} | {match_count} of {len(prompts)} |", flush=True)
        gc.collect()
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main(sys.argv[1:])
