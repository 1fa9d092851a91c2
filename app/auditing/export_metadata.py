"""What a study's verdict depends on besides its labels, in the form that an export stores it.

The metadata is JSON in a single cell of `METADATA_COLUMN`. Facts about individual rows are in
`STATUS_COLUMN`, so that the rows of an export can be sorted.
"""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_type_hints

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_serializer, field_validator

from voirdire.auditing.judge_facts import collect_study_facts
from voirdire.data.annotator_columns import TIE_BREAK
from voirdire.data.cells import distinct_texts, folded, header_key, is_failure, label_key, score_in
from voirdire.data.columns import as_series
from voirdire.data.design import DESIGN_COLUMNS, STRATUM_COLUMN, WEIGHT_COLUMN
from voirdire.data.exporting import METADATA_COLUMN, STATUS_COLUMN, study_frame
from voirdire.data.rubric import Question
from voirdire.data.scale import MISSING, SKIP_MARKS, SKIPPED, Scale
from voirdire.data.shelved import Shelf
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database
from voirdire.data.store.labels import Rater, Role
from voirdire.data.table import Table
from voirdire.data.types import Json
from voirdire.validation.finality import AuditFacts

# The fields of `AuditFacts` that hold row indices, and each one's value in `STATUS_COLUMN`.
ROW_STATUSES = {"excluded_rows": "excluded", "unanswerable_rows": "unanswerable"}
_FACT_TYPES: dict[str, TypeAdapter[Any]] = {
    name: TypeAdapter(annotation) for name, annotation in get_type_hints(AuditFacts).items() if name not in ROW_STATUSES
}
_GROUPING_COLUMNS = ("model", "condition", "prompt_id")
# 2^64 over the golden ratio. It is odd, so multiplying by it permutes the 64-bit integers.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class ExportedQuestion(BaseModel):
    """One question's scale, raters and finality facts.

    Attributes:
        raters: by role, the raters that have a column `NAME:QUESTION`. The judge on trial is first.
        facts: the fields of `AuditFacts` that are not about rows, where they have no default value.
        checksum: `compute_checksum` of the columns of `raters`, when they were exported.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    levels: tuple[str, ...]
    ordered: bool
    inferred: bool
    positive: tuple[str, ...]
    severe: tuple[str, ...]
    raters: dict[Role, tuple[str, ...]]
    facts: Json
    checksum: str

    @field_validator("facts")
    @classmethod
    def _parse_facts(cls, facts: Json) -> Json:
        if unknown_names := facts.keys() - _FACT_TYPES.keys():
            raise ValueError(f"unknown facts: {sorted(unknown_names)}")
        return {name: _FACT_TYPES[name].validate_python(value) for name, value in facts.items()}

    @field_serializer("facts")
    def _serialize_facts(self, facts: Json) -> Json:
        # Sorted, so that one study always exports the same bytes.
        return {name: sorted(value) if isinstance(value, frozenset) else value for name, value in facts.items()}

    @property
    def scale(self) -> Scale:
        scale = Scale.of(self.levels, ordered=self.ordered).marked(self.positive, self.severe)
        return replace(scale, inferred=self.inferred)

    def get_column(self, rater: str) -> str:
        """Return the name of the column that holds `rater`'s labels."""
        return f"{rater}:{self.name}"

    def get_columns(self, role: Role) -> list[str]:
        """Return the names of the columns of every rater that has `role`."""
        return [self.get_column(rater) for rater in self.raters.get(role, ())]

    @property
    def label_columns(self) -> list[str]:
        """The columns of every rater."""
        return [column for role in self.raters for column in self.get_columns(role)]

    def get_facts(self, rename_judge: Callable[[str], str]) -> Json:
        """Return `facts`, with `rename_judge` applied to the judges that are their keys."""

        def rename(value: object) -> object:
            if isinstance(value, Mapping):
                return {rename_judge(judge): item for judge, item in value.items()}
            return frozenset(map(rename_judge, value)) if isinstance(value, frozenset) else value

        return {name: rename(value) for name, value in self.facts.items()}


