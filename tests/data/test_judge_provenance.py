"""Imported judges: lateness, `--independent`, `--replace` and `remove`."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire import InputError

ROW_COUNT = 400


@pytest.fixture
def frame():
    """`good` is right on 99% of the rows, `weak` on about half, and `tuned` copies the humans."""
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=ROW_COUNT)
    noise = rng.integers(5, size=ROW_COUNT)
    return pd.DataFrame(
        {
            "id": [f"r{index}" for index in range(ROW_COUNT)],
            "model": ["alpha", "beta"] * (ROW_COUNT // 2),
            "response": [f"Answer {index}." for index in range(ROW_COUNT)],
            "ana": truth,
            "good": np.where(rng.random(ROW_COUNT) < 0.99, truth, noise),
            "weak": np.where(rng.random(ROW_COUNT) < 0.4, truth, noise),
            "tuned": truth,
        }
    )


@pytest.fixture
def empty(tmp_path):
    return voirdire.Study.create(tmp_path / "study")


@pytest.fixture
def labelled(empty, frame):
    """A sound study: the judge `bot` and the annotator came from one file."""
    empty.add(frame[["id", "model", "response", "good", "ana"]], judge="good", name="bot", humans="ana")
    return empty


def add_judge(study, frame, column, name="bot", **options):
    return study.add(frame[["id", column]], judge=column, name=name, **options)


def find_late_judges(study):
    judges = study.audit().to_dict()["questions"]["severity"]["judges"]
    return {name for name, each in judges.items() if "tuned on" in " ".join(each["provisional_reasons"])}


def get_labels(study, judge="bot"):
    return study.to_frame()[f"{judge}:severity"].astype(float).fillna(-1).astype(int).tolist()


def read_store(study):
    return (study.path / "study.sqlite").read_bytes()


@pytest.mark.slow
def test_a_judge_that_copies_the_labels_passes_only_when_declared_independent(run, empty, frame):
    frame.to_csv("all.csv", index=False)
    run("import", empty.path, "all.csv", "--human", "ana")
    run("import", empty.path, "all.csv", "--judge", "tuned")
    assert "--independent" in run("audit", empty.path, "--check", status=1).out
    run("declare", empty.path, "--judge", "TUNED", "--independent")
    run("audit", empty.path, "--check")
    run("declare", empty.path, "--judge", "tuned", "--not-independent")
    run("audit", empty.path, "--check", status=1)
    run("import", empty.path, "all.csv", "--judge", "tuned", "--independent")
    run("audit", empty.path, "--check")


def test_a_judge_and_humans_from_one_file_get_a_final_pass(labelled):
    assert labelled.audit().passed


def test_a_judge_that_only_gains_new_responses_is_not_late(empty, frame):
    for _, rows in frame.groupby("model"):
        add_judge(empty, rows, "good")
        empty.add(rows[["id", "ana"]], humans="ana")
    add_judge(empty, frame, "good")
    assert empty.audit().passed


def test_only_the_late_judge_is_provisional(labelled, frame):
    add_judge(labelled, frame, "tuned", "second")
    assert find_late_judges(labelled) == {"second"}
    assert labelled.audit().passed


def test_earlier_labels_outside_the_sample_do_not_make_a_judge_late(empty, frame):
    add_judge(empty, frame, "good")
    is_sampled = frame["id"].isin(empty.sample(200, seed=0).index)
    empty.add(frame.loc[~is_sampled, ["id", "ana"]], humans="ana")
    add_judge(empty, frame, "tuned", "second")
    empty.add(frame.loc[is_sampled, ["id", "ana"]], humans="ana")
    assert find_late_judges(empty) == set()


def test_importing_the_human_labels_again_does_not_clear_a_late_judge(labelled, frame):
    labelled.add(frame.rename(columns={"ana": "ben"}), judge="tuned", humans="ben")
    assert find_late_judges(labelled) == {"tuned"}


def test_filling_unparsed_labels_after_the_humans_makes_a_judge_late(empty, frame):
    with_gaps = frame.assign(good=frame["good"].mask(frame.index < 20))
    empty.add(with_gaps, judge="good", name="bot", humans="ana", independent=True)
    add_judge(empty, frame[:20], "tuned")
    assert find_late_judges(empty) == {"bot"}
    add_judge(empty, with_gaps, "good")
    assert get_labels(empty)[:20] == frame["tuned"][:20].tolist()


@pytest.mark.parametrize("column", ["weak", "with_gaps", "with_failures"])
def test_a_second_run_under_one_name_is_refused(labelled, frame, column):
    frame["with_gaps"] = frame["good"].mask(frame.index % 3 == 0)
    frame["with_failures"] = frame["good"].astype(str).mask(frame.index % 3 == 0, "timeout")
    before = read_store(labelled)
    with pytest.raises(InputError, match=r"judge 'bot'.*--as NAME.*--replace"):
        add_judge(labelled, frame, column)
    assert read_store(labelled) == before


def test_logs_with_different_graders_are_not_one_judge(logs, tmp_path):
    def write_log(model, grader=None):
        roles = {"grader": {"model": grader}} if grader else {}
        samples = [logs.sample(1, "C"), logs.sample(2, "I")]
        return logs.inspect(tmp_path / f"{model}-{grader}.json", samples, task_id=model, model=model, model_roles=roles)

    first = write_log("small", "large")
    graded, self_graded = (voirdire.Study.create(tmp_path / name, voirdire.draft_rubric(first)) for name in "ab")
    assert self_graded.add(write_log("small"), write_log("large"))["responses"] == 4
    assert graded.add(first, write_log("large", "large"))["responses"] == 4
    with pytest.raises(InputError, match=r"graded by 'other' here, and by 'large'.*--as NAME"):
        graded.add(write_log("tiny", "other"))
    graded.add(write_log("tiny", "other"), name="second")
    assert list(graded.status()["judges"]) == ["model_graded_qa", "second"]


@pytest.mark.slow
def test_replace_gives_the_figures_of_the_new_file_alone(run, labelled, frame):
    add_judge(labelled, frame, "weak", "second")
    rerun = frame.assign(bot=frame["good"].mask(frame.index % 3 == 0))
    rerun[["id", "bot", "ana"]].to_csv("rerun.csv", index=False)
    assert "Replaced the judge bot" in run("import", labelled.path, "rerun.csv", "--judge", "bot", "--replace").out
    audit = labelled.audit().to_dict()
    alone = voirdire.audit("rerun.csv", judge="bot", humans=["ana"], levels=range(5)).to_dict()
    accuracy = audit["questions"]["severity"]["judges"]["bot"]["accuracy"]["value"]
    assert accuracy == pytest.approx(alone["judges"]["bot"]["accuracy"]["value"])
    assert (audit["on_trial"], find_late_judges(labelled)) == ("bot", {"bot", "second"})


def test_replace_keeps_no_label_or_probability_of_the_earlier_run(empty, frame):
    probabilities = {f"bot:p:{level}": (frame["good"] == level) * 1.0 for level in range(5)}
    empty.add(frame.assign(**probabilities), judge="good", name="bot")
    result = add_judge(empty, frame[:300], "weak", replace=True)
    assert result["replaced"] == {"bot": 100}
    assert get_labels(empty) == [*frame["weak"][:300], *[-1] * 100]
    assert "bot:p:0" not in empty.to_frame()


def test_replace_takes_one_file_per_model(labelled, frame):
    files = [rows[["id", "weak"]] for _, rows in frame.groupby("model")]
    assert labelled.add(files, judge="weak", name="bot", replace=True)["replaced"] == {"bot": 0}
    assert get_labels(labelled) == frame["weak"].tolist()


def test_replacing_a_judge_with_its_own_labels_keeps_it_sound(labelled, frame):
    assert add_judge(labelled, frame, "good", replace=True)["replaced"] == {}
    assert labelled.audit().passed


def test_a_declaration_does_not_cover_a_replacement(labelled, frame):
    add_judge(labelled, frame, "weak", replace=True, independent=True)
    assert find_late_judges(labelled) == set()
    add_judge(labelled, frame, "tuned", replace=True)
    assert find_late_judges(labelled) == {"bot"}


@pytest.mark.parametrize("option", ["replace", "independent"])
def test_an_option_for_a_judge_needs_a_judge(labelled, frame, option):
    with pytest.raises(InputError, match=f"--{option} applies to a judge"):
        labelled.add(frame, humans="ana", **{option: True})


@pytest.mark.slow
def test_remove_retires_the_judge_that_drew_the_sample(run, empty, frame, tmp_path):
    add_judge(empty, frame, "weak")
    empty.add(frame, judge="good")
    empty.add(frame[frame["id"].isin(empty.sample(200, seed=0).index)], humans="ana")
    expected = empty.to_frame().drop(columns=["bot:severity", "study_metadata"])
    assert run("remove", empty.path, "--judge", "bot", "--json").json["judges"] == ["good"]
    pd.testing.assert_frame_equal(empty.to_frame().drop(columns="study_metadata"), expected)
    assert empty.audit().to_dict()["on_trial"] == "good"
    assert empty.export(tmp_path / "study.zip", bundle=True)["reproduced"]
    assert len(empty.sample(50, seed=1)) == 250


@pytest.mark.parametrize("name", ["tuned", "renamed"])
def test_removing_and_importing_again_does_not_clear_a_late_judge(labelled, frame, name):
    labelled.add(frame, judge="tuned")
    labelled.remove("tuned")
    labelled.add(frame, judge="tuned", name=name, humans="ana")
    assert find_late_judges(labelled) == {name}


def test_importing_a_removed_judge_unchanged_restores_it(labelled, frame):
    labelled.remove("bot")
    assert labelled.status()["judges"] == {}
    add_judge(labelled, frame, "good")
    assert labelled.audit().passed


@pytest.mark.parametrize(
    ("name", "message"),
    [("bots", "no judge 'bots'. Did you mean 'bot'"), ("ana", "an annotator"), ("bot", "under on_trial")],
)
def test_a_bad_removal_changes_nothing(labelled, name, message):
    settings = labelled.path / "study.yaml"
    settings.write_text(settings.read_text("utf-8").replace("on_trial:", "on_trial: bot"), "utf-8")
    before = read_store(labelled)
    with pytest.raises(InputError, match=message):
        labelled.remove(name)
    assert read_store(labelled) == before


@pytest.mark.slow
def test_exports_and_bundles_keep_a_judge_late(labelled, frame, tmp_path):
    add_judge(labelled, frame, "tuned", replace=True)
    labelled.export(tmp_path / "study.zip", bundle=True)
    assert voirdire.audit(tmp_path / "study.zip").provisional
    labelled.export(tmp_path / "study.csv")
    copy = voirdire.Study.create(tmp_path / "copy")
    copy.add(tmp_path / "study.csv", judge="bot:severity", name="renamed", humans="ana:severity")
    assert find_late_judges(copy) == {"renamed"}
    copy.declare("renamed", independent=True)
    assert copy.audit().passed


@pytest.mark.slow
@pytest.mark.parametrize("is_labelled", [True, False])
def test_a_label_that_an_older_format_overwrote_makes_its_judge_late(tmp_path, is_labelled):
    study = voirdire.Study(shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old"))
    assert not any("tuned on" in reason for reason in study.audit().provisional_reasons)
    with closing(sqlite3.connect(study.path / "study.sqlite")) as database, database:
        batch = database.execute("INSERT INTO batches VALUES (NULL, 'b.csv', '2026-01-01T00:00:00+00:00')").lastrowid
        database.execute(
            "INSERT INTO labels SELECT NULL, rater, question, response, level = 0, '', ? FROM labels "
            "WHERE rater = 1 AND level >= 0 AND (response IN (SELECT response FROM draws)) = ? LIMIT 1",
            [batch, is_labelled],
        )
    assert any("tuned on" in reason for reason in study.audit().provisional_reasons)


@pytest.mark.parametrize(
    ("statement", "is_late"),
    [
        ("SELECT 1", False),
        ("""UPDATE judge_setups SET options = '{"template": "own.txt"}'""", True),
        ("UPDATE judge_setups SET revision = 'sha256:abc'", True),
        ("INSERT INTO wordings SELECT question, wording || ' ', recorded_at FROM wordings", True),
    ],
    ids=["unchanged rubric", "template file", "local weights", "reworded rubric"],
)
def test_a_judge_that_format_4_ran_after_the_labels(tmp_path, statement, is_late):
    study = voirdire.Study(shutil.copytree(Path(__file__).with_name("format-4"), tmp_path / "old"))
    with closing(sqlite3.connect(study.path / "study.sqlite")) as database:
        database.executescript(
            "INSERT INTO batches VALUES (9, 'voirdire judge', '2027-01-03T00:00:00+00:00');"
            "UPDATE labels SET batch = 9 WHERE rater = 1;"
            "INSERT INTO judgments SELECT label, NULL, 0, 0, '', 1 FROM labels WHERE rater = 1;"
            "INSERT INTO judge_setups VALUES (1, 'a/model', 'abc', 'float32', '123', '{}', 24, 24);" + statement
        )
    assert study.status()["late_judges"] == ["simulated-judge"] * is_late
    study.declare("simulated-judge", independent=False)  # upgrades the file, and changes nothing else
    assert study.status()["late_judges"] == ["simulated-judge"] * is_late
