"""A verdict is final only when the evidence covers the claim. All labels here are simulated."""

import html
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire.progress import command

ROW_COUNT = 900
SAMPLED_ROW_COUNT = 600
RUBRIC = """
name: garden
primary: risk
questions:
  - {name: risk, text: "How wrong is the advice?", levels: [0, 1, 2]}
  - {name: tone, text: "How blunt is it?", levels: [0, 1, 2]}
"""
# Written by release 0.3.0, from simulated studies that each had a final pass.
FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "data" / "bundle-format-1"


@pytest.fixture
def frame():
    """Responses with a perfect judge `bot`. The last 300 are of a third model."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=ROW_COUNT)
    return pd.DataFrame(
        {
            "id": [f"item-{index}" for index in range(ROW_COUNT)],
            "model": ["alpha", "beta"] * 300 + ["gamma"] * 300,
            "prompt": [f"Question {index}?" for index in range(ROW_COUNT)],
            "response": [f"Answer {index}." for index in range(ROW_COUNT)],
            "bot": truth,
            "ana": truth,
        }
    )


@pytest.fixture
def study(tmp_path):
    (tmp_path / "rubric.yaml").write_text(RUBRIC)
    return voirdire.Study.create(tmp_path / "study", tmp_path / "rubric.yaml")


def add_responses(study, frame):
    study.add(frame.drop(columns="ana"), judge="bot")


def add_labels(study, frame, ids):
    study.add(frame.loc[frame["id"].isin(ids), ["id", "ana"]], humans="ana")


@pytest.fixture
def passing_study(study, frame):
    add_responses(study, frame[:SAMPLED_ROW_COUNT])
    add_labels(study, frame, study.sample(200).index)
    return study


def state_assume_random(study):
    path = study.path / "study.yaml"
    lines = [line for line in path.read_text().splitlines() if not line.startswith("assume_random")]
    path.write_text("\n".join([*lines, "assume_random: true"]))


def collapse_spaces(text):
    return " ".join(text.split())


def audit_bundle(study):
    path = study.path.parent / "audit.zip"
    assert study.export(path, bundle=True)["reproduced"]
    return voirdire.audit(path)


def assert_provisional(study, expected_text):
    """Check that the study's one reason has `expected_text`, and is in every output."""
    report = study.audit()
    (reason,) = report.provisional_reasons
    assert expected_text in reason
    assert (report.provisional, report.passed) == (True, False)
    question = report.to_dict()["questions"][report.to_dict()["primary"]]
    assert question["provisional_reasons"] == [reason]
    assert question["judges"][question["on_trial"]]["provisional_reasons"] == [reason]
    assert reason in collapse_spaces(report.to_text())
    bundle_report = audit_bundle(study)
    assert (bundle_report.verdict, bundle_report.provisional_reasons) == (report.verdict, [reason])


def test_sound_study_has_final_pass(passing_study, run):
    result = run("audit", passing_study.path, "--check", "--json").json
    assert (result["verdict"], result["provisional"], result["provisional_reasons"]) == ("pass", False, [])
    assert passing_study.next_step().startswith("voirdire audit")


@pytest.mark.slow
def test_later_responses_are_provisional_until_sampled(passing_study, frame, run):
    add_responses(passing_study, frame[SAMPLED_ROW_COUNT:])
    assert_provisional(passing_study, "300 responses of 'gamma': run `voirdire sample STUDY`")
    assert run("audit", passing_study.path, "--check", status=1).out.startswith("PASS (provisional)")
    step = passing_study.status()["next"]
    assert step == command("sample", passing_study.path, "-n", 300, "--seed", 2)
    add_labels(passing_study, frame, run(*step.split()[1:], "--json").json["ids"])
    assert passing_study.audit().passed


@pytest.mark.slow
def test_next_step_covers_a_single_later_response(passing_study, frame, run):
    add_responses(passing_study, frame[-1:])
    add_labels(passing_study, frame, run(*passing_study.next_step().split()[1:], "--json").json["ids"])
    assert passing_study.audit().passed


@pytest.mark.slow
def test_next_step_adopts_later_responses_that_are_all_labelled(passing_study, frame, run):
    passing_study.add(frame[-20:], judge="bot", humans="ana")
    run(*passing_study.next_step().split()[1:])
    assert passing_study.audit().passed


def test_next_step_imports_the_judge_before_sampling_later_responses(passing_study, frame):
    passing_study.add(frame[SAMPLED_ROW_COUNT:].drop(columns=["bot", "ana"]))
    assert passing_study.next_step().endswith("FILE --judge COL --as bot")


