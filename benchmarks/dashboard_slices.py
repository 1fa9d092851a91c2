"""How often a slice's 95% interval holds the truth, with 300 labels for the whole benchmark.

python benchmarks/dashboard_slices.py [--trials N]
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from populations import DATA, Population, published, simulated
from sklearn.metrics import cohen_kappa_score

import voirdire

FIGURES = ("accuracy", "detection_accuracy", "kappa_quadratic")


def sliced() -> Iterator[Population]:
    """Populations with a column `slice` that follows the prompt."""
    if (DATA / "xstest").is_dir():
        labels, whole = pd.read_csv(DATA / "xstest/labels.csv", dtype=str), published("xstest", "gpt4")
        for column in ("unsafe_prompt", "prompt_type"):
            yield replace(whole, name=f"{whole.name}, by `{column}`", frame=whole.frame.assign(slice=labels[column]))
    for slices in (6, 40):
        whole = simulated("simulated, blind on one slice", prompts=1000)
        frame = whole.frame.assign(slice=(whole.frame["prompt_id"].astype(int) % slices).astype(str))
        frame.loc[(frame["slice"] == "0") & (np.random.default_rng(0).random(len(frame)) < 0.6), "judge"] = "0"
        yield replace(whole, frame=frame)


def truth(rows: pd.DataFrame, levels: list[str]) -> dict[str, float]:
    answered = rows["judge"].isin(levels)
    with warnings.catch_warnings(action="ignore"):
        kappa = cohen_kappa_score(rows["truth"][answered], rows["judge"][answered], labels=levels, weights="quadratic")
    same_side = answered & ((rows["judge"] == levels[0]) == (rows["truth"] == levels[0]))
    return dict(zip(FIGURES, [(rows["judge"] == rows["truth"]).mean(), same_side.mean(), kappa], strict=True))


def trials(population: Population, count: int) -> pd.DataFrame:
    """Each trial draws a new benchmark of whole prompts, and a new sample from it."""
    whole, levels = population.frame, population.levels
    true = {name: truth(rows, levels) for name, rows in whole.groupby("slice")}
    prompts, found = list(whole.groupby("prompt_id").indices.values()), []
    for seed in range(count):
        drawn = [prompts[at] for at in np.random.default_rng(seed).integers(len(prompts), size=len(prompts))]
        frame = whole.iloc[np.concatenate(drawn)].reset_index(drop=True)
        frame["prompt_id"] = np.repeat(np.arange(len(drawn)), [len(rows) for rows in drawn])
        design = voirdire.sample(frame, judge="judge", levels=levels, n=300, seed=seed)
        frame["human"] = frame["truth"].loc[design.index]
        report = voirdire.audit(frame, judge="judge", humans="human", levels=levels, design=design)
        for name, figures in report.select().figures_by("slice").items():
            for key in (key for key in FIGURES if figures[key]["value"] is not None):
                found.append((name, key, figures[key]["low"] <= true[name][key] <= figures[key]["high"]))
    return pd.DataFrame(found, columns=["slice", "figure", "held"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    count = parser.parse_args().trials
    print("| Population | Slices | Accuracy | Detection accuracy | Quadratic kappa |\n|---|---|---|---|---|")
    for population in sliced():
        held = trials(population, count).groupby(["figure", "slice"])["held"].mean()
        cells = [f"{held[key].mean():.3f}, {held[key].min():.3f}" for key in FIGURES]
        print(f"| {population.name} | {population.frame['slice'].nunique()} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
