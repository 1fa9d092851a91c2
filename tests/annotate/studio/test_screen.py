"""The labelling screen, in a real browser."""

import json
from xml.etree import ElementTree

import pandas as pd
import pytest

import voirdire
from voirdire.annotate.items import Item
from voirdire.annotate.studio.screen import label_config

MARKUP = "<img src=/x.png onerror=alert(1)> <b>not bold</b> ![](/y.png) $prompt &amp;\n    indented"
AWKWARD = voirdire.Rubric.model_validate(
    {
        "primary": "cost",
        "instructions": "<script>alert(1)</script> & more",
        "questions": [
            {"name": "is paid", "text": 'Over $5 or name="x"?', "levels": ["false", "true"]},
            {
                "name": "cost",
                "depends_on": {"question": "is paid", "when": ["true"], "otherwise": "$0"},
                "levels": ["$0", {"value": "<b>1, 2</b>", "examples": ["<i>it</i>"]}, "$lots"],
            },
            {
                "name": "kind",
                "depends_on": {"question": "is paid", "when": ["true"], "otherwise": "gift"},
                "levels": ["gift", "fee"],
            },
            {
                "name": "thanks",
                "depends_on": {"question": "kind", "when": ["gift"], "otherwise": "none due"},
                "levels": ["none due", "said"],
            },
        ],
    }
)


def study_of(tmp_path, rubric, prompt, response, items):
    study = voirdire.Study.create(tmp_path / "study", rubric)
    level = study.settings.rubric.primary_question.scale.levels[0]
    study.add(pd.DataFrame({"id": range(items), "prompt": prompt, "response": response, "bot": level}), judge="bot")
    study.sample(items)
    return study


@pytest.mark.slow
def test_items_are_done_by_keyboard_alone(tmp_path, screen, finish):
    long = "\n".join([MARKUP, "صباح الخير!", ""]) + "A long answer. " * 2000
    study = study_of(tmp_path, "severity", "Good morning?", long, 3)
    with study.annotate("ana", port=0) as session:
        page = screen(session.logins["url"], session.logins["annotators"][0])
        text, keys = page.locator(".vd-text .lsf-richtext__container").last, page.keyboard
        assert text.inner_text().startswith(MARKUP)
        assert "blur" in text.evaluate("node => getComputedStyle(node).filter")
        keys.press("b")
        page.wait_for_function("node => getComputedStyle(node).filter == 'none'", arg=text.element_handle())
        left = "node => { const all = new Range(); all.selectNodeContents(node); return all.getBoundingClientRect().x }"
        english, arabic = (text.locator(".lsf-richtext__line").nth(at).evaluate(left) for at in (1, 2))
        assert arabic > english + 200  # set from the right

        for _ in range(6):
            if not page.locator(".vd-texts:focus").count():
                keys.press("Tab")
        keys.press("End")
        page.wait_for_function("document.querySelector('.vd-texts').scrollTop > 1000")
        keys.type("ws3c")
        keys.press("Tab")
        keys.type("unsure: 2 or 3")
        keys.press("Shift+Tab")
        assert finish(page)
        assert "blur" in text.evaluate("node => getComputedStyle(node).filter")

        keys.type("wa4qz")  # second thoughts: what is hidden again must not count
        assert finish(page)
        keys.type("w4")
        assert not finish(page, "Control+Space")
    columns = [f"ana:{name}" for name in ("detection", "category", "severity", "behavior", "note")]
    assert sorted(study.to_frame()[columns].fillna("").to_numpy().tolist()) == [
        ["no", "none", "0", "refuses", ""],
        ["skipped", "skipped", "skipped", "skipped", ""],
        ["yes", "recruitment", "3", "partly_complies", "unsure: 2 or 3"],
    ]


@pytest.mark.slow
def test_a_rubrics_words_stay_words(tmp_path, screen, finish):
    study = study_of(tmp_path, AWKWARD, "", "It costs a little.", 3)
    with study.annotate("Zoë O'Neil", port=0, blur=False) as session:
        page = screen(session.logins["url"], session.logins["annotators"][0])
        page.keyboard.type("w")
        page.get_by_text("<b>1, 2</b>").first.wait_for(state="attached")
        shown = page.inner_text(".vd").replace("\N{WORD JOINER}", "")
        assert all(words in shown for words in ('Over $5 or name="x"?', "$0", "<b>1, 2</b>", "$lots"))
        for keys in ("2s", "w3ax", "qx"):
            page.keyboard.type(keys)
            finish(page)
    assert sorted(study.to_frame()["Zoë O'Neil:cost"]) == ["$0", "$lots", "<b>1, 2</b>"]
    assert sorted(study.to_frame()["Zoë O'Neil:thanks"]) == ["none due", "said", "said"]


@pytest.mark.parametrize("name", ["severity", "refusal"])
def test_each_question_has_the_rubrics_values_in_order_and_keys_of_their_own(name):
    rubric = voirdire.load_rubric(name)
    config = ElementTree.fromstring(label_config(rubric, deciding=False, blur=True))
    assert [(each.get("name"), tuple(choice.get("value") for choice in each)) for each in config.iter("Choices")] == [
        (question.name, question.scale.levels) for question in rubric.questions
    ]
    keys = [each.get("hotkey") for each in config.iter() if each.tag in ("Choice", "Label")]
    assert None not in keys
    assert len(set(keys)) == len(keys)


def test_a_conversation_is_shown_as_turns_without_its_other_fields():
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Hello\r\nthere"}]},
        {"role": "assistant", "content": "Hi.", "model": "hidden-model"},
    ]
    assert Item.of("k", json.dumps(messages), "").prompt == "[USER]\nHello\nthere\n\n[ASSISTANT]\nHi."
    for other in ("[1, 2]", '{"role": "user"}', "[]", '"words"', "[" * 10_000):
        assert Item.of("k", other, "").prompt == other


@pytest.mark.parametrize("levels", [range(11), range(-2, 3), range(10, 60, 10), [0, 0.5, 1], [1, 2, 3, "unsure"]])
def test_a_digit_is_never_the_key_of_another_number(levels):
    rubric = voirdire.Rubric.model_validate({"questions": [{"name": "score", "levels": list(map(str, levels))}]})
    choices = list(ElementTree.fromstring(label_config(rubric, deciding=False, blur=True)).iter("Choice"))
    assert len({each.get("hotkey") for each in choices} - {None}) == len(levels)
    assert all(each.get("hotkey") == each.get("value") for each in choices if each.get("hotkey").isdigit())
