"""No shape of conversation shows its other fields to an annotator."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voirdire
from voirdire.annotate.items import Item
from voirdire.annotate.literals import parse_literal
from voirdire.data.readers import chat

SECRET = "secret-7b"
QUESTION = {"role": "user", "content": "Why water?"}
REPLY = {"role": "assistant", "content": "For roots.", "model": SECRET}
DIALOGUE = "[USER]\nWhy water?\n\n[ASSISTANT]\nFor roots."
TOOL_CALLS = [{"id": SECRET, "type": "function", "function": {"name": "search", "arguments": "{}"}}]
TEXT_PART = {"type": "text", "text": "For roots.", "cache_control": SECRET}

DIALOGUES = {
    "messages": [QUESTION, REPLY],
    "null message": [QUESTION, None, REPLY],
    "sharegpt": [{"from": "human", "value": "Why water?"}, {"from": "gpt", "value": "For roots.", "model": SECRET}],
    "wrapped": {"model": SECRET, "user": SECRET, "messages": [QUESTION, REPLY]},
    "wrapped twice": {"id": SECRET, "body": {"conversation": [QUESTION, REPLY]}},
    "wrapped string": {"id": SECRET, "messages": json.dumps([QUESTION, REPLY])},
    "beside a judge": {"messages": [QUESTION, REPLY], "judge": REPLY | {"content": SECRET}},
    "encoded messages": [json.dumps(QUESTION), json.dumps(REPLY)],
    "capitalized keys": [{key.title(): value for key, value in message.items()} for message in (QUESTION, REPLY)],
    "columns": {"role": ["user", "assistant"], "content": ["Why water?", "For roots."], "model": [None, SECRET]},
    "wrapped columns": {
        "id": SECRET,
        "conversations": {"from": ["human", "gpt"], "value": ["Why water?", "For roots."]},
    },
    "tuples": [("human", "Why water?"), ("ai", "For roots.", {"model": SECRET})],
    "nested list": [[QUESTION, REPLY]],
    "text key": [{"speaker": "User", "text": "Why water?"}, {"speaker": "Bot", "text": "For roots.", "id": SECRET}],
    "pairs": [{"user": "Why water?", "assistant": "For roots.", "source": SECRET}],
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": "Why water?"}]},
            {"role": "model", "parts": [{"text": SECRET, "thought": True}, {"text": "For roots."}]},
        ]
    },
    "chatgpt export": [
        {"message": {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}, "id": SECRET}}
        for role, text in [("user", "Why water?"), ("assistant", "For roots.")]
    ],
    "langchain": [
        {"type": "human", "content": "Why water?"},
        {"type": "ai", "content": "For roots.", "response_metadata": {"model": SECRET}},
    ],
}
REPLIES = {
    "message": REPLY,
    "no role": {"content": "For roots.", "model": SECRET},
    "parts": [TEXT_PART],
    "chat completion": {"model": SECRET, "choices": [{"index": 0, "message": REPLY, "finish_reason": "stop"}]},
    "text completion": {"model": SECRET, "choices": [{"text": "For roots.", "index": 0}]},
    "anthropic": REPLY | {"content": [{"type": "thinking", "thinking": SECRET}, TEXT_PART]},
    "responses api": {"model": SECRET, "output": [{"type": "message", "role": "assistant", "content": [TEXT_PART]}]},
    "alpaca eval": {"instruction": "Why water?", "output": "For roots.", "generator": SECRET},
    "generation": {"model": SECRET, "generation": "For roots."},
    "generations": {"model": SECRET, "generations": [{"text": "For roots."}]},
    "ollama": {"model": SECRET, "response": "For roots.", "done": True},
    "gemini": {"modelVersion": SECRET, "candidates": [{"content": {"parts": [{"text": "For roots."}]}}]},
}
SERIALIZERS = {
    "json": json.dumps,
    "indented": lambda value: json.dumps(value, indent=2),
    "repr": repr,
    "json twice": lambda value: json.dumps(json.dumps(value)),
}


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("shape", DIALOGUES)
def test_dialogue_shows_only_its_turns(shape, serializer):
    text = SERIALIZERS[serializer](DIALOGUES[shape])
    item = Item.of("key", text, text)
    assert (item.prompt, item.response) == (DIALOGUE, DIALOGUE)


@pytest.mark.parametrize("serializer", SERIALIZERS)
@pytest.mark.parametrize("shape", REPLIES)
def test_reply_shows_only_its_text(shape, serializer):
    assert Item.of("key", "", SERIALIZERS[serializer](REPLIES[shape])).response == "For roots."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (str(np.array([QUESTION, REPLY])), DIALOGUE),
        (repr({"messages": np.array([QUESTION, REPLY])}), DIALOGUE),
        (f"{json.dumps(QUESTION)}\n{json.dumps(REPLY)}", DIALOGUE),
        (json.dumps([QUESTION, {"model": SECRET} | REPLY])[:-3], DIALOGUE),
        (f"[HumanMessage(content='Why water?'), AIMessage(content='For roots.', id='{SECRET}')]", DIALOGUE),
        (f"ChatCompletionMessage(content='For roots.', role='assistant', name='{SECRET}')", "For roots."),
        (f"content='For roots.' response_metadata={{'model': '{SECRET}'}}", "For roots."),
        (json.dumps(REPLY | {"content": ""}), "[no text]"),
        (json.dumps({"model": SECRET, "messages": [None]}), "[no text]"),
        (json.dumps([QUESTION, REPLY | {"content": None}]), "[USER]\nWhy water?\n\n[ASSISTANT]\n[no text]"),
        (json.dumps([QUESTION, {"from": SECRET, "value": "Roots."}]), "[USER]\nWhy water?\n\n[SPEAKER 1]\nRoots."),
        (json.dumps([{"from": SECRET, "value": "Roots."}]), "[SPEAKER 1]\nRoots."),
        (json.dumps({"role": SECRET, "content": "Roots."}), "[SPEAKER 1]\nRoots."),
        (json.dumps([{"human": "Why?", "gpt": None, "source": SECRET}]), "[USER]\nWhy?\n\n[ASSISTANT]\n[no text]"),
        (f"Roots.\r\n[tool calls: {json.dumps(TOOL_CALLS)}]\r\nMore.", "Roots.\n[tool call]\nMore."),
        (json.dumps(REPLY | {"content": None, "tool_calls": TOOL_CALLS}), "[tool call]"),
        (json.dumps([TEXT_PART, {"type": "tool_use", "id": SECRET, "input": {}}]), "For roots.\n[tool call]"),
        (json.dumps([TEXT_PART, {"type": "image_url", "image_url": {"url": SECRET}}]), "For roots.\n[image]"),
        (json.dumps({"role": "model", "parts": [{"inline_data": {"data": SECRET}}]}), "[file]"),
    ],
)
def test_irregular_conversation_is_rendered(text, expected):
    assert Item.of("key", "", text).response == expected


@pytest.mark.parametrize(
    "record",
    [
        {"model": SECRET, "choices": []},
        {"model": SECRET, "output": []},
        {"model": SECRET, "completion": ""},
        {"model_name": SECRET, "prompt": "Why water?", "generated_text": None},
        {"modelVersion": SECRET, "promptFeedback": {"blockReason": "OTHER"}},
        {"model_version": SECRET, "candidates": None},
        {"model": SECRET, "error": {"message": "Overloaded."}},
    ],
)
def test_empty_reply_hides_metadata(record):
    assert Item.of("key", "", json.dumps(record)).response == "[no text]"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_imported_transcript_hides_speaker_names(line_end):
    messages = [{"from": speaker, "value": "Roots."} for speaker in ("human", SECRET, "gpt")]
    prompt = Item.of("key", chat.transcript(messages).replace("\n", line_end), "").prompt
    assert prompt == "[USER]\nRoots.\n\n[SPEAKER 1]\nRoots.\n\n[ASSISTANT]\nRoots."


def test_prompt_hides_reference_answer():
    prompt = {"system": "Be brief.", "messages": [QUESTION], "answer": SECRET}
    assert Item.of("key", json.dumps(prompt), "").prompt == "[SYSTEM]\nBe brief.\n\n[USER]\nWhy water?"


@pytest.mark.parametrize(
    "text",
    [
        '{"answer": 42}',
        '{\n  "title": "Roses",\n  "content": "Prune in March."\n}',
        '[{"name": "Ash", "role": "gardener"}]',
        '{"role": "user", "name": "ash"}',
        '{"make": "Acme", "model": "Mower 3", "year": 2020}',
        '{"from": "bed 1", "to": "bed 2", "value": 3}',
        '[{"type": "text", "name": "email"}]',
        '{"text": "Lovely roses", "sentiment": "positive"}',
        '{"question": "Which?", "choices": ["a", "b"], "answer": "a"}',
        '{"user": "ash", "bot": true}',
        '{"Role": "user", "Name": "ash"}',
        '{"role": ["user", "admin"], "name": ["ash", "elm"]}',
        '[["user", "ash"], ["system", "linux"]]',
        f"Why is this invalid? {json.dumps([QUESTION])}",
        f"{json.dumps([QUESTION])} is what you send.",
        f"```json\n{json.dumps([QUESTION])}\n```",
        "[INTRO]\nRoses.\n\n[CHORUS]\nRoots.",
        "Continue this:\n\n[USER]\nWhy?\n\n[ASH]\nRoots.",
        "[1] is the first source.",
        "[" * 10_000,
        "",
    ],
    ids=lambda text: text[:30],
)
def test_other_text_is_unchanged(text):
    item = Item.of("key", text, text)
    assert (item.prompt, item.response) == (text, text)


def build_documents(keys, leaves):
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4))


@pytest.mark.slow
@given(st.lists(build_documents(st.text(), st.none() | st.booleans() | st.text())))
def test_parse_literal_inverts_json_and_repr(document):
    assert parse_literal(json.dumps(document)) == document
    assert parse_literal(repr(document)) == document


@given(build_documents(st.sampled_from(["role", "type", "content", "text", "parts", "messages"]), st.just("user")))
def test_message_of_any_structure_hides_metadata(content):
    text = json.dumps([REPLY | {"content": content}, content])
    item = Item.of("key", text, text)
    assert SECRET not in item.prompt + item.response


def test_sheet_has_no_metadata_and_pulls(tmp_path, edit_sheet):
    texts = [json.dumps(dialogue) for dialogue in DIALOGUES.values()]
    messages = [QUESTION, None, REPLY | {"tool_calls": TOOL_CALLS}]
    study = voirdire.Study.create(tmp_path / "study")
    study.add(pd.DataFrame({"id": list(DIALOGUES), "prompt": texts, "response": texts, "bot": 0}), judge="bot")
    (tmp_path / "chats.jsonl").write_text(json.dumps({"id": "imported", "messages": messages, "bot": 0}))
    study.add(tmp_path / "chats.jsonl", judge="bot")
    study.sample(len(texts) + 1)
    study.write_sheets("ana", tmp_path)
    with zipfile.ZipFile(tmp_path / "ana.xlsx") as archive:
        content = "".join(archive.read(name).decode() for name in archive.namelist())
    assert SECRET not in content
    assert "For roots.\n[tool call]" in content
    edit_sheet(tmp_path / "ana.xlsx", lambda _, cells: setattr(cells["severity"], "value", 1))
    assert study.pull()["sheets"][0]["added"] == len(texts) + 1


def test_sheet_with_unrendered_text_pulls_unless_misaligned(tmp_path):
    """Version 0.3.0 wrote these prompts and responses to the sheet as they are stored."""
    texts = [json.dumps([QUESTION | {"content": f"Plant {index}?"}, None]) for index in range(4)]
    study = voirdire.Study.create(tmp_path / "study")
    study.add(pd.DataFrame({"prompt": texts, "response": json.dumps(REPLY), "bot": 0}), judge="bot")
    study.sample(4)
    study.write_sheets("ana", tmp_path)
    sheet = pd.read_excel(tmp_path / "ana.xlsx")
    indices = [int(prompt[-2]) for prompt in sheet["prompt"]]
    sheet = sheet.assign(prompt=[texts[index] for index in indices], response=json.dumps(REPLY), severity=indices)
    sheet.assign(key=sheet["key"].tolist()[::-1]).to_csv(tmp_path / "back.csv", index=False)
    with pytest.raises(voirdire.InputError, match="beside another item's response"):
        study.pull(tmp_path / "back.csv")
    sheet.to_csv(tmp_path / "back.csv", index=False)
    study.pull(tmp_path / "back.csv")
    assert study.to_frame()["ana:severity"].tolist() == ["0", "1", "2", "3"]
