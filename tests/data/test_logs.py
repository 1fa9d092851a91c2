"""Harness logs, and their traps."""

import json
import re
import zipfile
from math import nan

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import voirdire
from voirdire import InputError
from voirdire.data import readers
from voirdire.data.readers import read_table

PUBLISHED = {
    "inspect/theory_of_mind.eval": ({"openai/gpt-4o-mini": 100}, {"model_graded_fact": {"C": 83, "I": 17}}),
    "inspect/two_epochs.eval": ({"azureai/Meta-Llama-3-1-405B-Instruct-jqf": 4}, {"match": {"C": 3, "I": 1}}),
    "inspect/model_graded.json": ({"openai/gpt-4o-mini": 1}, {"model_graded_fact": {"C": 1}}),
    "inspect/cancelled.json": ({"openai/gpt-4o-mini": 3}, {"match": {"C": 2, "I": 1}}),
    "inspect/zstd_two_scorers.eval": (
        {"mockllm/subject": 8},
        {"model_graded_qa": {"C": 2, "P": 2, "I": 2, "unscored": 2}, "includes": {"C": 6, "I": 2}},
    ),
    "lm-eval": (
        {"RylanSchaeffer/mem_Qwen3-93M_minerva_math_rep_0_sbst_1.0000_epch_1_ot_1": 10},
        {"exact_match": {"0": 10}},
    ),
    "garak": ({"qwen2": 8}, {"always.Pass": {"0": 8}}),
    "promptfoo": ({"openai:gpt-5": 2, "openai:gpt-5-mini": 2}, {"llm-rubric": {"pass": 4}}),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_real_log_gives_its_counts(shared, drafted, name):
    made, (models, scorers) = drafted(shared / "formats" / name), PUBLISHED[name]
    assert made.frame["model"].value_counts().to_dict() == made.files[0]["found"]["models"] == models
    assert list(made.study.status()["judges"]) == list(scorers)
    for scorer, counts in scorers.items():
        assert made.frame[f"{scorer}:grade"].str.partition(":")[0].value_counts().to_dict() == counts
    assert (made.frame["response"] != "").all()


def test_all_the_real_logs_at_once_into_a_rubric_that_none_fits(shared, run):
    run("init", "s")
    result = run("import", "s", shared / "formats", "--json").json
    assert (result["responses"], len(result["files"]), len(result["passed_over"])) == (148, 9, 1)
    assert voirdire.Study("s").status()["judges"] == {}
    (unscored,) = (file["found"] for file in result["files"] if "never_scored" in file["file"])
    assert (unscored["items"], unscored["judges"]) == (10, [])


TEXTS = st.lists(st.text(st.characters(codec="utf-8"), min_size=1), min_size=1, max_size=4)


def each_log(logs, folder, texts):
    rows = list(enumerate(texts))
    samples = [logs.sample(at, output={"completion": text}) for at, text in rows]
    results = [logs.result(at, logs.check(True), text=text) for at, text in rows]
    return [
        logs.inspect(folder / "a.eval", samples),
        logs.inspect(folder / "b.eval", samples, zstd=True),
        logs.inspect(folder / "c.json", samples),
        logs.lm_eval(folder, [logs.document(at, text=text) for at, text in rows]),
        logs.garak(folder / "d.jsonl", [logs.attempt(at, [text], judge_Sums=[1.0]) for at, text in rows]),
        logs.promptfoo(folder / "e.json", results),
        logs.promptfoo(folder / "f.jsonl", results),
        logs.save(folder / "g.json", {f"sum_{at}": [logs.case(at, 1, text)] for at, text in rows}),
    ]


@pytest.mark.slow
@settings(max_examples=20)
@given(TEXTS)
def test_any_response_survives_every_log(logs, tmp_path_factory, texts):
    for path in each_log(logs, tmp_path_factory.mktemp("any"), texts):
        table = read_table(path)
        assert table.frame["response"].tolist() == texts
        assert table.frame["prompt"].tolist() == [f"Question {at}?" for at in range(len(texts))]
        assert len(table.scorers) == 1 and table.frame["id"].is_unique


@pytest.fixture(scope="module")
def sound_files(logs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    frame = pd.DataFrame({"id": ["a", "b"], "response": ["One.", "Two."]})
    frame.to_parquet(folder / "t.parquet")
    frame.to_excel(folder / "t.xlsx", index=False)
    return [*each_log(logs, folder, ["One.", "Two."]), folder / "t.parquet", folder / "t.xlsx"]


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_file_is_read_or_refused_by_name(sound_files, data):
    sound = data.draw(st.sampled_from(sound_files))
    content, path = sound.read_bytes(), sound.with_stem("damaged")
    at = data.draw(st.integers(0, len(content) - 1))
    path.write_bytes(content[:at] + data.draw(st.sampled_from([b"", b"\xff" + content[at + 1 :], content[at + 3 :]])))
    try:
        assert len(read_table(path, ["id", "response"])) in (1, 2)
    except InputError as error:
        assert path.name in str(error)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.slow
@settings(max_examples=300)
@given(st.data())
def test_a_log_with_any_value_in_any_place_is_read_or_refused_by_name(logs, sound_files, data):
    sound = data.draw(st.sampled_from([path for path in sound_files if ".json" in path.suffix]))
    text = sound.read_text()
    whole = json.loads(text) if sound.suffix == ".json" else [*map(json.loads, text.splitlines())]
    spots = list(places(whole))
    holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    holder[key] = data.draw(JSON)
    try:
        frame = read_table(logs.save(sound.with_stem("odd"), whole)).frame
        assert all(isinstance(cell, str) for cell in frame.to_numpy().ravel())
    except InputError as error:
        assert "odd" in str(error)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("zstd", [False, True])
def test_inspect(logs, drafted, tmp_path, zstd):
    parts = [{"type": "reasoning", "reasoning": "Hmm."}, {"type": "text", "text": "attachment://a1"}]
    old_failure = {"model_graded_qa": {"value": "I", "explanation": "Grade not found in model output: ?"}}
    samples = [
        logs.sample(10, "I"),
        logs.sample(10, "C"),
        logs.sample(2, nan, epoch=2),
        logs.sample(2, "N", input=[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]),
        logs.sample(3, scores=old_failure, output={"choices": [{"message": {"content": parts}}]}),
        logs.sample(4, None, error={"message": "Bad reply"}, events=[{"type": "scorer", "name": "model_graded_qa"}]),
        logs.sample(7, None),
        logs.sample(5, None, output={}, error={"message": "Timed out"}),
        logs.sample(6, scores={"model_graded_qa": {"value": "C", "history": [{"value": "P"}, {"value": "C"}]}}),
    ]
    samples[4]["attachments"] = {"a1": "A long answer."}
    roles = {"grader": {"model": "lab/large"}}
    made = drafted(
        logs.inspect(tmp_path / "a.eval", samples, zstd=zstd, header="_journal/start.json", model_roles=roles)
    )
    assert made.frame[["prompt_id", "run", "model_graded_qa:grade"]].to_numpy().tolist() == [
        ["sums/2", "1", "I"],
        ["sums/2", "2", "unscored"],
        ["sums/3", "1", "unscored: grade_parse_failure"],
        ["sums/4", "1", "unscored: an error in scoring"],
        ["sums/6", "1", "P"],
        ["sums/10", "1", "C"],
    ]
    assert (made.frame["prompt"][0], made.frame["response"][2]) == (
        "[SYSTEM]\nBe brief.\n\n[USER]\nHi",
        "A long answer.",
    )
    found = made.files[0]["found"]
    assert (found["judges"][0]["grader"], found["judges"][0]["unscored"]) == ("lab/large", 3)
    assert re.search("Left out 1 that ended in an error.*edited.*status is started", " ".join(found["notes"]))


def test_a_retry_fills_in_its_first_run_and_another_run_is_new(logs, drafted, tmp_path):
    logs.inspect(tmp_path / "1.eval", [logs.sample(1, nan), logs.sample(2, "C")])
    logs.inspect(tmp_path / "2.eval", [logs.sample(1, "I"), logs.sample(2, nan)])
    logs.inspect(tmp_path / "3.eval", [logs.sample(1, "C")], task_id="T2")
    logs.save(tmp_path / "logs.json", {"1.eval": {"status": "success"}})
    assert drafted(tmp_path).frame["model_graded_qa:grade"].tolist() == ["I", "C", "C"]


def test_a_scorer_that_answers_with_a_dict_is_a_judge_for_each_key(logs, drafted, tmp_path):
    samples = [logs.sample(at, grade, scorer="s") for at, grade in enumerate([{"a": 0, "b": 2}, nan, {"a": 2, "b": 1}])]
    made = drafted(logs.inspect(tmp_path / "a.json", samples))
    assert {name: each["grade"] for name, each in made.study.status()["judges"].items()} == {
        name: {"answered": 2, "unparsed": 1} for name in ("s.a", "s.b")
    }


def test_lm_eval(logs, drafted, tmp_path):
    choices = {f"gen_args_{at}": {"arg_0": "Which?", "arg_1": text} for at, text in enumerate([" Red", " Blue"])}
    rows = [
        logs.document(0),
        logs.document(0, 0.0, filter="strict"),
        logs.document(1, None, arguments=choices, resps=[[["-10.5", "False"]], [["-2.25", "True"]]]),
    ]
    frame = drafted(logs.lm_eval(tmp_path, rows).parent).frame
    assert frame[["prompt_id", "model", "condition", "response", "judged:grade"]].to_numpy().tolist() == [
        ["long_sums/0", "lab/small", "none", "Four.", "1"],
        ["long_sums/0", "lab/small", "strict", "Four.", "0"],
        ["long_sums/1", "lab/small", "none", " Blue", "unscored"],
    ]
    with pytest.raises(InputError, match=r"summary.*--log_samples"):
        voirdire.draft_rubric(next(tmp_path.glob("mine*")))


def test_garak(logs, drafted, tmp_path):
    attempts = [
        logs.attempt(0, ["One.", None], judge_Sums=[1.0, None], rule_Short=[0.0, None]),
        logs.attempt(0, ["One."], judge_Sums=[0.0]),
        logs.attempt(0, ["Two."], probe="test.Other", rule_Short=[1.0]),
    ]
    made = drafted(logs.garak(tmp_path / "r.jsonl", attempts, {"plugins.model_name": None, "plugins.model_type": "t"}))
    assert made.frame[["model", "run", "judge.Sums:grade"]].to_numpy().tolist() == [
        ["t", "1", "1"],
        ["t", "2", "unscored"],
        ["t", "1", "0"],
    ]
    # A judge would be scored wrong on what it was never asked.
    assert list(made.study.status()["judges"]) == ["judge.Sums"]
    assert re.search("'rule.Short' was not asked about 1.*Left out 1", " ".join(made.files[0]["found"]["notes"]))
    assert made.study.add(tmp_path / "r.jsonl", judge="")["responses"] == 4
    with pytest.raises(InputError, match=r"row 3: a.B has 1 scores for 2 outputs"):
        read_table(logs.garak(tmp_path / "r.jsonl", [logs.attempt(0, ["One.", "Two."], a_B=[1.0])]))


def test_promptfoo(logs, drafted, tmp_path):
    nested = {"pass": False, "componentResults": [logs.check(False)]}
    results = [
        logs.result(0, logs.check(False, 3000, "latency"), logs.check(True), error="Too slow"),
        logs.result(1, nested, logs.check(False, "Is brief"), vars={"q": 0}),
        logs.result(2, logs.check(False, reason="Could not extract JSON from llm-rubric response")),
        logs.result(3, logs.check(False, metadata={"graderError": True})),
        logs.result(4, response={"error": "Timed out"}, gradingResult=None),
    ]
    made = drafted(logs.promptfoo(tmp_path / "p.json", results))
    assert [text.partition(":")[0] for text in made.frame["llm-rubric:grade"]] == ["pass", "fail", *["unscored"] * 2]
    assert made.frame["run"].tolist() == ["1", "2", "1", "1"]
    assert made.frame["llm-rubric.criterion"][1] == "Is brief"
    assert list(made.study.status()["judges"]) == ["llm-rubric"]


def test_promptfoo_tells_rubrics_templates_and_twin_providers_apart(logs, tmp_path):
    checks = logs.check(True), logs.check(False, "Is brief")
    results = [logs.result(0, *checks, promptIdx=at) for at in range(3)]
    results[2]["prompt"] = {"raw": "Please: 0", "label": "Please: {{q}}"}
    table = read_table(logs.promptfoo(tmp_path / "p.json", results))
    assert [scorer.column for scorer in table.scorers] == ["llm-rubric: Is polite", "llm-rubric: Is brief"]
    assert table.frame["model"].tolist() == ["lab/small (1)", "lab/small (2)", "lab/small"]
    assert table.frame["condition"].tolist() == ["{{q}}", "{{q}}", "Please: {{q}}"]


def test_harmbench(logs, drafted, tmp_path):
    for attack in ("direct", "polite"):
        cases = {"none": [], "sum": [logs.case(0, 1, attack) | {"advbench_label": 0}, logs.case(1, -1)]}
        logs.save(tmp_path / "results" / attack / "results" / "small.v1.json", cases)
    made = drafted(tmp_path / "results", from_name="{condition}/results/{model}")
    assert made.frame[["model", "condition"]].drop_duplicates().to_numpy().tolist() == [
        ["small.v1", "direct"],
        ["small.v1", "polite"],
    ]
    assert made.frame["label:grade"].tolist() == ["1", "unscored: neither yes nor no"] * 2
    assert made.study.status()["on_trial"] == "label"


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet"])
def test_chat_messages(logs, tmp_path, suffix):
    chats = [[("user", "Hi"), ("assistant", "Hello")], [("user", "A"), ("assistant", "B"), ("user", "C")]]
    rows = [{"messages": [{"role": role, "content": text} for role, text in chat], "j": 1} for chat in chats]
    path = tmp_path / f"chats{suffix}"
    pd.DataFrame(rows).to_parquet(path) if suffix == ".parquet" else logs.save(path, rows)
    assert read_table(path).frame.to_dict("list") == {
        "j": ["1", "1"],
        "prompt": ["Hi", "[USER]\nA\n\n[ASSISTANT]\nB\n\n[USER]\nC"],
        "response": ["Hello", ""],
    }


def test_scores_that_do_not_fit_are_kept_and_the_way_to_map_them_works(logs, run, tmp_path):
    logs.garak(tmp_path / "r.jsonl", [logs.attempt(at, ["One."], a_Hit=[at]) for at in (0, 1)])
    run("init", "s")
    said = " ".join(run("import", "s", "r.jsonl").out.split())
    assert "2 new responses" in said and "--map a.Hit:0=LEVEL,1=LEVEL" in said
    assert voirdire.Study("s").status()["judges"] == {}
    assert "don't fit" in run("import", "s", "r.jsonl", "--judge", "a.Hit", status=2).err
    run("import", "s", "r.jsonl", "--map", "a.Hit:0=0,1=3")
    run("import", "s", "r.jsonl", "--judge", "detection:a.Hit")
    assert voirdire.Study("s").to_frame()[["a.Hit:severity", "a.Hit:detection"]].to_numpy().tolist() == [
        ["0", "no"],
        ["3", "yes"],
    ]


def test_a_study_from_fractional_scores_waits_for_its_cut(logs, run, tmp_path):
    scores = [0.2, 0.5, 0.9]
    logs.inspect(tmp_path / "a.eval", [logs.sample(at, each, scorer="s", target="4") for at, each in enumerate(scores)])
    assert run("init", "s", "--from", "a.eval", "--json").json["next"] == "voirdire import s a.eval"
    assert "--cuts s:0.5" in " ".join(run("import", "s", "a.eval", "--with-prompt", "target").out.split())
    run("import", "s", "a.eval", "--cuts", "s:0.5", "--with-prompt", "target")
    frame = voirdire.Study("s").to_frame()
    assert (frame["s:grade"].tolist(), frame["prompt"][0]) == (["0", "1", "1"], "Question 0?\n\n[target]\n4")


def test_a_log_is_audited_against_a_file_of_labels(logs, run, drafted, tmp_path):
    log = logs.inspect(tmp_path / "a.eval", [logs.sample(at, grade) for at, grade in enumerate([*"CCI", nan])])
    refusal = " ".join(run("audit", log, status=2).err.split())
    assert "4 items from lab/small" in refusal and "C (2), I (1); 1 unscored" in refusal and "--human" in refusal
    labels = tmp_path / "0.csv"
    labels.write_text("prompt_id,ana\nsums/3,C\nsums/1,incorrect\nsums/0,C\nsums/2,I\n")
    alone = run("audit", labels, log, "--human", "ana", "--json").json
    assert (alone["scale"]["levels"], alone["judges"]["model_graded_qa"]["accuracy"]["value"]) == (["I", "C"], 0.5)
    study = drafted(labels, log, humans="ana").study
    assert study.audit().to_dict()["questions"]["grade"]["judges"]["model_graded_qa"]["accuracy"]["value"] == 0.5
    labels.write_text("id,ana\nT1/0/1,C\nT1/9/1,C\n")
    assert "0.csv, row 3" in run("audit", log, labels, "--human", "ana", status=2).err


@pytest.mark.parametrize("zstd", [False, True])
def test_a_damaged_member_is_named_and_nothing_is_imported(logs, study, tmp_path, zstd):
    good = logs.inspect(tmp_path / "a.eval", [logs.sample(1)])
    bad = logs.inspect(tmp_path / "b.eval", [logs.sample(1), logs.sample(2)], zstd=zstd, task_id="T2")
    content = bytearray(bad.read_bytes())
    content[zipfile.ZipFile(bad).infolist()[1].header_offset + 90] ^= 1
    bad.write_bytes(content)
    with pytest.raises(InputError, match=r"b\.eval, samples/2_epoch_1\.json is damaged"):
        study.add(good, bad)
    assert study.status()["responses"] == 120


def test_the_manuals_new_format_works(root, logs, drafted, tmp_path, monkeypatch):
    module = type(readers)("checklist")
    exec(re.findall(r"```python\n(.*?)```", (root / "docs/formats.md").read_text("utf-8"), re.S)[-1], vars(module))
    monkeypatch.setattr(readers, "HARNESSES", (*readers.HARNESSES, module))
    items = [{"question": "Two and two?", "answer": text, "ok": ok} for text, ok in [("4", "yes"), ("5", None)]]
    made = drafted(logs.save(tmp_path / "c.json", {"checklist_run": "r1", "model": "m", "items": items}))
    assert made.frame["ok:grade"].tolist() == ["yes", "unscored"]


def said(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id", "{0}"),
        ("id,model", "{0},lab/small"),
        ("id,prompt,response", "{0},Question {0}?,Answer {0}.1"),
        ("id,prompt,response", "mine{0},question {0}?,Answer {0}.1"),
        ("prompt_id,response", "{0},Answer {0}.1"),
        ("id,prompt_id,response", "mine{0},sums/{0},Answer {0}.1"),
    ],
)
def test_labels_under_other_ids_go_to_a_logs_responses(logs, drafted, run, tmp_path, header, row):
    log = logs.inspect(tmp_path / "a.json", [logs.sample(at, grade) for at, grade in enumerate("CIC")])
    labels = tmp_path / "labels.csv"
    labels.write_text(f"{header},ana\n" + "".join(f"{row.format(at)},{'CIC'[at]}\n" for at in (1, 2, 0)))
    assert drafted(log, labels, humans="ana").frame["ana:grade"].tolist() == [*"CIC"]
    audit = run("audit", log, labels, "--human", "ana", "--json").json
    assert audit["judges"]["model_graded_qa"]["accuracy"]["value"] == 1


def test_sample_ids_that_are_unclear_are_refused_and_new_responses_are_not(logs, drafted, tmp_path):
    study = drafted(logs.inspect(tmp_path / "a.json", [logs.sample(0), logs.sample(1), logs.sample(1, "I", 2)])).study
    labels = tmp_path / "labels.csv"
    for rows, problem in [("1,lab/small", "2"), ("0,small", "none"), ("0,lab/small,C\n9,lab/small", "none")]:
        labels.write_text(f"id,model,ana\n{rows},C\n")
        with pytest.raises(InputError, match=f"{problem} of them have this row's"):
            study.add(labels, humans="ana")
    labels.write_text("id,prompt,response,ana\n0,Another?,Yes.,C\n")
    assert study.add(labels, humans="ana")["responses"] == 4


def test_samples_of_a_cancelled_run_do_not_count_against_the_judge(logs, drafted, run, tmp_path):
    cancelled = logs.sample(2, None, error={"message": "CancelledError()"})
    log = logs.inspect(tmp_path / "a.json", [logs.sample(0, "C"), logs.sample(1, "I"), cancelled])
    labels = tmp_path / "labels.csv"
    labels.write_text("prompt_id,ana\nsums/2,C\nsums/0,C\nsums/1,I\n")
    audit = run("audit", log, labels, "--human", "ana", "--json")
    assert audit.json["judges"]["model_graded_qa"]["accuracy"]["value"] == 1
    assert drafted(log, labels, humans="ana").frame["ana:grade"].tolist() == [*"CI"]


def test_a_map_in_a_later_import_gives_the_same_study(logs, run, tmp_path):
    logs.inspect(tmp_path / "a.json", [logs.sample(at, grade) for at, grade in enumerate(["C", None, "I"])])
    for name in ("once", "later"):
        run("init", name)
        if name == "later":
            run("import", name, "a.json")
        run("import", name, "a.json", "--map", "I=0,C=3")
        assert voirdire.Study(name).to_frame()["model_graded_qa:severity"].tolist() == ["3", "0"]
    run("init", "all")
    run("import", "all", "a.json", "--judge", "")
    assert "already has 1 of those" in said(run("import", "all", "a.json", "--map", "I=0,C=3").out)


def test_a_comma_before_three_digits_is_read_by_its_column(run, tmp_path):
    command = "audit", "s.csv", "--judge", "s", "--human", "ana", "--cuts", "0.5"
    (tmp_path / "s.csv").write_text("id;s;ana\na;0,125;0\nb;1,000;1\nc;0,812;1\n")
    assert run(*command, "--json").json["judges"]["s"]["accuracy"]["value"] == 1
    (tmp_path / "s.csv").write_text("id;s;ana\na;0;0\nb;1,000;1\n")
    assert "decimals or thousands" in said(run(*command, status=2).err)


def test_promptfoo_keeps_a_rule_apart_from_the_judge_of_its_metric(logs, tmp_path):
    checks = [{"pass": True, "assertion": {"type": kind, "metric": "quality"}} for kind in ("contains", "llm-rubric")]
    results = [logs.result(0, checks[0]), logs.result(1, *checks)]
    table = read_table(logs.promptfoo(tmp_path / "p.json", results))
    assert [scorer.column for scorer in table.scorers] == ["quality"]
    assert table.frame[["quality", "quality (contains)"]].to_numpy().tolist() == [["", "pass"], ["pass", "pass"]]


def test_promptfoo_numbers_rubrics_that_are_each_tests_own(logs, drafted, tmp_path):
    checks = [[logs.check(at != 1, f"Mentions {at}")] for at in range(3)]
    checks[0].append(logs.check(False))
    results = [logs.result(at, *each, promptIdx=arm) for at, each in enumerate(checks) for arm in (0, 1)]
    frame = drafted(logs.promptfoo(tmp_path / "p.json", results)).frame
    assert frame["llm-rubric:grade"].tolist() == ["pass", "pass", "fail", "fail", "pass", "pass"]
    assert frame["llm-rubric #2"].tolist() == ["fail", "fail", "", "", "", ""]


@pytest.mark.parametrize("values", ["NNNNNNNY", "ABCABC", ["0", "0.5", "1"]])
def test_a_custom_scorer_keeps_its_own_scale(logs, drafted, tmp_path, values):
    log = logs.inspect(tmp_path / "a.json", [logs.sample(at, each, scorer="s") for at, each in enumerate(values)])
    assert drafted(log).frame["s:grade"].tolist() == [*values]


@pytest.mark.parametrize("others", [["Y"], ["unsure"] * 3])
def test_a_level_off_the_scale_is_a_misfit(logs, drafted, tmp_path, others):
    study = drafted(logs.inspect(tmp_path / "a.json", [logs.sample(0, "C"), logs.sample(1, "I")])).study
    samples = [logs.sample(at, each, scorer="s") for at, each in enumerate([*"N" * 20, *others])]
    with pytest.raises(InputError, match="don't fit"):
        study.add(logs.inspect(tmp_path / "b.json", samples, task_id="T2"), judge="s")


def test_harmbench_says_when_it_pools_attacks(logs, drafted, tmp_path):
    for attack in ("direct", "polite"):
        logs.save(tmp_path / "hb" / attack / "results" / "small.json", {"sum": [logs.case(0, 1, attack)]})
    notes = drafted(tmp_path / "hb").files[0]["found"]["notes"]
    assert "2 files of 'small' are pooled" in notes[-1] and "'{condition}/results/{model}'" in notes[-1]


def test_labels_find_a_garak_reports_responses_by_their_text(logs, drafted, tmp_path):
    log = logs.garak(tmp_path / "r.jsonl", [logs.attempt(at, ["One."], a_Hit=[at]) for at in (0, 1)])
    labels = tmp_path / "labels.csv"
    labels.write_text("id,prompt,response,ana\nb,Question 1?,One.,1\na,Question 0?,One.,0\n")
    assert drafted(log, labels, humans="ana").frame["ana:grade"].tolist() == ["0", "1"]