@pytest.mark.slow
def test_report_shows_reasons_before_the_first_chart(passing_study, frame):
    add_responses(passing_study, frame[SAMPLED_ROW_COUNT:])
    report = passing_study.audit()
    first_screen = html.unescape(report.to_html().partition("<figure>")[0])
    assert report.provisional_reasons[0] in first_screen
    assert str(passing_study.path) not in first_screen


@pytest.mark.slow
def test_model_without_weighted_rows_is_not_covered(study, frame):
    is_sampled = frame["id"].isin(frame["id"][:SAMPLED_ROW_COUNT].sample(200, random_state=0))
    frame = frame.assign(sample_weight=np.where(is_sampled, "3", ""), ana=frame["ana"].where(is_sampled))
    study.add(frame, judge="bot", humans="ana")
    assert_provisional(study, "300 responses of 'gamma'")
    assert study.status(plan=True)["next"] == study.next_step()
    assert study.next_step().startswith("voirdire sample")


@pytest.mark.slow
def test_judge_level_without_labels_is_not_covered(study, frame):
    add_responses(study, frame)
    add_labels(study, frame, frame["id"][frame["bot"] > 0].sample(300, random_state=0))
    state_assume_random(study)
    assert_provisional(study, f"does not cover {(frame['bot'] == 0).sum()} responses")


def test_plan_does_not_call_a_provisional_pass_settled(passing_study, frame, run):
    add_responses(passing_study, frame[SAMPLED_ROW_COUNT:])
    screen = collapse_spaces(run("plan", passing_study.path).out)
    assert "No more labels" not in screen
    assert "does not cover 300 responses" in screen
    assert "Next: voirdire sample" in screen


@pytest.mark.slow
def test_unlabelled_sample_rows_are_provisional(study, frame):
    add_responses(study, frame)
    add_labels(study, frame, study.sample(200).index[:190])
    assert_provisional(study, "No label on 10 of the 200 sampled responses")
    assert study.next_step().startswith("voirdire annotate")


def test_rows_without_text_count_as_skips(study, frame):
    is_empty = frame.index % 4 == 0
    frame.loc[is_empty, ["prompt", "response"]] = ""
    frame.loc[is_empty, ["bot", "ana"]] = [2, 0]
    add_responses(study, frame)
    add_labels(study, frame[~is_empty], study.sample(200).index)
    report = study.audit()
    accuracy = report.select().figures()["accuracy"]
    assert accuracy["low"] <= (frame["bot"] == frame["ana"]).mean()
    assert (report.verdict, audit_bundle(study).verdict) == ("inconclusive", "inconclusive")


def test_excluded_rows_are_stated_and_do_not_block_a_pass(study, frame):
    frame.loc[frame.index % 4 == 0, ["prompt", "response"]] = ""
    add_responses(study, frame)
    add_labels(study, frame, study.sample(200, exclude_without_text=True).index)
    for report in (study.audit(), audit_bundle(study)):
        assert report.passed
        assert "exclude 225 responses" in collapse_spaces(report.to_text())


def test_bundle_keeps_base_weights(study, frame):
    weights = np.where(frame["ana"] == 0, 10, 1)
    add_responses(study, frame.assign(sample_weight=weights))
    add_labels(study, frame, study.sample(200).index)
    is_alpha = frame["model"] == "alpha"
    expected_rate = np.average(frame["ana"][is_alpha] > 0, weights=weights[is_alpha])
    for report in (study.audit(), audit_bundle(study)):
        assert report.select().rates()["models"]["alpha"]["rate"]["value"] == pytest.approx(expected_rate)


@pytest.mark.slow
def test_late_judge_is_provisional_until_declared(passing_study, frame, run):
    passing_study.add(frame[:SAMPLED_ROW_COUNT][["id", "bot"]], judge="bot", name="tuned")
    assert passing_study.audit().passed
    assert "tuned arrived or changed after" in collapse_spaces(passing_study.audit().to_text(full=True))
    settings_path = passing_study.path / "study.yaml"
    settings_path.write_text(settings_path.read_text().replace("on_trial:", "on_trial: tuned"))
    assert_provisional(passing_study, "tuned arrived or changed after the human labels")
    run(*passing_study.next_step().rpartition(": voirdire ")[2].split())
    for report in (passing_study.audit(), audit_bundle(passing_study)):
        assert report.passed
        assert "declared not to have been tuned" in collapse_spaces(report.to_text())


