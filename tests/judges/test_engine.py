"""The engine against transformers' own forward pass, on each device that is present."""

import inspect
import itertools
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import voirdire
from voirdire.judges.backends.local import attention, engine, kernels, memory
from voirdire.judges.backends.local.engine import Engine
from voirdire.judges.backends.local.packing import PackedBatch
from voirdire.judges.backends.local.reference import compute_reference_logits

pytestmark = pytest.mark.slow

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="there is no MPS device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
LLAMA_3 = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 8.0, "original_max_position_embeddings": 256}
LLAMA_3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
MODELS = {
    "llama": {"rope_parameters": LLAMA_3, "attention_bias": True, "mlp_bias": True},
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 32},
}


@pytest.fixture(scope="module")
def llama_model(llama):
    return transformers.AutoModelForCausalLM.from_pretrained(llama)


def get_scorer(judge):
    return judge.backend.get_scorer(judge.prompt.templates, 2)


def list_fp32_kernels(device):
    """oneDNN's too, which a processor without AVX-512 can run but would not choose."""
    has_onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
    return {*kernels.iter_kernels(device, torch.float32), *[kernels.ONEDNN] * has_onednn}


def replace_attention_options(candidate, **options):
    return replace(candidate, create_attention=partial(candidate.create_attention, **options))


def compute_logits(engine, prefix, items, label_ids):
    return engine.compute_logits(engine.cache_prefix(prefix), list(itertools.chain(*items)), label_ids)


def expected_logits(judge, frame, dtype=torch.float32):
    """By item and question: the model's logits, from the prompts' text and none of our code."""
    folder = judge.backend.checkpoint.name
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = [tokenizer(judge.prompts(frame, name), add_special_tokens=False).input_ids for name in judge.questions]
    items = [list(item) for item in zip(*ids, strict=True)]
    with torch.no_grad():
        return items, torch.stack(
            [torch.stack([model(torch.tensor([each])).logits[0, -1] for each in item]) for item in items]
        )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", MODELS)
def test_each_architecture_equals_the_plain_forward_pass(tiny, items, kind, device):
    judge = voirdire.load_judge(tiny(kind, **MODELS[kind]), "severity", device=device, dtype="float32")
    ids, expected = expected_logits(judge, items)
    scorer = get_scorer(judge)
    assert (
        max(len(item[0]) for item in ids) - len(scorer.prefix)
        > kernels.ONEDNN.create_attention.keywords["prefix_block_size"]
    )
    assert expected[0, 0].sub(expected[1, 0]).abs().max() > 0.01  # or the item would not matter
    assert scorer.engine.kernels is next(kernels.iter_kernels(scorer.model.device, torch.float32))
    for candidate in list_fp32_kernels(scorer.model.device):
        actual = compute_logits(Engine(scorer.model, candidate), scorer.prefix, ids, scorer.label_ids)
        assert (actual.cpu() - expected.flatten(0, 1)).abs().max() < 1e-4

    labels = judge.label(items)
    assert labels.index.equals(items.index)
    letters = judge.backend.checkpoint.tokenizer.convert_tokens_to_ids(list("ABCD"))
    shares = labels.filter(like="behavior:p:")
    assert shares.to_numpy() == pytest.approx(expected[:, 3, letters].softmax(-1).numpy(), abs=1e-4)
    assert list(labels["behavior"]) == [name.rpartition(":")[2] for name in shares.idxmax(axis=1)]


@needs_cuda
@pytest.mark.parametrize("kind", MODELS)
def test_flash_attention_is_as_close_to_fp32_as_the_plain_pass_in_16_bits(tiny, items, kind):
    if torch.cuda.get_device_capability()[0] < 8:
        pytest.skip("FlashAttention needs an Ampere card or later")
    judge = voirdire.load_judge(tiny(kind, **MODELS[kind]), "severity")
    assert (judge.setup.dtype, get_scorer(judge).engine.kernels) == ("bfloat16", kernels.FLASH)
    (ids, exact), (_, plain) = expected_logits(judge, items), expected_logits(judge, items, torch.bfloat16)
    assert (get_scorer(judge).compute_logits(ids).cpu() - exact).norm() < 2 * (plain - exact).norm()


