"""Identifies a model's weights: by their commit on the hub, or by a hash of their files."""

import hashlib
from pathlib import Path

from huggingface_hub import errors, hf_hub_download

from voirdire.data.errors import InputError, quoted
from voirdire.data.store.judgments import WEIGHTS_HASH

LOGIN_ADVICE = "run `hf auth login` or set HF_TOKEN"


def hash_files(directory: Path, patterns: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in directory.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return WEIGHTS_HASH + digest.hexdigest()


def resolve_commit(name: str, revision: str | None, config_file: str) -> str:
    """Returns the commit of `name` on the hub or, if the hub is unreachable, of its cached copy."""
    try:
        return Path(hf_hub_download(name, config_file, revision=revision)).parent.name
    except errors.GatedRepoError as error:
        raise InputError(
            f"{name} is gated. Ask for access on its page on Hugging Face, then {LOGIN_ADVICE}."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(
            f"{name} has no revision {quoted(revision)}. Give a branch, a tag or a commit."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{quoted(name, 200)} is neither a folder nor a model on Hugging Face. Check the name, "
            f"which is like Qwen/Qwen3-8B. If the model is private, {LOGIN_ADVICE}; if a server "
            "has it, give --base-url."
        ) from error
    except errors.RemoteEntryNotFoundError as error:
        raise InputError(
            f"{name} has no {config_file}. For GGUF files, start llama-server and give --base-url."
        ) from error
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        raise InputError(
            f"{name} is not on this machine, and Hugging Face is out of reach or refused it. Check "
            f"the name, the connection and HF_HUB_OFFLINE, and {LOGIN_ADVICE}; or download it "
            "elsewhere and give its folder."
        ) from error
