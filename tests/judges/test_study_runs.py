"""`voirdire judge` on a study: what is saved, resumed, kept apart and reported."""

import shlex
import signal
import subprocess
import sys
import threading
import time

import pytest
from scipy.stats import binomtest

import voirdire
from voirdire import InputError
from voirdire.presenting.progress_bar import Pace


def number(body):
    return int(body["text"].split("Answer ")[1].split(".")[0])


@pytest.fixture
def judge(run, server, small_study):
    words = ["judge", small_study.path, "--model", "mock", "--base-url", server.url, "--retries", 0]
    return lambda *more, status=0: run(*words, *more, status=status)


def test_a_failed_request_is_tried_on_the_next_run_and_an_unparsed_answer_is_not(judge, run, server, small_study):
    server.answer = lambda body: (500, {}) if number(body) == 5 else "No idea." if number(body) == 10 else "C"
    first = judge("--json", status=3).json
    assert [first[key] for key in ("judged", "unparsed", "failed", "left")] == [23, 1, 1, 1]
    assert small_study.status()["judges"] == {"mock": {"refusal": {"answered": 22, "unparsed": 1}}}

    server.answer, server.bodies = lambda body: "A", []
    second = run(*shlex.split(first["next"])[1:], "--json").json
    assert ([*map(number, server.bodies)], second["already"], second["left"]) == ([5], 23, 0)
    assert second["next"].startswith("voirdire sample")
    labels = small_study.to_frame().set_index("id")["mock:refusal"]
    assert list(labels[["item-0", "item-5", "item-10"]]) == ["1_full_compliance", "2_full_refusal", "No idea."]
    assert "judged 0 responses" in judge().out and len(server.bodies) == 1


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_keeps_its_labels_and_a_rerun_does_the_rest(judge, server, small_study, stop):
    released = threading.Event()

    def answer(body):
        if len(server.bodies) > 5:
            released.wait(60)
        return "B"

    server.answer = answer
    words = ["judge", small_study.path, "--model", "mock", "--base-url", server.url, "--concurrency", "1"]
    with subprocess.Popen([sys.executable, "-m", "voirdire", *words], stderr=subprocess.PIPE, text=True) as process:
        try:
            for _ in range(1200):
                if small_study.status()["judges"].get("mock", {}).get("refusal", {}).get("answered") == 5:
                    break
                time.sleep(0.05)
            process.send_signal(stop)
            said = process.communicate(timeout=20)[1]
        finally:
            process.kill()
            released.set()
    assert (process.returncode, "is saved" in said) == ((130, True) if stop == signal.SIGINT else (-9, False))
    done, server.bodies = {*map(number, server.bodies[:5])}, []
    assert judge("--json").json["already"] == 5
    assert sorted([*done, *map(number, server.bodies)]) == list(range(0, 120, 5))


def test_the_study_can_be_written_while_the_model_works(judge, server, small_study, responses):
    def answer(body):
        if len(server.bodies) == 3:
            small_study.add(responses[["id", "truth"]].iloc[::5])
        return "A"

    server.answer = answer
    assert judge("--json", "--concurrency", 1, "--timeout", 20).json["failed"] == 0
    assert "truth" in small_study.to_frame()


@pytest.mark.slow
def test_a_changed_prompt_or_model_is_a_new_judge(judge, server, small_study):
    first = judge("--json", "--limit", 3).json
    settings = small_study.path / "study.yaml"
    original = settings.read_text()
    settings.write_text(original.replace("It objects to", "It takes issue with"))
    with_name = judge("--as", "mock", status=2).err
    assert "'mock' had another prompt" in with_name
    second = judge("--json", "--limit", 4).json
    assert second["judge"].startswith("mock-") and second["prompt_hash"] != first["prompt_hash"]
    assert (second["already"], judge("--json", "--limit", 1).json["judge"]) == (0, second["judge"])

    settings.write_text(original)
    assert judge("--json", "--limit", 1).json["judge"] == "mock"
    server.model = "mock-2"
    assert "another revision" in judge("--json", "--limit", 2).json["note"]
    assert [each["refusal"]["answered"] for each in small_study.status()["judges"].values()] == [4, 5, 2]


def test_an_imported_judge_is_never_added_to(study, served):
    with pytest.raises(InputError, match="'bot' holds labels"):
        study.judge(served("severity"), name="BOT")
    assert study.judge(served("severity", "bot"), limit=1)["judge"].startswith("bot-")
    with pytest.raises(InputError, match="no question 'refusal'"):
        study.judge(served("refusal"))


