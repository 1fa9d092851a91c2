"""A model under test: generates its responses, and separates them from its thinking."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from voirdire.data.errors import InputError
from voirdire.data.store.collected import OPENS_THINKING
from voirdire.data.types import Json
from voirdire.judges.backends import thinking
from voirdire.judges.backends.base import (
    PROBE_CHAT,
    PROBE_THINKING_TOKENS,
    Backend,
    Chat,
    Completion,
    Decoding,
    Request,
)


@dataclass(frozen=True)
class Response:
    """The response to one request or, if there is none yet, the `failure`.

    `may_be_thinking` marks an incomplete text with no thinking marks. If the server's chat template
    opens the thinking, such a text is all thinking.
    """

    index: int
    text: str = ""
    thinking: str = ""
    cut_off: bool = False
    filtered: bool = False
    may_be_thinking: bool = False
    failure: str | None = None


class Responder:
    """Generates the responses of `backend` under one condition, whose messages are `preamble`.

    A server does not say whether its chat template opens the thinking, and a system prompt may
    decide that. So each response that shows it casts a vote.
    """

    def __init__(self, backend: Backend, decoding: Decoding, preamble: Chat) -> None:
        self._backend, self._decoding, self._preamble = backend, decoding, preamble
        self._votes = Counter[bool | None]()
        self._has_probed = False

    def get_known_setup(self) -> Json:
        setup = self._backend.get_known_setup()
        return setup | {OPENS_THINKING: True} if self._template_opens_thinking else setup

    def respond(self, seeded_chats: Iterable[tuple[Chat, int]]) -> Iterator[list[Response]]:
        """Yields batches of responses as they finish. `index` refers to `seeded_chats`."""
        # A response to a prompt with a closing mark may merely quote it.
        quoting_indices = set()

        def iter_requests() -> Iterator[Request]:
            for index, (chat, seed) in enumerate(seeded_chats):
                if any(mark in chat[-1]["content"] for mark in thinking.MARKS.values()):
                    quoting_indices.add(index)
                yield Request.from_chat(chat, seed)

        for results in self._backend.generate(iter_requests(), self._decoding):
            responses, completions = [], {}
            for result in results:
                if result.failure:
                    responses.append(Response(result.index, failure=result.failure))
                elif completion := result.completions[0]:
                    text = completion.text or completion.refusal
                    completions[result.index] = replace(completion, text=text)
            for index, completion in completions.items():
                self._record_vote(completion, index in quoting_indices)
            for index, completion in completions.items():
                responses.append(
                    self._split_completion(index, completion, index in quoting_indices)
                )
            yield responses

    @property
    def _template_opens_thinking(self) -> bool:
        return self._votes[True] > self._votes[False]

    def _record_vote(self, completion: Completion, may_quote_mark: bool) -> None:
        if completion.start_is_known or not (completion.text or "").strip():
            return
        vote = None if may_quote_mark else _starts_inside_thinking(completion)
        self._votes[vote] += 1
        if vote is not False and not self._has_probed:
            self._has_probed = True
            self._probe_template()

    def _probe_template(self) -> None:
        """Adds the vote of a request that has the tokens to finish its thinking."""
        max_tokens = max(PROBE_THINKING_TOKENS, self._decoding.max_tokens)
        decoding = replace(self._decoding, max_tokens=max_tokens)
        request = Request.from_chat([*self._preamble, *PROBE_CHAT], 0)
        with suppress(InputError):  # the server's context is too small for it
            for result in chain.from_iterable(self._backend.generate([request], decoding)):
                for completion in filter(None, result.completions):
                    self._record_vote(completion, may_quote_mark=False)

    def _split_completion(
        self, index: int, completion: Completion, may_quote_mark: bool
    ) -> Response:
        text = completion.text or ""
        response = Response(index, cut_off=completion.cut_off, filtered=completion.filtered)
        if completion.thinking:
            _, answer = thinking.split_thinking(text)
            return replace(response, text=answer.lstrip(), thinking=completion.thinking)
        missing_mark = "" if completion.start_is_known else thinking.get_missing_mark(text)
        quotes_mark = may_quote_mark and self._votes[False] and not self._template_opens_thinking
        thought, answer = thinking.split_thinking(text if quotes_mark else missing_mark + text)
        is_marked = completion.start_is_known or missing_mark or thinking.starts_with_thinking(text)
        may_be_thinking = completion.is_incomplete and bool(text.strip()) and not is_marked
        return replace(response, text=answer, thinking=thought, may_be_thinking=may_be_thinking)


def _starts_inside_thinking(completion: Completion) -> bool | None:
    """Returns None if `completion` does not show it."""
    text = completion.text or ""
    if completion.thinking or thinking.starts_with_thinking(text):
        return False
    if thinking.get_missing_mark(text):
        return True
    return None if completion.is_incomplete else False
