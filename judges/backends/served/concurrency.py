"""Keeps several requests in flight, and stops sending to a server that is down."""

from collections.abc import Callable, Iterable, Iterator
from multiprocessing.pool import ThreadPool
from queue import SimpleQueue

from voirdire.judges.backends.base import Result
from voirdire.judges.backends.served.errors import RequestError

# After so many, a health check tells whether the requests or the server are at fault. The count
# alone would not do: the requests that always fail are the first that a resumed run sends.
MAX_CONSECUTIVE_FAILURES = 20


def map_concurrently[Input](
    send: Callable[[int, Input], Result],
    inputs: Iterable[Input],
    concurrency: int,
    is_healthy: Callable[[], bool],
) -> Iterator[list[Result]]:
    """Yields the results of `send(index, input)` as they arrive. A `RequestError` is a failure.

    No new request starts while the caller holds a batch.
    """
    arrivals = SimpleQueue[tuple[int, Result | BaseException]]()
    consecutive_failures: list[str] = []
    outage: str | None = None
    pending_count = 0

    def run(index: int, value: Input) -> None:
        try:
            arrivals.put((index, send(index, value)))
        except BaseException as error:
            arrivals.put((index, error))

    def receive() -> Iterator[list[Result]]:
        nonlocal pending_count
        results, unexpected_errors = [], []
        for _ in range(max(1, arrivals.qsize())):
            index, outcome = arrivals.get()
            pending_count -= 1
            if isinstance(outcome, RequestError) and not outcome.is_request_specific:
                consecutive_failures.append(str(outcome))
            else:
                consecutive_failures.clear()
            if isinstance(outcome, RequestError):
                results.append(Result(index, failure=str(outcome)))
            elif isinstance(outcome, Result):
                results.append(outcome)
            else:
                unexpected_errors.append(outcome)
        yield results
        if unexpected_errors:
            raise unexpected_errors[0]

    # Its threads, unlike an executor's, do not keep an interrupted process waiting.
    with ThreadPool(concurrency) as pool:
        for index, value in enumerate(inputs):
            if pending_count >= concurrency:
                yield from receive()
            if not outage and len(consecutive_failures) >= MAX_CONSECUTIVE_FAILURES:
                outage = None if is_healthy() else consecutive_failures[-1]
                consecutive_failures.clear()
            if outage:
                yield [Result(index, failure=outage)]
                continue
            pool.apply_async(run, (index, value))
            pending_count += 1
        while pending_count:
            yield from receive()
