"""Parses the body of a chat completion response."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from voirdire.data.cells import whole_characters
from voirdire.data.readers.chat import HIDDEN, content_text
from voirdire.data.types import Json
from voirdire.judges.backends.base import Completion
from voirdire.judges.backends.served.errors import RequestError

# Prefixes of `finish_reason`, in lower case. Some gateways pass on their provider's own values.
CUT_OFF_REASONS = ("length", "model_length", "max_tokens")
FILTERED_REASONS = (
    "content_filter",
    "refusal",
    "safety",
    "prohibited_content",
    "guardrail_intervened",
    "sensitive",
)
ABORTED_REASONS = ("error", "abort", "aborted", "insufficient_system_resource")


@dataclass(frozen=True)
class Reply:
    """A completion and its metadata.

    Attributes:
        model: the name that the server reported, or None if it answered with an error status.
        prompt_tokens: the reported length of the prompt.
        reasoning_tokens: the reported length of the thinking, which the server may not return.
        choice: the response's first `choices` entry.
    """

    completion: Completion
    model: str | None = None
    prompt_tokens: int | None = None
    reasoning_tokens: int = 0
    choice: Json = field(default_factory=dict)

    def get_probabilities(self, choices: Sequence[str]) -> tuple[float, ...] | None:
        """Returns those of `choices` at the first token, if it is one. An unlisted one gets 0."""
        masses = dict.fromkeys(choices, 0.0)
        try:
            tokens = self.choice["logprobs"]["content"]
            first = next(entry for entry in tokens if entry["token"].strip())
            for alternative in first["top_logprobs"]:
                if (token := alternative["token"].strip()) in masses:
                    masses[token] += math.exp(alternative["logprob"])
        except (StopIteration, LookupError, TypeError, AttributeError, OverflowError):
            return None
        total = sum(masses.values())
        if first["token"].strip() not in masses or len(first["top_logprobs"]) < 2:
            return None
        if not 0 < total < math.inf:
            return None
        return tuple(mass / total for mass in masses.values())


def parse_reply(body: Json, requested_model: str) -> Reply:
    """Parses `body`. A malformed one raises `LookupError`, `TypeError` or `AttributeError`."""
    choice = body["choices"][0]
    finish_reason = str(choice.get("finish_reason") or "")
    if finish_reason in ABORTED_REASONS:
        raise RequestError("the server aborted its answer")
    # A filter may leave no message at all.
    message = (choice.get("message") or {}) if finish_reason else choice["message"]
    text = _get_text(message.get("content"))
    refusal = _get_text(message.get("refusal"))
    if not (text or refusal or finish_reason):
        raise RequestError("the server's answer was empty, with no reason given")
    completion = Completion(
        text,
        thinking=_get_thinking(message),
        refusal=refusal,
        notice="" if text else f"[no answer: {finish_reason}]",
        cut_off=finish_reason.lower().startswith(CUT_OFF_REASONS),
        filtered=finish_reason.lower().startswith(FILTERED_REASONS),
    )
    usage = body.get("usage") or {}
    output_details = usage.get("completion_tokens_details") or usage
    return Reply(
        completion,
        model=str(body.get("model") or requested_model),
        prompt_tokens=usage.get("prompt_tokens") or None,
        reasoning_tokens=output_details.get("reasoning_tokens") or 0,
        choice=choice,
    )


def _get_text(content: object) -> str:
    return whole_characters(content_text(content))


def _get_thinking(message: Json) -> str:
    thinking = message.get("reasoning_content") or message.get("reasoning")
    if not thinking and isinstance(message.get("content"), list):
        thinking = []
        for part in message["content"]:
            if isinstance(part, dict) and part.get("type") in HIDDEN:
                thinking.append(part.get("thinking") or part.get("text"))
    return _get_text(thinking or "").strip()