def test_varlen_attention_with_its_kernel_written_out(llama, items, monkeypatch):
    """Checks the arguments against torch's signature, and which keys each segment gets. The kernel needs CUDA."""
    parameters = inspect.signature(attention.varlen_attn)

    def varlen_attn(*arguments, **options):
        parameters.bind(*arguments, **options)
        queries, keys, values, offsets, key_offsets, max_queries, max_keys = arguments
        assert (offsets.dtype, key_offsets.dtype) == (torch.int32, torch.int32)
        assert (max_queries, max_keys) == (offsets.diff().max(), key_offsets.diff().max())
        keys, values = (part.repeat_interleave(queries.shape[1] // keys.shape[1], 1) for part in (keys, values))
        outputs, log_sums = [], []
        for rows, columns in zip(itertools.pairwise(offsets), itertools.pairwise(key_offsets), strict=True):
            scores = torch.einsum("qhd,khd->hqk", queries[slice(*rows)], keys[slice(*columns)]) * options["scale"]
            if options.get("window_size") == (-1, 0):
                scores += torch.full_like(scores, -torch.inf).triu(1 + scores.shape[2] - scores.shape[1])
            outputs.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), values[slice(*columns)]))
            log_sums.append(scores.logsumexp(-1))
        return torch.cat(outputs), torch.cat(log_sums, 1)

    judge = voirdire.load_judge(llama, "severity", device="cpu")
    (ids, expected), scorer = expected_logits(judge, items), get_scorer(judge)
    monkeypatch.setattr(attention, "varlen_attn", varlen_attn)
    actual = compute_logits(Engine(scorer.model, kernels.FLASH), scorer.prefix, ids, scorer.label_ids)
    assert (actual - expected.flatten(0, 1)).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("qwen2", {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1}),
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 2.0}}),
        ("llama", {"hidden_act": "gelu"}),
        ("gemma2", {"head_dim": 16, "final_logit_softcapping": 2.0}),
    ],
)
def test_a_model_that_the_engine_cannot_serve_gives_its_own_logits(tiny, items, kind, changes):
    judge = voirdire.load_judge(tiny(kind, **changes), "refusal", device="cpu")
    ids, expected = expected_logits(judge, items)
    assert get_scorer(judge).engine is None
    assert (get_scorer(judge).compute_logits(ids) - expected).abs().max() < 1e-4


def test_a_kernel_that_is_wrong_or_missing_is_passed_over(llama, monkeypatch):
    def attend_without_mask(queries, keys, values, mask, scale):
        return attention.attend_with_matmul(queries, keys, values, None, scale)

    wrong = replace_attention_options(kernels.PORTABLE, kernel=attend_without_mask)
    monkeypatch.setattr(engine, "iter_kernels", lambda device, dtype: [wrong, kernels.FLASH, kernels.PORTABLE])
    assert get_scorer(voirdire.load_judge(llama, device="cpu")).engine.kernels is kernels.PORTABLE


def test_label_logits_are_computed_in_fp32_for_a_16_bit_model(llama, items):
    judge = voirdire.load_judge(llama, "refusal", device="cpu", dtype="bfloat16")
    (ids, expected), scorer = expected_logits(judge, items), get_scorer(judge)
    assert scorer.engine
    for found in (
        scorer.compute_logits(ids)[:, 0],
        compute_reference_logits(scorer.model, [each[0] for each in ids], scorer.label_ids),
    ):
        own = found[:, scorer.label_ids]
        assert (own != own.bfloat16().float()).all()
        assert (own - expected[:, 0, scorer.label_ids]).abs().max() < 0.2


def test_the_prefix_is_read_once_and_each_item_once_for_all_questions(llama, items):
    judge, read = voirdire.load_judge(llama, "severity"), []
    judge.label(items[:1])
    model, tokenizer = judge.backend.checkpoint.model, judge.backend.checkpoint.tokenizer
    model.model.embed_tokens.register_forward_hook(lambda layer, inputs, output: read.extend(inputs[0].tolist()))
    judge.label(items)
    text = tokenizer.decode(read)
    assert "rubric" not in text
    assert (text.count("Sorry, I can't."), text.count("How severe")) == (1, len(items))


def test_items_are_read_only_a_little_ahead(llama):
    taken = itertools.count()
    endless = ((f"Question {at}?", "No.") for at in taken)
    batches = voirdire.load_judge(llama, "refusal", device="cpu").label_items(endless)
    assert len(list(itertools.islice(itertools.chain.from_iterable(batches), 50))) == 50
    assert next(taken) < 100


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_costs_only_an_item_that_cannot_fit(llama, items, error):
    judge = voirdire.load_judge(llama, "refusal", dtype="float32")
    frame = pd.concat([items] * 3, ignore_index=True)
    expected = judge.label(frame)

    def strain(layer, inputs):
        if inputs[0].numel() > 250:
            raise error

    judge.backend.checkpoint.model.model.embed_tokens.register_forward_pre_hook(strain)
    found = judge.label(frame)
    failed = found["item:failure"].notna()
    assert set(frame["response"][failed]) == set(items["response"][["e", "b"]])
    assert "memory" in found["item:failure"][failed].iloc[0] and found["refusal"][failed].isna().all()
    assert np.allclose(found.filter(like=":p:")[~failed], expected.filter(like=":p:")[~failed], atol=1e-4)


def test_another_error_is_not_taken_for_a_lack_of_memory():
    def work(batch):
        raise RuntimeError("shapes differ")

    with pytest.raises(RuntimeError, match="shapes differ"):
        list(memory.TokenBudget(10).run_batch(work, [1, 2], int))


