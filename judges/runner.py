"""Saves a long run's results as they arrive, for judging and collecting alike."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Protocol

from voirdire.data.types import Json

REPORTED_FAILURE_COUNT = 5
SAVE_INTERVAL_SECONDS = 0.25
# Past this, the model waits for the disk.
MAX_BUFFERED_RESULTS = 10_000


class Fallible(Protocol):
    @property
    def failure(self) -> str | None: ...


class Runner:
    """Counts the results of one command, which may come from several models.

    Args:
        total_count: how many results to expect.
        on_progress: takes the count so far, and `total_count`.
        on_first_failure: takes the cause, which may come hours before the summary.
    """

    def __init__(
        self,
        total_count: int,
        on_progress: Callable[[int, int], None],
        on_first_failure: Callable[[str], None],
    ) -> None:
        self._total_count, self._done_count = total_count, 0
        self._on_progress, self._on_first_failure = on_progress, on_first_failure
        self._failures = Counter[str]()
        self._start_time = time.monotonic()
        on_progress(0, total_count)

    def run[Output: Fallible](
        self, batches: Iterable[list[Output]], save: Callable[[list[Output]], None]
    ) -> None:
        """Passes each batch's successes to `save` before it asks for the next batch."""
        for batch in batches:
            successes = []
            for result in batch:
                if not result.failure:
                    successes.append(result)
                    continue
                if not self._failures:
                    self._on_first_failure(result.failure)
                self._failures[result.failure] += 1
            if successes:
                save(successes)
            self._done_count += len(batch)
            self._on_progress(self._done_count, self._total_count)

    def summarize(self) -> Json:
        return {
            "failed": self._failures.total(),
            "failures": dict(self._failures.most_common(REPORTED_FAILURE_COUNT)),
            "seconds": round(time.monotonic() - self._start_time, 1),
        }


@contextmanager
def save_in_background[Output](
    save: Callable[[list[Output]], None],
) -> Iterator[Callable[[list[Output]], None]]:
    """Yields a buffered `save`, so that the model seldom waits for the disk. It flushes on exit."""
    buffer, is_closed, outcome = deque[Output](), threading.Event(), Future[None]()

    def flush_until_closed() -> None:
        try:
            is_last_flush = False
            while not is_last_flush:
                is_behind = len(buffer) >= MAX_BUFFERED_RESULTS // 2
                is_last_flush = is_closed.wait(0 if is_behind else SAVE_INTERVAL_SECONDS)
                if buffer:
                    save([buffer.popleft() for _ in range(len(buffer))])
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    def enqueue(results: list[Output]) -> None:
        buffer.extend(results)
        while len(buffer) > MAX_BUFFERED_RESULTS and not outcome.done():
            wait([outcome], timeout=0.01)
        if outcome.done():
            outcome.result()  # raises the error that stopped the thread

    # A daemon, so that a second Ctrl-C ends a wait for another command's lock.
    threading.Thread(target=flush_until_closed, daemon=True).start()
    try:
        yield enqueue
    finally:
        is_closed.set()
        outcome.result()
