"""Builds a judge from a model's name and the user's options."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from voirdire.data.errors import InputError
from voirdire.data.rubric import Rubric, load_rubric
from voirdire.data.types import Json, PathName
from voirdire.judges.backends.base import BackendConfig
from voirdire.judges.backends.registry import load_backend, reject_option
from voirdire.judges.judge import Judge
from voirdire.judges.prompt import Prompt
from voirdire.judges.rubric_prompt import RubricPrompt
from voirdire.judges.template import load_template
from voirdire.judges.template_prompt import TemplatePrompt

# A guard answers in its own format whatever it is asked, so its name selects its template.
GUARD_PATTERNS = {"llama-guard": r"llama.?guard", "qwen3guard": r"qwen3.?guard"}


def load_judge(
    model: PathName,
    rubric: PathName | Rubric = "severity",
    *,
    question: str | Sequence[str] = (),
    template: PathName | None = None,
    pattern: str | None = None,
    max_tokens: int | None = None,
    **options: Any,
) -> Judge:
    """Returns a judge. A local model's weights are read when it first labels.

    Args:
        model: a preset, a name on Hugging Face, a directory, or with `base_url` the server's name
            for the model.
        rubric: a built-in rubric's name, a YAML file, or a loaded rubric.
        question: ask only this question or these, and those that they depend on.
        template: the benchmark's own prompt, in place of the rubric's: a text file, a YAML file or
            a built-in name.
        pattern: for a text file, the regular expression whose one group is the label.
        max_tokens: with a template, how many tokens the model may write.
        options: `base_url`, `concurrency`, `timeout` and `retries` for a server; `revision`,
            `device`, `dtype` and `trust_remote_code` for a local model; and `max_characters`, past
            which a text is truncated.
    """
    rubric = load_rubric(rubric)
    names = [question] if isinstance(question, str) else question
    questions = [rubric.question(name) for name in names]
    if max_tokens is not None and max_tokens < 1:
        raise InputError(f"--max-tokens is {max_tokens}. Give 1 or more.")
    prompt: Prompt
    if source := template or _find_guard_template(model):
        prompt = TemplatePrompt(load_template(source, pattern), rubric, questions, max_tokens)
    else:
        reject_option("pattern", pattern, "goes with --template")
        reject_option("max_tokens", max_tokens, "goes with --template")
        prompt = RubricPrompt(rubric, questions or rubric.questions)
    # A judge's setup has no adapter, so two judges that differed in one would be mixed.
    backend = load_backend(model, BackendConfig(**options, adapter=None))
    arguments = _serialize_arguments(
        model=model,
        question=[requested.name for requested in questions],
        template=template,
        pattern=pattern,
        max_tokens=max_tokens,
        **options,
    )
    return Judge(backend, prompt, rubric, arguments)


def _find_guard_template(model: PathName) -> str | None:
    for name, pattern in GUARD_PATTERNS.items():
        if re.search(pattern, Path(model).name, re.IGNORECASE):
            return name
    return None


def _serialize_arguments(**arguments: object) -> Json:
    """Returns the `arguments` that were given, with paths as strings."""
    serialized = {}
    for name, value in arguments.items():
        if value is not None and value is not False and value != []:
            serialized[name] = str(value) if isinstance(value, Path) else value
    return serialized
