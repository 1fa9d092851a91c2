"""Label Studio's JSON export: its tasks, and what each account answered."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, TypeAdapter, ValidationError

from voirdire.data.cells import cell_text
from voirdire.data.errors import InputError
from voirdire.data.readers.source import Source
from voirdire.data.store.submissions import Timing

Moment = Annotated[datetime, AfterValidator(lambda at: at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC))]
LONG_AGO = datetime.min.replace(tzinfo=UTC)
# The kinds of control that give a level.
SCALES = ("choices", "rating", "number")


class User(BaseModel):
    id: int | None = None
    email: str | None = None


class Annotation(BaseModel):
    id: int = 0
    completed_by: int | str | User | None = None
    result: list[Any] | None = None
    was_cancelled: bool = False
    lead_time: float | None = None
    created_at: Moment | None = None
    updated_at: Moment | None = None

    @property
    def account(self) -> int | str | None:
        """An email address where the export has one, else the account's number."""
        author = self.completed_by
        return author.email or author.id if isinstance(author, User) else author

    @property
    def timing(self) -> Timing:
        moment, seconds = self.updated_at or self.created_at, self.lead_time
        measured = seconds is not None and 0 < seconds < float("inf")
        identity = f"{self.id} {self.created_at.isoformat()}" if self.id and self.created_at else None
        return Timing(moment.isoformat(timespec="seconds") if moment else None, seconds if measured else None, identity)

    def values(self, *kinds: str) -> dict[str, list[str]]:
        """By control, what was entered for the task as a whole. The server stores whatever it is sent."""
        found: dict[str, list[str]] = {}
        for entry in self.result or ():
            value = entry.get("value") if isinstance(entry, dict) else None
            if isinstance(value, dict) and not value.keys() & {"start", "x"}:  # those mark a part of the text
                for given in (value[kind] for kind in kinds if kind in value):
                    texts = map(cell_text, given if isinstance(given, list) else [given])
                    found.setdefault(cell_text(entry.get("from_name")), []).extend(texts)
        return {name: list(dict.fromkeys(texts)) for name, texts in found.items() if texts}

    @property
    def note(self) -> str:
        return "\n".join(text for texts in self.values("text").values() for text in texts).strip()

    @property
    def is_skip(self) -> bool:
        """A note without any answer is a skip too: the item was seen and not labelled."""
        return self.was_cancelled or bool(self.note and not self.values(*SCALES))


class Task(BaseModel):
    """Drafts and predictions are not read: they are nobody's labels."""

    id: int = 0
    data: dict[str, Any]
    annotations: list[Annotation] = []
    updated_at: Moment | None = None


TASKS = TypeAdapter(list[Task])


def standing(annotations: Iterable[Annotation]) -> Annotation:
    """Of one person's annotations of one item, the one that counts: the newest, and a label before a skip."""
    return max(
        annotations, key=lambda each: (not each.is_skip, each.updated_at or each.created_at or LONG_AGO, each.id)
    )


def read_export(source: Source) -> list[Task]:
    try:
        tasks = TASKS.validate_json(source.text())
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(
            f", task {at + 1}" if not n and isinstance(at, int) else f", {at}" for n, at in enumerate(first["loc"])
        )
        raise InputError(
            f"{source.path}{place}: {first['msg']}. A .json file must be Label Studio's export in its format "
            "'JSON'; JSON-MIN leaves out the skips. Save other records as .jsonl, one on each line."
        ) from error
    if not tasks:
        raise InputError(f"{source.path} has no tasks. Export a project that has some.")
    return tasks
