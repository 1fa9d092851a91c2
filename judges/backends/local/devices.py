"""Chooses where a model runs, and in which dtype."""

import torch

from voirdire.data.errors import InputError, choices, quoted

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# Ampere, the first with bfloat16.
MIN_BFLOAT16_CAPABILITY = 8


def choose_device(requested: str | None) -> torch.device:
    available = []
    if torch.cuda.is_available():
        available += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        available.append("mps")
    available.append("cpu")
    if requested is not None and requested not in available:
        raise InputError(
            f"This machine has no device {quoted(requested)} that torch can use. "
            f"{choices(requested, available)}"
        )
    return torch.device(requested or available[0])


def choose_dtype(requested: str | None, device: torch.device) -> str:
    if requested is not None:
        if requested not in DTYPES:
            raise InputError(f"{quoted(requested)} is not a dtype. {choices(requested, DTYPES)}")
        return requested
    if device.type == "cuda":
        has_bfloat16 = torch.cuda.get_device_capability(device)[0] >= MIN_BFLOAT16_CAPABILITY
    elif device.type == "mps":
        has_bfloat16 = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        return "float32"
    return "bfloat16" if has_bfloat16 else "float16"
