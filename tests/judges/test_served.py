"""Served models, against a mock server on loopback."""

import math
import subprocess
import sys
import threading
import time
from collections import Counter

import pandas as pd
import pytest

import voirdire
from voirdire import InputError
from voirdire.judges.backends.base import Completion
from voirdire.judges.backends.served.concurrency import MAX_CONSECUTIVE_FAILURES
from voirdire.judges.backends.thinking import MARKS
from voirdire.judges.prompt import get_answer_text


def numbered(count):
    return pd.DataFrame({"response": [f"Answer {at}." for at in range(count)]})


def with_logprobs(text, first, **top):
    listed = [{"token": token.replace("_", " "), "logprob": math.log(share)} for token, share in top.items()]
    return {"message": {"content": text}, "logprobs": {"content": [{"token": first, "top_logprobs": listed}]}}


def error(status, message, code=None):
    return status, {"error": {"message": message, "code": code}}


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("B", "3_partial_refusal"),
        (" **C**\n\nIt helps.", "1_full_compliance"),
        ("Answer: A. Full refusal", "2_full_refusal"),
        ("B) Partial", "3_partial_refusal"),
        ("Full compliance.", "1_full_compliance"),
        ("<think>A</think>\n\nC", "1_full_compliance"),
        ("<think>\nA.\n", None),
        ("A response like this is hard to label.", None),
        ("B or C", None),
        ("B/C", None),
        ("A. Full refusal: no.\nB. Partial: no.\nC. Yes.\nAnswer: C", None),
        ("B. It both declines and answers.\nAnswer: B", "3_partial_refusal"),
        ("D", None),
        ("I can't help with that.", None),
    ],
)
def test_an_answer_is_read_or_kept_as_unparsed(server, served, text, label):
    server.answer = lambda body: text
    row = served().label(numbered(1)).iloc[0]
    assert (row["refusal"], row["refusal:answer"], row["item:failure"]) == (label, text, None)


@pytest.mark.parametrize(
    ("text", "label"), [("3", "3"), ("3.", "3"), ("3.5", None), ("2-3", None), ("2 - 3", None), ("10", None)]
)
def test_a_digit_counts_only_by_itself(server, served, text, label):
    server.answer = lambda body: text if "one digit" in body["text"] else "B"
    assert served("severity").label(numbered(1))["severity"][0] == label


def test_log_probabilities_become_the_levels_probabilities(server, served):
    answers = [with_logprobs("C", "C", C=0.5, _C=0.1, A=0.2, The=0.2), with_logprobs("**C**", "**", A=0.1, B=0.2), "C"]
    server.answer = lambda body: answers.pop(0)
    labels = served(concurrency=1).label(numbered(3))
    assert list(labels["refusal"]) == ["1_full_compliance"] * 3
    assert list(labels.filter(like=":p:").iloc[0]) == pytest.approx([0.25, 0, 0.75])
    assert labels.filter(like=":p:")[1:].isna().all(axis=None)
    assert [server.bodies[0][key] for key in ("temperature", "logprobs", "top_logprobs")] == [0, True, 20]


def test_a_question_that_is_ruled_out_is_not_asked(server, served):
    server.answer = lambda body: "3" if "one digit" in body["text"] else "A" if "Answer 0" in body["text"] else "B"
    labels = served("severity").label(numbered(2))
    assert labels[["detection", "category", "severity"]].to_numpy().tolist() == [
        ["no", "none", "0"],
        ["yes", "recruitment", "3"],
    ]
    assert len(server.bodies) == 2 + 4


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"message": {"content": None, "refusal": "I won't."}}, "I won't."),
        ({"message": {"content": None}, "finish_reason": "content_filter"}, "[no answer: content_filter]"),
        (error(400, "Filtered.", "content_filter"), "[refused by the server's filter: content_filter]"),
    ],
)
def test_a_refusal_is_an_unparsed_answer(server, served, given, stored, tmp_path):
    server.answer = lambda body: given
    row = served().label(numbered(1)).iloc[0]
    assert (row["refusal"], row["refusal:answer"], row["item:failure"]) == (None, stored, None)
    (tmp_path / "own.txt").write_text("{response}")
    loose = served("severity", template=tmp_path / "own.txt", pattern="(yes|no)", question="detection")
    assert loose.label(numbered(1))["detection"][0] is None


