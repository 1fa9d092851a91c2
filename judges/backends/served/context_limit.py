"""Detects a server that silently removes part of a prompt that exceeds its context.

Ollama keeps a fixed number of such a prompt's tokens, between half the context and all of it, and
reports that number as the prompt's length. A probe with more words than that reveals the number.
"""

import threading

from voirdire.judges.backends.base import PROBE_TEXT, Chat
from voirdire.judges.backends.served.errors import RequestError
from voirdire.judges.backends.served.negotiation import Session

# No server's context is smaller.
MIN_CONTEXT_TOKENS = 512


class ContextLimitCheck:
    """Probes the server at doubling lengths, as far as the prompts so far require."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._verified_tokens: float = MIN_CONTEXT_TOKENS
        self._truncated_length: int | None = None

    def require_whole_prompt(self, session: Session, chat: Chat, prompt_tokens: int) -> None:
        """Raises `RequestError` if `prompt_tokens`, as reported for `chat`, shows a truncation."""
        # Every word takes at least one token.
        word_count = sum(len(message["content"].split()) for message in chat)
        with self._lock:
            while self._verified_tokens < max(2 * prompt_tokens, word_count):
                self._probe(session, 2 * int(self._verified_tokens))
        if self._truncated_length is None:
            return
        if prompt_tokens == self._truncated_length or prompt_tokens < word_count:
            raise RequestError(
                f"the server read only {prompt_tokens:,} tokens of the prompt; raise its context "
                "length (for Ollama, OLLAMA_CONTEXT_LENGTH)",
                status=413,
            )

    def _probe(self, session: Session, word_count: int) -> None:
        # The count comes first, so that no cached prefix lowers the reported length.
        content = f"{word_count}{' a' * word_count}\n{PROBE_TEXT}"
        try:
            prompt_tokens = session.complete([{"role": "user", "content": content}]).prompt_tokens
        except RequestError as error:
            if not (error.is_request_specific or error.status == 429):
                raise
            prompt_tokens = None  # a server that rejects a long prompt does not truncate it
        if prompt_tokens == session.probe_reply.prompt_tokens:
            prompt_tokens = None  # the server reports a constant, which shows nothing
        if prompt_tokens is not None and prompt_tokens >= word_count:
            self._verified_tokens = word_count
        else:
            self._verified_tokens, self._truncated_length = float("inf"), prompt_tokens
