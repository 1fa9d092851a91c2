"""transformers' own forward pass: it runs any model, and faster paths are checked against it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from voirdire.judges.backends.local.packing import Ids

Model = Any  # transformers types its modules' attributes as `Tensor | Module`
# The limits on the relative error of the logits. In 16 bits, rounding alone gives a few percent
# over a deep model.
FP32_TOLERANCE, HALF_TOLERANCE = 1e-4, 0.1
# The others vary with the sequence's length, so a prefix's keys would depend on what follows it.
STATIC_ROPE_TYPES = ("default", "linear", "llama3", "yarn", "proportional")


def recompute_label_logits(
    head: Model, hidden_states: Tensor, logits: Tensor, label_ids: Tensor
) -> Tensor:
    """Returns `logits` in fp32, with the columns `label_ids` computed in it: 16 bits give ties."""
    weight = head.weight[label_ids].float()
    bias = None if head.bias is None else head.bias[label_ids].float()
    logits = logits.float()
    logits[..., label_ids] = functional.linear(hidden_states.float(), weight, bias)
    return logits


@torch.inference_mode()
def run_model(
    model: Model, sequences: Sequence[Ids], label_ids: Tensor, cache: Any = None
) -> Tensor:
    """Returns the next token's logits for each of `sequences`, which follow the rows of `cache`.

    They are padded on the right, where no real token attends, so no mask is needed.
    """
    lengths = list(map(len, sequences))
    padded = [ids + ids[-1:] * (max(lengths) - len(ids)) for ids in sequences]

    def select_last_tokens(head: Model, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0][range(len(lengths)), [length - 1 for length in lengths], None]

    def convert_logits(head: Model, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
        if type(head) is nn.Linear:
            return recompute_label_logits(head, inputs[0], logits, label_ids)
        return logits.float()

    head = model.get_output_embeddings()
    inputs = torch.tensor(padded, device=model.device)
    with (
        head.register_forward_pre_hook(select_last_tokens),
        head.register_forward_hook(convert_logits),
    ):
        output = (
            model(inputs, use_cache=False)
            if cache is None
            else model(inputs, cache=cache, use_cache=True)
        )
    logits: Tensor = output.logits[:, -1]
    return logits


def compute_reference_logits(model: Model, sequences: Sequence[Ids], label_ids: Tensor) -> Tensor:
    """Returns the next token's logits for each of `sequences`, from one plain pass each."""
    return torch.cat([run_model(model, [ids], label_ids) for ids in sequences])


def are_logits_close(actual: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    tolerance = FP32_TOLERANCE if dtype == torch.float32 else HALF_TOLERANCE
    return bool((actual - expected).norm() <= tolerance * (expected - expected.mean()).norm())


def has_static_rope(model: Model) -> bool:
    parameters = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    # Some models have one set of parameters for each type of layer.
    parameter_sets = [
        parameters,
        *(value for value in parameters.values() if isinstance(value, dict)),
    ]
    return all(values.get("rope_type", "default") in STATIC_ROPE_TYPES for values in parameter_sets)
