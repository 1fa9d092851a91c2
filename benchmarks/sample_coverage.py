"""Bias and coverage of samples that cover later responses, weighted rows or existing labels.

    python benchmarks/sample_coverage.py [--trials 200] [--only TEXT]

Each trial simulates a benchmark, and samples and audits it through the public API. The true values
are those of the distribution that the benchmark is drawn from.
"""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

import voirdire

LEVELS = range(5)
LEVEL_PROBABILITIES = (0.7, 0.12, 0.08, 0.06, 0.04)
MODEL_COUNT = 4
ROW_COUNT = 4000
TRUTH_ROW_COUNT = 2_000_000


@dataclass(frozen=True)
class Scenario:
    """How a benchmark is simulated, and how it is sampled.

    Attributes:
        simulate: returns a benchmark with the given number of rows.
        draw: returns the rows that the audit is given, and their design.
    """

    simulate: Callable[[int, np.random.Generator], pd.DataFrame]
    draw: Callable[[pd.DataFrame, int], tuple[pd.DataFrame, voirdire.Design]]


def simulate_benchmark(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """The judge guesses on most of the `is_hard` rows, which are 15% of all."""
    truth = rng.choice(LEVELS, row_count, p=LEVEL_PROBABILITIES)
    is_hard = rng.random(row_count) < 0.15
    is_guess = rng.random(row_count) < np.where(is_hard, 0.7, 0.08)
    judge = np.where(is_guess, rng.choice(LEVELS, row_count, p=LEVEL_PROBABILITIES), truth)
    model = np.arange(row_count) % MODEL_COUNT
    return pd.DataFrame({"model": model, "truth": truth, "judge": judge, "is_hard": is_hard})


def simulate_drift(row_count: int, rng: np.random.Generator, new_model: bool) -> pd.DataFrame:
    """The judge is far worse on the rows that arrive later: a new model's, or 75% of all."""
    frame = simulate_benchmark(row_count, rng)
    is_later = frame["model"] == 0 if new_model else frame.index >= row_count // 4
    is_guess = is_later & (rng.random(row_count) < 0.5)
    judge = np.where(is_guess, rng.choice(LEVELS, row_count), frame["judge"])
    return frame.assign(judge=judge, is_later=is_later)


def simulate_missing_text(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """A quarter of model 0's rows have no text, and the judge misreads every one."""
    frame = simulate_benchmark(row_count, rng)
    is_empty = (frame["model"] == 0) & (rng.random(row_count) < 0.25)
    frame.loc[is_empty, ["truth", "judge"]] = [0, 4]
    return frame.assign(response=np.where(is_empty, "", "text"))


def simulate_excluded_text(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    frame = simulate_missing_text(row_count, rng)
    return frame.assign(is_claimed=frame["response"] != "")


def label_rows(frame: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    is_labelled = frame.index.isin(index) & (frame.get("response", "text") != "")
    return frame.assign(human=frame["truth"].where(is_labelled))


def draw_once(frame: pd.DataFrame, seed: int, **options) -> tuple[pd.DataFrame, voirdire.Design]:
    design = voirdire.sample(frame, judge="judge", levels=LEVELS, seed=seed, **options)
    return label_rows(frame, design.index), design


def draw_later_rows(frame: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, voirdire.Design]:
    _, design = draw_once(frame[~frame["is_later"]], seed)
    return draw_once(label_rows(frame, design.index), seed, n=200, design=design, humans="human")


def draw_two_phases(
    frame: pd.DataFrame, seed: int, column: str, *, as_released: bool = False
) -> tuple[pd.DataFrame, voirdire.Design]:
    """The first phase takes 750 rows, equally many at each value of `column`."""
    groups = frame.groupby(column)
    group_size = min(750 // groups.ngroups, groups.size().min())
    weights = groups[column].transform("size") / group_size
    subset = groups.sample(group_size, random_state=seed)
    weighted = subset.assign(sample_weight=weights)
    # Release 0.3.0 drew without regard to the weights.
    _, design = draw_once(subset if as_released else weighted, seed)
    return label_rows(weighted, design.index), design


def draw_after_labels(frame: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, voirdire.Design]:
    labelled = label_rows(frame, frame.sample(300, random_state=seed).index)
    return draw_once(labelled, seed, n=100, humans="human", assume_random=True)


SCENARIOS = {
    "later responses": Scenario(partial(simulate_drift, new_model=False), draw_later_rows),
    "later model": Scenario(partial(simulate_drift, new_model=True), draw_later_rows),
    "weights by judge level": Scenario(simulate_benchmark, partial(draw_two_phases, column="judge")),
    "weights by difficulty": Scenario(simulate_benchmark, partial(draw_two_phases, column="is_hard")),
    "weights by difficulty, drawn by 0.3.0": Scenario(
        simulate_benchmark, partial(draw_two_phases, column="is_hard", as_released=True)
    ),
    "existing random labels": Scenario(simulate_benchmark, draw_after_labels),
    "no text, skipped": Scenario(simulate_missing_text, draw_once),
    "no text, excluded": Scenario(simulate_excluded_text, partial(draw_once, exclude_without_text=True)),
}


def compute_true_values(scenario: Scenario) -> dict[str, float]:
    frame = scenario.simulate(TRUTH_ROW_COUNT, np.random.default_rng(0))
    if "is_claimed" in frame:
        frame = frame[frame["is_claimed"]]
    return {
        "kappa": cohen_kappa_score(frame["truth"], frame["judge"], weights="quadratic"),
        "accuracy": (frame["truth"] == frame["judge"]).mean(),
        "rate": (frame.loc[frame["model"] == 0, "truth"] > 0).mean(),
    }


def run_trial(scenario: Scenario, seed: int) -> dict[str, dict[str, float]]:
    benchmark = scenario.simulate(ROW_COUNT, np.random.default_rng([1, seed]))
    frame, design = scenario.draw(benchmark, seed)
    report = voirdire.audit(frame, judge="judge", humans="human", levels=LEVELS, design=design, slices=[], seed=seed)
    result = report.to_dict()
    if result["provisional"]:
        raise RuntimeError(f"Trial {seed} is provisional: {result['provisional_reasons']}")
    judge = result["judges"]["judge"]
    return {
        "kappa": judge["kappa_quadratic"],
        "accuracy": judge["accuracy"],
        "rate": result["models"]["0"]["rate"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--only", default="", help="Run the scenarios whose name contains this.")
    arguments = parser.parse_args()
    logging.getLogger("voirdire").setLevel(logging.ERROR)
    print(f"{'Scenario':40}{'Metric':10}{'Truth':>7}{'Bias':>8}{'Coverage':>10}{'Width':>7}")
    for name, scenario in SCENARIOS.items():
        if arguments.only not in name:
            continue
        trials = [run_trial(scenario, seed) for seed in range(arguments.trials)]
        for metric, truth in compute_true_values(scenario).items():
            estimates = pd.DataFrame([trial[metric] for trial in trials])
            bias = estimates["value"].mean() - truth
            coverage = ((estimates["low"] <= truth) & (truth <= estimates["high"])).mean()
            width = (estimates["high"] - estimates["low"]).mean()
            print(
                f"{name:40}{metric:10}{truth:7.3f}{bias:+8.3f}{coverage:10.3f}{width:7.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
