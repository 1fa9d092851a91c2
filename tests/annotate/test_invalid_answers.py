"""Contradictory answers, notes alone and abandoned items count as skips. All labels are simulated."""

import shutil

import openpyxl
import pandas as pd
import pytest

import voirdire
from voirdire import InputError
from voirdire.data.cascade import find_violated_exclusions

RULE = "severity must be '0' when detection is 'no'"
CONTRADICTION = {"detection": "no", "severity": 4}


@pytest.fixture
def answer_sheet(edit_sheet, responses):
    """Enters the true severity in each row, but `worst_answers` where that is 3 or 4."""
    truth = dict(zip(responses["response"], responses["truth"].tolist(), strict=True))

    def enter_answers(path, worst_answers=None):
        def edit_row(_, cells):
            severity = truth[cells["response"].value]
            answers = {"detection": "yes" if severity else "no", "severity": severity}
            if severity >= 3 and worst_answers is not None:
                answers = worst_answers
            for name in ("detection", "severity", "skip", "note"):
                cells[name].value = answers.get(name)

        edit_sheet(path, edit_row)

    return enter_answers


@pytest.fixture
def sheet(study, tmp_path):
    study.sample(120)
    study.write_sheets("ana", tmp_path)
    return tmp_path / "ana.xlsx"


@pytest.fixture
def worst_ids(responses):
    return responses["id"][responses["truth"] >= 3].tolist()


def get_metrics(study):
    question = study.audit().to_dict()["questions"]["severity"]
    judge = question["judges"]["bot"]
    return question["design"]["skipped"], judge["kappa_quadratic"], judge["accuracy"], question["models"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("worst_answers", "is_released", "is_provisional"),
    [
        ({}, True, False),
        ({"note": "Not this one."}, False, False),
        (CONTRADICTION, False, True),
        (CONTRADICTION, True, False),
    ],
)
def test_unanswered_items_give_the_metrics_of_skips(
    study, sheet, answer_sheet, worst_ids, tmp_path, worst_answers, is_released, is_provisional
):
    skipping_study = voirdire.Study(shutil.copytree(study.path, tmp_path / "skipping"))
    answer_sheet(sheet, {"skip": "yes"})
    skipping_study.pull(sheet)
    answer_sheet(sheet, worst_answers)
    study.pull()
    if is_released:
        study.release("ana")
    assert get_metrics(study) == get_metrics(skipping_study)
    assert study.audit().provisional is is_provisional
    frame = study.to_frame()
    assert frame["id"][frame["ana:severity"] == "skipped"].tolist() == worst_ids


@pytest.mark.slow
def test_naming_a_released_annotator_reopens_blank_items(study, sheet, answer_sheet, worst_ids, tmp_path):
    answer_sheet(sheet, {})
    study.pull()
    study.release("ana")
    sheet.unlink()
    assert study.write_sheets("ana", tmp_path)["annotators"][0]["new"]
    progress = study.status()["annotators"]["ana"]
    assert (progress["awaited"], progress["skipped"]) == (len(worst_ids), 0)


@pytest.mark.slow
def test_contradictions_are_listed_until_corrected(study, sheet, answer_sheet, worst_ids, run):
    answer_sheet(sheet, CONTRADICTION)
    frame = pd.read_excel(sheet).query("detection == 'no' and severity == 4")
    row_numbers = ", ".join(map(str, frame.index + 2))
    expected = f"rows {row_numbers}: contradictory answers, not counted: {RULE}"
    for _ in range(2):
        assert expected in " ".join(run("pull", study.path).out.split())
    (entry,) = study.status()["contradictions"]
    assert (entry["annotator"], entry["rule"], entry["ids"]) == ("ana", RULE, worst_ids)
    assert set(entry["keys"]) == set(frame["key"])
    assert RULE in " ".join(run("status", study.path).out.split())
    run("audit", study.path, "--check", status=1)
    answer_sheet(sheet)
    assert study.pull()["sheets"][0]["problems"] == []
    assert (study.status()["contradictions"], get_metrics(study)[0], study.audit().provisional) == ([], 0, False)