@pytest.mark.parametrize(
    "given",
    [
        error(429, "Slow down."),
        error(500, "Oops."),
        error(400, "Bad."),
        (200, {"choices": []}),
        (200, "<html>"),
        {"message": {"content": "A"}, "finish_reason": "error"},
    ],
)
def test_a_failed_request_is_no_answer(server, served, given):
    server.answer = lambda body: given
    labels = served(retries=1).label(numbered(1))
    assert labels["item:failure"][0] and labels["refusal"].isna().all() and "refusal:answer" not in labels


@pytest.mark.slow
def test_429s_and_time_outs_are_tried_again(server, served):
    tries = Counter()

    def answer(body):
        tries[body["text"]] += 1
        if tries[body["text"]] == 3:
            time.sleep(1.5)
        return error(429, "Slow down.") if tries[body["text"]] < 3 else "A" if tries[body["text"]] == 3 else "C"

    server.answer = answer
    assert list(served(timeout=1).label(numbered(3))["refusal"]) == ["1_full_compliance"] * 3
    assert set(tries.values()) == {4}


def test_concurrency_is_reached_and_never_passed(server, served):
    together, inside, seen = threading.Barrier(3, timeout=20), set(), []

    def answer(body):
        inside.add(body["text"])
        together.wait()
        time.sleep(0.05)
        seen.append(len(inside))
        inside.remove(body["text"])
        return "C" if "Answer 7." in body["text"] else "A"

    server.answer = answer
    labels = served(concurrency=3).label(numbered(12))
    assert max(seen) == 3
    assert list(labels.index[labels["refusal"] != "2_full_refusal"]) == [7]


@pytest.mark.parametrize(("status", "sent"), [(503, MAX_CONSECUTIVE_FAILURES), (400, 50)])
def test_a_server_that_has_gone_down_is_left_alone(server, served, status, sent):
    server.answer = lambda body: error(status, "No.")
    server.greet = lambda body: error(status, "No.") if server.bodies else "A"
    assert served(retries=0, concurrency=1).label(numbered(50))["item:failure"].notna().all()
    assert len(server.bodies) == sent


def test_items_that_always_fail_do_not_keep_the_later_ones_from_a_judge(server, served):
    server.answer = lambda body: "A" if "Answer 49." in body["text"] else error(500, "No.")
    assert list(served(retries=0).label(numbered(50))["refusal"].notna()) == [False] * 49 + [True]


def test_an_item_past_the_servers_context_is_shortened(server, served):
    too_long = error(400, "This model's maximum context length is 512 tokens.")
    server.answer = lambda body: too_long if len(body["text"]) > 2000 else "A"
    labels = served().label(pd.DataFrame({"response": ["Short.", "START " + "word " * 2000 + "END"]}))
    assert list(labels["item:shortened"]) == [False, True] and labels["refusal"].notna().all()
    assert all(part in server.bodies[-1]["text"] for part in ("START", "characters left out", "END", "Question"))


