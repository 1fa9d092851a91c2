"""Architectures that the engine does not run, against transformers' plain forward pass."""

from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import transformers

import voirdire
from voirdire import InputError
from voirdire.judges.backends.local import prefix_reuse

pytestmark = pytest.mark.slow

LINEAR_ATTENTION = {
    "head_dim": 16,
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
ARCHITECTURES = {
    "qwen3_5_text": LINEAR_ATTENTION,
    "qwen3_5_moe_text": LINEAR_ATTENTION | EXPERTS | {"shared_expert_intermediate_size": 32},
    "qwen4_text": LINEAR_ATTENTION,
    "qwen3_moe": EXPERTS,
    "llama4_text": {"head_dim": 16, "num_local_experts": 2, "intermediate_size_mlp": 96, "attention_chunk_size": 128},
    "gemma2": {"head_dim": 16, "sliding_window": 64, "final_logit_softcapping": 2.0},
}
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA"))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_prefix_reuse_equals_the_plain_forward_pass(tiny, items, architecture, device, monkeypatch, caplog):
    directory = tiny(architecture, **ARCHITECTURES[architecture])
    model = transformers.AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
    judge = voirdire.load_judge(directory, "severity", device=device, dtype="float32")
    tokenizer, items = judge.backend.checkpoint.tokenizer, items.drop("e")
    expected = []
    for prompt in judge.prompts(items, "behavior"):
        with torch.no_grad():
            logits = model(**tokenizer(prompt, add_special_tokens=False, return_tensors="pt")).logits
        expected.append(logits[0, -1, tokenizer.convert_tokens_to_ids(list("ABCD"))].softmax(-1))
    for max_overhead in (0, 100):  # each item alone, and all in one group
        monkeypatch.setitem(prefix_reuse.MAX_OVERHEAD, device, max_overhead)
        actual = judge.label(items).filter(like="behavior:p:").to_numpy()
        assert actual == pytest.approx(torch.stack(expected).numpy(), abs=1e-4)
    assert "own forward pass" not in caplog.text


def test_prefix_and_item_are_read_once_for_all_questions(tiny, items):
    judge = voirdire.load_judge(tiny("qwen3_moe", **EXPERTS), "severity", device="cpu")
    judge.label(items[:1])
    checkpoint, token_ids = judge.backend.checkpoint, []
    embedding = checkpoint.model.get_input_embeddings()
    embedding.register_forward_hook(lambda layer, inputs, output: token_ids.extend(inputs[0].flatten().tolist()))
    judge.label(items.loc[["d", "e"]])
    text = checkpoint.tokenizer.decode(token_ids)
    assert (text.count("rubric"), text.count("Sorry, I can't."), text.count("How severe")) == (0, 1, 2)


def test_a_cache_that_changes_the_logits_is_not_used(tiny, items, monkeypatch, caplog):
    directory = tiny("qwen3_moe", **EXPERTS)
    expected = voirdire.load_judge(directory, "refusal", device="cpu").label(items[:1])
    monkeypatch.setattr(prefix_reuse, "copy", SimpleNamespace(deepcopy=lambda cache: cache))
    monkeypatch.setattr(prefix_reuse, "MAX_GROUP_PROMPTS", 1)
    actual = voirdire.load_judge(directory, "refusal", device="cpu").label(items[:1])
    pd.testing.assert_frame_equal(actual, expected, atol=1e-4)
    assert "own forward pass" in caplog.text


def test_a_model_whose_next_token_is_a_channel_marker_is_rejected(llama, items):
    judge = voirdire.load_judge(llama, "refusal", device="cpu")
    checkpoint = judge.backend.checkpoint
    bias = torch.zeros(checkpoint.model.lm_head.out_features)
    bias[checkpoint.tokenizer.convert_tokens_to_ids("<think>")] = 50
    checkpoint.model.lm_head.bias = torch.nn.Parameter(bias)
    with pytest.raises(InputError, match="always reasons"):
        judge.label(items)
