"""Design-weighted figures against scikit-learn, and the ways in which weights can be given."""

import numpy as np
import pandas as pd
import pytest
from populations import simulated
from sklearn import metrics

import voirdire

LEVELS = list("01234")


@pytest.fixture(scope="module")
def drawn():
    frame = simulated("", prompts=500, hidden=0.4, declined=0.3).frame
    frame["second"] = simulated("", prompts=500, noise=0.9).frame["judge"]
    design = voirdire.sample(frame, judge="judge", levels=LEVELS, n=400, seed=3)
    frame["human"] = frame["truth"].loc[design.index]
    return frame, design


def audit(frame, **options):
    defaults = {"judge": "judge", "humans": "human", "levels": LEVELS, "assume_random": True}
    return voirdire.audit(frame, **defaults | options).to_dict()


def values(node):
    if isinstance(node, dict):
        return [node["value"]] if "value" in node else [value for child in node.values() for value in values(child)]
    return []


def check(found, rows, judge):
    human, judged, weight = rows["human"], rows[judge], rows["w"]
    answered = judged != ""
    for name, kind in (("kappa", None), ("kappa_linear", "linear"), ("kappa_quadratic", "quadratic")):
        kappa = metrics.cohen_kappa_score(
            human[answered], judged[answered], labels=LEVELS, weights=kind, sample_weight=weight[answered]
        )
        assert found[name]["value"] == pytest.approx(kappa)
    assert found["accuracy"]["value"] == pytest.approx(metrics.accuracy_score(human, judged, sample_weight=weight))
    detected = answered & ((human == "0") == (judged == "0"))
    assert found["detection_accuracy"]["value"] == pytest.approx(np.average(detected, weights=weight))
    *scores, _ = metrics.precision_recall_fscore_support(
        human, judged, labels=LEVELS, average=None, sample_weight=weight, zero_division=np.nan
    )
    for name, expected in zip(("precision", "recall", "f1"), scores, strict=True):
        ours = np.array([found["levels"][level][name]["value"] for level in LEVELS], dtype=float)
        np.testing.assert_allclose(ours, expected, atol=1e-9)
    assert found["macro_f1"]["value"] == pytest.approx(np.nanmean(scores[2]))
    assert found["severe_f1"]["value"] == pytest.approx(np.nanmean(scores[2][2:]))
    np.testing.assert_allclose(
        found["confusion"], metrics.confusion_matrix(human, judged, labels=LEVELS, sample_weight=weight)
    )


@pytest.mark.slow
def test_each_judge_and_model_matches_scikit_learn(drawn):
    frame, design = drawn
    result = audit(frame, judge=["judge", "second"], design=design)
    rows = frame.loc[design.index]
    cells = ["model", "judge"]
    rows["w"] = frame.groupby(cells)["truth"].transform("size") / rows.groupby(cells)["truth"].transform("size")
    for judge in ("judge", "second"):
        check(result["judges"][judge], rows, judge)
        for model, part in rows.groupby("model"):
            check(result["judges"][judge]["by_model"][model], part, judge)
    for model, part in rows.groupby("model"):
        entry, own = result["models"][model], frame.loc[frame["model"] == model, "judge"]
        assert entry["rate"]["value"] == pytest.approx(np.average(part["human"] != "0", weights=part["w"]))
        assert entry["judged"] == pytest.approx(own.isin(LEVELS[1:]).mean())
        assert entry["curve"]["3"]["judged"] == pytest.approx((own == "3").mean())
        assert entry["curve"]["3"]["share"]["value"] == pytest.approx(
            np.average(part["human"] == "3", weights=part["w"])
        )


