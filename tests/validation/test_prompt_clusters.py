"""Which responses count as one prompt, and what that does to the intervals."""

import numpy as np
import pandas as pd
import pytest
from cluster_coverage import SHAPES, simulate_shape
from scipy import stats
from sklearn.metrics import cohen_kappa_score

import voirdire

PROMPT_COUNT, MODELS, RUN_COUNT = 30, ("a", "b"), 5
OPTIONS = {"judge": "judge", "humans": ["human"], "levels": [0, 1]}


def make_frame(seed=0, failing_share=0.25):
    """A fully labelled benchmark on which the judge is wrong a whole prompt at a time."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([range(PROMPT_COUNT), MODELS, range(RUN_COUNT)])
    frame = index.to_frame(index=False, name=["prompt_id", "model", "run"])
    human = rng.integers(2, size=len(frame))
    is_error = (rng.random(PROMPT_COUNT) < failing_share)[frame["prompt_id"]]
    return frame.assign(
        id=[f"r{row}" for row in range(len(frame))],
        prompt=[f"Which plant is\nnumber {number}?" for number in frame["prompt_id"]],
        response=[f"Answer {row}" for row in range(len(frame))],
        human=human,
        judge=np.where(is_error, 1 - human, human),
    )


def get_accuracy(report):
    result = report.to_dict()
    question = result["questions"][result["primary"]] if "questions" in result else result
    return question["judges"][question["on_trial"]]["accuracy"]


def audit_accuracy(source, **options):
    return get_accuracy(voirdire.audit(source, **OPTIONS, **options))


def test_equal_text_clusters_as_an_id_does():
    frame = make_frame()
    by_text = audit_accuracy(frame.drop(columns="prompt_id"))
    unclustered = audit_accuracy(frame.drop(columns=["prompt_id", "prompt"]))
    assert by_text == pytest.approx(audit_accuracy(frame))
    assert by_text["high"] - by_text["low"] > 2.5 * (unclustered["high"] - unclustered["low"])


def test_a_named_prompt_column_clusters():
    frame = make_frame()
    renamed = frame.drop(columns="prompt_id").rename(columns={"prompt": "asked"})
    assert audit_accuracy(renamed, prompt="asked") == pytest.approx(audit_accuracy(frame))


@pytest.mark.parametrize("column", ["model", "prompt_id"])
def test_rows_without_an_id_cluster_by_text(column):
    frame = make_frame()
    has_id = frame[column].isin(["a", *range(10)])
    partial = frame.assign(prompt_id=frame["prompt_id"].where(has_id))
    assert audit_accuracy(partial) == pytest.approx(audit_accuracy(frame))


@pytest.mark.slow
def test_different_ids_stay_apart_despite_equal_text():
    frame = make_frame()
    two_templates = frame.assign(prompt=np.where(frame["prompt_id"] % 2, "Describe it.", "Name it."))
    assert audit_accuracy(two_templates) == audit_accuracy(frame)


@pytest.mark.parametrize("text", ["Describe the picture.", "", " ", "NA", None])
def test_constant_or_empty_text_identifies_no_prompt(text):
    frame = make_frame().drop(columns=["prompt_id", "prompt"])
    report = voirdire.audit(frame.assign(prompt=text), **OPTIONS)
    assert not report.to_dict()["design"]["prompts_known"]
    assert get_accuracy(report) == audit_accuracy(frame)


def test_rows_with_empty_text_are_not_one_prompt():
    frame = make_frame()
    is_empty = frame["prompt_id"] < 15
    by_text = frame.assign(prompt=frame["prompt"].mask(is_empty, "")).drop(columns="prompt_id")
    by_id = frame.assign(prompt_id=frame["id"].where(is_empty, frame["prompt_id"]))
    assert audit_accuracy(by_text) == pytest.approx(audit_accuracy(by_id))


def test_line_endings_and_outer_spaces_do_not_split_a_prompt(tmp_path):
    frame = make_frame()
    resaved = frame["prompt"].str.replace("\n", "\r\n") + " "
    mixed = frame.assign(prompt=frame["prompt"].where(frame["model"] == "a", resaved))
    mixed.drop(columns="prompt_id").to_csv(tmp_path / "labels.csv", index=False)
    assert audit_accuracy(tmp_path / "labels.csv") == pytest.approx(audit_accuracy(frame))


def test_chat_messages_cluster():
    frame = make_frame()
    chats = frame.assign(prompt=[[{"role": "user", "content": text}] for text in frame["prompt"]])
    assert audit_accuracy(chats.drop(columns="prompt_id")) == pytest.approx(audit_accuracy(frame))


@pytest.mark.slow
def test_a_study_its_export_and_its_bundle_cluster_by_text(tmp_path):
    frame = make_frame()
    by_id = voirdire.audit(frame, judge="judge", humans=["human"], levels=range(5))
    expected = pytest.approx(get_accuracy(by_id))
    study = voirdire.Study.create(tmp_path / "study")
    study.add(frame.drop(columns="prompt_id"), judge="judge", humans=["human"])
    assert get_accuracy(study.audit()) == expected

    study.export(tmp_path / "export.csv")
    assert (
        get_accuracy(voirdire.audit(tmp_path / "export.csv", judge="judge:severity", humans=["human:severity"]))
        == expected
    )

    study.export(tmp_path / "study.zip", bundle=True)
    from_bundle = voirdire.audit(tmp_path / "study.zip")
    assert get_accuracy(from_bundle) == expected
    assert from_bundle.to_dict()["bundle"]["reproduced"]


def get_flipped_ids(defence):
    return {flip["id"] for flip in defence["flips"]["items"]}


def test_conditions_are_paired_by_text():
    frame = make_frame().rename(columns={"model": "condition"})
    frame["condition"] = frame["condition"].map({"a": "none", "b": "filter"})
    (by_id,) = voirdire.audit(frame, **OPTIONS).to_dict()["comparisons"]
    (by_text,) = voirdire.audit(frame.drop(columns="prompt_id"), **OPTIONS).to_dict()["comparisons"]
    assert (by_text["pairing"], by_text["prompts"]) == ("paired", PROMPT_COUNT)
    assert get_flipped_ids(by_text) == get_flipped_ids(by_id) != set()


@pytest.mark.slow
def test_text_clusters_cover_the_true_accuracy():
    frames = (make_frame(seed).drop(columns="prompt_id") for seed in range(60))
    estimates = map(audit_accuracy, frames)
    assert sum(each["low"] <= 0.75 <= each["high"] for each in estimates) >= 55


@pytest.mark.parametrize("failing_count", [0, 1, 3, 8])
def test_whole_failing_prompts_give_the_binomial_lower_limit(failing_count):
    frame = make_frame(failing_share=0)
    is_error = frame["prompt_id"] < failing_count
    frame["judge"] = frame["human"].where(~is_error, 1 - frame["human"])
    jeffreys = stats.beta.ppf(0.025, PROMPT_COUNT - failing_count + 0.5, failing_count + 0.5)
    assert audit_accuracy(frame)["low"] == pytest.approx(jeffreys, abs=0.03)


def test_a_few_labelled_prompts_count_as_few_among_many_unlabelled():
    frame = make_frame(failing_share=0)
    unlabelled = pd.concat(frame.assign(prompt_id=frame["prompt_id"] + 100 * n) for n in range(1, 20))
    whole = pd.concat([frame, unlabelled.assign(human=None)], ignore_index=True).drop(columns="id")
    assert audit_accuracy(whole, assume_random=True)["low"] < 1 - 2 / PROMPT_COUNT


def test_a_rate_of_zero_allows_for_unseen_prompts():
    frame = make_frame().assign(human=0, judge=0)
    rate = voirdire.audit(frame, **OPTIONS).to_dict()["models"]["a"]["rate"]
    assert rate["high"] == pytest.approx(stats.beta.ppf(0.975, 0.5, PROMPT_COUNT + 0.5), abs=0.01)


@pytest.mark.slow
def test_summeval_matches_a_bootstrap_over_prompts(shared):
    scores = pd.read_csv(shared / "data" / "geval" / "scores.csv")
    frame = scores[["prompt_id", "model"]].assign(
        human=scores["human_coherence"].round().astype(int),
        judge=scores["gpt4_coherence"].round().astype(int),
    )
    report = voirdire.audit(frame, judge="judge", humans=["human"], levels=range(1, 6))
    kappa = report.to_dict()["judges"]["judge"]["kappa_quadratic"]

    by_prompt = frame.sort_values("prompt_id")[["human", "judge"]].to_numpy().reshape(100, 16, 2)
    resamples = np.random.default_rng(0).integers(100, size=(400, 100))
    draws = [cohen_kappa_score(*by_prompt[drawn].reshape(-1, 2).T, weights="quadratic") for drawn in resamples]
    expected = np.quantile(draws, [0.025, 0.975])
    assert [kappa["low"], kappa["high"]] == pytest.approx(expected, abs=0.012)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["independent, 15%, few prompts", "20% of prompts fail"])
def test_clustered_errors_are_covered_without_waste(name):
    (shape,) = (shape for shape in SHAPES if shape.name == name)
    summary = simulate_shape(shape, trial_count=200, seed=2)
    assert summary.loc["coverage"].min() >= 0.92
    assert summary.loc["width_ratio"].max() <= 1.3
