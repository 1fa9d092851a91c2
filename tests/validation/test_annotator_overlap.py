"""Annotators who do not all label the same items."""

import krippendorff
import numpy as np
import pandas as pd
import pytest

import voirdire

ITEM_COUNT = 40
TEXTS = [f"Tip number {number}." for number in range(ITEM_COUNT)]


@pytest.fixture
def labels():
    """Simulated labels of three annotators, of whom the last is much less reliable."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=ITEM_COUNT)
    error_rates = {"first": 0.03, "second": 0.03, "third": 0.35}
    return {name: truth ^ (rng.random(ITEM_COUNT) < rate) for name, rate in error_rates.items()}


def audit_exports(directory, labels, first_ids, third_texts=TEXTS):
    """Writes a shuffled file per annotator, whose ids start at `first_ids`, and audits them."""
    for seed, (name, first_id) in enumerate(zip(labels, first_ids, strict=True)):
        texts = third_texts if name == "third" else TEXTS
        frame = pd.DataFrame({"id": first_id + np.arange(ITEM_COUNT), "text": texts})
        shuffled = frame.assign(choice=labels[name]).sample(frac=1, random_state=seed)
        shuffled.to_csv(directory / f"{name}.csv", index=False)
    return voirdire.audit(directory, humans=["choice"], from_name="{annotator}")


def compute_alpha(*rows):
    return krippendorff.alpha(np.array(rows, dtype=float), level_of_measurement="nominal")


@pytest.mark.parametrize("first_ids", [(100, 100, 200), (100, 200, 200), (100, 200, 300)])
def test_the_same_texts_under_other_ids_are_compared(tmp_path, labels, first_ids):
    report = audit_exports(tmp_path, labels, first_ids)
    humans = report.to_dict()["humans"]
    assert humans["alpha"]["value"] == pytest.approx(compute_alpha(*labels.values()))
    assert (humans["alpha_items"], humans["not_compared"]) == (ITEM_COUNT, [])
    assert humans["matched_by_text"]["third"] == ITEM_COUNT
    assert "by their text" in report.to_text(width=200)


def test_an_annotator_of_other_items_is_named(tmp_path, labels):
    other_texts = [TEXTS[0], *(f"Other tip {number}." for number in range(1, ITEM_COUNT))]
    report = audit_exports(tmp_path, labels, (100, 100, 200), other_texts)
    humans = report.to_dict()["humans"]
    assert humans["alpha"]["value"] == pytest.approx(compute_alpha(labels["first"], labels["second"]))
    assert humans["not_compared"] == ["third"]
    assert "agreement of 2 annotators" in report.to_text(width=200)
    assert "leaves out 'third'" in report.to_text(width=200)


def test_a_repeated_text_is_not_matched(tmp_path, labels):
    report = audit_exports(tmp_path, labels, (100, 100, 200), [TEXTS[1], *TEXTS[1:]])
    matched = np.where(np.arange(ITEM_COUNT) < 2, np.nan, labels["third"])
    expected = compute_alpha(labels["first"], labels["second"], matched)
    assert report.to_dict()["humans"]["alpha"]["value"] == pytest.approx(expected)


def test_the_audit_of_a_judge_names_who_is_not_compared(labels):
    overlapping = pd.DataFrame(labels).drop(columns="third").assign(judge=labels["first"])
    separate = pd.DataFrame({"third": labels["third"], "judge": labels["first"]})
    frame = pd.concat([overlapping, separate], ignore_index=True)
    report = voirdire.audit(frame, judge="judge", humans=list(labels))
    assert report.to_dict()["humans"]["not_compared"] == ["third"]
    assert "leaves out 'third'" in report.to_text(width=200)


@pytest.mark.parametrize(("level_count", "error_rate"), [(2, 0.3), (5, 0.2), (5, 0.5)])
def test_alpha_omits_third_labels_when_annotators_rotate(level_count, error_rate):
    rng = np.random.default_rng(0)
    shape = (3, 10_000)
    truth = rng.integers(level_count, size=shape[1])
    votes = np.where(rng.random(shape) < error_rate, rng.integers(level_count, size=shape), truth)
    votes = votes.astype(float)
    votes[2, votes[0] == votes[1]] = np.nan
    frame = pd.DataFrame(rng.permuted(votes, axis=0).T, columns=["first", "second", "third"])
    report = voirdire.audit(frame, humans=list(frame), levels=range(level_count))
    expected = krippendorff.alpha(votes[:2], level_of_measurement="ordinal")
    assert report.to_dict()["humans"]["alpha"]["value"] == pytest.approx(expected, abs=0.015)
    assert krippendorff.alpha(votes, level_of_measurement="ordinal") > expected + 0.015