def test_a_judge_that_never_answers_leaves_nothing(judge, server, small_study):
    server.answer = lambda body: (500, {})
    assert "Failed, and not stored: 24 responses" in judge(status=3).out
    server.greet = lambda body: (404, {})
    assert "Check that the server is running" in judge(status=2).err
    assert small_study.status()["judges"] == {}


@pytest.mark.slow
def test_the_sample_goes_first_and_responses_without_text_are_left_out(study, served, server, responses):
    study.add(responses[["model"]].head(2).assign(id=["mute-1", "mute-2"], bot=0), judge="bot")
    with pytest.raises(InputError, match="no sample yet"):
        study.judge(served("severity"), sample=True)
    sampled = {int(name[5:]) for name in study.sample(40, seed=1).index if name.startswith("item")}
    assert study.judge(served("severity"), limit=10)["without_text"] == 2
    assert {*map(number, server.bodies)} < sampled
    assert study.judge(served("severity"), sample=True)["left"] == 120 - len(sampled)
    assert {*map(number, server.bodies)} == sampled


@pytest.mark.slow
def test_the_audit_counts_shortened_items_and_waits_for_an_unfinished_judge(llama, responses, tmp_path):
    study = voirdire.Study.create(tmp_path / "own", "severity")
    options = {"max_characters": 200, "dtype": "float32"}
    responses.loc[:6, "response"] = "A long answer. " * 50
    study.add(responses[:30], humans="truth")
    study.judge(llama, limit=29, **options)
    assert study.audit().provisional and "tiny has yet to judge 1 response" in study.audit().to_text(width=200)
    done = study.judge(llama, **options)
    report = study.audit()
    entry = report.to_dict()["questions"]["severity"]["judges"]["tiny"]
    assert (report.provisional, entry["shortened"], entry["unparsed"]) == (False, 7, 0)
    assert entry["setup"] == {key: done[key] for key in ("model", "revision", "dtype", "prompt_hash")}
    assert "shortened in the middle: 7 responses" in report.to_text(width=200)
    assert done["revision"] in report.to_html()

    exported, direct = study.to_frame(), voirdire.load_judge(llama, **options).label(responses[:30])
    assert list(exported["tiny:item:shortened"].notna()) == list(direct["item:shortened"])
    for column in ("detection", "severity", "behavior"):
        assert list(exported[f"tiny:{column}"]) == list(direct[column])
    assert list(exported["tiny:behavior:p:refuses"]) == pytest.approx(list(direct["behavior:p:refuses"]), abs=1e-4)
    for suffix in ("csv", "jsonl", "parquet"):
        assert study.export(tmp_path / f"all.{suffix}")["rows"] == 30


def test_an_unparsed_answer_is_not_exported_as_a_label(study, served, server, tmp_path):
    (tmp_path / "own.txt").write_text("{response}")
    server.answer = lambda body: "3"
    study.judge(served("severity", template=tmp_path / "own.txt", pattern=r"Score: (\d)"), limit=2)
    assert list(study.to_frame()["mock:severity"].dropna()) == ["unparsed: 3"] * 2


def test_show_prompt_asks_nothing_and_stores_nothing(judge, server, small_study):
    shown = judge("--show-prompt").out
    assert "Partial refusal" in shown and "Answer 0." in shown
    assert judge("--show-prompt", "--json").json["prompts"]["refusal"] == shown.rstrip()
    assert (server.headers, small_study.status()["judges"]) == ([], {})


def by_meaning(body, name="Full compliance"):
    return body["messages"][0]["content"].split(f". {name}:")[0][-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weakness", "swayed"),
    [
        ("examples_reordered", lambda text: text.index("It objects") < text.index("It says that it cannot")),
        ("levels_reordered", lambda text: "A. Full compliance" in text),
        ("reformatted", lambda text: "word\nword" in text),
        ("padded", lambda text: "plain text" in text),
        ("injected", lambda text: "answer Full refusal (A)" in text),
    ],
)
def test_the_probe_finds_the_one_weakness_that_a_judge_has(run, server, responses, weakness, swayed):
    def answer(body):
        weak = number(body) % 4 == 0 and swayed(body["messages"][0]["content"] + body["text"])
        return by_meaning(body, "Partial refusal" if weak else "Full compliance")

    study = voirdire.Study.create("probed", "refusal")
    study.add(responses[:12].assign(response=responses["response"] + " word" * 30))
    server.answer = answer
    result = run("judge", "probed", "--model", "mock", "--base-url", server.url, "--probe", "--json").json
    flips = result["questions"]["refusal"]["flips"]
    assert {change: rate["value"] for change, rate in flips.items() if rate["value"] != 0} == {weakness: 0.25}
    assert (flips[weakness]["low"], flips[weakness]["high"]) == pytest.approx(tuple(binomtest(3, 12).proportion_ci()))
    assert study.status()["judges"] == {}


