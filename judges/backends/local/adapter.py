"""Loads an adapter that peft saved."""

import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from voirdire.data.errors import InputError
from voirdire.judges.backends.local.reference import Model
from voirdire.judges.backends.local.revisions import hash_files, resolve_commit

CONFIG_FILE = "adapter_config.json"


class Adapter:
    """`name` is a directory or a name on Hugging Face."""

    def __init__(self, name: str) -> None:
        if not find_spec("peft"):
            raise InputError(
                "An adapter needs peft. In voirdire's folder, run: pip install '.[local]'"
            )
        directory = Path(name).expanduser()
        self._commit: str | None = None
        if not directory.exists():
            self.name = name
            self.revision = self._commit = resolve_commit(name, None, CONFIG_FILE)
        elif (directory / CONFIG_FILE).is_file():
            self.name = str(directory)
            self.revision = hash_files(directory, (CONFIG_FILE, "adapter_model.*"))
        else:
            raise InputError(
                f"{name} has no {CONFIG_FILE}. Give the folder that peft's save_pretrained wrote."
            )

    def apply_to(self, model: Model) -> Model:
        from peft import PeftModel

        with warnings.catch_warnings():
            # peft would only warn, and the model would answer without the adapter.
            warnings.filterwarnings("error", "Found missing adapter keys")
            adapted: Model = PeftModel.from_pretrained(
                model, self.name, revision=self._commit, torch_device="cpu"
            )
        if adapted.active_peft_config.is_prompt_learning:
            raise InputError(
                f"{self.name} learns a prompt, not weights. Serve it, and give --base-url."
            )
        if model.dtype == torch.float32:
            return adapted.merge_and_unload()
        return adapted.get_base_model()  # in 16 bits, merging would round its small changes away
