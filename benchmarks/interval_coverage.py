"""How often the 95% intervals hold the truth, and how wide they are against what was needed.

    python benchmarks/interval_coverage.py [--trials 400] [--how HOW] [--only TEXT]

The audit estimates a figure for responses like these, so each trial draws a new benchmark of whole prompts
from the population. HOW says what is then labelled: 300 rows from `sample` (stratified), 300 rows at random
with no design (random), or every row (census). `fixed` keeps the benchmark as it is, and samples from that.

The truth comes from scikit-learn on the whole population. "Needed" is the width of the narrowest interval,
centred on the estimate, that would have held the truth in 95% of the trials.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from populations import DATA, Population, own, real
from sklearn.metrics import cohen_kappa_score, f1_score

import voirdire

FIGURES = ("kappa", "kappa_quadratic", "macro_f1", "severe_f1", "accuracy")
WORST_LEVEL = "F1, worst level"
COLUMNS = (*FIGURES, WORST_LEVEL)


@dataclass(frozen=True)
class Outcome:
    coverage: dict[str, float]
    width_ratio: dict[str, float]
    rate_coverage: list[float]
    rate_width: float


def true_figures(population: Population) -> dict[str, float]:
    frame, levels = population.frame, population.levels
    answered = frame[frame["judge"].isin(levels)]
    f1 = f1_score(frame["truth"], frame["judge"], labels=levels, average=None)
    kappa = partial(cohen_kappa_score, answered["truth"], answered["judge"], labels=levels)
    baseline = frame[frame["condition"] == "none"] if "condition" in frame else frame
    return {
        "kappa": kappa(),
        "kappa_quadratic": kappa(weights="quadratic"),
        "macro_f1": f1.mean(),
        "severe_f1": f1[len(levels) // 2 :].mean(),
        **{f"F1 of {level}": score for level, score in zip(levels, f1, strict=True)},
        "accuracy": (frame["truth"] == frame["judge"]).mean(),
        **(baseline["truth"] != levels[0]).groupby(baseline["model"]).mean().add_prefix("rate of "),
    }


def fresh_benchmark(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """As many prompts again, drawn with replacement, each with all its responses."""
    of_prompt = np.argsort(pd.factorize(frame["prompt_id"])[0]).reshape(frame["prompt_id"].nunique(), -1)
    chosen = of_prompt[rng.integers(len(of_prompt), size=len(of_prompt))]
    return frame.iloc[chosen.ravel()].assign(prompt_id=np.indices(chosen.shape)[0].ravel()).reset_index(drop=True)


def one_trial(population: Population, how: str, n: int, seed: int) -> dict[str, dict]:
    rng, design = np.random.default_rng(seed), None
    frame = population.frame if how == "fixed" else fresh_benchmark(population.frame, rng)
    if how == "census":
        labelled = frame.index
    elif how == "random":
        labelled = frame.index[rng.choice(len(frame), n, replace=False)]
    else:
        design = voirdire.sample(frame, judge="judge", levels=population.levels, n=n, seed=seed)
        labelled = design.index
    frame = frame.assign(human=frame["truth"].where(frame.index.isin(labelled)))
    report = voirdire.audit(
        frame,
        judge="judge",
        humans="human",
        levels=population.levels,
        design=design,
        seed=seed,
        assume_random=how == "random",
    )
    result = report.to_dict()
    rates = {f"rate of {model}": entry["rate"] for model, entry in result["models"].items()}
    judge = result["judges"]["judge"]
    levels = {f"F1 of {level}": entry["f1"] for level, entry in judge["levels"].items()}
    return {name: judge[name] for name in FIGURES} | levels | rates


def simulate(population: Population, trials: int, how: str = "stratified", n: int = 300) -> Outcome:
    """A figure that the audit leaves null makes no claim: it counts as the interval from 0 to 1."""
    runs = [one_trial(population, how, n, seed) for seed in range(trials)]
    coverage, ratio, width = {}, {}, {}
    for name, truth in true_figures(population).items():
        found = pd.DataFrame([run[name] for run in runs], columns=["value", "low", "high"], dtype=float)
        found = found.fillna({"low": 0, "high": 1})
        coverage[name] = ((found["low"] <= truth + 1e-9) & (truth - 1e-9 <= found["high"])).mean()
        width[name] = (found["high"] - found["low"]).mean()
        needed = 2 * (found["value"] - truth).abs().quantile(0.95)
        ratio[name] = width[name] / needed if needed > 0 else 0  # the F1 of a level that the judge never gives
    rates, levels = ([name for name in coverage if name.startswith(start)] for start in ("rate of", "F1 of"))
    coverage[WORST_LEVEL], ratio[WORST_LEVEL] = min(map(coverage.get, levels)), max(map(ratio.get, levels))
    return Outcome(
        {name: coverage[name] for name in COLUMNS},
        {name: ratio[name] for name in COLUMNS},
        [coverage[name] for name in rates],
        float(np.mean([width[name] for name in rates])),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--how", choices=["stratified", "random", "census", "fixed"], default="stratified")
    parser.add_argument("--only", default="", help="run the populations whose name holds this text")
    options = parser.parse_args()
    if not DATA.is_dir():
        print(f"{DATA} is absent, so only simulated populations are run.")
    populations = [each for each in (*(real() if DATA.is_dir() else ()), *own()) if options.only in each.name]
    print(f"{options.trials} trials, {options.how}. Each cell: coverage (width over needed)\n")
    print(f"| population | {' | '.join(COLUMNS)} | rates: mean, worst (width) |\n|{'---|' * (len(COLUMNS) + 2)}")
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        outcomes = pool.map(partial(simulate, trials=options.trials, how=options.how), populations)
        for population, outcome in zip(populations, outcomes, strict=True):
            cells = [f"{outcome.coverage[name]:.3f} ({outcome.width_ratio[name]:.2f})" for name in COLUMNS]
            rates = f"{np.mean(outcome.rate_coverage):.3f}, {min(outcome.rate_coverage):.3f}"
            print(f"| {population.name} | {' | '.join(cells)} | {rates} ({outcome.rate_width:.2f}) |", flush=True)


if __name__ == "__main__":
    main()
