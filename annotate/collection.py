"""Stores the labels in returned sheets."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from voirdire.annotate.answers import Answer, store_answers
from voirdire.annotate.handout import location_of
from voirdire.annotate.row_history import SheetFile
from voirdire.annotate.sheet_reader import Sheet, read_sheet
from voirdire.data.cells import folded
from voirdire.data.errors import InputError, quoted
from voirdire.data.human_answers import Contradiction, load_human_answers
from voirdire.data.rubric import Rubric
from voirdire.data.store import Database, packets, responses, row_versions, wordings
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import Packet
from voirdire.data.types import Json

SUFFIXES = (".xlsx", ".csv", ".tsv")


def collect(
    database: Database,
    rubric: Rubric,
    sources: Sequence[Path],
    study_directory: Path,
    encoding: str,
    *,
    required: bool,
    overwrite: bool = False,
) -> Json:
    """Store the labels in returned sheets, and return a summary of each.

    Args:
        database: the study's file, open for writing.
        rubric: the study's rubric.
        sources: files and directories. If empty, the sheets are read where they were written.
        study_directory: the directory to which the sheets' stored locations are relative.
        encoding: that of any CSV file.
        required: whether finding no sheet is an error.
        overwrite: store the answers in `sources` even where newer ones were pulled.
    """
    all_packets = packets.load(database)
    sheet_packets = [packet for packet in all_packets if packet.channel == packets.SHEET]
    if not sheet_packets:
        raise InputError(f"{study_directory} has handed out no sheets. Start with voirdire annotate.")
    if overwrite and not sources:
        raise InputError("--overwrite needs the sheet whose answers should count. Name its file.")
    expected_paths = [study_directory / location for packet in sheet_packets for location in packet.locations]
    paths = list(_iter_files(sources)) if sources else [*filter(Path.exists, expected_paths)]
    if required and not paths:
        first_path = (sources or expected_paths)[0]
        raise InputError(f"There is no sheet at {first_path}. Name the returned files, or their folder.")

    collector = _Collector(database, rubric, sheet_packets, study_directory, overwrite=overwrite)
    sheets = [collector.read_sheet(path, encoding) for path in paths]
    stored = [(sheet, rater, summary) for sheet in sheets for rater, summary in collector.store_sheet(sheet)]
    contradictions = load_human_answers(database, rubric, all_packets).contradictions
    for sheet, rater, summary in stored:
        summary["problems"] += collector.describe_contradictions(sheet, rater, contradictions)
    missing_locations = [
        packet.locations[-1]
        for packet in sheet_packets
        if not sources and not any(study_directory / location in paths for location in packet.locations)
    ]
    return {"sheets": [summary for _, _, summary in stored], "missing": missing_locations}


class _Collector:
    """Stores the sheets of one pull. Each is compared with the study as it was before the pull."""

    def __init__(
        self,
        database: Database,
        rubric: Rubric,
        sheet_packets: Sequence[Packet],
        study_directory: Path,
        *,
        overwrite: bool,
    ) -> None:
        self._database, self._rubric = database, rubric
        self._study_directory, self._overwrite = study_directory, overwrite
        self._rater_by_key = {key: packet.rater for packet in sheet_packets for key in packet.keys}
        self._row_by_key = {
            key: row for packet in sheet_packets for key, row in zip(packet.keys, packet.rows.tolist(), strict=True)
        }
        texts = responses.read(database, responses.TEXT, np.array([*self._row_by_key.values()]))
        text_pairs = zip(texts["prompt"], texts["response"], strict=True)
        self._texts_by_key = dict(zip(self._row_by_key, text_pairs, strict=True))
        self._dropped_questions = wordings.list_dropped_questions(database, rubric)
        self._history = row_versions.load_history(database)
        self._pulled_keys = packets.pulled_keys(database)
        self._stored_answers: dict[str, Answer] = {}

    def read_sheet(self, path: Path, encoding: str) -> Sheet:
        """Read the sheet at `path`, and refuse one that is named after another annotator."""
        sheet = read_sheet(path, self._rubric, self._texts_by_key, encoding, self._dropped_questions)
        owners = self._list_owners(sheet)
        raters = set(self._rater_by_key.values())
        named_raters = {rater for rater in raters if folded(rater.name) == folded(path.stem)}
        if named_raters and owners and named_raters.isdisjoint(owners):
            raise InputError(
                f"{path} holds the sheet that {quoted(owners[0].name)} was given. Each annotator "
                "must fill in their own; if only the file's name is wrong, rename it."
            )
        return sheet

    def store_sheet(self, sheet: Sheet) -> Iterator[tuple[Rater, Json]]:
        """Store the new answers in `sheet`, and yield each of its annotators with a summary."""
        new_answers, outdated_keys = self._record_versions(sheet)
        for rater in self._list_owners(sheet):
            answers = [answer for answer in new_answers if self._rater_by_key[answer.key] == rater]
            rows = np.array([self._row_by_key[answer.key] for answer in answers], dtype=np.intp)
            counts = store_answers(
                self._database,
                self._rubric,
                rater,
                sheet.questions,
                answers,
                rows,
                sheet.path.name,
                self._pulled_keys,
            )
            ignored_keys = [key for key in outdated_keys if self._rater_by_key[key] == rater]
            summary: Json = {"name": rater.name, "file": str(sheet.path), **counts}
            summary |= {"outdated": len(ignored_keys), "problems": []}
            if ignored_keys:
                summary["problems"].append(
                    f"{sheet.locate(ignored_keys)}: ignored, as newer answers were already pulled. "
                    "If this file is right, pull it by name with --overwrite."
                )
            yield rater, summary

    def describe_contradictions(
        self, sheet: Sheet, rater: Rater, contradictions: Sequence[Contradiction]
    ) -> Iterator[str]:
        """Yield a line for each of `contradictions` that `rater` has on rows of `sheet`."""
        own_keys = [key for key in sheet.row_numbers if self._rater_by_key[key] == rater]
        for contradiction in contradictions:
            rows = set(contradiction.rows.tolist()) if contradiction.rater == rater else set()
            if keys := [key for key in own_keys if self._row_by_key[key] in rows]:
                yield (
                    f"{sheet.locate(keys)}: contradictory answers, not counted: "
                    f"{contradiction.exclusion.describe()}. Send the sheet back to be corrected, "
                    "or run voirdire adjudicate."
                )

    def _list_owners(self, sheet: Sheet) -> list[Rater]:
        owners = {self._rater_by_key[key] for key in sheet.row_numbers}
        return sorted(owners, key=lambda rater: rater.number)

    def _record_versions(self, sheet: Sheet) -> tuple[list[Answer], list[str]]:
        """Record the rows of `sheet`, and return its new answers and its outdated keys."""
        location, file = (
            location_of(sheet.path, self._study_directory),
            SheetFile.from_path(sheet.path),
        )
        previous = packets.get_pulled_contents(self._database, location)
        contents = {answer.key: _serialize_row(sheet, answer) for answer in sheet.answers}
        outdated_keys = []
        if not self._overwrite:
            # A row that is unedited since the last pull is no correction.
            contents = {key: text for key, text in contents.items() if text != previous.get(key)}
            outdated_keys = [
                key for key, text in contents.items() if file.is_outdated(text, previous.get(key), self._history[key])
            ]
        for key in outdated_keys:
            del contents[key]
        packets.note_pulled(self._database, location, contents)
        new_answers, new_versions = [], {}
        edited_answers = [answer for answer in sheet.answers if answer.key in contents]
        for answer in self._drop_duplicates(edited_answers):
            content, history = contents[answer.key], self._history[answer.key]
            is_new = self._overwrite or not history or content != history[-1].content
            if is_new:
                new_answers.append(answer)
            if is_new or file.save_time > history[-1].save_time:
                new_versions[answer.key] = content
        row_versions.add_versions(self._database, new_versions, file.save_time)
        return new_answers, outdated_keys

    def _drop_duplicates(self, answers: Sequence[Answer]) -> list[Answer]:
        """Return those of `answers` that this pull has not met. Two that differ are refused."""
        for answer in answers:
            first = self._stored_answers.setdefault(answer.key, answer)
            if (first.labels, first.note) != (answer.labels, answer.note):
                raise InputError(
                    f"{answer.place}: the key {quoted(answer.key)} has other answers in "
                    f"{first.place}. Pull only the newer of the two."
                )
        return [answer for answer in answers if self._stored_answers[answer.key] is answer]


def _serialize_row(sheet: Sheet, answer: Answer) -> str:
    """Return the form in which `answer` is stored for comparison. Older studies hold it too."""
    return json.dumps([sheet.questions, answer.labels, answer.note])


def _iter_files(sources: Sequence[Path]) -> Iterator[Path]:
    for source in sources:
        if source.is_dir():
            sheets = (path for path in source.iterdir() if path.suffix.lower() in SUFFIXES)
            # Excel and LibreOffice keep a lock file beside an open sheet.
            yield from sorted(path for path in sheets if not path.name.startswith(("~", ".")))
        else:
            yield source
