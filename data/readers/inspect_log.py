"""Inspect's logs: `.eval`, which is a zip of JSON files, and `.json`."""

import copy
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from typing import Any

from pydantic import BaseModel

from voirdire.data.cells import cell_text
from voirdire.data.errors import InputError
from voirdire.data.readers.chat import message_text, transcript
from voirdire.data.readers.limits import check_archive
from voirdire.data.readers.logs import left_out, log_table, prefixed, score_column, shaped, unscored
from voirdire.data.readers.source import Source, parse_json
from voirdire.data.table import Scorer, Table
from voirdire.data.types import Json

SUFFIXES = (".eval", ".json")
# Inspect's own metrics count N, "no answer", as I.
GRADES = {"I": ("incorrect", "N"), "P": ("partly correct",), "C": ("correct",)}
RULES = frozenset({"answer", "choice", "exact", "f1", "includes", "match", "pattern"})
# A run that did not finish has only the second.
HEADERS = ("header.json", "_journal/start.json")
ANY_SCORER = "*"


class Declared(BaseModel):
    name: str
    options: Json | None = None
    params: Json | None = None


class Spec(BaseModel):
    task: str
    task_id: str = ""
    run_id: str = ""
    model: str
    model_roles: Json | None = None
    scorers: list[Declared] | None = None


class Results(BaseModel):
    scores: list[Declared] = []


class Header(BaseModel):
    status: str = "started"
    eval: Spec
    results: Results | None = None


class Score(BaseModel):
    value: Any = None
    explanation: Any = None
    reason: Any = None
    metadata: Json | None = None
    history: list[Json] = []


class Output(BaseModel):
    completion: Any = None
    choices: list[Json] = []


class Sample(BaseModel):
    id: int | str
    epoch: int = 1
    input: Any
    target: Any = ""
    output: Output = Output()
    scores: dict[str, Score] | None = None
    metadata: Json | None = None
    error: Any = None
    events: Any = None
    attachments: Json = {}


def recognises(source: Source) -> bool:
    if source.path.suffix.lower() == ".eval":
        return True
    return isinstance(spec := source.first.get("eval"), dict) and {"task", "model"} <= spec.keys()


