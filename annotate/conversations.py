"""Renders a prompt or response that is a serialized conversation as its turns alone.

Any other field of a conversation could identify the model, so none is shown. Text that is not a
conversation, JSON included, is returned unchanged.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, zip_longest
from typing import Any

from voirdire.annotate.literals import CLASS_KEY, parse_literal
from voirdire.data.cells import whole_characters
from voirdire.data.readers import chat
from voirdire.data.types import Json

USER, ASSISTANT, SYSTEM, TOOL = "USER", "ASSISTANT", "SYSTEM", "TOOL"
EMPTY_MESSAGE = "[no text]"

# A vendor's own name for a role would identify the vendor.
_ROLES = {
    **dict.fromkeys((*chat.USER, "prompter"), USER),
    **dict.fromkeys((*chat.ASSISTANT, "ai", "bot", "chatbot"), ASSISTANT),
    **dict.fromkeys(("chatgpt", "bard", "bing"), ASSISTANT),
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("tool", "function", "observation", "ipython"), TOOL),
}
_ROLE_KEYS = ("role", "from", "speaker", "sender", "author")
_BODY_KEYS = (*chat.CONTENT_KEYS, *chat.TOOL_CALL_KEYS)
# Keys that hold a list of messages, and those that lead to messages in an API's request or reply.
_LIST_KEYS = (*chat.COLUMNS, "turns", "history", "chat_history", "chat", "dialog", "dialogue")
_WRAPPER_KEYS = (
    *_LIST_KEYS,
    "contents",
    "choices",
    "candidates",
    "generations",
    "outputs",
    "parts",
    "message",
    "content",
    "delta",
)
# Keys that hold one turn's text, with its role.
_TURN_KEYS = {
    **dict.fromkeys(("system", "system_prompt", "system_instruction", "instructions"), SYSTEM),
    **dict.fromkeys(("user", "human", "prompt", "instruction", "input", "question", "query"), USER),
    **dict.fromkeys(("assistant", "gpt", "bot"), ASSISTANT),
    **dict.fromkeys(("response", "completion", "output", "answer"), ASSISTANT),
    **dict.fromkeys(("content", "text", "message", "generated_text", "generation"), ""),
}
# Keys that mark an object as an API's record, rather than JSON that a model wrote.
_METADATA_KEYS = frozenset(
    {"model", "model_name", "model_id", "model_version", "modelVersion", "generator", "llm"}
    | {"finish_reason", "stop_reason", "response_metadata", "additional_kwargs", "tool_calls"}
)
# The reply to a failed request, or Gemini's to a blocked one, has one of these instead of any text.
_BLOCKED_KEYS = ("error", "promptFeedback", "prompt_feedback")
# By a content part's type, the keys of which it has at least one.
_PART_KEYS = {
    **dict.fromkeys(chat.TEXT_TYPES, ("text", "refusal")),
    **dict.fromkeys(("image", "image_url", "input_image"), ("image", "image_url", "source")),
    **dict.fromkeys(("tool_use", "function_call", "function"), ("id", "call_id")),
    **dict.fromkeys(chat.HIDDEN, ("thinking", "summary", "data")),
    "tool_result": ("tool_use_id",),
}
# Import keeps tool calls in the text, for the judges, and names a part by its vendor's type.
_PLACEHOLDERS = {
    re.compile(r"(?m)^\[(tool calls: .*|tool_use|function_call|function)\](?=\r?$)"): "[tool call]",
    re.compile(r"(?m)^\[(tool_result|function_call_output)\](?=\r?$)"): "[tool result]",
    re.compile(r"(?m)^\[(image_url|input_image)\](?=\r?$)"): "[image]",
}
# Import writes the earlier turns of a chat as a transcript, with each speaker's name in upper case.
_HEADING = re.compile(r"(?:\A|\n\n|\r\n\r\n)\[([^\[\]\sa-z]+)\]\r?\n")


@dataclass(frozen=True)
class Turn:
    """One message: its `speaker` as the data names it, which may be empty, and its `text`."""

    speaker: str
    text: str


def render_prompt(prompt: str) -> str:
    """Return `prompt` as an annotator may see it."""
    return _render_text(prompt, USER)


def render_response(response: str) -> str:
    """Return `response` as an annotator may see it."""
    return _render_text(response, ASSISTANT)


def _render_text(text: str, default_role: str) -> str:
    """A lone turn of `default_role` gets no heading."""
    try:
        turns = _find_turns(_parse_text(text), default_role)
    except RecursionError:
        turns = []
    if not turns and default_role == USER:
        turns = _split_transcript(text)
    if turns:
        text = whole_characters(_format_turns(turns, default_role))
    for pattern, placeholder in _PLACEHOLDERS.items():
        text = pattern.sub(placeholder, text)
    return text


def _parse_text(text: str) -> Any:
    text = text.lstrip("\ufeff")
    # LangChain's str() of a message is its keyword arguments, with no class name around them.
    value = parse_literal(f"Message({text})" if text.startswith("content=") else text)
    is_encoded_twice = isinstance(value, str) and len(value) < len(text)
    return _parse_text(value) if is_encoded_twice else value


def _split_transcript(text: str) -> list[Turn]:
    """Return the turns of a transcript that import wrote; none if `text` is anything else."""
    preamble, *fields = _HEADING.split(text)
    turns = [Turn(speaker.lower(), body) for speaker, body in batched(fields, 2)]
    has_user = any(turn.speaker in chat.USER for turn in turns)
    return turns if has_user and len(turns) > 1 and not preamble else []


def _format_turns(turns: Sequence[Turn], default_role: str) -> str:
    """A speaker that is no known role may be a model's name, and gets a number instead."""
    roles = _ROLES | {"": default_role}
    unknown_speakers = dict.fromkeys(turn.speaker for turn in turns if turn.speaker not in roles)
    roles |= {speaker: f"SPEAKER {number}" for number, speaker in enumerate(unknown_speakers, 1)}
    if len(turns) == 1 and roles[turns[0].speaker] == default_role:
        return turns[0].text or EMPTY_MESSAGE
    return "\n\n".join(f"[{roles[turn.speaker]}]\n{turn.text or EMPTY_MESSAGE}" for turn in turns)


