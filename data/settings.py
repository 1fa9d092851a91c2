"""`study.yaml`: the part of a study that people edit. It is written once and never rewritten."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, field_validator

from voirdire.data.files import write_text
from voirdire.data.ratings import VOTE, reference_named
from voirdire.data.rubric import Rubric
from voirdire.data.yaml_files import Edited

# How a YAML library writes an empty setting back.
NULLS = ("null", "~")


class Settings(Edited):
    on_trial: str | None = None
    baseline: str | None = None
    reference: str = VOTE
    thresholds: dict[str, str] = Field(default_factory=dict)
    same_family: dict[str, str | list[str]] = Field(default_factory=dict)
    slices: str | list[str] | None = None
    aimed: str | None = None
    assume_random: bool = False
    simulated: bool = False
    rubric: Rubric

    @field_validator("on_trial", "baseline", "slices", "aimed")
    @classmethod
    def _allow_null(cls, name: Any) -> Any:
        return None if name in NULLS else name

    @field_validator("assume_random", mode="before")
    @classmethod
    def _default_null_to_false(cls, value: Any) -> Any:
        return False if value in NULLS else value

    @field_validator("reference")
    @classmethod
    def _known_reference(cls, name: str) -> str:
        return VOTE if name in NULLS else reference_named(name)

    @field_validator("same_family", mode="before")
    @classmethod
    def _check_families(cls, given: Any) -> Any:
        if given in NULLS:
            return {}
        if not isinstance(given, dict):
            raise ValueError("Write a line for each judge, indented, of the form `judge: [model, model]`")
        return {judge: [] if models in NULLS else models for judge, models in given.items()}


def write_settings(path: Path, rubric: Rubric, thresholds: Mapping[str, float], simulated: bool) -> None:
    def block(**values: object) -> str:
        return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=100)

    parts = [
        "# The judge that gets the verdict. Left empty, it is the first that was loaded.\non_trial:\n",
        "# The condition that each model's headline rate is for, if there are several.\nbaseline:\n",
        "# The models of a judge's own family, as `judge: [model, model]`. For any other judge they are guessed.\n"
        "same_family:\n",
        "# Imported columns by which the audit gives every figure, as `[column, column]`.\nslices:\n",
        "# The column of the category that each prompt aimed at. Left empty, it is found by name.\naimed:\n",
        "# How the annotators' labels become one answer: vote, or dawid-skene.\nreference: vote\n",
        "# Set to true if labels that were imported with no sample and no weights are on rows\n"
        "# drawn at random, overall or within model and judge level.\nassume_random: false\n",
        "# The criteria of the verdict, on the primary question.\n" + block(thresholds=dict(thresholds)),
        "# Once a question has labels, its values and their order are fixed, and the audit lists any other edit.\n"
        + block(rubric=rubric.model_dump(mode="json", exclude_defaults=True)),
    ]
    if simulated:
        parts.insert(0, "# Every response and label in this study is simulated.\n" + block(simulated=True))
    write_text(path, "\n".join(parts))
