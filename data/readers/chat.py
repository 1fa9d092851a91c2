"""Chat messages as a prompt and a response."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

from voirdire.data.cells import cell_text, header_key, whole_characters
from voirdire.data.columns import Column
from voirdire.data.errors import quoted
from voirdire.data.shelved import BATCH_ROWS
from voirdire.data.table import Table
from voirdire.data.types import Json

COLUMNS = ("messages", "conversations", "conversation")
# The second and third are ShareGPT's and Gemini's names.
ASSISTANT = ("assistant", "gpt", "model")
USER = ("user", "human")
HIDDEN = ("reasoning", "thinking", "redacted_thinking")
# Where a message keeps its text, in order of preference.
CONTENT_KEYS = ("content", "value", "parts", "refusal", "text", "message", "utterance", "body")
TOOL_CALL_KEYS = ("tool_calls", "function_call", "functionCall")
TEXT_TYPES = ("text", "input_text", "output_text", "refusal", "message")
# The placeholder for each key that holds something other than text.
ATTACHMENT_KEYS = {
    **dict.fromkeys(("image", "images", "image_url"), "image"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData", "asset_pointer"), "file"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool result"),
    "toolUse": "tool call",
    "audio": "audio",
}


def content_text(content: Any) -> str:
    """A part that is not text shows as its kind, such as [image]. A model's hidden reasoning is left out."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(content_text, content)))
    if not isinstance(content, dict):
        return cell_text(content)
    if content.get("type") in HIDDEN:
        return ""
    if "text" in content or "refusal" in content:
        return cell_text(content.get("text") or content.get("refusal"))
    return f"[{content['type']}]" if "type" in content else cell_text(content)


def message_text(message: Any) -> str:
    """Return the content of `message` and its tool calls, without its other fields."""
    if not isinstance(message, dict):
        return _part_text(message)
    content = next((message[key] for key in CONTENT_KEYS if message.get(key)), "")
    calls = next((message[key] for key in TOOL_CALL_KEYS if message.get(key)), None)
    calls_text = f"[tool calls: {json.dumps(calls, ensure_ascii=False, default=str)}]" if calls else ""
    return "\n".join(filter(None, [_part_text(content), *_list_attachments(message), calls_text]))


def _part_text(part: Any) -> str:
    """Return the text of a message's content, or of one `part` of it."""
    if isinstance(part, list):
        return "\n".join(filter(None, map(_part_text, part)))
    if not isinstance(part, dict):
        return cell_text(part)
    part_type = part.get("type")
    if part_type in HIDDEN or part.get("thought") is True:
        return ""
    if part_type and part_type not in TEXT_TYPES and not part.get("text"):
        return f"[{part_type}]"
    is_structured_output = part.keys().isdisjoint([*CONTENT_KEYS, *TOOL_CALL_KEYS, *ATTACHMENT_KEYS])
    return cell_text(part) if is_structured_output else message_text(part)


def _list_attachments(message: Json) -> list[str]:
    """Return a placeholder for each kind of attachment that `message` has."""
    kinds = dict.fromkeys(kind for key, kind in ATTACHMENT_KEYS.items() if message.get(key))
    return [f"[{kind}]" for kind in kinds]


def _role(message: Any) -> str:
    return cell_text(message.get("role", message.get("from"))).lower() if isinstance(message, dict) else ""


def transcript(messages: Any) -> str:
    """A lone message of the user's as it is, and several each after its role."""
    if not isinstance(messages, list):
        return content_text(messages)
    if len(messages) == 1 and _role(messages[0]) in ("", *USER):
        return message_text(messages[0])
    return "\n\n".join(f"[{_role(message).upper()}]\n{message_text(message)}" for message in messages)


def _conversation(cell: str) -> list[Any] | None:
    try:
        messages = json.loads(cell.strip() or "[]")
    except ValueError, RecursionError:
        return None
    if not isinstance(messages, list):
        return None
    messages = [message for message in messages if message is not None]
    return messages if all(map(_role, messages)) else None


def _turns(messages: list[Any]) -> tuple[str, str]:
    """The prompt and the response."""
    if messages and _role(messages[-1]) in ASSISTANT:
        return whole_characters(transcript(messages[:-1])), whole_characters(message_text(messages[-1]))
    return whole_characters(transcript(messages)), ""


def with_texts(table: Table, expected: Sequence[str]) -> Table:
    """For a table of conversations: the assistant's last message is the response, and all before it the prompt."""
    asked = set(map(header_key, expected))
    column = next((found for name in COLUMNS if name not in asked and (found := table.find(name))), None)
    if column is None or (table.find("prompt") and table.find("response")):
        return table
    columns = {name: Column(table.shelf) for name in ("prompt", "response")}
    unread: list[int] = []
    any_chat = False
    for batch in batched(enumerate(map(_conversation, table.frame[column])), BATCH_ROWS):
        unread += [at for at, messages in batch if messages is None]
        any_chat = any_chat or any(messages for _, messages in batch)
        turns = zip(*(_turns(messages or []) for _, messages in batch), strict=True)
        for each, cells in zip(columns.values(), turns, strict=True):
            each.extend(cells)
    if not any_chat:
        return table
    texts = {name: each.cells() for name, each in columns.items()}
    if not any(texts["response"]):
        del texts["response"]
    if not (made := [name for name in texts if not table.find(name)]):
        return table
    for name in made:
        table = table.with_column(name, texts[name])
    table = table.noting(f"Took the {' and the '.join(made)} from the chat in {quoted(column)}.")
    if unread:
        first = table.frame[column].iloc[unread[0]]
        return table.noting(
            f"Cells of {quoted(column)} that are not a list of messages, and so give no text: {len(unread):,}. "
            f"The first is {quoted(first)}, in row {table.frame.index[unread[0]]}. The column is kept."
        )
    return replace(table, frame=table.frame.drop(columns=column))
