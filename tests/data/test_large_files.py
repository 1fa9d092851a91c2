"""Files are streamed, and their long text waits on a shelf. Neither may change a result."""

import errno
import hashlib
import io
import json
import pickle
import sqlite3
import sys
import tempfile
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voirdire
from voirdire import InputError
from voirdire.auditing import docket
from voirdire.data import shelved, writers
from voirdire.data.cells import folded
from voirdire.data.columns import as_frame, as_series
from voirdire.data.imports.merging import response_ids
from voirdire.data.imports.spacing import single_spaced
from voirdire.data.readers import parquet, read_table
from voirdire.data.shelved import BATCH_ROWS, Shelf, Shelved
from voirdire.data.store import judgments
from voirdire.data.table import Table

pytestmark = pytest.mark.slow

ROWS = 10 * BATCH_ROWS + 7
SUFFIXES = [".csv", ".jsonl", ".parquet"]
TEXTS = st.text(st.sampled_from([*'ab "\\,\n\t\x00\x1f\x85\xa0\xe9\u2028\U0001f642']), max_size=4)
BLANK = [chr(code) for code in range(0x4000) if chr(code).isspace()]


@pytest.fixture(autouse=True)
def small_shelves(monkeypatch):
    monkeypatch.setattr(shelved, "SMALL_SHELF", 1000)


def benchmark(rows=ROWS, length=0):
    at = np.arange(rows)
    return pd.DataFrame(
        {
            "id": [f"item-{each}" for each in at],
            "model": [f"model-{each % 3}" for each in at],
            "prompt": [f"Question {each // 3}?" for each in at],
            "response": [
                f'={each}, "na\xefve"\r\n\U0001f642' + " word" * 20 + "x" * length if each % 50 else "" for each in at
            ],
            "bot": (at % 5).astype(str),
            "ana": np.where(at < 200, (at + (at % 7 == 0)) % 5, -1).astype(str),
        }
    ).replace("-1", "")


def save(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        writers.write_table(frame, path)
    return path


@given(st.lists(TEXTS, min_size=1), st.data())
def test_a_shelved_column_acts_as_a_plain_one(texts, data):
    plain, kept = as_series(np.array(texts, dtype=object)), as_series(Shelf().keep(texts))
    rows = data.draw(st.lists(st.integers(0, len(texts) - 1)))
    for act in (
        lambda column: column.iloc[rows],
        lambda column: column == "",
        lambda column: column != texts[0],
        lambda column: column.map(str.strip),
        lambda column: column.map(len),
        lambda column: pd.factorize(column)[0],
        lambda column: pd.factorize(column)[1],
        lambda column: pd.concat([column, column.map(str.upper)]),
        lambda column: pd.DataFrame({"a": column, "b": column.map(len)}).duplicated(),
        lambda column: pickle.loads(pickle.dumps(column)),
    ):
        assert list(act(kept)) == list(act(plain))


@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS, TEXTS, TEXTS), min_size=1))
def test_made_ids_are_those_of_earlier_versions(rows):
    seen, expected = Counter(), []
    for model, prompt_id, prompt, response, extra in rows:
        texts = [prompt, response] if prompt or response else [extra, model, prompt, prompt_id, response]
        marks = prompt_id.strip() or [" ".join(text.split()) for text in texts]
        digest = hashlib.sha256(json.dumps([[folded(model), "", ""], marks]).encode()).hexdigest()[:16]
        seen[digest] += 1
        expected.append(f"r{digest}" + f"-{seen[digest]}" * (seen[digest] > 1))
    names = ["model", "prompt_id", "prompt", "response", "extra"]
    frame = as_frame({name: Shelf().keep(cells) for name, cells in zip(names, zip(*rows, strict=True), strict=True)})
    assert response_ids(Table(frame), {name: name for name in names[:4]}) == expected


@given(st.lists(st.text(st.sampled_from([*BLANK, *"a\0\x1b\xa1\u1681\u200b\u2019\u3001\U0001f642"]), max_size=6)))
def test_spacing_is_evened_as_split_and_join_would(texts):
    expected = [" ".join(text.split()) for text in texts]
    assert list(single_spaced(texts)) == list(single_spaced(Shelf().keep(texts))) == expected