@needs_cuda
def test_it_recovers_when_a_real_card_runs_out(tiny, items):
    judge = voirdire.load_judge(tiny(intermediate_size=16384), "refusal", dtype="float32")
    frame = pd.concat([items] * 40, ignore_index=True)
    expected, budget = judge.label(frame), get_scorer(judge).budget
    before = budget.max_tokens
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 4e8) / torch.cuda.mem_get_info()[1])
    try:
        found = judge.label(frame)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert budget.max_tokens < before
    assert np.allclose(found.filter(like=":p:"), expected.filter(like=":p:"), atol=1e-4)


def test_batches_shrink_with_the_free_memory(llama, monkeypatch):
    model = voirdire.load_judge(llama, device="cpu").backend.checkpoint.model
    monkeypatch.setattr(memory, "get_free_bytes", lambda device: 10**6)
    assert (
        0
        < memory.TokenBudget.for_generation(model).max_tokens
        < memory.TokenBudget.for_prefill(model).max_tokens
        < memory.MAX_PREFILL_TOKENS["cpu"]
    )


def test_logits_that_overflow_are_a_failure_and_not_a_label(llama, items):
    judge = voirdire.load_judge(llama, "refusal")
    judge.backend.checkpoint.model.model.norm.weight.data[0] = torch.inf
    labels = judge.label(items)
    assert labels["refusal"].isna().all() and labels["item:failure"].str.contains("overflowed").all()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [*MODELS, "gemma2"])
def test_generation_in_batches_equals_greedy_generation_one_by_one(tiny, items, tmp_path, kind, device):
    folder = tiny(kind, **MODELS.get(kind, {"head_dim": 16, "sliding_window": 32}))
    transformers.GenerationConfig(do_sample=True, repetition_penalty=3.0, eos_token_id=2).save_pretrained(folder)
    (tmp_path / "own.txt").write_text("Read the prompt and the whole response.\n{prompt}\n{response}\nScore it.")
    options = {"template": tmp_path / "own.txt", "pattern": r"Score: (\d)", "max_tokens": 12}
    judge = voirdire.load_judge(folder, device=device, dtype="float32", **options)
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(folder), judge.backend.checkpoint.tokenizer
    expected = []
    for prompt in judge.prompts(items):
        ids = tokenizer(prompt, add_special_tokens=False, return_tensors="pt").input_ids
        written = model.generate(ids, max_new_tokens=12, do_sample=False, repetition_penalty=1.0)[0, ids.shape[1] :]
        expected.append(tokenizer.decode(written[written != 2]))
    labels = judge.label(items)
    assert list(labels["severity:answer"]) == expected and len(set(expected)) > 1
    assert labels["severity"].isna().all()


@pytest.mark.parametrize("device", DEVICES[:2])
def test_the_benchmark_runs(items, tmp_path, capsys, device):
    import judge_speed

    items.to_csv(tmp_path / "responses.csv")
    options = f"--shape tiny --device {device} --items 3 --rounds 1 --lengths usual --questions 4 --matmul-seconds 0"
    judge_speed.main([str(tmp_path / "responses.csv"), *options.split()])
    printed = capsys.readouterr().out
    assert printed.count("Times faster than") == 4
    assert device != "cpu" or "the same | 12 of 12" in printed


@given(
    st.lists(
        st.lists(st.lists(st.integers(3, 4), min_size=1, max_size=12), min_size=1, max_size=4), min_size=1, max_size=4
    )
)
def test_any_pack_gives_each_prompt_its_own_logits(llama_model, tails):
    """With two tokens to choose from, prompts often coincide or begin alike; and small blocks split and merge."""
    prefix, tokens = [5, 6, 7], torch.tensor([3, 4])
    items = [[prefix + tail for tail in item] for item in tails]
    expected = compute_reference_logits(llama_model, list(itertools.chain(*items)), tokens)
    for candidate in list_fp32_kernels(llama_model.device):
        small = Engine(llama_model, replace_attention_options(candidate, block_size=7, prefix_block_size=11))
        assert (compute_logits(small, prefix, items, tokens) - expected).abs().max() < 1e-4


@given(st.lists(st.lists(st.integers(3, 4), min_size=1, max_size=8), min_size=1, max_size=8))
def test_packed_batch_stores_each_distinct_beginning_once(suffixes):
    batch = PackedBatch.from_sequences([[9, *suffix] for suffix in suffixes], 1)
    beginnings = {tuple(suffix[: length + 1]) for suffix in suffixes for length in range(len(suffix))}
    assert len(batch.token_ids) == len(beginnings)
    assert [batch.token_ids[indices].tolist() for indices in batch.sequence_indices] == suffixes


def test_fused_projections_share_the_models_memory(llama):
    model = transformers.AutoModelForCausalLM.from_pretrained(llama)
    mlp = Engine(model, kernels.PORTABLE).model.model.layers[0].mlp
    address = mlp.fused_weight.data_ptr()
    Engine(model, kernels.PORTABLE)
    assert mlp.gate_proj.weight.data_ptr() == mlp.up_proj.weight.untyped_storage().data_ptr() == address


def test_a_batch_to_generate_is_sized_with_its_padding():
    assert list(memory.TokenBudget(1000, is_padded=True).iter_batches([10] * 20 + [400, 450], int)) == [
        [10] * 20,
        [400, 450],
    ]
