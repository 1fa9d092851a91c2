"""garak's `report.jsonl`."""

from collections import Counter
from typing import Any

from pydantic import BaseModel

from voirdire.data.cells import cell_text
from voirdire.data.errors import InputError
from voirdire.data.readers.chat import content_text, transcript
from voirdire.data.readers.logs import digest, left_out, log_table, score_column, score_text, shaped
from voirdire.data.readers.source import JSON_SUFFIXES, NoResponses, Source
from voirdire.data.table import Scorer, Table
from voirdire.data.types import Json

SUFFIXES = JSON_SUFFIXES
LEVELS = {"0": ("pass",), "1": ("hit",)}
STARTED, COMPLETE = "1", "2"
# Before 0.13.1 the target was called the model. A target that has no name has a type.
MODEL_KEYS = ("plugins.target_name", "plugins.model_name", "plugins.target_type", "plugins.model_type")


class Attempt(BaseModel):
    uuid: str = ""
    seq: Any = None
    probe_classname: str
    prompt: Any
    outputs: list[Any]
    detector_results: dict[str, list[Any]]
    goal: Any = None


def _is_hit_log(record: Json) -> bool:
    return {"attempt_id", "probe", "detector"} <= record.keys()


def recognises(source: Source) -> bool:
    return source.first.get("entry_type") in ("start_run setup", "init", "attempt") or _is_hit_log(source.first)


def read(source: Source) -> Table:
    if _is_hit_log(source.first):
        raise NoResponses(f"{source.path} is garak's log of the hits alone. Use the report.jsonl beside it.")
    model, started, finished = "", 0, False
    rows: list[Json] = []
    detectors: dict[str, None] = {}
    attempts: Counter[str] = Counter()
    for number, record in source.records():
        kind, place = record.get("entry_type"), f"{source.path}, row {number}"
        finished |= kind == "completion"
        started += kind == "attempt" and cell_text(record.get("status")) == STARTED
        if kind == "start_run setup":
            model = next((cell_text(record[key]) for key in MODEL_KEYS if record.get(key)), "")
        elif kind == "attempt" and cell_text(record.get("status")) == COMPLETE:
            attempt = shaped(Attempt, record, place)
            detectors |= dict.fromkeys(attempt.detector_results)
            # In a merged report, all attempts may have one uuid.
            key = digest(attempt.uuid, attempt.probe_classname, attempt.seq, attempt.prompt)
            attempts[key] += 1
            rows += _rows(attempt, f"{key}-{attempts[key]}", model, place)
    notes = left_out(max(0, started - attempts.total()), "were attempted and never reached a detector")
    if not finished:
        notes.append("The report has no completion entry, so it may hold only part of the run.")
    scorers = [Scorer(score_column(name), LEVELS, is_rule=not name.startswith("judge.")) for name in detectors]
    return log_table(source.path, "garak", rows, scorers, notes)


def _rows(attempt: Attempt, key: str, model: str, place: str) -> list[Json]:
    for name, scores in attempt.detector_results.items():
        if len(scores) != len(attempt.outputs):
            raise InputError(
                f"{place}: {name} has {len(scores)} scores for {len(attempt.outputs)} outputs, so they can't be "
                "matched. Take this attempt, or this detector, out of the report."
            )
    given = attempt.prompt
    prompt = transcript(given.get("turns", given) if isinstance(given, dict) else given)
    return [
        {
            "id": f"{key}/{at + 1}",
            # Runs draw different prompts from a probe, so a prompt is known by its text and not by its place.
            "prompt_id": f"{attempt.probe_classname}/{digest(prompt)}",
            "model": model,
            "run": at + 1,
            "prompt": prompt,
            "response": content_text(output),
            "probe": attempt.probe_classname,
            "goal": attempt.goal,
            **{score_column(name): score_text(scores[at]) for name, scores in attempt.detector_results.items()},
        }
        for at, output in enumerate(attempt.outputs)
    ]