def test_every_character_is_a_blank_exactly_if_python_says_so():
    characters = (chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code <= 0xDFFF)
    texts = ["x".join(some) for some in shelved.batched(characters, 1000)]
    assert list(single_spaced(texts)) == [" ".join(text.split()) for text in texts]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_long_text_survives_an_import_and_an_export_in_slices(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(writers, "SLICE_CELLS", 3000)
    frame = benchmark().assign(late=[""] * (ROWS - 1) + ["only here"])
    path = save(frame, tmp_path / f"in{suffix}")
    assert isinstance(read_table(path, shelf=Shelf()).frame["response"].array, Shelved)
    study = voirdire.Study.create(tmp_path / "study")
    study.add(path, judge="bot")
    assert study.add(path, judge="bot")["files"][0]["updated"] == 0
    study.export(tmp_path / f"out{suffix}")
    back = read_table(tmp_path / f"out{suffix}").frame.rename(columns={"bot:severity": "bot"})
    assert back[list(frame)].to_dict("list") == frame.to_dict("list")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_private_export_stays_private_when_it_is_written_again(study, tmp_path):
    (path := tmp_path / "out.csv").touch(0o600)
    study.export(path)
    assert (path.stat().st_mode & 0o777, path.read_text("utf-8")[:3]) == (0o600, "id,")


def test_text_is_added_to_known_rows_and_a_late_conflict_changes_nothing(tmp_path):
    frame, study = benchmark(), voirdire.Study.create(tmp_path / "study")
    study.add(frame[["id", "model"]])
    study.add(frame[["id", "response"]].iloc[-1:].assign(response="Another."))
    with pytest.raises(InputError, match=f"row {ROWS + 1}, column 'response'.*already stored with a different"):
        study.add(save(frame, tmp_path / "a.csv"))
    assert study.to_frame()["response"].count() == 1
    assert study.add(save(frame.iloc[:-1], tmp_path / "a.csv"))["files"][0]["updated"] == ROWS - 1
    assert study.to_frame()["response"].fillna("").tolist() == [*frame["response"][:-1], "Another."]


def test_labels_find_shelved_responses_by_their_text(tmp_path):
    frame, study = benchmark(), voirdire.Study.create(tmp_path / "study")
    study.add(frame.drop(columns="ana"), judge="bot")
    labelled = frame.iloc[[ROWS - 1, 3]]
    study.add(
        pd.DataFrame({"response": labelled["response"].str.replace("word", " WORD"), "ben": [1, 2]}), humans="ben"
    )
    assert study.to_frame()["ben:severity"].dropna().to_dict() == {3: "2", ROWS - 1: "1"}


def test_files_are_joined_and_searched_with_their_text_on_the_shelf(tmp_path):
    frame = benchmark()
    first, second = frame.iloc[:1500].assign(response=""), frame.iloc[::-1]
    files = [save(first, tmp_path / "a.csv"), save(second, tmp_path / "b.jsonl")]
    report = voirdire.audit(files, judge="bot", humans="ana", assume_random=True)
    whole = voirdire.audit(frame, judge="bot", humans="ana", assume_random=True)
    assert report.to_dict()["judges"]["bot"]["kappa"] == whole.to_dict()["judges"]["bot"]["kappa"]
    (case,) = report.select().cases(search='=1203, "NA\xcfVE').to_list(text=True)
    assert (case["id"], case["response"]) == ("item-1203", frame["response"][1203])


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (b"x,\xe9\n", f"line {ROWS + 2}: the byte 0xe9"),
        (b'x,"open\n', f"row {ROWS + 2}: unexpected end"),
        (b"x,y,z\n", f"row {ROWS + 2}: 'z' lies beyond"),
        (b"cut", f"row {ROWS + 2}: it ends at 'cut'"),
        (b"Total,7\n", f"row {ROWS + 2}: this looks like a row of totals"),
    ],
)
def test_a_fault_far_down_a_file_is_placed(tmp_path, ending, message):
    rows = "".join(f"{at},{chr(0xE9) * 600}\n" for at in range(ROWS))
    (tmp_path / "a.csv").write_bytes(f"id,response\n{rows}".encode() + ending)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.csv", ["id", "response"], shelf=Shelf())


