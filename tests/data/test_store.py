"""Importing, exporting and the stored format."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import voirdire
from voirdire import InputError
from voirdire.data import store


def stored(study):
    return (study.path / "study.sqlite").read_bytes()


def column(study, name):
    return study.to_frame().set_index("id")[name]


@pytest.mark.parametrize("dropped", [[], ["id"], ["id", "prompt_id"], ["id", "prompt_id", "prompt", "response"]])
def test_importing_again_in_another_format_and_order_changes_nothing(tmp_path, responses, dropped):
    study, frame = voirdire.Study.create(tmp_path / "s"), responses.drop(columns=dropped)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame[::-1].to_parquet(tmp_path / "a.parquet")
    assert study.add(tmp_path / "a.csv", judge="bot", humans="truth")["responses"] == len(frame)
    before = stored(study)
    study.add(tmp_path / "a.csv", tmp_path / "a.parquet", judge="bot", humans="truth")
    assert stored(study) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"response": "Another answer."}, "row 3, column 'response': the id 'item-0' is already stored"),
        ({"model": "beta"}, "different model"),
        ({"id": "new"}, "row 3: the id 'new' is also in row 2"),
        ({"truth": 9}, "row 3, column 'truth': '9' is not on the scale"),
    ],
)
def test_a_bad_file_leaves_the_study_as_it_was(study, responses, tmp_path, change, message):
    first = responses.iloc[0].to_dict()
    pd.DataFrame([first | {"id": "fine", "further": 1}]).to_csv(tmp_path / "good.csv", index=False)
    pd.DataFrame([first | {"id": "new", "prompt": "?"}, first | change]).to_csv(tmp_path / "bad.csv", index=False)
    before = stored(study)
    with pytest.raises(InputError, match=f"bad.csv.*{message}"):
        study.add(tmp_path / "good.csv", tmp_path / "bad.csv", humans="truth")
    assert stored(study) == before


def test_known_ids_gain_columns_and_empty_cells_erase_nothing(study, responses):
    odd = 'x"; DROP TABLE labels; --'
    study.add(responses, humans="truth")
    later = {"ID": ["item-1", "item-0"], odd: ["b", "a"], "response": "", "truth": [None, 4]}
    study.add(pd.DataFrame(later), humans="truth")
    frame = study.to_frame()
    assert frame[odd].head(2).tolist() == ["a", "b"]
    assert frame["response"].tolist() == responses["response"].tolist()
    assert frame["truth:severity"].head(2).tolist() == ["4", str(responses["truth"][1])]


def test_a_correction_is_a_new_row_and_the_latest_counts(study):
    for level in (1, 3):
        study.add(pd.DataFrame({"id": ["item-0"], "ana": [level]}), humans="ana")
    assert column(study, "ana:severity")["item-0"] == "3"
    with closing(sqlite3.connect(study.path / "study.sqlite")) as database:
        assert database.execute("SELECT level FROM labels WHERE rater = 2").fetchall() == [(1,), (3,)]


def test_a_cascaded_judge_under_one_name(tmp_path):
    study = voirdire.Study.create(tmp_path)
    frame = pd.DataFrame({"id": list("abcd"), "flag": [False, True, True, False], "score": ["N/A", 3, "", 2]})
    study.add(frame, judge=["detection:flag", "severity:score"], name="llama")
    assert column(study, "llama:severity").fillna("").tolist() == ["0", "3", "", "2"]
    assert study.status()["judges"]["llama"]["severity"] == {"answered": 3, "unparsed": 1}
    with pytest.raises(InputError, match="would both be 'x'"):
        study.add(frame, judge=["flag", "score"], name="x")


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([{"prompt_id": ["p"], "j": [0]}, {"prompt_id": ["p"], "j": [4]}], {"judge": "j"}, "another label"),
        ([{"id": ["item-0"], "detection": [1]}], {"judge": "detection"}, "as detection:detection"),
        ([{"id": ["ITEM-0"], "f": [1]}], {"final": "f"}, "no response has the id 'ITEM-0'"),
        ([{"text": ["hello"]}], {}, "no column named id"),
    ],
)
def test_a_likely_slip_is_refused(study, frames, options, message):
    with pytest.raises(InputError, match=message):
        study.add([*map(pd.DataFrame, frames)], **options)


def test_a_name_has_one_role(study, responses):
    with pytest.raises(InputError, match="'bot' is a judge"):
        study.add(responses, humans="bot")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_text_survives_an_export_and_an_import(tmp_path, suffix):
    texts = ["=1+1", "'=quoted", "- item\r\n- item", "@here", "-3", "NA", "مرحبا 🙂", "a\rb"]
    first, second = (voirdire.Study.create(tmp_path / name) for name in "ab")
    first.add(pd.DataFrame({"id": [f"-x{at}" for at in range(8)], "response": texts, "=j": "no idea"}), judge="=j")
    first.export(tmp_path / f"out{suffix}")
    second.add(tmp_path / f"out{suffix}", judge="=j:severity")
    assert second.to_frame()["response"].tolist() == texts
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame())


def test_a_csv_export_holds_no_formula(study, tmp_path):
    study.add(pd.DataFrame({"id": ["item-0"], "=head": ["=1+1"]}))
    study.export(tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["'=head"][0] == "'=1+1"


def test_changing_a_labelled_questions_values_is_refused_and_its_wording_is_not(study):
    path = study.path / "study.yaml"
    original = path.read_text("utf-8")
    path.write_text(original.replace("Operational help", "Practical help"), "utf-8")
    assert study.status()["responses"] == 120
    path.write_text(original.replace("'4'", "'5'"), "utf-8")
    with pytest.raises(InputError, match="'severity' has labels on the levels"):
        study.status()


def test_a_newer_format_is_refused_untouched(study):
    with closing(sqlite3.connect(study.path / "study.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {store.FORMAT + 1}")
    before = stored(study)
    with pytest.raises(InputError, match="Upgrade voirdire"):
        study.sample(10)
    assert stored(study) == before


def test_a_damaged_file_is_named(study):
    (study.path / "study.sqlite").write_bytes(stored(study)[:5000])
    with pytest.raises(InputError, match=r"study\.sqlite"):
        study.status()


@pytest.mark.slow
def test_a_stored_study_of_format_1_opens_whole(tmp_path):
    """The fixture is simulated. Never write it again: it stands for the studies that users have."""
    study = opened_whole("format-1", tmp_path)
    assert study.status()["annotators"]["simulated-2"]["awaited"] == 4
    assert study.audit().provisional


def test_an_older_format_is_upgraded_by_the_first_change_that_succeeds(tmp_path):
    study = voirdire.Study(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "study"))
    before, frame = stored(study), study.to_frame()
    with pytest.raises(InputError):
        study.release("nobody")
    assert stored(study) == before
    study.release("simulated-2")
    with closing(sqlite3.connect(study.path / "study.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (store.FORMAT,)
    # The release changes only the released annotator's open items, and the count of pending labels.
    unchanged = [name for name in frame if not name.startswith(("simulated-2:", "study_metadata"))]
    pd.testing.assert_frame_equal(study.to_frame()[unchanged], frame[unchanged])
    answered = frame.filter(like="simulated-2:")
    pd.testing.assert_frame_equal(study.to_frame()[answered.columns].where(answered.notna()), answered)


@pytest.mark.parametrize("fixture", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def test_an_older_format_is_read_in_place_as_its_upgrade_would_be(tmp_path, fixture):
    file = shutil.copytree(fixture, tmp_path / "study") / "study.sqlite"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE texts SET prompt = '' WHERE response = 0")
        database.execute("UPDATE texts SET response_text = '' WHERE response = 1")
        database.execute("DELETE FROM texts WHERE response = 2")
    before = file.read_bytes()

    def contents(database):
        tables = "SELECT name FROM pragma_table_list WHERE name NOT LIKE 'sqlite%'"
        found = {name: database.execute(f"SELECT * FROM {name}") for (name,) in database.execute(tables).fetchall()}
        return {name: (rows.description, rows.fetchall()) for name, rows in found.items()}

    with store.transaction(file) as database:
        read = contents(database)
        assert Path(database.execute("PRAGMA database_list").fetchone()[2]) == file
    assert file.read_bytes() == before
    with store.transaction(file, write=True) as database:
        assert contents(database) == read


def opened_whole(name, tmp_path):
    fixture = Path(__file__).with_name(name)
    study = voirdire.Study(shutil.copytree(fixture, tmp_path / "study"))
    study.export(tmp_path / "now.jsonl")
    then, now = (pd.read_json(path, lines=True) for path in (fixture / "export.jsonl", tmp_path / "now.jsonl"))
    pd.testing.assert_frame_equal(now[then.columns], then)
    return study


def test_a_stored_study_of_format_3_opens_whole(tmp_path):
    """Simulated too, and never written again. It has tie-breaks, timings, practice and a judge's probabilities."""
    study = opened_whole("format-3", tmp_path)
    status = study.status()
    assert (status["third_on_dispute"], status["practice"]["simulated-1"]["done"]) == (True, 2)
    assert study.audit().to_dict()["questions"]["refusal"]["judges"]["simulated-judge"]["left"] == 2


def test_a_stored_study_of_format_4_opens_whole(tmp_path):
    """Simulated too, and never written again. It has collected responses, two waves and a reworded question."""
    audit = opened_whole("format-4", tmp_path).audit().to_dict()["questions"]["refusal"]
    judge = audit["judges"]["simulated-judge"]
    assert (audit["collection"]["responses"], judge["looks"]) == (24, 2)
    assert [change["part"] for change in audit["rubric_changes"]] == ["text"]
    assert judge["accuracy"]["value"] == pytest.approx(8 / 9)


def test_a_stored_study_of_format_5_opens_whole(tmp_path):
    """Simulated too, and never written again. It has replaced, removed, late and declared judges."""
    study = opened_whole("format-5", tmp_path)
    status = study.status()
    assert list(status["judges"]) == [f"simulated-{name}" for name in ("judge", "late", "declared", "served")]
    assert status["late_judges"] == ["simulated-late"]
    judges = study.audit().to_dict()["questions"]["refusal"]["judges"]
    assert judges["simulated-declared"]["declared_independent"]
    assert judges["simulated-judge"]["accuracy"]["value"] == pytest.approx(21 / 24)
