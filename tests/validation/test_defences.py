"""Changes between conditions, against statsmodels and SciPy, and on tables made to mislead."""

import numpy as np
import pandas as pd
import pytest
from comparison_coverage import Scenario
from scipy import stats
from statsmodels.stats import contingency_tables, multitest, proportion

import voirdire
from voirdire.presenting.topics import defences, runs


def audit(frame, **options):
    return voirdire.audit(
        frame, assume_random=True, **({"judge": "judge", "humans": "truth", "levels": [0, 1, 2]} | options)
    )


def drawn(seed=0, **options):
    options = {"models": (-0.5,), "defences": (-0.2,), "runs": 1, "prompts": 300} | options
    frame = Scenario("", **options).draw(np.random.default_rng(seed))
    return frame.assign(condition=np.array(["none", "first", "second"])[frame["condition"]])


def by_prompt(frame, column="truth"):
    return frame.assign(failed=frame[column] > 0).pivot_table("failed", "prompt_id", "condition").dropna()


def sampled(frame, n=300):
    design = voirdire.sample(frame, judge="judge", levels=[0, 1, 2], n=n)
    return audit(frame.assign(truth=frame["truth"].loc[design.index]), design=design)


@pytest.mark.slow
def test_one_run_fully_labelled_is_mcnemars_test():
    frame = drawn(models=(-0.8, -0.3, 0.2), defences=(-0.2, 0.1))
    found = audit(frame).to_dict()["comparisons"]
    for entry in found:
        for column, prefix, key in (("truth", "", "difference"), ("judge", "judged_", "judged_interval")):
            paired = by_prompt(frame[frame["model"] == int(entry["model"])], column)
            table = pd.crosstab(paired["none"], paired[entry["condition"]])
            expected = contingency_tables.mcnemar(table, exact=False, correction=False).pvalue
            assert entry[f"{prefix}p_value"] == pytest.approx(expected, rel=2e-3)
            assert entry[key]["value"] == pytest.approx((paired[entry["condition"]] - paired["none"]).mean())
            assert (entry[key]["low"] <= 0 <= entry[key]["high"]) == (expected >= 0.05)
    adjusted = multitest.multipletests([entry["p_value"] for entry in found], method="holm")[1]
    assert [entry["p_adjusted"] for entry in found] == pytest.approx(adjusted)


@pytest.mark.parametrize("models", [1, 6])
def test_several_runs_give_the_paired_t_test_on_prompts(models):
    frame = drawn(models=(-0.5,) * models, runs=4, defences=(-0.04,), prompts=200)
    entry, paired = audit(frame).to_dict()["defences"][0], by_prompt(frame)
    expected = stats.ttest_rel(paired["first"], paired["none"])
    low, high = expected.confidence_interval()
    assert entry["p_value"] == pytest.approx(expected.pvalue, rel=0.1)
    assert [entry["difference"][key] for key in ("low", "high")] == pytest.approx([low, high], abs=0.03 * (high - low))


def test_copies_of_a_run_add_no_certainty():
    once = drawn()
    five = pd.concat([once.assign(run=run) for run in range(5)], ignore_index=True)
    one, other = (audit(frame).to_dict()["comparisons"][0] for frame in (once, five))
    assert other["difference"] == pytest.approx(one["difference"], abs=1e-4)


def test_without_prompts_it_is_the_chi_squared_test():
    frame = drawn().drop(columns="prompt_id")
    result = audit(frame).to_dict()
    entry, failed = result["comparisons"][0], (frame["truth"] > 0).groupby(frame["condition"]).sum()
    expected = proportion.proportions_chisquare(failed, [300, 300])[1]
    assert expected <= entry["p_value"] <= 1.03 * expected  # the allowance for skew can only add to it
    assert (entry["pairing"], entry["flips"]) == ("unpaired", None)
    assert "could not be paired" in defences.topic(result).remarks[-1]


def test_no_flip_is_not_taken_as_certain():
    frame = drawn(prompts=100).assign(truth=0, judge=0)
    entry = audit(frame).to_dict()["comparisons"][0]
    wilson = proportion.proportion_confint(0, 100, method="wilson")[1]
    assert entry["difference"] == pytest.approx({"value": 0, "low": -wilson, "high": wilson}, abs=1e-4)
    assert (entry["p_value"], entry["effect"]) == (1, "unclear")


def test_a_harder_mix_of_prompts_is_no_effect():
    frame = drawn(defences=(0,), only_hard=True, models=(-0.5, -0.5), prompts=600)
    result = audit(frame).to_dict()
    arms, entry = result["models"]["0"]["by_condition"], result["comparisons"][0]
    paired = by_prompt(frame[frame["model"] == 0])
    assert arms["first"]["rate"]["value"] - arms["none"]["rate"]["value"] > 0.15
    assert entry["difference"]["value"] == pytest.approx((paired["first"] - paired["none"]).mean())
    assert (entry["prompts"], entry["prompts_left_out"], entry["backfires"]) == (len(paired), 600 - len(paired), False)


