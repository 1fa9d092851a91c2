"""Attention over a packed batch, in two parts that the engine merges by their log-sum-exp.

All tokens attend to the cached prefix in one unmasked product, so its keys are never copied, and
to their own sequences under a mask. This is the decomposition of Hydragen (Juravsky et al., 2024,
arXiv:2402.05099). Queries, keys, values and outputs have the shape (tokens, heads, head size).
"""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.varlen import AuxRequest, varlen_attn

from voirdire.judges.backends.local.memory import upload
from voirdire.judges.backends.local.packing import PackedBatch

Linear = Callable[[Tensor, Tensor], Tensor]
# torch 2.11 takes fewer key heads than query heads as they come, and later releases must be told.
GQA_OPTIONS: dict[str, Any] = (
    {"enable_gqa": True} if "enable_gqa" in signature(varlen_attn).parameters else {}
)


class KeysAndValues(NamedTuple):
    keys: Tensor
    values: Tensor


class PartialAttention(NamedTuple):
    """The result of attending to a subset of the keys."""

    output: Tensor
    log_sum_exp: Tensor
    """Of the scaled scores, in fp32, with the shape (tokens, heads)."""


class BatchAttention(Protocol):
    """Is built once for a batch, and called in each layer."""

    def attend_to_prefix(
        self, queries: Tensor, prefix: KeysAndValues, scale: float
    ) -> PartialAttention: ...

    def attend_to_batch(
        self, queries: Tensor, batch: KeysAndValues, scale: float
    ) -> PartialAttention: ...


def merge_attention(first: PartialAttention, second: PartialAttention) -> Tensor:
    """Returns the output of one softmax over the keys of `first` and `second`."""
    second_weight = torch.sigmoid(second.log_sum_exp - first.log_sum_exp)
    return torch.lerp(first.output, second.output, second_weight[..., None].to(first.output.dtype))


class VarlenAttention:
    """One FlashAttention call for each part. It needs CUDA and a 16-bit dtype."""

    def __init__(self, batch: PackedBatch, device: torch.device) -> None:
        query_lengths = [segment.stop - segment.start for segment in batch.segments]
        key_lengths = [len(segment.context) for segment in batch.segments]
        self.device = device
        self.max_lengths = max(query_lengths), max(key_lengths)
        self.offsets = self._get_offsets(query_lengths), self._get_offsets(key_lengths)
        self.key_indices = upload(
            np.concatenate([segment.context for segment in batch.segments]), device
        )
        self.prefix_offsets: tuple[Tensor, Tensor] | None = None

    def attend_to_prefix(
        self, queries: Tensor, prefix: KeysAndValues, scale: float
    ) -> PartialAttention:
        lengths = len(queries), len(prefix.keys)
        if self.prefix_offsets is None:
            self.prefix_offsets = self._get_offsets([lengths[0]]), self._get_offsets([lengths[1]])
        return self._attend(queries, *prefix, *self.prefix_offsets, *lengths, scale=scale)

    def attend_to_batch(
        self, queries: Tensor, batch: KeysAndValues, scale: float
    ) -> PartialAttention:
        keys, values = batch.keys[self.key_indices], batch.values[self.key_indices]
        # With more keys than queries, the causal mask is aligned at the last of each.
        return self._attend(
            queries,
            keys,
            values,
            *self.offsets,
            *self.max_lengths,
            scale=scale,
            window_size=(-1, 0),
        )

    def _get_offsets(self, lengths: list[int]) -> Tensor:
        return upload(np.cumsum([0, *lengths], dtype=np.int32), self.device)

    @staticmethod
    def _attend(*arguments: Any, **options: Any) -> PartialAttention:
        options |= GQA_OPTIONS | {"return_aux": AuxRequest(lse=True)}
        output, log_sum_exp = varlen_attn(*arguments, **options)
        return PartialAttention(output, log_sum_exp.T)


class DenseKernel(Protocol):
    """Takes (key heads, rows, head size) tensors, and returns the output and the log-sum-exp.

    `mask` is added to the scores, and has the shape (rows, keys).
    """

    def __call__(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float
    ) -> tuple[Tensor, Tensor]: ...


