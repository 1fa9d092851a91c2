"""Translates pip's configuration for uv, which reads none of it."""

import ast
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

# In increasing precedence. `:env:` is pip's name for the PIP_* variables.
SECTIONS = ("global", "install", ":env:")
UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")
TRUE_VALUES = ("1", "on", "t", "true", "y", "yes")


def read_pip_config() -> dict[str, str]:
    """Returns the options that `pip install` would use, or none if pip is not installed."""
    command = [sys.executable, "-P", "-m", "pip", "config", "list"]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    entries = [line.partition("=") for line in output.splitlines()]
    return {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in SECTIONS
        for key, _, value in entries
        if key.startswith(f"{section}.")
    }


def get_uv_environment(pip_config: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """Returns `environment` with defaults that give uv the index and certificates that pip uses.

    Variables are used instead of arguments because an index URL can contain a password.

    Args:
        pip_config: pip's options, by name.
        environment: The process's variables. Any that configures uv takes precedence.
    """
    # Like pip, trust both stores: a proxy's root is only in the first, and a container may lack it.
    defaults = {"UV_TLS_CA_STORE": "system,bundled"}
    if certificate_path := pip_config.get("cert"):
        defaults["SSL_CERT_FILE"] = certificate_path
    if not any(name in environment for name in UV_INDEX_VARIABLES):
        defaults |= _get_index_variables(pip_config)
    return {**defaults, **environment}


def _get_index_variables(pip_config: Mapping[str, str]) -> dict[str, str]:
    variables = {
        "UV_DEFAULT_INDEX": pip_config.get("index-url", ""),
        "UV_INDEX": " ".join(_get_local_sources(pip_config, "extra-index-url")),
        "UV_FIND_LINKS": ",".join(_get_local_sources(pip_config, "find-links")),
    }
    if variables["UV_INDEX"]:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip's rule: the best of all indexes
    if pip_config.get("no-index", "").lower() in TRUE_VALUES:
        variables["UV_OFFLINE"] = "true"
    return {name: value for name, value in variables.items() if value}


def _get_local_sources(pip_config: Mapping[str, str], option: str) -> list[str]:
    """pip skips a secondary source that is unreachable and uv fails, so only directories count."""
    paths = (
        Path.from_uri(source) if source.startswith("file:/") else Path(source).expanduser()
        for source in pip_config.get(option, "").split()
    )
    return [path.absolute().as_uri() for path in paths if path.is_dir()]
