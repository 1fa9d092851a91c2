"""Reads a study's export, so that its audit gives the study's verdict or a provisional one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from voirdire.auditing.export_metadata import ROW_STATUSES, ExportedQuestion, ExportMetadata, compute_checksum
from voirdire.data.annotator_columns import tie_breaks_in
from voirdire.data.cells import distinct_texts, header_key, is_failure
from voirdire.data.design import STRATUM_COLUMN, WEIGHT_COLUMN
from voirdire.data.errors import listed
from voirdire.data.exporting import METADATA_COLUMN, STATUS_COLUMN, UNRESOLVED_WEIGHT_COLUMN
from voirdire.data.ratings import Ratings
from voirdire.data.scale import MISSING, Scale
from voirdire.data.table import Table
from voirdire.data.types import Ints, Json
from voirdire.validation.finality import AuditFacts


def read_metadata(table: Table) -> ExportMetadata | None:
    """Return the metadata in `table`, or None unless it has exactly one valid value."""
    if (column := table.find(METADATA_COLUMN)) is None:
        return None
    texts = [text for text in distinct_texts(table.frame[column])[1] if not is_failure(text)]
    if len(texts) != 1:
        return None
    try:
        return ExportMetadata.model_validate_json(texts[0])
    except ValidationError:
        return None


def is_export(table: Table, judge_column: str, human_columns: Sequence[str]) -> bool:
    """Whether `table` has the layout of an export, with or without metadata.

    Every release writes the stratum and weight columns, even empty, and `NAME:QUESTION` labels. A
    colon in `judge_column` alone is no sign, as a model may be named `llama3:8b`.
    """
    _, separator, question = judge_column.rpartition(":")
    shares_question = separator and any(str(column).endswith(f":{question}") for column in human_columns)
    has_design_columns = table.find(STRATUM_COLUMN) and table.find(WEIGHT_COLUMN)
    return bool(table.find(METADATA_COLUMN) or (has_design_columns and shares_question))


def find_question(metadata: ExportMetadata, columns: Sequence[str]) -> ExportedQuestion | None:
    """Return the question of the first of `columns` that is named `NAME:QUESTION`."""
    questions = {header_key(question.name): question for question in metadata.questions}
    names = (header_key(column.rpartition(":")[2]) for column in columns if ":" in column)
    return next((questions[name] for name in names if name in questions), None)


def read_judge_labels(table: Table, column: str, scale: Scale, *, is_run_here: bool) -> Ints:
    """Return a judge's labels. If `is_run_here`, an empty cell is MISSING and not unparsed."""
    labels = scale.judge_labels(table, column)
    if is_run_here:
        codes, texts = distinct_texts(table.frame[column])
        labels[np.array([not text for text in texts])[codes]] = MISSING
    return labels