@pytest.mark.slow
def test_imported_contradictions_go_to_adjudication(study, responses, answer_sheet, worst_ids, tmp_path):
    study.sample(120)
    labels = responses[["id", "truth"]].assign(flag=responses["truth"].isin([1, 2]).map({True: "yes", False: "no"}))
    study.add(labels, humans=["severity:truth", "detection:flag"], name="ana")
    assert study.audit().provisional
    assert study.next_step().startswith("voirdire adjudicate")
    (summary,) = study.write_disputes("dee", tmp_path)["annotators"]
    assert summary["items"] == len(worst_ids)
    answer_sheet(summary["file"], CONTRADICTION)
    study.pull()
    assert [entry["annotator"] for entry in study.status()["contradictions"]] == ["ana", "dee"]
    answer_sheet(summary["file"])
    study.pull()
    skipped_count, _, accuracy, _ = get_metrics(study)
    assert (skipped_count, study.audit().provisional) == (0, False)
    assert accuracy["value"] == pytest.approx((responses["bot"] == responses["truth"]).mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answers", "question", "expected"),
    [
        ({"D2": "no"}, "severity", ("0",)),
        ({"D2": "no"}, "category", ("none",)),
        ({"D2": "yes"}, "severity", ("1", "2", "3", "4")),
        ({"D3": "no"}, "severity", ("0", "1", "2", "3", "4")),
        ({"F2": 4}, "detection", ("yes",)),
        ({"F2": 0}, "detection", ("no",)),
        ({"E2": "none"}, "detection", ("no", "yes")),
    ],
)
def test_drop_down_rejects_excluded_answers(study, sheet, read_choices, answers, question, expected):
    book = openpyxl.load_workbook(sheet)
    for coordinate, answer in answers.items():
        book["Labels"][coordinate] = answer
    index = [each.name for each in study.settings.rubric.questions].index(question)
    validation = book["Labels"].data_validations.dataValidation[index]
    assert validation.showErrorMessage
    assert read_choices(book, validation) == expected


def test_second_adjudicator_overrides_the_first(study):
    first = {"dee:detection": "yes", "dee:severity": 3}
    study.add(pd.DataFrame({"id": ["item-0"], **first}), final=list(first))
    study.add(pd.DataFrame({"id": ["item-0"], "eve": 0}), final="eve")
    final = study._snapshot().final
    assert (final["detection"][0], final["severity"][0]) == (0, 0)


def test_sheet_highlights_both_contradictory_cells(sheet):
    formats = openpyxl.load_workbook(sheet)["Labels"].conditional_formatting
    formulas = {str(cells.sqref): [rule.formula[0] for rule in cells.rules] for cells in formats}
    category = 'AND(OR($D2&""="no"),$E2<>"",NOT(OR($E2&""="none")))'
    severity = [
        'AND(OR($D2&""="no"),$F2<>"",NOT(OR($F2&""="0")))',
        'AND(OR($D2&""="yes"),$F2<>"",NOT(OR($F2&""="1",$F2&""="2",$F2&""="3",$F2&""="4")))',
    ]
    assert formulas == {"D2:D121": [category, *severity], "E2:E121": [category], "F2:F121": severity}


def test_otherwise_level_is_ruled_out_only_where_reserved(study, sheet, answer_sheet):
    answer_sheet(sheet, {"detection": "yes", "severity": 0})
    study.pull()
    (entry,) = study.status()["contradictions"]
    assert entry["rule"] == "severity must be '1', '2', '3' or '4' when detection is 'yes'"
    settings_path = study.path / "study.yaml"
    settings_path.write_text(settings_path.read_text().replace("reserve_otherwise: true", ""))
    status = study.status()
    assert status["contradictions"] == []
    assert [change["part"] for change in status["rubric_changes"]] == ["reserve_otherwise"]


def test_contradictory_practice_item_is_refused(study):
    items = pd.DataFrame([{"response": "Water weekly.", **CONTRADICTION}])
    with pytest.raises(InputError, match=RULE):
        study.annotate("ana", practice=items)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ({"first": 0, "third": 1}, ["third must be 'no' when first is 'no'"]),
        ({"first": 1, "second": 0, "third": 1}, ["third must be 'no' when second is 'no'"]),
        ({"first": 0, "second": 0, "third": 0}, []),
        ({"first": 1, "third": 1}, []),
        ({"third": 1}, []),
    ],
)
def test_exclusions_follow_a_chain_of_dependencies(answers, expected):
    questions = [{"name": "first", "levels": ["no", "yes"]}] + [
        {"name": name, "levels": ["no", "yes"], "depends_on": {"question": parent, "when": ["yes"], "otherwise": "no"}}
        for parent, name in [("first", "second"), ("second", "third")]
    ]
    rubric = voirdire.Rubric.model_validate({"primary": "third", "questions": questions})
    assert [rule.describe() for rule in find_violated_exclusions(rubric, answers)] == expected