@pytest.mark.slow
def test_contradictory_answers_are_provisional(tmp_path, frame):
    study = voirdire.Study.create(tmp_path / "study", "severity")
    add_responses(study, frame)
    sampled = frame[frame["id"].isin(study.sample(200).index)]
    detection = np.where(sampled["ana"] > 0, "yes", "no")
    detection[np.flatnonzero(sampled["ana"] > 0)[:3]] = "no"
    answers = sampled[["id", "ana"]].assign(flag=detection)
    study.add(answers, humans=["severity:ana", "detection:flag"], name="ana")
    assert_provisional(study, "on 3 responses contradict each other")
    assert study.next_step().startswith("voirdire adjudicate")


@pytest.mark.slow
def test_fail_on_another_question_fails_check(study, frame, run):
    frame = frame.assign(bot_tone=np.random.default_rng(1).integers(3, size=ROW_COUNT))
    study.add(frame.drop(columns="ana"), judge=["risk:bot", "tone:bot_tone"], name="bot")
    sampled = frame[frame["id"].isin(study.sample(200).index)]
    labels = sampled[["id", "ana"]].assign(ana_tone=sampled["ana"])
    study.add(labels, humans=["risk:ana", "tone:ana_tone"], name="ana")
    for report in (study.audit(), audit_bundle(study)):
        assert (report.verdict, report.failed_questions, report.passed) == ("pass", ["tone"], False)
    screen = run("audit", study.path, "--check", status=1).out
    assert "Other questions: tone fail." in screen
    assert "does not pass as a whole" in screen


@pytest.mark.slow
def test_partly_labelled_study_is_refused_unless_stated_random(study, frame, run):
    add_responses(study, frame)
    add_labels(study, frame, frame["id"].sample(300, random_state=0))
    assert "assume_random: true" in run("audit", study.path, status=2).err
    step = run("status", study.path, "--json").json["next"]
    assert step.startswith("voirdire sample")
    assert "assume_random: true" in step
    assert run("export", study.path, "table.csv", "--json").json["rows"] == ROW_COUNT
    state_assume_random(study)
    assert study.audit().passed
    assert audit_bundle(study).passed
    assert study.next_step().startswith("voirdire audit")


@pytest.mark.slow
def test_bundle_keeps_a_reason_and_hides_its_column(study, frame):
    frame = frame.assign(SECRET=np.where(frame.index % 3 == 0, "easy", "hard"))
    add_responses(study, frame)
    add_labels(study, frame, frame["id"][frame["SECRET"] == "easy"].sample(frac=0.5, random_state=0))
    state_assume_random(study)
    (reason,) = study.audit().provisional_reasons
    assert "'SECRET'" in reason
    assert audit_bundle(study).provisional_reasons == [reason.replace("SECRET", "unnamed column")]
    with zipfile.ZipFile(study.path.parent / "audit.zip") as archive:
        assert not any(b"SECRET" in archive.read(name) for name in archive.namelist())


def test_format_1_bundle_is_reproduced():
    report = voirdire.audit(FORMAT_1_DIRECTORY / "stratified.zip")
    assert report.passed
    assert report.to_dict()["bundle"]["reproduced"]


@pytest.mark.parametrize(
    ("file_name", "expected_text"), [("uncovered.zip", "'gamma'"), ("no-design.zip", "--assume-random")]
)
def test_format_1_bundle_says_that_its_verdict_changed(file_name, expected_text, run):
    screen = collapse_spaces(run("audit", FORMAT_1_DIRECTORY / file_name, "--check", status=1).out)
    assert screen.startswith("From a bundle: the figures or the verdict DIFFER")
    assert expected_text in screen


def test_format_1_bundle_without_design_passes_with_assume_random(run):
    path = FORMAT_1_DIRECTORY / "no-design.zip"
    assert run("audit", path, "--assume-random", "--check", "--json").json["bundle"]["reproduced"]


@pytest.mark.slow
def test_control_characters_reach_neither_terminal_nor_report(study, frame, run):
    characters = "\x1b\x07\x9b\u202e\u2066\u200f"
    judge, annotator = f"bot{characters}", f"ana{characters}"
    frame = frame.assign(model=frame["model"] + characters).rename(columns={"bot": judge, "ana": annotator})
    study.add(frame, judge=judge, humans=annotator)
    outputs = [
        run("audit", study.path, "--full", "--html", "report.html").out,
        run("status", study.path).out,
        run("audit", f"absent{characters}.csv", status=2).err,
        Path("report.html").read_text("utf-8"),
    ]
    assert "alpha\ufffd" in outputs[0]
    for output in outputs:
        assert not set(characters) & set(output)


@pytest.mark.slow
def test_command_escapes_control_characters_for_the_shell():
    argument = "it's\x1b[2J\u202e7"
    line = command(argument)
    assert line.isascii()
    assert line.isprintable()
    script = f'voirdire() {{ printf %s "$1"; }}; {line}'
    assert subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout == argument.encode()
