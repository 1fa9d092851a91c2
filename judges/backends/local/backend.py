"""Implements `Backend` with a model in this process."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain

from voirdire.data.errors import InputError
from voirdire.data.types import Json
from voirdire.judges.backends.base import (
    BackendConfig,
    Completion,
    Decoding,
    ModelIdentity,
    Request,
    RequestTemplate,
    Result,
    Texts,
)
from voirdire.judges.backends.local.chat_template import ChatTemplate
from voirdire.judges.backends.local.checkpoint import Checkpoint
from voirdire.judges.backends.local.encoder import (
    EncodedItem,
    EncodingError,
    PromptEncoder,
    tokenize,
)
from voirdire.judges.backends.local.generation import TextGenerator
from voirdire.judges.backends.local.memory import run_or_report_memory
from voirdire.judges.backends.local.sampling import Generation
from voirdire.judges.backends.local.scoring import ChoiceScorer, Job
from voirdire.judges.backends.registry import resolve_preset
from voirdire.judges.backends.thinking import get_trailing_mark


class LocalBackend:
    """Keeps the encoder and the prefix's cache of the templates that it was last given."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.config = checkpoint, checkpoint.backend_config
        self._encoder_key: object = None
        self._encoder: PromptEncoder | None = None
        self._scorer: ChoiceScorer | None = None

    def get_identity(self) -> ModelIdentity:
        return self.checkpoint.identity

    def get_known_setup(self) -> Json:
        adapter = self.checkpoint.adapter
        chat_template = self.checkpoint.tokenizer.get_chat_template()
        return asdict(self.get_identity()) | {
            "adapter": adapter and adapter.revision,
            "chat_template": hashlib.sha256(chat_template.encode()).hexdigest()[:16],
        }

    def render_prompts(
        self, templates: Sequence[RequestTemplate], texts: Texts, decoding: Decoding | None
    ) -> list[str]:
        try:
            return self.get_encoder(templates, len(texts), decoding).encode(texts).prompts
        except EncodingError as error:
            raise InputError(f"A response has no prompt: {error}.") from error

    def score_choices(
        self, templates: Sequence[RequestTemplate], items: Iterable[Texts]
    ) -> Iterator[list[Result]]:
        items = iter(items)
        if (first := next(items, None)) is None:
            return
        encoder = self.get_encoder(templates, len(first))
        failures = []

        def iter_jobs() -> Iterator[Job]:
            for index, texts in enumerate(chain([first], items)):
                try:
                    yield Job(index, encoder.encode(texts))
                except EncodingError as error:
                    failures.append(Result(index, failure=str(error)))

        yield from self.get_scorer(templates, len(first)).score(iter_jobs())
        yield failures

    def generate(
        self, requests: Iterable[Request], decoding: Decoding, *, best_effort: bool = False
    ) -> Iterator[list[Result]]:
        requests = iter(requests)
        if (first := next(requests, None)) is None:
            return
        chat_template = ChatTemplate(self.checkpoint.tokenizer, decoding.thinking)
        started_items: dict[int, EncodedItem] = {}
        failures = []

        def iter_generations() -> Iterator[Generation]:
            for index, request in enumerate(chain([first], requests)):
                try:
                    item = self._encode_request(request, decoding, chat_template)
                except EncodingError as error:
                    failures.append(Result(index, failure=str(error)))
                    continue
                started_items[index] = item
                (prompt_ids,) = item.sequences
                free_tokens = self.checkpoint.context_length - len(prompt_ids)
                yield Generation(
                    index, prompt_ids, min(decoding.max_tokens, free_tokens), request.seed
                )

        def create_result(generation: Generation) -> Result:
            item = started_items.pop(generation.input_index)
            if generation.failure:
                return Result(generation.input_index, failure=generation.failure)
            text = get_trailing_mark(item.prompts[0]) + generator.decode(generation)
            completion = Completion(text, cut_off=generation.is_cut_off, start_is_known=True)
            return Result(generation.input_index, [completion], item.truncated)

        generator = TextGenerator(self.checkpoint.model, self.checkpoint.tokenizer, decoding)
        for finished in generator.generate(iter_generations()):
            yield list(map(create_result, finished))
        yield failures

    def get_encoder(
        self,
        templates: Sequence[RequestTemplate],
        text_count: int,
        decoding: Decoding | None = None,
    ) -> PromptEncoder:
        key = (tuple(templates), text_count, decoding)
        if self._encoder is None or key != self._encoder_key:
            self._encoder = PromptEncoder(
                self.checkpoint.tokenizer,
                templates,
                decoding,
                text_count,
                self.checkpoint.context_length,
                self.config.max_characters,
            )
            self._encoder_key, self._scorer = key, None
        return self._encoder

    def get_scorer(self, templates: Sequence[RequestTemplate], text_count: int) -> ChoiceScorer:
        encoder = self.get_encoder(templates, text_count)
        if self._scorer is None:
            self._scorer = run_or_report_memory(
                lambda: ChoiceScorer(self.checkpoint.model, encoder), "reading the rubric"
            )
        return self._scorer

    def _encode_request(
        self, request: Request, decoding: Decoding, chat_template: ChatTemplate
    ) -> EncodedItem:
        if request.texts:
            encoder = self.get_encoder([request.template], len(request.texts), decoding)
            return encoder.encode(request.texts)
        prompt = chat_template.render(request.template.build_chat(()))
        prompt_ids = tokenize(self.checkpoint.tokenizer, prompt)["input_ids"]
        context_length = self.checkpoint.context_length
        if len(prompt_ids) >= context_length:
            raise EncodingError(
                f"the prompt fills the model's {context_length:,} tokens of context"
            )
        return EncodedItem([prompt], [prompt_ids])


def create_backend(model: str, config: BackendConfig) -> LocalBackend:
    return LocalBackend(Checkpoint(resolve_preset(model), config))
