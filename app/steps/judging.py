"""Runs a judge over a study. The study is never locked while the model works."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import batched, chain, count, filterfalse, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voirdire.data import store
from voirdire.data.cells import check_whole
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.rubric import Rubric
from voirdire.data.store import backlog, responses, wordings
from voirdire.data.types import Bools, Ints, Json, PathName
from voirdire.judges.backends.base import Texts
from voirdire.judges.cluster.connection import connect_to_ray
from voirdire.judges.judge import Judge
from voirdire.judges.loading import load_judge
from voirdire.judges.probe import run_probe
from voirdire.judges.prompt import PLACEHOLDER_TEXTS, JudgeResult
from voirdire.judges.runner import Runner, save_in_background
from voirdire.presenting.progress_bar import print_first_failure, progress_bar
from voirdire.steps.judge_ledger import JudgeTarget, LabelWriter

if TYPE_CHECKING:
    from voirdire.judges.cluster.driver import RayJudge

ROWS_PER_READ = 256
NOT_WITH_RAY = {
    "base_url": "a server spreads the work itself",
    "device": "each worker takes the GPU that it is given",
}


class Sitting:
    """A judge's work on one study's file. Whatever is wrong with the study is found before the judge is loaded."""

    def __init__(self, file: Path, rubric: Rubric, judge: Judge | PathName, options: Json, progress: bool) -> None:
        self.file, self.rubric, self.progress = file, rubric, progress
        self._judge, self._options = judge, options
        if isinstance(judge, Judge):
            _require_fit(judge, rubric)
        with store.transaction(file) as database:
            wordings.check(database, rubric, "study.yaml")
            self.with_text, self.sampled = backlog.with_text(database), backlog.sampled(database)
        self.judgeable = int(np.count_nonzero(self.with_text))

    def prompts(self) -> Json:
        """By question, what the model would read on the first response."""
        texts = self._read(np.array([self.with_text.argmax()]))[0] if self.judgeable else PLACEHOLDER_TEXTS
        return {"prompts": self._loaded().render_prompts(texts)}

    def probe(self, n: int, seed: int) -> Json:
        check_whole("The number of responses", n, 1)
        check_whole("The seed", seed, 0)
        self._require_text()
        rows = np.random.default_rng(seed).permutation(np.flatnonzero(self.with_text))[:n]
        judge = self._loaded()
        with progress_bar(self.progress, "Probing") as tick:
            return {**asdict(judge.setup), **run_probe(judge.backend, judge.prompt, self._read(rows), tick)}

    def label(self, target: JudgeTarget, only_sample: bool, limit: int | None, ray: str | None = None) -> Json:
        self._require_text()
        if limit is not None:
            check_whole("The limit", limit, 1)
        if only_sample and not len(self.sampled):
            raise InputError("The study has no sample yet. Draw one with voirdire sample, or leave out --sample.")
        with nullcontext(self._loaded()) if ray is None else self._on_ray(ray.strip()) as judge:
            writer = LabelWriter(self.file, self.rubric, judge, target, self.with_text)
            rows, total = self._in_order(writer.missing, only_sample, limit)
            with progress_bar(self.progress and total > 0, "Judging") as on_progress:
                runner = Runner(total, on_progress, partial(print_first_failure, self.progress))
                if total:
                    with (
                        save_in_background(writer.save) as save,
                        closing(self._label_rows(judge, rows, total)) as batches,
                    ):
                        runner.run(batches, save)
                else:
                    writer.save_declarations()
        return {
            "judge": writer.name,
            **asdict(judge.setup),
            "note": writer.note,
            "questions": judge.questions,
            "workers": 1 if isinstance(judge, Judge) else judge.pool.worker_count,
            **{key: writer.counts[key] for key in ("judged", "unparsed", "shortened", "forced")},
            "already": writer.already,
            "left": int(np.count_nonzero(writer.missing)),
            "without_text": len(self.with_text) - self.judgeable,
            **runner.summarize(),
        }

    def _loaded(self) -> Judge:
        if not isinstance(self._judge, Judge):
            return load_judge(self._judge, self.rubric, **self._options)
        if self._options:
            raise InputError(f"The judge is already loaded. Give {listed(self._options)} to load_judge.")
        return self._judge

    @contextmanager
    def _on_ray(self, address: str) -> Iterator[RayJudge]:
        if isinstance(self._judge, Judge):
            raise InputError("With ray=, each worker loads the judge. Give the model's name, and its options.")
        for name, reason in NOT_WITH_RAY.items():
            if self._options.get(name) is not None:
                raise InputError(f"--{name.replace('_', '-')} does not go with --ray: {reason}. Leave one out.")
        with connect_to_ray(address):
            from voirdire.judges.cluster.driver import RayJudge

            judge = RayJudge(self._judge, self.rubric, self._options)
            judge.options["ray"] = address
            yield judge

    def _in_order(self, missing: Bools, only_sample: bool, limit: int | None) -> tuple[Iterator[int], int]:
        """At random, so that what a stopped run leaves is a fair sample. Those that people will label go first."""
        first = np.random.default_rng(0).permutation(self.sampled[missing[self.sampled]]).tolist()
        rest = filterfalse(set(first).__contains__, backlog.shuffled(missing))
        total = len(first) if only_sample else int(np.count_nonzero(missing))
        total = min(total, limit or total)
        return islice(chain(first, rest), total), total

    def _label_rows(self, judge: Judge | RayJudge, rows: Iterator[int], row_count: int) -> Generator[list[JudgeResult]]:
        """Yields batches of results, each with its row as `index`."""
        if not isinstance(judge, Judge):
            yield from judge.label_rows(rows, row_count, self._read)
            return
        pending_rows: dict[int, int] = {}

        def iter_texts() -> Iterator[Texts]:
            indices = count()
            for batch in batched(rows, ROWS_PER_READ):
                pending_rows.update({next(indices): row for row in batch})
                yield from self._read(np.array(batch))

        for results in judge.label_items(iter_texts()):
            yield [replace(result, index=pending_rows.pop(result.index)) for result in results]

    def _require_text(self) -> None:
        if not self.judgeable:
            raise InputError("No response in the study has text. Import it: voirdire import STUDY FILE --response COL")

    def _read(self, rows: Ints) -> list[Texts]:
        with store.transaction(self.file) as database:
            return list(responses.read(database, responses.TEXT, rows).itertuples(index=False, name=None))


def _require_fit(judge: Judge, rubric: Rubric) -> None:
    levels = {question.name: question.scale.levels for question in rubric.questions}
    for question in judge.prompt.questions:
        if levels.get(question.name) != question.scale.levels or wordings.reversal(question, judge.rubric, rubric):
            raise InputError(
                f"The study has no question {quoted(question.name)} with this judge's levels and their meanings. Load "
                "the judge with the study's rubric: rubric=study.settings.rubric."
            )
