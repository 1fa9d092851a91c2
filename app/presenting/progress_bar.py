"""Shows a long run's progress and time left on stderr: as a bar, or in a log as a line now and then."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from voirdire.data.cells import printable

LOG_SECONDS = 30
BURST_SECONDS = 0.5


@dataclass
class Pace:
    """Timed from the end of the first burst of results: before it the model loads, and within it no time passes."""

    start: float | None = None
    before: int = 0

    def time_left(self, done: int, total: int, now: float) -> str:
        if done and self.start is None:
            self.start = now
        if self.start is None or now - self.start < BURST_SECONDS:
            self.before = done
        if self.start is None or done in (self.before, total):
            return ""
        return f"{timedelta(seconds=round((total - done) * (now - self.start) / (done - self.before)))} left"


@contextmanager
def progress_bar(shown: bool, title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with how much is done, and of how much."""
    console, pace, logged, last = Console(stderr=True), Pace(), monotonic(), 0
    live = console.is_terminal or console.is_jupyter
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, refresh_per_second=2)
    task = bar.add_task("", total=None)

    def tick(done: int, total: int) -> None:
        nonlocal logged, last
        left = pace.time_left(done, total, now := monotonic())
        bar.update(task, completed=done, total=total, description=left)
        if shown and not live and done != last and (done == total or now - logged > LOG_SECONDS):
            print(f"{title} {done}/{total} {left}".rstrip(), file=sys.stderr)
            logged, last = now, done

    with bar if shown and live else nullcontext():
        yield tick


def print_first_failure(shown: bool, cause: str) -> None:
    if shown:
        print(printable(f"A request failed, and the rest go on: {cause}."), file=sys.stderr)
