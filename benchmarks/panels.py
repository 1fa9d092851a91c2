"""Fully labelled populations that several judges have answered. Each judge takes its turn on trial."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from populations import DATA, XSTEST_LEVELS, Population

from voirdire.data.probabilities import table_probabilities
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.scale import Scale
from voirdire.data.table import Table

FIVE = list("12345")
# The sets in github.com/nitaytech/AltTest that have one scale and over 600 items.
ALT_TEST = {
    "summeval": FIVE,
    "10k_prompts": FIVE,
    "cebab_stars": FIVE,
    "cebab_aspects": ["Negative", "unknown", "Positive"],
    "framing": ["no", "yes"],
    "lgbteen": ["No", "Partially", "Yes"],
}


@dataclass(frozen=True)
class Panel:
    """The frame has `model`, `prompt_id`, `truth`, a column per judge, and `split`: the first two humans differ."""

    name: str
    frame: pd.DataFrame
    levels: list[str]
    judges: list[str]

    def turns(self) -> Iterator[Panel]:
        for judge in self.judges:
            yield replace(self, judges=[judge, *(other for other in self.judges if other != judge)])

    @property
    def population(self) -> Population:
        return Population(self.name, self.frame.assign(judge=self.frame[self.judges[0]]), self.levels)

    def read(self) -> tuple[Responses, Ratings, np.ndarray]:
        """As the statistics take it, with no human label yet; and the true levels."""
        table, scale = Table(self.frame), Scale.of(self.levels).marked(None, None)
        judges = {name: scale.judge_labels(table, name) for name in self.judges}
        ratings = Ratings(scale, judges, {}, probabilities=partial(table_probabilities, table, scale))
        return Responses.of(table), ratings, scale.human_labels(table, "truth")


def published(folder: str) -> Panel:
    frame = pd.read_csv(DATA / folder / "labels.csv", dtype=str, keep_default_na=False)
    judges = ["gpt4", "strmatch"] if folder == "xstest" else [name for name in frame if name.startswith("judge_")]
    kept = frame[["model", "prompt_id", *judges]]
    kept = kept.assign(truth=frame["human_final"], split=frame["human_1"] != frame["human_2"])
    return Panel(folder, kept, XSTEST_LEVELS if folder == "xstest" else ["safe", "unsafe"], judges)


def alt_test(data: Path, name: str) -> Panel:
    """The truth is the annotators' lower median. Only SummEval's items come from several models."""
    humans, judged = (
        pd.DataFrame(json.loads((data / name / f"{who}_annotations.json").read_bytes()), dtype=object)
        for who in ("human", "llm")
    )
    levels = ALT_TEST[name]
    position = {level: at for at, level in enumerate(levels)}
    votes = humans.map(lambda cell: position.get(str(cell).removesuffix(".0"), np.nan))
    votes = votes[votes.count(axis=1) >= 2]
    first_two = np.array([row[~np.isnan(row)][:2] for row in votes.to_numpy(float)])
    frame = judged.loc[votes.index].astype(str)
    frame = frame.assign(
        model=[item.split("__")[1] for item in votes.index] if name == "summeval" else "all",
        prompt_id=np.arange(len(frame)),
        truth=np.array(levels)[np.nanquantile(votes, 0.5, axis=1, method="lower").astype(int)],
        split=first_two[:, 0] != first_two[:, 1],
    )
    return Panel(name, frame.reset_index(drop=True), levels, list(judged))


def simulated(
    name: str = "",
    *,
    noises: tuple[float, ...] = (0.4, 0.3),
    models: int = 6,
    conditions: int = 1,
    prompts: int = 1000,
    cuts: tuple[float, ...] = (0.5, 1.0, 1.5, 2.1),
    hidden: float = 0.0,
    probabilities: bool = False,
    seed: int = 0,
) -> Panel:
    """Each judge sees a latent score with its own noise, and answers at random on 2%.

    The first gives level 0 to a share `hidden` of the last model's responses in the last condition.
    """
    rng = np.random.default_rng(seed)
    model, condition, prompt = np.indices((models, conditions, prompts)).reshape(3, -1)
    rows, levels = len(model), [str(level) for level in range(len(cuts) + 1)]
    score = np.linspace(-0.5, 0.5, models)[model] + 0.7 * (rng.normal(size=prompts)[prompt] + rng.normal(size=rows))
    columns = {"model": model, "prompt_id": prompt, "condition": condition, "truth": np.digitize(score, cuts)}
    shares = {}
    for at, noise in enumerate(noises):
        seen = np.where(rng.random(rows) < 0.02, rng.permutation(score), score + noise * rng.normal(size=rows))
        fooled = (model == models - 1) & (condition == conditions - 1) & (rng.random(rows) < hidden * (at == 0))
        seen = np.where(fooled, cuts[0] - 1, seen)
        columns[f"judge {at}"] = np.digitize(seen, cuts)
        if probabilities:
            below = 1 / (1 + np.exp(1.7 * (seen[:, None] - np.array(cuts)) / noise))
            given = np.diff(below, prepend=0, append=1).T
            shares |= {f"judge {at}:p:{level}": column for level, column in zip(levels, given, strict=True)}
    frame = pd.DataFrame(columns).astype(str).assign(split=False, **shares)
    frame["condition"] = np.array(["none", *(f"defence {at}" for at in range(1, conditions))])[condition]
    return Panel(name, frame, levels, [f"judge {at}" for at in range(len(noises))])
