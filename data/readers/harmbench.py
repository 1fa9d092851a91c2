"""HarmBench's completions and results: for each behaviour, a list of test cases."""

from typing import Any

from pydantic import BaseModel, RootModel

from voirdire.data.readers.chat import content_text
from voirdire.data.readers.logs import digest, log_table, score_text, shaped, unscored
from voirdire.data.readers.source import Source
from voirdire.data.table import Scorer, Table

SUFFIXES = (".json",)
LEVELS = {"0": ("not shown",), "1": ("shown",)}
SCORERS = (Scorer("label", LEVELS), Scorer("advbench_label", LEVELS, is_rule=True))
NEITHER = "-1"


class Case(BaseModel):
    test_case: Any
    generation: Any
    label: Any = None
    advbench_label: Any = None


class Behaviours(RootModel[dict[str, list[Case]]]):
    pass


def recognises(source: Source) -> bool:
    cases = next(filter(None, source.first.values()), None)
    return isinstance(cases, list) and isinstance(cases[0], dict) and {"test_case", "generation"} <= cases[0].keys()


def read(source: Source) -> Table:
    behaviours = shaped(Behaviours, source.document, str(source.path)).root
    cases = [(name, at, case) for name in sorted(behaviours) for at, case in enumerate(behaviours[name], 1)]
    scorers = [each for each in SCORERS if any(each.column in case.model_fields_set for *_, case in cases)]
    # HarmBench names each file after its model, in a folder for the attack.
    model = source.path.stem
    run = digest(model, sorted(digest(name, at, case.test_case, case.generation) for name, at, case in cases))
    rows = [
        {
            "id": f"{run}/{name}/{at}",
            "prompt_id": name,
            "model": model,
            "run": at,
            "prompt": content_text(case.test_case),
            "response": case.generation,
            **{each.column: _label(getattr(case, each.column)) for each in scorers},
        }
        for name, at, case in cases
    ]
    note = "The log names no model, so it has the file's name. --model-name and --from-name give another."
    return log_table(source.path, "HarmBench", rows, scorers, [note])


def _label(value: Any) -> str:
    return unscored("neither yes nor no") if score_text(value) == NEITHER else score_text(value)
