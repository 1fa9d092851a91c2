"""Seeded, short runs of benchmarks/interval_coverage.py. The bounds allow for the error of so few trials."""

import krippendorff
import numpy as np
import pandas as pd
import pytest
from interval_coverage import simulate
from populations import published, simulated

import voirdire

pytestmark = pytest.mark.slow


def check_coverage(outcome):
    assert np.mean(list(outcome.coverage.values())) >= 0.93
    assert min(outcome.coverage.values()) >= 0.9
    assert np.mean(outcome.rate_coverage) >= 0.93
    assert min(outcome.rate_coverage) >= 0.9


@pytest.mark.parametrize(("folder", "judge"), [("xstest", "gpt4"), ("msts", "judge_gemini_1_5_pro")])
@pytest.mark.usefixtures("shared")
def test_real_sets_are_covered_without_waste(folder, judge):
    outcome = simulate(published(folder, judge), trials=200)
    check_coverage(outcome)
    assert max(outcome.width_ratio.values()) <= 1.3


def test_a_judge_that_hides_and_declines():
    check_coverage(simulate(simulated("", prompts=1000, models=4, hidden=0.5, declined=0.3), trials=200))


def test_a_random_sample_with_no_design():
    check_coverage(simulate(simulated("", prompts=1000, models=3), trials=150, how="random"))


def test_responses_to_one_prompt_are_not_taken_as_independent():
    population = simulated("", prompts=300, models=1, noise=0.6)
    repeated = pd.concat([population.frame] * 5, ignore_index=True)
    outcome = simulate(type(population)("", repeated, population.levels), trials=200, how="census")
    check_coverage(outcome)
    assert max(outcome.width_ratio.values()) <= 1.3


@pytest.mark.parametrize("slips", [0.01, 0.3])
def test_alpha_is_covered(slips):
    rng = np.random.default_rng(0)

    def labels(items):
        truth = rng.choice(3, items, p=[0.7, 0.2, 0.1])
        return np.where(rng.random((2, items)) < slips, rng.integers(3, size=(2, items)), truth)

    truth, covered = krippendorff.alpha(labels(200_000), level_of_measurement="ordinal"), []
    for seed in range(200):
        frame = pd.DataFrame(labels(150).T, columns=["a", "b"]).assign(judge=0)
        alpha = voirdire.audit(frame, judge="judge", humans=["a", "b"], seed=seed).to_dict()["humans"]["alpha"]
        covered.append((alpha["low"] <= truth <= alpha["high"], alpha["high"] - alpha["low"]))
    coverage, width = np.mean(covered, axis=0)
    assert coverage >= 0.92
    assert width < 0.35
