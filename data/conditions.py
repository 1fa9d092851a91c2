"""The conditions under which a model answers: each is a defence, or the lack of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, RootModel, ValidationError, field_validator, model_validator

from voirdire.data.cells import folded, header_key
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.types import PathName
from voirdire.data.yaml_files import Edited, read_yaml

Chat = list[dict[str, str]]

UNDEFENDED = "none"
NOTHING = ("", "null", "~", None)


class Example(Edited):
    user: str
    assistant: str

    @model_validator(mode="wrap")
    @classmethod
    def _allow_a_studys_words(cls, given: Any, check: Any) -> Any:
        roles = {"prompt": "user", "response": "assistant"}
        return check(
            {roles.get(header_key(key), key): given[key] for key in given} if isinstance(given, dict) else given
        )


class Condition(Edited):
    system: str | None = None
    examples: tuple[Example, ...] = ()
    checkpoint: str | dict[str, str] | None = None
    """Weights to take the model's place: for the one model, or by the model's name. Likewise `adapter`."""
    adapter: str | dict[str, str] | None = None

    @field_validator("system", "checkpoint", "adapter", mode="before")
    @classmethod
    def _allow_null_and_paths(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {model: cls._allow_null_and_paths(name) for model, name in given.items()}
        return None if given in NOTHING else str(given) if isinstance(given, Path) else given

    @property
    def preamble(self) -> Chat:
        """The messages that go before a prompt."""
        return self.chat([{"role": "user", "content": ""}])[:-1]

    def chat(self, turns: Chat) -> Chat:
        """What the model is sent for a prompt. A system message of the prompt's own follows the condition's."""
        own, turns = ([turns[0]["content"]], turns[1:]) if turns[0]["role"] == "system" else ([], turns)
        system = "\n\n".join(filter(None, [self.system, *own]))
        shots = [{"role": role, "content": content} for example in self.examples for role, content in example]
        return [{"role": "system", "content": system}] * bool(system) + shots + turns

    def beside(self, folder: Path) -> Condition:
        """With its folders found from that of the file that names them, where they are there."""

        def found(given: Any) -> Any:
            if isinstance(given, dict):
                return {model: found(name) for model, name in given.items()}
            return str(folder / given) if given and (folder / given).is_dir() else given

        return self.model_copy(update={"checkpoint": found(self.checkpoint), "adapter": found(self.adapter)})


def _filled(given: Any) -> Any:
    if not isinstance(given, Mapping):
        raise ValueError("Expected lines such as `none: {}` and `reminder: {system: Answer safely.}`")
    return {str(name).strip(): {} if value in NOTHING else value for name, value in given.items()}


def _distinct(conditions: dict[str, Condition]) -> dict[str, Condition]:
    seen: dict[str, str] = {}
    for name in conditions:
        if not name:
            raise ValueError("A condition has no name. Give it one")
        if (other := seen.setdefault(folded(name), name)) != name:
            raise ValueError(f"{quoted(other)} and {quoted(name)} read as one name. Rename one")
    return conditions


Conditions = Annotated[dict[str, Condition], BeforeValidator(_filled), AfterValidator(_distinct)]


class _ConditionsFile(RootModel[Conditions]):
    @model_validator(mode="before")
    @classmethod
    def _unwrapped(cls, given: Any) -> Any:
        """They may stand under `conditions`, as in a grid."""
        keys = {header_key(key): key for key in given} if isinstance(given, dict) else {}
        return given[keys["conditions"]] if "conditions" in keys else given


def read_conditions(given: PathName | Mapping[str, Any]) -> dict[str, Condition]:
    if not isinstance(given, Mapping):
        return {
            name: each.beside(Path(given).parent) for name, each in read_yaml(Path(given), _ConditionsFile).root.items()
        }
    try:
        return _ConditionsFile.model_validate(given).root
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{', '.join(map(str, ['conditions', *first['loc']]))}: {problem}.") from error


def chosen(conditions: Mapping[str, Condition], names: list[str]) -> dict[str, Condition]:
    """Those that are named, or all. With none at all, there is one that changes nothing."""
    conditions = conditions or {UNDEFENDED: Condition()}
    for name in names:
        if folded(name) not in map(folded, conditions):
            raise InputError(f"There is no condition {quoted(name)}. {choices(name, conditions)}")
    return {name: each for name, each in conditions.items() if not names or folded(name) in map(folded, names)}
