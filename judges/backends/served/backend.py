"""Implements `Backend` with chat completion requests."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import PureWindowsPath

from voirdire.data.errors import InputError, quoted
from voirdire.data.types import Json
from voirdire.judges.backends.base import (
    PROBE_CHAT,
    BackendConfig,
    Chat,
    Completion,
    Decoding,
    ModelIdentity,
    Request,
    RequestTemplate,
    Result,
    Texts,
)
from voirdire.judges.backends.served.client import ChatClient
from voirdire.judges.backends.served.concurrency import map_concurrently
from voirdire.judges.backends.served.context_limit import ContextLimitCheck
from voirdire.judges.backends.served.errors import RequestError
from voirdire.judges.backends.served.final_message import negotiate_final_message
from voirdire.judges.backends.served.negotiation import (
    NO_THINKING,
    Session,
    has_thinking,
)
from voirdire.judges.backends.served.replies import Reply
from voirdire.judges.backends.thinking import starts_with_thinking
from voirdire.judges.backends.truncation import reduce_limit, truncate_texts

DEFAULT_CONCURRENCY, MAX_CONCURRENCY = 8, 256
DEFAULT_RETRIES = 5
# In seconds. A model under test may write thousands of tokens.
JUDGE_TIMEOUT, RESPONSE_TIMEOUT = 120, 600
# The token limits for a choice, without and with thinking before it.
CHOICE_TOKENS, THINKING_TOKENS = 32, 4096
CHOICE_FIELDS: Json = {
    "temperature": 0,
    "logprobs": True,
    "top_logprobs": 20,
    "chat_template_kwargs": NO_THINKING["chat_template_kwargs"],
}
# The share of a text that is kept each time the server finds the prompt too long.
TRUNCATION_FACTOR = 0.7
# The server's tokenizer is unknown, so this is the first character of any common control token.
CONTROL_TOKEN_START = re.compile(
    r"<(?=[|\uff5c][^\s<>]{2,}>|\w+\|>|/?(?:s|bos|eos|pad|unk|think|[a-z]+_[a-z_]+)>|</?SYS>>)"
    r"|\[(?=/?(?:INST|THINK|[A-Z]+_[A-Z_]+)\])"
)


class ServedBackend:
    def __init__(self, model: str, config: BackendConfig) -> None:
        self.config = config
        self._concurrency = _get_option(config.concurrency, DEFAULT_CONCURRENCY)
        if not 1 <= self._concurrency <= MAX_CONCURRENCY:
            raise InputError(
                f"--concurrency is {self._concurrency}. Give a number from 1 to {MAX_CONCURRENCY}."
            )
        if config.timeout is not None and not config.timeout > 0:
            raise InputError(f"--timeout is {config.timeout}. It must be over 0 seconds.")
        retries = _get_option(config.retries, DEFAULT_RETRIES)
        if retries < 0:
            raise InputError(f"--retries is {retries}. Give 0 or more.")
        self._client = ChatClient(model, str(config.base_url), retries)
        self._context_check = ContextLimitCheck()
        self._generation_sessions: dict[tuple[Decoding, bool], Session] = {}
        self._reported_model: str | None = None

    def get_identity(self) -> ModelIdentity:
        probe_reply = self._choice_session.probe_reply
        if probe_reply.model is None:
            raise self._client.explain_error(RequestError(probe_reply.completion.notice))
        return ModelIdentity(
            _hide_path(self._client.model), _hide_path(probe_reply.model), "served"
        )

    def get_known_setup(self) -> Json:
        setup: Json = {"model": _hide_path(self._client.model), "dtype": "served"}
        if self._reported_model is not None:
            sessions = self._generation_sessions.values()
            rejected = {name for session in sessions for name in session.rejected_fields}
            setup["revision"] = _hide_path(self._reported_model)
            setup["refused"] = sorted(rejected - NO_THINKING.keys())
        return setup

    def render_prompts(
        self, templates: Sequence[RequestTemplate], texts: Texts, decoding: Decoding | None
    ) -> list[str]:
        texts = _escape_control_tokens(truncate_texts(texts, self.config.max_characters))
        prompts = []
        for template in templates:
            chat = template.build_chat(texts)
            prompts.append("\n\n".join("[{role}]\n{content}".format_map(turn) for turn in chat))
        return prompts

    def score_choices(
        self, templates: Sequence[RequestTemplate], items: Iterable[Texts]
    ) -> Iterator[list[Result]]:
        session = self._choice_session

        def complete_all(texts: Texts) -> list[Completion | None]:
            completions: list[Completion | None] = []
            for template in templates:
                is_needed = template.is_needed(completions)
                completions.append(self._choose(session, template, texts) if is_needed else None)
            return completions

        return self._map(session, partial(self._fit_context, complete_all), items)

    def generate(
        self, requests: Iterable[Request], decoding: Decoding, *, best_effort: bool = False
    ) -> Iterator[list[Result]]:
        requests = iter(requests)
        if (first := next(requests, None)) is None:
            return iter(())
        session = self._get_generation_session(decoding, best_effort)
        final_fields = {}
        if first.texts and first.template.build_chat(first.texts)[-1]["role"] == "assistant":
            final_fields = negotiate_final_message(session)

        def complete(request: Request, texts: Texts) -> list[Completion | None]:
            *history, final_message = request.template.build_chat(texts)
            chat = [*history, final_message | final_fields]
            return [self._send(session, chat, seed=request.seed).completion]

        def send(index: int, request: Request) -> Result:
            return self._fit_context(partial(complete, request), index, request.texts)

        return self._map(session, send, chain([first], requests))

    @cached_property
    def _choice_session(self) -> Session:
        timeout = self.config.timeout or JUDGE_TIMEOUT
        dispensable = CHOICE_FIELDS.keys() - {"temperature"}
        session = Session(
            self._client, CHOICE_FIELDS, CHOICE_TOKENS, timeout, dispensable=dispensable
        )
        reply = session.probe_reply
        self._reported_model = self._reported_model or reply.model
        text = (reply.completion.text or "").strip()
        if has_thinking(reply) or not text or starts_with_thinking(text):
            session.max_tokens = THINKING_TOKENS
            for name in ("logprobs", "top_logprobs"):  # the first token is no choice
                session.fields.pop(name, None)
        return session

    def _get_generation_session(self, decoding: Decoding, best_effort: bool) -> Session:
        if session := self._generation_sessions.get((decoding, best_effort)):
            return session
        sampling = {"temperature": decoding.temperature, "top_p": decoding.top_p}
        # A field at 1, its default, can be dropped without changing the output's distribution.
        non_default: Json = {name: value for name, value in sampling.items() if value != 1}
        fields = non_default if best_effort else {**sampling, "seed": 0}
        session = Session(
            self._client,
            fields if decoding.thinking else fields | NO_THINKING,
            decoding.max_tokens,
            self.config.timeout or (JUDGE_TIMEOUT if best_effort else RESPONSE_TIMEOUT),
            required=() if best_effort else non_default,
            dispensable=NO_THINKING,
        )
        if not (decoding.thinking or best_effort):
            session.require_no_thinking()
        self._reported_model = self._reported_model or session.probe_reply.model
        self._generation_sessions[decoding, best_effort] = session
        return session

    def _map[Input](
        self, session: Session, send: Callable[[int, Input], Result], inputs: Iterable[Input]
    ) -> Iterator[list[Result]]:
        def is_healthy() -> bool:
            try:
                self._send(session, PROBE_CHAT)
            except RequestError:
                return False
            return True

        return map_concurrently(send, inputs, self._concurrency, is_healthy)

    def _fit_context(
        self, complete: Callable[[Texts], list[Completion | None]], index: int, texts: Texts
    ) -> Result:
        """Calls `complete` on ever shorter excerpts of `texts`, until the server accepts them."""
        max_characters = self.config.max_characters
        while True:
            excerpts = truncate_texts(texts, max_characters)
            try:
                completions = complete(_escape_control_tokens(excerpts))
            except RequestError as error:
                max_characters = reduce_limit(texts, max_characters, TRUNCATION_FACTOR)
                if max_characters is None or not error.is_context_exceeded:
                    raise
            else:
                return Result(index, completions, truncated=excerpts != texts)

    def _choose(self, session: Session, template: RequestTemplate, texts: Texts) -> Completion:
        """A model may think about an item though it did not about the probe, so it gets a retry."""
        chat, max_tokens = template.build_chat(texts), session.max_tokens
        reply = self._send(session, chat, max_tokens)
        needs_more_tokens = reply.completion.cut_off and not template.is_conclusive(
            reply.completion
        )
        if needs_more_tokens and max_tokens < THINKING_TOKENS:
            reply = self._retry_with_thinking(session, chat) or reply
        return replace(reply.completion, probabilities=reply.get_probabilities(template.choices))

    def _retry_with_thinking(self, session: Session, chat: Chat) -> Reply | None:
        """Halves the token limit until it fits the context. Returns None if none does."""
        max_tokens = THINKING_TOKENS
        while max_tokens > CHOICE_TOKENS:
            try:
                reply = self._send(session, chat, max_tokens)
            except RequestError as error:
                if not error.is_request_specific:
                    raise
                max_tokens //= 2
                continue
            if has_thinking(reply) and max_tokens == THINKING_TOKENS:
                session.max_tokens = THINKING_TOKENS  # which spares later items the first request
            return reply
        return None

    def _send(
        self, session: Session, chat: Chat, max_tokens: int | None = None, seed: int = 0
    ) -> Reply:
        """Raises `RequestError` unless the expected model read the whole of `chat`."""
        reply = session.complete(chat, max_tokens, seed)
        self._reported_model = self._reported_model or reply.model
        if reply.model not in (None, self._reported_model):
            raise RequestError(
                f"the server now answers as {quoted(reply.model)}, "
                f"not as {quoted(self._reported_model)}"
            )
        if reply.prompt_tokens is not None:
            self._context_check.require_whole_prompt(session, chat, reply.prompt_tokens)
        return reply


create_backend = ServedBackend


def _get_option(value: int | None, default: int) -> int:
    return default if value is None else value


def _escape_control_tokens(texts: Texts) -> Texts:
    return tuple(CONTROL_TOKEN_START.sub(r"\g<0> ", text) for text in texts)


def _hide_path(name: str) -> str:
    """A server may name its model by a path, which a report must not disclose."""
    if not re.match(r"[/~.]|[A-Za-z]:[/\\]", name):
        return name
    return f"{PureWindowsPath(name).name}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
