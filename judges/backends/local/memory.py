"""Sizes batches to the device's memory, and splits them when it runs out all the same."""

import gc
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import psutil
import torch
from numpy.typing import NDArray

from voirdire.data.errors import InputError

# By device, the tokens in a batch past which a larger one is no faster.
MAX_PREFILL_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
MAX_CACHED_TOKENS = {"cpu": 32768, "mps": 32768, "cuda": 262144}
# Only CUDA has an exception class for it.
OUT_OF_MEMORY_MESSAGES = ("out of memory", "can't allocate memory", "not enough memory")


def get_free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached_bytes
    return psutil.virtual_memory().available


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """Copies `array` to `device`. On CUDA it does not wait for the kernels already queued."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def is_out_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return any(message in str(error) for message in OUT_OF_MEMORY_MESSAGES)


def run_if_memory_allows[Output](function: Callable[[], Output]) -> Output | None:
    """Returns `function()`, or None if it runs out of memory, which is then freed."""
    try:
        return function()
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    gc.collect()  # only outside the handler are the failed attempt's tensors unreferenced
    torch.cuda.empty_cache()
    return None


def run_or_report_memory[Output](function: Callable[[], Output], activity: str) -> Output:
    """Returns `function()`, which cannot be split. `activity` names it in the error."""
    if (output := run_if_memory_allows(function)) is None:
        raise InputError(
            f"The memory ran out while {activity}. Free some, choose another --device, a 16-bit "
            "--dtype or a smaller model, or serve the model elsewhere and give --base-url."
        )
    return output


@dataclass
class TokenBudget:
    """How many tokens a batch may hold. With `is_padded`, each job counts as the longest."""

    max_tokens: int
    is_padded: bool = False

    @classmethod
    def for_prefill(cls, model: Any) -> Self:
        token_count = _count_fitting_tokens(model, cached_values=0)
        return cls(min(token_count, MAX_PREFILL_TOKENS[model.device.type]))

    @classmethod
    def for_generation(cls, model: Any) -> Self:
        config = model.config.get_text_config()
        head_count = config.num_attention_heads
        head_size = getattr(config, "head_dim", None) or config.hidden_size // head_count
        key_width = getattr(config, "num_key_value_heads", head_count) * head_size
        token_count = _count_fitting_tokens(model, 2 * config.num_hidden_layers * key_width)
        return cls(min(token_count, MAX_CACHED_TOKENS[model.device.type]), is_padded=True)

    def iter_batches[Job](
        self, jobs: Iterable[Job], count_tokens: Callable[[Job], int]
    ) -> Iterator[list[Job]]:
        batch: list[Job] = []
        total_tokens = max_length = 0
        for job in jobs:
            length = count_tokens(job)
            if self.is_padded:
                required_tokens = (len(batch) + 1) * max(max_length, length)
            else:
                required_tokens = total_tokens + length
            if batch and required_tokens > self.max_tokens:
                yield batch
                batch, total_tokens, max_length = [], 0, 0
            batch.append(job)
            total_tokens += length
            max_length = max(max_length, length)
        if batch:
            yield batch

    def run_batch[Job, Output](
        self,
        function: Callable[[list[Job]], Output],
        batch: list[Job],
        count_tokens: Callable[[Job], int],
    ) -> Iterator[tuple[list[Job], Output | None]]:
        """Yields `batch` with `function(batch)`, in halves if it runs out of memory.

        The output is None for a job that does not fit by itself.
        """
        output = run_if_memory_allows(lambda: function(batch))
        if output is not None or len(batch) == 1:
            yield batch, output
            return
        self.max_tokens = min(self.max_tokens, sum(map(count_tokens, batch)) // 2)
        for smaller_batch in self.iter_batches(batch, count_tokens):
            yield from self.run_batch(function, smaller_batch, count_tokens)


def _count_fitting_tokens(model: Any, cached_values: int) -> int:
    """Returns how many tokens fill half the free memory, with `cached_values` kept for each."""
    config = model.config.get_text_config()
    intermediate_size = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    # An upper bound on one layer's live activations.
    activation_values = 3 * intermediate_size + 12 * config.hidden_size
    bytes_per_token: int = (activation_values + cached_values) * model.dtype.itemsize
    return get_free_bytes(model.device) // 2 // bytes_per_token
