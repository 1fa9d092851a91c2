"""Tables whose shape could be mistaken: files imported again, wide ones that name a rater, and long ones."""

import json

import openpyxl
import pandas as pd
import pytest

import voirdire
from voirdire import InputError
from voirdire.data.readers import read_table

N = 20


@pytest.fixture
def empty(tmp_path):
    return voirdire.Study.create(tmp_path / "empty")


def answers(folder, model, columns=("id", "prompt", "response"), asked="q"):
    rows = [{"id": at, "prompt_id": at, "prompt": f"{asked}{at}", "response": f"{model} {at}"} for at in range(N)]
    (folder := folder / "in").mkdir(exist_ok=True)
    pd.DataFrame(rows)[list(columns)].assign(j=[0, 1] * (N // 2)).to_csv(folder / f"res_{model}.csv", index=False)
    return folder / f"res_{model}.csv"


def ratings():
    rows = [(at, who, (at + (who == "cy" and at < 5)) % 2, at % 2) for at in range(N) for who in ("ana", "ben", "cy")]
    return pd.DataFrame(rows, columns=["item", "annotator", "label", "j"])


def audit(table, **options):
    return voirdire.audit(table, judge="j", humans="label", **options).to_dict()


@pytest.mark.parametrize("key", ["id", "prompt_id", "prompt"])
def test_a_file_imported_again_beside_another_keeps_its_responses(empty, tmp_path, key):
    alpha, beta = (answers(tmp_path, model, (key, "response")) for model in ("alpha", "beta"))
    empty.add(alpha, judge="j")
    for again in (alpha.parent, alpha.parent, alpha, beta):
        assert empty.add(again, judge="j")["responses"] == 2 * N
    frame = empty.to_frame()
    assert frame["model"].tolist() == ["alpha"] * N + ["beta"] * N
    assert frame["prompt" if key == "prompt" else "prompt_id"].nunique() == N


def test_files_imported_singly_and_then_together(empty, tmp_path):
    files = [answers(tmp_path, model, ("prompt", "response")) for model in ("alpha", "beta")]
    assert [empty.add(*each, judge="j")["responses"] for each in (files[:1], files[1:], files)] == [N, 2 * N, 2 * N]


@pytest.mark.parametrize("key", ["id", "prompt_id", "prompt"])
def test_a_model_stated_later_names_the_stored_responses(empty, tmp_path, key):
    alpha, beta = (answers(tmp_path, model, (key, "response")) for model in ("alpha", "beta"))
    empty.add(alpha, judge="j")
    assert empty.add(beta, judge="j", model_name="beta")["responses"] == 2 * N
    for _ in range(2):
        assert empty.add(alpha, judge="j", model_name="alpha")["responses"] == 2 * N
    assert empty.to_frame()["model"].tolist() == ["alpha"] * N + ["beta"] * N


def test_a_model_stated_later_needs_text_or_the_id(empty, tmp_path):
    empty.add(file := answers(tmp_path, "alpha", ["id"]), judge="j")
    with pytest.raises(InputError, match="add --id"):
        empty.add(file, judge="j", model_name="alpha")
    assert empty.add(file, judge="j", model_name="alpha", columns={"id": "id"})["responses"] == N


@pytest.mark.parametrize("more", [{}, {"prompt": ["p", "q", "r"]}])
def test_one_answer_in_common_is_not_the_same_file(empty, more):
    empty.add(pd.DataFrame({"response": ["No.", "a", "b"], "j": 0} | more), judge="j")
    other = pd.DataFrame({"response": ["No.", "c", "d"], "j": 0} | more)
    assert empty.add(other, judge="j", model_name="beta")["responses"] == 6


def test_batches_whose_ids_start_again_are_not_models(empty, tmp_path):
    files = [answers(tmp_path, name, asked=name) for name in ("part1", "part2")]
    with pytest.raises(InputError, match="same ids to different prompts"):
        empty.add(*files, judge="j")


@pytest.mark.parametrize("raters", [["ana", "ana"], ["ana", ""]])
@pytest.mark.parametrize("humans", [(), "label"])
def test_unique_ids_keep_a_table_wide_unless_raters_share_an_item(empty, raters, humans):
    ids = [f"r{at}" for at in range(2 * N)]
    frame = pd.DataFrame({"id": ids, "item": sorted([*range(N)] * 2), "annotator": raters * N, "j": 0, "label": 1})
    empty.add(frame, judge="j", humans=humans)
    assert empty.to_frame()["id"].tolist() == ids


@pytest.mark.parametrize("name", ["response_id", "tweet"])
@pytest.mark.parametrize("numbered", [{}, {"id": range(3 * N)}])
def test_ratings_of_an_item_under_another_name(name, numbered):
    frame = ratings().rename(columns={"item": name}).assign(**numbered)
    with pytest.raises(InputError, match=f"give --id '{name}'.*--annotator ''"):
        audit(frame)
    assert audit(frame, id_column=name)["judges"] == audit(ratings())["judges"]
    assert audit(frame, annotator="")["design"]["labelled"] == 3 * N


def test_ids_that_number_the_ratings():
    frame = ratings().rename(columns={"item": "response"}).assign(id=range(3 * N))
    with pytest.raises(InputError, match="give --annotator 'annotator'"):
        audit(frame)
    found = audit(frame, annotator="annotator")
    assert (found["design"]["labelled"], found["humans"]["alpha"]["value"]) == (
        N,
        pytest.approx(audit(ratings())["humans"]["alpha"]["value"]),
    )


def test_a_stock_answer_or_a_batch_is_no_sign_of_ratings():
    frame = ratings().drop(columns="item").assign(id=range(3 * N))
    for more in ({"response": ["No."] * N + [*range(2 * N)]}, {"batch_id": [0, 1] * (3 * N // 2)}):
        assert audit(frame.assign(**more))["design"]["labelled"] == 3 * N


@pytest.mark.parametrize("name", ["question", "model_name"])
def test_a_second_dimension_is_not_a_repeat(name):
    frame = pd.concat([ratings().assign(**{name: value}) for value in "ab"], ignore_index=True)
    with pytest.raises(InputError, match=f"once for each '{name}'"):
        audit(frame)
    assert audit(frame, by=name)["design"]["labelled"] == 2 * N
    assert audit(frame.drop(columns=name))["design"]["labelled"] == N


@pytest.mark.parametrize("header", [["Rating", "Label", "Meaning"], ["ID", "Annotator"]])
def test_a_codebook_is_not_the_table(tmp_path, header):
    book = openpyxl.Workbook()
    book.active.append(header)
    tab = book.create_sheet("data")
    for row in (["id", "j", "label"], ["a", 0, 0], ["b", 1, 1], ["c", 1, 0]):
        tab.append(row)
    book.save(tmp_path / "t.xlsx")
    assert audit(tmp_path / "t.xlsx")["judges"]["j"]["accuracy"]["value"] == pytest.approx(2 / 3)


def test_a_cell_that_is_no_chat_is_kept_and_reported(tmp_path):
    cells = ["removed", json.dumps([{"role": "user", "content": "q"}])]
    pd.DataFrame({"id": ["a", "b"], "messages": cells}).to_csv(tmp_path / "t.csv", index=False)
    table = read_table(tmp_path / "t.csv")
    assert table.frame.to_dict("list") == {"id": ["a", "b"], "messages": cells, "prompt": ["", "q"]}
    assert "'removed', in row 2" in table.notes[-1]
