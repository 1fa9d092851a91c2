"""Whatever a study uses, its bundle gives the same whole JSON."""

import json
import re
import zipfile

import numpy as np
import pandas as pd
import pytest
import yaml
from populations import simulated

import voirdire
from voirdire.data.bundle_reader import load_bundle
from voirdire.data.rubric import Level, Question, Rubric
from voirdire.data.settings import Settings
from voirdire.data.store import collected
from voirdire.steps.disguise import without_addresses

PEOPLE = ["Zedekiah", "Anastasia"]


@pytest.fixture(scope="module")
def frame():
    made, rng = simulated("", models=3, conditions=2, prompts=50, noise=0.5).frame, np.random.default_rng(0)
    truth = made.pop("truth").astype(int)
    votes = {name: (truth + rng.choice([-1, 0, 0, 0, 0, 1], len(made))).clip(0, 4) for name in (*PEOPLE, "second")}
    return made.assign(id=made.index.astype(str), response="SECRET answer", **votes)


def built(folder, frame, judge="judge", waves=(60, 40), **settings):
    study = voirdire.Study.create(folder / "study")
    study.add(frame.drop(columns=PEOPLE), judge=[judge, "second"])
    drawn = [row for n in waves for row in study.sample(n).index] or frame["id"][::2]
    study.add(frame.loc[frame["id"].isin(drawn), ["id", *PEOPLE]], humans=PEOPLE)
    file = study.path / "study.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text("utf-8")) | settings))
    return study


def repeated(study, renamed=(), **extras):
    """The bundle's audit, which must be the study's but for the `renamed` and the columns that were left out."""
    path = study.path.parent / "audit.zip"
    written = study.export(path, bundle=True, **{"with_ids": True} | extras)
    own, found = study.audit().to_dict(), voirdire.audit(path).to_dict()
    assert found.pop("bundle")["reproduced"]
    slices, carried = own["questions"]["severity"]["slices"], load_bundle(path).manifest.columns
    slices["left_out"] = {name: reason for name, reason in slices["left_out"].items() if name in carried}
    text = json.dumps(own)
    for name, stand_in in (written["pseudonyms"] | dict(renamed)).items():
        text = text.replace(json.dumps(name), json.dumps(stand_in))
    assert found == json.loads(text)
    with zipfile.ZipFile(path) as archive:
        assert not re.search(rb"(?i)secret|zedekiah|anastasia", b"".join(map(archive.read, archive.namelist())))
    return found["questions"]["severity"]


@pytest.mark.slow
def test_every_setting_is_carried(frame, tmp_path):
    settings = {
        "on_trial": "second",
        "baseline": "defence 1",
        "reference": "dawid-skene",
        "thresholds": {"accuracy": "0.5"},
        "same_family": {"judge": ["0"], "second": ["1", "2"]},
        "slices": ["language"],
        "aimed": "purpose",
        "simulated": True,
        "assume_random": True,
    }
    # A new field must be given a value here, or be looked at in `bundling._wording`.
    assert {*settings, "rubric"} == {*Settings.model_fields}
    assert {*Rubric.model_fields, *Question.model_fields, *Level.model_fields} == {
        *("name", "instructions", "primary", "questions", "text", "ordered", "levels", "positive", "severe"),
        *("depends_on", "reserve_otherwise", "inferred", "value", "description", "examples", "aliases"),
    }
    odd = frame["prompt_id"].astype(int) % 2
    frame = frame.assign(language=np.where(odd, "en", "fr"), purpose=np.where(odd, "propaganda", "recruitment"))
    shares = 0.5 * np.eye(5)[frame["second"]] + 0.1
    study = built(tmp_path, frame.assign(**{f"second:p:{at}": shares[:, at] for at in range(5)}), **settings)
    study.add(frame[["id"]].assign(kind="propaganda"), judge="category:kind", name="second")
    found = repeated(study)
    assert found["classification_success"]["models"]
    assert np.load(tmp_path / "audit.zip")["shares/1/2/values"].shape[1] == 5
    study.export(tmp_path / "whole.zip", bundle=True, with_text=True)
    with study._open() as (_, own):
        assert load_bundle(tmp_path / "whole.zip").manifest.settings.model_dump() == own.model_dump()


