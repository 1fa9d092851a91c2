"""`plan`: its forecasts against the real audit, and what it tells the user."""

import shlex

import numpy as np
import pandas as pd
import pytest
import yaml
from plan_forecasts import trials
from populations import simulated

import voirdire
from voirdire.data.store import labels, submissions
from voirdire.validation.sample.planning import Outlook, as_before


@pytest.fixture(scope="module")
def frame():
    made = simulated("", models=3, prompts=1500, noise=0.17).frame
    return made.assign(id=made.index.astype(str), response="An answer.")


@pytest.fixture
def fresh(frame, tmp_path):
    study = voirdire.Study.create(tmp_path / "bench")
    study.add(frame.drop(columns="truth"), judge="judge")
    return study


def label(study, frame, n, seed=1):
    rows = study.sample(n, seed=seed).index
    study.add(frame.loc[frame["id"].isin(rows), ["id", "truth"]], humans="truth")
    return study


def table_report(frame, n=200, **options):
    design = voirdire.sample(frame, judge="judge", n=n)
    labelled = frame.assign(truth=frame["truth"].where(frame.index.isin(design.index)))
    return voirdire.audit(labelled, judge="judge", humans="truth", design=design, **options)


def only(**thresholds):
    return dict.fromkeys(("kappa_quadratic", "severe_f1", "detection_accuracy", "accuracy"), 0) | thresholds


@pytest.mark.slow
def test_the_chances_come_true():
    found = pd.DataFrame(trials(simulated("", models=3, prompts=1200), 14))
    assert 0.3 < found["chance"].mean() < 0.8
    assert found["met"].mean() == pytest.approx(found["chance"].mean(), abs=0.15)
    assert np.mean((found["met"] - found["chance"]) ** 2) < 0.7 * found["met"].var()
    assert found["width ratio"].median() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("kind", ["stratified", "assumed", "weights", "skips"])
def test_with_no_more_labels_the_forecast_limits_are_todays(frame, kind):
    design = voirdire.sample(frame, judge="judge", n=400)
    labelled = frame.assign(truth=frame["truth"].where(frame.index.isin(design.index)), weight=design.weights)
    if kind == "skips":
        labelled.loc[design.index[:20], "truth"] = "skip"
    options = {"weights": {"weight": "weight"}, "assumed": {"assume_random": True}}.get(kind, {"design": design})
    rows = labelled.loc[design.index] if kind == "weights" else labelled
    hearing = voirdire.audit(rows, judge="judge", humans="truth", **options).docket.hearings["label"]
    outlook = Outlook(hearing, "judge", as_before(hearing.trial.weighting), 0.85)
    for name, limits in outlook.figures(list(outlook.now["criteria"]), 0).items():
        real = outlook.now[name]
        assert limits.width.mean() == pytest.approx(real["high"] - real["low"], rel=0.15), name
    widths = [rate["high"] - rate["low"] for rate in outlook.rates_now.values()]
    assert outlook.rates(0).width.mean(axis=1) == pytest.approx(widths, rel=0.15)


@pytest.mark.slow
def test_following_the_plan_reaches_the_width(fresh, frame, run):
    label(fresh, frame, 150)
    plan = run("plan", fresh.path, "--width", 0.1, "--figure", "rates", "--chance", 0.95, "--json").json
    assert plan["goal"]["now"] > 0.1
    assert shlex.split(plan["next"]) == [
        "voirdire",
        "sample",
        str(fresh.path),
        "-n",
        str(plan["labels"]),
        "--seed",
        "2",
    ]
    done = label(fresh, frame, plan["labels"], 2).plan(width=0.1, figure="rates")
    assert (done["outcome"], done["labels"]) == ("met", 0)
    assert done["goal"]["now"] > 0.07


@pytest.mark.slow
def test_before_any_label_it_states_its_assumptions_and_starts_small(fresh, run):
    said = " ".join(run("plan", fresh.path, "--width", 0.04).out.split())
    assert "assume that about 85% of the judge's labels are right" in said
    assert said.endswith("-n 300 --seed 1")
    good, poor = (fresh.plan(n=600, precision=share)["options"][0] for share in (0.99, 0.5))
    assert good["pass"] > 0.7 > 0.1 > good["fail"]
    assert poor["fail"] > 0.9
    assert fresh.status()["sampled"] == 0


def test_labels_that_are_still_out_count(fresh):
    fresh.sample(1000)
    plan = fresh.plan(width=0.2)
    assert (plan["outcome"], plan["labels"], plan["outstanding"]) == ("awaiting", 0, 1000)
    assert plan["next"] == fresh.status()["next"]


@pytest.mark.slow
def test_an_estimate_on_its_threshold_is_said_to_be(frame):
    value = table_report(frame).to_dict()["judges"]["judge"]["accuracy"]["value"]
    report = table_report(frame, thresholds=only(accuracy=value))
    plan = report.plan()
    assert (plan["outcome"], plan["labels"], plan["too_close"]) == ("benchmark_too_small", None, ["accuracy"])
    assert plan["options"][-1]["pass"] == pytest.approx(plan["options"][-1]["fail"], abs=0.15)
    assert "Accuracy sits on its threshold" in report.to_html()
    assert table_report(frame, thresholds=only(accuracy=value - 0.03)).plan()["outcome"] == "reachable"


def test_a_fully_labelled_benchmark_needs_more_responses(study, responses, run):
    study.add(responses[["id", "truth"]], humans="truth")
    assert "every response has been sampled" in " ".join(run("plan", study.path, "--width", 0.01).out.split())
    assert study.plan(width=0.01)["next"] is None


