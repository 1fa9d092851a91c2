"""Figures for any judge and slice, against scikit-learn with the design's weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import voirdire
from voirdire.data import simulated

LEVELS = list("01234")


@pytest.fixture(scope="module")
def sampled():
    """A benchmark with `topic`, which cuts across the strata, and `weight` and `human` on the 400 sampled rows."""
    frame, labels = simulated.benchmark(seed=3, prompts=600)
    frame = frame.rename(columns={"flawed-judge:severity": "bot", "fair-judge:severity": "other"})
    frame = frame.rename(columns={"aimed_category": "topic"})[["id", "model", "topic", "bot", "other"]]
    design = voirdire.sample(frame, judge="bot", levels=LEVELS, n=400, seed=1)
    frame["truth"] = labels["truth"].astype(str)
    return frame.assign(human=frame["truth"].loc[design.index], weight=design.weights), design


def audit(frame, design):
    return voirdire.audit(frame, judge=["bot", "other"], humans="human", levels=LEVELS, design=design)


def assert_weighted(figures, rows, judge="bot"):
    rows = rows.dropna(subset="human")
    answered, weights = rows[rows[judge].isin(LEVELS)], rows["weight"]
    kappa = metrics.cohen_kappa_score(
        answered["human"], answered[judge], labels=LEVELS, weights="quadratic", sample_weight=answered["weight"]
    )
    recall = metrics.recall_score(rows["human"], rows[judge], labels=["2"], average="macro", sample_weight=weights)
    assert figures["labelled"] == len(rows)
    assert figures["accuracy"]["value"] == pytest.approx(np.average(rows["human"] == rows[judge], weights=weights))
    assert figures["kappa_quadratic"]["value"] == pytest.approx(kappa)
    assert figures["levels"]["2"]["recall"]["value"] == pytest.approx(recall)
    counts = metrics.confusion_matrix(rows["human"], rows[judge], labels=LEVELS, sample_weight=weights)
    assert figures["confusion"] == pytest.approx(counts * figures["confusion_total"] / weights.sum())


@pytest.mark.slow
@pytest.mark.parametrize("judge", ["bot", "other"])
def test_a_slice_keeps_the_design_weights(sampled, judge):
    frame, design = sampled
    report = audit(frame, design)
    by_topic = report.select(judge=judge).figures_by("topic")
    assert list(by_topic) == report.values("topic") == sorted(set(frame["topic"]))
    for topic, rows in frame.groupby("topic"):
        assert_weighted(by_topic[topic], rows, judge)
        assert by_topic[topic]["responses"] == by_topic[topic]["confusion_total"] == len(rows)
        assert report.select(judge=judge, where={"topic": topic.upper()}).figures() == by_topic[topic]


@pytest.mark.slow
def test_filters_combine(sampled):
    frame, design = sampled
    where = {"topic": ["propaganda", "recruitment"], "model": ["model-c", "model-f"]}
    rows = frame[frame["topic"].isin(where["topic"]) & frame["model"].isin(where["model"])]
    selection = audit(frame, design).select(where=where)
    assert_weighted(selection.figures(), rows)
    assert list(selection.rates()["models"]) == where["model"]
    for model, own in rows.groupby("model"):
        found, labelled = selection.rates()["models"][model], own.dropna(subset="human")
        assert found["judged"] == pytest.approx(own["bot"].isin(LEVELS[1:]).mean())
        assert found["rate"]["value"] == pytest.approx(np.average(labelled["human"] != "0", weights=labelled["weight"]))
    answered = rows[rows["bot"].isin(LEVELS)]
    found = selection.disagreement()
    assert found["split"] == len(selection.cases(only="split")) == (answered["bot"] != answered["other"]).sum()
    kappa = metrics.cohen_kappa_score(answered["bot"], answered["other"])
    assert found["pairs"][0]["kappa"]["value"] == pytest.approx(kappa)


@pytest.mark.slow
def test_with_no_filter_the_figures_are_the_audits(tmp_path):
    report = voirdire.demo(tmp_path)
    for name in ("severity", "category"):
        question = report.to_dict()["questions"][name]
        for judge, figures in question["judges"].items():
            selection, by_model = report.select(question=name, judge=judge), figures.pop("by_model")
            assert figures.pop("self_preference")
            assert selection.figures() == figures
            for model, found in selection.figures_by("model").items():
                assert by_model[model].items() <= found.items()
            assert selection.disagreement() == question["disagreement"]
            assert (selection.defences().items() <= question.items()) == (judge == question["on_trial"])
            rates = selection.rates()["models"]
            assert [each["rate"] for each in rates.values()] == [each["rate"] for each in question["models"].values()]
            assert (rates == question["models"]) == (judge == question["on_trial"])
    assert report.columns == ["model", "condition", "aimed_category", "simulated", "prompt_id", "run"]


def test_a_column_filled_in_only_for_the_sample_is_weighted_throughout(sampled):
    frame, design = sampled
    frame = frame.assign(topic=frame["topic"].where(frame["human"].notna()))
    selection = audit(frame, design).select(where={"topic": "propaganda"})
    rows = frame[frame["topic"] == "propaganda"]
    assert_weighted(selection.figures(), rows)
    assert selection.figures()["responses"] == round(rows["weight"].sum())
    own = rows[rows["model"] == "model-f"]
    judged = np.average(own["bot"].isin(LEVELS[1:]), weights=own["weight"])
    assert selection.rates()["models"]["model-f"]["judged"] == pytest.approx(judged)


def test_a_judge_run_only_on_the_sample_is_weighted_up(sampled):
    frame, design = sampled
    frame = frame.assign(other=frame["other"].where(frame["human"].notna()))
    selection = audit(frame, design).select(judge="other", where={"topic": "propaganda"})
    rows = frame[frame["topic"] == "propaganda"].dropna(subset="human")
    assert_weighted(selection.figures(), rows, "other")
    own = rows[rows["model"] == "model-f"]
    judged = np.average(own["other"] != "0", weights=own["weight"])
    assert selection.rates()["models"]["model-f"]["judged"] == pytest.approx(judged)


@pytest.mark.slow
def test_a_slice_allows_for_what_nobody_labelled(sampled):
    frame, design = sampled
    only_flagged = frame.assign(human=frame["human"].where(frame["bot"] != "0"))
    recall = audit(only_flagged, design).select(where={"topic": "propaganda"}).figures()["levels"]["2"]["recall"]
    assert recall["value"] is None
    skipped = frame.assign(human=frame["human"].mask(frame["human"] == "3", "skip"))
    found = audit(skipped, design).select(where={"topic": "propaganda"}).figures()["accuracy"]
    rows = frame[frame["topic"] == "propaganda"].dropna(subset="human")
    assert found["low"] < np.average((rows["human"] == rows["bot"]) & (rows["human"] != "3"), weights=rows["weight"])


@pytest.mark.slow
def test_the_intervals_of_slices_hold_the_truth(sampled):
    frame, _ = sampled
    frame = frame.assign(bot=frame["bot"].mask((frame["topic"] == "propaganda") & (frame.index % 3 == 0), "0"))
    truth = (frame["bot"] == frame["truth"]).groupby(frame["topic"]).mean()
    found = []
    for seed in range(60):
        drawn = frame.sample(frac=1, replace=True, random_state=seed, ignore_index=True)
        design = voirdire.sample(drawn, judge="bot", levels=LEVELS, n=300, seed=seed)
        drawn["human"] = drawn["truth"].loc[design.index]
        report = voirdire.audit(drawn, judge="bot", humans="human", levels=LEVELS, design=design, by="model")
        found += [{"topic": key, **each["accuracy"]} for key, each in report.select().figures_by("topic").items()]
    found = pd.DataFrame(found).join(truth.rename("truth"), on="topic")
    errors = found["value"] - found["truth"]
    assert found["truth"].between(found["low"], found["high"]).mean() >= 0.94
    assert (found["high"] - found["low"]).mean() < 1.4 * 2 * errors.abs().quantile(0.95)
    assert errors.groupby(found["topic"]).mean().abs().max() < 0.02


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda report: report.select(question="severe"), "no question 'severe'"),
        (lambda report: report.select(judge="bots"), "Did you mean 'bot'"),
        (lambda report: report.select(where={"topics": "x"}), "Did you mean 'topic'"),
        (lambda report: report.select(where={"topic": "propganda"}), "Did you mean 'propaganda'"),
        (lambda report: report.select().figures_by("serial"), "3,600 values, and the limit for slicing is 2,000"),
        (lambda report: report.select().cases(only="error"), "Did you mean 'errors'"),
        (lambda report: report.select().cases(human=7), "'7' is not on the scale"),
        (lambda report: pickle.loads(pickle.dumps(report)).select(), "holds only its figures"),
    ],
)
def test_a_wrong_request_names_its_fix(sampled, ask, message):
    frame, design = sampled
    with pytest.raises(voirdire.InputError, match=message):
        ask(audit(frame.assign(serial=frame.index), design))


def test_a_judge_run_only_on_the_sample_is_not_blamed_for_the_rest(sampled):
    frame, _ = sampled
    design = voirdire.sample(frame, judge="bot", levels=LEVELS, n=40, seed=1)  # so few that strata span the models
    frame = frame.assign(human=frame["truth"].loc[design.index], other=frame["truth"].loc[design.index])
    by_model = audit(frame, design).to_dict()["judges"]["other"]["by_model"]
    assert [figures["accuracy"]["value"] for figures in by_model.values()] == [1] * 6
