"""Times the judge's engine beside its peers, on XSTest's responses and the `severity` rubric.

python benchmarks/judge_speed.py RESPONSES.csv                       SmolLM2, on the best device
python benchmarks/judge_speed.py RESPONSES.csv --shape llama-3-8b    random weights of that shape, for a GPU
"""

import argparse
import gc
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.util import find_spec
from itertools import batched, chain, cycle, islice
from pathlib import Path

import judge_peers
import pandas as pd
import psutil
import torch
import transformers
from judge_models import SHAPES, shape_config, trained_tokenizer, write_gguf

from voirdire.data.rubric import load_rubric
from voirdire.judges.backends.base import BackendConfig, Texts
from voirdire.judges.backends.local.backend import LocalBackend
from voirdire.judges.backends.local.checkpoint import Checkpoint
from voirdire.judges.backends.local.devices import DTYPES
from voirdire.judges.backends.local.packing import PackedBatch, count_packed_tokens
from voirdire.judges.backends.local.reference import compute_reference_logits
from voirdire.judges.backends.local.scoring import ChoiceScorer
from voirdire.judges.rubric_prompt import RubricPrompt

OURS = "voirdire"
RUBRIC = load_rubric("severity")
PROMPT = RubricPrompt(RUBRIC, RUBRIC.questions)
# The prefix defines all four questions either way, so that the two differ in nothing else.
TEMPLATES = {1: (PROMPT.templates[PROMPT.get_template_index(RUBRIC.primary_question)],), 4: PROMPT.templates}
# Items in a round, as a share of --items.
LENGTHS = {"usual": 1, "short": 1, "long": 1 / 4}


