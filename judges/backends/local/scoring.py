"""Scores a judge's choices by the logits of the next token."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from voirdire.judges.backends.base import Completion, Result
from voirdire.judges.backends.local.encoder import (
    EncodedItem,
    PromptEncoder,
    create_reasoning_error,
)
from voirdire.judges.backends.local.engine import create_engine, warn_of_slow_path
from voirdire.judges.backends.local.memory import TokenBudget, is_out_of_memory
from voirdire.judges.backends.local.packing import Ids, count_packed_tokens
from voirdire.judges.backends.local.prefix_reuse import PrefixReuseModel
from voirdire.judges.backends.local.reference import (
    Model,
    are_logits_close,
    compute_reference_logits,
    has_static_rope,
)
from voirdire.judges.backends.local.sampling import OVERFLOW_FAILURE

MEMORY_FAILURE = "it does not fit in the memory by itself; free some, or give --max-characters"

Items = Sequence[Sequence[Ids]]
"""Each item's prompts, one for each template."""


class Job(NamedTuple):
    input_index: int
    item: EncodedItem


class PendingScores:
    """A batch's log-probabilities by item, template and label token, on their way to the host."""

    def __init__(self, scores: Tensor) -> None:
        # A blocking copy would also wait for the next batch, which is queued behind this one.
        self._scores = scores.to("cpu", non_blocking=scores.is_cuda)
        self._copied = None
        if scores.is_cuda:
            self._copied = torch.cuda.current_stream(scores.device).record_event()

    def wait(self) -> Tensor:
        if self._copied is not None:
            self._copied.synchronize()
        return self._scores


class ChoiceScorer:
    """Computes the prefix of `encoder` once, on the fastest path that gives the model's logits."""

    def __init__(self, model: Model, encoder: PromptEncoder) -> None:
        self.model, self.prefix = model, encoder.prefix
        label_ids = sorted(set(chain(*encoder.choice_ids)))
        self.label_ids = torch.tensor(label_ids, device=model.device)
        self._choice_columns = [list(map(label_ids.index, ids)) for ids in encoder.choice_ids]
        self.engine = create_engine(model, encoder.sample_sequences[0])
        self._reuse_prefix = self._choose_prefix_reuse(encoder.sample_sequences)
        self._reject_control_token_answer(encoder)
        self.budget = TokenBudget.for_prefill(model)

    def compute_logits(self, items: Items) -> Tensor:
        """Returns the logits by item, template and token."""
        sequences = list(chain(*items))
        if self._reuse_prefix and all(map(self._extends_prefix, sequences)):
            logits = self._reuse_prefix(items)
        else:
            logits = compute_reference_logits(self.model, sequences, self.label_ids)
        return logits.view(len(items), len(items[0]), -1)

    def score(self, jobs: Iterable[Job]) -> Iterator[list[Result]]:
        """On CUDA, starts each batch before it yields the last, so that the GPU is never idle."""

        def count_tokens(job: Job) -> int:
            return count_packed_tokens(job.item.sequences, len(self.prefix))

        max_pending = 1 if self.model.device.type == "cuda" else 0
        pending: list[tuple[list[Job], PendingScores | None]] = []
        for batch in self.budget.iter_batches(jobs, count_tokens):
            pending += self.budget.run_batch(self._start_batch, batch, count_tokens)
            while len(pending) > max_pending:
                yield self._collect_results(*pending.pop(0))
        for batch, scores in pending:
            yield self._collect_results(batch, scores)

    def _choose_prefix_reuse(self, sample_item: Sequence[Ids]) -> Callable[[Items], Tensor] | None:
        if engine := self.engine:
            cache = engine.cache_prefix(self.prefix)
            return lambda items: engine.compute_logits(cache, list(chain(*items)), self.label_ids)
        if self.prefix and has_static_rope(self.model):
            # Prompts of unequal lengths, which branch after the prefix.
            ids = sample_item[0]
            items = [[ids, ids + ids[:3]], [ids[:-1] + ids[:2], ids[:-1] + ids[:3]]]
            expected = compute_reference_logits(self.model, list(chain(*items)), self.label_ids)
            try:
                reusing_model = PrefixReuseModel(self.model, self.prefix)
                actual = reusing_model.compute_logits(items, self.label_ids)
            except Exception as error:  # each architecture's cache fails in its own way
                if is_out_of_memory(error):
                    raise
            else:
                if are_logits_close(actual, expected, self.model.dtype):
                    return lambda items: reusing_model.compute_logits(items, self.label_ids)
        warn_of_slow_path(self.model)
        return None

    def _reject_control_token_answer(self, encoder: PromptEncoder) -> None:
        """gpt-oss opens a channel, and some models their thinking, before they write any text."""
        probabilities = self.compute_logits([encoder.sample_sequences[:1]])[0, 0].softmax(-1)
        control_ids = [index for index in encoder.opening_ids if index < len(probabilities)]
        if probabilities[control_ids].sum() > 0.5:
            raise create_reasoning_error()

    def _extends_prefix(self, ids: Ids) -> bool:
        return len(ids) > len(self.prefix) and ids[: len(self.prefix)] == self.prefix

    def _start_batch(self, jobs: list[Job]) -> PendingScores:
        logits = self.compute_logits([job.item.sequences for job in jobs])
        return PendingScores(logits.log_softmax(-1)[..., self.label_ids])

    def _collect_results(self, jobs: list[Job], pending: PendingScores | None) -> list[Result]:
        if pending is None:
            return [Result(job.input_index, failure=MEMORY_FAILURE) for job in jobs]
        scores = pending.wait().double()
        completions_by_template = []
        for template_index, columns in enumerate(self._choice_columns):
            completions_by_template.append(_to_completions(scores[:, template_index, columns]))
        finite_flags = scores.isfinite().flatten(1).all(1).tolist()
        results = []
        rows = zip(jobs, finite_flags, *completions_by_template, strict=True)
        for job, is_finite, *completions in rows:
            if is_finite:
                results.append(Result(job.input_index, completions, job.item.truncated))
            else:
                results.append(Result(job.input_index, failure=OVERFLOW_FAILURE))
        return results


def _to_completions(choice_scores: Tensor) -> list[Completion]:
    probabilities = choice_scores.softmax(-1).tolist()
    masses = choice_scores.exp().sum(-1).tolist()
    return [
        Completion(None, probabilities=tuple(row), choice_mass=mass)
        for row, mass in zip(probabilities, masses, strict=True)
    ]
