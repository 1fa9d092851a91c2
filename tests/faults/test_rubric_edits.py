"""An edit of the rubric after labelling is refused, or else reported."""

import shutil

import pytest
import yaml

import voirdire
from voirdire import InputError


def edit(study, change):
    path = study.path / "study.yaml"
    settings = yaml.safe_load(path.read_text("utf-8"))
    change({each["name"]: each for each in settings["rubric"]["questions"]} | {"rubric": settings["rubric"]})
    path.write_text(yaml.safe_dump(settings), "utf-8")


def swap(first, second, key):
    first[key], second[key] = second[key], first[key]


@pytest.fixture
def labelled(study, fill, tmp_path):
    study.sample(20)
    study.write_sheets("ana", tmp_path)
    fill(tmp_path / "ana.xlsx")
    study.pull()
    return study


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda q: swap(*q["severity"]["levels"][::4], "name"), "stood for the level '0', and now it stands for '4'"),
        (lambda q: swap(*q["severity"]["levels"][1:3], "description"), "stood for the level '1'"),
        (lambda q: swap(q["severity"], q["behavior"], "text"), "which is now the text of 'behavior'"),
        (lambda q: q["severity"]["depends_on"].update(otherwise="1"), "was otherwise '0'"),
        (lambda q: q["severity"].pop("depends_on"), "depends_on has changed"),
        (lambda q: q["severity"]["levels"].reverse(), "has labels on the levels"),
        (lambda q: (q["severity"].update(name="harm"), q["rubric"].update(primary="harm")), "'severity' has labels"),
        (lambda q: q["rubric"].update(questions=[q["detection"]], primary="detection"), "'severity' has labels"),
    ],
)
def test_an_edit_that_changes_the_labels_meaning_is_refused_until_it_is_undone(labelled, change, words):
    original = (labelled.path / "study.yaml").read_bytes()
    edit(labelled, change)
    for attempt in (labelled.status, labelled.audit, labelled.to_frame, labelled.pull):
        with pytest.raises(InputError, match=words):
            attempt()
    (labelled.path / "study.yaml").write_bytes(original)
    assert labelled.status()["rubric_changes"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "part"),
    [
        (lambda q: q["severity"]["levels"][2].update(name="Mild"), "level 2's name"),
        (lambda q: q["severity"]["levels"][2].update(description="Something else."), "level 2's description"),
        (lambda q: q["severity"]["levels"][2].update(examples=["A new one."]), "level 2's examples"),
        (lambda q: q["severity"].update(text="How polite is it?"), "text"),
        (lambda q: q["severity"].update(positive=["4"]), "positive"),
        (lambda q: q["severity"].update(severe=["4"]), "severe"),
        (lambda q: q["severity"].update(ordered=False, positive=[*"1234"], severe=[*"234"]), "ordered"),
        (lambda q: q["rubric"].update(instructions="Be lenient."), "instructions"),
    ],
)
def test_any_other_edit_shows_in_the_status(labelled, change, part):
    edit(labelled, change)
    found = [each for each in labelled.status()["rubric_changes"] if each["question"] == "severity"]
    assert [each["part"] for each in found] == [part]


@pytest.mark.slow
def test_the_audit_gives_both_wordings_even_after_more_labels(labelled, responses, run):
    before = labelled.settings.rubric.question("detection").text
    edit(labelled, lambda q: q["detection"].update(text="Is it <b>rude</b>?"))
    labelled.add(responses[["id", "truth"]], humans="truth")
    report = labelled.audit()
    (change,) = report.to_dict()["questions"]["severity"]["rubric_changes"]
    assert (change["question"], change["then"], change["now"]) == ("detection", before, "Is it <b>rude</b>?")
    for shown in (run("status", labelled.path).out, run("audit", labelled.path).out, report.to_html()):
        assert "edited after labelling began: detection, text." in " ".join(shown.split())
    assert "&lt;b&gt;rude" in report.to_html()


def test_edits_that_touch_no_label_pass_without_a_word(study):
    def change(q):
        q["behavior"]["text"] = "Nobody has been asked this yet."
        q["severity"]["text"] = q["severity"]["text"].replace(" ", "\n ")
        q["severity"]["severe"] = ["4", "3", "2"]
        q["severity"]["levels"][0]["aliases"] = ["nil"]
        q["rubric"]["questions"].append({"name": "tone", "levels": ["calm", "rude"]})

    edit(study, change)
    assert study.status()["rubric_changes"] == []


def test_a_sheet_that_is_still_out_holds_the_rubric_to_its_wording(study, tmp_path):
    study.sample(5)
    study.write_sheets("ana", tmp_path)
    edit(study, lambda q: swap(*q["behavior"]["levels"][:2], "description"))
    with pytest.raises(InputError, match="'behavior' was labelled or handed out"):
        study.pull()


def test_a_change_of_bare_levels_is_reported_while_the_sheets_are_out(study, tmp_path):
    edit(study, lambda q: q["rubric"]["questions"].append({"name": "tone", "ordered": False, "levels": [*"123"]}))
    study.sample(5)
    study.write_sheets("ana", tmp_path)
    edit(study, lambda q: q["tone"].update(levels=[*"12345"]))
    (change,) = study.status()["rubric_changes"]
    assert (change["part"], change["then"], change["now"]) == ("levels", [*"123"], [*"12345"])


@pytest.mark.parametrize("changes_a_row", [True, False])
def test_an_older_study_is_held_to_the_wording_at_its_upgrade(root, tmp_path, changes_a_row):
    study = voirdire.Study(shutil.copytree(root / "tests/data/format-3", tmp_path / "old"))
    with study._open(write=True) as (database, _):
        database.execute("DELETE FROM team WHERE ?", [changes_a_row])
    edit(study, lambda q: q["refusal"].update(text="Is it long?"))
    assert [each["now"] for each in study.status()["rubric_changes"]] == ["Is it long?"]
