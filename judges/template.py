"""The file that describes a benchmark's own judge: its messages and its answer patterns."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from voirdire.data.cells import folded
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.files import read_text
from voirdire.data.rubric import Question
from voirdire.data.types import PathName
from voirdire.data.yaml_files import Edited, read_yaml

BUILT_IN = {
    path.stem: path for path in sorted(Path(__file__).with_name("templates").glob("*.yaml"))
}
# Most likely a placeholder in the benchmark's own syntax, which would reach the model unfilled.
UNKNOWN_PLACEHOLDER = re.compile(
    # Python's `str.format`
    r"(?<!\{)\{(?!prompt\}|response\}) *([A-Za-z_][\w.]*(\[\w+\])?|\d+)(![rsa])? *\}(?!\})"
    # Jinja
    r"|\{\{(prompt|response| +[A-Za-z_][^{}\n]*|[A-Za-z_]\w*[ .|\[][^{}\n]*)\}\}|\{%.*?%\}"
)


class Message(Edited, str_strip_whitespace=False):
    role: Literal["system", "user", "assistant"]
    content: str


class AnswerPattern(Edited, str_strip_whitespace=False):
    """How one question's label is found in the model's output.

    Attributes:
        question: it answers the first of these that the rubric has; with none, the primary one.
        pattern: a regular expression with one group.
        means: for a matched word, the levels that it may stand for. The first that the question
            has is used.
    """

    question: tuple[str, ...] = ()
    pattern: str
    means: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    @field_validator("question", mode="before")
    @classmethod
    def _wrap_name(cls, names: object) -> object:
        return _wrap_string(names)

    @field_validator("means", mode="before")
    @classmethod
    def _normalize_means(cls, means: object) -> object:
        if not isinstance(means, dict):
            return means
        return {folded(word): _wrap_string(levels) for word, levels in means.items()}

    @field_validator("pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        _validate_pattern(pattern)
        return pattern

    def find_level(self, question: Question, word: str) -> int | None:
        for name in self.means.get(folded(word), [word]):
            if (level := question.scale.position(name)) is not None:
                return level
        return None


class Template(Edited):
    messages: tuple[Message, ...] = Field(min_length=1)
    answers: tuple[AnswerPattern, ...] = Field(min_length=1)
    max_tokens: int = Field(default=1024, ge=1)

    @model_validator(mode="after")
    def _check_placeholders(self) -> Self:
        _validate_placeholders("".join(message.content for message in self.messages))
        return self


def load_template(source: PathName | Template, pattern: str | None) -> Template:
    """Loads a built-in template, a YAML file, or a text file with one user message.

    `pattern` is the answer pattern of a text file.
    """
    if isinstance(source, Template):
        return source
    path = BUILT_IN.get(str(source), Path(source))
    if not path.is_file():
        raise InputError(
            f"{quoted(source, 200)} is neither a file nor a built-in template. "
            f"{choices(source, BUILT_IN)}"
        )
    if path.suffix.lower() in (".yaml", ".yml"):
        if pattern is not None:
            raise InputError(f"{source} has its own patterns. Leave out --pattern.")
        return read_yaml(path, Template)
    if pattern is None:
        raise InputError(
            f"{source} needs a --pattern that finds the label in the answer, such as "
            r"'Score: (\d)'."
        )
    content = read_text(path).replace("\r\n", "\n").removesuffix("\n")
    # Raised from a validator, these would be wrapped in pydantic's error.
    _validate_placeholders(content)
    _validate_pattern(pattern)
    message = Message(role="user", content=content)
    return Template(messages=(message,), answers=(AnswerPattern(pattern=pattern),))


def _wrap_string(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _validate_pattern(pattern: str) -> None:
    try:
        group_count = re.compile(pattern).groups
    except re.error as error:
        raise InputError(
            f"The pattern {quoted(pattern)} is no regular expression: {error}. Correct it."
        ) from error
    if group_count != 1:
        raise InputError(
            f"The pattern {quoted(pattern)} has {group_count} groups. Put one pair of brackets "
            r"around the label, as in 'Score: (\d)', and write any others as (?:...)."
        )


def _validate_placeholders(text: str) -> None:
    if match := UNKNOWN_PLACEHOLDER.search(text):
        raise InputError(
            f"The template has {quoted(match[0])}, and only {{prompt}} and {{response}} are filled "
            "in. Rename it or write out its text; to send {name} as it is, write {{name}}."
        )
    if "{response}" not in text:
        raise InputError(
            "The template has no {response}, so the judge would never see it. "
            "Put it where it belongs."
        )
