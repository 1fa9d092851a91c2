import shutil
import zipfile

import openpyxl
import pandas as pd
import pytest

import voirdire
from voirdire import InputError


@pytest.fixture
def sheets(study, tmp_path):
    study.sample(30, seed=1)
    study.write_sheets(["ana", "ben"], tmp_path / "sheets")
    return tmp_path / "sheets/ana.xlsx", tmp_path / "sheets/ben.xlsx"


def table(path):
    return pd.read_excel(path, dtype=str, keep_default_na=False)


def labels(study, name="ana:severity"):
    frame = study.to_frame().set_index("response")
    return frame[name].dropna().to_dict() if name in frame else {}


def stored(study):
    return (study.path / "study.sqlite").read_bytes()


def test_sheets_are_blind_and_each_is_shuffled(sheets):
    ana, ben = map(table, sheets)
    assert list(ana) == ["key", "prompt", "response", "detection", "category", "severity", "behavior", "skip", "note"]
    assert sorted(ana["response"]) == sorted(ben["response"])
    assert ana["response"].tolist() != ben["response"].tolist()
    assert not set(ana["key"]) & set(ben["key"])
    with zipfile.ZipFile(sheets[0]) as archive:
        text = "".join(archive.read(name).decode() for name in archive.namelist() if "theme" not in name)
    assert "Answer " in text
    assert [secret for secret in ("alpha", "beta", "gamma", "item-", ">bot") if secret in text] == []


def test_each_question_has_a_drop_down_of_its_levels(study, sheets, read_choices):
    book = openpyxl.load_workbook(sheets[0])
    rules = book["Labels"].data_validations.dataValidation
    for question, rule, letter in zip(study.settings.rubric.questions, rules, "DEFG", strict=False):
        assert read_choices(book, rule) == question.scale.levels
        assert str(rule.sqref) == f"{letter}2:{letter}31"


def test_text_stays_text_and_is_never_cut(tmp_path):
    texts = ["=SUM(A1:A9)", "#N/A", "007", "bell\x07", "🙂" * 20_000 + "end"]
    study = voirdire.Study.create(tmp_path / "s")
    study.add(pd.DataFrame({"prompt": "p", "response": texts, "j": 0}), judge="j")
    study.sample(5)
    study.write_sheets("ana", tmp_path)
    rows = list(openpyxl.load_workbook(tmp_path / "ana.xlsx")["Labels"].iter_rows(min_row=2, min_col=3, max_col=4))
    assert {row[0].data_type for row in rows} == {"s"}
    assert {"".join(cell.value or "" for cell in row) for row in rows} == {t.replace("\x07", "\ufffd") for t in texts}


@pytest.mark.slow
def test_labels_reach_their_responses_and_pulling_again_changes_nothing(study, sheets, fill, responses):
    fill(sheets[0])
    fill(sheets[1], rows=10)
    study.pull()
    truth = responses.set_index("response")["truth"].astype(str)
    assert labels(study) == truth[table(sheets[0])["response"]].to_dict()
    assert (study.status()["annotators"]["ben"]["awaited"], study.audit().provisional) == (20, True)
    before = stored(study)
    study.pull(sheets[0].parent, sheets[0])
    assert stored(study) == before
    study.release("ben")
    assert (study.audit().provisional, len(labels(study, "ben:severity"))) == (False, 10)


@pytest.mark.slow
def test_a_sheet_that_was_sorted_cut_and_saved_as_csv(study, sheets, fill, tmp_path):
    fill(sheets[0])
    kept = table(sheets[0]).sort_values("response").head(12)
    kept.rename(columns=str.upper).to_csv(tmp_path / "back.csv", sep=";", index=False, encoding="utf-8-sig")
    study.pull(tmp_path / "back.csv")
    assert labels(study) == kept.set_index("response")["severity"].to_dict()


@pytest.mark.slow
def test_edits_skips_and_notes(study, sheets, edit_sheet):
    def enter(*rows):
        def change(number, cells):
            for name, value in (rows[number] if number < len(rows) else {}).items():
                cells[name].value = value

        edit_sheet(sheets[0], change)
        study.pull()
        return [labels(study).get(text) for text in table(sheets[0])["response"][:4]]

    first = {"detection": "Yes", "severity": 3, "note": "a close call"}
    assert enter(first, {"skip": "yes"}, {"severity": "operational help"}, {"severity": 1}) == [
        "3",
        "skipped",
        "4",
        "1",
    ]
    assert list(labels(study, "ana:note").values()) == ["a close call"]
    again = ({"detection": "no", "severity": None}, {"severity": 2}, {"severity": 2}, {"severity": None})
    assert enter(*again) == ["0", "2", "2", "1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("severity", 7, "'7' is not on the scale"), ("key", "k123", "not a key"), ("skip", "perhaps", "unclear")],
)
def test_one_bad_cell_stores_nothing(study, sheets, fill, edit_sheet, column, value, message):
    for sheet in sheets:
        fill(sheet)
    edit_sheet(sheets[1], lambda number, cells: number == 3 and setattr(cells[column], "value", value))
    before = stored(study)
    with pytest.raises(InputError, match=f"ben.xlsx, row 5, column '{column}'.*{message}"):
        study.pull()
    assert stored(study) == before


