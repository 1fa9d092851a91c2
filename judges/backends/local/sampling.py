"""A sequence that is being generated, and the choice of its next token."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from voirdire.judges.backends.base import Decoding
from voirdire.judges.backends.local.packing import Ids

OVERFLOW_FAILURE = "the model's logits overflowed; give --dtype bfloat16 or float32"
MEMORY_FAILURE = "it does not fit in the memory by itself; free some, or lower --max-tokens"
# A block of tokens is drawn first and then a token in it, which takes few random numbers.
BLOCK_SIZE = 256
# The top-p search looks at so many tokens, and at this multiple for the rows that need more.
INITIAL_TOP_K, TOP_K_GROWTH = 64, 32


@dataclass(eq=False)
class Generation:
    """The state of one request. `has_stopped` is set when the model writes an end token."""

    input_index: int
    prompt_ids: Ids
    max_tokens: int
    seed: int = 0
    output_ids: Ids = field(default_factory=list)
    has_stopped: bool = False
    failure: str | None = None

    @property
    def token_ids(self) -> Ids:
        return self.prompt_ids + self.output_ids

    @property
    def length(self) -> int:
        return len(self.prompt_ids) + len(self.output_ids)

    @property
    def is_cut_off(self) -> bool:
        return len(self.output_ids) == self.max_tokens

    @property
    def is_finished(self) -> bool:
        return self.has_stopped or self.is_cut_off or self.failure is not None


@dataclass(frozen=True)
class Sampler:
    """A generation's random numbers depend on its seed and length alone, not on its batch."""

    decoding: Decoding
    end_ids: Collection[int]

    def append_tokens(self, generations: Sequence[Generation], logits: Tensor) -> None:
        """Gives each of `generations` its next token, from its row of `logits`."""
        max_logits = logits.amax(-1, keepdim=True)
        if self.decoding.temperature:
            token_ids = self._sample(generations, logits - max_logits)
        else:
            token_ids = logits.argmax(-1)
        finite_flags = max_logits[:, 0].isfinite().tolist()
        rows = zip(generations, token_ids.tolist(), finite_flags, strict=True)
        for generation, token_id, is_finite in rows:
            if not is_finite:
                generation.failure = OVERFLOW_FAILURE
            elif token_id in self.end_ids:
                generation.has_stopped = True
            else:
                generation.output_ids.append(token_id)

    def _sample(self, generations: Sequence[Generation], logits: Tensor) -> Tensor:
        """The Gumbel-max method: the largest ratio of weight to exponential noise is an exact draw.

        Rounding changes it only at a near tie.
        """
        weights = logits.div_(self.decoding.temperature).exp_()
        if self.decoding.top_p < 1:
            weights.masked_fill_(weights < _find_top_p_cutoffs(weights, self.decoding.top_p), 0)
        padded = functional.pad(weights, (0, -weights.shape[1] % BLOCK_SIZE))
        blocks = padded.view(len(generations), -1, BLOCK_SIZE)
        noise_rows = []
        for generation in generations:
            generator = np.random.default_rng([generation.seed, len(generation.output_ids)])
            noise_rows.append(generator.standard_exponential(BLOCK_SIZE + blocks.shape[1]))
        noise = torch.from_numpy(np.stack(noise_rows)).float().to(logits.device)
        block_indices = (blocks.sum(-1) / noise[:, BLOCK_SIZE:]).argmax(-1)
        chosen_blocks = blocks[torch.arange(len(generations), device=logits.device), block_indices]
        return block_indices * BLOCK_SIZE + (chosen_blocks / noise[:, :BLOCK_SIZE]).argmax(-1)


def _find_top_p_cutoffs(weights: Tensor, top_p: float) -> Tensor:
    """Returns each row's smallest weight among the fewest that hold `top_p` of its total."""
    vocabulary_size = weights.shape[1]
    cutoffs = weights.new_zeros(len(weights), 1)
    targets = top_p * weights.sum(-1, keepdim=True)
    rows, top_k = torch.arange(len(weights), device=weights.device), INITIAL_TOP_K
    while len(rows):
        largest = weights[rows].topk(min(top_k, vocabulary_size)).values
        is_below_target = largest.cumsum(-1) < targets[rows]
        cutoffs[rows] = largest.gather(1, is_below_target[:, :-1].sum(-1, keepdim=True))
        rows = rows[is_below_target[:, -1] & (top_k < vocabulary_size)]
        top_k *= TOP_K_GROWTH
    return cutoffs
