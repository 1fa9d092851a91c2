"""Chooses and creates the backend for a model."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from voirdire.data.errors import InputError
from voirdire.data.types import PathName
from voirdire.judges.backends.base import Backend, BackendConfig
from voirdire.judges.backends.truncation import MIN_CHARACTERS

PRESETS = {
    "llama": "meta-llama/Llama-3.1-8B-Instruct",
    "qwen": "Qwen/Qwen3-4B-Instruct-2507",
    "llama-guard": "meta-llama/Llama-Guard-3-8B",
    "qwen3guard": "Qwen/Qwen3Guard-Gen-4B",
}


@dataclass(frozen=True)
class BackendEntry:
    """A kind of backend.

    Attributes:
        module: has `create_backend(model, config)`. It is imported only when it is chosen.
        unsupported_options: the fields of `BackendConfig` that must be unset.
        unsupported_reason: completes the sentence "--OPTION ...".
        packages: what it imports from the `local` extra.
    """

    module: str
    matches: Callable[[BackendConfig], bool]
    unsupported_options: tuple[str, ...]
    unsupported_reason: str
    packages: tuple[str, ...] = ()


# The first that matches is used.
BACKENDS = (
    BackendEntry(
        "voirdire.judges.backends.served.backend",
        lambda config: config.base_url is not None,
        ("revision", "device", "dtype", "trust_remote_code", "adapter"),
        "is for a local model, and a server decides that for itself",
    ),
    BackendEntry(
        "voirdire.judges.backends.local.backend",
        lambda config: True,
        ("concurrency", "timeout", "retries"),
        "goes with --base-url",
        ("torch", "transformers", "psutil"),
    ),
)


def load_backend(model: PathName, config: BackendConfig) -> Backend:
    """Returns the backend for `model`, without reading its weights or calling its server."""
    if not str(model).strip():
        raise InputError("The model's name is empty. Give --model NAME.")
    if config.max_characters is not None and config.max_characters < MIN_CHARACTERS:
        raise InputError(
            f"--max-characters is {config.max_characters}. Give {MIN_CHARACTERS} or more."
        )
    entry = next(entry for entry in BACKENDS if entry.matches(config))
    for name in entry.unsupported_options:
        reject_option(name, getattr(config, name), entry.unsupported_reason)
    if not all(map(find_spec, entry.packages)):
        raise InputError(
            "A local model needs torch and transformers. In voirdire's folder, run: "
            "pip install '.[local]'. Or serve the model and give --base-url."
        )
    backend: Backend = import_module(entry.module).create_backend(str(model), config)
    return backend


def resolve_preset(model: PathName) -> str:
    """Returns the full name of a local `model`. A directory takes precedence over a preset."""
    if (Path(model) / "config.json").is_file():
        return str(model)
    return PRESETS.get(str(model), str(model))


def reject_option(name: str, value: object, reason: str) -> None:
    """Raises `InputError` if the option `name` was given."""
    if value is not None and value is not False and value != "":
        raise InputError(f"--{name.replace('_', '-')} {reason}. Leave it out.")