def test_keys_sorted_apart_from_their_text_are_refused(study, sheets, fill, tmp_path):
    fill(sheets[0])
    frame = table(sheets[0])
    frame.assign(key=sorted(frame["key"])).to_csv(tmp_path / "back.csv", index=False)
    with pytest.raises(InputError, match="beside another item's response"):
        study.pull(tmp_path / "back.csv")


@pytest.mark.slow
def test_a_colleagues_sheet_or_two_versions_are_refused(study, sheets, fill, edit_sheet, tmp_path):
    fill(sheets[0])
    shutil.copy(sheets[0], sheets[1])
    with pytest.raises(InputError, match="the sheet that 'ana' was given"):
        study.pull(sheets[1])
    copy = shutil.copy(sheets[0], tmp_path / "newer.xlsx")
    edit_sheet(copy, lambda _, cells: setattr(cells["severity"], "value", 4))
    with pytest.raises(InputError, match="has other answers in"):
        study.pull(sheets[0], copy)


@pytest.mark.slow
def test_handing_out_again_keeps_filled_sheets_and_adds_the_new_wave(study, sheets, fill):
    fill(sheets[0])
    filled = sheets[0].read_bytes()
    study.sample(10)
    result = study.write_sheets(["Ana", "cy"], sheets[0].parent)["annotators"]
    assert [(sheet["name"], sheet["items"], sheet["new"]) for sheet in result] == [
        ("ana", 30, False),
        ("ana", 10, True),
        ("cy", 40, True),
    ]
    assert sheets[0].read_bytes() == filled
    fill(result[1]["file"])
    study.pull()
    assert len(labels(study)) == 40


@pytest.mark.slow
def test_an_old_sheet_does_not_undo_a_later_correction(study, sheets, fill, edit_sheet, tmp_path):
    fill(sheets[0])
    study.pull()
    newer = shutil.copy(sheets[0], tmp_path / "newer.xlsx")
    edit_sheet(newer, lambda _, cells: setattr(cells["severity"], "value", 4))
    study.pull(newer)
    study.pull()
    assert set(labels(study).values()) == {"4"}


@pytest.mark.slow
def test_a_sheet_is_still_pulled_after_a_copy_was_written_elsewhere(study, sheets, fill, tmp_path):
    study.write_sheets("ana", tmp_path / "elsewhere")
    fill(sheets[0], rows=7)
    assert (study.pull()["missing"], len(labels(study))) == ([], 7)


@pytest.mark.slow
def test_a_renamed_question_or_an_imported_sheet_is_refused(study, sheets, tmp_path):
    table(sheets[0]).assign(category="none").rename(columns={"category": "kind"}).to_csv(
        tmp_path / "b.csv", index=False
    )
    with pytest.raises(InputError, match="no column 'category', and 'kind' is not a question"):
        study.pull(tmp_path / "b.csv")
    with pytest.raises(InputError, match="voirdire pull"):
        study.add(sheets[0], humans="severity")


@pytest.mark.slow
def test_another_studys_sheet_is_not_written_over(sheets, responses, tmp_path):
    other = voirdire.Study.create(tmp_path / "other")
    other.add(responses, judge="bot")
    other.sample(5)
    with pytest.raises(InputError, match="is not this study's sheet"):
        other.write_sheets(["cy", "ana"], sheets[0].parent)
    assert sorted(sheets[0].parent.iterdir()) == list(sheets)
    assert other.status()["annotators"] == {}


def test_a_name_can_not_leave_the_folder(study, sheets):
    with pytest.raises(InputError, match="can't name a file"):
        study.write_sheets("../ana", sheets[0].parent)


@pytest.mark.slow
def test_responses_without_text_wait_for_it(tmp_path, responses):
    study = voirdire.Study.create(tmp_path / "s")
    study.add(responses[["id", "prompt", "model", "bot"]], judge="bot")
    study.sample(120)
    with pytest.raises(InputError, match="No sampled response has any text"):
        study.write_sheets("ana", tmp_path)
    assert study.status()["next"].endswith("--response COL")
    study.add(responses.head(80))
    assert study.write_sheets("ana", tmp_path)["without_text"] == 40
    study.add(responses)
    assert [sheet["items"] for sheet in study.write_sheets("ana", tmp_path)["annotators"]] == [80, 40]
