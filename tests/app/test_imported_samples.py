"""Responses and judges that change after a sample was imported. All labels are simulated."""

import shlex

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire import InputError

ROW_COUNT, EARLIER_COUNT, LABEL_COUNT = 900, 600, 300


@pytest.fixture
def benchmark():
    """The judge is right on the first `EARLIER_COUNT` rows, and guesses on the others."""
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=ROW_COUNT)
    is_earlier = np.arange(ROW_COUNT) < EARLIER_COUNT
    return pd.DataFrame(
        {
            "id": [f"r{number}" for number in rng.permutation(ROW_COUNT)],
            "model": rng.choice(["alpha", "beta"], ROW_COUNT),
            "response": [f"Answer {number}." for number in range(ROW_COUNT)],
            "bot": np.where(is_earlier, truth, rng.integers(5, size=ROW_COUNT)),
            "truth": truth,
        }
    )


@pytest.fixture
def study(tmp_path):
    return voirdire.Study.create(tmp_path / "study")


def assume_random(study):
    path = study.path / "study.yaml"
    path.write_text(path.read_text().replace("assume_random: false", "assume_random: true"))


def add_responses(study, rows):
    study.add(rows.drop(columns="truth"), judge="bot")


def add_labels(study, rows, **columns):
    study.add(rows[["id", "truth"]].assign(**columns), humans="truth")


def import_sample(study, benchmark, basis):
    """Import the earlier rows, with labels on a random half."""
    earlier = benchmark[:EARLIER_COUNT]
    add_responses(study, earlier)
    columns = {"sample_weight": EARLIER_COUNT / LABEL_COUNT} if basis == "weights" else {}
    add_labels(study, earlier.sample(LABEL_COUNT, random_state=0), **columns)
    if basis == "assumed":
        assume_random(study)


def get_accuracy(study):
    return study.audit().to_dict()["questions"]["severity"]["judges"]["bot"]["accuracy"]


@pytest.mark.slow
@pytest.mark.parametrize("basis", ["weights", "assumed"])
def test_next_step_covers_later_responses(study, benchmark, run, basis):
    import_sample(study, benchmark, basis)
    assert study.audit().passed
    add_responses(study, benchmark[EARLIER_COUNT:])
    assert any("last 300 of 900" in reason for reason in study.audit().provisional_reasons)
    step = study.next_step()
    assert step == study.status()["next"] == study.audit().status()["next"]

    run(*shlex.split(step)[1:])
    frame = study.to_frame()
    add_labels(study, benchmark[frame["sample_weight"].notna().to_numpy()])
    accuracy = get_accuracy(study)
    assert (study.audit().passed, study.audit().provisional) == (False, False)
    assert accuracy["low"] < (benchmark["bot"] == benchmark["truth"]).mean() < accuracy["high"]
    if basis == "assumed":
        assert study.status()["sampled"] == 2 * LABEL_COUNT


@pytest.mark.parametrize("name", ["export.csv", "bundle.zip"])
def test_export_keeps_later_responses_provisional(study, benchmark, tmp_path, name):
    import_sample(study, benchmark, "weights")
    add_responses(study, benchmark[EARLIER_COUNT:])
    study.export(tmp_path / name, bundle=name.endswith(".zip"))
    reasons = voirdire.audit(tmp_path / name).provisional_reasons
    assert any("last 300 of 900" in reason for reason in reasons)


def test_later_model_needs_base_weights(study, benchmark, run):
    add_responses(study, benchmark[:EARLIER_COUNT])
    add_labels(study, benchmark[:EARLIER_COUNT], sample_weight=10)
    add_responses(study, benchmark[EARLIER_COUNT:].assign(model="gamma"))
    assert "sample_base_weight" in study.next_step()
    study.add(benchmark[["id"]].assign(sample_base_weight=np.where(benchmark.index < EARLIER_COUNT, 10, 1)))
    run(*shlex.split(study.next_step())[1:])
    assert study.status()["sampled"] == 300


def test_sample_imported_before_its_benchmark_is_final(study, benchmark):
    benchmark = benchmark.assign(bot=benchmark["truth"])
    add_responses(study, benchmark[:LABEL_COUNT])
    add_labels(study, benchmark[:LABEL_COUNT], sample_weight=ROW_COUNT / LABEL_COUNT)
    add_responses(study, benchmark)
    assert study.audit().passed


@pytest.mark.slow
def test_removed_judge_still_shows_a_stratified_draw(study, benchmark):
    rng = np.random.default_rng(1)
    add_responses(study, benchmark)
    study.add(benchmark[["id"]].assign(other=rng.integers(5, size=ROW_COUNT)), judge="other")
    add_labels(study, benchmark[rng.random(ROW_COUNT) < np.where(benchmark["bot"] == 4, 0.9, 0.1)])
    assume_random(study)
    assert not study.audit().provisional
    study.remove("bot")
    assert any("retired judge" in reason for reason in study.audit().provisional_reasons)
    assert any("removed judges" in reason for reason in voirdire.audit(study.to_frame()).provisional_reasons)
    with pytest.raises(InputError, match="cannot be taken as random"):
        study.sample(50)


@pytest.mark.parametrize("has_first_wave", [False, True])
def test_sample_waits_for_an_imported_judge_on_later_responses(study, benchmark, has_first_wave):
    add_responses(study, benchmark[:EARLIER_COUNT])
    if has_first_wave:
        study.sample(50)
    study.add(benchmark[EARLIER_COUNT:][["id", "model", "response"]])
    with pytest.raises(InputError, match=r"yet to judge 300 responses.*--as bot"):
        study.sample(50, seed=1)
    add_responses(study, benchmark)
    assert len(study.sample(50, seed=1)) == 50 + 50 * has_first_wave


def test_repeated_setting_names_its_fix(study):
    path = study.path / "study.yaml"
    path.write_text(path.read_text() + "assume_random: true\n")
    with pytest.raises(InputError, match=r"is repeated\. Keep one"):
        study.status()