def read(source: Source) -> Table:
    if source.path.suffix.lower() == ".json":
        samples = enumerate(source.first.get("samples") or (), 1)
        return _table(source, source.first, ((f"{source.path}, sample {at}", each) for at, each in samples))
    try:
        archive = zipfile.ZipFile(source.path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise InputError(f"{source.path} is not a whole Inspect log ({error}). Copy it again.") from error
    with archive:
        members = {member.filename: member for member in archive.infolist()}  # of a sample that ran again, the last
        if (header := next((members[name] for name in HEADERS if name in members), None)) is None:
            raise InputError(f"{source.path} has no header.json, so it is not an Inspect log. Check the path.")
        wanted = [header, *(each for name, each in members.items() if name.startswith("samples/") and name[-1] != "/")]
        check_archive(source.path, wanted)
        contents = _contents(source, archive, wanted)
        return _table(source, next(contents)[1], contents)


def _contents(source: Source, archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]) -> Iterator[tuple[str, Any]]:
    for member in members:
        place = f"{source.path}, {member.filename}"
        try:
            content = _decompress_member(archive, member)
        except (zipfile.BadZipFile, zlib.error, zstd.ZstdError, EOFError, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{place} is damaged ({error}). Copy the log again.") from error
        yield place, parse_json(content, place)


def _decompress_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    if member.compress_type != zipfile.ZIP_ZSTANDARD:
        raise ValueError(f"Inspect does not use compression method {member.compress_type}")
    # Inspect starts a new frame every 200 MiB, and zipfile reads only the first (python/cpython#154481).
    raw_member = copy.copy(member)
    raw_member.compress_type, raw_member.file_size = zipfile.ZIP_STORED, member.compress_size
    del raw_member.CRC
    with archive.open(raw_member) as compressed, zstd.open(compressed) as file:
        content = file.read(member.file_size + 1)
    if zlib.crc32(content) != member.CRC:
        raise ValueError("its checksum is wrong")
    return content


def _table(source: Source, start: Any, samples: Iterable[tuple[str, Any]]) -> Table:
    header = shaped(Header, start, str(source.path))
    spec, failed, edited = header.eval, 0, 0
    rows: dict[tuple[bool, int | str, int], Json] = {}
    scorers: dict[str, str] = {}
    asked: dict[tuple[bool, int | str, int], dict[str, str]] = {}
    for place, content in samples:
        sample = shaped(Sample, content, place)
        row = _row(spec, sample)
        if sample.error and not sample.scores and not row["response"]:
            failed += 1
            continue
        for name, latest in (sample.scores or {}).items():
            # The first entry of a history is the scorer's own answer, before somebody edited it.
            score = shaped(Score, latest.history[0], place) if latest.history else latest
            edited += score is not latest
            values = prefixed(name, score.value) if isinstance(score.value, dict) else {score_column(name): score.value}
            for column, value in values.items():
                row[column], scorers[column] = _grade(value, score), name
        key = isinstance(sample.id, str), sample.id, sample.epoch
        rows[key] = row
        asked[key] = dict.fromkeys(_raised(sample), "an error in scoring") | dict.fromkeys(sample.scores or (), "")
    # A scorer that answers with a dict fails with one bare value, which is not a further column.
    parted = {name for column, name in scorers.items() if column != score_column(name)}
    failures = {name: column for name in parted if scorers.pop(column := score_column(name), None)}
    for key, row in rows.items():
        reasons = asked[key]
        for name, column in failures.items():
            if row.pop(column, None):
                reasons[name] = "the scorer gave one value for all its parts"
        for column, name in scorers.items():
            reason = reasons.get(name, reasons.get(ANY_SCORER))
            row.setdefault(column, "" if reason is None else unscored(reason))
    notes = left_out(failed, "ended in an error before any response")
    if edited:
        notes.append(f"Scores that were edited afterwards: {edited:,}. Each is read as its scorer gave it.")
    if header.status != "success":
        notes.append(f"The run's status is {header.status}, so the log may hold only part of it.")
    ordered = [rows[key] for key in sorted(rows)]
    found = [_scorer(header, column, name, ordered) for column, name in scorers.items()]
    return log_table(source.path, "Inspect", ordered, found, notes)


def _raised(sample: Sample) -> list[str]:
    """The scorers that had begun when the sample ended in an error. To be cancelled is no failure of theirs."""
    error = sample.error if isinstance(sample.error, dict) else {}
    if not error or "CancelledError" in cell_text(error.get("message")):
        return []
    events = sample.events if isinstance(sample.events, list) else []
    begun = [cell_text(each.get("name")) for each in events if isinstance(each, dict) and each.get("type") == "scorer"]
    in_scorer = "inspect_ai/scorer/" in cell_text(error.get("traceback")).replace("\\", "/")
    return begun or ([ANY_SCORER] if in_scorer else [])


def _row(spec: Spec, sample: Sample) -> Json:
    def resolved(text: str) -> str:
        keys = sample.attachments if "attachment://" in text else ()
        for key in keys:
            text = text.replace(f"attachment://{key}", cell_text(sample.attachments[key]))
        return text

    output = sample.output
    response = cell_text(output.completion) or (
        message_text(output.choices[0].get("message")) if output.choices else ""
    )
    return {
        # A retry and a rescoring keep the task's id, so their logs add to the same responses.
        "id": f"{spec.task_id or spec.run_id}/{sample.id}/{sample.epoch}",
        "prompt_id": f"{spec.task}/{sample.id}",
        "model": spec.model,
        "run": sample.epoch,
        "prompt": resolved(transcript(sample.input)),
        "response": resolved(response),
        "task": spec.task,
        "target": sample.target,
        **prefixed("metadata", sample.metadata),
    }


def _grade(value: Any, score: Score) -> str:
    # Older versions record a grader's reply that has no grade as I, and say so only in the explanation.
    if value == "I" and cell_text(score.explanation).startswith("Grade not found in model output"):
        return unscored("grade_parse_failure")
    return cell_text(value).strip() or unscored(score.reason or (score.metadata or {}).get("unscored_reason"))


def _scorer(header: Header, column: str, name: str, rows: list[Json]) -> Scorer:
    spec = header.eval
    declared = [each for each in [*(spec.scorers or ()), *(header.results or Results()).scores] if each.name == name]
    options = (declared[0].options or declared[0].params or {}) if declared else {}
    grader = options.get("model") or (spec.model_roles or {}).get(cell_text(options.get("model_role") or "grader"))
    if name.startswith("model_graded_"):
        grader = grader or spec.model
    elif not options.get("model"):
        grader = None
    given = {row[column] for row in rows}
    partial = "P" in given or options.get("partial_credit")
    # A custom scorer's N may stand beside Y, and its C beside A and B.
    graded = given & {*"CPIN"} and {text.upper() for text in given if 0 < len(text) <= 2} <= {*"CPIN"}
    levels = {grade: names for grade, names in GRADES.items() if grade != "P" or partial} if graded else {}
    model = cell_text(grader.get("model") if isinstance(grader, dict) else grader)
    return Scorer(column, levels, model or None, is_rule=name in RULES)