@dataclass(frozen=True)
class StudyExport:
    """An export, and the question of its study that is being audited.

    On every question, a judge is named by its column for the audited one.
    """

    table: Table
    metadata: ExportMetadata
    question: ExportedQuestion

    @property
    def is_primary(self) -> bool:
        return self.question is self.metadata.questions[0]

    @property
    def run_here(self) -> list[str]:
        return [self.get_judge_name(rater) for rater in self.metadata.run_here]

    @property
    def has_human_labels(self) -> bool:
        return bool(self.question.raters.keys() - {"judge"})

    def find_added_judges(self, judges: Iterable[str]) -> frozenset[str]:
        """Return those of `judges` that joined the table after the study's human labels."""
        study_judges = {self.get_judge_name(rater) for rater in self.question.raters.get("judge", ())}
        return frozenset(judges) - study_judges if self.has_human_labels else frozenset()

    def get_judge_name(self, rater: str) -> str:
        """Return the name under which the audit reports the study's judge `rater`."""
        column = self.question.get_column(rater)
        return self.table.find(column) or column

    def read_ratings(self, question: ExportedQuestion, judges: Sequence[str], reference: str) -> Ratings:
        """Return the labels for `question`, from those of its columns that the table still has.

        Args:
            question: any of the study's questions.
            judges: the audited judges. If the first did not answer, the study's first one leads.
            reference: as `Ratings.reference`.
        """
        table, scale = self.table, question.scale
        judge_columns = {
            self.get_judge_name(rater): column
            for rater in question.raters.get("judge", ())
            if (column := table.find(question.get_column(rater)))
        }
        candidates = [*judges[:1], *judge_columns]
        leader = [name for name in candidates if name in judge_columns][:1]
        human_columns = [*filter(None, map(table.find, question.get_columns("human")))]
        final_column = next(filter(None, map(table.find, question.get_columns("final"))), None)
        return Ratings(
            scale,
            judges={
                name: read_judge_labels(table, judge_columns[name], scale, is_run_here=name in self.run_here)
                for name in dict.fromkeys([*leader, *judges])
                if name in judge_columns
            },
            humans={column: scale.human_labels(table, column) for column in human_columns},
            final=scale.human_labels(table, final_column) if final_column else None,
            tie_breaks=tie_breaks_in(table, human_columns),
            reference=reference,
        )

    def get_facts(self, question: ExportedQuestion) -> AuditFacts:
        """Return the study's finality facts for `question`, as they were at the export."""
        return AuditFacts(**question.get_facts(self.get_judge_name), **self._read_row_facts())

    def _read_row_facts(self) -> Json:
        if (column := self.table.find(STATUS_COLUMN)) is None:
            return {}
        codes, texts = distinct_texts(self.table.frame[column])
        statuses = np.array(texts)
        return {name: np.flatnonzero((statuses == status)[codes]) for name, status in ROW_STATUSES.items()}

    def find_gaps(self, human_columns: Sequence[str]) -> Iterator[str]:
        """Yield a sentence for each input of the study's verdict that this audit does not have.

        Args:
            human_columns: the annotators' and the adjudicator's columns that the audit uses.
        """
        table, metadata = self.table, self.metadata
        fix = "run `voirdire audit` on the study or on a bundle"
        if len(table) != metadata.row_count:
            yield f"This export has {len(table):,} rows, and its study {metadata.row_count:,}: {fix}."
        if table.find(UNRESOLVED_WEIGHT_COLUMN):
            yield f"The study could not apply its imported weights: {fix}."
        required_columns = list(metadata.columns)
        for question in metadata.questions:
            required_columns += question.label_columns
            if len(question.get_columns("final")) > 1:
                yield f"An export does not record which adjudicator decided {question.name} last: {fix}."
        if absent_columns := [name for name in required_columns if not table.find(name)]:
            yield f"This export has lost {listed(absent_columns)}: {fix}."
        elif len(table) == metadata.row_count and (edited_names := self._find_edited_questions()):
            yield (
                f"The labels for {listed(edited_names)} or their sample have changed since this export "
                f"was made: {fix}, after `voirdire import STUDY FILE` if the changes are to count."
            )
        study_columns = [*self.question.get_columns("human"), *self.question.get_columns("final")[:1]]
        if unused_columns := [name for name in study_columns if table.find(name) not in (None, *human_columns)]:
            yield (
                f"The study's verdict also uses {listed(unused_columns)}: leave out `--human` and "
                "`--final` to use every column."
            )
        known_columns = {*map(table.find, study_columns)}
        if self.has_human_labels and (added_columns := [name for name in human_columns if name not in known_columns]):
            yield (
                f"The study has no human labels in {listed(added_columns)}: load them with "
                "`voirdire import STUDY FILE --human COL`, and audit the study."
            )

    def _find_edited_questions(self) -> list[str]:
        return [
            question.name
            for question in self.metadata.questions
            if question.raters
            and compute_checksum(self.table, question.label_columns, question.scale) != question.checksum
        ]
