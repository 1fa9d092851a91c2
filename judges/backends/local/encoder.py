"""Tokenises a judge's prompts, within the model's context and with no injected control token."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from voirdire.data.errors import InputError, listed
from voirdire.judges.backends.base import Decoding, RequestTemplate, Texts
from voirdire.judges.backends.local.chat_template import ChatTemplate
from voirdire.judges.backends.local.packing import Ids, get_prefix_length
from voirdire.judges.backends.thinking import get_trailing_mark
from voirdire.judges.backends.truncation import reduce_limit, truncate_texts

# Texts that begin in different ways, since their first characters can merge with those before.
SAMPLE_TEXTS = ("a", "B", " c", "\n\nd", "")
# A longer text cannot fit the context, so it is truncated before it is tokenised.
MAX_CHARACTERS_PER_TOKEN = 32
# Aims a truncation slightly short, so that one attempt is usually enough.
TRUNCATION_MARGIN = 0.98


class EncodingError(Exception):
    """An item has no valid prompt."""


@dataclass(frozen=True)
class EncodedItem:
    """An item's prompts and their token ids, one for each template."""

    prompts: list[str]
    sequences: list[Ids]
    truncated: bool = False


def tokenize(tokenizer: Any, text: str | list[str], **options: bool) -> Any:
    return tokenizer(
        text, add_special_tokens=False, verbose=False, return_attention_mask=False, **options
    )


