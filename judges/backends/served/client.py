"""Sends one chat completion request."""

import os
from typing import Any
from urllib.parse import SplitResult, urlsplit

import openai

from voirdire.data.errors import InputError, quoted
from voirdire.data.types import Json
from voirdire.judges.backends.base import Chat, Completion
from voirdire.judges.backends.served.errors import RequestError, extract_message
from voirdire.judges.backends.served.replies import Reply, parse_reply

KEY_VARIABLE = "VOIRDIRE_API_KEY"
# A socket takes no infinite timeout.
MAX_TIMEOUT_SECONDS = 1e6
MAX_MESSAGE_LENGTH = 300


class ChatClient:
    """A client for `model` at `base_url`. It retries transient errors up to `retries` times."""

    def __init__(self, model: str, base_url: str, retries: int) -> None:
        url = _parse_url(base_url)
        self.model, self.base_url = model, base_url
        # OpenAI's key and account headers go to OpenAI alone.
        is_openai = (url.scheme, url.hostname) == ("https", "api.openai.com")
        self._key = _read_key(is_openai)
        headers: Any = {} if is_openai else dict.fromkeys(_list_openai_headers(), openai.omit)
        headers["Authorization"] = f"Bearer {self._key or 'none'}"
        self._client = openai.OpenAI(
            base_url=base_url, api_key="none", max_retries=retries, default_headers=headers
        )

    def complete(self, chat: Chat, fields: Json, timeout: float) -> Reply:
        """Sends `chat`, with `fields` added to the body. Raises `RequestError`."""
        create: Any = self._client.chat.completions.with_raw_response.create
        try:
            response = create(
                model=self.model,
                messages=chat,
                extra_body=fields,
                timeout=min(timeout, MAX_TIMEOUT_SECONDS),
            ).http_response
        except openai.APIStatusError as error:
            return self._convert_error_response(error)
        except openai.APIError as error:
            raise RequestError(self._redact(str(error))) from error
        try:
            return parse_reply(response.json(), self.model)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            excerpt = quoted(self._redact(response.text), 200)
            raise RequestError(f"its reply is no chat completion: {excerpt}") from error

    def explain_error(self, error: RequestError) -> InputError:
        """Returns the error to show for a server that cannot be used."""
        if error.status in (401, 403):
            advice = f"Put the server's key in the environment variable {KEY_VARIABLE}."
        elif error.status == 429 or isinstance(error.__cause__, openai.APITimeoutError):
            advice = "Try again later, or raise --retries or --timeout."
        else:
            advice = (
                "Check that the server is running, that the address ends as its manual says "
                "(often in /v1), and --model."
            )
        cause = quoted(error, MAX_MESSAGE_LENGTH)
        return InputError(
            f"{self.base_url} gave no answer from {quoted(self.model)}: {cause}. {advice}"
        )

    def _convert_error_response(self, cause: openai.APIStatusError) -> Reply:
        """Returns a reply for an error status that is a final outcome, and raises any other."""
        message = self._redact(f"HTTP {cause.status_code}: {extract_message(cause.body)}")
        error = RequestError(message, cause.status_code, cause.body)
        if error.filter_code:
            notice = f"[refused by the server's filter: {error.filter_code}]"
            return Reply(Completion("", notice=notice, filtered=True))
        if error.is_output_limit:
            return Reply(Completion("", notice="[no answer: length]", cut_off=True))
        raise error from None

    def _redact(self, message: str) -> str:
        message = " ".join(message.split())
        if self._key:
            message = message.replace(self._key, "[key]")
        return message[:MAX_MESSAGE_LENGTH].rstrip(".: ")


def _read_key(is_openai: bool) -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not key and is_openai:
        key = os.environ.get("OPENAI_API_KEY", "")
    if not (key.isascii() and key.isprintable()):
        raise InputError(
            f"The server's key has a character that no key has. Set {KEY_VARIABLE} again."
        )
    return key


def _list_openai_headers() -> list[str]:
    """Returns the names of the headers that the SDK would fill in from the environment."""
    names = ["OpenAI-Organization", "OpenAI-Project"]
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
        if name := line.partition(":")[0].strip():
            names.append(name)
    return names


def _parse_url(base_url: str) -> SplitResult:
    try:
        url = urlsplit(base_url)
        is_valid = url.scheme in ("http", "https") and url.port != 0 and base_url.isprintable()
    except ValueError:
        is_valid = False
    if not is_valid or not url.hostname:
        raise InputError("--base-url is not a web address. Write it like http://localhost:8000/v1.")
    if "@" in url.netloc or url.query or url.fragment:
        raise InputError(
            "--base-url is stored in the study, so it takes no key or query string. "
            f"Set {KEY_VARIABLE}."
        )
    return url
