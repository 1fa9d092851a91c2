"""What the user says about how files are to be read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict


class Reading(TypedDict, total=False):
    """Options that `Study.add` and `audit` share. docs/formats.md has examples."""

    model_name: str | None
    """The model of every response."""
    from_name: str | None
    """A pattern for the files' names, with {model}, {condition}, {run}, {annotator} and *."""
    annotator: str | None
    """The column that names the rater, in a table with a row per rating. "" if the table is not one."""
    value_map: Mapping[Any, Any] | str | Sequence[str] | None
    """The level that each spelling stands for: a mapping, or texts of the form [COL:]A=B,C=D."""
    cuts: Sequence[float] | float | str | Sequence[str] | None
    """The lowest score of each level above the first: numbers, or texts of the form [COL:]A,B."""
    with_prompt: str | Sequence[str] | None
    """Columns that annotators need to see, such as a reference answer, to put under the prompt."""


def as_list(names: Any) -> list[Any]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
