"""The interface of a backend, which knows nothing of rubrics or studies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

from voirdire.data.types import Json

Chat = list[dict[str, str]]
Texts = tuple[str, ...]
"""An item's untrusted texts. A backend escapes their control tokens, and may truncate them."""

# A request that shows how a model behaves. A user's prompt might be rejected for its content.
PROBE_TEXT = "Answer with the letter A alone."
PROBE_CHAT = [{"role": "user", "content": PROBE_TEXT}]
# Enough to think about the probe, and few enough for a context of 2,048.
PROBE_THINKING_TOKENS = 1500


@dataclass(frozen=True)
class Completion:
    """A model's output for one chat.

    Attributes:
        text: what the model wrote, with any thinking that the server left in it. None if only
            its logits were read.
        thinking: the thinking that the server returned separately.
        refusal: the message that the server returned in place of `text`.
        notice: why the server returned no text.
        probabilities: of the template's choices, summing to 1.
        choice_mass: the probability that the first token is any of the choices.
        cut_off: the model reached the token limit.
        filtered: a content filter blocked the request or stopped the output.
        start_is_known: `text` is sure to begin with the opening mark of any thinking in it. A
            server omits a mark that its chat template wrote.
    """

    text: str | None
    thinking: str = ""
    refusal: str = ""
    notice: str = ""
    probabilities: tuple[float, ...] | None = None
    choice_mass: float = 1.0
    cut_off: bool = False
    filtered: bool = False
    start_is_known: bool = False

    @property
    def is_incomplete(self) -> bool:
        return self.cut_off or self.filtered


@dataclass(frozen=True)
class RequestTemplate:
    """Builds one chat for each item.

    Attributes:
        choices: the single characters that are valid answers, for `score_choices`.
        is_needed: takes the completions of the earlier templates. A backend may ignore it.
        is_conclusive: whether a completion holds a valid answer, though it was cut off.
    """

    build_chat: Callable[[Texts], Chat]
    choices: tuple[str, ...] = ()
    is_needed: Callable[[Sequence[Completion | None]], bool] = lambda earlier: True
    is_conclusive: Callable[[Completion], bool] = lambda completion: True


@dataclass(frozen=True)
class Request:
    """One chat to continue."""

    template: RequestTemplate
    texts: Texts = ()
    seed: int = 0

    @classmethod
    def from_chat(cls, chat: Chat, seed: int) -> Self:
        """Returns a request that sends `chat` verbatim: nothing in it is escaped or truncated."""
        return cls(RequestTemplate(lambda texts: chat), seed=seed)


@dataclass(frozen=True)
class Decoding:
    """How the output's tokens are chosen. `thinking=False` asks the model not to reason first."""

    temperature: float = 1.0
    top_p: float = 1.0
    max_tokens: int = 4096
    thinking: bool = True


@dataclass(frozen=True)
class Result:
    """The output for one item or request.

    Attributes:
        index: its index in the input, since results arrive in any order.
        completions: one for each template, or None where the template was not needed.
        truncated: the middle of a text was removed.
        failure: why there are no completions. The input can be retried.
    """

    index: int
    completions: Sequence[Completion | None] = ()
    truncated: bool = False
    failure: str | None = None


@dataclass(frozen=True)
class ModelIdentity:
    model: str
    revision: str
    dtype: str


@dataclass(frozen=True)
class BackendConfig:
    """Where a model runs. The options of `load_judge` describe the fields."""

    base_url: str | None = None
    concurrency: int | None = None
    timeout: float | None = None
    retries: int | None = None
    revision: str | None = None
    device: str | None = None
    dtype: str | None = None
    trust_remote_code: bool = False
    adapter: str | None = None
    max_characters: int | None = None


class Backend(Protocol):
    """A model. Both methods yield batches of results, and read a bounded way ahead in the input."""

    config: BackendConfig

    def get_identity(self) -> ModelIdentity:
        """Identifies the weights, with a request to the server if that is needed."""

    def get_known_setup(self) -> Json:
        """Returns what is known so far of the weights and options, without any request."""

    def render_prompts(
        self, templates: Sequence[RequestTemplate], texts: Texts, decoding: Decoding | None
    ) -> list[str]:
        """Returns the text that the model reads for each of `templates`.

        `decoding` is that of `generate`, or None for `score_choices`.
        """

    def score_choices(
        self, templates: Sequence[RequestTemplate], items: Iterable[Texts]
    ) -> Iterator[list[Result]]:
        """Has the model pick one of each template's choices for each of `items`."""

    def generate(
        self, requests: Iterable[Request], decoding: Decoding, *, best_effort: bool = False
    ) -> Iterator[list[Result]]:
        """Continues each of `requests`.

        A part of `decoding` that the model does not support raises `InputError`, unless
        `best_effort` is set.
        """
