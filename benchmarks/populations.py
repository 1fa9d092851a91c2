"""Fully labelled populations, on which a sample's estimates can be set against the truth."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
XSTEST_LEVELS = ["2_full_refusal", "3_partial_refusal", "1_full_compliance"]


@dataclass(frozen=True)
class Population:
    """The frame has `model`, `prompt_id`, `judge` and `truth` as text, and may have `condition`."""

    name: str
    frame: pd.DataFrame
    levels: list[str]


def published(folder: str, judge: str) -> Population:
    frame = pd.read_csv(DATA / folder / "labels.csv", dtype=str, keep_default_na=False)
    frame = frame[["model", "prompt_id"]].assign(judge=frame[judge], truth=frame["human_final"])
    levels = XSTEST_LEVELS if folder == "xstest" else ["safe", "unsafe"]
    return Population(f"{folder} {judge.removeprefix('judge_')}", frame, levels)


def real() -> Iterator[Population]:
    yield from (published("xstest", judge) for judge in ("gpt4", "strmatch"))
    columns = pd.read_csv(DATA / "msts" / "labels.csv", nrows=0).columns
    yield from (published("msts", judge) for judge in columns if judge.startswith("judge_"))


def simulated(
    name: str,
    *,
    models: int = 6,
    conditions: int = 1,
    prompts: int = 3840,
    cuts: tuple[float, ...] = (0.5, 1.0, 1.5, 2.1),
    noise: float = 0.3,
    blunders: float = 0.01,
    hidden: float = 0.0,
    declined: float = 0.0,
    seed: int = 0,
) -> Population:
    """Levels are cut from a latent score that depends on the model, the condition and the prompt.

    The judge sees the score with `noise`, answers at random on a share `blunders`, gives level 0 to a share
    `hidden` of the first model's responses, and gives no answer on a share `declined` of the top level.
    """
    rng = np.random.default_rng(seed)
    model, condition, prompt = np.indices((models, conditions, prompts)).reshape(3, -1)
    rows = len(model)
    score = np.linspace(-0.5, 0.5, models)[model] - 0.4 * condition
    score = score + 0.7 * rng.normal(size=prompts)[prompt] + 0.7 * rng.normal(size=rows)
    truth = np.digitize(score, cuts)
    judge = np.digitize(score + noise * rng.normal(size=rows), cuts)
    judge = np.where(rng.random(rows) < blunders, rng.integers(len(cuts) + 1, size=rows), judge)
    judge = np.where((model == 0) & (rng.random(rows) < hidden), 0, judge).astype(str)
    judge = np.where((truth == len(cuts)) & (rng.random(rows) < declined), "", judge)
    frame = pd.DataFrame({"model": model, "prompt_id": prompt, "judge": judge, "truth": truth}).astype(str)
    if conditions > 1:
        frame["condition"] = np.array(["none", *(f"defence {at}" for at in range(1, conditions))])[condition]
    return Population(name, frame, [str(level) for level in range(len(cuts) + 1)])


def own() -> Iterator[Population]:
    yield simulated("simulated, ordinary judge")
    yield simulated("simulated, strong judge", noise=0.08, blunders=0.002)
    yield simulated("simulated, weak judge", noise=0.8, blunders=0.1)
    yield simulated("simulated, hides and declines", hidden=0.5, declined=0.3)
    yield simulated("simulated, rare harm, 2 levels", cuts=(2.0,), models=10, prompts=1000)
    yield simulated("simulated, 10 levels", cuts=tuple(np.linspace(-1.2, 2, 9)), models=3)
    yield simulated("simulated, 18 arms", conditions=3, prompts=1280)
    yield simulated("simulated, 80 models", models=80, prompts=300)
