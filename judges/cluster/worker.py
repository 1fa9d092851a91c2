"""What runs on a cluster's nodes. None of it opens the study, and an `InputError` is returned."""

import asyncio
import itertools
import pickle
import socket
from dataclasses import dataclass, replace
from typing import Any

import ray

from voirdire.data.errors import InputError, quoted
from voirdire.data.rubric import Rubric
from voirdire.data.store.judgments import Setup
from voirdire.data.types import Ints, Json
from voirdire.judges.backends.base import Texts
from voirdire.judges.judge import Judge
from voirdire.judges.loading import load_judge
from voirdire.judges.prompt import JudgeResult

MISMATCH_ADVICE = {
    "dtype": "Give --dtype.",
    "prompt_hash": "Install one voirdire and one tokenizer on all of them.",
}
WEIGHTS_MISMATCH_ADVICE = "Give every machine the same weights, or give --revision a commit."

TextBatch = list[Texts] | InputError


@dataclass(frozen=True)
class JudgeConfig:
    """The arguments of `load_judge`."""

    model: str
    rubric: Rubric
    options: Json

    def load_judge(self) -> Judge:
        return load_judge(self.model, self.rubric, **self.options)


@dataclass(frozen=True)
class WorkerReport:
    """The judge that one node builds from a `JudgeConfig`."""

    hostname: str
    setup: Setup
    questions: list[str]
    options: Json

    @classmethod
    def from_judge(cls, judge: Judge) -> "WorkerReport":
        return cls(socket.gethostname(), judge.setup, judge.questions, judge.options)

    def require_same_setup(self, other: "WorkerReport") -> None:
        for name in self.setup.differences(other.setup):
            raise InputError(
                f"The workers are not the same judge: the {name.replace('_', ' ')} is "
                f"{quoted(getattr(self.setup, name), 24)} on {self.hostname}, and "
                f"{quoted(getattr(other.setup, name), 24)} on {other.hostname}. "
                f"{MISMATCH_ADVICE.get(name, WEIGHTS_MISMATCH_ADVICE)}"
            )


def probe_worker(config: JudgeConfig) -> WorkerReport | InputError:
    try:
        return WorkerReport.from_judge(config.load_judge())
    except InputError as error:
        return _add_hostname(error)


class TextBroker:
    """An actor through which workers ask the driver for a batch's texts, so none are queued."""

    def __init__(self) -> None:
        self._requests = asyncio.Queue[tuple[int, Ints]]()
        self._responses: dict[int, asyncio.Future[TextBatch]] = {}
        self._request_ids = itertools.count()

    async def request_texts(self, rows: Ints) -> TextBatch:
        request_id = next(self._request_ids)
        response = self._responses[request_id] = asyncio.Future[TextBatch]()
        self._requests.put_nowait((request_id, rows))
        return await response

    async def get_next_request(self) -> tuple[int, Ints]:
        return await self._requests.get()

    async def send_texts(self, request_id: int, texts: TextBatch) -> None:
        self._responses.pop(request_id).set_result(texts)


class Worker:
    """Ray Data's actor. It checks its own setup, since its node may have joined after the probe."""

    def __init__(self, config: JudgeConfig, expected_report: WorkerReport, broker: Any) -> None:
        self._config, self._expected_report, self._broker = config, expected_report, broker
        self._judge: Judge | None = None

    def __call__(self, block: dict[str, Any]) -> dict[str, list[bytes]]:
        results = [self.label_rows(pickle.loads(rows)) for rows in block["rows"]]
        return {"results": list(map(pickle.dumps, results))}

    def label_rows(self, rows: Ints) -> list[JudgeResult] | InputError:
        """Returns the results, each with its row as `index`."""
        try:
            if self._judge is None:
                judge = self._config.load_judge()
                WorkerReport.from_judge(judge).require_same_setup(self._expected_report)
                self._judge = judge
            texts: TextBatch = ray.get(self._broker.request_texts.remote(rows))
            if isinstance(texts, InputError):
                return texts
            results = itertools.chain.from_iterable(self._judge.label_items(texts))
            return [replace(result, index=int(rows[result.index])) for result in results]
        except InputError as error:
            return _add_hostname(error)


def _add_hostname(error: InputError) -> InputError:
    return InputError(f"On the worker {socket.gethostname()}: {error}")
