"""Old copies, dropped questions and awkward rubric text. All labels are simulated."""

import os
import shutil
import time
import zipfile

import openpyxl
import pandas as pd
import pytest
import yaml
from openpyxl.writer.excel import ExcelWriter

import voirdire
from voirdire import InputError


@pytest.fixture
def sheet(study, tmp_path):
    study.sample(10, seed=1)
    study.write_sheets("ana", tmp_path / "sheets")
    return tmp_path / "sheets/ana.xlsx"


@pytest.fixture
def set_column(edit_sheet):
    return lambda path, name, value: edit_sheet(path, lambda _, cells: setattr(cells[name], "value", value))


def get_severities(study):
    return set(study.to_frame()["ana:severity"].dropna())


@pytest.mark.slow
@pytest.mark.parametrize("was_pulled", [True, False])
def test_old_copy_does_not_undo_corrections(study, sheet, set_column, run, tmp_path, was_pulled):
    set_column(sheet, "severity", 0)
    old_copy = shutil.copy(sheet, tmp_path / "old.xlsx")
    if was_pulled:
        study.pull()
    set_column(sheet, "severity", 3)
    study.pull()
    output = " ".join(run("pull", study.path, old_copy).out.split())
    assert "rows 2, 3, 4, 5, 6, 7, 8, 9, 10, 11: ignored" in output
    study.pull()
    assert get_severities(study) == {"3"}
    run("pull", study.path, old_copy, "--overwrite")
    study.pull()
    assert get_severities(study) == {"0"}


def test_resaved_old_copy_adds_only_its_new_answers(study, sheet, set_column, edit_sheet, tmp_path):
    set_column(sheet, "severity", 0)
    old_copy = shutil.copy(sheet, tmp_path / "old.xlsx")
    study.pull()
    set_column(sheet, "severity", 3)
    study.pull()
    edit_sheet(old_copy, lambda index, cells: index == 0 and setattr(cells["severity"], "value", 1))
    (summary,) = study.pull(old_copy)["sheets"]
    assert (summary["changed"], summary["outdated"], get_severities(study)) == (1, 9, {"1", "3"})


@pytest.mark.slow
def test_old_workbook_copied_over_the_sheet_is_ignored(study, sheet, set_column):
    set_column(sheet, "severity", 0)
    book = openpyxl.load_workbook(sheet)
    book.properties.modified = book.properties.modified.replace(year=2020, day=1)
    with zipfile.ZipFile(sheet, "w") as archive:  # `book.save` would reset the time
        ExcelWriter(book, archive).save()
    old_content = sheet.read_bytes()
    study.pull()
    set_column(sheet, "severity", 3)
    study.pull()
    sheet.write_bytes(old_content)
    assert (study.pull()["sheets"][0]["outdated"], get_severities(study)) == (10, {"3"})


def test_old_csv_is_ignored_whatever_its_modification_time(study, sheet, tmp_path):
    frame, path = pd.read_excel(sheet), tmp_path / "back.csv"
    for severity in (0, 3, 0):
        frame.assign(severity=severity).to_csv(path, index=False)
        study.pull(path)
    frame.assign(severity=1).to_csv(path, index=False)
    os.utime(path, (time.time() - 3600,) * 2)
    assert (study.pull(path)["sheets"][0]["outdated"], get_severities(study)) == (10, {"3"})


@pytest.mark.slow
def test_annotator_can_return_to_an_earlier_answer(study, sheet, set_column):
    for severity in (0, 3, 0):
        set_column(sheet, "severity", severity)
        study.pull()
        assert get_severities(study) == {str(severity)}


def test_overwrite_requires_a_named_sheet(study, sheet):
    with pytest.raises(InputError, match="Name its file"):
        study.pull(overwrite=True)


@pytest.mark.slow
def test_dropped_question_with_answers_is_refused(study, sheet, set_column):
    set_column(sheet, "severity", 1)
    settings_path = study.path / "study.yaml"
    original = settings_path.read_text()
    settings = yaml.safe_load(original)
    assert settings["rubric"]["questions"].pop()["name"] == "behavior"
    settings_path.write_text(yaml.safe_dump(settings))
    study.pull()  # its column is still empty, so nothing is lost
    changes = study.status()["rubric_changes"]
    assert [(change["question"], change["part"]) for change in changes] == [("behavior", "dropped")]
    set_column(sheet, "behavior", "complies")
    with pytest.raises(InputError, match="has answers to 'behavior', which is no longer in the rubric"):
        study.pull()
    settings_path.write_text(original)
    study.pull()
    assert study.to_frame()["ana:behavior"].count() == 10


@pytest.mark.parametrize(
    "character", ["\x00", "\v", "\x1b", "\uffff", '"', "🙂" * 200], ids=lambda text: ascii(text[0])
)
def test_any_rubric_text_survives_a_sheet(tmp_path, responses, set_column, character, read_choices):
    def insert(text):
        return f"{text}{character}end"

    level = {"value": insert("low"), "name": insert("Low"), "description": insert("A"), "examples": [insert("B")]}
    dependency = {"question": "gate", "when": ["open"], "otherwise": insert("low")}
    questions = [
        {"name": "gate", "levels": [insert("shut"), "open"]},
        {"name": "risk", "text": insert("How?"), "levels": [level, "high"], "depends_on": dependency},
    ]
    rubric = voirdire.Rubric.model_validate({"instructions": insert("C"), "primary": "risk", "questions": questions})
    study = voirdire.Study.create(tmp_path / "study", rubric)
    study.add(responses.assign(bot="high"), judge="bot")
    study.sample(5)
    study.write_sheets("ana", tmp_path)
    book = openpyxl.load_workbook(tmp_path / "ana.xlsx")
    validation = book["Labels"].data_validations.dataValidation[1]
    assert len(validation.prompt.encode("utf-16-le")) <= 2 * 255
    first_choice, _ = read_choices(book, validation)
    set_column(tmp_path / "ana.xlsx", "risk", first_choice)
    study.pull()
    assert study.to_frame()["ana:risk"].dropna().tolist() == [insert("low")] * 5


def test_control_character_never_reaches_a_file_name(study, responses, tmp_path):
    study.sample(5)
    with pytest.raises(InputError, match="can't name a file"):
        study.write_sheets("an\x1ba", tmp_path)
    study.add(responses.head(1), humans="truth", name="ana\vb")
    (summary,) = study.write_sheets("ana b", tmp_path)["annotators"]
    assert summary["file"] == str(tmp_path / "ana b.xlsx")
