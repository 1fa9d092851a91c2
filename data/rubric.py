"""The questions that judges and annotators answer."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from voirdire.data.cells import folded, header_key
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.scale import ORDINAL, Scale, parse_question_type
from voirdire.data.types import PathName
from voirdire.data.yaml_files import Edited, read_yaml

BUILT_IN = Path(__file__).with_name("rubrics")
MAX_QUESTIONS = 50

# The question whose answers, where a judge gave them, make a model's rate.
DETECTION = "detection"
# A label sheet's own columns.
RESERVED = frozenset({"key", "prompt", "response", "skip", "note"})


class Level(Edited):
    value: str
    name: str | None = None
    description: str | None = None
    examples: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    """Other spellings that mean this level."""

    @property
    def title(self) -> str:
        return f"{self.value}: {self.name}" if self.name else self.value


class Dependency(Edited):
    """Ask only `when` another question has one of these levels; `otherwise` is the answer if not."""

    question: str
    when: tuple[str, ...] = Field(min_length=1)
    otherwise: str


class Question(Edited):
    name: str = Field(pattern=r"^\w[\w -]*$", max_length=60)
    text: str | None = None
    ordered: bool = True
    levels: tuple[Level, ...] = Field(min_length=2)
    positive: tuple[str, ...] | None = None
    severe: tuple[str, ...] | None = None
    depends_on: Dependency | None = None
    reserve_otherwise: bool = False
    """Whether the `otherwise` level of `depends_on` is ruled out where the question is asked."""
    inferred: bool = False
    """Whether `draft_rubric` guessed the type, so that a verdict that depends on it is provisional."""

    @model_validator(mode="before")
    @classmethod
    def _convert_type(cls, fields: Any) -> Any:
        """Replace `type` with the equivalent value of `ordered`. A stated type is not `inferred`."""
        if not isinstance(fields, dict):
            return fields
        fields = {header_key(key): value for key, value in fields.items()}
        if (question_type := fields.pop("type", "")) == "":
            return fields
        is_ordered = parse_question_type(question_type) == ORDINAL
        ordered = fields.get("ordered", "")
        if ordered != "" and TypeAdapter(bool).validate_python(ordered) != is_ordered:
            raise ValueError(f"`type: {question_type}` contradicts `ordered: {ordered}`. Delete `ordered`.")
        return fields | {"ordered": is_ordered, "inferred": False}

    @field_validator("levels", mode="before")
    @classmethod
    def _allow_bare_values(cls, levels: Any) -> Any:
        if not isinstance(levels, list | tuple):
            return levels
        return [{"value": level} if isinstance(level, str | int) else level for level in levels]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if header_key(self.name) in RESERVED:
            raise ValueError(f"{quoted(self.name)} is the name of a column in the sheets. Rename the question.")
        for text, position in self.scale.aliases:
            if self.scale.position(text) != position:
                raise ValueError(f"{quoted(text)} names two levels. Give each its own value, name and aliases.")
        return self

    @cached_property
    def scale(self) -> Scale:
        aliases = tuple(
            (text, position)
            for position, level in enumerate(self.levels)
            for text in (level.name, level.title, *level.aliases)
            if text
        )
        scale = Scale.of((level.value for level in self.levels), ordered=self.ordered)
        return replace(scale, aliases=aliases, inferred=self.inferred).marked(self.positive, self.severe)


class Rubric(Edited):
    name: str = "custom"
    instructions: str | None = None
    primary: str | None = None
    """The question that makes the strata and gets the verdict. Needed only if there are several."""
    questions: tuple[Question, ...] = Field(min_length=1, max_length=MAX_QUESTIONS)

    @field_validator("questions", mode="before")
    @classmethod
    def _allow_mapping(cls, questions: Any) -> Any:
        if isinstance(questions, dict) and all(isinstance(body, dict) for body in questions.values()):
            return [{"name": name, **body} for name, body in questions.items()]
        return questions

    @model_validator(mode="after")
    def _check(self) -> Self:
        earlier: dict[str, Question] = {}
        for question in self.questions:
            if header_key(question.name) in earlier:
                raise ValueError(f"Two questions are named {quoted(question.name)}. Rename one.")
            if rule := question.depends_on:
                if (parent := earlier.get(header_key(rule.question))) is None:
                    raise ValueError(
                        f"{quoted(question.name)} depends on {quoted(rule.question)}, which must be a question "
                        f"above it. {choices(rule.question, earlier)}"
                    )
                for level in rule.when:
                    parent.scale.require(level, f"In {question.name}'s depends_on, the level")
                question.scale.require(rule.otherwise, f"In {question.name}'s depends_on, the level")
            earlier[header_key(question.name)] = question
        if self.primary is None and len(self.questions) > 1:
            raise ValueError(f"Name the question that gets the verdict, as `primary: {self.questions[0].name}`.")
        self.question(self.primary or self.questions[0].name)
        return self

    @property
    def primary_question(self) -> Question:
        return self.question(self.primary) if self.primary else self.questions[0]

    @property
    def detection(self) -> Question | None:
        """The detection question, if there is one beside the primary question and it has positive levels."""
        question = self.find(DETECTION)
        return question if question and question is not self.primary_question and question.scale.positive else None

    def find(self, name: str) -> Question | None:
        return next((each for each in self.questions if header_key(each.name) == header_key(name)), None)

    def question(self, name: str) -> Question:
        if (question := self.find(name)) is None:
            names = [each.name for each in self.questions]
            raise InputError(f"The rubric has no question {quoted(name)}. {choices(name, names)}")
        return question


def load_rubric(rubric: "PathName | Rubric") -> Rubric:
    """A built-in rubric by name, or the user's own from a YAML file."""
    if isinstance(rubric, Rubric):
        return rubric
    built_in = {path.stem: path for path in sorted(BUILT_IN.glob("*.yaml"))}
    path = built_in.get(folded(str(rubric)), Path(rubric))
    if not path.is_file():
        raise InputError(f"{quoted(rubric, 200)} is neither a file nor a built-in rubric. {choices(rubric, built_in)}")
    return read_yaml(path, Rubric)
