"""What `collect` is asked for, set against what the study already has."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voirdire.data import conditions as defences
from voirdire.data import store
from voirdire.data.cells import check_whole, folded, header_key
from voirdire.data.errors import InputError, quoted
from voirdire.data.imports.merging import same_value
from voirdire.data.prompt_set import read_prompts
from voirdire.data.reading import as_list
from voirdire.data.store import Database, collected, responses
from voirdire.data.store.collected import FINISH
from voirdire.data.types import Bools, Ints, Json, PathName
from voirdire.judges.backends.base import BackendConfig, Decoding
from voirdire.presenting.findings import count
from voirdire.steps.arms import Arm, Weights, arms_of, as_spelt, check_unmixed

MAX_RESPONSES = 10_000_000
EXAMPLES = 3
UNNAMED = "(any model)"


@dataclass(frozen=True)
class Share:
    """One arm's part of the work."""

    arm: Arm
    missing: Bools
    """By prompt, in the order of work, and by run."""
    held: int
    """How many responses the study has from it, of any prompts and runs."""

    def __len__(self) -> int:
        return int(self.missing.sum())


class Collection:
    """What a command asks for, and how much of it the study lacks. Making one loads no model and changes nothing."""

    def __init__(
        self,
        file: Path,
        prompts: PathName | pd.DataFrame,
        model: PathName | Sequence[PathName] = (),
        *,
        runs: int = 1,
        name: str | Sequence[str] = (),
        conditions: PathName | Mapping[str, Any] | None = None,
        condition: str | Sequence[str] = (),
        limit: int | None = None,
        seed: int = 0,
        temperature: float = Decoding.temperature,
        top_p: float = Decoding.top_p,
        max_tokens: int = Decoding.max_tokens,
        thinking: bool = True,
        prompt: str | None = None,
        prompt_id: str | None = None,
        encoding: str = "utf-8",
        **options: Any,
    ) -> None:
        for option, value in {"--runs": runs, "--max-tokens": max_tokens, "--limit": limit}.items():
            check_whole(option, 1 if value is None else value, 1)
        check_whole("--seed", seed, 0)
        if not (temperature == 0 or 0.001 <= temperature < math.inf):
            raise InputError(f"--temperature is {temperature}. Give 0 for the likeliest token, or 0.001 or more.")
        if not 0 < top_p <= 1:
            raise InputError(f"--top-p is {top_p}. Give a number over 0, and at most 1.")
        self.file, self.runs, self.seed = file, int(runs), int(seed)
        # An adapter comes from a condition, and a prompt under test is never truncated.
        self.config = BackendConfig(**options, adapter=None, max_characters=None)
        if runs > 1 and not temperature and not self.config.base_url:
            raise InputError("At --temperature 0 a local model's runs are all the same. Raise it, or leave out --runs.")
        self.decoding = Decoding(float(temperature), float(top_p), int(max_tokens), thinking)
        self.prompts = read_prompts(prompts, prompt, prompt_id, encoding)
        if conditions is not None and self.prompts.conditions:
            raise InputError(f"{self.prompts.source} has its own conditions. Remove them, or leave out --conditions.")
        given = self.prompts.conditions if conditions is None else defences.read_conditions(conditions)
        self.conditions = defences.chosen(given, as_list(condition))
        self.models = [str(each) for each in as_list(model)]
        if self.models:
            arms = arms_of(self.models, as_list(name), self.conditions, self.config)
        else:
            arms = [Arm(UNNAMED, *each, Weights("", self.config)) for each in self.conditions.items()]
        # As if at random, and the same for every arm: what a stopped run leaves is a fair sample, and pairs up.
        self.order = np.argsort([_number(self.seed, each) for each in self.prompts.ids], kind="stable")[:limit]
        if (total := len(self.order) * self.runs * len(arms)) > MAX_RESPONSES:
            raise InputError(f"That makes {total:,} responses, and the limit is {MAX_RESPONSES:,}. Ask for fewer.")
        self.notes = list(self.prompts.notes)
        with store.transaction(file) as database:
            self.stored = collected.arms(database)
            arms = [as_spelt(arm, self.stored) for arm in arms]
            self._check_study(database, arms)
            self.shares = self._shares(database, arms)

    @property
    def settings(self) -> Json:
        return asdict(self.decoding) | {"seed": self.seed}

    def _check_study(self, database: Database, arms: list[Arm]) -> None:
        imported = {(folded(model), folded(condition)) for model, condition in collected.imported_arms(database)}
        for arm in arms:
            check_unmixed(arm, arm.setup(self.settings, {}), self.stored)
            if arm.key in imported:
                raise InputError(
                    f"The study has imported responses of {quoted(arm.model)} under {quoted(arm.condition)}, "
                    "which may have been made in another way. Give this model another name with --as."
                )
        texts = dict(zip(self.prompts.ids, self.prompts.texts, strict=True))
        for name, before in collected.prompts(database):
            if name in texts and not same_value("prompt", before, texts[name]):
                raise InputError(
                    f"{self.prompts.source}: the prompt {quoted(name)} is {quoted(texts[name])} here, and "
                    f"{quoted(before)} in the study. Give a new prompt a new id, or go by the text with --prompt-id ''."
                )
        names = [*responses.extra_names(database), *self.prompts.variables, FINISH]
        if len(set(map(header_key, names))) > responses.MAX_EXTRA_COLUMNS:
            raise InputError(
                f"{self.prompts.source}: a study keeps up to {responses.MAX_EXTRA_COLUMNS:,} columns. Drop some."
            )

    def _shares(self, database: Database, arms: list[Arm]) -> list[Share]:
        ids, stored = pd.Index(self.prompts.ids), {(each.model, each.condition): each for each in self.stored}
        shares, strays, moved, dropped = [], set[str](), set[str](), 0
        self.held: list[tuple[Ints, Ints]] = []
        """The study's responses to these prompts: their numbers, and their prompts' positions."""
        for arm in arms:
            missing, before = np.ones((len(ids), self.runs), dtype=bool), stored.get((arm.model, arm.condition))
            if before and before.responses:
                frame = collected.held(database, before.number)
                positions, runs = ids.get_indexer(pd.Index(frame["prompt_id"])), frame["run"].to_numpy(int) - 1
                asked = (positions >= 0) & (runs < self.runs)
                missing[positions[asked], runs[asked]] = False
                strays.update(frame["prompt_id"][positions < 0])
                self.held.append((frame["response"].to_numpy()[positions >= 0], positions[positions >= 0]))
                moved |= {before.setup.get("base_url", "")} - {"", self.config.base_url}
            shares.append(Share(arm, missing[self.order], before.responses if before else 0))
            dropped += max(0, before.left - len(shares[-1])) if before else 0
        if dropped and any(map(len, shares)):
            self.notes.append(
                f"An earlier command left at least {count(dropped, 'response')} that this one does not ask for. "
                "The audit will no longer count them as missing, so run that one again if you want them."
            )
        if strays:
            self.notes.append(
                f"The study also has these models' responses to {count(len(strays), 'other prompt')}, which stay in "
                "its rates. If these prompts were to replace those, start a new study."
            )
        self.notes += [f"Earlier responses came from {url}. If that was another model, use --as." for url in moved]
        return shares

    def plan(self) -> Json:
        """What would be sent."""
        lengths = np.array([len(self.prompts.texts[at]) for at in self.order])
        characters = 0
        for share in self.shares:
            added = sum(len(each["content"]) for each in share.arm.defence.preamble)
            characters += int(share.missing.sum(1) @ (lengths + added))
        total, requests = sum(share.missing.size for share in self.shares), sum(map(len, self.shares))
        shown = self.order[:EXAMPLES].tolist()
        return {
            "prompts": len(self.order),
            "models": list(dict.fromkeys(share.arm.model for share in self.shares)) if self.models else [],
            "conditions": list(self.conditions),
            "runs": self.runs,
            "columns": list(self.prompts.variables),
            **self.settings,
            "base_url": self.config.base_url,
            "total": total,
            "already": total - requests,
            "requests": requests,
            "characters": characters,
            "examples": [{"prompt_id": self.prompts.ids[at], "prompt": self.prompts.texts[at]} for at in shown],
            "messages": {name: each.chat(self.prompts.turns(shown[0])) for name, each in self.conditions.items()},
            "notes": self.notes,
        }

    def seed_of(self, arm: Arm, position: int, run: int) -> int:
        """In 31 bits, which every server takes."""
        return _number(self.seed, *arm.key, run, self.prompts.ids[position]) % 2**31


def intention(plan: Json) -> str:
    """What a server will be sent, and may charge for."""
    if not plan["base_url"]:
        return f"To write: {count(plan['requests'], 'response')}, of up to {count(plan['max_tokens'], 'token')} each."
    return (
        f"To send to {plan['base_url']}: {count(plan['requests'], 'request')} with "
        f"{count(plan['characters'], 'character')} in all, for answers of up to "
        f"{count(plan['requests'] * plan['max_tokens'], 'token')} in all."
    )


def _number(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:7])
