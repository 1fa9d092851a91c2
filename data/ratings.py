"""Responses and their labels as arrays: what the statistics take, from a study or from a table."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data.cells import distinct_texts, folded, header_key
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.prompt_identity import hash_prompt_column, index_prompts
from voirdire.data.scale import Scale
from voirdire.data.table import Table
from voirdire.data.types import Bools, Floats, Ints

EVERYTHING = "all"
UNNAMED = "(not given)"
MAX_ARMS = 2000
VOTE, DAWID_SKENE = REFERENCES = ("vote", "dawid-skene")


@dataclass(frozen=True)
class Groups:
    """Each row's position in a sorted list of names."""

    codes: Ints
    names: tuple[str, ...]

    @classmethod
    def of(cls, column: pd.Series[Any]) -> Groups:
        """Names that differ only in case or spaces are one group, under the commonest spelling."""
        rows, texts = distinct_texts(column)
        if not any(texts):
            return cls.single(len(rows))
        counts: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(rows).tolist(), strict=True):
            counts[text] += count
        spelling = {folded(text): text for text in sorted(counts, key=lambda text: (counts[text], text))}
        position = {key: at for at, key in enumerate(sorted(spelling))}
        codes = np.array([position[folded(text)] for text in texts])[rows]
        return cls(codes, tuple(spelling[key] or UNNAMED for key in position))

    @classmethod
    def single(cls, rows: int) -> Groups:
        return cls(np.zeros(rows, dtype=np.intp), (EVERYTHING,))

    def split(self, rows: Ints) -> dict[str, Ints]:
        """These rows by group, leaving out the groups that have none."""
        codes = self.codes[rows]
        ends = np.bincount(codes, minlength=len(self.names)).cumsum()
        parts = np.split(rows[np.argsort(codes, kind="stable")], ends[:-1])
        return {name: part for name, part in zip(self.names, parts, strict=True) if len(part)}


@dataclass(frozen=True)
class Responses:
    """What is known of each response, apart from its text and labels."""

    ids: pd.Index[Any]
    models: Groups
    conditions: Groups
    prompts: Ints | None
    runs: Groups
    prompt_names: tuple[str, ...] = ()
    """The ids of the first prompts, by number."""
    text_prompt_count: int = 0
    """How many prompts after those are identified by their text. Each later one is a single row."""

    def __post_init__(self) -> None:
        models, conditions = len(self.models.names), len(self.conditions.names)
        if models * conditions > MAX_ARMS:
            raise InputError(
                f"There are {models:,} models in {conditions:,} conditions, and the limit is {MAX_ARMS:,} pairs. "
                "Check that the model and condition columns are the right ones."
            )

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of(
        cls,
        table: Table,
        by: str | None = None,
        condition: str | None = None,
        prompt_id: str | None = None,
        run: str | None = None,
        *,
        prompt: str | None = None,
        prompt_hashes: Ints | None = None,
    ) -> Responses:
        """Reads `table`. A column that is None is found by its default name, and "" means none.

        Args:
            table: a row per response.
            by: the column of the model.
            condition: the column of the condition.
            prompt_id: the column of the prompt's id.
            run: the column of the run.
            prompt: the column of the prompt's text, which is read only if a row has no id.
            prompt_hashes: each row's `hash_prompt`, for a `table` that has no text.
        """

        def read_groups(column: str | None) -> Groups:
            return Groups.single(len(table)) if column is None else Groups.of(table.frame[column])

        def get_hashes() -> Ints | None:
            if prompt_hashes is not None or (column := table.pick(prompt, "prompt")) is None:
                return prompt_hashes
            return hash_prompt_column(table.frame[column])

        ids = table.find("id")
        id_column = table.pick(prompt_id, "prompt_id")
        prompt_ids = None if id_column is None else table.frame[id_column]
        index = index_prompts(prompt_ids, get_hashes, len(table))
        return cls(
            ids=table.frame.index if ids is None else pd.Index(table.frame[ids]),
            models=read_groups(table.pick(by, "model")),
            conditions=read_groups(table.pick(condition, "condition")),
            prompts=index.codes if index else None,
            runs=read_groups(table.pick(run, "run")),
            prompt_names=index.ids if index else (),
            text_prompt_count=index.text_prompt_count if index else 0,
        )

    def has_known_prompt(self, rows: Ints) -> bool:
        """Whether any of `rows` has a prompt that is identified, by its id or by its text."""
        identified_count = len(self.prompt_names) + self.text_prompt_count
        return self.prompts is not None and bool(self.prompts[rows].min() < identified_count)

    def get_prompt_name(self, prompt: int) -> str:
        """Returns the id of the prompt numbered `prompt`, or a generated name if it has none."""
        id_count = len(self.prompt_names)
        return self.prompt_names[prompt] if prompt < id_count else f"(text {prompt - id_count + 1})"


@dataclass(frozen=True)
class Ratings:
    """Every label for one question, a value per response. The first judge is on trial."""

    scale: Scale
    judges: dict[str, Ints]
    humans: dict[str, Ints]
    final: Ints | None = None
    tie_breaks: dict[str, Bools] = field(default_factory=dict)
    """By annotator, the responses that they were sent only because the first two labels differ."""
    probabilities: Callable[[str, Ints], Floats | None] = field(default=lambda judge, rows: None)
    """Reads a judge's probabilities for some rows, in the form that `data/probabilities.py` describes."""
    reference: str = VOTE
    """How the annotators' labels become one answer."""


def reference_named(name: object) -> str:
    """One of REFERENCES, whatever its case, spaces and dashes."""
    for reference in REFERENCES:
        if header_key(reference) == header_key(str(name).replace("\N{EN DASH}", "-")):
            return reference
    raise InputError(f"There is no reference {quoted(name)}. {choices(name, REFERENCES)}")
