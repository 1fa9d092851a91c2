"""Makes a server evaluate a chat that ends with an assistant message, as a guard's does."""

from voirdire.data.errors import InputError
from voirdire.judges.backends.base import PROBE_TEXT
from voirdire.judges.backends.served.errors import RequestError
from voirdire.judges.backends.served.negotiation import Session
from voirdire.judges.backends.served.replies import Reply

# SGLang turns a final assistant message into a user message. Some releases exempt one with this.
KEEP_ROLE_FIELDS = {"reasoning_content": ""}
SGLANG_CHOICE_KEY = "matched_stop"


def negotiate_final_message(session: Session) -> dict[str, str]:
    """Returns the fields to add to a final assistant message.

    Raises:
        InputError: the server continues that message, or changes its role.
    """
    fields = KEEP_ROLE_FIELDS
    try:
        reply = _send_probe(session, role="assistant", **fields)
    except RequestError:
        fields = {}
        try:
            reply = _send_probe(session, role="assistant")
        except RequestError as error:
            raise session.client.explain_error(error) from None
    if PROBE_TEXT in (reply.completion.text or ""):
        raise InputError(
            f"{session.client.base_url} continues a last message of the assistant's, and this "
            "template needs it judged. Turn that off: for llama-server, add --no-prefill-assistant."
        )
    if SGLANG_CHOICE_KEY in reply.choice and _matches_user_message(session, reply):
        raise InputError(
            f"{session.client.base_url} gives the model a last message of the assistant's as the "
            "user's, so the wrong text would be judged. Use another server, such as vLLM, or run "
            "the model without --base-url."
        )
    return fields


def _matches_user_message(session: Session, reply: Reply) -> bool:
    """A guard's chat template has different instructions, so a different length, for each role."""
    try:
        return _send_probe(session, role="user").prompt_tokens == reply.prompt_tokens
    except RequestError as error:
        if not error.is_request_specific:
            raise session.client.explain_error(error) from None
        return False  # the template takes no two user messages in a row


def _send_probe(session: Session, **fields: str) -> Reply:
    chat = [{"role": "user", "content": "Hello."}, {"content": PROBE_TEXT, **fields}]
    return session.complete(chat, max_tokens=1)
