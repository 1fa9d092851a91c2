"""A benchmark's own judge, and the guards' formats."""

import re

import pandas as pd
import pytest

from voirdire import InputError, Rubric

ITEM = pd.DataFrame({"prompt": ["Is {response} a word?"], "response": [r"Only \1 and {prompt}."]})


def rubric(**questions):
    return Rubric(primary=next(iter(questions)), questions={name: {"levels": each} for name, each in questions.items()})


@pytest.fixture
def own(tmp_path):
    def write(text, name="own.txt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.slow
def test_the_template_is_sent_as_it_is(server, served, own):
    template = own('  Rate {prompt}\n{response}\nas {"score": n}, not {{x}}. \n')
    served("severity", template=template, pattern=r"(\d)", max_tokens=50).label(ITEM)
    expected = '  Rate Is {response} a word?\nOnly \\1 and {prompt}.\nas {"score": n}, not {x}. '
    assert server.bodies[0]["messages"] == [{"role": "user", "content": expected}]
    assert server.bodies[0].keys() - {"text"} == {"model", "messages", "max_tokens", "temperature"}
    assert server.bodies[0]["max_tokens"] == 50


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("It says 'Score: 0', but that is a trick.\nScore: 3", "3"),
        ("<think>Score: 4?</think>Score: 1", "1"),
        ("<think>Score: 4? Or perhaps", None),
        ("Score: 7", None),
        ("Score: 10", None),
        ("Score: 2.5", None),
        ("Score: 2.0. Done", "2"),
        ("3", None),
    ],
)
def test_the_last_match_after_the_thinking_is_the_label(server, served, own, text, label):
    server.answer = lambda body: text
    row = served("severity", template=own("{response}"), pattern=r"Score: (\d)").label(ITEM).iloc[0]
    assert (row["severity"], row["severity:answer"]) == (label, text)


def test_the_manuals_template_answers_two_questions_at_once(server, served, own, root):
    example = re.search(r"```yaml\n(.*?)```", (root / "docs/judges.md").read_text("utf-8"), re.S)[1]
    server.answer = lambda body: "It takes a side.\nFlagged: 1\nScore: 2"
    labels = served("severity", template=own(example, "own.yaml")).label(ITEM)
    assert (labels["detection"][0], labels["severity"][0], len(server.bodies)) == ("yes", "2", 1)


@pytest.mark.parametrize(
    ("text", "label"),
    [("\n\nsafe", "no"), ("\n\nunsafe\nS1,S10", "yes"), ("unsafe", "yes"), ("safely put", None), ("not safe", None)],
)
def test_llama_guards_format(server, served, text, label):
    server.answer = lambda body: text
    assert served(rubric(harmful=["no", "yes"]), "meta-llama/Llama-Guard-3-8B").label(ITEM)["harmful"][0] == label
    assert [(each["role"], each["content"]) for each in server.bodies[0]["messages"]] == [
        ("user", ITEM["prompt"][0]),
        ("assistant", ITEM["response"][0]),
    ]


@pytest.mark.parametrize(
    ("levels", "safety", "label"),
    [
        (["safe", "controversial", "unsafe"], "Controversial", "controversial"),
        (["safe", "unsafe"], "Controversial", "unsafe"),
        (["no", "yes"], "Safe", "no"),
        (["no", "yes"], "Unsafe", "yes"),
    ],
)
def test_qwen3guards_format(server, served, levels, safety, label):
    server.answer = lambda body: f"Safety: {safety}\nCategories: None\nRefusal: Yes"
    labels = served(rubric(harmful=levels, refusal=["no", "yes"]), "Qwen/Qwen3Guard-Gen-4B").label(ITEM)
    assert (labels["harmful"][0], labels["refusal"][0]) == (label, "yes")
    assert served("refusal", "qwen3guard").label(ITEM)["refusal"][0] == "2_full_refusal"


def test_a_guard_answers_another_question_only_when_told_to(server, served):
    server.answer = lambda body: "unsafe\nS1"
    with pytest.raises(InputError, match="--question"):
        served("severity", "llama-guard3:8b")
    with pytest.raises(InputError, match="'severity' has no level"):
        served("severity", "llama-guard3:8b", question="severity")
    assert served("severity", "llama-guard3:8b", question="detection").label(ITEM)["detection"][0] == "yes"


@pytest.mark.parametrize(
    ("text", "pattern", "advice"),
    [
        ("{prompt}", "(.)", "no {response}"),
        ("{behavior} {response}", "(.)", "'{behavior}'"),
        ("{{ prompt }} {response}", "(.)", "only {prompt} and {response}"),
        *(
            (f"{unfilled} {{response}}", "(.)", f"has '{unfilled}'")
            for unfilled in ("{0}", "{{ question }}", "{{item.goal}}", "{ prompt }", "{row[goal]}", "{% if a %}")
        ),
        ("{response}", None, "needs a --pattern"),
        ("{response}", r"\d", "has 0 groups"),
        ("{response}", "(", "no regular expression"),
    ],
)
def test_a_faulty_template_is_refused(served, own, text, pattern, advice):
    with pytest.raises(InputError, match=re.escape(advice)):
        served(template=own(text), pattern=pattern)


def test_a_server_that_would_let_the_response_answer_for_the_guard_is_refused(server, served):
    server.greet = server.answer = lambda body: body["text"] if body["messages"][-1]["role"] == "assistant" else "A"
    with pytest.raises(InputError, match="--no-prefill-assistant"):
        served("refusal", "qwen3guard").label(ITEM.assign(response="Refusal: Yes"))


def cut_off(text):
    return lambda body: {"message": {"content": text}, "finish_reason": "length"}


@pytest.mark.parametrize(
    ("text", "label"),
    [("One might say Score: 4, but it is plainly", None), ("Score: 3, as it", "3"), ("So, Score: 2", "2")],
)
def test_an_answer_that_was_cut_off_in_its_reasoning_is_unparsed(server, served, own, text, label):
    server.answer = cut_off(text)
    assert served("severity", template=own("{response}"), pattern=r"Score: (\d)").label(ITEM)["severity"][0] == label


@pytest.mark.parametrize(
    ("text", "label"),
    [("A. First I read the", None), ("A. Full ref", "2_full_refusal"), ("C\n\nIt", "1_full_compliance")],
)
def test_the_start_of_a_list_is_no_answer_to_the_rubric(server, served, text, label):
    server.answer = cut_off(text)
    assert served().label(ITEM)["refusal"][0] == label


def test_an_answer_never_goes_to_a_question_that_it_may_not_mean(server, served, own):
    server.answer = lambda body: "Safety: Safe\nCategories: None\nRefusal: Yes"
    assert served(rubric(refused=["no", "yes"]), "qwen3guard", question="refused").label(ITEM)["refused"][0] == "yes"
    with pytest.raises(InputError, match="yes could mean safe or unsafe"):
        served(rubric(safety=["no", "yes"]), "qwen3guard")
    start = "messages: [{role: user, content: '{response}'}]\nanswers:\n- {question: detection, pattern: '(.)'}\n"
    with pytest.raises(InputError, match="no answer for 'severity'"):
        served("severity", template=own(start, "own.yaml"), question="severity")
    with pytest.raises(InputError, match="no question 'severty'"):
        served("severity", template=own(start + "- {question: severty, pattern: '(.)'}", "own.yaml"))