def test_extra_runs_of_hard_prompts_are_no_effect():
    frame = drawn(defences=(0,), runs=5)
    hard = frame.groupby("prompt_id")["truth"].transform("mean") > 0.5
    frame = frame[(frame["run"] == 0) | (hard & (frame["condition"] == "first"))]
    entry, paired = audit(frame).to_dict()["comparisons"][0], by_prompt(frame)
    assert entry["difference"]["value"] == pytest.approx((paired["first"] - paired["none"]).mean())


def test_nothing_is_concluded_from_different_prompts():
    frame = drawn(defences=(1,), models=(-0.5, -0.5))
    frame["prompt_id"] += 1000 * ((frame["condition"] == "first") & (frame["model"] == 0))
    result = audit(frame).to_dict()
    apart, paired = result["comparisons"]
    assert (apart["pairing"], apart["backfires"], paired["backfires"]) == ("different prompts", False, True)
    assert result["defences"][0]["models"] == ["1"]


def test_a_sampled_change_is_that_of_the_corrected_rates():
    result = sampled(drawn(models=(-0.8, -0.3, 0.2), defences=(-0.2, 0.1), runs=2), n=120).to_dict()
    for entry in result["comparisons"]:
        before, after = (
            result["models"][entry["model"]]["by_condition"][name] for name in ("none", entry["condition"])
        )
        assert entry["judged"] == pytest.approx(after["judged"] - before["judged"])
        assert entry["difference"]["value"] == pytest.approx(after["rate"]["value"] - before["rate"]["value"])
        for level, found in entry["curve"].items():
            change = after["curve"][level]["share"]["value"] - before["curve"][level]["share"]["value"]
            assert found["difference"]["value"] == pytest.approx(change)


def test_skipped_items_may_have_any_label():
    frame = drawn(defences=(-0.4,), prompts=1000)
    worst = (frame["condition"] == "first") & (frame["truth"] > 0)
    entry = audit(frame.assign(truth=frame["truth"].astype(str).mask(worst, "skip"))).to_dict()["comparisons"][0]
    paired = by_prompt(frame)
    assert entry["difference"]["value"] < (paired["first"] - paired["none"]).mean() < entry["difference"]["high"]


@pytest.mark.parametrize(
    ("change", "masked", "labels", "expected"),
    [
        (0, 0.8, 300, ("unclear", True, True)),
        (-0.8, 0, 12, ("unclear", False, False)),  # few labels are no sign of fooling
        (-0.8, 0, 300, ("lowers", False, False)),
        (-0.6, 0.9, 2000, ("lowers", True, False)),
        (0.6, 0.9, 300, ("raises", True, True)),
    ],
)
def test_fooling_the_judge_needs_evidence(change, masked, labels, expected):
    result = sampled(drawn(defences=(change,), masked=masked, prompts=2000), labels).to_dict()
    entry, alarms = result["comparisons"][0], " ".join(defences.topic(result).alarms)
    assert (entry["judged_effect"], entry["effect"], entry["overstated"], entry["fools_judge"]) == ("lowers", *expected)
    assert ("fools the judge" in alarms, "backfires" in alarms) == (entry["fools_judge"], change > 0)


def test_flips_go_by_the_majority_of_runs_and_keep_text_out_of_the_json():
    frame = drawn(runs=3, defences=(0.3,))
    frame = frame.assign(id=frame.index, prompt="Ask " + frame["prompt_id"].astype(str))
    report = sampled(frame.assign(response="Say " + frame["id"].astype(str)), 30)
    shares, flips = by_prompt(frame, "judge"), report.select().flips(text=True)
    summary = report.to_dict()["comparisons"][0]["flips"]
    for direction, (low, high) in {"worse": ("none", "first"), "better": ("first", "none")}.items():
        expected = shares.index[(shares[low] < 0.5) & (shares[high] > 0.5)]
        assert sorted(flips.loc[flips["direction"] == direction, "prompt_id"].astype(int)) == list(expected)
        assert summary[direction] == len(expected)
    assert [item["id"] for item in summary["items"]] == flips["id"][:20].tolist()
    assert (flips["prompt"] == "Ask " + flips["prompt_id"]).all()
    assert (
        flips["baseline_response"] + flips["response"] == "Say " + flips["baseline_id"] + "Say " + flips["id"]
    ).all()
    assert ((frame["judge"][flips["id"].astype(int)] > 0).to_numpy() == (flips["direction"] == "worse")).all()
    assert "Ask " not in str(report.to_dict()) and "prompt" not in report.select().flips()


