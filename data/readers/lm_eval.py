"""lm-evaluation-harness's `samples_TASK_TIME.jsonl`, which `--log_samples` writes."""

import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from voirdire.data.cells import cell_text, score_in
from voirdire.data.readers.chat import content_text
from voirdire.data.readers.logs import digest, log_table, prefixed, score_column, score_text, shaped
from voirdire.data.readers.source import JSON_SUFFIXES, NoResponses, Source
from voirdire.data.table import Scorer, Table
from voirdire.data.types import Json

SUFFIXES = JSON_SUFFIXES
FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)")
RULES = frozenset({"acc", "acc_norm", "exact_match", "f1", "em"})


class Sample(BaseModel):
    doc_id: int
    doc: Any = None
    target: Any = ""
    arguments: dict[str, Json] | list[list[Any]]
    resps: list[list[Any]]
    filtered_resps: Any = None
    filter: str = "none"
    metrics: list[str] | None = None


def _is_summary(record: Json) -> bool:
    return {"results", "configs", "n-shot"} <= record.keys()


def recognises(source: Source) -> bool:
    return {"doc_id", "resps", "arguments"} <= source.first.keys() or _is_summary(source.first)


def read(source: Source) -> Table:
    if _is_summary(source.first):
        raise NoResponses(
            f"{source.path} is lm-evaluation-harness's summary. The responses are in the samples_*.jsonl that "
            "--log_samples writes beside it."
        )
    samples = [(shaped(Sample, record, f"{source.path}, row {at}"), record) for at, record in source.records()]
    named = FILE_NAME.fullmatch(source.path.stem)
    task = named["task"] if named else source.path.stem
    model = _model(source, named["time"]) if named else ""
    run = named["time"] if named else digest([sample.resps for sample, _ in samples])
    several_filters = len({sample.filter for sample, _ in samples}) > 1
    rows: list[Json] = []
    metrics: dict[str, None] = {}
    notes = {} if model else {"No results file beside it names the model. Give it with --model-name.": None}
    for sample, record in samples:
        prompt, response, note = _texts(sample)
        scores = _scores(sample, record)
        metrics |= dict.fromkeys(scores)
        notes |= {note: None} if note else {}
        rows.append(
            {
                "id": f"{run}/{task}/{sample.doc_id}/{sample.filter}",
                "prompt_id": f"{task}/{sample.doc_id}",
                "model": model,
                **({"condition": sample.filter} if several_filters else {}),
                "prompt": prompt,
                "response": response,
                "task": task,
                "filter": sample.filter,
                "filtered": content_text(sample.filtered_resps),
                "target": sample.target,
                **prefixed("doc", sample.doc if isinstance(sample.doc, dict) else None),
                **scores,
            }
        )
    if several_filters:
        notes["Each filter scores the same responses, so each is a condition."] = None
    scorers = [Scorer(name, is_rule=name in RULES) for name in metrics]
    return log_table(source.path, "lm-evaluation-harness", rows, scorers, list(notes))


def _model(source: Source, time: str) -> str:
    for sibling in sorted(source.path.parent.glob(f"*_{time}.json")):
        if name := replace(source, path=sibling).first.get("model_name"):
            return cell_text(name)
    return ""


def _in_order(numbered: Json) -> list[Any]:
    """By the number that ends each key, as in arg_0, since JSON's keys may have been reordered."""
    return [numbered[key] for key in sorted(numbered, key=lambda key: (len(key), key))]


def _texts(sample: Sample) -> tuple[str, str, str]:
    """The prompt, the response, and a note where the response is not simply the text that was generated."""
    given = sample.arguments
    requests = [*map(_in_order, _in_order(given))] if isinstance(given, dict) else given
    answers = [each[0] if each else "" for each in sample.resps]
    if not answers or len(answers) != len(requests) or not all(requests):
        return "", "", "Some rows have no text."
    if all(isinstance(answer, list) and answer for answer in answers):
        likelihoods = [score if (score := score_in(cell_text(each[0]))) is not None else -1e300 for each in answers]
        best = requests[likelihoods.index(max(likelihoods))]
        note = "The task generates no text: the response is the continuation with the highest log-likelihood."
        return content_text(best[0]), content_text(best[-1]), note
    repeated = "The task repeats each request: the response is the first." if len(sample.resps[0]) > 1 else ""
    return content_text(requests[0][0]), content_text(answers[0]), repeated


def _scores(sample: Sample, record: Json) -> Json:
    """A corpus metric, such as BLEU, logs a list and not a score. Older versions don't list the metrics."""
    names = sample.metrics
    if names is None:
        names = [name for name in record if name not in Sample.model_fields and not name.endswith("_hash")]
    scores: Json = {}
    for name in names:
        if isinstance(value := record.get(name), dict):
            scores |= prefixed(name, value)
        elif not isinstance(value, list):
            scores[score_column(name)] = value
    return {name: score_text(value) for name, value in scores.items()}
