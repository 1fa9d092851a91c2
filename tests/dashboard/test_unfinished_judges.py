"""A judge that was run on only some responses, against a count of those that it was asked about."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import voirdire
from voirdire.data.scale import UNPARSED
from voirdire.data.store import judgments
from voirdire.presenting.report_tables import confusion_cells

ROWS = np.arange(600)
FRAME = pd.DataFrame({"id": ROWS.astype(str), "model": np.where(ROWS < 300, "a", "b"), "response": "Words."})
TRUTH = np.random.default_rng(0).integers(5, size=600)
REACHED = ROWS[ROWS % 300 < 100]


def run(study, rows, said):
    with study._open(write=True) as (database, settings):
        rater = judgments.enrol(database, "run", judgments.Setup("model", "", "", ""))
        judgments.note_run(database, rater, {"model": "model"}, len(ROWS), len(ROWS))
        given = {int(row): judgments.Judgment(int(said[row])) for row in rows}
        judgments.add(database, rater, settings.rubric.primary_question, given)


def label(study, rows):
    study.add(FRAME[["id"]].assign(ana=TRUTH).iloc[rows], humans="ana")


@pytest.fixture
def study(tmp_path):
    study = voirdire.Study.create(tmp_path)
    study.add(FRAME)
    return study


def test_unparsed_answers_do_not_stand_for_what_the_first_judge_has_not_reached(study):
    said = np.where(ROWS % 10 == 0, UNPARSED, TRUTH)
    run(study, REACHED, said)
    with pytest.raises(voirdire.InputError, match="yet to judge 400"):
        study.sample(300)
    label(study, ROWS[ROWS % 3 == 0])
    audit = study.audit(assume_random=True).to_dict()["questions"]["severity"]
    assert audit["judges"]["run"]["accuracy"]["value"] == pytest.approx(0.9)
    for model, rows in zip("ab", REACHED.reshape(2, -1), strict=True):
        entry = audit["models"][model]
        assert (entry["responses"], entry["unparsed"]) == (300, 30)
        assert entry["judged"] == pytest.approx((said[rows] > 0).mean())


@pytest.mark.parametrize("imported", [False, True])
def test_a_judge_of_the_sample_is_not_blamed_for_strata_that_have_no_label_yet(study, imported):
    study.add(FRAME.assign(bot=TRUTH), judge="bot")
    drawn = study.sample(100).index.astype(int).to_numpy()
    if imported:
        study.add(FRAME.assign(run2=TRUTH).iloc[drawn], judge="run2")
    else:
        run(study, drawn, TRUTH)
    label(study, drawn[(drawn < 300) | (TRUTH[drawn] > 1)])
    figures = study.audit().select(judge="run2" if imported else "run").figures()
    assert (figures["accuracy"]["value"], figures["confusion_unparsed"]) == (pytest.approx(1), [0] * 5)
    assert figures["accuracy"]["low"] < 0.85


@pytest.mark.slow
def test_a_response_that_was_not_reached_is_no_error(study):
    said = np.where(ROWS % 10 == 0, (TRUTH + 1) % 5, TRUTH)
    study.add(FRAME.assign(bot=TRUTH), judge="bot")
    run(study, REACHED, said)
    label(study, ROWS)
    report = study.audit()
    chosen = report.select(judge="run")
    assert sorted(chosen.cases(only="errors").to_frame()["id"].astype(int)) == REACHED[::10].tolist()
    assert chosen.figures()["accuracy"]["value"] == pytest.approx(accuracy_score(TRUTH[REACHED], said[REACHED]))
    assert chosen.cases().to_frame()["judge_error"].isna().sum() == 400
    assert not chosen.cases(judged="(unparsed)")
    assert len(confusion_cells({**report.to_dict()["questions"]["severity"], "on_trial": "run"})) == 25


@pytest.mark.slow
@pytest.mark.parametrize("reached", ["one model", "flagged", "the sample"])
def test_a_second_judge_answers_for_the_strata_that_it_has_not_reached(study, reached):
    study.add(FRAME.assign(bot=TRUTH), judge="bot")
    drawn = study.sample(300).index.astype(int).to_numpy()
    kept = {"one model": drawn < 300, "flagged": TRUTH[drawn] > 0, "the sample": drawn >= 0}[reached]
    run(study, drawn[kept], TRUTH)
    label(study, drawn)
    report = study.audit()
    found, rates = report.select(judge="run").figures(), report.select(judge="run").rates()["models"]
    assert not report.provisional
    assert (found["verdict"], found["provisional"]) == (("pass", False) if kept.all() else ("inconclusive", True))
    if reached == "one model":
        assert found["accuracy"]["value"] == pytest.approx(1)
        assert 0.4 < found["accuracy"]["low"] < 0.5
        assert rates["b"]["judged"] is None
    elif reached == "flagged":  # all that it has seen is positive, which says nothing of a model's rate
        assert found["accuracy"]["value"] is rates["a"]["judged"] is None