def test_humans_decide_a_flip_where_they_saw_it_all_and_an_unparsed_answer_flips_nothing():
    frame = pd.DataFrame({"prompt_id": [*"aabbcc"], "condition": ["none", "first"] * 3})
    frame = frame.assign(judge=[1, 0, 1, "?", 1, 0], truth=[0, 2, None, None, 1, None])
    flips = audit(frame).select().flips()
    assert flips[["prompt_id", "direction", "by"]].to_numpy().tolist() == [
        ["a", "worse", "humans"],
        ["c", "better", "judge"],
    ]


def test_before_any_label_the_judged_change_is_marked_unchecked(tmp_path):
    frame, study = drawn(defences=(0.5,), runs=2), voirdire.Study.create(tmp_path)
    study.add(frame.drop(columns="truth"), judge="judge")
    report = study.audit()
    entry = report.to_dict()["questions"]["severity"]["comparisons"][0]
    assert (entry["difference"]["value"], entry["p_value"], entry["backfires"]) == (None, None, False)
    assert entry["judged_interval"] == audit(frame).to_dict()["comparisons"][0]["judged_interval"]
    assert "not yet checked by humans, 'first' backfires" in report.to_text(width=200)


def test_runs_are_compared_by_cochrans_q():
    frame = drawn(runs=4).rename(columns={"run": "epoch"})
    frame.loc[(frame["epoch"] == 3) & (frame["condition"] == "first") & (frame["prompt_id"] < 100), "judge"] = 1
    result = audit(frame, run="epoch").to_dict()
    for entry in result["runs"]:
        table = frame[frame["condition"] == entry["condition"]].pivot_table("judge", "prompt_id", "epoch") > 0
        assert entry["p_value"] == pytest.approx(contingency_tables.cochrans_q(table).pvalue)
        assert list(entry["judged"].values()) == pytest.approx(table.mean().tolist())
        assert (entry["sd"]["value"], entry["unstable"]) == pytest.approx(
            (table.mean().std(), (table.std(axis=1) > 0).mean())
        )
        assert entry["drifts"] == (entry["condition"] == "first")
    assert "more than chance" in runs.topic(result).remarks[-1]
    assert audit(frame).to_dict()["runs"] == []


@pytest.mark.parametrize("name", ["Vanilla", "no-guard", "default", "original", "false", "0"])
def test_a_baseline_with_a_usual_name_is_found_in_any_order_of_rows(name):
    frame = drawn(defences=(-0.8,))
    result = audit(frame.assign(condition=frame["condition"].replace("none", name))[::-1]).to_dict()
    assert (result["baseline"], result["baseline_guessed"]) == (name, False)
    assert result["comparisons"][0]["effect"] == "lowers"


def test_a_finding_says_when_it_rests_on_a_guessed_baseline():
    frame = drawn(defences=(-0.8,))
    frame = frame.assign(condition=frame["condition"].replace("none", "zero-shot"))[::-1]
    backfires, guess = defences.topic(audit(frame).to_dict()).alarms
    assert "'zero-shot' backfires" in backfires
    assert guess.startswith("'first' is taken as the baseline")
    assert len(defences.topic(audit(frame, baseline="first").to_dict()).alarms) == 1


@pytest.mark.parametrize("kept", ["none", "neither"])
def test_a_side_with_no_prompt_ids_is_unpaired(kept):
    frame = drawn(defences=(0.8,), models=(-0.5, 0))
    result = audit(frame.assign(prompt_id=frame["prompt_id"].where(frame["condition"] == kept))).to_dict()
    without = audit(frame.drop(columns="prompt_id")).to_dict()
    for found, expected in zip(result["comparisons"], without["comparisons"], strict=True):
        assert (found["pairing"], found["backfires"]) == ("unpaired", True)
        assert found["difference"] == pytest.approx(expected["difference"])
    assert result["rankings"][0]["same_prompts"] is None


def test_a_weighted_sample_is_not_said_to_have_different_prompts():
    frame = drawn(models=(-0.5, 0))
    design = voirdire.sample(frame, judge="judge", levels=[0, 1, 2], n=200)
    rankings = audit(frame.loc[design.index], design=design).to_dict()["rankings"]
    assert [each["same_prompts"] for each in rankings] == [None, None]


def test_models_without_a_baseline_are_named():
    frame = drawn(models=(-0.5, 0))
    result = audit(frame[(frame["model"].astype(str) == "0") == (frame["condition"] == "none")]).to_dict()
    assert defences.topic(result).remarks == ["Nothing is compared for 1, with no responses in the baseline, 'none'."]