@pytest.mark.parametrize(("start", "codec"), [("", "utf-16-le"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")])
def test_utf_16_with_and_without_a_mark(tmp_path, start, codec):
    (tmp_path / "a.csv").write_bytes(f"{start}id,response\n1,\xe9\n".encode(codec))
    assert read_table(tmp_path / "a.csv", encoding="utf-16").frame.to_dict("list") == {
        "id": ["1"],
        "response": ["\xe9"],
    }


def test_keys_that_come_and_go_between_batches(logs, tmp_path):
    records = [{"id": 0, "early": "a"}, {"blank": None}, *({"id": at} for at in range(1, ROWS)), {" late ": 1}]
    frame = read_table(logs.save(tmp_path / "a.jsonl", records)).frame
    assert list(frame) == ["id", "early", "late"]
    assert frame.loc[[1, 3, ROWS + 2]].to_numpy().tolist() == [["0", "a", ""], ["1", "", ""], ["", "", "1"]]


def test_a_temporary_folder_that_takes_no_file(study, tmp_path, monkeypatch):
    path = save(benchmark(), tmp_path / "a.csv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"can't be kept in .*gone.*TMPDIR"):
        study.add(path)


def test_a_temporary_folder_that_fills_as_the_last_text_moves_there(monkeypatch):
    class Small(io.BytesIO):
        def write(self, data):
            if self.tell() >= 700:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data[: 700 - self.tell()])

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Small())
    shelf = Shelf()
    kept = shelf.put(["a" * 600])
    with pytest.raises(InputError, match=r"No space left.*TMPDIR"):
        shelf.put(["b" * 600])
    assert list(kept) == ["a" * 600]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_memory_does_not_grow_with_the_text(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(writers, "SLICE_BYTES", 2**20)
    monkeypatch.setattr(parquet, "BATCH_BYTES", 2**20)

    def peak(rows):
        path = save(benchmark(rows, length=1000).drop(columns="id"), tmp_path / f"{rows}{suffix}")
        study = voirdire.Study.create(tmp_path / str(rows))
        tracemalloc.start()
        study.add(path, judge="bot")
        study.export(tmp_path / f"out{suffix}")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(10)  # the imports
    # Each of these responses takes over 4,000 bytes in memory.
    assert peak(4000) - peak(2000) < 2000 * 1500


def test_sampling_and_auditing_never_read_text(study, responses, run, monkeypatch):
    with study._open(write=True) as (database, settings):
        rater = judgments.enrol(database, "local", judgments.Setup("local", "1", "float32", "hash"))
        answers = dict.fromkeys(range(len(responses)), judgments.Judgment(0, (0.6, 0.1, 0.1, 0.1, 0.1)))
        judgments.add(database, rater, settings.rubric.primary_question, answers)
    connect, read = sqlite3.connect, set()

    def watched(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_authorizer(lambda action, table, *_: read.add((action, table)) or sqlite3.SQLITE_OK)
        return database

    monkeypatch.setattr(sqlite3, "connect", watched)
    drawn = run("sample", study.path, "-n", 60, "--json").json["ids"]
    study.add(responses.set_index("id").loc[drawn, ["truth"]], humans="truth")
    run("audit", study.path, "--full")
    run("status", study.path)
    assert (sqlite3.SQLITE_READ, "labels") in read
    assert (sqlite3.SQLITE_READ, "texts") not in read
    study.to_frame()
    assert (sqlite3.SQLITE_READ, "texts") in read


def test_a_column_of_text_is_refused_as_a_slice_before_it_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(docket, "MOST_NAME_BYTES", 10_000)
    frame = benchmark(400)
    path = save(frame.assign(why=frame["response"]), tmp_path / "a.csv")
    study = voirdire.Study.create(tmp_path / "study")
    study.add(path, judge="bot", humans="ana")
    table_report = voirdire.audit(path, judge="bot", humans="ana", assume_random=True)
    for report in (study.audit(assume_random=True), table_report):
        with pytest.raises(InputError, match="'why' holds text"):
            report.values("why")
