"""Loads a model from the hub or from a directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from voirdire.data.errors import InputError, quoted
from voirdire.judges.backends.base import BackendConfig, ModelIdentity
from voirdire.judges.backends.local.adapter import Adapter
from voirdire.judges.backends.local.devices import DTYPES, choose_device, choose_dtype
from voirdire.judges.backends.local.memory import (
    get_free_bytes,
    is_out_of_memory,
    run_or_report_memory,
)
from voirdire.judges.backends.local.reference import Model
from voirdire.judges.backends.local.revisions import hash_files, resolve_commit

CONFIG_FILE = "config.json"
WEIGHT_FILES = (CONFIG_FILE, "*.safetensors", "pytorch_model*.bin")


class Checkpoint:
    """The configuration and tokenizer of the model `name`. Its weights are read on first use."""

    def __init__(self, name: str, backend_config: BackendConfig) -> None:
        self.backend_config = backend_config
        self.adapter = Adapter(backend_config.adapter) if backend_config.adapter else None
        self.device = choose_device(backend_config.device)
        self.dtype = choose_dtype(backend_config.dtype, self.device)
        self.name, self._commit = _locate_model(name, backend_config.revision)
        self._options: dict[str, Any] = {
            "revision": self._commit,
            "trust_remote_code": backend_config.trust_remote_code,
        }
        with self._explain_errors():
            self.config: Any = transformers.AutoConfig.from_pretrained(self.name, **self._options)
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                self.name, **self._options
            )
        if not self.tokenizer.chat_template:
            raise InputError(
                f"{name} has no chat template, so it is not an instruct model. Choose one that is."
            )

    @cached_property
    def identity(self) -> ModelIdentity:
        dtype = self.dtype
        quantization = getattr(self.config, "quantization_config", None) or {}
        if method := quantization.get("quant_method"):
            dtype = f"{dtype}+{method}"
        if self._commit:
            return ModelIdentity(self.name, self._commit, dtype)
        directory = Path(self.name)  # of which a report shows only the last component
        return ModelIdentity(directory.name, hash_files(directory, WEIGHT_FILES), dtype)

    @cached_property
    def context_length(self) -> int:
        max_positions = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        return int(min(filter(None, [max_positions, self.tokenizer.model_max_length])))

    @cached_property
    def model(self) -> Model:
        return run_or_report_memory(self._load_model, f"loading {self.name}")

    def _load_model(self) -> Model:
        loader: Any = transformers.AutoModelForCausalLM
        with self._explain_errors():
            if not hasattr(self.config, "quantization_config"):
                self._require_free_memory(loader)
            model, loading_info = loader.from_pretrained(
                self.name, dtype=DTYPES[self.dtype], output_loading_info=True, **self._options
            )
        if missing_keys := sorted(loading_info["missing_keys"]):
            raise InputError(
                f"{self.name} has no weights for {quoted(missing_keys[0])}, which would be left "
                "random. Give a whole model that writes text: not a classifier, nor an adapter "
                "that has not been merged."
            )
        if self.adapter:
            with self._explain_errors(self.adapter):
                model = self.adapter.apply_to(model)
        return model.to(self.device).eval()

    def _require_free_memory(self, loader: Any) -> None:
        """Fails before the download, and before the system would kill the process."""
        with torch.device("meta"):
            empty_model = loader.from_config(
                self.config, trust_remote_code=self.backend_config.trust_remote_code
            )
        required_bytes = empty_model.num_parameters() * DTYPES[self.dtype].itemsize
        free_bytes = get_free_bytes(self.device)
        if required_bytes <= free_bytes:
            return
        dtype_advice = "--dtype bfloat16, which halves that, or " if self.dtype == "float32" else ""
        raise InputError(
            f"{self.name} needs {required_bytes / 1e9:.1f} GB in {self.dtype}, and {self.device} "
            f"has {free_bytes / 1e9:.1f} GB free. Use {dtype_advice}a smaller model, or serve it "
            "elsewhere and give --base-url."
        )

    @contextmanager
    def _explain_errors(self, adapter: Adapter | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each file format's reader raises its own
            if isinstance(error, InputError) or is_out_of_memory(error):
                raise
            cause = quoted(" ".join(str(error).split()), 300)
            if adapter:
                message = (
                    f"The adapter {adapter.name} does not fit {self.name}: {cause}. "
                    "Check that it was trained on it."
                )
            elif "trust_remote_code" in str(error):
                message = (
                    f"{self.name} comes with its own Python code. Read it; to let it run, add "
                    "--trust-remote-code."
                )
            else:
                message = (
                    f"{self.name} can't be loaded: {cause}. Check that it is a whole text model in "
                    "transformers' format. For any other, start a server and give --base-url."
                )
            raise InputError(message) from error


def _locate_model(name: str, revision: str | None) -> tuple[str, str | None]:
    """Returns a directory's absolute path and None, or a name on the hub and its commit."""
    path = Path(name).expanduser()
    if path.is_file():
        raise InputError(
            f"{name} is a file. Give the model's folder; for GGUF, start llama-server and give "
            "--base-url."
        )
    if not path.is_dir():
        return name, resolve_commit(name, revision, CONFIG_FILE)
    if not (path / CONFIG_FILE).is_file():
        raise InputError(
            f"{name} has no {CONFIG_FILE}. Give the folder that save_pretrained wrote."
        )
    return str(path.resolve()), None
