"""The paired test, the majority and calibration, against other libraries and short seeded simulations."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judges_and_humans import calibrated, confident, pairs, panel
from populations import simulated
from sklearn.metrics import brier_score_loss, cohen_kappa_score
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

import voirdire
from voirdire.data.scale import UNPARSED, Scale
from voirdire.data.store import judgments
from voirdire.data.store.judgments import Judgment, Setup
from voirdire.presenting.topics import topics
from voirdire.validation.of_judges.majority import vote

JUDGES, LEVELS = ["judge", "second", "third"], list("01234")


def audit(frame, judge=JUDGES, levels=LEVELS, **options):
    return voirdire.audit(frame, judge=judge, humans="human", levels=levels, assume_random=True, **options)


@pytest.fixture(scope="module")
def drawn():
    frame, rng = simulated("", prompts=500, models=3, declined=0.3).frame, np.random.default_rng(0)
    for name, slips in (("second", 0.5), ("third", 0.2)):
        frame[name] = np.where(rng.random(len(frame)) < slips, rng.choice(LEVELS, len(frame)), frame["truth"])
    frame["half"] = rng.choice(["x", "y"], len(frame))
    chances = rng.dirichlet(np.ones(5), len(frame)) * 0.45 + 0.55 * np.eye(5)[frame["third"].astype(int)]
    frame[[f"third:p:{level}" for level in LEVELS]] = chances
    design = voirdire.sample(frame, judge="judge", levels=LEVELS, n=200)
    return frame.assign(human=frame["truth"][design.index], w=design.weights), design


@pytest.mark.parametrize(("wins", "losses"), [(8, 0), (12, 5), (30, 18), (60, 35), (40, 41)])
def test_on_a_census_it_is_mcnemars_test(wins, losses):
    human = np.arange(1000) % 2
    wrong = np.repeat([[0, 1], [1, 0], [1, 1], [0, 0]], [wins, losses, 50, 950 - wins - losses], axis=0)
    frame = pd.DataFrame(human[:, None] ^ wrong, columns=JUDGES[:2]).assign(human=human)
    test = audit(frame, JUDGES[:2], [0, 1]).to_dict()["paired_tests"][0]["accuracy"]
    plain, corrected = (mcnemar([[0, wins], [losses, 0]], exact=False, correction=each).pvalue for each in (0, 1))
    assert plain <= test["p_value"] <= corrected
    assert test["difference"]["value"] == pytest.approx((wins - losses) / 1000)
    assert (test["difference"]["low"] > 0) == (test["p_value"] < 0.05) == (test["better"] == "judge")


@pytest.mark.slow
def test_differences_are_weighted_and_adjusted_by_holm(drawn):
    frame, design = drawn
    tests, sample = audit(frame, design=design).to_dict()["paired_tests"], frame.dropna()

    def kappa(name):
        rows = sample[sample[name] != ""]
        return cohen_kappa_score(rows["human"], rows[name], weights="quadratic", sample_weight=rows["w"])

    for test in tests:
        first, second = test["judges"]
        right = (sample[first] == sample["human"]) * 1 - (sample[second] == sample["human"])
        assert test["accuracy"]["difference"]["value"] == pytest.approx(np.average(right, weights=sample["w"]))
        assert test["kappa_quadratic"]["difference"]["value"] == pytest.approx(kappa(first) - kappa(second))
    found = pd.DataFrame(test["kappa_quadratic"] for test in tests)
    assert list(found["p_adjusted"]) == pytest.approx(multipletests(found["p_value"], method="holm")[1])
    assert [test["accuracy"]["better"] for test in tests[::2]] == ["judge", "third"]


@pytest.mark.slow
def test_each_way_of_giving_the_sample_gives_the_same(drawn):
    frame, design = drawn
    only_there = frame.assign(second=frame["second"].where(frame["human"].notna()))
    reports = audit(frame, design=design), audit(frame.dropna(), weight="w"), audit(only_there, design=design)
    results = [report.to_dict() for report in reports]
    for figure in (
        lambda result: result["paired_tests"][0]["accuracy"]["difference"],
        lambda result: result["majority"]["kappa"],
        lambda result: result["calibration"]["third"]["error"],
    ):
        assert [figure(result)["value"] for result in results] == pytest.approx([figure(results[0])["value"]] * 3)


def test_unknown_labels_could_favour_either_judge():
    # The judges part only on the 40 that were skipped.
    frame = pd.DataFrame({"judge": [0, 1] * 100, "second": [0, 1] * 80 + [1, 0] * 20})
    frame["human"] = [0, 1] * 80 + ["skip"] * 40
    test = audit(frame, JUDGES[:2], [0, 1]).to_dict()["paired_tests"][0]["accuracy"]
    assert -0.25 < test["difference"]["low"] < -0.2 < 0.2 < test["difference"]["high"] < 0.25
    assert (test["p_value"], test["better"]) == (1, None)


def test_a_slice_keeps_the_designs_weights(drawn):
    frame, design = drawn
    found = audit(frame, design=design).select(where={"half": "x"}).judges_compared()
    rows = frame[frame["half"] == "x"].dropna()
    lead = np.average((rows["second"] == rows["human"]) * 1 - (rows["third"] == rows["human"]), weights=rows["w"])
    assert found["paired_tests"][2]["accuracy"]["difference"]["value"] == pytest.approx(lead)
    brier = brier_score_loss(rows["human"], rows.filter(like=":p:"), sample_weight=rows["w"], labels=LEVELS)
    assert found["calibration"]["third"]["brier"]["value"] == pytest.approx(brier)


@pytest.mark.parametrize(
    ("ordered", "answers", "level"),
    [
        (True, [0, 4, 1], 1),
        (True, [0, 3, 1, 4], 3),
        (True, [UNPARSED, 4, 0], 4),
        (True, [UNPARSED] * 3, UNPARSED),
        (False, [4, 0, 1], 4),
        (False, [4, 1, 0, 0, 1], 1),
    ],
)
def test_the_rule_for_ties_and_unparsed_answers(ordered, answers, level):
    assert vote(list(np.array(answers)[:, None]), Scale.of(LEVELS, ordered=ordered))[0] == [level]


@pytest.mark.slow
def test_the_majority_is_scored_as_any_judge_and_leaves_the_verdict_alone(drawn):
    frame, design = drawn
    numbers = frame[JUDGES].replace("", np.nan).astype(float)
    median = numbers.median(axis=1).where(numbers["judge"].notna(), numbers["second"])
    result = audit(frame, design=design).to_dict()
    as_column = audit(frame.assign(median=median), ["judge", "median"], design=design).to_dict()
    assert result["majority"]["criteria"] == as_column["judges"]["median"]["criteria"]
    assert result["majority"]["ties"] == (numbers["judge"].isna() & (numbers["second"] != numbers["third"])).sum()
    lead = result["majority"]["accuracy"]["value"] - result["judges"]["judge"]["accuracy"]["value"]
    assert result["majority"]["against_on_trial"]["accuracy"]["difference"]["value"] == pytest.approx(lead)
    assert (result["verdict"], list(result["judges"]), as_column["majority"]) == (as_column["verdict"], JUDGES, None)


@pytest.mark.slow
def test_calibration_by_hand():
    frame = pd.DataFrame({"judge:p:1": [0.95] * 20 + [0.4] * 20 + [None] * 10, "judge": [1] * 20 + [0] * 30})
    frame["human"] = [1] * 15 + [0] * 21 + [1] * 14
    report = audit(frame, "judge", [0, 1])
    found = report.to_dict()["calibration"]["judge"]
    assert found["brier"]["value"] == pytest.approx(brier_score_loss(frame["human"][:40], frame["judge:p:1"][:40]))
    assert [(each["confidence"], each["accuracy"]["value"]) for each in found["bins"]] == [(0.6, 0.8), (0.95, 0.75)]
    assert (found["error"]["value"], found["overconfidence"]["value"], found["share"]) == (0.2, 0, 0.8)
    assert "judge is miscalibrated" in report.to_text(full=True, width=200)
    assert "can't tell whether judge is calibrated" in audit(frame[::4], "judge", [0, 1]).to_text(full=True, width=200)
    assert "Accuracy by confidence" in report.to_html()
    turned = audit(frame.assign(judge=1 - frame["judge"]), "judge", [0, 1]).to_dict()["calibration"]["judge"]
    assert "another scale" in turned["error"]["reason"]


@pytest.mark.slow
def test_a_judge_that_is_part_way_is_compared_on_what_it_has_reached(study, responses):
    study.add(responses.assign(other=responses["truth"]), judge="other", humans="truth")
    with study._open(write=True) as (database, chosen):
        rater = judgments.enrol(database, "model", Setup("a/model", "abc", "float32", "123"))
        reached = responses["truth"][::2].items()
        given = {row: Judgment(level, tuple(0.05 + 0.75 * np.eye(5)[level])) for row, level in reached}
        judgments.add(database, rater, chosen.rubric.primary_question, given)
    found = study.audit().to_dict()["questions"]["severity"]
    assert [test["labelled"] for test in found["paired_tests"]] == [120, 60, 60]
    wrong = (responses["bot"] != responses["truth"])[::2].mean()
    assert found["paired_tests"][1]["accuracy"]["difference"]["value"] == pytest.approx(-wrong)
    assert (found["majority"]["labelled"], found["majority"]["accuracy"]["value"]) == (60, 1)
    assert found["calibration"]["model"]["overconfidence"]["value"] == pytest.approx(-0.2)
    assert found["alt_test"] is None


@pytest.mark.slow
@pytest.mark.parametrize("how", ["stratified", "census"])
def test_equal_judges_are_rarely_told_apart_and_unequal_ones_are(how):
    equal = pairs(panel(*[(0.35, 0.02)] * 3), how, 120)
    assert 0.93 <= equal["accuracy covered"] <= 0.99
    assert equal["kappa covered"] >= 0.94
    assert max(equal["kappa differ"], equal["accuracy differ"]) <= 0.07
    unequal = pairs(panel((0.25, 0.01), (0.5, 0.02)), how, 30)
    assert unequal["accuracy differ"] >= 0.8
    assert unequal["kappa differ"] >= 0.4


@pytest.mark.slow
@pytest.mark.parametrize(("sharpness", "least", "most"), [(1, 0, 0.03), (2, 0.5, 1)])
def test_calibration_is_covered(sharpness, least, most):
    found = calibrated(confident(sharpness), "stratified", 100)
    assert min(found["brier"], found["overconfidence"], found["error"], found["worst bin"]) >= 0.92
    assert least <= found["miscalibrated"] <= most
    assert found["width"] < 0.12


ANSWER, LABEL = st.sampled_from([0, 1, 2, None]), st.sampled_from([0, 1, 2, None, None, "skip"])


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(st.tuples(*[ANSWER] * 3, *[LABEL] * 3, st.integers(0, 1), st.integers(0, 2)), max_size=12), st.data())
def test_any_small_table_gives_figures_or_reasons(rows, data):
    people = ["ana", "ben", "cy"]
    frame = pd.DataFrame([(0,) * 8, *rows], columns=[*JUDGES, *people, "model", "prompt_id"], dtype=object)
    frame = pd.concat([frame] * data.draw(st.sampled_from([1, 30])), ignore_index=True)
    frame[[f"third:p:{at}" for at in range(3)]] = 0.1 + 0.7 * np.equal.outer(frame["third"].to_numpy(), range(3))
    frame.loc[frame["third"].isna(), frame.filter(like=":p:").columns] = None
    reference = data.draw(st.sampled_from(["vote", "dawid-skene"]))
    options = {"levels": [0, 1, 2], "reference": reference, "assume_random": True}
    result = voirdire.audit(frame, judge=JUDGES, humans=people, **options).to_dict()
    for test in result["paired_tests"]:
        for entry in (test["accuracy"], test["kappa_quadratic"]):
            found = entry["difference"]
            assert found.get("reason") or (entry["p_value"] < 0.05) == (not found["low"] <= 0 <= found["high"])
    assert "Which judge is better?" in [topic.title for topic in topics(result)]
