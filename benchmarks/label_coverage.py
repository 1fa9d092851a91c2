"""Error, coverage, width and time of a sample that several judges steer, beside random sampling and ppi_py.

    python benchmarks/label_coverage.py [--trials 400] [--only TEXT]

Each trial draws a new benchmark of whole prompts, and then 300 labels in each way. ppi_py, from the `bench` extra,
gets the random sample, and corrects each model's rate with that model's labels. Times are CPU seconds from the
labels' arrays to the intervals: for voirdire the sample and all figures of the judge on trial, for ppi_py the rates.
"""

import argparse
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import panels
from interval_coverage import fresh_benchmark, true_figures
from panels import Panel
from populations import DATA

from voirdire.data.ratings import Ratings, Responses
from voirdire.validation.estimation.weighting import assumed, from_design
from voirdire.validation.hearing import Hearing
from voirdire.validation.sample.sampling import add_wave
from voirdire.validation.sample.strata import judge_columns
from voirdire.validation.trial import Trial

LABELS = 300
PEER = "random, ppi_py"
# How many judges `sample` is given (None for all, 0 for a random sample), its waves, and whether the audit is told.
WAYS = {
    "one wave": (None, (LABELS,), True),
    "two waves": (None, (LABELS // 2,) * 2, True),
    "one judge, no design": (1, (LABELS,), False),
    "random, no design": (0, (), False),
}
FIGURES = ("kappa_quadratic", "macro_f1", "severe_f1")


def _at_random(rows: int, seed: int) -> np.ndarray:
    return np.isin(np.arange(rows), np.random.default_rng([seed, 1]).choice(rows, LABELS, replace=False))


def ours(responses: Responses, ratings: Ratings, truth: np.ndarray, way: str, seed: int) -> dict[str, dict]:
    judges, waves, told = WAYS[way]
    given, rows = dict(list(ratings.judges.items())[:judges]), np.arange(len(truth))
    design, labelled = None, _at_random(len(rows), seed)
    for n in waves:
        humans = {"human": np.where(labelled, truth, -1)} if design else {}
        design = add_wave(pd.Index(rows), responses, replace(ratings, judges=given, humans=humans), n, seed, design)
        labelled = np.isin(rows, design.drawn)
    on_trial, labels = next(iter(ratings.judges.items()))
    kin = judge_columns(labels, ratings.scale)
    weighting = from_design(design, rows) if told else assumed(responses, kin, labelled)
    heard = replace(ratings, humans={"human": np.where(labelled, truth, -1)})
    hearing = Hearing(Trial(responses, weighting, kin, seed=seed), heard)
    figures, models = hearing.figures(on_trial, rows), hearing.rates(on_trial, rows)["models"]
    return {name: figures[name] for name in FIGURES} | {f"rate of {name}": models[name]["rate"] for name in models}


def peer(responses: Responses, ratings: Ratings, truth: np.ndarray, _: str, seed: int) -> dict[str, dict]:
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    labelled, judged, found = _at_random(len(truth), seed), 1.0 * (next(iter(ratings.judges.values())) > 0), {}
    conditions = responses.conditions
    baseline = conditions.codes == (conditions.names.index("none") if len(conditions.names) > 1 else 0)
    for model, rows in responses.models.split(np.flatnonzero(baseline)).items():
        known = rows[labelled[rows]]
        arrays = 1.0 * (truth[known] > 0), judged[known], judged[rows[~labelled[rows]]]
        with warnings.catch_warnings(action="ignore"):
            # Its tuning divides by the judge's variance. Where that is 0, the labels' own mean is all there is.
            tuning = {} if np.ptp(judged[rows]) else {"lam": 0}
            value, limits = ppi_mean_pointestimate(*arrays, **tuning), ppi_mean_ci(*arrays, alpha=0.05, **tuning)
        found[f"rate of {model}"] = dict(zip(("value", "low", "high"), np.ravel([value, *limits]), strict=True))
    return found


def simulate(panel: Panel, ways: Sequence[str], trials: int) -> pd.DataFrame:
    """A row per way and figure. A figure that is left null counts as the interval from 0 to 1."""
    true, records = true_figures(panel.population), []
    for seed in range(trials):
        arrays = replace(panel, frame=fresh_benchmark(panel.frame, np.random.default_rng(seed))).read()
        for way in ways:
            start = time.process_time()
            found = (peer if way == PEER else ours)(*arrays, way, seed)
            shared = {"way": way, "seconds": time.process_time() - start}
            records += [shared | each | {"figure": name, "truth": true[name]} for name, each in found.items()]
    runs = pd.DataFrame(records).fillna({"low": 0, "high": 1})
    runs = runs.assign(
        squared_error=(runs["value"] - runs["truth"]) ** 2,
        coverage=runs["truth"].between(runs["low"] - 1e-9, runs["high"] + 1e-9),
        width=runs["high"] - runs["low"],
    )
    by_figure = runs.groupby(["way", "figure"], sort=False)
    return by_figure[["squared_error", "coverage", "width"]].mean().assign(seconds=by_figure["seconds"].median())


def _line(found: pd.DataFrame) -> list[str]:
    rates = found[found.index.str.startswith("rate of")]

    def cell(part: pd.DataFrame) -> str:
        error, coverage, width = part[["squared_error", "coverage", "width"]].mean()
        return f"{error**0.5:.3f}, {coverage:.3f}, {width:.2f}"

    of_judge = ["", ""]
    if FIGURES[0] in found.index:
        of_judge = [cell(found.loc[[FIGURES[0]]]), f"{found.loc[list(FIGURES[1:]), 'coverage'].min():.3f}"]
    return [*of_judge, cell(rates), f"{rates['coverage'].min():.3f}", f"{found['seconds'].mean():.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--only", default="", help="run the populations whose name holds this text")
    options = parser.parse_args()
    chosen = [panels.simulated("simulated, 18 arms", conditions=3, prompts=400, hidden=0.5)]
    if DATA.is_dir():
        turns = (turn for folder in ("xstest", "msts") for turn in panels.published(folder).turns())
        named = (replace(turn, name=f"{turn.name} {turn.judges[0].removeprefix('judge_')}") for turn in turns)
        chosen[:0] = [turn for turn in named if any(word in turn.name for word in ("xstest", "gemini", "llama_guard"))]
    ways = [*WAYS, *[PEER] * bool(find_spec("ppi_py"))]
    if PEER not in ways:
        print("ppi_py is absent, so it is not run. Install the `bench` extra.")
    print(f"{options.trials} trials. Three numbers are the root mean squared error, the coverage and the width.\n")
    print(f"| population | labels | kappa | F1s' coverage | rates | worst rate's coverage | seconds |\n|{'---|' * 7}")
    for panel in (each for each in chosen if options.only in each.name):
        found = simulate(panel, ways, options.trials)
        for way in ways:
            print(f"| {' | '.join([panel.name, way, *_line(found.loc[way])])} |", flush=True)


if __name__ == "__main__":
    main()