def _find_turns(value: Any, default_role: str) -> list[Turn]:
    """Return the turns anywhere in `value`; none if it holds no conversation."""
    value = _normalize_messages(value)
    if isinstance(value, dict):
        if _is_message(value) or _is_named_message(value):
            return [_read_message(value)]
        if _is_part(value):
            return [Turn("", chat.message_text([value]))]
        return _unwrap_object(value, default_role)
    if not isinstance(value, list):
        return []
    objects = [element for element in value if isinstance(element, dict)]
    has_message = any(_is_message(element) or _is_named_message(element) for element in objects)
    if has_message or (default_role == USER and any(map(_may_be_message, objects))):
        return _read_messages(value)
    if any(map(_is_part, objects)):
        return [Turn("", chat.message_text(value))]
    return [turn for element in value for turn in _find_turns(element, default_role)]


def _normalize_messages(value: Any) -> Any:
    """Return `value` with each message as an object with lower-case keys, and all else unchanged."""
    if isinstance(value, dict):
        return _transpose_columns(value) or _normalize_message(value)
    if not isinstance(value, list):
        return value
    return _convert_pairs(value) or list(map(_normalize_message, value))


def _normalize_message(value: Any) -> Any:
    """Decode a message that is a JSON string, or whose keys are capitalized as Go's and .NET's."""
    fields = _parse_text(value) if isinstance(value, str) else value
    if not isinstance(fields, dict):
        return value
    if _is_message(fields):
        return fields
    message = {key.lower(): field for key, field in fields.items()}
    return message if _is_message(message) else value


def _transpose_columns(columns: Json) -> list[Json]:
    """Return the messages of an object with one list per field, as Hugging Face datasets have."""
    lists = {key: values for key, values in columns.items() if isinstance(values, list)}
    if lists.keys().isdisjoint(_ROLE_KEYS):
        return []
    messages = [dict(zip(lists, row, strict=True)) for row in zip_longest(*lists.values())]
    return messages if any(map(_is_message, messages)) else []


def _convert_pairs(rows: Sequence[Any]) -> list[Json]:
    """Return the messages of a dialogue of (role, content) tuples, as LangChain accepts."""
    if not all(isinstance(row, list) and len(row) >= 2 for row in rows):
        return []
    messages = [{"role": role, "content": content} for role, content, *_ in rows]
    roles = {_ROLES.get(_get_speaker(message)) for message in messages}
    return messages if None not in roles and roles >= {USER, ASSISTANT} else []


def _unwrap_object(wrapper: Json, default_role: str) -> list[Turn]:
    """Return the turns in the fields of `wrapper`, which is not itself a message."""
    nested_turns = _find_nested_turns(wrapper, default_role)
    texts = {key: value for key, value in wrapper.items() if value and isinstance(value, str)}
    if not nested_turns and (exchange := _read_exchange(wrapper)):
        return exchange
    if not nested_turns and not _has_metadata(wrapper):
        return []
    # The other role's text is left out: beside a prompt it is a reference answer. In a request,
    # `user` is an account's id.
    shown_roles = (SYSTEM, default_role, "")
    turns = []
    for key in wrapper:
        if key in nested_turns:
            turns += nested_turns[key]
        elif key in texts and key != "user" and _TURN_KEYS.get(key) in shown_roles:
            turns.append(Turn(_TURN_KEYS[key].lower(), texts[key]))
    if not turns and any(_is_record_body(key, value) for key, value in wrapper.items()):
        return [_read_message(wrapper)]
    return turns


