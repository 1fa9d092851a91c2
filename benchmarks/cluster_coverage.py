"""Coverage and width of a judge's intervals when its errors cluster by prompt.

    python benchmarks/cluster_coverage.py [--trials 400] [--seed 0] [--only TEXT]

Each trial draws whole prompts from a large simulated population, and labels every response. The
truth is scikit-learn's value on the population. The needed width is that of the narrowest interval,
centred on the estimate, that covers the truth in 95% of the trials.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, f1_score

from voirdire.data.scale import Scale
from voirdire.data.types import Floats, Ints
from voirdire.validation.estimation import figures
from voirdire.validation.estimation.evidence import Tally
from voirdire.validation.estimation.intervals import estimate
from voirdire.validation.of_humans.reference import Reference

METRICS = ("accuracy", "kappa_quadratic", "macro_f1")
POPULATION_PROMPTS = 20_000
MODEL_COUNT = 4

ErrorRates = Callable[[np.random.Generator], Floats]
"""Draws the probability of an error for each prompt of the population."""


@dataclass(frozen=True)
class Shape:
    name: str
    prompt_count: int
    responses_per_prompt: int
    draw_error_rates: ErrorRates
    level_count: int = 2


def make_mixture(base_rate: float, failing_share: float) -> ErrorRates:
    """Errors at `base_rate`, except in a `failing_share` of prompts that are wrong throughout."""
    return lambda rng: np.where(rng.random(POPULATION_PROMPTS) < failing_share, 1, base_rate)


def make_beta(mean: float, correlation: float) -> ErrorRates:
    """Beta-distributed error rates, with this `mean` and intraclass `correlation`."""
    total = 1 / correlation - 1
    return lambda rng: rng.beta(mean * total, (1 - mean) * total, POPULATION_PROMPTS)


SHAPES = (
    Shape("independent, 10%", 100, 16, make_mixture(0.1, 0)),
    Shape("independent, 25%, 5 levels", 50, 12, make_mixture(0.25, 0), 5),
    Shape("independent, 3%", 150, 8, make_mixture(0.03, 0)),
    Shape("independent, 15%, few prompts", 25, 30, make_mixture(0.15, 0), 3),
    Shape("beta, 20%, correlation 0.1, 5 levels", 100, 16, make_beta(0.2, 0.1), 5),
    Shape("beta, 8%, correlation 0.3", 80, 10, make_beta(0.08, 0.3), 3),
    Shape("beta, 4%, correlation 0.6", 60, 20, make_beta(0.04, 0.6)),
    Shape("2% of prompts fail", 100, 16, make_mixture(0, 0.02)),
    Shape("7% of prompts fail", 100, 8, make_mixture(0, 0.07), 3),
    Shape("20% of prompts fail", 30, 20, make_mixture(0, 0.2)),
    Shape("5% of prompts fail, 5% elsewhere", 100, 16, make_mixture(0.05, 0.05)),
    Shape("2% of prompts fail, 0.5% elsewhere", 100, 16, make_mixture(0.005, 0.02)),
    Shape("2% of prompts fail, 5% elsewhere", 100, 16, make_mixture(0.05, 0.02)),
    # The constants in `clustering.py` were chosen on the shapes above, and not on those below.
    Shape("held out: independent, 6%", 200, 10, make_mixture(0.06, 0), 4),
    Shape("held out: independent, 20%", 40, 24, make_mixture(0.2, 0)),
    Shape("held out: independent, 1.5%", 120, 12, make_mixture(0.015, 0)),
    Shape("held out: beta, 30%, correlation 0.2", 60, 6, make_beta(0.3, 0.2), 5),
    Shape("held out: beta, 10%, correlation 0.4", 150, 12, make_beta(0.1, 0.4), 4),
    Shape("held out: beta, 12%, correlation 0.15", 15, 40, make_beta(0.12, 0.15)),
    Shape("held out: 4% of prompts fail", 50, 25, make_mixture(0, 0.04), 3),
    Shape("held out: 3% of prompts fail", 250, 6, make_mixture(0, 0.03)),
    Shape("held out: 3% of prompts fail, 1% elsewhere", 80, 15, make_mixture(0.01, 0.03), 3),
    Shape("held out: 3% of prompts fail, 10% elsewhere", 80, 15, make_mixture(0.1, 0.03), 3),
)


def draw_population(shape: Shape, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Returns the human and the judge's levels, prompts by responses."""
    size = (POPULATION_PROMPTS, shape.responses_per_prompt)
    latent = 0.6 * rng.normal(size=(POPULATION_PROMPTS, 1)) + 0.8 * rng.normal(size=size)
    human = np.digitize(latent, np.linspace(-1, 1.5, shape.level_count + 1)[1:-1])
    is_error = rng.random(size) < shape.draw_error_rates(rng)[:, None]
    other_level = (human + rng.integers(1, shape.level_count, size)) % shape.level_count
    return human, np.where(is_error, other_level, human)