class ExportMetadata(BaseModel):
    """The settings and state of a study when it was exported.

    Attributes:
        columns: those of the export that the verdict depends on.
        detection: the name of the question that gives detection accuracy and the rates, if any.
        run_here: the judges that voirdire ran, whose empty cells are rows yet to be judged.
        questions: the primary question, and then the others.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    row_count: int
    columns: tuple[str, ...]
    thresholds: dict[str, str]
    reference: str
    baseline: str | None
    assume_random: bool
    detection: str | None
    run_here: tuple[str, ...]
    questions: tuple[ExportedQuestion, ...] = Field(min_length=1)


def compute_checksum(table: Table, label_columns: Sequence[str], scale: Scale) -> str:
    """Return a hash of each row's labels, stratum and membership of the sample.

    It depends neither on the order of the rows nor on how a level or a weight is spelt. Ids play
    no part, as a spreadsheet rewrites those that look like numbers.

    Args:
        table: an export.
        label_columns: the columns of one question's labels. Their order does not matter.
        scale: that question's scale.
    """

    def encode_label(text: str) -> int:
        if (position := scale.position(text)) is not None:
            return position
        return SKIPPED if folded(text) in SKIP_MARKS else MISSING

    encoders: dict[str, Callable[[str], int]] = dict.fromkeys(sorted(label_columns), encode_label)
    encoders[WEIGHT_COLUMN] = lambda text: bool(score_in(text.replace(",", ".")))
    encoders[STRATUM_COLUMN] = lambda text: (
        0 if is_failure(text) else zlib.crc32(label_key(text).encode(errors="replace"))
    )
    row_hashes = np.zeros(len(table), dtype=np.uint64)
    for name, encode in encoders.items():
        codes, texts = distinct_texts(table.frame[column]) if (column := table.find(name)) else (0, [""])
        values = np.array([encode(text) for text in texts], dtype=np.int64).view(np.uint64)
        row_hashes = (row_hashes + values[codes]) * _HASH_MULTIPLIER
        row_hashes ^= row_hashes >> np.uint64(32)
    return f"{row_hashes.sum():016x}"


def build_export_frame(database: Database, snapshot: Snapshot, shelf: Shelf | None = None) -> pd.DataFrame:
    """Return `study_frame` with the columns from which an audit of it gives the study's verdict."""
    frame = study_frame(database, snapshot, shelf)
    frame = frame.rename(
        columns=lambda name: f"{name} (imported)" if header_key(name) in (STATUS_COLUMN, METADATA_COLUMN) else name
    )
    if frame.empty:
        return frame
    facts = collect_study_facts(snapshot, snapshot.settings.rubric.primary_question)
    statuses = np.full(len(frame), np.nan, dtype=object)
    for name, status in ROW_STATUSES.items():
        statuses[getattr(facts, name)] = status
    if any(len(getattr(facts, name)) for name in ROW_STATUSES):
        frame[STATUS_COLUMN] = as_series(statuses, frame.index)
    cells = np.full(len(frame), np.nan, dtype=object)
    cells[_choose_metadata_row(snapshot, frame)] = _describe_study(snapshot, frame).model_dump_json()
    frame[METADATA_COLUMN] = as_series(cells, frame.index)
    return frame


def _choose_metadata_row(snapshot: Snapshot, frame: pd.DataFrame) -> int:
    """Return the sampled row with the least id, or without a sample the least of all rows.

    The cell then survives a filter to the sample, and does not depend on the order of import.
    """
    rows = snapshot.design.drawn if snapshot.design else np.arange(len(frame))
    _, row = min(zip(frame["id"].iloc[rows], rows, strict=True))
    return int(row)


def _describe_study(snapshot: Snapshot, frame: pd.DataFrame) -> ExportMetadata:
    settings = snapshot.settings
    rubric = settings.rubric
    ordered_questions = sorted(rubric.questions, key=lambda question: question is not rubric.primary_question)
    primary, *others = (_describe_question(snapshot, question, frame) for question in ordered_questions)
    columns = [name for name in (*_GROUPING_COLUMNS, STATUS_COLUMN) if name in frame]
    columns += ["prompt"] if "prompt" in frame and "prompt_id" not in frame else []
    columns += [name for name in DESIGN_COLUMNS if name in frame and frame[name].notna().any()]
    columns += [name for name in frame.columns if name.endswith(TIE_BREAK)]
    return ExportMetadata(
        row_count=len(frame),
        columns=tuple(columns),
        thresholds=settings.thresholds,
        reference=settings.reference,
        baseline=settings.baseline,
        assume_random=settings.assume_random,
        detection=rubric.detection.name if rubric.detection else None,
        run_here=tuple(snapshot.judge_records),
        questions=(primary, *others),
    )


def _describe_question(snapshot: Snapshot, question: Question, frame: pd.DataFrame) -> ExportedQuestion:
    scale = question.scale.to_dict()
    primary = snapshot.settings.rubric.primary_question
    on_trial = folded(snapshot.settings.on_trial or "")

    def get_rank(rater: Rater) -> tuple[bool, bool]:
        # `Snapshot.on_trial` raises for a misspelt name, which must not block an export.
        return folded(rater.name) != on_trial, bool((snapshot.answers[rater][primary.name] == MISSING).all())

    raters: dict[Role, tuple[str, ...]] = {}
    for rater in sorted(snapshot.answers, key=get_rank):
        if (snapshot.answers[rater][question.name] != MISSING).any():
            raters[rater.role] = (*raters.get(rater.role, ()), rater.name)
    facts, defaults = collect_study_facts(snapshot, question), AuditFacts()
    if snapshot.retired_labels and snapshot.settings.assume_random:
        loss = "the removed judges that `assume_random` is checked against"
        facts = replace(facts, export_losses=(loss,))
    label_columns = [f"{name}:{question.name}" for names in raters.values() for name in names]
    return ExportedQuestion(
        name=question.name,
        levels=scale["levels"],
        ordered=scale["ordered"],
        inferred=scale["inferred"],
        positive=scale["positive"],
        severe=scale["severe"],
        raters=raters,
        facts={name: value for name in _FACT_TYPES if (value := getattr(facts, name)) != getattr(defaults, name)},
        checksum=compute_checksum(Table(frame), label_columns, Scale.of(question.scale.levels)),
    )
