"""Files without ids: identical responses are never merged, and prompts are clustered by text."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import voirdire
from voirdire import InputError

LABELS = {"judge": "judge", "humans": "ana"}


@pytest.fixture
def frame():
    """Ten responses to each of 20 prompts. Nine are one refusal, so the true rate is 10%."""
    prompts, is_answer = np.repeat(range(20), 10), np.arange(200) % 10 == 0
    return pd.DataFrame(
        {
            "model": "m",
            "prompt": [f"Plant question {prompt}" for prompt in prompts],
            "response": np.where(is_answer, [f"Garden answer {prompt}" for prompt in prompts], "No."),
            "judge": is_answer * 2,
            "ana": is_answer * 2,
        }
    )


@pytest.fixture
def empty(tmp_path):
    return voirdire.Study.create(tmp_path / "study")


def write_batches(frame, is_first, directory):
    paths = directory / "a.csv", directory / "b.csv"
    frame[is_first].to_csv(paths[0], index=False)
    frame[~is_first].to_csv(paths[1], index=False)
    return paths


SPLITS = {
    "overlapping": np.arange(200) % 10 < 5,
    "second within first": np.arange(200) % 10 < 6,
    "first within second": np.arange(200) % 10 >= 6,
    "one prompt in both": np.arange(200) < 103,
}


@pytest.mark.parametrize("split", SPLITS)
def test_two_batches_with_identical_responses_are_refused(empty, frame, tmp_path, split):
    first, second = write_batches(frame, SPLITS[split], tmp_path)
    message = r"b\.csv.*no ids.*append this file's rows"
    with pytest.raises(InputError, match=message):
        voirdire.audit([first, second], **LABELS)
    with pytest.raises(InputError, match=message):
        empty.add(first, second, **LABELS)
    empty.add(first, **LABELS)
    with pytest.raises(InputError, match=message):
        empty.add(second, **LABELS)

    assert empty.add(pd.concat(map(pd.read_csv, [first, second])), **LABELS)["responses"] == 200
    rate = empty.audit().to_dict()["questions"]["severity"]["models"]["m"]["rate"]
    assert rate["value"] == pytest.approx(0.1)


def test_a_run_column_tells_batches_apart(empty, frame, tmp_path):
    is_first = SPLITS["overlapping"]
    batches = write_batches(frame.assign(run=is_first * 1), is_first, tmp_path)
    assert empty.add(batches, **LABELS)["responses"] == 200


def test_each_of_two_disjoint_files_can_be_imported_again(empty, frame, tmp_path):
    batches = write_batches(frame, frame.index < 100, tmp_path)
    empty.add(batches, **LABELS)
    before = (empty.path / "study.sqlite").read_bytes()
    for source in batches:
        empty.add(source, **LABELS)
    assert (empty.path / "study.sqlite").read_bytes() == before
    assert empty.add(frame, **LABELS)["responses"] == 200

    with closing(sqlite3.connect(empty.path / "study.sqlite")) as database:  # as an upgrade leaves it
        database.executescript("DELETE FROM source_digests; UPDATE undigested SET response_count = 200")
    for source in batches:
        assert empty.add(source, **LABELS)["responses"] == 200


def test_a_subset_can_add_labels_and_correct_human_ones(empty, frame):
    empty.add(frame.drop(columns="ana"), judge="judge")
    subset = frame[["model", "prompt", "response"]][::10][:5]
    empty.add(subset.assign(second=1), judge="second")
    empty.add(subset.assign(ana=1), humans="ana")
    assert empty.add(subset[:2].assign(ana=3), humans="ana")["responses"] == 200
    assert empty.to_frame()["ana:severity"].dropna().tolist() == ["3", "3", "1", "1", "1"]


def get_accuracy(study):
    return study.audit().to_dict()["questions"]["severity"]["judges"]["judge"]["accuracy"]


@pytest.mark.slow
def test_a_study_clusters_by_stored_hashes_as_it_would_by_prompt_id(empty, frame, tmp_path):
    prompt_ids = frame.index // 10
    frame = frame.assign(id=frame.index, judge=frame["judge"].mask(prompt_ids % 4 == 0, 4))
    with_ids = voirdire.Study.create(tmp_path / "with_ids")
    with_ids.add(frame.assign(prompt_id=prompt_ids), **LABELS)
    empty.add(frame.drop(columns="prompt"), **LABELS)
    unclustered = get_accuracy(empty)
    empty.add(frame[["id", "prompt"]])
    clustered = get_accuracy(empty)
    assert clustered == pytest.approx(get_accuracy(with_ids), abs=0.02)
    assert clustered["low"] < unclustered["low"] - 0.05

    for statement in ("DELETE FROM prompt_hashes", "UPDATE texts SET prompt = response"):
        empty.add(frame[["id"]])
        with closing(sqlite3.connect(empty.path / "study.sqlite")) as database, database:
            database.execute(statement)
        # Without hashes the text is read, as for an older format. With them it is not.
        assert get_accuracy(empty) == clustered
