"""One project's tasks as the server has them, kept up to date with as little traffic as possible."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from voirdire.annotate.items import Item
from voirdire.annotate.studio.client import Client
from voirdire.data.readers.label_studio import Task

# A change can be committed a little later than the time that it carries.
OVERLAP = timedelta(seconds=15)
BEGINNING = datetime(2000, 1, 1, tzinfo=UTC)


class Mirror:
    def __init__(self, client: Client, project: int, tasks: Iterable[Task]) -> None:
        self.client, self.project = client, project
        self.tasks = {task.id: task for task in tasks}

    def catch_up(self) -> bool:
        """Fetches the annotations since the newest known. Returns whether there were any."""
        newest = max(
            (task.updated_at or BEGINNING for task in self.tasks.values() if task.annotations), default=BEGINNING
        )
        recent = self.client.annotated_since(self.project, newest - OVERLAP)
        changed = {task.id: task for task in recent if self.tasks.get(task.id) != task}
        self.tasks |= changed
        return bool(changed)

    def by_key(self) -> dict[str, list[Task]]:
        """A task's id says nothing of its item: the server hands out a deleted task's id again."""
        found: dict[str, list[Task]] = {}
        for task in self.tasks.values():
            found.setdefault(str(task.data.get("key")), []).append(task)
        return found

    def add(self, items: Sequence[Item]) -> None:
        data = [_get_task_data(item) for item in items]
        self.tasks |= {task.id: task for task in self.client.add_tasks(self.project, data)}

    def update_texts(self, items: Iterable[Item]) -> None:
        """Rewrites each task whose data differs from its item's, as an older release's can."""
        tasks_by_key = self.by_key()
        for item in items:
            data = _get_task_data(item)
            for task in tasks_by_key.get(item.key, ()):
                if task.data != data:
                    self.client.update_task(task.id, data)
                    task.data = dict(data)

    def drop_copies(self, keys: frozenset[str]) -> None:
        """A push that was cut off can still be stored by the server after the next run has looked."""
        for key, copies in self.by_key().items():
            if key in keys:
                for task in sorted(copies, key=lambda task: (not task.annotations, task.id))[1:]:
                    if not task.annotations:
                        self.client.delete_task(task.id)
                        del self.tasks[task.id]


def _get_task_data(item: Item) -> dict[str, str]:
    return {name: text for name, text in asdict(item).items() if text or name != "labels"}