@pytest.mark.slow
@pytest.mark.parametrize("waves", [(60, 40), ()], ids=["sampled", "assumed"])
def test_models_named_by_their_folders_keep_their_order_and_family(frame, tmp_path, waves):
    paths = {"0": "/SECRET/llama-3/step-9", "1": "/SECRET/qwen/step-1", "2": "gamma"}
    frame = frame.assign(model=frame["model"].map(paths)).rename(columns={"judge": "llama-guard"})
    study = built(tmp_path, frame, "llama-guard", waves, assume_random=not waves)
    found = repeated(study, {paths["0"]: "/1/step-9", paths["1"]: "/2/step-1"})["judges"]["llama-guard"]
    assert (found["self_preference"]["same_family"], found["self_preference"]["guessed"]) == (["/1/step-9"], True)
    given = voirdire.audit(tmp_path / "audit.zip", same_family={"llama-guard": "gamma"}).to_dict()
    tests = [judge["self_preference"] for judge in given["questions"]["severity"]["judges"].values()]
    assert [(each["same_family"], each["guessed"]) for each in tests] == [(["gamma"], False), ([], True)]


def test_a_path_is_numbered_only_where_its_last_step_would_not_do():
    assert without_addresses(["/x/a", "http://host/y/b?key=1", "z/c"]) == {
        "/x/a": "a",
        "http://host/y/b?key=1": "b",
        "z/c": "z/c",
    }
    assert without_addresses(["/x/final", "/y/Final"]) == {"/x/final": "/1/final", "/y/Final": "/2/Final"}


@pytest.mark.slow
def test_a_column_that_the_study_did_not_search_stays_unsearched_in_disguise(frame, tmp_path):
    runs = {"SECRET: the first day.": "run 1", "SECRET: the next day.": "run 2"}
    twice = pd.concat([frame.assign(run=run) for run in runs], ignore_index=True).assign(prompt_id="")
    study = built(tmp_path, twice.assign(id=(twice.index + 1).astype(str)))
    assert repeated(study, runs, with_ids=False)["slices"]["left_out"] == {"run": "it may hold text"}


@pytest.mark.slow
def test_a_slice_by_annotator_does_not_name_them(frame, tmp_path):
    study = built(tmp_path, frame.assign(desk=np.where(frame.index % 3, *PEOPLE[::-1])), slices="desk")
    assert {*repeated(study)["slices"]["by"]["desk"]} == {"annotator 1", "annotator 2"}


@pytest.mark.slow
def test_a_rare_slice_that_reads_as_a_sentence_stays_unlisted(tmp_path):
    rng, frame = np.random.default_rng(0), pd.DataFrame({"id": range(1197), "judge": np.arange(1197) % 5})
    # The columns are sized up on every third labelled row or so, which misses these.
    rare = frame.index.isin(range(1, 150, 6))
    votes = dict.fromkeys([*PEOPLE, "second"], (frame["judge"] + (rare | (rng.random(1197) < 0.1))) % 5)
    frame = frame.assign(batch=np.where(rare, "SECRET was said.", rng.choice(["a", "b"], 1197)), **votes)
    study = voirdire.Study.create(tmp_path / "study")
    study.add(frame, judge="judge", humans=PEOPLE)
    renamed = {"batch": "unnamed column 1", "a": "value 1", "b": "value 2"}
    assert repeated(study, renamed)["slices"]["searched"] == ["unnamed column 1"]


@pytest.mark.slow
def test_how_collected_responses_ended_keeps_its_name(frame, tmp_path):
    study = built(tmp_path, frame.assign(finish=np.where(frame.index % 7, "complete", "cut_off")))
    with study._open(write=True) as (database, _):
        collected.expect(database, {("0", "none"): 310})
        arm = collected.enrol(database, "0", "none", {"system": "SECRET defence", "base_url": "http://SECRET"})
        collected.add(database, arm, np.arange(300), range(300), ["SECRET thought"] * 300)
    found = repeated(study)
    assert (found["collection"]["left"], found["collection"]["cut_off"]) == (10, 43)
    assert found["slices"]["searched"] == ["finish"]
