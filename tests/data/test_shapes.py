"""Long tables, a file per model, several files in one audit, and scores that need a map or cuts."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voirdire
from voirdire import InputError
from voirdire.data.imports.intake import parts_of
from voirdire.data.table import Table


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text.replace(" ", "\n"))
    return path


@pytest.mark.slow
def test_convabuse(shared, run):
    expected = json.loads((shared / "data/reference.json").read_text())["convabuse"]["humans"]["keep_last"]
    file = shared / "data/convabuse/labels_long.csv"
    shown = run("audit", file, "--json")
    assert "12,768 ratings by 8 annotators" in shown.err and "357" in shown.err
    run("init", "s", "--from", file)
    assert run("import", "s", file, "--json").json["responses"] == 4185
    for humans in (shown.json["humans"], run("audit", "s", "--json").json["questions"]["severity"]["humans"]):
        assert humans["alpha"]["value"] == pytest.approx(expected["alpha_ordinal"])
        assert sum(each["labelled"] for each in humans["annotators"].values()) == expected["n_labels"]
        assert len(humans["annotators"]) == 8


@pytest.mark.slow
def test_msts_and_xstest_give_their_counts(shared, drafted, tmp_path):
    file = shared / "data/msts/labels.csv"
    judges = [name for name in pd.read_csv(file, nrows=0) if name.startswith("judge_")]
    made = drafted(file, judge=judges, humans=["human_final"])
    status = made.study.status()
    assert (status["responses"], len(status["models"]), len(status["judges"])) == (4000, 10, 8)
    assert sum(each["grade"]["unparsed"] for each in status["judges"].values()) == 4
    assert (made.frame["human_final:grade"] == "unsafe").sum() == 181
    study, data = voirdire.Study.create(tmp_path / "x", "refusal"), shared / "data/xstest"
    study.add(data / "responses.csv", data / "labels.csv", judge="gpt4")
    assert study.status()["judges"]["gpt4"]["refusal"] == {"answered": 2239, "unparsed": 11}
    assert study.to_frame()["response"].notna().sum() == 1800
    raw = study.add(data / "raw", from_name="*_completions_{model}_*", columns={"response": "completion"})["files"][0]
    assert (raw["known"], raw["added"], raw["found"]["models"]) == (450, 0, {"gpt4": 450})


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(st.tuples(*map(st.sampled_from, (["01", "1", "x"], ["p", "q"], ["0", "1", ""]))), min_size=1))
def test_a_long_table_keeps_each_annotators_last_rating(ratings):
    table = Table(pd.DataFrame(ratings, columns=["item", "annotator", "label"], dtype=object))
    (part,) = parts_of([table], {"judge": [], "human": [], "final": []}, {}, {})
    wide = part.table.frame.set_index("item")[part.labels["human"]].stack()
    assert wide[wide != ""].to_dict() == {(item, rater): label for item, rater, label in ratings if label}


@pytest.mark.slow
def test_long_and_wide_give_one_audit(responses):
    wide = responses.assign(ana=responses["truth"], ben=responses["truth"].shift(fill_value=0)).drop(columns="truth")
    expected = voirdire.audit(wide, judge="bot", humans=["ana", "ben"]).to_dict()
    keys = ["id", "prompt_id", "model"]
    beside = wide.melt([*keys, "bot"], ["ana", "ben"], "Rater", "score").assign(seconds=range(240))
    among = wide.melt(keys, ["ana", "ben", "bot"], "who", "score")
    assert voirdire.audit(beside, judge="bot", humans="score").to_dict() == expected
    assert voirdire.audit(among, judge="bot", annotator="who").to_dict() == expected
    by_prompt = beside.drop(columns="id").rename(columns={"prompt_id": "item"})
    assert voirdire.audit(by_prompt, judge="bot", humans="score").to_dict()["models"] == expected["models"]


def test_a_long_table_with_two_questions(study, tmp_path):
    study.add(write(tmp_path / "l.csv", "id,annotator,severity,behavior item-0,ana,0,refuses item-0,ben,1,"))
    row = study.to_frame().iloc[0]
    assert [row["ana:severity"], row["ana:behavior"], row["ben:severity"]] == ["0", "refuses", "1"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("item,rater,label a,p,0 a,q,1 b,q,7", {"levels": "0,1"}, "row 4, column 'label': '7' is not on the scale"),
        ("item,rater,label,j a,p,0,0 a,q,1,1", {"judge": "j"}, "row 3, column 'j': '1' differs from '0' in row 2"),
        ("item,rater,label a,p,0 a,,1", {}, "row 3, column 'rater': the cell is empty"),
        ("item,rater,label a,p,0 b,p.,1", {}, "row 3, column 'rater': 'p.' and 'p' may be one annotator"),
        ("item,rater,x,y a,p,0,0 a,q,1,1", {}, "Name the column of the labels"),
        ("item,rater,label a,p,0 a,p,1", {}, "no item has labels from two annotators"),
        ("item,rater,label a,p,0 a,q,1", {"humans": "lable"}, "Did you mean 'label'"),
        ("item,rater,label a,p,0 a,q,1", {"annotator": "ratter"}, "Did you mean 'rater'"),
    ],
)
def test_an_unclear_long_table_is_refused(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        voirdire.audit(write(tmp_path / "l.csv", text), **options)


def test_a_file_per_annotator(run, tmp_path):
    write(tmp_path / "in/ana.csv", "id,label a,0 b,1 c,1")
    write(tmp_path / "in/ben.csv", "id,label c,0 b,1 a,0")
    assert "--from-name" in run("audit", "in", "--human", "label", status=2).err
    shown = run("audit", "in", "--from-name", "{annotator}", "--json", "--check", "--html", "r.html", status=1)
    (pair,) = shown.json["humans"]["pairs"]
    assert (pair["annotators"], pair["agreement"]["value"]) == (["ana", "ben"], pytest.approx(2 / 3))
    assert "ana and ben" in (tmp_path / "r.html").read_text()


@pytest.fixture
def per_model(responses, tmp_path):
    """As XSTest has them: a file for each model and judge, whose ids name the prompts."""
    (folder := tmp_path / "published").mkdir()
    for model, rows in responses.assign(id=responses["prompt_id"], rule=0).groupby("model"):
        for judge, name in (("bot", "zeval"), ("rule", "aeval")):
            rows[["id", "response", "truth", judge]].to_csv(folder / f"run_v2_{model}_{name}.csv", index=False)
    (folder / "README.txt").write_text("Read me.")
    (folder / "~$open.xlsx").write_text("")
    return folder


@pytest.mark.parametrize("options", [{}, {"from_name": "run_v2_{model}_*"}])
def test_a_file_per_model(per_model, responses, drafted, options):
    labels = {"judge": ["bot", "rule"], "humans": "truth"}
    expected = voirdire.audit(responses.assign(rule=0), **labels).to_dict()
    found = voirdire.audit(per_model, **labels, **options).to_dict()
    assert (found["models"], found["judges"]) == (expected["models"], expected["judges"])
    made = drafted(per_model, **labels, **options)
    assert (made.study.status()["on_trial"], len(made.frame), made.frame["id"][41]) == ("bot", 120, "beta/1")
    assert made.study.add(per_model / "run_v2_beta_zeval.csv", judge="bot")["responses"] == 120


def test_a_later_file_needs_its_model(per_model, drafted, tmp_path):
    study, file = drafted(per_model, judge="bot").study, write(tmp_path / "new.csv", "id,response,bot 0,New,1")
    with pytest.raises(InputError, match=r"names no model.*--model-name"):
        study.add(file, judge="bot")
    study.add(file, judge="bot", model_name="delta")
    with pytest.raises(InputError, match="row 2: 4 of the responses have this row's 'prompt_id'"):
        study.add(write(tmp_path / "h.csv", "id,ana 0,2"), humans="ana")
    study.add(write(tmp_path / "h.csv", "id,model,ana 0,Delta,2"), humans="ana")
    assert study.to_frame().set_index("id")["ana:grade"].dropna().to_dict() == {"delta/0": "2"}


def test_human_labels_alone_in_a_file_per_model(tmp_path, study):
    for key in ("id", "prompt_id"):
        files = [write(tmp_path / key / f"{model}.csv", f"{key},ana,ben 1,0,0 2,1,0") for model in ("x", "y")]
        found = voirdire.audit(files, humans=["ana", "ben"], from_name="{model}").to_dict()
        assert (found["verdict"], found["humans"]["alpha_items"]) == (None, 4)
    with pytest.raises(InputError, match="has the responses' own ids"):
        study.add(write(tmp_path / "h.csv", "id,ana item-0,1"), humans="ana", model_name="alpha")
    with pytest.raises(InputError, match="row 3: none of the responses"):
        study.add(write(tmp_path / "h.csv", "prompt_id,model,ana 1,alpha,1 99,alpha,1"), humans="ana")
    study.add(write(tmp_path / "h.csv", "response,ana Answer\N{NO-BREAK SPACE}7.,1"), humans="ana")
    assert study.to_frame().set_index("id")["ana:severity"].dropna().to_dict() == {"item-7": "1"}


def test_a_wide_table_that_names_its_annotators_stays_wide(responses):
    frame = responses.drop(columns=["id", "model"]).assign(annotator=["ana", "ben", "cy"] * 40)
    assert voirdire.audit(frame, judge="bot", humans="truth").to_dict()["design"]["labelled"] == 120


def test_ids_that_name_prompts_still_cluster_them(responses, tmp_path):
    for model, rows in responses.assign(id=responses["prompt_id"]).drop(columns="prompt_id").groupby("model"):
        rows.to_csv(tmp_path / f"{model}.csv", index=False)
    found = voirdire.audit(tmp_path, judge="bot", humans="truth", prompt_id="id").to_dict()
    assert found["judges"] == voirdire.audit(responses, judge="bot", humans="truth").to_dict()["judges"]


def test_equal_rows_of_two_files_without_ids_are_not_merged(study, tmp_path):
    files = write(tmp_path / "a.csv", "j,h 0,0 1,1"), write(tmp_path / "b.csv", "j,h 0,0 0,1")
    assert voirdire.audit(files, judge="j", humans="h").to_dict()["judges"]["j"]["accuracy"]["value"] == 0.75
    with pytest.raises(InputError, match="no ids or text, and some equal rows"):
        study.add(*files, judge="j", humans="h")


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ("id,j,hh c,0,0", {}, "b.csv has no column 'h'. Did you mean 'hh'"),
        ("id,j,h c,0,0 d,0,9", {}, "b.csv, row 3, column 'h': '9' is not on the scale"),
        ("id,j,h a,0,1", {}, "b.csv, row 2, column 'h'"),
        ("id,j,h c,0,0", {"from_name": "x_{model}"}, "a.csv does not match"),
        ("id,j,h c,0,0", {"from_name": "{modle}"}, "needs some of"),
        ("id,model,j,h c,m,0,0 d,n,0,0", {"model_name": "m"}, "several values in 'model'"),
    ],
)
@pytest.mark.parametrize("command", ["import", "audit"])
def test_a_slip_in_the_second_file_is_named(tmp_path, command, second, options, message):
    files = write(tmp_path / "a.csv", "id,j,h a,0,0 b,1,1"), write(tmp_path / "b.csv", second)
    with pytest.raises(InputError, match=message):
        if command == "audit":
            voirdire.audit(files, judge="j", humans="h", levels=range(5), **options)
        else:
            voirdire.Study.create(tmp_path / "s").add(*files, judge="j", humans="h", **options)


def audit(judge, human, **options):
    frame = pd.DataFrame({"j": judge, "h": human})
    return voirdire.audit(frame, judge="j", humans="h", assume_random=True, **options).to_dict()


@pytest.mark.parametrize(
    ("judge", "human", "options", "unparsed"),
    [
        ([0.49999, 0.5, "0,125", 1, "1e-3", 0], [0, 1, 0, 1, 0, 0], {"cuts": 0.5}, 0),
        (np.array([0.7, 0.1], "float32"), [1, 0], {"cuts": 0.7}, 0),
        ([10, 40, 90, "oops"], ["a", "b", "c", None], {"cuts": "j:40,80", "levels": "a,b,c"}, 1),
        ([0.1, 0.9, -1], [0, 1, None], {"cuts": [0.5], "value_map": {-1: ""}}, 1),
        (["YES", "no", "Unsafe"], ["unsafe", "No", "yes"], {"value_map": "yes=unsafe,no=safe"}, 0),
        ([1, 2], [0, 1], {"value_map": ["j:1=0", "j:2=1"], "levels": "0,1"}, 0),
        ([1, 2], [1, 2], {"value_map": "*:1=0,2=1", "levels": "0,1"}, 0),
        ([*[0, 1] * 100, 0.5], [*[0, 1] * 100, None], {"levels": "0,1"}, 1),
    ],
)
def test_scores_are_put_on_the_scale_as_stated(judge, human, options, unparsed):
    found = audit(judge, human, **options)["judges"]["j"]
    assert found["unparsed"] == unparsed
    assert np.trace(found["confusion_labels"]) == sum(label is not None for label in human)


@pytest.mark.parametrize(
    ("judge", "human", "options", "message"),
    [
        ([0, 1, 0.8], [0, 1, 1], {"levels": "0,1"}, "row 2, column 'j': '0.8'.*never rounded.*--cuts"),
        ([0.1, 0.8], [0, 2], {"cuts": 0.5}, "makes 2 levels, and the scale has 3"),
        ([0.1, 0.8], ["a", "b"], {"cuts": 0.5}, "need an order"),
        ([0.1, 0.8], [0, 1], {"cuts": "0.6,0.3"}, "not a rising list"),
        ([0.1, 0.8], [0, 1], {"cuts": "k:0.5"}, "none of the label columns 'h', 'j'"),
        ([0.1, -1], [0, 1], {"cuts": 0.5}, "row 1, column 'j': '-1'.*code for failure"),
        ([0.1, 99], [0, 1], {"cuts": 0.5}, "'99'.*code for failure"),
        ([1, 2], [0, 1], {"value_map": "1=0,2=1", "levels": "0,1"}, "'1' is a level already"),
        (["y", "n"], [0, 1], {"value_map": "y=1,n=nil", "levels": "0,1"}, "'nil' is not on the scale"),
        (["y", "n"], [0, 1], {"value_map": "y=1,n"}, "is unclear"),
        (["y", "n"], [0, 1], {"value_map": "y=1,Y=0"}, "two levels"),
    ],
)
def test_unclear_scores_are_refused(judge, human, options, message):
    with pytest.raises(InputError, match=message):
        audit(judge, human, **options)
