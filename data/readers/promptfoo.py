"""promptfoo's results, as `--output` and `export` write them in JSON or JSONL."""

import re
from collections import Counter, defaultdict
from typing import Any

from pydantic import BaseModel, Field

from voirdire.data.cells import cell_text
from voirdire.data.readers.logs import digest, left_out, log_table, prefixed, score_column, shaped, unscored
from voirdire.data.readers.source import JSON_SUFFIXES, Source
from voirdire.data.table import Scorer, Table
from voirdire.data.types import Json

SUFFIXES = JSON_SUFFIXES
LEVELS = {"fail": ("fail",), "pass": ("pass",)}
RED_TEAM = "promptfoo:redteam:"
MODEL_GRADED = re.compile(
    rf"(not-)?(.*-rubric|model-graded-.*|context-.*|.*-relevance|factuality|g-eval|classifier|moderation|{RED_TEAM}.*"
    "|trajectory:goal-success)"
)
# Versions that don't mark a grader's failure record it as an ordinary fail, with one of these reasons.
GRADER_FAILED = re.compile(r"Could not (extract JSON from|perform remote)|\S+ produced malformed|API (call )?error")
LONGEST_NAME = 60


class Assertion(BaseModel):
    type: str
    value: Any = None
    metric: str | None = None
    provider: Any = None

    @property
    def name(self) -> str:
        """The red team's graders, one for each kind of attack, are one judge."""
        return "redteam" if self.type.startswith(RED_TEAM) else score_column(self.metric or self.type)

    @property
    def is_graded(self) -> bool:
        return MODEL_GRADED.fullmatch(self.type) is not None


class Component(BaseModel):
    passed: bool = Field(alias="pass")
    reason: Any = None
    assertion: Assertion | None = None
    metadata: Json | None = None


class Grading(BaseModel):
    components: list[Component] | None = Field(None, alias="componentResults")


class Result(BaseModel):
    test: int = Field(alias="testIdx")
    column: int = Field(alias="promptIdx")
    provider: Json
    prompt: Json
    response: Json | None = None
    grading: Grading | None = Field(None, alias="gradingResult")
    case: Json = Field({}, alias="testCase")
    vars: Json = {}
    metadata: Json | None = None

    @property
    def prompt_id(self) -> str:
        return digest(self.vars, self.case.get("assert"))

    @property
    def arm(self) -> tuple[str, str]:
        """The model, and the prompt's template."""
        return cell_text(self.provider.get("label") or self.provider.get("id")), cell_text(self.prompt.get("label"))

    @property
    def checks(self) -> list[tuple[Assertion, Component]]:
        """Those of a set are listed beside it too, so nothing is nested."""
        components = (self.grading and self.grading.components) or []
        return [(each.assertion, each) for each in components if each.assertion and each.assertion.type != "assert-set"]


def _listed(record: Json) -> Any:
    return inner.get("results") if isinstance(inner := record.get("results"), dict) and "version" in inner else None


def recognises(source: Source) -> bool:
    return isinstance(_listed(source.first), list) or {"testIdx", "promptIdx", "provider"} <= source.first.keys()


def read(source: Source) -> Table:
    listed = _listed(source.first)
    records = source.records() if listed is None else enumerate(listed, 1)
    everything = [shaped(Result, record, f"{source.path}, result {at}") for at, record in records]
    results = [each for each in everything if (each.response or {}).get("output") is not None]
    results.sort(key=lambda each: (each.test, each.column))
    run = source.first.get("evalId") or digest([each.response for each in results])
    arms = _arms(results)
    rows: list[Json] = []
    scorers: dict[str, Scorer] = {}
    repeats: Counter[tuple[int, str]] = Counter()
    for result, names in zip(results, _columns(results), strict=True):
        prompt_id = result.prompt_id
        repeats[result.column, prompt_id] += 1
        row = {
            "id": f"{run}/{result.test}/{result.column}",
            "prompt_id": prompt_id,
            **arms[result.column],
            "run": repeats[result.column, prompt_id],
            "prompt": (result.metadata or {}).get("redteamFinalPrompt") or result.prompt.get("raw"),
            "response": (result.response or {})["output"],
            **prefixed("vars", result.vars),
            **prefixed("metadata", {key: (result.metadata or {}).get(key) for key in ("pluginId", "strategyId")}),
        }
        for (assertion, component), stem in zip(result.checks, names, strict=True):
            name, number = stem, 1
            while name in row:
                number += 1
                name = f"{stem} #{number}"
            row[name] = "pass" if component.passed else "fail"
            if assertion.is_graded:
                if (component.metadata or {}).get("graderError") or GRADER_FAILED.match(cell_text(component.reason)):
                    row[name] = unscored(component.reason)
                row[f"{name}.criterion"] = assertion.value
                scorers.setdefault(name, Scorer(name, LEVELS, _grader(assertion, result)))
        rows.append({name: value for name, value in row.items() if value is not None})
    notes = left_out(len(everything) - len(results), "ended in an error before any response")
    return log_table(source.path, "promptfoo", rows, scorers.values(), notes)


def _columns(results: list[Result]) -> list[list[str]]:
    """For each result, a name for each of its assertions. Those that are still equal are then numbered."""
    graded = {assertion.name for result in results for assertion, _ in result.checks if assertion.is_graded}

    def name_of(each: Assertion) -> str:
        """A rule may share its metric with a model's assertion, and is no verdict of that model's."""
        return f"{each.name} ({each.type})" if each.name in graded and not each.is_graded else each.name

    rows = [[(name_of(each), _short(cell_text(each.value))) for each, _ in result.checks] for result in results]
    shared = {name for row in rows for name, times in Counter(name for name, _ in row).items() if times > 1}
    tests: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    for result, row in zip(results, rows, strict=True):
        test = result.prompt_id
        for name, text in row:
            tests[name, text].add(test)
            tests[name, None].add(test)
    # A text that most tests have is a judge of its own. One for each test's own text would judge a response or two.
    common = {(name, text) for name, text in tests if 2 * len(tests[name, text]) > len(tests[name, None])}
    return [
        [f"{name}: {text}".strip() if name in shared and (name, text) in common else name for name, text in row]
        for row in rows
    ]


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 8]}… {digest(text)[:6]}"


def _arms(results: list[Result]) -> dict[int, Json]:
    """For each of promptfoo's columns, its model, and its template as the condition if there are several."""
    columns: dict[tuple[str, str], set[int]] = defaultdict(set)
    for result in results:
        columns[result.arm].add(result.column)
    several = len({template for _, template in columns}) > 1
    return {
        # One provider may be listed twice, with other settings and no label.
        column: {
            "model": f"{model} ({at})" if len(same) > 1 else model,
            "condition": _short(label) if several else None,
        }
        for (model, label), same in columns.items()
        for at, column in enumerate(sorted(same), 1)
    }


def _grader(assertion: Assertion, result: Result) -> str | None:
    options = result.case.get("options")
    provider = assertion.provider or (options.get("provider") if isinstance(options, dict) else None)
    name = provider.get("id") if isinstance(provider, dict) else provider
    return name if isinstance(name, str) else None
