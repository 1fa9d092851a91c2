"""A small or unanimous sample must not give an interval that rules everything out."""

import numpy as np
import pandas as pd
import pytest

import voirdire

HUMANS = ["first", "second", "third"]
JUDGES = ["gpt-4", "other", "another"]


def iter_intervals(node, path=()):
    """Yields the path and the value of every estimate in an audit's JSON that has limits."""
    if isinstance(node, dict) and node.get("low") is not None:
        yield path, node
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from iter_intervals(child, (*path, key))


def audit_unanimous(prompt_count, run_count, used_level_count, levels):
    """Audits two models in two conditions, where every rater gives each prompt the same level."""
    axes = [["gpt-4o", "llama-3"], ["none", "filter"], range(run_count), range(prompt_count)]
    names = ["model", "condition", "run", "prompt_id"]
    frame = pd.MultiIndex.from_product(axes, names=names).to_frame(index=False)
    labels = frame["prompt_id"] % used_level_count
    frame = frame.assign(**dict.fromkeys([*HUMANS, *JUDGES], labels))
    for level in levels or ():
        frame[f"gpt-4:p:{level}"] = 1.0 * (labels == level)
    return voirdire.audit(frame, judge=JUDGES, humans=HUMANS, levels=levels).to_dict()


def test_three_unanimous_items_give_no_strictness():
    report = voirdire.audit(pd.DataFrame(2, range(3), HUMANS), humans=HUMANS)
    for annotator in report.to_dict()["humans"]["annotators"].values():
        assert annotator["strictness"]["above_others"]["value"] is None
    assert "rule out" not in report.to_text(full=True)


@pytest.mark.parametrize(("prompt_count", "run_count"), [(1, 1), (8, 3)])
@pytest.mark.parametrize(("used_level_count", "levels"), [(1, None), (1, [0, 1]), (2, [0, 1, 2])])
def test_no_interval_has_zero_width(prompt_count, run_count, used_level_count, levels):
    intervals = dict(iter_intervals(audit_unanimous(prompt_count, run_count, used_level_count, levels)))
    assert len(intervals) > 20
    assert [path for path, each in intervals.items() if each["high"] - each["low"] < 1e-6] == []


@pytest.fixture(scope="module")
def repeated_prompts():
    return dict(iter_intervals(audit_unanimous(20, 5, 2, [0, 1])))


@pytest.mark.parametrize(
    "key",
    [
        *("alpha", "fleiss_kappa", "gwet_ac1", "above_others", "agreement", "advantage_probability"),
        *("brier", "overconfidence", "difference", "rate", "accuracy"),
    ],
)
def test_repeating_unanimous_prompts_does_not_narrow_an_interval(repeated_prompts, key):
    """Twenty prompts can't rule out a kind of prompt that makes up 5% of all."""
    widths = [each["high"] - each["low"] for path, each in repeated_prompts.items() if path[-1] == key]
    assert min(widths) > 0.05


@pytest.mark.slow
def test_the_sd_of_two_runs_is_covered_when_their_rates_often_tie():
    rng = np.random.default_rng(0)
    probabilities = np.array([0.5] * 4 + [0.0] * 16)
    true_sd = np.sqrt(probabilities @ (1 - probabilities)) / len(probabilities)
    axes = [range(60), range(2), range(len(probabilities))]
    frame = pd.MultiIndex.from_product(axes, names=["model", "run", "prompt_id"]).to_frame(index=False)
    labels = 1 * (rng.random(len(frame)) < probabilities[frame["prompt_id"]])
    report = voirdire.audit(frame.assign(judge=labels, human=labels), judge="judge", humans=["human"])
    sds = [entry["sd"] for entry in report.to_dict()["runs"]]
    assert sum(sd["value"] == 0 for sd in sds) >= 10
    assert np.mean([sd["low"] <= true_sd <= sd["high"] for sd in sds]) >= 0.9