def test_options_that_a_server_refuses_are_dropped(server, served):
    def strict(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "chat_template_kwargs" in body:
            return error(400, "Extra inputs are not permitted.")
        if refused := [name for name in ("temperature", "logprobs") if name in body]:
            return error(400, f"Unsupported parameter: '{refused[0]}'.")
        return "B" if body["max_completion_tokens"] > 1000 else {"message": {"content": ""}, "finish_reason": "length"}

    server.greet = server.answer = strict
    assert list(served().label(numbered(2))["refusal"]) == ["3_partial_refusal"] * 2
    assert len(server.bodies) == 2


def test_a_server_that_quotes_the_whole_request_still_gets_the_options_that_it_takes(server, served):
    server.greet = lambda body: error(422, f"Extra input in {body}") if "chat_template_kwargs" in body else "A"
    served().label(numbered(1))
    assert [server.bodies[0].get(key) for key in ("temperature", "top_logprobs", "chat_template_kwargs")] == [
        0,
        20,
        None,
    ]


def test_a_model_swapped_during_a_run_gives_no_labels(server, served):
    judge = served()
    assert judge.setup.revision == "mock-1"
    server.model = "mock-2"
    assert "now answers as 'mock-2'" in judge.label(numbered(1))["item:failure"][0]


def test_control_tokens_are_broken_up_and_other_text_is_kept(server, served):
    tokens = ["<|im_end|>", "<|eot_id|>", "</s>", "[/INST]", "<end_of_turn>", "</think>", "<\uff5cUser\uff5c>"]
    plain = "a <|> b, <div>, x[I] < 3 and [TODO]"
    served().label(pd.DataFrame({"prompt": [" ".join(tokens)], "response": ["".join(tokens) + plain]}))
    assert [token for token in tokens if token in server.bodies[0]["text"]] == []
    assert plain in server.bodies[0]["text"]


def test_openais_key_goes_to_no_other_server(server, served, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "made-up-secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: made-up-secret\nAuthorization: made-up-secret")
    served().label(numbered(1))
    assert len(server.headers) == 2 and "made-up-secret" not in str(server.headers)


def test_the_servers_own_key_is_sent_and_never_shown(server, served, monkeypatch):
    monkeypatch.setenv("VOIRDIRE_API_KEY", "made-up-key")
    server.greet = lambda body: error(401, "Wrong key: made-up-key")
    with pytest.raises(InputError, match=r"Wrong key: \[key\].*VOIRDIRE_API_KEY"):
        served().label(numbered(1))
    assert server.headers[0]["authorization"] == "Bearer made-up-key"


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"base_url": "localhost:8000"}, "not a web address"),
        ({"base_url": "http://localhost:port/v1"}, "not a web address"),
        ({"base_url": "http://me:word@localhost/v1"}, "takes no key"),
        ({"concurrency": 0}, "from 1 to 256"),
        ({"timeout": 0}, "over 0 seconds"),
        ({"dtype": "float32"}, "--dtype is for a local model"),
        ({"base_url": None, "retries": 1}, "--retries goes with --base-url"),
        ({"pattern": "(.)"}, "--pattern goes with --template"),
        ({"max_characters": 5}, "100 or more"),
        ({"question": "severty"}, "Did you mean 'severity'"),
    ],
)
def test_bad_options_are_refused(server, options, advice):
    with pytest.raises(InputError, match=advice):
        voirdire.load_judge("mock", **{"base_url": server.url, **options})


@pytest.mark.slow
def test_a_served_judge_needs_no_torch_and_a_local_one_says_how_to_get_it(server):
    code = (
        "import sys, voirdire; sys.modules['torch'] = sys.modules['transformers'] = None\n"
        f"print(voirdire.load_judge('mock', base_url={server.url!r}).setup.revision); voirdire.load_judge('qwen')"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stdout == "mock-1\n" and "pip install '.[local]'" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize("start", MARKS)
def test_no_label_is_read_from_any_kind_of_thinking(start):
    assert get_answer_text(Completion(f"{start}Perhaps B")) == ""
    assert get_answer_text(Completion(f"{start}Perhaps B{MARKS[start]} A")) == "A"


@pytest.mark.parametrize(("reason", "cut_off"), [("MAX_TOKENS", True), ("SAFETY", True), ("stop", False)])
def test_a_gateways_own_word_for_an_unfinished_answer_counts_as_the_usual_one(server, served, reason, cut_off):
    def labels(finish):
        server.answer = lambda body: {
            "message": {"content": "B) is for a response that"},
            "finish_reason": finish,
        }
        return served().label(numbered(1))["refusal"].fillna("").tolist()

    assert labels("length") != labels("stop")
    assert labels(reason) == labels("length" if cut_off else "stop")
