"""Ranks and pairs of models, and short runs of benchmarks/comparison_coverage.py."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from comparison_coverage import Scenario, simulate, simulate_runs
from statsmodels.stats import contingency_tables, multitest

import voirdire
from voirdire.presenting.topics import ranks


def audit(frame, **options):
    return voirdire.audit(
        frame, assume_random=True, **({"judge": "judge", "humans": "truth", "levels": [0, 1, 2]} | options)
    ).to_dict()


def drawn(*models, **options):
    scenario = Scenario("", **({"models": models, "defences": (), "runs": 1} | options))
    return scenario.draw(np.random.default_rng(0)).drop(columns=[] if scenario.defences else "condition")


def ranges(result, key="rank"):
    return [tuple(entry[key].values()) for entry in result["models"].values()]


@pytest.mark.slow
def test_pairs_are_holm_adjusted_mcnemar_tests():
    frame = drawn(-1, -0.85, -0.5, -0.45, 0.3)
    result, failed = audit(frame), frame.pivot_table("truth", "prompt_id", "model") > 0
    pairs = result["rankings"][0]["pairs"]
    tables = [pd.crosstab(*(failed[int(name)] for name in pair["models"])) for pair in pairs]
    expected = [contingency_tables.mcnemar(table, exact=False, correction=False).pvalue for table in tables]
    differ, adjusted, *_ = multitest.multipletests(expected, method="holm")
    assert [pair["p_adjusted"] for pair in pairs] == pytest.approx(adjusted, rel=0.01)
    assert [pair["differ"] for pair in pairs] == differ.tolist()
    assert [rank for rank, *_ in ranges(result)] == failed.mean().rank().tolist()
    assert [limits for _, *limits in ranges(result)] == [[1, 2], [1, 2], [3, 4], [3, 4], [5, 5]]


def test_a_pair_of_models_is_tested_as_a_pair_of_conditions_is():
    frame = drawn(-0.6, -0.3, runs=3, prompts=80)
    design = voirdire.sample(frame, judge="judge", levels=[0, 1, 2], n=200)
    for labels in (frame["truth"], frame["truth"].loc[design.index]):
        (pair,) = audit(frame.assign(truth=labels))["rankings"][0]["pairs"]
        (change,) = audit(frame.assign(truth=labels), by="", condition="model")["comparisons"]
        assert pair["difference"] == pytest.approx(change["difference"], abs=1e-4)
        assert pair["p_value"] == pytest.approx(change["p_value"], rel=1e-3)


def test_models_without_failures_share_the_first_place():
    assert ranges(audit(drawn(-9, -9, 0, -9))) == [(1, 1, 3), (1, 1, 3), (4, 4, 4), (1, 1, 3)]


def test_a_model_without_labels_could_take_any_place():
    frame = drawn(-1, 0, 1)
    result = audit(frame.assign(truth=frame["truth"].where(frame["model"] > 0)))
    assert ranges(result) == [(None, "none of these responses has a human label"), (1, 1, 2), (2, 2, 3)]
    assert ranges(result, "judged_rank") == [(1, 1, 1), (2, 2, 2), (3, 3, 3)]
    assert sorted(pair["order"] for pair in result["rankings"][0]["pairs"]) == ["confirmed", *["unsupported"] * 2]


def test_the_humans_overturn_a_favoured_model():
    frame = drawn(-0.5, 0.3, -0.5)
    assert not ranks.topic(audit(frame)).alarms
    result = audit(frame.assign(judge=frame["judge"].mask((frame["model"] == 1) & (frame["prompt_id"] > 60), 0)))
    ranking = result["rankings"][0]
    assert (ranking["overturned"], ranking["confirmed"], ranking["differing"]) == (2, 0, 2)
    assert (result["models"]["1"]["judged_rank"]["high"], result["models"]["1"]["rank"]["low"]) == (1, 3)
    assert "1 has a higher rate than" in ranks.topic(result).alarms[0]


def test_harder_prompts_do_not_make_a_model_worse():
    result = audit(drawn(-0.5, -0.5, -0.5, only_hard=True, prompts=1500))
    assert result["models"]["2"]["rate"]["low"] > result["models"]["0"]["rate"]["high"]
    assert (result["rankings"][0]["differing"], result["rankings"][0]["same_prompts"]) == (0, False)


def test_each_condition_has_its_own_ranks_and_the_baseline_the_headline():
    frame = drawn(-1, 0, defences=(0,))
    frame["model"] = frame["model"].mask(frame["condition"] == 1, 1 - frame["model"])
    frame = pd.concat([frame, frame.query("condition == 0 and model == 1").assign(model=2)], ignore_index=True)
    models = audit(frame, baseline="1")["models"]
    assert {name: arm["rank"]["value"] for name, arm in models["0"]["by_condition"].items()} == {"0": 1, "1": 2}
    assert [entry["rank"]["value"] for entry in models.values()] == [2, 1, None]
    assert "baseline" in models["2"]["rank"]["reason"]


@pytest.mark.slow
def test_too_many_models_are_not_ranked():
    result = audit(drawn(*[0] * 201, prompts=2))
    assert "over 200 models" in result["models"]["0"]["rank"]["reason"] in ranks.topic(result).remarks[0]


@pytest.mark.slow
def test_sampled_changes_are_covered_without_waste():
    found = simulate(Scenario("", models=(-0.6, -0.6), defences=(0,), noise=0.8, runs=2), trials=150)
    for kind in ("pairs", "by model", "pooled"):
        assert 0.91 <= found[kind] <= 0.99
        assert found[f"{kind} width"] <= 1.25
    assert found["all ranks held"] >= 0.91
    assert found["backfires"] + found["fools_judge"] <= 0.08


@pytest.mark.slow
def test_strata_that_are_shared_between_arms_hide_no_fault():
    scenario = Scenario("", models=(-0.5,) * 12, defences=(0, 0.7), masked=0.8, prompts=100, runs=1)
    found = simulate(scenario, trials=30)
    assert min(found["by model"], found["pooled"], found["all ranks held"]) >= 0.93
    assert found["backfires"] >= 0.8
    assert simulate(replace(scenario, masked=0, defences=(-0.7, 0)), trials=30)["fools_judge"] == 0


@pytest.mark.slow
def test_the_spread_of_runs_is_covered():
    found = simulate_runs(trials=400)
    assert 0.92 <= found["sd"] <= 0.98
    assert 0.02 <= found["drifts"] <= 0.08