class PromptEncoder:
    """Encodes items for one list of `templates`.

    Args:
        decoding: that of the generation, or None if only the next token's logits are read.
        text_count: the number of texts in an item.
        context_length: the most tokens that the model takes.
        max_characters: the user's limit on each text.

    Attributes:
        prefix: the tokens that every prompt begins with.
        sample_sequences: each template's prompt for a trivial item.
        choice_ids: for each template, the token of each of its choices.
        opening_ids: the control tokens, other than the one that ends an answer.
    """

    def __init__(
        self,
        tokenizer: Any,
        templates: Sequence[RequestTemplate],
        decoding: Decoding | None,
        text_count: int,
        context_length: int,
        max_characters: int | None,
    ) -> None:
        self._tokenizer, self._templates = tokenizer, templates
        # Qwen3 thinks first unless it is told not to, and its first token is then no choice.
        self._chat_template = ChatTemplate(tokenizer, bool(decoding and decoding.thinking))
        output_tokens = decoding.max_tokens if decoding else 0
        self._max_length = context_length - output_tokens
        self._max_characters = context_length * MAX_CHARACTERS_PER_TOKEN
        self._max_characters = min(self._max_characters, max_characters or self._max_characters)
        self._control_ids = _find_control_ids(tokenizer)
        self.opening_ids = self._control_ids - {tokenizer.eos_token_id}
        self._head, self._head_ids = "", list[int]()

        prompts = []
        for text in SAMPLE_TEXTS:
            prompts += self._render((text,) * text_count)
        sequences = self._encode(prompts)
        self.sample_sequences = sequences[: len(templates)]
        self.prefix = sequences[0][: get_prefix_length(sequences)]
        self._template_length = max(map(len, sequences))
        self._control_counts = list(map(self._count_control_tokens, self.sample_sequences))
        if self._template_length >= self._max_length:
            raise InputError(
                f"The prompt and its answer take {self._template_length + output_tokens:,} tokens "
                f"with no response in them, and the model reads {context_length:,}. Shorten them, "
                "or choose a model with a longer context."
            )
        self.choice_ids = []
        for template, prompt in zip(templates, prompts, strict=False):
            self.choice_ids.append(self._find_choice_ids(prompt, template.choices))
        self._cache_head(prompts, sequences)

    def encode(self, texts: Texts) -> EncodedItem:
        """Returns the prompts for `texts`, truncated to fit. Raises `EncodingError`."""
        max_characters: int | None = self._max_characters
        while max_characters is not None:
            excerpts = truncate_texts(texts, max_characters)
            prompts = self._render(tuple(map(self._escape_control_tokens, excerpts)))
            sequences = self._encode(prompts)
            length = max(map(len, sequences))
            if length <= self._max_length:
                self._reject_new_control_tokens(sequences)
                return EncodedItem(prompts, sequences, truncated=excerpts != texts)
            factor = (self._max_length - self._template_length) / (length - self._template_length)
            max_characters = reduce_limit(texts, max_characters, TRUNCATION_MARGIN * factor)
        raise EncodingError("the prompt leaves too little of the model's context for it")

    def _render(self, texts: Texts) -> list[str]:
        chats = [template.build_chat(texts) for template in self._templates]
        return list(map(self._chat_template.render, chats))

    def _encode(self, prompts: list[str]) -> list[Ids]:
        if not all(prompt.startswith(self._head) for prompt in prompts):
            return list(tokenize(self._tokenizer, prompts)["input_ids"])
        tails = [prompt[len(self._head) :] for prompt in prompts]
        return [self._head_ids + ids for ids in tokenize(self._tokenizer, tails)["input_ids"]]

    def _cache_head(self, prompts: list[str], sequences: list[Ids]) -> None:
        """A tokenizer restarts at a control token, so all before the prefix's last is fixed."""
        encoding = tokenize(self._tokenizer, prompts[0], return_offsets_mapping=True)
        for index, token_id in enumerate(self.prefix):
            if token_id in self._control_ids:
                start, _ = encoding["offset_mapping"][index]
                self._head, self._head_ids = prompts[0][:start], self.prefix[:index]
        if self._encode(prompts) != sequences:
            self._head, self._head_ids = "", []

    def _count_control_tokens(self, ids: Ids) -> int:
        unknown_count = ids.count(self._tokenizer.unk_token_id)
        return sum(map(self._control_ids.__contains__, ids)) - unknown_count

    def _reject_new_control_tokens(self, sequences: list[Ids]) -> None:
        for ids, expected_count in zip(sequences, self._control_counts, strict=True):
            if self._count_control_tokens(ids) > expected_count:
                raise EncodingError(
                    "its texts spell a control token where they meet; put a line break between them"
                )

    def _escape_control_tokens(self, text: str) -> str:
        """Inserts a space after the first character of each control token in `text`."""
        encoding = tokenize(self._tokenizer, text, return_offsets_mapping=True)
        split_indices = []
        tokens = zip(encoding["input_ids"], encoding["offset_mapping"], strict=True)
        for token_id, (start, stop) in tokens:
            if token_id in self._control_ids and len(text[start:stop].strip()) > 1:
                split_indices.append(stop - len(text[start:stop].lstrip()) + 1)
        bounds = pairwise([0, *split_indices, len(text)])
        return " ".join(text[start:stop] for start, stop in bounds)

    def _find_choice_ids(self, prompt: str, choices: Sequence[str]) -> Ids:
        """Returns the token with which the model would write each of `choices` after `prompt`."""
        if not choices:
            return []
        if get_trailing_mark(prompt):
            raise create_reasoning_error()
        (prompt_ids,) = self._encode([prompt])
        ends_with_separator = prompt[-1].isspace() or prompt_ids[-1] in self._control_ids
        for separator in ("",) if ends_with_separator else (" ", ""):
            answered = self._encode([prompt + separator + choice for choice in choices])
            choice_ids = [ids[-1] for ids in answered if ids[:-1] == prompt_ids]
            if len(set(choice_ids)) == len(choices):
                return choice_ids
        raise InputError(
            f"This model's tokenizer does not write each of {listed(choices)} as one token of its "
            "own. Give it a prompt and an answer pattern with --template."
        )


def create_reasoning_error() -> InputError:
    return InputError(
        "This model always reasons before it answers, so its first token is no label. Give it a "
        "prompt and an answer pattern with --template, or choose an instruct model."
    )


def _find_control_ids(tokenizer: Any) -> set[int]:
    """Some models' control tokens, such as Qwen's `<think>`, are not marked as special."""
    control_ids = set()
    for token_id, token in tokenizer.added_tokens_decoder.items():
        is_bracketed = token.content[0] + token.content[-1] in ("<>", "[]")
        if (token.special or is_bracketed) and len(token.content) > 1:
            control_ids.add(token_id)
    return control_ids
