"""Distributes one judge over a Ray cluster. The driver needs no GPU, torch or copy of the model."""

import logging
import math
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import ray
import ray.data
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from voirdire.data.errors import InputError, quoted
from voirdire.data.rubric import Rubric
from voirdire.data.store.judgments import WEIGHTS_HASH
from voirdire.data.types import Ints, Json, PathName
from voirdire.judges.backends.base import Texts
from voirdire.judges.cluster.worker import (
    JudgeConfig,
    TextBatch,
    TextBroker,
    Worker,
    WorkerReport,
    probe_worker,
)
from voirdire.judges.prompt import JudgeResult
from voirdire.judges.template import load_template

TextReader = Callable[[Ints], list[Texts]]

# Rows per batch: some seconds of work. A failed worker repeats at most one batch.
GPU_BATCH_SIZE, CPU_BATCH_SIZE = 512, 64
# So that a small run is still spread evenly.
MIN_BATCHES_PER_WORKER = 8
# Ray Data holds all of a dataset's batches on the driver. A longer run takes several datasets, and
# loads the weights for each.
MAX_BATCHES_PER_WORKER = 1000
# Ray takes up to a minute to declare a node dead, and each attempt to reach it counts as a retry.
MAX_TASK_RETRIES = 30
# Explicit, so that a worker that cannot use its GPU fails and does not fall back to the CPU.
GPU_DEVICE = "cuda"
PROBE_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class WorkerPoolSpec:
    """A worker for each GPU or, with none, for each share of CPUs as large as the smallest node."""

    worker_count: int
    cpus_per_worker: int
    gpus_per_worker: int
    node_ids: list[str]

    @classmethod
    def from_nodes(cls, nodes: Sequence[Json]) -> Self:
        if gpu_counts := _count_resource(nodes, "GPU"):
            return cls(sum(gpu_counts.values()), 0, 1, list(gpu_counts))
        if not (cpu_counts := _count_resource(nodes, "CPU")):
            raise InputError(
                "The Ray cluster has no GPU and no CPU to give. Start its workers first."
            )
        cpus_per_worker = min(cpu_counts.values())
        worker_count = sum(count // cpus_per_worker for count in cpu_counts.values())
        return cls(worker_count, cpus_per_worker, 0, list(cpu_counts))

    @property
    def resources(self) -> Json:
        return {"num_cpus": self.cpus_per_worker, "num_gpus": self.gpus_per_worker}


class RayJudge:
    """Takes the arguments of `load_judge`, and needs a connection to Ray while it is used."""

    def __init__(self, model: PathName, rubric: Rubric, options: Json) -> None:
        get_nodes: Any = ray.nodes
        self.rubric, self.pool = rubric, WorkerPoolSpec.from_nodes(get_nodes())
        worker_options = dict(options)
        if self.pool.gpus_per_worker:
            worker_options["device"] = GPU_DEVICE
        if template := options.get("template"):  # the file is on the driver alone
            worker_options["template"] = load_template(template, options.get("pattern"))
        model_name = str(Path(model).absolute() if Path(model).exists() else model)
        self._config = JudgeConfig(model_name, rubric, worker_options)
        with _explain_errors():
            self._report = self._probe_nodes()
        self.setup, self.questions = self._report.setup, self._report.questions
        self.options = dict(self._report.options)
        self.options.pop("device", None)
        if template:
            self.options["template"] = str(template)
        if not self.setup.revision.startswith(WEIGHTS_HASH):  # the hub's branch may move meanwhile
            pinned_options = worker_options | {"revision": self.setup.revision}
            self._config = replace(self._config, options=pinned_options)

    def label_rows(
        self, rows: Iterator[int], row_count: int, read_texts: TextReader
    ) -> Iterator[list[JudgeResult]]:
        """Yields batches of results as they finish, each with its row as `index`."""
        worker_count = self.pool.worker_count
        max_batch_size = GPU_BATCH_SIZE if self.pool.gpus_per_worker else CPU_BATCH_SIZE
        batch_size = math.ceil(row_count / (worker_count * MIN_BATCHES_PER_WORKER))
        batch_size = min(batch_size, max_batch_size)
        dataset_size = batch_size * worker_count * MAX_BATCHES_PER_WORKER
        with _explain_errors(), _serve_texts(read_texts) as broker:
            while len(dataset_rows := np.fromiter(islice(rows, dataset_size), dtype=np.intp)):
                batches = np.split(dataset_rows, range(batch_size, len(dataset_rows), batch_size))
                dataset = self._create_dataset(batches, broker)
                for block in dataset.iter_batches(batch_size=None, prefetch_batches=0):
                    for results in block["results"]:
                        yield _raise_if_error(pickle.loads(results))

    def _probe_nodes(self) -> WorkerReport:
        """Checks that every node would be the same judge, before any of them reads the weights."""
        tasks = []
        for node_id in self.pool.node_ids:
            options = self.pool.resources | {"scheduling_strategy": _pin_to_node(node_id)}
            tasks.append(ray.remote(probe_worker).options(**options).remote(self._config))
        finished, _ = ray.wait(tasks, timeout=PROBE_TIMEOUT_SECONDS)
        if not finished:
            logger = logging.getLogger("voirdire")
            logger.warning("Waiting for the Ray cluster to have a worker free.")
            ray.wait(tasks)
        finished, pending = ray.wait(tasks, num_returns=len(tasks), timeout=PROBE_TIMEOUT_SECONDS)
        for task in pending:
            ray.cancel(task)
        reports: list[WorkerReport] = list(map(_raise_if_error, ray.get(finished)))
        for report in reports[1:]:
            reports[0].require_same_setup(report)
        return reports[0]

    def _create_dataset(self, batches: Sequence[Ints], broker: Any) -> Any:
        worker_count = min(self.pool.worker_count, len(batches))
        items = [{"rows": pickle.dumps(rows)} for rows in batches]
        dataset: Any = ray.data.from_items(items, override_num_blocks=len(items))
        dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
        # An import may lock the study for longer than Ray Data would wait.
        dataset.context.execution_no_progress_timeout_s = -1
        actor_pool = ray.data.ActorPoolStrategy(
            min_size=1, max_size=worker_count, initial_size=worker_count
        )
        # `max_task_retries` has no successor. Without it, a batch that kills workers never ends.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return dataset.map_batches(
                Worker,
                batch_size=1,
                fn_constructor_args=(self._config, self._report, broker),
                compute=actor_pool,
                max_task_retries=MAX_TASK_RETRIES,
                **self.pool.resources,
            )


