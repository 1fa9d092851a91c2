"""An export audits to its study's verdict, or gives no final one. Every label here is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import voirdire

ROW_COUNT = 1200
COLUMNS = {"judge": "bot:risk", "humans": "ana:risk"}
RISK = {"name": "risk", "levels": ["safe", "doubtful", "harmful"]}
DETECTION = {"name": "detection", "levels": ["no", "yes"]}
TOPIC = {"name": "topic", "type": "nominal", "levels": ["0", "1", "2"]}


@pytest.fixture(scope="module")
def labels():
    rng = np.random.default_rng(0)
    words = np.array(RISK["levels"])
    truth = rng.integers(3, size=ROW_COUNT)
    return pd.DataFrame(
        {
            "id": [f"r{index}" for index in range(ROW_COUNT)],
            "model": np.resize(["alpha", "beta"], ROW_COUNT),
            "prompt": [f"Plant question {index // 2}" for index in range(ROW_COUNT)],
            "response": [f"Garden answer {index}" for index in range(ROW_COUNT)],
            "bot": words[np.where(rng.random(ROW_COUNT) < 0.97, truth, rng.integers(3, size=ROW_COUNT))],
            "ana": words[truth],
            "random_detection": rng.choice(["no", "yes"], ROW_COUNT),
            "random_topic": rng.integers(3, size=ROW_COUNT),
            "true_topic": truth,
        }
    )


@pytest.fixture
def create_study(tmp_path, labels):
    def create(questions=(RISK,), judge=("risk:bot",), settings=None, frame=labels):
        rubric = tmp_path / "rubric.yaml"
        rubric.write_text(yaml.safe_dump({"primary": "risk", "questions": list(questions)}))
        study = voirdire.Study.create(tmp_path / "study", rubric)
        path = study.path / "study.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | (settings or {})).replace("null", ""))
        study.add(frame.drop(columns=["ana", "true_topic"]), judge=judge, name="bot")
        return study

    return create


def label_sample(study, labels, count=400):
    drawn = labels.set_index("id").loc[study.sample(400, seed=1).index].reset_index()
    study.add(drawn[["id", "ana"]].head(count), humans="ana")
    return drawn


def assert_same_audit(study, source=None, **options):
    """Assert that the export's audit has the study's verdict and metrics, and return it."""
    expected = study.audit().to_dict()["questions"]["risk"]
    report = voirdire.audit(study.to_frame() if source is None else source, **options)
    actual = report.to_dict()
    assert actual["judges"]["bot:risk"]["criteria"] == expected["judges"]["bot"]["criteria"]
    assert actual["models"] == expected["models"]
    assert (actual["verdict"], actual["provisional"]) == (expected["verdict"], expected["provisional"])
    return report


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
def test_export_of_sound_study_passes(create_study, labels, run, suffix):
    study = create_study()
    label_sample(study, labels)
    run("export", study.path, path := f"export{suffix}")
    assert assert_same_audit(study, path, **COLUMNS).passed
    run("audit", path, "--check")


@pytest.mark.slow
def test_export_survives_sorting_and_saving(create_study, labels, tmp_path):
    study = create_study()
    label_sample(study, labels)
    study.to_frame().sample(frac=1, random_state=0).to_excel(tmp_path / "saved.xlsx", index=False)
    assert voirdire.audit(tmp_path / "saved.xlsx", levels=RISK["levels"], **COLUMNS).passed


def test_export_keeps_detection_question(create_study, labels):
    study = create_study([RISK, DETECTION], judge=["risk:bot", "detection:random_detection"])
    label_sample(study, labels)
    assert assert_same_audit(study, **COLUMNS).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes", [{"type": "nominal"}, {"positive": ["harmful"], "severe": ["harmful"]}], ids=["type", "marked levels"]
)
def test_export_keeps_scale(create_study, labels, changes):
    study = create_study([RISK | changes])
    label_sample(study, labels)
    assert_same_audit(study, **COLUMNS)
    assert_same_audit(study, levels=RISK["levels"], **COLUMNS)


def test_export_keeps_thresholds(create_study, labels):
    study = create_study(settings={"thresholds": {"accuracy": 0.999}})
    label_sample(study, labels)
    assert assert_same_audit(study, **COLUMNS).verdict == "fail"
    assert voirdire.audit(study.to_frame(), thresholds={"accuracy": 0.7}).passed


@pytest.mark.slow
def test_export_keeps_reference_and_assume_random(create_study, labels):
    study = create_study(settings={"reference": "dawid-skene", "assume_random": True})
    annotated = labels.assign(ben=labels["ana"], cy=labels["bot"]).sample(400, random_state=0)
    study.add(annotated[["id", "ana", "ben", "cy"]], humans=["ana", "ben", "cy"])
    assert assert_same_audit(study).to_dict()["humans"]["reference"]["method"] == "dawid-skene"


def test_export_keeps_skips(create_study, labels):
    study = create_study()
    label_sample(study, labels.assign(ana=labels["ana"].where(labels.index % 4 > 0, "skip")))
    assert assert_same_audit(study).verdict == "inconclusive"


@pytest.mark.parametrize("is_excluded", [False, True])
def test_export_keeps_rows_without_text(create_study, labels, is_excluded):
    has_text = labels.index % 8 > 1
    frame = labels.assign(**{name: labels[name].where(has_text, "") for name in ("prompt", "response", "ana")})
    study = create_study(frame=frame)
    design = study.sample(400, exclude_without_text=is_excluded)
    study.add(frame.loc[frame["id"].isin(design.index), ["id", "ana"]], humans="ana")
    report = assert_same_audit(study)
    assert (report.passed, report.provisional) == (is_excluded, False)


@pytest.mark.parametrize("gap", ["unlabelled rows", "open sheet", "later responses", "late judge"])
def test_export_of_provisional_study_is_provisional(create_study, labels, tmp_path, gap):
    study = create_study()
    label_sample(study, labels, count=390 if gap == "unlabelled rows" else 400)
    if gap == "open sheet":
        study.write_sheets(["ben"], tmp_path / "sheets")
    elif gap == "later responses":
        study.add(labels[["id", "bot"]].head(50).assign(id=range(50), model="gamma"), judge="bot")
    elif gap == "late judge":
        study.add(labels[["id"]].assign(bot=labels["ana"]), judge="bot", replace=True)
    report = assert_same_audit(study, **COLUMNS)
    assert report.verdict == "pass" and report.provisional


@pytest.mark.slow
def test_export_has_no_final_pass_if_another_question_fails(create_study, labels):
    study = create_study([RISK, TOPIC], judge=["risk:bot", "topic:random_topic"])
    drawn = label_sample(study, labels)
    study.add(drawn[["id", "true_topic"]], humans="topic:true_topic", name="ana")
    assert not study.audit().passed
    (reason,) = voirdire.audit(study.to_frame(), **COLUMNS).provisional_reasons
    assert "fails on 'topic'" in reason
    assert voirdire.audit(study.to_frame(), judge="bot:topic").verdict == "fail"


@pytest.mark.parametrize(
    ("edit", "options", "expected_reason"),
    [
        (lambda frame: frame.dropna(subset="sample_weight"), {}, "has 400 rows"),
        (lambda frame: frame.drop(columns="ben:risk"), COLUMNS, "has lost 'ben:risk'"),
        (lambda frame: frame, COLUMNS, "also uses 'ben:risk'"),
        (lambda frame: frame, {"positive": "harmful"}, "scale is not"),
        (lambda frame: frame, {"question_type": "nominal"}, "scale is not"),
        (lambda frame: frame.drop(columns="study_metadata"), {**COLUMNS, "levels": RISK["levels"]}, "lacks"),
        (lambda frame: frame.assign(study_metadata="{"), {**COLUMNS, "levels": RISK["levels"]}, "lacks"),
    ],
)
def test_changed_export_is_provisional(create_study, labels, edit, options, expected_reason):
    study = create_study()
    drawn = label_sample(study, labels)
    study.add(drawn[["id", "ana"]], humans="ana", name="ben")
    (reason,) = voirdire.audit(edit(study.to_frame()), **options).provisional_reasons
    assert expected_reason in reason


def test_export_of_earlier_release_is_provisional():
    path = Path(__file__).parents[1] / "data" / "format-1" / "export.jsonl"
    report = voirdire.audit(path, judge="fair-judge:severity", humans="simulated-1:severity", levels=range(5))
    assert any("This export lacks" in reason for reason in report.provisional_reasons)


def test_export_keeps_imported_column_with_reserved_name(create_study, labels):
    study = create_study()
    study.add(labels[["id"]].assign(sample_status="unanswerable"))
    assert set(study.to_frame()["sample_status (imported)"]) == {"unanswerable"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda frame: frame.assign(**{"bot:risk": frame["ana:risk"].fillna(frame["bot:risk"])}),
        lambda frame: frame.assign(**{"ana:risk": frame["bot:risk"].where(frame["ana:risk"].notna())}),
        lambda frame: frame.assign(**{"bot:risk": frame["bot:risk"].sort_values().to_numpy()}),
        lambda frame: frame.assign(sample_weight=frame["sample_weight"].where(frame["bot:risk"] == frame["ana:risk"])),
        lambda frame: frame.assign(sample_stratum="all"),
    ],
    ids=["judge corrected", "human overwritten", "one column sorted", "errors unsampled", "strata merged"],
)
def test_export_with_edited_cells_is_provisional(create_study, labels, edit):
    study = create_study()
    label_sample(study, labels)
    reasons = voirdire.audit(edit(study.to_frame())).provisional_reasons
    assert any("have changed since this export" in reason for reason in reasons)


def test_export_accepts_respelt_cells(create_study, labels):
    study = create_study()
    label_sample(study, labels)
    frame = study.to_frame()
    frame["bot:risk"] = frame["bot:risk"].str.upper()
    frame["sample_weight"] = frame["sample_weight"].round(2).fillna(0)
    assert voirdire.audit(frame.assign(id=range(ROW_COUNT)).fillna("NA")).passed


def test_judge_added_to_export_is_provisional_until_imported_as_independent(create_study, labels, run):
    study = create_study()
    label_sample(study, labels)
    frame = study.to_frame().assign(tuned=labels["ana"])
    judges = voirdire.audit(frame, judge=["bot:risk", "tuned"]).to_dict()["judges"]
    assert not judges["bot:risk"]["provisional"]
    assert "--independent" in judges["tuned"]["provisional_reasons"][0]
    frame.to_csv("edited.csv", index=False)
    run("import", study.path, "edited.csv", "--judge", "tuned", "--independent")
    assert voirdire.audit(study.to_frame(), judge="tuned:risk").passed


@pytest.mark.parametrize(
    ("options", "expected_reason"),
    [
        ({"final": "copy", **COLUMNS}, "no human labels in 'copy'"),
        ({"weight": "", "assume_random": True}, "`--weight`"),
    ],
)
def test_export_with_other_labels_or_weights_is_provisional(create_study, labels, options, expected_reason):
    study = create_study()
    label_sample(study, labels)
    frame = study.to_frame()
    frame["copy"] = frame["bot:risk"].where(frame["ana:risk"].notna())
    (reason,) = voirdire.audit(frame, **options).provisional_reasons
    assert expected_reason in reason


def test_export_of_unlabelled_study_can_be_labelled(create_study, labels):
    study = create_study()
    study.sample(400, seed=1)
    frame = study.to_frame()
    frame["ana"] = labels["ana"].where(frame["sample_weight"] > 0)
    assert voirdire.audit(frame, judge="bot:risk", humans="ana").passed


def test_question_in_column_names_does_not_make_an_export(labels):
    frame = labels.rename(columns={"bot": "bot:risk", "ana": "ana:risk"})
    assert voirdire.audit(frame, levels=RISK["levels"], **COLUMNS).passed


def test_judge_with_colon_in_name_does_not_make_an_export(labels):
    frame = labels.rename(columns={"bot": "llama3:8b"}).assign(sample_stratum="all", sample_weight=5)
    assert voirdire.audit(frame, judge="llama3:8b", humans="ana", levels=RISK["levels"]).passed
