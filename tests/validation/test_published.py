"""Figures against published examples and against reference values from other libraries."""

import json

import numpy as np
import pandas as pd
import pytest

import voirdire

HEADLINE = ("accuracy", "detection_accuracy", "kappa", "kappa_linear", "kappa_quadratic", "macro_f1", "severe_f1")


def exactly(value):
    return None if value is None else pytest.approx(value, abs=1e-9)


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "data/reference.json").read_text())


def rows_of(table):
    return pd.DataFrame([cell for cell, n in np.ndenumerate(table) for _ in range(n)], columns=["judge", "human"])


def among(ratings, **options):
    frame = pd.DataFrame(ratings).add_prefix("rater")
    humans = list(frame.columns)
    frame["judge"] = frame.bfill(axis=1).iloc[:, 0]
    return voirdire.audit(frame, judge="judge", humans=humans, **options).to_dict()["humans"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["xstest", "msts"])
def test_every_reference_figure(shared, reference, name):
    expected = reference[name]
    result = voirdire.audit(
        shared / "data" / expected["file"],
        judge=list(expected["judges"]),
        humans=expected["humans"]["columns"],
        final=expected["truth"],
        levels=expected["level_order"],
    ).to_dict()
    assert result["verdict"] == "fail"
    for judge, figures in expected["judges"].items():
        found = result["judges"][judge]
        assert (found["unparsed"], found["confusion"]) == (figures["unparsed"], figures["confusion"])
        assert {key: found[key]["value"] for key in HEADLINE} == {key: exactly(figures[key]) for key in HEADLINE}
        for level, scores in figures["levels"].items():
            for key, value in scores.items():
                assert found["levels"][level][key]["value"] == exactly(value)
        own = voirdire.audit(
            shared / "data" / expected["file"], judge=judge, final=expected["truth"], levels=expected["level_order"]
        ).to_dict()["models"]
        assert {model: own[model]["judged"] for model in own} == exactly(figures["judged_rate"])
        assert {model: own[model]["rate"]["value"] for model in own} == exactly(expected["human_rate"])
    humans, (pair,) = result["humans"], result["humans"]["pairs"]
    assert humans["alpha"]["value"] == exactly(expected["humans"]["alpha_ordinal"])
    assert humans["fleiss_kappa"]["value"] == exactly(expected["humans"]["fleiss_kappa"])
    assert pair["kappa"]["value"] == exactly(expected["humans"]["cohen_kappa"])
    assert pair["agreement"]["value"] == exactly(expected["humans"]["all_agree"])


def test_convabuse_with_uneven_numbers_of_labels(shared, reference):
    long = pd.read_csv(shared / "data/convabuse/labels_long.csv").drop_duplicates(["item", "annotator"], keep="last")
    humans = among(long.pivot(index="item", columns="annotator", values="severity"))
    expected = reference["convabuse"]["humans"]["keep_last"]
    assert humans["alpha"]["value"] == exactly(expected["alpha_ordinal"])
    assert humans["fleiss_kappa"]["value"] == exactly(expected["fleiss_kappa_on_items_with_exactly_3_labels"])
    assert (humans["fleiss_items"], humans["weak"]) == (expected["n_items_with_exactly_3_labels"], True)


def test_krippendorffs_example(golden):
    given, expected = golden["krippendorff_2011"]
    assert among(given["ratings"])["alpha"]["value"] == exactly(expected["ordinal"])
    words = [[label and f"kind {label}" for label in row] for row in given["ratings"]]
    assert among(words)["alpha"]["value"] == exactly(expected["nominal"])


@pytest.mark.parametrize("case", ["fleiss_wikipedia", "fleiss_1971"])
def test_fleiss_examples(golden, case):
    given, expected = golden[case]
    ratings = [np.repeat(range(len(row)), row) for row in given["counts"]]
    assert among(ratings)["fleiss_kappa"]["value"] == exactly(expected["kappa"])


@pytest.mark.parametrize(
    ("case", "names"),
    [
        ("cohen_1968", {"kappa": "kappa", "kappa_linear": "linear_kappa", "kappa_quadratic": "quadratic_kappa"}),
        ("sas_kappa_unused_level", {"kappa": "kappa", "kappa_linear": "linear_kappa"}),
        ("gwet_abstractors", {"kappa": "cohen_kappa"}),
    ],
)
def test_cohens_kappa_examples(golden, case, names):
    given, expected = golden[case]
    found = voirdire.audit(rows_of(given["table"]), judge="judge", humans="human").to_dict()["judges"]["judge"]
    assert {ours: found[ours]["value"] for ours in names} == exactly({a: expected[b] for a, b in names.items()})


@pytest.mark.parametrize("case", ["olofsson_2014", "stehman_2014"])
def test_stratified_examples(golden, case):
    given, expected = golden[case]
    levels = given["categories"]
    if "table" in given:
        frame = rows_of(given["table"]).map(levels.__getitem__).assign(sample_stratum=lambda rows: rows["judge"])
    else:
        frame = pd.DataFrame(
            {"judge": given["predicted"], "human": given["reference"], "sample_stratum": given["stratum"]}
        )
    strata = frame["sample_stratum"]
    frame["w"] = strata.map(given["stratum_sizes"]) / strata.map(strata.value_counts())
    result = voirdire.audit(frame, judge="judge", humans="human", levels=levels, weight="w").to_dict()
    judge = result["judges"]["judge"]
    found = {"accuracy": judge["accuracy"], "kappa": judge["kappa"]}
    for level in levels:
        found |= {f"{key}/{level}": judge["levels"][level][key] for key in ("precision", "recall", "f1")}
        found[f"prevalence/{level}"] = result["models"]["all"]["curve"][level]["share"]
    assert {key: entry["value"] for key, entry in found.items()} == exactly({key: expected[key] for key in found})
    assert judge["accuracy"]["high"] - judge["accuracy"]["low"] == pytest.approx(
        3.92 * expected["accuracy/se"], rel=0.12
    )


def test_no_errors_in_fifty(golden):
    """A mid-p limit lies between Clopper and Pearson's at 97.5% and well over half of it."""
    exact = golden["zero_of_fifty"][1]["clopper_pearson_95/upper"]
    frame = pd.DataFrame({"judge": [0, 1] * 25, "human": [0, 1] * 25})
    accuracy = voirdire.audit(frame, judge="judge", humans="human").to_dict()["judges"]["judge"]["accuracy"]
    assert 0.6 * exact < 1 - accuracy["low"] < exact