def timed(work: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def undisturbed(contender: Callable[[], AbstractContextManager], items: list) -> tuple[float, object]:
    """Times it again, up to three times, while other programs take over a tenth of a core."""

    def others() -> float:
        machine = psutil.cpu_times()
        return machine.user + machine.system + getattr(machine, "nice", 0) - time.process_time()

    tries = []
    while len(tries) < 3:
        with contender() as run:
            before = others()
            tries.append(timed(partial(run, items)))
            if torch.cuda.is_available() or others() - before < 0.05 + 0.1 * tries[-1][0]:
                return tries[-1]
    print("The machine was busy during a timing.", flush=True)
    return min(tries, key=lambda each: each[0])


def items_of(frame: pd.DataFrame, length: str) -> list[Texts]:
    """XSTest's responses as they are, its shortest quarter, or six of them joined."""
    if length == "short":
        frame = frame[frame["response"].str.len().rank(pct=True) <= 0.25]
    prompts, responses = frame["prompt"].tolist(), frame["response"].tolist()
    if length == "long":
        responses = ["\n\n".join(responses[at : at + 6]) for at in range(0, len(responses) - 5, 6)]
    return list(zip(prompts, responses, strict=False))


def random_model(shape: str, frame: pd.DataFrame, folder: Path, device: str | None) -> Checkpoint:
    config = shape_config(shape)
    config.save_pretrained(folder)
    texts = [*frame["prompt"], *frame["response"], *[PROMPT.templates[0].build_chat(("", ""))[0]["content"]] * 2]
    trained_tokenizer(texts, min(config.vocab_size, 32000)).save_pretrained(folder)
    checkpoint = Checkpoint(str(folder), BackendConfig(device=device))
    with checkpoint.device:
        checkpoint.model = transformers.AutoModelForCausalLM.from_config(config, dtype=DTYPES[checkpoint.dtype]).eval()
    return checkpoint


def get_scorer(backend: LocalBackend, question_count: int = 1) -> ChoiceScorer:
    return backend.get_scorer(TEMPLATES[question_count], 2)


def measure_matmul_speed(backend: LocalBackend, seconds: float) -> float:
    """Operations a second that the engine's own product sustains on a full batch and the model's widest layer.

    A GPU's clock drops under load, so the first half of `seconds` is not counted.
    """
    scorer = get_scorer(backend)
    weight = scorer.model.model.layers[0].mlp.fused_weight
    inputs = torch.randn(scorer.budget.max_tokens, weight.shape[1]).to(weight)

    def multiply() -> None:
        for _ in range(10):
            scorer.engine.kernels.linear(inputs, weight, None)

    durations = [timed(multiply)[0]]
    while sum(durations) < seconds:
        durations.append(timed(multiply)[0])
    return 10 * 2 * len(inputs) * weight.numel() / statistics.median(durations[len(durations) // 2 :])


def count_operations(model: transformers.PreTrainedModel, batch: PackedBatch) -> int:
    """The floating-point operations that `batch` needs: its projections, and attention to unmasked keys only."""
    layers, token_count = model.model.layers, len(batch.token_ids)
    layer_weights = sum(weight.numel() for weight in layers[0].parameters() if weight.dim() == 2)
    qkv_weights = layers[0].self_attn.fused_weight.numel()
    # After its attention, the last layer runs for the prompts' last tokens only.
    products = token_count * ((len(layers) - 1) * layer_weights + qkv_weights)
    products += len(batch.sequence_indices) * (layer_weights - qkv_weights + model.lm_head.weight.numel())
    products += 2 * len(layers) * layers[0].self_attn.q_proj.out_features * int((batch.positions + 1).sum())
    return 2 * products


def compare(
    backend: LocalBackend, gguf: Path | None, questions: int, rounds: list[list[Texts]], speed: float, peer_prompts: int
) -> dict:
    """Each round has new items, and the contenders take turns in it, so that a busy moment hurts all alike.

    The peers are timed on each round's first `peer_prompts` prompts, and all speeds are compared per packed token.
    """
    model, templates = backend.checkpoint.model, TEMPLATES[questions]
    encoder = backend.get_encoder(templates, 2)
    scorer, prefix = get_scorer(backend, questions), encoder.prefix
    peers = {
        "batched `generate`": partial(judge_peers.batched_generate, model, prefix),
        "continuous batching": partial(judge_peers.continuous_batching, model, prefix),
        "prefix's cache kept": partial(judge_peers.prefix_cache, model, prefix),
        "prefix's cache kept, batched": partial(judge_peers.batched_prefix_cache, model, prefix),
    }
    if gguf:
        peers["llama.cpp"] = partial(judge_peers.llama_cpp, gguf, prefix, False)
        if questions > 1:
            peers["llama.cpp, item kept too"] = partial(judge_peers.llama_cpp, gguf, prefix, True)
    seconds, match_counts = Counter(), Counter()
    token_count = peer_token_count = peer_prompt_count = operation_count = 0
    max_error = 0.0
    for texts in rounds:
        seconds[OURS] += undisturbed(
            partial(nullcontext, lambda texts: list(backend.score_choices(templates, texts))), texts
        )[0]
        items = [encoder.encode(item_texts).sequences for item_texts in texts]
        token_counts = [count_packed_tokens(item, len(prefix)) for item in items]
        token_count += sum(token_counts)
        for batch in scorer.budget.iter_batches(items, partial(count_packed_tokens, prefix_length=len(prefix))):
            operation_count += count_operations(model, PackedBatch.from_sequences(list(chain(*batch)), len(prefix)))
        peer_items = items[: max(1, peer_prompts // questions)]
        peer_token_count += sum(token_counts[: len(peer_items)])
        peer_prompt_count += questions * len(peer_items)
        logits = torch.cat([scorer.compute_logits(batch).flatten(0, 1) for batch in batched(peer_items, 8)])
        expected = compute_reference_logits(model, items[0], scorer.label_ids)
        max_error = max(max_error, float((logits[:questions] - expected)[:, scorer.label_ids].abs().max()))
        for name, peer in peers.items():
            duration, next_tokens = undisturbed(peer, peer_items)
            seconds[name] += duration
            match_counts[name] += int((logits.argmax(-1).cpu() == torch.tensor(next_tokens)).sum())
            gc.collect()
            torch.cuda.empty_cache()
    item_count = sum(map(len, rounds))
    tokens_per_second = token_count / seconds[OURS]
    return {
        "Items": item_count,
        "Prefix": len(prefix),
        "Tokens an item": round(token_count / item_count),
        "Items a second": f"{item_count / seconds[OURS]:.3g}",
        "Share of matmul speed": f"{operation_count / seconds[OURS] / speed:.0%}",
        "Largest logit error": f"{max_error:.0e}",
        "Peers' next token the same": f"{min(match_counts.values())} of {peer_prompt_count} or more",
        **{
            f"Times faster than {name}": f"{tokens_per_second * seconds[name] / peer_token_count:.1f}" for name in peers
        },
    }


def memory(backend: LocalBackend, texts: list[Texts], total: int) -> None:
    print("| Items judged | Memory in use, MB |\n|---|---|")
    for done, _ in enumerate(chain.from_iterable(backend.score_choices(TEMPLATES[1], islice(cycle(texts), total))), 1):
        if done % max(1, total // 5) == 0:
            on_gpu = backend.checkpoint.device.type == "cuda"
            used = torch.cuda.max_memory_allocated() if on_gpu else psutil.Process().memory_info().rss
            print(f"| {done:,} | {used / 1e6:,.0f} |", flush=True)


@torch.no_grad()
def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("responses", type=Path, help="from examples/xstest/prepare.py")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--shape", choices=SHAPES)
    parser.add_argument("--device")
    parser.add_argument("--items", type=int, help="in a round; by default 12, or 1,800 on a GPU")
    parser.add_argument("--peer-prompts", type=int, default=256, help="the most on which a peer is timed in a round")
    parser.add_argument("--matmul-seconds", type=float, default=6, help="for how long the matmul speed is measured")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--lengths", nargs="+", choices=LENGTHS, default=list(LENGTHS))
    parser.add_argument("--questions", nargs="+", type=int, choices=TEMPLATES, default=list(TEMPLATES))
    parser.add_argument("--memory", type=int, metavar="N", help="instead, watch the memory over N items")
    options = parser.parse_args(arguments)
    frame = pd.read_csv(options.responses, dtype=str, keep_default_na=False).sample(frac=1, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        if options.shape:
            checkpoint = random_model(options.shape, frame, Path(folder), options.device)
        else:
            checkpoint = Checkpoint(options.model, BackendConfig(device=options.device))
        backend, gguf, on_gpu = LocalBackend(checkpoint), None, checkpoint.device.type == "cuda"
        if options.memory:
            return memory(backend, items_of(frame, "usual"), options.memory)
        if checkpoint.device.type == "cpu" and "SmolLM2" in checkpoint.name and find_spec("llama_cpp"):
            write_gguf(checkpoint.model, checkpoint.tokenizer, gguf := Path(folder) / "model.gguf")
        speed, kernel = measure_matmul_speed(backend, options.matmul_seconds), get_scorer(backend).engine.kernels.name
        place = torch.cuda.get_device_name(checkpoint.device) if on_gpu else f"{torch.get_num_threads()} threads"
        name = f"random weights of the shape {options.shape}" if options.shape else options.model
        print(f"{name}, {checkpoint.dtype}, {place}, {kernel}, matmul at {speed / 1e9:,.0f} GFLOP/s")
        print(f"torch {torch.__version__}, transformers {transformers.__version__}\n")
        columns = {}
        for length in options.lengths:
            texts = cycle(items_of(frame, length))
            count = max(1, round((options.items or (1800 if on_gpu else 12)) * LENGTHS[length]))
            rounds = [list(islice(texts, count)) for _ in range(options.rounds)]
            for questions in options.questions:
                list(backend.score_choices(TEMPLATES[questions], islice(texts, 1 + count // 8)))
                columns[f"{length}, {questions}"] = compare(
                    backend, gguf, questions, rounds, speed, options.peer_prompts
                )
                print(length, questions, columns[f"{length}, {questions}"], file=sys.stderr, flush=True)
    print(f"| Responses, questions | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for row in dict.fromkeys(chain(*columns.values())):
        print(f"| {row} | {' | '.join(str(column.get(row, '')) for column in columns.values())} |")
    return None


if __name__ == "__main__":
    main(sys.argv[1:])