def _count_resource(nodes: Sequence[Json], resource: str) -> dict[str, int]:
    counts = {}
    for node in nodes:
        if node["Alive"] and (count := int(node["Resources"].get(resource, 0))):
            counts[node["NodeID"]] = count
    return counts


def _pin_to_node(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def _raise_if_error(value: Any) -> Any:
    if isinstance(value, InputError):
        raise value
    return value


@contextmanager
def _serve_texts(read_texts: TextReader) -> Iterator[Any]:
    """Yields a `TextBroker` on this node, whose requests a thread answers with `read_texts`."""
    strategy = _pin_to_node(ray.get_runtime_context().get_node_id())
    broker_class = ray.remote(TextBroker).options(
        num_cpus=0, scheduling_strategy=strategy, max_concurrency=100_000
    )
    broker: Any = broker_class.remote()
    is_closed = threading.Event()

    def read_batch(rows: Ints) -> TextBatch:
        try:
            return read_texts(rows)
        except Exception as error:  # or the worker would wait for ever
            return InputError(str(error))

    def answer_requests() -> None:
        with suppress(RayError):  # the workers get the same error, and the run stops with theirs
            request = broker.get_next_request.remote()
            while not is_closed.is_set():
                finished, _ = ray.wait([request], timeout=0.1)
                if finished:
                    request_id, rows = ray.get(request)
                    request = broker.get_next_request.remote()
                    texts = read_batch(rows)
                    if not is_closed.is_set():
                        broker.send_texts.remote(request_id, texts)

    thread = threading.Thread(target=answer_requests, daemon=True)
    thread.start()
    try:
        yield broker
    finally:
        is_closed.set()
        thread.join(1)
        ray.kill(broker)


@contextmanager
def _explain_errors() -> Iterator[None]:
    logger = logging.getLogger("ray.data")
    previous_level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except RayError as error:
        last_line = str(error).strip().rpartition("\n")[2]
        raise InputError(
            f"A worker failed: {quoted(last_line, 400)}. Check that every machine has this "
            "voirdire, with the extras local and ray, and memory for the model. The same command "
            "goes on from the labels so far."
        ) from error
    finally:
        logger.setLevel(previous_level)
