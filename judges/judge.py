"""A model and a prompt, which together give labels."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import pandas as pd

from voirdire.data.cells import cell_text, whole_characters
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.rubric import Question, Rubric
from voirdire.data.store.judgments import Setup, probability_column
from voirdire.data.table import Table
from voirdire.data.types import Json
from voirdire.judges.backends.base import Backend, Texts
from voirdire.judges.probe import run_probe
from voirdire.judges.prompt import PLACEHOLDER_TEXTS, JudgeResult, Prompt, label_items


@dataclass(frozen=True, repr=False)
class Judge:
    """What `load_judge` returns. `options` holds its arguments, apart from the rubric."""

    backend: Backend
    prompt: Prompt
    rubric: Rubric
    options: Json = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Judge: {self.options.get('model')}, on {', '.join(self.questions)}>"

    @property
    def questions(self) -> list[str]:
        """The names of the questions that it answers."""
        return [question.name for question in self.prompt.questions]

    @cached_property
    def setup(self) -> Setup:
        """The model, its revision and dtype, and a hash of the prompt and its parser."""
        prompts = self._render_templates(PLACEHOLDER_TEXTS)
        content = json.dumps(
            [prompts, self.prompt.parser_config, self.backend.config.max_characters]
        )
        prompt_hash = hashlib.sha256(content.encode()).hexdigest()
        identity = self.backend.get_identity()
        return Setup(identity.model, identity.revision, identity.dtype, prompt_hash)

    def prompts(self, frame: pd.DataFrame, question: str | None = None) -> list[str]:
        """Returns the exact text that the model reads for each row.

        A server is given these messages, and applies its own chat template.

        Args:
            frame: has the columns `response` and, usually, `prompt`.
            question: by default the primary question or, if it is not asked, the first that is.
        """
        name = (self.rubric.question(question) if question else self.rubric.primary_question).name
        if name not in self.questions:
            if question:
                raise InputError(
                    f"This judge is not asked {quoted(question)}. "
                    f"{choices(question, self.questions)}"
                )
            name = self.questions[0]
        return [self.render_prompts(texts)[name] for texts in _iter_texts(frame)]

    def label(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Labels each row.

        Args:
            frame: has the columns `response` and, usually, `prompt`.

        Returns:
            With the same index: a column per question, empty where the answer was unparsed or the
            item failed; `QUESTION:p:LEVEL` and `QUESTION:answer`, where the model gave them;
            `item:shortened` and `item:failure`.
        """
        batches = self.label_items(_iter_texts(frame))
        results = sorted(chain.from_iterable(batches), key=lambda result: result.index)
        columns: dict[str, list[object]] = {}
        for question in self.prompt.questions:
            columns |= _build_columns(question, results)
        columns["item:shortened"] = [
            any(judgment.shortened for judgment in result.judgments.values()) for result in results
        ]
        columns["item:failure"] = [result.failure for result in results]
        return pd.DataFrame(columns, index=frame.index)

    def probe(self, frame: pd.DataFrame) -> Json:
        """Returns how often each label flips under changes that should not matter.

        Args:
            frame: has the columns `response` and, usually, `prompt`.
        """
        return run_probe(self.backend, self.prompt, list(_iter_texts(frame)))

    def label_items(self, items: Iterable[Texts]) -> Iterator[list[JudgeResult]]:
        """Yields batches of results for `items`, each a (prompt, response), as they finish."""
        return label_items(self.backend, self.prompt, items)

    def render_prompts(self, texts: Texts) -> dict[str, str]:
        """Returns what the model reads for one item's `texts`, by question name."""
        prompts = self._render_templates(texts)
        return {
            question.name: prompts[self.prompt.get_template_index(question)]
            for question in self.prompt.questions
        }

    def _render_templates(self, texts: Texts) -> list[str]:
        return self.backend.render_prompts(self.prompt.templates, texts, self.prompt.decoding)


def _iter_texts(frame: pd.DataFrame) -> Iterator[Texts]:
    table = Table(frame)
    responses = table.column("response")
    prompts = table.column("prompt") if table.find("prompt") else [""] * len(frame)
    for cells in zip(prompts, responses, strict=True):
        yield tuple(whole_characters(cell_text(cell)) for cell in cells)


def _build_columns(question: Question, results: Sequence[JudgeResult]) -> dict[str, list[object]]:
    level_names = question.scale.levels
    labels: list[object] = []
    probabilities, answers = [], list[object]()
    for result in results:
        judgment = result.judgments.get(question.name)
        labels.append(level_names[judgment.level] if judgment and judgment.level >= 0 else None)
        probabilities.append(judgment and judgment.probabilities)
        answers.append((judgment and judgment.answer) or None)
    columns = {question.name: labels}
    if any(probabilities):
        for level, name in enumerate(level_names):
            column = probability_column(question, name)
            columns[column] = [row[level] if row else None for row in probabilities]
    if any(answers):
        columns[f"{question.name}:answer"] = answers
    return columns
