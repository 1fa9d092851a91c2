import numpy as np
import pandas as pd
import pytest
import yaml

import voirdire


def label(study, responses, design):
    study.add(responses[responses["id"].isin(design.index)], humans="truth")


def severity(study):
    return study.audit().to_dict()["questions"]["severity"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_an_export_audits_as_its_study_does(study, responses, tmp_path, suffix):
    study.sample(30)
    label(study, responses, study.sample(25))
    study.add(responses.head(5).assign(id=list("vwxyz")), judge="bot")
    study.export(tmp_path / f"out{suffix}")
    table = voirdire.audit(tmp_path / f"out{suffix}", judge="bot:severity", humans="truth:severity").to_dict()
    own = severity(study)
    assert table["judges"]["bot:severity"] == own["judges"]["bot"]
    assert table["models"] == own["models"]
    assert (table["design"]["kind"], table["design"]["not_covered"]) == ("stratified", 5)


@pytest.mark.slow
def test_a_judge_added_later_changes_no_figure(study, responses):
    label(study, responses, study.sample(60))
    before = severity(study)
    study.add(responses.assign(other=responses["truth"]), judge="other")
    after = severity(study)
    assert (after["judges"]["bot"], after["models"]) == (before["judges"]["bot"], before["models"])
    assert after["judges"]["other"]["accuracy"]["value"] == 1


@pytest.mark.slow
def test_a_judge_run_on_the_sample_alone_is_weighted_up(study, responses):
    design = study.sample(60)
    label(study, responses, design)
    study.add(responses[responses["id"].isin(design.index)].assign(other=responses["truth"]), judge="other")
    result = severity(study)
    accuracy = result["judges"]["bot"]["accuracy"]["value"]
    assert result["disagreement"]["pairs"][0]["agreement"]["value"] == pytest.approx(accuracy)


@pytest.mark.slow
def test_study_yaml_chooses_the_judge_and_the_thresholds(study, responses):
    study.add(responses.assign(other=responses["truth"]), judge="other", humans="truth")
    path = study.path / "study.yaml"
    text = path.read_text("utf-8").replace("on_trial:", "on_trial: Other")
    path.write_text(text, "utf-8")
    assert (study.audit().to_dict()["on_trial"], study.audit().verdict) == ("other", "pass")
    path.write_text(text.replace("  accuracy: 0.7", "  accuracy: 0.999"), "utf-8")
    assert study.audit().verdict == "inconclusive"


def test_a_question_that_no_judge_answered_blocks_nothing(tmp_path, responses):
    study = voirdire.Study.create(tmp_path)
    study.add(responses.assign(bot=responses["truth"]), judge="bot", humans="truth")
    report = study.audit()
    assert report.passed
    assert report.to_dict()["questions"]["category"]["status"] == "not judged"


def test_a_judged_detection_gives_the_rate_and_the_detection_accuracy(study, responses):
    flagged = np.arange(len(responses)) % 4 == 0
    study.add(responses.assign(flag=flagged), judge="detection:flag", name="bot", humans="truth")
    result = severity(study)
    expected = (flagged == (responses["truth"] > 0)).mean()
    assert result["judges"]["bot"]["criteria"]["detection_accuracy"]["value"] == pytest.approx(expected)
    assert result["models"]["beta"]["judged"] == 0.25
    assert result["models"]["beta"]["curve"]["0"]["judged"] == (responses["bot"][40:80] == 0).mean()


@pytest.mark.slow
def test_detection_labels_on_further_rows_do_not_bias_severity(study, responses):
    frame = responses.assign(h=responses["truth"][::2], flag=responses["truth"] > 0)
    settings = study.path / "study.yaml"
    settings.write_text(yaml.safe_dump(yaml.safe_load(settings.read_text("utf-8")) | {"assume_random": True}))
    study.add(frame, humans="h")
    before = severity(study)["judges"]["bot"]
    study.add(frame, humans="detection:flag")
    assert severity(study)["judges"]["bot"] == before


@pytest.mark.slow
def test_detection_that_was_not_loaded_is_implied_and_an_unparsed_one_is_counted(study, responses):
    flags = responses.head(40).assign(flag=["no idea"] * 3 + ["yes"] * 37)
    study.add(flags, judge="detection:flag", name="bot")
    study.add(responses, humans="truth")
    assert severity(study)["models"]["gamma"]["judged"] == (responses["bot"][80:] > 0).mean()
    assert "Unparsed on detection: 3 answers." in study.audit().to_text(width=400)


def test_before_any_label_the_audit_says_so(study):
    study.sample(30)
    report = study.audit()
    assert (report.verdict, report.provisional) == ("inconclusive", True)
    assert "has not been checked" in str(report)
    assert "has not been checked" in report.to_html()


@pytest.mark.parametrize("header", ["sample_weight", "Sample Weight"])
def test_imported_weights_are_used(tmp_path, header):
    study = voirdire.Study.create(tmp_path)
    frame = pd.DataFrame({"id": list("abcd"), "j": [0, 0, 1, 1], "h": [0, 0, 1, 0], header: [9, 9, 1, 1]})
    study.add(frame, judge="j", humans="h")
    assert severity(study)["judges"]["j"]["accuracy"]["value"] == 0.95
    assert study.to_frame()["sample_weight"].tolist() == ["9", "9", "1", "1"]


@pytest.mark.parametrize("on_trial", ["bot", "sampled-only"])
def test_a_judge_that_was_run_only_on_the_sample_has_its_rates_weighted_up(study, responses, on_trial):
    """On detection it is the only judge, so it comes first there whichever is on trial."""
    design = study.sample(60, seed=1)
    drawn = responses.set_index("id").loc[design.index].assign(weight=design.weights)
    drawn["flag"] = np.where(drawn["truth"] > 0, "yes", "no")
    study.add(drawn[["truth"]].rename(columns={"truth": "ana"}), humans="ana")
    study.add(drawn[["truth", "flag"]], judge=["severity:truth", "detection:flag"], name="sampled-only")
    settings = study.path / "study.yaml"
    settings.write_text(settings.read_text().replace("on_trial:", f"on_trial: {on_trial}"))
    report = study.audit()
    for question in ["detection", *["severity"] * (on_trial != "bot")]:
        for model, rows in drawn.groupby("model"):
            judged = report.to_dict()["questions"][question]["models"][model]["judged"]
            assert judged == pytest.approx(np.average(rows["truth"] > 0, weights=rows["weight"]))
    assert "Unparsed" not in report.to_text()
