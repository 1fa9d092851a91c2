"""Chooses the matrix product and the attention kernel for a device."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from voirdire.judges.backends.local.attention import (
    BatchAttention,
    BlockAttention,
    VarlenAttention,
    attend_with_cpu_flash,
    attend_with_matmul,
)
from voirdire.judges.backends.local.packing import PackedBatch

# oneDNN and torch each cache the compiled products of 1,024 shapes, which grows to hundreds of
# megabytes, though no shape outlives its batch. Both limits are read at the first product.
for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(variable, "96")


@dataclass(frozen=True)
class Kernels:
    name: str
    linear: Callable[[Tensor, Tensor, Tensor | None], Tensor]
    create_attention: Callable[[PackedBatch, torch.device], BatchAttention]


def apply_onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch's default library for this fp32 product leaves AVX-512 unused on AMD's processors."""
    product: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return product


FLASH = Kernels("FlashAttention", functional.linear, VarlenAttention)
CPU_FLASH = Kernels(
    "CPU flash attention",
    functional.linear,
    partial(BlockAttention, kernel=attend_with_cpu_flash, block_size=128, prefix_block_size=2048),
)
# A block's scores stay in the processor's cache.
ONEDNN = Kernels(
    "oneDNN",
    apply_onednn_linear,
    partial(
        BlockAttention,
        kernel=partial(attend_with_matmul, linear=apply_onednn_linear),
        block_size=128,
        prefix_block_size=256,
    ),
)
PORTABLE = Kernels(
    "matmul",
    functional.linear,
    partial(BlockAttention, kernel=attend_with_matmul, block_size=512, prefix_block_size=2048),
)


def iter_kernels(device: torch.device, dtype: torch.dtype) -> Iterator[Kernels]:
    """Yields the kernels that may work on `device` in `dtype`, fastest first."""
    if device.type == "cuda" and dtype != torch.float32:
        yield FLASH
    if device.type == "cpu":
        if dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX512":
            yield ONEDNN
        yield CPU_FLASH
    yield PORTABLE
