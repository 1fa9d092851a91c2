"""Parses thresholds as the command line and the dashboard's upload form take them."""

from collections.abc import Iterable

from voirdire.data.errors import InputError, quoted


def parse_thresholds(entries: Iterable[str]) -> dict[str, str]:
    """Return each criterion's threshold as text, from `entries` of the form NAME=VALUE."""
    thresholds = {}
    for entry in entries:
        name, separator, value = entry.partition("=")
        if not separator:
            hint = "Write it as kappa_quadratic=0.7."
            raise InputError(f"--threshold {quoted(entry)} has no value. {hint}")
        thresholds[name.strip()] = value
    return thresholds
