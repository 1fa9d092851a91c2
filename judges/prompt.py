"""The interface of a judge's prompt, and the labelling of items with one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from voirdire.data.rubric import Question
from voirdire.data.store.judgments import Judgment
from voirdire.judges.backends.base import (
    Backend,
    Completion,
    Decoding,
    Request,
    RequestTemplate,
    Result,
    Texts,
)
from voirdire.judges.backends.thinking import remove_thinking

PLACEHOLDER_TEXTS = ("{prompt}", "{response}")


class Prompt(Protocol):
    """Its templates take an item's texts as (prompt, response).

    Attributes:
        decoding: how the model writes the answer to its one template, or None if the model picks
            one of each template's choices.
    """

    questions: tuple[Question, ...]
    templates: tuple[RequestTemplate, ...]
    decoding: Decoding | None

    @property
    def parser_config(self) -> object:
        """As JSON, everything that decides a label and is not in the templates' text."""

    def get_template_index(self, question: Question) -> int:
        """Returns the index of the template that asks `question`."""

    def parse_completions(self, completions: Sequence[Completion | None]) -> list[Judgment]:
        """Returns a judgment for each question."""


@dataclass(frozen=True)
class JudgeResult:
    """One item's judgments by question name or, if there are none yet, the `failure`."""

    index: int
    judgments: dict[str, Judgment]
    failure: str | None = None


def label_items(
    backend: Backend, prompt: Prompt, items: Iterable[Texts]
) -> Iterator[list[JudgeResult]]:
    """Yields batches of results as they finish. `index` refers to `items`."""
    if prompt.decoding is None:
        batches = backend.score_choices(prompt.templates, items)
    else:
        (template,) = prompt.templates
        requests = (Request(template, texts) for texts in items)
        batches = backend.generate(requests, prompt.decoding, best_effort=True)
    for batch in batches:
        yield [_parse_result(prompt, result) for result in batch]


def get_answer_text(completion: Completion) -> str:
    """Returns the text in which to look for a label. One in the thinking is only a candidate."""
    return remove_thinking(completion.text or "")


def get_stored_text(completion: Completion) -> str:
    """Returns what the model wrote or, if it wrote nothing, the server's account of why."""
    return completion.text or completion.refusal or completion.notice


def _parse_result(prompt: Prompt, result: Result) -> JudgeResult:
    if result.failure:
        return JudgeResult(result.index, {}, result.failure)
    judgments = {}
    parsed = prompt.parse_completions(result.completions)
    for question, judgment in zip(prompt.questions, parsed, strict=True):
        judgments[question.name] = replace(judgment, shortened=result.truncated)
    return JudgeResult(result.index, judgments)
