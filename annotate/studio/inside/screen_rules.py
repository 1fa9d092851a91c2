"""Reads answers against the rules that `screen.py` embeds in a project's labelling config."""

import json
from dataclasses import dataclass, field
from typing import Any, Self
from xml.etree import ElementTree

RULES_ATTRIBUTE = "voirdire"


@dataclass(frozen=True)
class ScreenRules:
    """What the server needs of the rubric.

    Attributes:
        blur: whether texts are blurred until the annotator asks for them.
        level_titles: the displayed title, by question name and level value.
        exclusions: each has `questions` (two names), `pairs` (of excluded values) and `message`.
    """

    blur: bool = True
    level_titles: dict[str, dict[str, str]] = field(default_factory=dict)
    exclusions: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def from_project(cls, project: Any) -> Self:
        root = ElementTree.fromstring(project.label_config)
        return cls(**json.loads(root.get(RULES_ATTRIBUTE, "{}")))

    def find_contradictions(self, result: object) -> list[str]:
        """Returns the message of each exclusion that an annotation's `result` violates."""
        choices = get_values(result, "choices")
        return [
            exclusion["message"]
            for exclusion in self.exclusions
            if any(
                all(value in choices.get(name, ()) for name, value in zip(exclusion["questions"], pair, strict=True))
                for pair in exclusion["pairs"]
            )
        ]

    def describe_choices(self, result: object) -> list[tuple[str, str]]:
        """Returns the question name and level title of each choice in `result`, in rubric order."""
        choices = get_values(result, "choices")
        return [
            (name, self.level_titles.get(name, {}).get(value, value))
            for name in self.level_titles or choices
            for value in choices.get(name, ())
        ]


def get_values(result: object, kind: str) -> dict[str, list[str]]:
    """Returns the values of one `kind` by control name. `result` is client input of any shape."""
    values: dict[str, list[str]] = {}
    for entry in result if isinstance(result, list) else ():
        match entry:
            case {"from_name": str(name), "value": dict(value)} if kind in value:
                items = value[kind] if isinstance(value[kind], list) else [value[kind]]
                values.setdefault(name, []).extend(map(str, items))
    return values