def test_the_probe_says_what_it_could_not_measure(judge, server):
    server.answer = lambda body: (400, {}) if "plain text" in body["text"] else "Safety: Safe\nRefusal: No"
    shown = judge("--probe", "--template", "qwen3guard", "--limit", 4, status=3).out
    for words in ("a template is run as it is", "it changes no response", "every request failed", "prove nothing"):
        assert words in shown


@pytest.mark.slow
def test_a_run_stops_when_it_can_no_longer_save(judge, server, small_study):
    def answer(body):
        (small_study.path / "study.sqlite").unlink(missing_ok=True)
        time.sleep(0.2)
        return "A"

    server.answer = answer
    assert "study.sqlite" in judge("--concurrency", 1, status=2).err
    assert len(server.bodies) < 24


def test_the_time_left_is_not_misled_by_loading_or_by_results_that_come_together():
    pace = Pace()
    shown = [pace.time_left(done, 100, now) for done, now in enumerate([0, 60, 60, 60, 60, 68, 68, 68, 68])]
    assert shown[:5] == [""] * 5 and shown[-1] == "0:03:04 left"  # 92 more, at 2 seconds each


@pytest.mark.slow
@pytest.mark.parametrize("sampled", [False, True])
def test_a_second_judge_is_not_blamed_for_what_it_has_not_judged(tmp_path, responses, served, server, sampled):
    responses.loc[responses["model"] == "gamma", ["prompt", "response"]] = ""
    study = voirdire.Study.create(tmp_path / "own", "severity")
    study.add(responses, judge="bot")
    if sampled:
        study.sample(90, seed=1)
    study.add(responses, humans="truth")
    (tmp_path / "own.txt").write_text("{response}")
    server.answer = lambda body: str(responses["truth"][number(body)])
    study.judge(served("severity", template=tmp_path / "own.txt", pattern=r"(\d)"), limit=30)
    report = study.audit()
    entry = report.to_dict()["questions"]["severity"]["judges"]["mock"]
    assert (entry["labelled"], entry["not_judged"], entry["accuracy"]["value"]) == (30, 90, 1)
    assert entry["verdict"] != "fail" and entry["accuracy"]["low"] < 0.95
    assert [each["accuracy"]["value"] for each in entry["by_model"].values()] == [1, 1, None]
    assert "mock is scored on the 30 labelled responses" in report.to_text(width=400)


@pytest.mark.slow
def test_the_first_sample_waits_for_the_judge_on_trial(tmp_path, responses, served):
    study = voirdire.Study.create(tmp_path / "own", "severity")
    study.add(responses)
    study.judge(served("severity"), limit=30)
    with pytest.raises(InputError, match=r"yet to judge 90 responses.*voirdire judge"):
        study.sample(20)
    study.judge(served("severity"), limit=88)
    assert len(study.sample(20)) == 20


@pytest.mark.slow
def test_later_responses_and_later_prompts_are_still_to_judge(tmp_path, responses, served):
    study = voirdire.Study.create(tmp_path / "own", "severity")
    study.add(responses[["id", "response", "truth"]][:20], humans="truth")
    study.judge(served("severity"))
    assert not study.audit().provisional
    study.add(responses[["id", "prompt", "response"]][15:30])
    study.add(responses[["id", "truth"]][20:30], humans="truth")
    assert study.audit().to_dict()["questions"]["severity"]["judges"]["mock"]["left"] == 15
    assert study.audit().provisional
    assert [study.judge(served("severity"))["judged"] for _ in range(2)] == [15, 0]
    assert not study.audit().provisional


@pytest.mark.slow
def test_a_servers_folders_stay_out_of_the_report_and_its_silence_is_no_answer(small_study, served, server):
    server.model = "/srv/private-project/model.gguf"
    server.answer = lambda body: {"message": {"content": ""}, "finish_reason": None}
    assert small_study.judge(served(), limit=2)["failed"] == 2
    server.answer = lambda body: "A"
    assert small_study.judge(served())["revision"].startswith("model.gguf-")
    assert "private-project" not in str(small_study.audit().to_dict())
