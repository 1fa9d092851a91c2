"""What the readers of harness logs share."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from voirdire.data.cells import UNSCORED, cell_text, header_key, whole_characters
from voirdire.data.errors import InputError
from voirdire.data.readers.json_table import frame_of
from voirdire.data.readers.source import NoResponses
from voirdire.data.store.responses import FIELDS
from voirdire.data.table import Scorer, Table
from voirdire.data.types import Json


def shaped[Shape: BaseModel](shape: type[Shape], value: Any, place: str) -> Shape:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        where = ", ".join([place, *filter(None, [".".join(map(str, first["loc"]))])])
        raise InputError(f"{where}: {first['msg']}. Use the log as its harness wrote it.") from error


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]


def unscored(reason: object = None) -> str:
    return f"{UNSCORED}: {' '.join(str(reason).split())[:200]}" if reason else UNSCORED


def score_text(value: Any) -> str:
    return cell_text(value).strip() or unscored()


def score_column(name: str) -> str:
    """A scorer may have any name, even that of a field."""
    return whole_characters(f"{name.strip()} score".strip() if header_key(name) in ("", *FIELDS) else name.strip())


def prefixed(prefix: str, values: Mapping[str, Any] | None) -> Json:
    """A log's own metadata as columns to slice by."""
    return {f"{prefix}.{key}": value for key, value in (values or {}).items() if not isinstance(value, dict | list)}


def log_table(path: Path, harness: str, rows: Sequence[Json], scorers: Iterable[Scorer], notes: Sequence[str]) -> Table:
    """Each row has an `id` that no other run's rows have, and that is the same whenever the log is read."""
    if not rows:
        raise NoResponses(" ".join([f"{path} is a log of {harness} that holds no responses.", *notes]))
    frame = frame_of(path, enumerate(rows, 1))
    return Table(frame, str(path), harness, tuple(scorers), tuple(notes))


def left_out(count: int, reason: str) -> list[str]:
    return [f"Left out {count:,} that {reason}."] if count else []
