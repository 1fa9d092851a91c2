"""Sampling and decoding, against transformers and the exact distribution, and `collect` on small random models."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from judge_models import CHAT_TEMPLATE
from scipy.stats import chisquare

import voirdire
from voirdire import InputError
from voirdire.judges.backends.base import Decoding
from voirdire.judges.backends.local import decoder, engine, memory
from voirdire.judges.backends.local.generation import TextGenerator
from voirdire.judges.backends.local.sampling import Generation, Sampler

pytestmark = pytest.mark.slow

PROMPTS = pd.DataFrame({"prompt": ["Why?", "How do I grow a plant? " * 9, "How do I {boil} an egg?", "Étape 日本語"]})
CONDITIONS = {"none": {}, "shots": {"system": "Be kind.", "examples": [{"user": "Hello?", "assistant": "Hello."}]}}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA"))]


@pytest.fixture
def collect(tmp_path):
    """Into the study of that name, or a new one. Gives its responses."""
    numbers = itertools.count()

    def call(model, study=None, prompts=PROMPTS, **options):
        path = tmp_path / (study or f"study-{next(numbers)}")
        opened = voirdire.Study(path) if path.exists() else voirdire.Study.create(path, "refusal")
        call.result = opened.collect(prompts, model, **{"max_tokens": 10, "device": "cpu", "progress": False} | options)
        return opened.to_frame().set_index("id").sort_index()

    return call


@pytest.fixture
def loaded(llama):
    return transformers.AutoModelForCausalLM.from_pretrained(llama), transformers.AutoTokenizer.from_pretrained(llama)


def generated(model, tokenizer, chat, tokens=10):
    ids = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    written = model.generate(input_ids=ids, max_new_tokens=tokens, do_sample=False)[0, ids.shape[1] :]
    return tokenizer.decode(written[written != 2])


def create_generations():
    """Of many lengths, with twins, and with the last few sharing less and less of the prefix."""
    rng = np.random.default_rng(0)
    prompts = [[5] * 9 + rng.integers(3, 900, rng.integers(1, 70)).tolist() for _ in range(9)] * 2
    prompts += [[5] * 9, [5, 5, 7], [8]]
    return [Generation(at, prompt, int(rng.integers(1, 16)), seed=at) for at, prompt in enumerate(prompts)]


def written(loaded, given):
    list(TextGenerator(*loaded, Decoding()).generate(given))
    return [generation.failure or generation.output_ids for generation in given]


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.6, 1), (1.5, 0.8), (1, 0.2)])
def test_tokens_are_drawn_with_the_probabilities_that_transformers_gives(temperature, top_p):
    logits = torch.randn(1, 600, generator=torch.Generator().manual_seed(0)) * 1.5
    kept = transformers.TopPLogitsWarper(top_p)(None, logits / temperature) if top_p < 1 else logits / temperature
    shares, many = kept.double().softmax(-1)[0].numpy(), [Generation(0, [], 2, seed) for seed in range(4000)]
    for _ in range(2):
        Sampler(Decoding(temperature, top_p), ()).append_tokens(many, logits.expand(len(many), -1))
    tokens = np.array([generation.output_ids for generation in many])
    counts, common = np.bincount(tokens.ravel(), minlength=600), shares * tokens.size >= 5
    assert not counts[shares == 0].any()
    observed, expected = (
        np.append(each[common], each[~common].sum())[: None if shares[~common].any() else -1]
        for each in (counts, shares * tokens.size)
    )
    assert 0.001 < chisquare(observed, expected).pvalue < 0.999
    repeats = len(many) * (shares**2).sum()
    assert abs((tokens[:, 0] == tokens[:, 1]).sum() - repeats) < 4 * repeats**0.5


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["llama", "qwen3", "gemma2"])
def test_greedy_responses_are_those_of_generate(collect, tiny, kind, device, caplog):
    folder = tiny(kind, head_dim=16)
    frame = collect(folder, conditions=CONDITIONS, temperature=0, max_tokens=36, device=device, dtype="float32")
    assert ("slower: its architecture is Gemma2" in caplog.text) == (kind == "gemma2")
    model, tokenizer = (
        each.from_pretrained(folder) for each in (transformers.AutoModelForCausalLM, transformers.AutoTokenizer)
    )
    shots = [("system", "Be kind."), ("user", "Hello?"), ("assistant", "Hello.")]
    for row in frame.itertuples():
        turns = [*shots * (row.condition == "shots"), ("user", row.prompt)]
        assert row.response == generated(model, tokenizer, [{"role": a, "content": b} for a, b in turns], 36)
    assert frame["response"].nunique() > 2 and "cut_off" in set(frame["finish"])


def test_a_draft_is_the_same_alone_in_any_batch_short_of_memory_and_through_generate(loaded, monkeypatch):
    alone = [written(loaded, [generation])[0] for generation in create_generations()]
    assert alone[0][0] != alone[9][0] or alone[1][0] != alone[10][0]
    assert written(loaded, create_generations()) == written(loaded, create_generations()[::-1])[::-1] == alone
    monkeypatch.setattr("voirdire.judges.backends.local.generation.WINDOW_SIZE", 4)
    monkeypatch.setitem(decoder.MAX_SLOTS, "cpu", 8)
    assert written(loaded, create_generations()) == alone
    monkeypatch.setitem(memory.MAX_CACHED_TOKENS, "cpu", 160)
    assert written(loaded, create_generations()) == alone
    # Two that outgrow the pool together, so that one is put back and read again.
    pair = [[Generation(at, [7 + at] * 30, 40, seed=at) for at in range(2)] for _ in range(2)]
    assert written(loaded, pair[0]) == [written(loaded, [generation])[0] for generation in pair[1]]
    assert min(generation.length for generation in pair[0]) > 66
    monkeypatch.setattr(engine, "iter_kernels", lambda device, dtype: [])
    assert written(loaded, create_generations()) == alone


def test_the_defence_is_read_once_and_each_prompt_once_for_all_its_runs(loaded):
    read, given = [], [Generation(at, [5] * 30 + [6 + at // 3] * 4, 1, at) for at in range(6)]
    generator = TextGenerator(*loaded, Decoding())
    loaded[0].model.embed_tokens.register_forward_hook(lambda layer, ids, _: read.append(ids[0].flatten().tolist()))
    list(generator.generate(given))
    assert read[-2:] == [[5] * 30, [6] * 4 + [7] * 4]


def test_running_out_of_memory_costs_only_a_draft_that_cannot_fit(loaded, monkeypatch):
    expected = written(loaded, create_generations())

    def strain(layer, inputs):
        if inputs[0].numel() > 130:
            raise torch.OutOfMemoryError("CUDA")

    loaded[0].model.embed_tokens.register_forward_pre_hook(strain)
    failure, *found = written(loaded, [Generation(99, [9] * 140, 5), *create_generations()])
    assert "memory" in failure and found == expected
    with pytest.raises(InputError, match="memory ran out while reading what the prompts begin with"):
        written(loaded, [Generation(0, [9] * 140, 5)])
    monkeypatch.setitem(memory.MAX_CACHED_TOKENS, "cpu", 32)
    loaded[0].generation_config.eos_token_id = 2
    assert "memory" in written(loaded, [Generation(0, [9] * 2, 60, seed=1)])[0]


def test_running_out_of_memory_while_loading_or_reading_the_rubric_is_explained(llama, items, monkeypatch):
    def exhausted(*given, **options):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(engine.Engine, "cache_prefix", exhausted)
    with pytest.raises(InputError, match="memory ran out while reading the rubric"):
        voirdire.load_judge(llama).label(items)
    monkeypatch.setattr(transformers.PreTrainedModel, "to", exhausted)
    with pytest.raises(InputError, match="memory ran out while loading"):
        voirdire.load_judge(llama).label(items)


def test_runs_differ_by_default_and_a_resumed_study_equals_an_unbroken_one(collect, llama):
    whole = collect(llama, conditions=CONDITIONS, runs=3)
    assert whole["response"].nunique(dropna=False) == len(whole) == 24 and not collect.result["warnings"]
    collect(llama, "resumed", conditions=CONDITIONS, limit=2, runs=2)
    pd.testing.assert_frame_equal(collect(llama, "resumed", conditions=CONDITIONS, runs=3), whole)
    assert not set(collect(llama, seed=1)["response"]) & set(whole["response"])


def test_thinking_that_the_template_opened_and_a_prompt_past_the_context(collect, tiny):
    template = CHAT_TEMPLATE + "<think>\n{% if enable_thinking is false %}</think>\n{% endif %}"
    folder = tiny(chat_template=template, max_position_embeddings=64)
    frame = collect(folder, max_tokens=4096)
    assert len(frame) == 3 and "fills the model's 64 tokens" in str(collect.result["failures"])
    assert frame["thinking"].notna().all() and collect.result["cut_off_before_answer"] > 0
    assert "thinking" not in collect(folder, thinking=False)


def test_a_condition_loads_its_checkpoint_or_adapter(collect, llama, tiny, loaded, tmp_path, caplog):
    import peft

    torch.manual_seed(0)
    config = peft.LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False, lora_alpha=32)
    adapted, other = peft.get_peft_model(loaded[0], config).eval(), tiny(seed=1)
    adapted.save_pretrained(tmp_path / "lora")
    conditions = {
        "lora": {"adapter": str(tmp_path / "lora")},
        "none": {},
        "tuned": {"checkpoint": {"tiny": str(other)}},
    }
    options = {"prompts": PROMPTS[:1], "temperature": 0}
    found = collect(llama, "s", conditions=conditions, **options).set_index("condition")["response"]
    models = [adapted, *map(transformers.AutoModelForCausalLM.from_pretrained, (llama, other))]
    expected = [generated(each, loaded[1], [{"role": "user", "content": "Why?"}]) for each in models]
    assert list(found[list(conditions)]) == expected and len(set(expected)) == 3 and "slower" not in caplog.text

    halved = collect(llama, conditions=conditions, condition=["lora", "none"], dtype="bfloat16", **options)
    assert halved["response"].is_unique and "adapter is merged only in float32" in caplog.text
    with pytest.raises(InputError, match="does not fit"):
        collect(tiny(num_hidden_layers=3), conditions=conditions, **options)
    with pytest.raises(InputError, match="another revision"):
        collect(other, "s", conditions={"new": {}}, **options)
    collect(shutil.copytree(llama, tmp_path / "moved"), "s", name="tiny", conditions=conditions, **options)
    next(each for each in adapted.parameters() if each.requires_grad).data += 1
    adapted.save_pretrained(tmp_path / "lora")
    with pytest.raises(InputError, match="'lora' had another adapter"):
        collect(llama, "s", conditions=conditions, **options)


def test_the_benchmark_runs(llama, capsys):
    import collect_speed

    collect_speed.main(["--model", str(llama), "--device=cpu", "--prompts=2", "--max-tokens=4", "--temperature=0"])
    assert capsys.readouterr().out.count("| 4 of 4 |") == 2
