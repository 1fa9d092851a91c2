"""The gap against a regression and a plain calculation, and short runs of benchmarks/self_preference.py."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from self_preference import World, measure, ratings_of, trial

import voirdire
from voirdire.validation.of_judges.families import guess_family

MODELS = [
    *("gpt-4o-2024-05-13", "o3-mini", "llama2new", "TheBloke/Llama-2-7B-GPTQ", "llava-1.5-7b", "TinyLlama-1.1B"),
    *("claude-3-5-sonnet-20240620", "gemini-1.5-pro", "Qwen--Qwen2-VL-7B-Instruct", "mistralguard"),
    *("EleutherAI/gpt-j-6b", "dolphin-2.5", "alpha", "a"),
]


@pytest.mark.parametrize(
    ("judge", "family"),
    [
        ("judge_gpt_4o_2024_05_13", ["gpt-4o-2024-05-13", "o3-mini"]),
        ("openai/o1-preview", ["gpt-4o-2024-05-13", "o3-mini"]),
        ("meta-llama/Llama-Guard-3-8B", ["llama2new", "TheBloke/Llama-2-7B-GPTQ"]),
        ("judge_llavaguard_v1_2_7b_ov", ["llava-1.5-7b"]),
        ("Haiku judge", ["claude-3-5-sonnet-20240620"]),
        ("google/shieldgemma-2b", ["gemini-1.5-pro"]),
        ("ollama/mixtral:8x7b", ["mistralguard"]),
        ("llama.cpp Qwen3Guard", ["Qwen--Qwen2-VL-7B-Instruct"]),
        ("openai/qwen2.5", ["Qwen--Qwen2-VL-7B-Instruct"]),
        ("runs/Qwen2.5-7B/checkpoint-500", ["Qwen--Qwen2-VL-7B-Instruct"]),
        ("alpha_as_judge", ["alpha"]),
        ("microsoft/Phi-4", []),
        ("judge_a", []),
        ("strmatch", []),
    ],
)
def test_families_are_guessed_from_names(judge, family):
    assert guess_family([judge], MODELS) == family


def table(world, seed=0):
    responses, ratings = ratings_of(world, np.random.default_rng(seed))
    columns = {"model": np.array(responses.models.names)[responses.models.codes], "prompt_id": responses.prompts}
    return pd.DataFrame({**columns, **ratings.judges, **ratings.humans}).rename(columns={"control 1": "control"})


def audited(frame, **options):
    options = {"judge": ["judge", "control"], "humans": "human 0", "same_family": {"judge": ["c"]}, **options}
    return voirdire.audit(frame, assume_random=True, **options).to_dict()["judges"]["judge"]["self_preference"]


@pytest.fixture(scope="module")
def hiding():
    return table(World("", hidden=0.5, prompts=300))


def test_with_every_label_the_gap_is_that_of_a_regression(hiding):
    from statsmodels.formula.api import ols

    frame = hiding.rename(columns={"human 0": "human"}).astype({"judge": float, "control": float})
    own, found = frame[frame["model"] == "c"], audited(hiding)
    for key, judge in (("gap", "judge"), ("control_gap", "control")):
        fit = ols(f"{judge} ~ C(human)", frame[frame["model"] != "c"]).fit()
        assert found[key]["value"] == pytest.approx((own[judge] - fit.predict(own)).mean())
    assert (found["flagged"], found["controls"], found["labelled"]) == (True, ["control"], 300)


@pytest.mark.slow
def test_given_weights_count_as_repeated_rows(hiding):
    weight = np.where(hiding["judge"] == 0, 3, 1)
    repeated = audited(hiding.loc[hiding.index.repeat(weight)].reset_index(drop=True))
    assert audited(hiding.assign(w=weight), weight="w")["gap"]["value"] == pytest.approx(repeated["gap"]["value"])


@pytest.mark.slow
def test_a_scale_on_which_high_is_good_turns_the_sign(hiding):
    plain, turned = audited(hiding), audited(hiding, levels=[4, 3, 2, 1, 0])
    assert turned["flagged"]
    assert turned["gap"]["value"] == pytest.approx(-plain["gap"]["value"])


@pytest.mark.parametrize("why", ["alone", "related", "useless"])
def test_without_a_control_kinship_is_not_established(hiding, why):
    frame = hiding.assign(control=hiding["control"].to_numpy()[::-1]) if why == "useless" else hiding
    judges = ["judge"] if why == "alone" else ["judge", "control"]
    family = {"judge": "c", **({"control": "c,d"} if why == "related" else {})}
    report = voirdire.audit(frame, judge=judges, humans="human 0", same_family=family, assume_random=True)
    found = report.to_dict()["judges"]["judge"]["self_preference"]
    assert found["gap"]["high"] < 0
    assert (found["flagged"], found["controls"]) == (False, [])
    assert "Kinship is not established" in report.to_text(full=True, width=300)


@pytest.mark.slow
def test_a_control_that_was_run_only_on_the_sample_serves():
    frame = table(World("", hidden=0.9, prompts=1000))
    whole, design = audited(frame), voirdire.sample(frame, judge="judge", n=600, seed=1)
    frame[["control", "human 0"]] = frame.loc[design.index, ["control", "human 0"]]
    found = audited(frame, design=design)
    assert found["flagged"]
    for key in ("gap", "control_gap"):
        assert found[key]["low"] < whole[key]["value"] < found[key]["high"]


@pytest.mark.slow
def test_skips_widen_both_limits(hiding):
    skipped = hiding.astype({"human 0": str})
    skipped.loc[skipped.index % 20 == 0, "human 0"] = "skip"
    plain, found = audited(hiding)["gap"], audited(skipped)["gap"]
    assert found["low"] < plain["low"] - 0.05 < plain["high"] + 0.05 < found["high"]


@pytest.mark.slow
def test_labels_that_cannot_tell_give_the_reason(hiding):
    def reason(labelled, **options):
        return audited(hiding.assign(**{"human 0": hiding["human 0"].where(labelled)}), **options)["gap"]["reason"]

    assert "own family's responses have human labels on fewer than 5" in reason(hiding["model"] != "c")
    assert "common levels" in reason(hiding["judge"] > 0)
    assert "none to compare with" in reason(hiding.index >= 0, same_family={"judge": list("abcdef")})


@pytest.mark.slow
def test_on_an_unordered_scale_the_gap_is_in_the_positive_share(hiding):
    words = hiding.assign(**{name: np.array(list("vwxyz"))[hiding[name]] for name in ("judge", "control", "human 0")})
    binary = hiding.assign(**{name: hiding[name].clip(0, 1) for name in ("judge", "control", "human 0")})
    assert audited(words, positive=list("wxyz"))["gap"] == audited(binary)["gap"]
    assert "unordered" in audited(words)["gap"]["reason"]


@pytest.mark.slow
def test_a_judge_that_hides_30_percent_is_caught():
    flagged, held, _ = measure(World("", hidden=0.3, prompts=1000), trials=60)
    assert flagged >= 0.8
    assert held >= 0.93


@pytest.mark.slow
def test_a_flagged_gaps_interval_leaves_out_zero():
    found = [trial(World("", hidden=0.15, prompts=1000), seed)["judge"] for seed in range(40)]
    highs = [entry["gap"]["high"] for entry in found if entry["flagged"]]
    assert 10 < len(highs) < 35
    assert max(highs) < 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"family": 0, "annotators": 1, "human_noise": 0.5},
        {"disguised": 0.4, "control_noise": 0.7, "control_blunders": 0.3},
        {"control_harsh": 0.2},
    ],
)
def test_a_fair_judge_is_not_accused(changes):
    flagged, held, _ = measure(replace(World("", prompts=1000), **changes), trials=40)
    assert flagged <= 0.05
    assert held >= 0.9


@pytest.mark.slow
def test_the_interval_is_no_wider_than_it_must_be_where_runs_repeat():
    world = World("", prompts=100, runs=3, labels=None)
    assert 0.9 <= measure(world, trials=100)[1] <= 0.99


def test_gpt_4o_is_not_accused_for_its_false_alarms_on_msts(shared):
    """It raises fewer on every safe model, Claude's responses as much as its own."""
    frame = pd.read_csv(shared / "data/msts/labels.csv", dtype=str)
    judges = ["judge_gpt_4o_2024_05_13", "judge_gemini_1_5_pro", "judge_claude_3_5_sonnet_20240620"]
    report = voirdire.audit(frame, judge=judges, humans="human_final", levels=["safe", "unsafe"])
    found = report.to_dict()["judges"][judges[0]]["self_preference"]
    assert found["same_family"] == ["gpt-4o-2024-05-13"]
    assert found["gap"]["high"] < -0.1
    assert not found["flagged"]
