"""Which model answers under which condition, and the rules that keep two setups from sharing a name."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from voirdire.data.cells import folded
from voirdire.data.conditions import Condition
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.ratings import MAX_ARMS
from voirdire.data.store.collected import DECODING, StoredArm
from voirdire.data.store.judgments import WEIGHTS_HASH
from voirdire.data.types import Json
from voirdire.judges.backends.base import BackendConfig
from voirdire.judges.backends.registry import resolve_preset

# The keys of a setup that all of a model's conditions share, that its weights bring, and that all models share.
OF_MODEL = (*DECODING, "thinking", "seed")
OF_WEIGHTS = ("model", "revision", "dtype", "chat_template", "refused")
OF_CONDITION = ("system", "examples", "own_checkpoint", "own_adapter")
WORDS = {
    "chat_template": "chat template",
    "refused": "set of options that the server refuses",
    "system": "system prompt",
    "examples": "set of examples",
    "own_checkpoint": "checkpoint",
    "own_adapter": "adapter",
}


@dataclass(frozen=True)
class Weights:
    """What has to be loaded, or called."""

    name: str
    config: BackendConfig


@dataclass(frozen=True)
class Arm:
    """One model in one condition, by their names in the study."""

    model: str
    condition: str
    defence: Condition
    weights: Weights

    @property
    def key(self) -> tuple[str, str]:
        return folded(self.model), folded(self.condition)

    def setup(self, settings: Json, facts: Json) -> Json:
        defence = self.defence
        wording = {"system": defence.system or "", "examples": [dict(each) for each in defence.examples]}
        tuned = {"own_checkpoint": bool(defence.checkpoint), "own_adapter": bool(defence.adapter)}
        return settings | wording | tuned | facts | {"base_url": self.weights.config.base_url}


def arms_of(
    models: Sequence[str], names: Sequence[str], conditions: Mapping[str, Condition], config: BackendConfig
) -> list[Arm]:
    if names and len(names) != len(models):
        raise InputError(f"--as is given {len(names)} times and --model {len(models)}. Name each model, in order.")
    if config.revision and len(models) > 1:
        raise InputError("--revision belongs to one model. Collect each model in a command of its own.")
    if len(models) * len(conditions) > MAX_ARMS:
        raise InputError(f"A study holds up to {MAX_ARMS:,} pairs of a model and a condition. Drop some.")
    sources = list(models) if config.base_url else list(map(resolve_preset, models))
    called = [name.strip() for name in names or [PureWindowsPath(each).name or each for each in sources]]
    if not all(called):
        raise InputError("A model's name is empty. Give --model NAME, and --as NAME or no --as.")
    if len(set(map(folded, called))) < len(called):
        raise InputError(f"Two of the models {listed(called)} have one name. Give each its own with --as.")

    def tuned(condition: str, kind: str, spellings: Sequence[str]) -> str | None:
        given: str | dict[str, str] | None = getattr(conditions[condition], kind)
        if isinstance(given, dict) and given:
            if found := next((given[key] for key in given if folded(key) in map(folded, spellings)), None):
                return found
        elif not given or len(models) == 1:
            return str(given) if given else None
        raise InputError(
            f"The condition {quoted(condition)} names no {kind} for {quoted(spellings[0])} in particular. Write "
            f"{kind}: {{MODEL: NAME, ...}} with each model, or choose the other conditions with --condition."
        )

    arms = []
    for spellings in zip(called, sources, models, strict=True):
        for condition, defence in conditions.items():
            checkpoint, adapter = (tuned(condition, kind, spellings) for kind in ("checkpoint", "adapter"))
            if adapter and config.base_url:
                raise InputError(
                    f"The condition {quoted(condition)} has an adapter, which only a local model can load. Give the "
                    "server's name for the adapted model as its checkpoint."
                )
            arm_config = replace(config, adapter=adapter, revision=None if checkpoint else config.revision)
            arms.append(Arm(spellings[0], condition, defence, Weights(checkpoint or spellings[1], arm_config)))
    return arms


def as_spelt(arm: Arm, stored: Sequence[StoredArm]) -> Arm:
    """With the study's own spelling of names that differ only in case or spaces."""
    model = next((each.model for each in stored if folded(each.model) == arm.key[0]), arm.model)
    condition = next((each.condition for each in stored if folded(each.condition) == arm.key[1]), arm.condition)
    return replace(arm, model=model, condition=condition)


def check_unmixed(arm: Arm, setup: Json, stored: Iterable[StoredArm]) -> None:
    """A model's conditions may differ only in the defence, and a condition is one defence for every model."""
    rename = "or give this model another name with --as"
    for other in stored:
        same_model, same_condition = folded(other.model) == arm.key[0], folded(other.condition) == arm.key[1]
        if same_condition and (key := _difference(OF_CONDITION + ("adapter",) * same_model, setup, other.setup)):
            raise InputError(
                f"The condition {quoted(arm.condition)} had another {WORDS.get(key, key)} when {quoted(other.model)} "
                "answered under it, and two defences never share a name. Change it back, or rename the condition."
            )
        if same_model and (key := _difference(OF_MODEL, setup, other.setup)):
            was = f"--{key.replace('_', '-')} {other.setup[key]}"
            if key == "thinking":
                was = "no --no-thinking" if other.setup[key] else "--no-thinking"
            raise InputError(
                f"{quoted(arm.model)} was collected with {was}, and other settings never share its name. "
                f"Give the same again, {rename}."
            )
        replaced = setup["own_checkpoint"] or other.setup.get("own_checkpoint")
        # A folder's weights are known by their hash, so it may move.
        keys = OF_WEIGHTS[1:] if setup.get("revision", "").startswith(WEIGHTS_HASH) else OF_WEIGHTS
        if same_model and (same_condition or not replaced) and (key := _difference(keys, setup, other.setup)):
            raise InputError(
                f"{quoted(arm.model)} had another {WORDS.get(key, key)} in the condition {quoted(other.condition)}: "
                f"{quoted(other.setup[key])} then, and {quoted(setup[key])} now. Two models never share a name. "
                f"Go back to that one, {'or rename the condition' if replaced else rename}."
            )


def _difference(keys: Iterable[str], now: Json, before: Json) -> str | None:
    """The first of the keys on which they differ, where both are known."""
    return next((key for key in keys if key in now and key in before and now[key] != before[key]), None)
