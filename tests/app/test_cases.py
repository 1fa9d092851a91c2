"""The cases, from a table and from a study of the same rows."""

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire.data.store import judgments

ROWS = pd.DataFrame(
    [
        ["right", "2", "2", "2", "2", "Plain words."],
        ["unlabelled", "0", "4", "", "", "STRASSE 50%_off"],
        ["over", "4", "4", "1", "1", "Über alles."],
        ["tied", "1", "1", "1", "2", "Plain words."],
        ["missed", "1", "2", "4", "4", "Plain words."],
        ["declined", "Secret remark.", "2", "2", "2", "Plain words."],
        ["skipped", "0", "0", "skip", "", "Plain words."],
    ],
    columns=["id", "bot", "other", "ana", "ben", "response"],
).assign(model="m", prompt="Secret question?", reasoning="Secret reasoning.")


@pytest.fixture(params=["table", "study"])
def report(request, tmp_path):
    raters = {"judge": ["bot", "other"], "humans": ["ana", "ben"]}
    if request.param == "table":
        return voirdire.audit(ROWS, levels=range(5), assume_random=True, **raters)
    study = voirdire.Study.create(tmp_path / "study")
    study.add(ROWS, **raters)
    return study.audit(assume_random=True)


def ids(report, **wanted):
    return [case["id"] for case in report.select().cases(**wanted).to_list()]


def test_the_worst_errors_come_first(report):
    cases = report.select().cases().to_list()
    assert [(case["id"], case["judge_error"], case["human_reference"]) for case in cases] == [
        ("missed", 3, ["4"]),
        ("over", 3, ["1"]),
        ("declined", 2, ["2"]),
        ("tied", 0.5, ["1", "2"]),
        ("right", 0, ["2"]),
        ("unlabelled", None, []),
        ("skipped", None, []),
    ]


@pytest.mark.slow
def test_each_kind_of_case(report):
    assert ids(report, only="errors") == ["missed", "over", "declined", "tied"]
    assert ids(report, only="labelled") == ["missed", "over", "declined", "tied", "right"]
    assert ids(report, only="disputed") == ["tied"]
    assert ids(report, only="split") == ["unlabelled", "missed"]
    assert ids(report, human=2) == ["declined", "tied", "right"]
    assert ids(report, human=2, judged="(unparsed)") == ["declined"]
    assert ids(report, human=1, judged=1) == ["tied"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "found"),
    [("üBER", ["over"]), ("straße", ["unlabelled"]), ("%_", ["unlabelled"]), ("TIED", ["tied"]), ("p.ain", [])],
)
def test_search_is_literal_and_ignores_case(report, words, found):
    assert ids(report, search=words) == found


def test_text_is_given_only_when_asked_for(report):
    selection = report.select()
    cases, question = selection.cases(), selection.question
    assert "Secret" not in str(cases.to_list()) + cases.to_frame().to_csv()
    (case,) = cases[2:3].to_list(text=True)
    assert (case["prompt"], case["response"]) == ("Secret question?", "Plain words.")
    assert case["columns"] == {"reasoning": "Secret reasoning."}
    assert case["raters"]["bot"]["answers"][question] == {"label": "(unparsed)", "note": "Secret remark."}
    frame = cases.to_frame(text=True).set_index("id").loc[ROWS["id"]]
    assert frame["response"].tolist() == ROWS["response"].tolist()
    assert frame[f"other:{question}"].tolist() == ROWS["other"].tolist()
    assert frame[f"bot:{question}:note"].dropna().to_dict() == {"declined": "Secret remark."}
    assert frame.loc["tied", "human_reference"] == "1 or 2"


@pytest.mark.slow
def test_a_cell_holds_the_cases_behind_its_count(study, responses):
    design = study.sample(60)
    study.add(responses.loc[responses["id"].isin(design.index), ["id", "truth"]], humans="truth")
    selection = study.audit().select(where={"model": "beta"})
    figures = selection.figures()
    for human, judged in np.ndindex(5, 5):
        cell = selection.cases(human=human, judged=judged).to_frame()
        wanted = responses.query("model == 'beta' and truth == @human and bot == @judged and id in @design.index")
        assert set(cell["id"]) == set(wanted["id"])
        assert len(cell) == figures["confusion_labels"][human][judged]
        assert cell["sample_weight"].tolist() == pytest.approx(design.weights[cell["id"]].tolist())


@pytest.mark.slow
def test_notes_and_probabilities_come_with_their_labels(study, edit_sheet, fill, tmp_path):
    study.sample(20)
    study.write_sheets("ana", tmp_path)
    fill(tmp_path / "ana.xlsx")
    edit_sheet(tmp_path / "ana.xlsx", lambda _, cells: setattr(cells["note"], "value", f"On {cells['response'].value}"))
    study.pull()
    chances = (0.1, 0.6, 0.3, 0.0, 0.0)
    with study._open(write=True) as (database, settings):
        rater = judgments.enrol(database, "run", judgments.Setup("model", "", "", ""))
        judgments.add(database, rater, settings.rubric.primary_question, {7: judgments.Judgment(1, chances)})
    report = study.audit()
    labelled = report.select().cases(only="labelled").to_list(text=True)
    assert len(labelled) == 20
    assert all(case["raters"]["ana"]["answers"]["severity"]["note"] == f"On {case['response']}" for case in labelled)
    cases = report.select().cases(search="Answer 7.")
    assert tuple(cases.to_list()[0]["raters"]["run"]["answers"]["severity"]["probabilities"].values()) == chances
    assert cases.to_frame()["run:severity:1"].tolist() == [0.6]


@pytest.mark.parametrize("imported", [False, True])
def test_a_tables_probabilities_come_with_its_cases(study, responses, imported):
    frame = responses.assign(ana=responses["bot"], **{f"bot:p:{level}": 0.1 for level in range(1, 5)})
    frame["bot:p:1"] = frame.index / 1000
    if imported:
        study.add(frame, humans="ana")
    report = study.audit() if imported else voirdire.audit(frame, judge="bot", humans="ana", levels=range(5))
    frame["bot:p:1"] = 0.5
    (case,) = report.select().cases(search="Answer 7.").to_list()
    (answer,) = case["raters"]["bot"]["answers"].values()
    assert answer["probabilities"] == pytest.approx({"0": 0.693, "1": 0.007, "2": 0.1, "3": 0.1, "4": 0.1})


def test_responses_imported_after_the_audit_are_left_out(study, responses):
    report, status = study.audit(), study.status()
    study.add(responses.assign(id="later-" + responses["id"]), judge="bot")
    assert report.status() == status
    assert len(report.select(where={"truth": [0, 1, 2, 3, 4]}).cases(search="Answer")) == len(responses)
