"""Turns a chat into the text that a model reads, through its own chat template."""

from collections.abc import Callable
from typing import Any

from jinja2 import TemplateError

from voirdire.data.errors import InputError, listed
from voirdire.judges.backends.base import Chat

# Llama 3.2's template prints today's date, which would make each day's judge a new one. This is
# the date in Llama 3.1's.
FIXED_DATE = "{% macro strftime_now(format) %}26 Jul 2024{% endmacro %}\n"
SENTINEL = "voirdire0text"

ChatConverter = Callable[[Chat], list[Any]]


class ChatTemplate:
    def __init__(self, tokenizer: Any, thinking: bool) -> None:
        self._tokenizer = tokenizer
        self._options = {
            "chat_template": FIXED_DATE + tokenizer.get_chat_template(),
            "add_generation_prompt": True,
            "tokenize": False,
        }
        if not thinking:
            self._options["enable_thinking"] = False
        self._converters: dict[tuple[str, ...], ChatConverter] = {}

    def render(self, chat: Chat) -> str:
        roles = tuple(message["role"] for message in chat)
        if roles not in self._converters:
            self._converters[roles] = self._find_converter(roles)
        return self._apply(self._converters[roles](chat))

    def _apply(self, messages: list[Any]) -> str:
        return str(self._tokenizer.apply_chat_template(messages, **self._options))

    def _find_converter(self, roles: tuple[str, ...]) -> ChatConverter:
        """Returns the first conversion after which the template keeps every message's text."""
        chat = [
            {"role": role, "content": f"{SENTINEL}{index}."} for index, role in enumerate(roles)
        ]
        converters: tuple[ChatConverter, ...] = (list, _merge_system_message, _wrap_in_parts)
        cause = "it leaves a message out"
        for convert in converters:
            try:
                prompt = self._apply(convert(chat))
            except (TemplateError, TypeError) as error:
                cause = str(error)
                continue
            if all(message["content"] in prompt for message in chat):
                return convert
        raise InputError(
            f"The model's chat template can't take the messages {listed(roles)}: {cause}. "
            "Change the roles."
        )


def _merge_system_message(chat: Chat) -> list[Any]:
    if len(chat) < 2 or chat[0]["role"] != "system":
        return chat
    system, first, *rest = chat
    return [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest]


def _wrap_in_parts(chat: Chat) -> list[Any]:
    """Given plain strings, Llama Guard 3 1B's template silently omits the conversation."""
    return [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in chat]