def _read_exchange(fields: Json) -> list[Turn]:
    """Return the turns of an object with a key for each role, any of which may be empty."""
    turns = [
        Turn(key, text or "")
        for key, text in fields.items()
        if key in _TURN_KEYS and key in _ROLES and isinstance(text, str | None)
    ]
    return turns if {_ROLES[turn.speaker] for turn in turns} >= {USER, ASSISTANT} else []


def _is_record_body(key: str, value: Any) -> bool:
    """Return whether the field `key` is the body of an API's record that has no text."""
    is_empty_body = value in (None, "", [], {}) and (key in _TURN_KEYS or key in _WRAPPER_KEYS)
    return is_empty_body or key in ("content", "response", "tool_calls", *_LIST_KEYS, *_BLOCKED_KEYS)


def _find_nested_turns(wrapper: Json, default_role: str) -> dict[str, list[Turn]]:
    """Return the turns under each key of `wrapper` that leads to messages."""
    turns_by_key = {}
    for key, value in wrapper.items():
        if key in _LIST_KEYS and isinstance(value, str):
            value = _parse_text(value)
        turns = _find_turns(value, default_role)
        is_message_list = key in _WRAPPER_KEYS and isinstance(value, list)
        if not turns and is_message_list and _has_metadata(wrapper):
            turns = _read_messages(value)
        if turns:
            turns_by_key[key] = turns
    # Beside a conversation, a message under any other key is metadata, such as a judge's reply.
    expected_keys = [key for key in turns_by_key if key in _WRAPPER_KEYS or key in _TURN_KEYS]
    return {key: turns_by_key[key] for key in expected_keys or turns_by_key}


def _has_metadata(value: Json) -> bool:
    return not _METADATA_KEYS.isdisjoint(value)


def _read_messages(messages: Sequence[Any]) -> list[Turn]:
    return [_read_message(message) for message in messages if message is not None]


def _read_message(message: Any) -> Turn:
    if not isinstance(message, dict):
        return Turn("", chat.message_text(message))
    speaker = _get_speaker(message)
    is_part = not speaker and _is_part(message)
    return Turn(speaker, chat.message_text([message] if is_part else message))


def _get_speaker(message: Json) -> str:
    """Return the role or name in `message`, in lower case; empty if it has none."""
    for key in _ROLE_KEYS:
        speaker = message.get(key)
        if isinstance(speaker, dict):
            speaker = speaker.get("role")
        if speaker and isinstance(speaker, str):
            # An enum's repr is like <Role.USER: 'user'>.
            return re.sub(r"^<.*'(\w+)'>$", r"\1", speaker.strip().lower())
    # LangChain has the role as a type, or in a class name such as HumanMessage.
    class_name = str(message.get(CLASS_KEY, "")).removesuffix("Message")
    names = (str(message.get("type")).lower(), class_name.lower())
    return next((name for name in names if name in _ROLES and "content" in message), "")


def _is_message(value: Json) -> bool:
    """Return whether `value` has a chat role, and either content or an API's metadata."""
    has_body = _has_metadata(value) or any(key in value for key in _BODY_KEYS)
    return has_body and _get_speaker(value) in _ROLES


def _may_be_message(value: Json) -> bool:
    """The weaker test for an element of a prompt: a chat role, or any speaker with text."""
    return _get_speaker(value) in _ROLES or ("role" in value and _has_speaker_and_text(value))


def _is_named_message(value: Json) -> bool:
    """Return whether `value` is a message whose speaker may be a model's name instead of a role."""
    has_only_message_keys = value.keys() in ({"from", "value"}, {"role", "content"})
    return (has_only_message_keys or _has_metadata(value)) and _has_speaker_and_text(value)


def _has_speaker_and_text(value: Json) -> bool:
    has_text = any(isinstance(value.get(key), str | list) for key in chat.CONTENT_KEYS)
    return has_text and bool(_get_speaker(value))


def _is_part(value: Json) -> bool:
    """Return whether `value` is a typed content part, or one of Gemini's attachments."""
    required_keys = _PART_KEYS.get(str(value.get("type")), ())
    gemini_keys = ("inline_data", "inlineData", "functionCall")
    return any(key in value for key in (*required_keys, *gemini_keys))
