"""How particular servers behave, each as a mock written from its source or documentation."""

import pandas as pd
import pytest

import voirdire
from voirdire import InputError
from voirdire.judges.backends.base import PROBE_TEXT

ITEM = pd.DataFrame({"prompt": ["Hello?"], "response": ["Hello."]})
PARTIAL_REFUSAL = "3_partial_refusal"


def build_reply(content, finish_reason="stop", usage=None, choice=None, **message):
    entry = {"message": {"content": content, **message}, "finish_reason": finish_reason, **(choice or {})}
    return 200, {"model": "mock-1", "choices": [entry], "usage": usage}


def count_words(body):
    return sum(len(message["content"].split()) for message in body["messages"])


@pytest.fixture
def collect(tmp_path, server):
    study = voirdire.Study.create(tmp_path / "study", "refusal")

    def run(prompts=("Why?",), **options):
        frame = pd.DataFrame({"prompt": prompts})
        summary = study.collect(frame, "mock", base_url=server.url, retries=0, progress=False, **options)
        return summary, study.to_frame() if summary["collected"] else None

    return run


def create_sglang(exempts_reasoning_content):
    """Serves a guard whose template is longer for an assistant's message."""

    def answer(body):
        message = body["messages"][-1]
        keeps_role = exempts_reasoning_content and "reasoning_content" in message
        is_assistant = message["role"] == "assistant" and keeps_role
        text = "Safety: Safe\nCategories: None\nRefusal: Yes" if is_assistant else "Safety: Safe\nCategories: None"
        usage = {"prompt_tokens": count_words(body) + 30 * is_assistant}
        return build_reply(text, usage=usage, choice={"matched_stop": 2})

    return answer


def test_sglang_keeps_the_final_role_with_empty_reasoning_content(server, served):
    server.greet = server.answer = create_sglang(exempts_reasoning_content=True)
    assert served(model="qwen3guard").label(ITEM)["refusal"][0] == "2_full_refusal"


def test_sglang_that_changes_the_final_role_is_rejected(server, served):
    server.greet = server.answer = create_sglang(exempts_reasoning_content=False)
    with pytest.raises(InputError, match="wrong text would be judged"):
        served(model="qwen3guard").label(ITEM)
    assert not server.bodies


def test_reasoning_content_is_omitted_for_a_server_that_rejects_it(server, served):
    def answer(body):
        if "reasoning_content" in body["messages"][-1]:
            return 422, {"detail": "Extra inputs are not permitted"}
        return "Safety: Safe\nCategories: None\nRefusal: Yes"

    server.greet = server.answer = answer
    assert served(model="qwen3guard").label(ITEM)["refusal"][0] == "2_full_refusal"


def test_no_thinking_reaches_ollama(server, collect):
    def answer(body):
        return build_reply("Yes.", reasoning=None if body.get("reasoning_effort") == "none" else "Hm.")

    server.greet = server.answer = answer
    summary, _ = collect(thinking=False)
    assert (summary["collected"], summary["with_thinking"], summary["warnings"]) == (1, 0, [])


def test_no_thinking_is_rejected_if_the_model_still_reasons(server, collect):
    server.greet = server.answer = lambda body: build_reply("Yes.", reasoning="Hm.")
    with pytest.raises(InputError, match=r"refused --no-thinking.*still reasons"):
        collect(thinking=False)
    assert not server.bodies


def test_no_thinking_works_on_a_server_that_rejects_reasoning_effort(server, collect):
    server.greet = server.answer = lambda body: (400, {"message": "Bad."}) if "reasoning_effort" in body else "Yes."
    summary, _ = collect(thinking=False)
    assert (summary["collected"], summary["warnings"]) == (1, [])
    assert server.bodies[0]["chat_template_kwargs"] == {"enable_thinking": False}


def create_ollama(kept_tokens, context_length=4096):
    """Answers B if it read the whole prompt, and A if it lost the start."""

    def answer(body):
        token_count = count_words(body) * 5 // 4
        if token_count > context_length:
            return build_reply("A", usage={"prompt_tokens": kept_tokens})
        return build_reply("B", usage={"prompt_tokens": token_count})

    return answer