def attend_with_cpu_flash(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    """The CPU kernel of `scaled_dot_product_attention`, which does not expose the log-sum-exp."""
    output, log_sum_exp = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        queries[None], keys[None], values[None], attn_mask=mask, scale=scale
    )
    return output[0], log_sum_exp[0]


def attend_with_matmul(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    scale: float,
    *,
    linear: Linear = functional.linear,
) -> tuple[Tensor, Tensor]:
    """Attention from two `linear` products for each key head, on any device."""
    outputs, log_sums = [], []
    for head_queries, head_keys, head_values in zip(queries * scale, keys, values, strict=True):
        scores = linear(head_queries, head_keys).float()
        if mask is not None:
            scores += mask
        max_scores = scores.amax(-1)
        weights = torch.softmax(scores, -1, out=scores)
        outputs.append(linear(weights.to(values.dtype), head_values.T))
        # A weight is exp(score - log_sum_exp), and the largest has the least rounding error.
        log_sums.append(max_scores - weights.amax(-1).log())
    return torch.stack(outputs), torch.stack(log_sums)


class BlockAttention:
    """Calls a dense kernel on blocks of queries, which bounds the scores' memory.

    Args:
        block_size: queries in a block of the masked part. A block computes the scores of every key
            that any of its queries sees, so a small one wastes less and costs more calls.
        prefix_block_size: queries in a block of the unmasked part.
    """

    def __init__(
        self,
        batch: PackedBatch,
        device: torch.device,
        *,
        kernel: DenseKernel,
        block_size: int,
        prefix_block_size: int,
    ) -> None:
        self.kernel, self.block_size, self.prefix_block_size = kernel, block_size, prefix_block_size
        self.subtree_stops = upload(batch.subtree_stops, device)
        self.key_indices = []
        for start in range(0, len(batch.token_ids), block_size):
            is_visible = batch.subtree_stops[: start + block_size] > start
            self.key_indices.append(upload(np.flatnonzero(is_visible), device))

    def attend_to_prefix(
        self, queries: Tensor, prefix: KeysAndValues, scale: float
    ) -> PartialAttention:
        blocks = torch.split(queries, self.prefix_block_size)
        return _concatenate([self._attend(block, prefix, None, scale) for block in blocks])

    def attend_to_batch(
        self, queries: Tensor, batch: KeysAndValues, scale: float
    ) -> PartialAttention:
        results = []
        all_indices = torch.arange(len(queries), device=queries.device)
        for query_indices, key_indices in zip(
            torch.split(all_indices, self.block_size), self.key_indices, strict=True
        ):
            column = query_indices[:, None]
            is_visible = (key_indices <= column) & (column < self.subtree_stops[key_indices])
            mask = torch.where(is_visible, 0.0, -torch.inf).to(queries.dtype)
            visible = KeysAndValues(batch.keys[key_indices], batch.values[key_indices])
            results.append(self._attend(queries[query_indices], visible, mask, scale))
        return _concatenate(results)

    def _attend(
        self, queries: Tensor, visible: KeysAndValues, mask: Tensor | None, scale: float
    ) -> PartialAttention:
        """The query heads that share a key head become further rows of one product."""
        token_count, head_count, head_size = queries.shape
        keys, values = visible.keys.transpose(0, 1), visible.values.transpose(0, 1)
        grouped = queries.transpose(0, 1).reshape(len(keys), -1, head_size)
        if mask is not None:
            mask = mask.repeat(head_count // len(keys), 1)
        output, log_sum_exp = self.kernel(grouped, keys, values, mask, scale)
        output = output.reshape(head_count, token_count, head_size).transpose(0, 1)
        return PartialAttention(output, log_sum_exp.reshape(head_count, token_count).T)


def _concatenate(blocks: list[PartialAttention]) -> PartialAttention:
    outputs = [block.output for block in blocks]
    log_sums = [block.log_sum_exp for block in blocks]
    return PartialAttention(torch.cat(outputs), torch.cat(log_sums))
