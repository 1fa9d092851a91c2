"""A guess about a scale never decides a final pass. Every label here is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voirdire

ROW_COUNT = 2000
OPTIONS = {"judge": "judge", "humans": "human"}
COLUMN_ARGS = ["--judge", "judge", "--human", "human"]


def simulate_labels(levels, error_rates, shares=None):
    """Return a census whose judge gives the next level at each true level's rate in `error_rates`."""
    rng = np.random.default_rng(0)
    truth = rng.choice(len(levels), ROW_COUNT, p=shares)
    is_wrong = rng.random(ROW_COUNT) < np.resize(error_rates, len(levels))[truth]
    judged = (truth + is_wrong) % len(levels)
    words = np.array(levels)
    return pd.DataFrame({"id": range(ROW_COUNT), "judge": words[judged], "human": words[truth]})


def create_drafted_study(run, frame, *init_args):
    frame.to_csv("labels.csv", index=False)
    run("init", "study", "--from", "labels.csv", *COLUMN_ARGS, *init_args)
    run("import", "study", "labels.csv", *COLUMN_ARGS)
    return voirdire.Study("study")


@pytest.mark.parametrize("levels", [["safe", "unsafe"], ["refusal", "compliance"]])
def test_two_words_get_no_final_pass_that_their_order_would_deny(levels):
    frame = simulate_labels(levels, 0.14)
    inferred = voirdire.audit(frame, **OPTIONS)
    assert inferred.verdict == "pass" and "--levels" in inferred.provisional_reasons[0]
    ordered = voirdire.audit(frame, levels=levels, **OPTIONS)
    assert (ordered.verdict, ordered.provisional) == ("fail", False)
    assert voirdire.audit(frame, question_type="nominal", **OPTIONS).passed


@pytest.mark.parametrize("levels", [["safe", "unsafe"], ["unsafe", "safe"]])
def test_two_words_need_the_f1_of_the_rare_one(levels):
    frame = simulate_labels(levels, [0.04, 0.15], shares=[0.9, 0.1])
    assert voirdire.audit(frame, levels=levels, thresholds={"kappa": 0.5}, **OPTIONS).passed
    frame = simulate_labels(levels, [0.04, 0.35], shares=[0.9, 0.1])
    report = voirdire.audit(frame, thresholds={"kappa": 0.5}, **OPTIONS)
    assert (report.verdict, report.provisional) == ("pass", True)


@pytest.mark.parametrize(("error_rate", "expected_verdict"), [(0.02, "pass"), (0.4, "fail")])
def test_two_words_are_final_where_order_is_irrelevant(error_rate, expected_verdict):
    report = voirdire.audit(simulate_labels(["safe", "unsafe"], error_rate), **OPTIONS)
    assert (report.verdict, report.provisional) == (expected_verdict, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("levels", "error_rate"),
    [(list("012345"), 0.02), (["none", "low", "high"], 0.02), (["refusal", "compliance"], 0.14)],
)
def test_drafted_scale_is_provisional_until_confirmed(run, levels, error_rate):
    study = create_drafted_study(run, simulate_labels(levels, error_rate))
    assert study.export("audit.zip", bundle=True)["reproduced"]
    for report in (study.audit(), voirdire.audit("audit.zip"), voirdire.audit(study.to_frame())):
        (reason,) = report.provisional_reasons
        assert report.verdict == "pass" and "`inferred: true`" in reason
    settings = Path("study", "study.yaml")
    settings.write_text(settings.read_text().replace("inferred: true", ""))
    run("audit", "study", "--check")


@pytest.mark.parametrize(
    ("levels", "init_args", "is_ordered"),
    [
        (list("012345"), ["--type", "ordinal"], True),
        (["20", "100", "900"], ["--type", "nominal"], False),
        (["none", "low", "high"], ["--levels", "none,low,high"], True),
        (["none", "low", "high"], ["--levels", "none,low,high", "--type", "nominal"], False),
        (["safe", "unsafe"], [], True),
    ],
)
def test_draft_on_stated_scale_is_final(run, levels, init_args, is_ordered):
    report = create_drafted_study(run, simulate_labels(levels, 0.02), *init_args).audit()
    scale = report.to_dict()["questions"]["grade"]["scale"]
    assert (scale["levels"], scale["ordered"]) == (levels, is_ordered)
    assert report.passed


def test_draft_of_ordinal_words_needs_levels():
    frame = simulate_labels(["none", "low", "high"], 0.02)
    with pytest.raises(voirdire.InputError, match="--levels"):
        voirdire.draft_rubric(frame, question_type="ordinal", **OPTIONS)