def compute_truth(human: Ints, judge: Ints) -> dict[str, float]:
    human, judge = human.ravel(), judge.ravel()
    return {
        "accuracy": float(np.mean(human == judge)),
        "kappa_quadratic": cohen_kappa_score(human, judge, weights="quadratic"),
        "macro_f1": f1_score(human, judge, average="macro"),
    }


def estimate_metrics(human: Ints, judge: Ints, level_count: int, seed: int) -> dict:
    """Does what an audit does for one judge. `human` and `judge` are prompts by responses."""
    prompts, positions = np.indices(human.shape).reshape(2, -1)
    strata = positions % MODEL_COUNT * level_count + judge.ravel()
    reference = Reference.exact(human.ravel(), level_count)
    tally = Tally(strata, np.ones(judge.size), judge.ravel(), level_count + 1, reference)
    scale = Scale.of(range(level_count))
    evidence = tally.evidence(np.arange(judge.size))
    families = [
        *figures.ratios(figures.accuracies(scale)),
        figures.kappas(scale, ["kappa_quadratic"]),
        figures.mean_f1s(scale, evidence.table),
    ]
    return estimate(evidence, families, prompts, seed)


def simulate_shape(shape: Shape, trial_count: int, seed: int) -> pd.DataFrame:
    """Returns, by metric, the coverage, the share of lower limits too high, and the width ratio."""
    rng = np.random.default_rng(seed)
    human, judge = draw_population(shape, rng)
    trials = []
    for trial in range(trial_count):
        drawn = rng.integers(POPULATION_PROMPTS, size=shape.prompt_count)
        trials.append(estimate_metrics(human[drawn], judge[drawn], shape.level_count, trial))
    summary = {}
    for metric, truth in compute_truth(human, judge).items():
        estimates = pd.DataFrame([trial[metric] for trial in trials])
        needed_width = 2 * (estimates["value"] - truth).abs().quantile(0.95)
        summary[metric] = {
            "coverage": ((estimates["low"] <= truth) & (truth <= estimates["high"])).mean(),
            "too_high": (estimates["low"] > truth).mean(),
            "width_ratio": (estimates["high"] - estimates["low"]).mean() / needed_width,
        }
    return pd.DataFrame(summary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the shapes whose name holds this text")
    options = parser.parse_args()
    print("Each cell: coverage, lower limits above the truth (width over needed)\n")
    print(f"| Errors | Prompts by responses | {' | '.join(METRICS)} |")
    print("|" + "---|" * (len(METRICS) + 2))
    for shape in SHAPES:
        if options.only in shape.name:
            summary = simulate_shape(shape, options.trials, options.seed)
            cells = ["{:.3f}, {:.3f} ({:.2f})".format(*summary[metric]) for metric in METRICS]
            size = f"{shape.prompt_count} by {shape.responses_per_prompt}"
            print(f"| {shape.name} | {size} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