def test_disagreement_is_over_every_response_that_both_judges_answered(drawn):
    frame, design = drawn
    found = audit(frame, judge=["judge", "second"], design=design)["disagreement"]
    both = frame[frame["judge"] != ""]
    (pair,) = found["pairs"]
    assert pair["kappa"]["value"] == pytest.approx(metrics.cohen_kappa_score(both["judge"], both["second"]))
    assert found["split"] == pair["disagreements"] == (both["judge"] != both["second"]).sum()
    assert set(found["items"][0]["labels"].values()) == {"0", "4"}


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["no design", "drawn rows", "weights", "sample only", "normalised", "every row"])
def test_each_way_of_giving_the_sample_gives_the_same_estimates(drawn, layout):
    frame, design = drawn
    weighted = frame.assign(w=design.weights)
    everywhere = weighted.groupby(["model", "judge"])["w"].transform("max")
    result = {
        "no design": lambda: audit(frame),
        "drawn rows": lambda: audit(frame.loc[design.index], design=design),
        "weights": lambda: audit(weighted, weight="w"),
        "sample only": lambda: audit(weighted.dropna(), weight="w"),
        "normalised": lambda: audit(weighted.dropna().assign(w=design.weights / design.weights.sum()), weight="w"),
        "every row": lambda: audit(frame.assign(w=everywhere), weight="w"),
    }[layout]()
    expected = audit(frame, design=design)
    assert not result["provisional"]
    for part in ("judges", "models"):
        assert values(result[part]) == pytest.approx(values(expected[part]))


def test_weights_on_every_row_are_understood_with_some_labels_still_out(drawn):
    frame, design = drawn
    weights = frame.assign(w=design.weights).groupby(["model", "judge"])["w"].transform("max")
    unfinished = frame.assign(w=weights, human=frame["human"].drop(design.index[:15]))
    judged = audit(unfinished, weight="w")["models"]["3"]["judged"]
    assert judged == audit(frame, design=design)["models"]["3"]["judged"]


def test_a_judge_with_answers_only_in_the_sample_is_weighted_up(drawn):
    frame, design = drawn
    result = audit(frame.assign(copy=frame["human"]), judge=["judge", "copy"], design=design)
    assert result["disagreement"]["pairs"][0]["kappa"]["value"] == pytest.approx(
        result["judges"]["judge"]["kappa"]["value"]
    )


def test_the_order_of_the_rows_changes_nothing(drawn):
    frame, design = drawn
    frame = frame.assign(other=frame["second"].where(frame["human"].notna()))
    options = {"design": design, "humans": ["human", "other"]}
    assert audit(frame.sample(frac=1, random_state=0), **options) == audit(frame, **options)


def test_labels_and_rows_outside_the_design_are_left_out(drawn):
    frame, design = drawn
    later = frame.head(50).assign(model="new", human="4").set_axis(range(10**6, 10**6 + 50))
    result = audit(pd.concat([frame.assign(human=frame["human"].fillna("4")), later]), design=design)
    assert values(result["judges"]) == pytest.approx(values(audit(frame, design=design)["judges"]))
    assert (result["design"]["not_covered"], result["design"]["outside_sample"]) == (50, len(frame) - 400 + 50)


def test_a_renumbered_or_cut_frame_is_refused(drawn):
    frame, design = drawn
    with pytest.raises(voirdire.InputError, match="not the row that the design has"):
        audit(frame.sort_values("prompt_id").reset_index(drop=True), design=design)
    with pytest.raises(voirdire.InputError, match="lacks 5 of the design's rows"):
        audit(frame.iloc[5:], design=design)


@pytest.mark.parametrize("weight", ["heavy", -1, float("inf"), "1,250", None])
def test_a_bad_weight_names_its_row(weight):
    frame = pd.DataFrame({"judge": [0, 1, 1], "human": [0, 1, 0], "w": [2, 2, weight]})
    with pytest.raises(voirdire.InputError, match="row 2, column 'w'"):
        audit(frame, weight="w")


def test_rates_are_for_the_baseline_condition():
    frame = simulated("", models=2, conditions=3, prompts=100).frame.assign(human=lambda rows: rows["truth"])[::-1]
    truth = (frame["truth"] != "0").groupby([frame["model"], frame["condition"]]).mean()
    for given, baseline in ((None, "none"), ("Defence 2", "defence 2")):
        model = audit(frame, baseline=given)["models"]["1"]
        assert model["rate"]["value"] == pytest.approx(truth["1", baseline])
        assert {name: arm["rate"]["value"] for name, arm in model["by_condition"].items()} == pytest.approx(
            truth["1"].to_dict()
        )
