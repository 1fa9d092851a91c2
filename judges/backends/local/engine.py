"""The next token's logits for prompts that share a prefix, from Llama, Qwen2 or Qwen3 weights."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from voirdire.judges.backends.local.attention import KeysAndValues, merge_attention
from voirdire.judges.backends.local.kernels import Kernels, iter_kernels
from voirdire.judges.backends.local.memory import is_out_of_memory, upload
from voirdire.judges.backends.local.packing import Ids, Indices, PackedBatch
from voirdire.judges.backends.local.reference import (
    Model,
    are_logits_close,
    compute_reference_logits,
    has_static_rope,
    recompute_label_logits,
)

Attend = Callable[[int, Tensor, KeysAndValues, float], Tensor]
"""Takes a layer's index, its queries, the same tokens' keys and values, and the scale."""
KVCache = list[KeysAndValues]
"""One entry for each layer."""

ARCHITECTURES = ("LlamaForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM")


class Engine:
    """Runs a model's layers on packed batches, with the given `kernels`."""

    def __init__(self, model: Model, kernels: Kernels) -> None:
        self.model, self.kernels = model, kernels
        for layer in model.model.layers:
            _fuse_projections(layer.self_attn, ("q_proj", "k_proj", "v_proj"))
            _fuse_projections(layer.mlp, ("gate_proj", "up_proj"))

    @torch.inference_mode()
    def cache_prefix(self, prefix: Ids) -> KVCache:
        """Returns each layer's keys and values for `prefix`."""
        config, body = self.model.config, self.model.model
        shape = (0, config.num_key_value_heads, body.layers[0].self_attn.head_dim)
        empty = body.norm.weight.new_empty(shape)
        empty_cache = [KeysAndValues(empty, empty)] * len(body.layers)
        if not prefix:
            return empty_cache
        cache: KVCache = []
        self.prefill(empty_cache, PackedBatch.from_sequences([prefix], 0), cache)
        return cache

    @torch.inference_mode()
    def compute_logits(
        self, prefix_cache: KVCache, sequences: Sequence[Ids], label_ids: Tensor
    ) -> Tensor:
        """Returns the next token's logits for `sequences`, which begin with the cached prefix."""
        batch = PackedBatch.from_sequences(sequences, len(prefix_cache[0].keys))
        hidden_states = self.prefill(prefix_cache, batch)
        logits = self.apply_head(hidden_states)
        return recompute_label_logits(self.model.lm_head, hidden_states, logits, label_ids)

    def apply_head(self, hidden_states: Tensor) -> Tensor:
        return self._project(self.model.lm_head, hidden_states).float()

    def prefill(
        self, prefix_cache: KVCache, batch: PackedBatch, output_cache: KVCache | None = None
    ) -> Tensor:
        """Returns the hidden state of each sequence's last token.

        Each layer's keys and values for `batch` are appended to `output_cache`, if one is given.
        """
        attention = self.kernels.create_attention(batch, self.model.device)

        def attend(
            layer_index: int, queries: Tensor, current: KeysAndValues, scale: float
        ) -> Tensor:
            if output_cache is not None:
                # The values are a view, which would keep the whole fused projection alive.
                output_cache.append(KeysAndValues(current.keys, current.values.contiguous()))
            within_batch = attention.attend_to_batch(queries, current, scale)
            prefix = prefix_cache[layer_index]
            if len(prefix.keys) == 0:
                return within_batch.output
            return merge_attention(within_batch, attention.attend_to_prefix(queries, prefix, scale))

        return self.run_layers(batch.token_ids, batch.positions, batch.last_indices, attend)

    def run_layers(
        self, token_ids: Indices, positions: Indices, output_indices: list[int], attend: Attend
    ) -> Tensor:
        """Runs a forward pass, and returns the final hidden states at `output_indices`."""
        body, device = self.model.model, self.model.device
        hidden_states = body.embed_tokens(upload(token_ids, device))
        cos, sin = body.rotary_emb(hidden_states, upload(positions, device)[None])
        cos, sin = cos[0, :, None], sin[0, :, None]
        for layer_index, layer in enumerate(body.layers):
            normalized = _normalize(layer.input_layernorm, hidden_states)
            queries, keys, values = self._project_heads(layer.self_attn, normalized)
            current = KeysAndValues(apply_rope(keys, cos, sin), values)
            attended = attend(
                layer_index, apply_rope(queries, cos, sin), current, layer.self_attn.scaling
            )
            if layer is body.layers[-1]:  # nothing reads the other tokens from here on
                outputs = upload(np.array(output_indices), device)
                hidden_states, attended = hidden_states[outputs], attended[outputs]
            hidden_states += self._project(layer.self_attn.o_proj, attended.flatten(1))
            normalized = _normalize(layer.post_attention_layernorm, hidden_states)
            gate_and_up = self.kernels.linear(
                normalized, layer.mlp.fused_weight, layer.mlp.fused_bias
            )
            hidden_states += self._project(layer.mlp.down_proj, apply_swiglu(gate_and_up))
        return _normalize(body.norm, hidden_states)

    def _project(self, projection: Model, inputs: Tensor) -> Tensor:
        return self.kernels.linear(inputs, projection.weight, projection.bias)

    def _project_heads(self, block: Model, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the queries, keys and values, before RoPE."""
        config = self.model.config
        heads = self.kernels.linear(inputs, block.fused_weight, block.fused_bias)
        heads = heads.view(len(inputs), -1, block.head_dim)
        head_counts = [
            config.num_attention_heads,
            config.num_key_value_heads,
            config.num_key_value_heads,
        ]
        queries, keys, values = torch.split(heads, head_counts, dim=1)
        if hasattr(block, "q_norm"):
            queries, keys = _normalize(block.q_norm, queries), _normalize(block.k_norm, keys)
        return queries, keys, values


def create_engine(model: Model, sample_ids: Ids) -> Engine | None:
    """Returns the fastest engine that gives the model's logits on `sample_ids`, if any does."""
    if get_unsupported_reason(model) is None:
        for kernels in iter_kernels(model.device, model.dtype):
            engine = Engine(model, kernels)
            if _matches_reference(engine, sample_ids):
                return engine
    return None


def warn_of_slow_path(model: Model) -> None:
    reason = get_unsupported_reason(model) or f"no fast kernel gave its logits on {model.device}"
    logging.getLogger("voirdire").warning(
        "This model takes transformers' own forward pass, which is slower: %s.", reason
    )


def get_unsupported_reason(model: Model) -> str | None:
    """The engine needs plain weights, and each token to attend to all before it."""
    config, model_class = model.config, type(model)
    is_built_in = model_class.__module__.startswith("transformers.models.")
    if model_class.__name__ not in ARCHITECTURES or not is_built_in:
        return f"its architecture is {model_class.__name__}"
    if config.hidden_act != "silu":
        return f"its activation is {config.hidden_act}"
    if not has_static_rope(model):
        return "its RoPE depends on the length"
    if set(getattr(config, "layer_types", None) or ()) - {"full_attention"}:
        return "it has a sliding window"
    if getattr(config, "quantization_config", None) is not None:
        return "its weights are quantised"
    if any(type(module).__module__.startswith("peft.") for module in model.modules()):
        return "its adapter is merged only in float32"
    return None


def _matches_reference(engine: Engine, sample_ids: Ids) -> bool:
    """Compares two prompts that share a prefix and then branch."""
    model, ids = engine.model, sample_ids * 20
    prefix, sequences = ids[:8], [ids[:20], ids[:14] + ids[:3]]
    label_ids = torch.tensor(prefix, device=model.device)
    expected = compute_reference_logits(model, sequences, label_ids)
    try:
        actual = engine.compute_logits(engine.cache_prefix(prefix), sequences, label_ids)
    except (RuntimeError, AttributeError) as error:
        if is_out_of_memory(error):
            raise
        return False  # this build of torch, or this card, lacks the kernel
    return are_logits_close(actual, expected, model.dtype)


@torch.no_grad()
def _fuse_projections(parent: Model, names: Sequence[str]) -> None:
    """Concatenates the projections `names` as `fused_weight` and `fused_bias` of `parent`.

    They become views of those, so the model takes no more memory and still runs by itself.
    """
    for attribute in ("weight", "bias"):
        if hasattr(parent, f"fused_{attribute}"):
            continue
        parameters = [getattr(getattr(parent, name), attribute) for name in names]
        fused = None
        if parameters[0] is not None:
            fused = torch.cat(parameters)
            views = torch.split(fused, [len(parameter) for parameter in parameters])
            for parameter, view in zip(parameters, views, strict=True):
                parameter.data = view
        parent.register_buffer(f"fused_{attribute}", fused, persistent=False)


def _normalize(norm: Model, inputs: Tensor) -> Tensor:
    return functional.rms_norm(inputs, norm.weight.shape, norm.weight, norm.variance_epsilon)


def apply_rope(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    half = heads.shape[-1] // 2
    result = heads * cos
    result[..., :half].addcmul_(heads[..., half:], sin[..., :half], value=-1)
    result[..., half:].addcmul_(heads[..., :half], sin[..., half:])
    return result


def apply_swiglu(gate_and_up: Tensor) -> Tensor:
    gate, up = gate_and_up.chunk(2, dim=-1)
    return functional.silu(gate).mul_(up)
