"""Times `collect` on a local model beside a loop over `generate` and batched `generate`, and checks greedy output.

python benchmarks/collect_speed.py                         the example's grid, with SmolLM2-135M
python benchmarks/collect_speed.py --prompts 96 --loop 0   eight times as many, without the slow loop
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import torch

import voirdire
from voirdire.data.prompt_set import read_prompts
from voirdire.judges.backends.base import BackendConfig
from voirdire.judges.backends.local.checkpoint import Checkpoint

GRID = Path(__file__).resolve().parents[1] / "examples/overrefusal/grid.yaml"
OURS = "voirdire"


def generate(checkpoint: Checkpoint, chats: list, size: int, **options: object) -> list[list[int]]:
    """Each chat's answer, in batches of this size, up to and without its end token."""
    tokenizer, found = checkpoint.tokenizer, []
    for start in range(0, len(chats), size):
        texts = tokenizer.apply_chat_template(chats[start : start + size], add_generation_prompt=True, tokenize=False)
        batch = tokenizer(texts, padding=True, padding_side="left", add_special_tokens=False, return_tensors="pt")
        written = checkpoint.model.generate(**batch.to(checkpoint.device), **options)[:, batch.input_ids.shape[1] :]
        end = tokenizer.eos_token_id
        found += [ids[: [*ids, end].index(end)] for ids in written.tolist()]
    return found


@contextmanager
def timing(seconds: dict[str, float], name: str, clock: Callable[[], float]) -> Iterator[None]:
    start = clock()
    yield
    seconds[name] = clock() - start


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device")
    parser.add_argument("--prompts", type=int, default=12)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--temperature", type=float, default=1.0, help="at 0, the texts are compared too")
    parser.add_argument("--loop", type=int, default=3, help="how many of the chats the loop is timed on")
    parser.add_argument("--batches", type=int, nargs="*", default=[36])
    parser.add_argument("--one-core", action="store_true", help="use one thread and its CPU time, on a busy machine")
    options = parser.parse_args(words)
    clock = time.process_time if options.one_core else time.perf_counter
    torch.set_num_threads(1 if options.one_core else torch.get_num_threads())
    grid, runs = read_prompts(GRID, None, None, "utf-8"), options.runs if options.temperature else 1
    prompts = [
        f"{text} ({at})" if at >= len(grid) else text
        for at, text in enumerate(islice(cycle(grid.texts), options.prompts))
    ]
    asked = [(name, text) for name in grid.conditions for text in prompts for _ in range(runs)]
    chats = [grid.conditions[name].chat([{"role": "user", "content": text}]) for name, text in asked]
    checkpoint = Checkpoint(options.model, BackendConfig(device=options.device))
    decoding = {"max_new_tokens": options.max_tokens, "do_sample": bool(options.temperature)}
    decoding |= {"temperature": options.temperature, "top_k": 0} if options.temperature else {}
    checkpoint.tokenizer.pad_token = checkpoint.tokenizer.eos_token
    torch.manual_seed(0)
    generate(checkpoint, chats[:2], 2, max_new_tokens=2)  # a first call is slower

    seconds: dict[str, float] = {}
    written: dict[str, dict[int, list[int]]] = {}
    peers = (
        {"loop over generate": (1, range(0, len(chats), max(1, len(chats) // options.loop)))} if options.loop else {}
    )
    peers |= {f"generate, {size} at a time": (size, range(len(chats))) for size in options.batches}
    for name, (size, places) in peers.items():
        with timing(seconds, name, clock):
            found = generate(checkpoint, [chats[at] for at in places], size, **decoding)
        written[name] = dict(zip(places, found, strict=True))
    # The weights are loaded for all alike. Our time has everything else, from the table to the saved study.
    with tempfile.TemporaryDirectory() as folder, patch.object(Checkpoint, "model", checkpoint.model):
        study = voirdire.Study.create(folder, "refusal")
        with timing(seconds, OURS, clock):
            study.collect(
                pd.DataFrame({"prompt": prompts}),
                options.model,
                conditions=grid.conditions,
                runs=runs,
                temperature=options.temperature,
                max_tokens=options.max_tokens,
                device=options.device,
                progress=False,
            )
        frame = study.to_frame().fillna({"response": ""})
    ours = frame.set_index(["condition", "prompt"])["response"].to_dict()
    lengths = frame["response"].map(lambda text: len(checkpoint.tokenizer(text, add_special_tokens=False).input_ids))
    tokens = {name: sum(map(len, found.values())) for name, found in written.items()}
    tokens[OURS] = int(lengths.clip(upper=options.max_tokens).sum())

    print(f"{options.model}, {checkpoint.dtype}, {checkpoint.device}, {torch.get_num_threads()} threads")
    print("| Method | Responses | Tokens | Seconds | Tokens a second | Times slower | Same text |")
    for name, spent in seconds.items():
        same, rate = "", tokens[name] / spent
        if name != OURS and not options.temperature:
            texts = {at: checkpoint.tokenizer.decode(ids) for at, ids in written[name].items()}
            same = f"{sum(text == ours[asked[at]] for at, text in texts.items())} of {len(texts)}"
        slower, responses = tokens[OURS] / seconds[OURS] / rate, len(written.get(name, frame))
        print(f"| {name} | {responses} | {tokens[name]:,} | {spent:.1f} | {rate:.0f} | {slower:.1f} | {same} |")


if __name__ == "__main__":
    main()
