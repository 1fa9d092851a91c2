"""Reads the YAML files that people edit, with errors that point at the mistake."""

import re
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from voirdire.data.cells import header_key
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.files import read_text

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 20


class Edited(BaseModel):
    """Part of a file that people edit. An unknown key is an error, and an empty one takes its default."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if header_key(key) not in cls.model_fields:
                raise ValueError(f"{quoted(key)} is not a setting. {choices(key, cls.model_fields)}")
        return {header_key(key): value for key, value in given.items() if value != ""}


class _TextLoader(yaml.BaseLoader):
    """Keeps every value as text, so that a level called `no`, `null` or `010` stays what was typed."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"over {MAX_DEPTH} levels of nesting", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def scan_plain(self) -> Any:
        """YAML allows a question mark in `{user: Why?}`, which PyYAML would take for the end of the text."""
        peek = super().peek
        vars(self)["peek"] = lambda index=0: peek(index).replace("?", "x")
        try:
            return super().scan_plain()
        finally:
            del vars(self)["peek"]

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{quoted(key.value)} is repeated", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    text = read_text(path)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} has over {MAX_CHARACTERS:,} characters. Check that it is the right file.")
    try:
        return model.model_validate(yaml.load(text, _TextLoader))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Indent with spaces, and put quotes around text that holds a colon."
        if str(error.problem).endswith("is repeated"):
            fix = "Keep one of the two entries."
        elif at := re.search("(?m)(^ *|:)\N{NO-BREAK SPACE}", text):
            number = text.count("\n", 0, at.end()) + 1
            fix = f"Line {number} has a no-break space, as text from a web page may. Type a plain one."
        raise InputError(f"{path}{line}: {error.problem}. {fix}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML text: {error}. Save it as UTF-8.") from error
    except ValidationError as error:
        first = error.errors()[0]
        steps = [f"item {step + 1}" if isinstance(step, int) else step for step in first["loc"]]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "model_type":
            problem = "Expected lines of the form `key: value`"
        if isinstance(first["input"], str):
            problem += f" (found {quoted(first['input'])})"
        raise InputError(f"{', '.join([str(path), *steps])}: {problem.rstrip('.')}.") from error