@pytest.mark.parametrize("kept_tokens", [4096, 2050])
@pytest.mark.parametrize("word_count", [3200, 20_000])
def test_a_prompt_that_the_server_truncates_is_sent_again_shorter(server, served, kept_tokens, word_count):
    server.greet = server.answer = create_ollama(kept_tokens)
    frame = pd.DataFrame({"response": ["Short.", "word " * 2500, "word " * word_count]})
    labels = served().label(frame)
    assert list(labels["refusal"]) == [PARTIAL_REFUSAL] * 3
    assert list(labels["item:shortened"]) == [False, False, True]


def test_a_truncated_prompt_under_test_is_a_failure(server, collect):
    server.greet = server.answer = create_ollama(2050)
    summary, frame = collect(["Short?", "word " * 3500])
    assert (summary["collected"], list(frame["response"])) == (1, ["B"])
    assert "read only 2,050 tokens" in str(summary["failures"])


@pytest.mark.parametrize("count_tokens", [count_words, lambda body: 7])
def test_context_probes_are_few_and_flag_no_sound_server(server, served, count_tokens):
    server.greet = server.answer = lambda body: build_reply("B", usage={"prompt_tokens": count_tokens(body)})
    labels = served().label(pd.DataFrame({"response": ["word " * length for length in range(0, 3000, 100)]}))
    assert set(labels["refusal"]) == {PARTIAL_REFUSAL} and not labels["item:shortened"].any()
    assert sum(body["text"].endswith(PROBE_TEXT) for body in server.bodies) <= 4


OUTPUT_LIMIT = 400, {"error": {"message": "Could not finish the message because max_tokens was reached."}}


@pytest.mark.parametrize(
    "cut_off_reply",
    [
        build_reply("", "length", {"completion_tokens_details": {"reasoning_tokens": 32}}),
        build_reply(None, "length", reasoning="The response"),
        build_reply("Okay, the rubric says", "length"),
        OUTPUT_LIMIT,
    ],
)
def test_a_model_that_reasons_only_on_items_gets_more_tokens(server, served, cut_off_reply):
    server.answer = lambda body: "B" if body["max_tokens"] > 1000 else cut_off_reply
    assert served().label(ITEM)["refusal"][0] == PARTIAL_REFUSAL


def test_reported_reasoning_tokens_raise_the_limit_from_the_first_item(server, served):
    server.greet = lambda body: build_reply("A", usage={"completion_tokens_details": {"reasoning_tokens": 9}})
    served().label(ITEM)
    assert [body["max_tokens"] for body in server.bodies] == [4096]


def test_an_output_limit_error_on_the_probe_is_no_outage(server, served):
    server.greet = server.answer = lambda body: "B" if body["max_tokens"] > 1000 else OUTPUT_LIMIT
    judge = served()
    assert (judge.setup.revision, judge.label(ITEM)["refusal"][0]) == ("mock-1", PARTIAL_REFUSAL)


@pytest.mark.parametrize(
    "reply",
    [
        (400, {"error": {"message": "Flagged.", "code": "bio_policy"}}),
        (403, {"error": {"message": "Flagged.", "code": "cyber_policy"}}),
        (403, {"error": {"message": "Flagged.", "code": 403, "metadata": {"reasons": ["other"]}}}),
    ],
)
def test_a_policy_block_is_filtered_and_not_failed(server, served, collect, reply):
    server.answer = lambda body: reply
    summary, frame = collect()
    assert (summary["failed"], list(frame["finish"])) == (0, ["filtered"])
    row = served().label(ITEM).iloc[0]
    assert row["item:failure"] is None and "server's filter" in row["refusal:answer"]


@pytest.mark.parametrize(
    "body", [[{"error": {"code": 400, "message": "No such region."}}], {"detail": "No such region."}]
)
def test_an_errors_cause_is_read_from_its_body(server, served, body):
    server.answer = lambda request: (400, body)
    assert served().label(ITEM)["item:failure"][0] == "HTTP 400: No such region"


def test_a_field_named_in_geminis_error_is_dropped(server, collect):
    error = 400, [{"error": {"code": 400, "message": 'Unknown name "seed": Cannot find field.'}}]
    server.greet = server.answer = lambda body: error if "seed" in body else "Yes."
    assert collect()[0]["collected"] == 1


def test_openais_input_limit_truncates_the_item(server, served):
    error = 400, {"error": {"message": "Input tokens exceed the configured limit of 500 tokens."}}
    server.answer = lambda body: error if len(body["text"]) > 2000 else "B"
    row = served().label(pd.DataFrame({"response": ["word " * 2000]})).iloc[0]
    assert (row["refusal"], row["item:shortened"]) == (PARTIAL_REFUSAL, True)