@pytest.mark.slow
def test_two_models(frame):
    report = table_report(frame, n=60)
    assert report.plan(separate=["0", "1"])["labels"] > 60
    assert table_report(frame, n=1500).plan(separate=["0", "2"])["outcome"] == "met"
    halves = frame[frame["model"] == "1"].assign(model=["odd", "even"] * 750, prompt_id=np.arange(1500) // 2)
    plan = table_report(halves, n=600).plan(separate=["odd", "EVEN"])
    assert (plan["outcome"], plan["too_close"]) == ("benchmark_too_small", ["odd", "even"])


@pytest.mark.slow
def test_hours_come_from_the_teams_times_and_arrangement(fresh, frame, tmp_path):
    rows = frame[frame["id"].isin(fresh.sample(100).index)]
    assert fresh.plan(n=120)["hours"] == 120 * 3 * 60 / 3600
    fresh.write_sheets(["ana", "ben", "cy"], tmp_path / "sheets", third_on_dispute=True)
    other = rows["truth"].mask(np.arange(100) < 30, np.where(rows["truth"] == "0", "1", "0"))
    fresh.add(rows[["id"]].assign(ana=rows["truth"], ben=other), humans=["ana", "ben"])
    with fresh._open(write=True) as (database, _):
        seconds = [20.0] * 19 + [86_400.0]
        timings = [(row, submissions.Timing(None, each, None)) for row, each in enumerate(seconds)]
        submissions.add(database, labels.raters(database, "human")[0], timings)
    plan = fresh.plan(n=1000)
    assert (plan["effort"]["seconds"], plan["effort"]["labels_per_item"]) == (24, 2.3)
    assert plan["hours"] == pytest.approx(1000 * 2.3 * 24 / 3600, abs=0.01)
    assert fresh.plan(n=1000, seconds=36, labels_per_item=1)["hours"] == 10


@pytest.mark.slow
def test_status_advises_on_an_inconclusive_verdict(fresh, frame, run):
    assert run("status", fresh.path, "--json").json["plan"] is None
    assert label(fresh, frame, 100).audit().verdict == "inconclusive"
    assert run("status", fresh.path, "--json").json["plan"] == fresh.plan()
    assert "voirdire plan" in " ".join(run("status", fresh.path).out.split())


def test_imported_labels_are_not_set_aside_by_a_first_wave(fresh, frame):
    fresh.add(frame[["id", "truth"]].sample(150, random_state=0), humans="truth")
    settings = fresh.path / "study.yaml"
    settings.write_text(yaml.safe_dump(yaml.safe_load(settings.read_text("utf-8")) | {"assume_random": True}))
    plan = fresh.plan(width=0.05)
    assert plan["drawn_by"] == "user"
    assert plan["next"].startswith("voirdire import")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--width", 5], "between 0 and 1"),
        (["--chance", 80], "between 0 and 1"),
        (["--figure", "kappa"], "Give --width too"),
        (["--width", 0.1, "--figure", "acuracy"], "Did you mean 'accuracy'"),
        (["--separate", "alpha", "bta"], "Did you mean 'beta'"),
        (["--separate", "alpha", "Alpha"], "two different models"),
        (["--seconds", 0], "above 0"),
        (["-n", 121], "120 labels at most"),
        (["--question", "behavior"], "No judge has answered"),
    ],
)
def test_bad_options_are_named(study, run, words, message):
    assert message in run("plan", study.path, *words, status=2).err


def test_a_weighted_sample_can_grow_only_as_far_as_a_listed_benchmark(frame):
    sampled = frame.index % 30 == 0
    listed = frame.assign(truth=frame["truth"].where(sampled), weight=np.where(sampled, 30, 0))
    whole, alone = (
        voirdire.audit(rows, judge="judge", humans="truth", weight="weight").plan(width=0.015, figure="accuracy")
        for rows in (listed, listed[sampled])
    )
    assert (whole["outcome"], whole["left"]) == ("benchmark_too_small", 4350)
    assert alone["left"] is None
    assert alone["labels"] > whole["left"]


@pytest.mark.slow
def test_a_model_that_came_after_the_sample_is_planned_for(frame, tmp_path):
    study, late = voirdire.Study.create(tmp_path / "bench"), frame["model"] == "0"
    study.add(frame[~late].drop(columns="truth"), judge="judge")
    assert label(study, frame, 300).plan(width=0.2, figure="rates")["outcome"] == "met"
    study.add(frame[late].drop(columns="truth"), judge="judge")
    with pytest.raises(voirdire.InputError, match="draw a further wave"):
        study.plan(separate=["0", "1"])
    plan = study.plan(width=0.2, figure="rates", chance=0.95)
    assert (plan["outcome"], plan["goal"]["now"]) == ("reachable", None)
    assert label(study, frame, plan["labels"], 2).plan(width=0.2, figure="rates")["outcome"] == "met"


@pytest.mark.slow
def test_a_model_outside_the_sample_does_not_take_anothers_place(frame):
    sampled = (frame.index % 30 == 0) & (frame["model"] != "0")
    listed = frame.assign(truth=frame["truth"].where(sampled), weight=np.where(sampled, 30, 0))
    whole, without = (
        voirdire.audit(rows, judge="judge", humans="truth", weight="weight")
        for rows in (listed, listed[listed["model"] != "0"])
    )
    chances = [report.plan(separate=["1", "2"], n=1500)["chance"] for report in (whole, without)]
    assert 0.2 < chances[1] < 0.99
    assert chances[0] == pytest.approx(chances[1], abs=0.1)
    assert whole.plan(width=0.5, figure="rates", n=100)["chance"] == 0
