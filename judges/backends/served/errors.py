"""Classifies a failed request, across the error formats of OpenAI-compatible servers."""

import json
import re
from typing import Any

CONTEXT_EXCEEDED = re.compile(
    r"context[ _](length|size|window)|maximum (model|prompt) length|prompt is too long"
    r"|input tokens? (count .*)?exceed",
    re.IGNORECASE,
)
# OpenAI's 400 for a reasoning model that spent the whole token limit on thinking.
OUTPUT_LIMIT_MESSAGE = "could not finish the message"
FILTER_CODES = (
    "content_filter",
    "content_policy_violation",
    "invalid_prompt",
    "bio_policy",
    "cyber_policy",
)


class RequestError(Exception):
    """A request gave no completion of the expected model.

    Args:
        message: the cause, without the API key.
        status: the HTTP status of an error response.
        body: that response's `error` object or, if it has none, its whole body.
    """

    def __init__(self, message: str, status: int | None = None, body: object = None) -> None:
        super().__init__(message)
        self.status, self.body = status, body

    @property
    def details(self) -> str:
        """All that the server said, in lower case."""
        return f"{self} {json.dumps(self.body)}".lower()

    @property
    def is_context_exceeded(self) -> bool:
        if self.status in (400, 422, 500):
            return bool(CONTEXT_EXCEEDED.search(self.details))
        return self.status == 413

    @property
    def is_output_limit(self) -> bool:
        return self.status == 400 and OUTPUT_LIMIT_MESSAGE in self.details

    @property
    def is_request_specific(self) -> bool:
        """Whether the cause is in this request, so that others may succeed."""
        return self.status in (400, 413, 422) or self.is_context_exceeded

    @property
    def filter_code(self) -> str | None:
        """The code of the content filter that blocked the request, if one did."""
        if self.status not in (400, 403) or not isinstance(self.body, dict):
            return None
        if self.body.get("code") in FILTER_CODES:
            return str(self.body["code"])
        metadata = self.body.get("metadata")  # OpenRouter's; its `code` is the HTTP status
        if not isinstance(metadata, dict):
            return None
        if metadata.get("error_type") in FILTER_CODES:
            return str(metadata["error_type"])
        return "moderation" if metadata.keys() & {"reasons", "flagged_input"} else None


def extract_message(body: Any) -> str:
    """Returns the message in an error's `body`. Gemini wraps it in a list, FastAPI in `detail`."""
    if isinstance(body, list):
        return " ".join(map(extract_message, body))
    if isinstance(body, dict):
        for key in ("message", "error", "detail"):
            if body.get(key):
                return extract_message(body[key])
    return str(body or "")
