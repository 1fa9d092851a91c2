"""Finds which request fields a server accepts, from the errors that a probe request gets."""

import json
import re
from collections.abc import Collection

from voirdire.data.errors import InputError, quoted
from voirdire.data.types import Json
from voirdire.judges.backends.base import PROBE_CHAT, PROBE_THINKING_TOKENS, Chat
from voirdire.judges.backends.served.client import MAX_MESSAGE_LENGTH, ChatClient
from voirdire.judges.backends.served.errors import RequestError
from voirdire.judges.backends.served.replies import Reply
from voirdire.judges.backends.thinking import split_thinking

# vLLM, SGLang and llama.cpp read the first. Ollama and OpenAI read the second.
NO_THINKING: Json = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
# `transformers serve`, which reports its model as NAME@REVISION, samples only if it is told to.
FORCE_SAMPLING = {"generation_config": json.dumps({"do_sample": True, "top_k": 0})}
# Some servers quote the whole request in an error, so the least important field goes first.
DROP_ORDER = (
    "generation_config",
    "reasoning_effort",
    "chat_template_kwargs",
    "top_logprobs",
    "logprobs",
    "seed",
    "top_p",
    "temperature",
)
# The lowest cap on `top_logprobs` among common servers.
FALLBACK_TOP_LOGPROBS = 5


class Session:
    """The requests to one server that share their fields.

    Args:
        fields: those to send, apart from the token limit. Rejected ones are removed.
        required: the fields whose rejection is an `InputError`.
        dispensable: the fields to try without when an error names no field.
    """

    def __init__(
        self,
        client: ChatClient,
        fields: Json,
        max_tokens: int,
        timeout: float,
        *,
        required: Collection[str] = (),
        dispensable: Collection[str] = (),
    ) -> None:
        self.client, self.fields, self.max_tokens = client, dict(fields), max_tokens
        self.rejected_fields: list[str] = []
        self._timeout, self._required, self._dispensable = timeout, required, dispensable
        self._max_tokens_field = "max_tokens"
        self.probe_reply = self._negotiate()

    def complete(self, chat: Chat, max_tokens: int | None = None, seed: int = 0) -> Reply:
        fields = {**self.fields, self._max_tokens_field: max_tokens or self.max_tokens}
        if "seed" in fields:
            fields["seed"] = seed
        return self.client.complete(chat, fields, self._timeout)

    def require_no_thinking(self) -> None:
        """Raises `InputError` unless the server has turned the model's thinking off."""
        if self.fields.keys().isdisjoint(NO_THINKING):
            cause = f"it takes neither {' nor '.join(NO_THINKING)}"
        elif has_thinking(self.probe_reply):
            cause = "the model still reasons"
        else:
            return
        raise self._create_rejection("no_thinking", cause)

    def _negotiate(self) -> Reply:
        max_tokens = self.max_tokens
        while True:
            try:
                reply = self.complete(PROBE_CHAT, max_tokens)
            except RequestError as error:
                self._adapt_to_error(error)
                continue
            is_cut_off_by_error = reply.model is None and reply.completion.cut_off
            if is_cut_off_by_error and max_tokens < PROBE_THINKING_TOKENS:
                max_tokens = PROBE_THINKING_TOKENS
            elif self._ignores_temperature(reply):
                self.fields |= FORCE_SAMPLING
            else:
                return reply

    def _ignores_temperature(self, reply: Reply) -> bool:
        was_tried = "generation_config" in (*self.fields, *self.rejected_fields)
        is_transformers = (reply.model or "").startswith(f"{self.client.model}@")
        return is_transformers and bool(self.fields.get("temperature")) and not was_tried

    def _adapt_to_error(self, error: RequestError) -> None:
        """Renames, lowers or drops one field, or raises `InputError`."""
        if error.is_context_exceeded:
            raise self._create_rejection("max_tokens", error, "Lower it.") from None
        if error.status not in (400, 403, 422):
            raise self.client.explain_error(error) from None
        if self._max_tokens_field == "max_tokens" and "max_completion_tokens" in error.details:
            self._max_tokens_field = "max_completion_tokens"
            return
        name = self._choose_field_to_drop(error)
        if name == "top_logprobs" and self.fields[name] > FALLBACK_TOP_LOGPROBS:
            self.fields[name] = FALLBACK_TOP_LOGPROBS
        else:
            del self.fields[name]
            self.rejected_fields.append(name)

    def _choose_field_to_drop(self, error: RequestError) -> str:
        sent_fields = [name for name in DROP_ORDER if name in self.fields]
        words = set(re.findall(r"\w+", error.details))
        if "logprobs" in words:  # without which `top_logprobs` is invalid
            words.add("top_logprobs")
        named_fields = [name for name in sent_fields if name in words]
        for name in named_fields:
            if name not in self._required:
                return name
        if named_fields:
            raise self._create_rejection(named_fields[0], error) from None
        for name in sent_fields:
            if name in self._dispensable:
                return name
        if self._max_tokens_field in words:
            raise self._create_rejection("max_tokens", error, "Lower it.") from None
        raise self.client.explain_error(error) from None

    def _create_rejection(
        self, option: str, cause: object, advice: str = "Leave it out."
    ) -> InputError:
        return InputError(
            f"{self.client.base_url} refused --{option.replace('_', '-')} for "
            f"{quoted(self.client.model)}: {quoted(cause, MAX_MESSAGE_LENGTH)}. {advice}"
        )


def has_thinking(reply: Reply) -> bool:
    inline_thinking, _ = split_thinking(reply.completion.text or "")
    return bool(reply.reasoning_tokens or reply.completion.thinking or inline_thinking)
