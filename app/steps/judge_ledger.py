"""Where a run's labels go in a study, and the saving of them as they come."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import numpy as np

from voirdire.data import store
from voirdire.data.cells import folded
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.rubric import Rubric
from voirdire.data.scale import UNPARSED
from voirdire.data.store import Database, backlog, judgments, labels, provenance, wordings
from voirdire.data.store.labels import Rater
from voirdire.data.types import Bools
from voirdire.judges.judge import Judge
from voirdire.judges.prompt import JudgeResult
from voirdire.presenting.findings import joined
from voirdire.steps.setup_cutoffs import find_setup_cutoffs

if TYPE_CHECKING:
    from voirdire.judges.cluster.driver import RayJudge


@dataclass(frozen=True)
class JudgeTarget:
    """What the user states about the judge of a run.

    Attributes:
        name: its name in the study, or None for the model's.
        independent: its prompt and weights were not tuned on the study's human labels.
        same_model: its server has the model of a stored judge that ran at another address.
    """

    name: str | None = None
    independent: bool = False
    same_model: bool = False


@dataclass(frozen=True)
class _Destination:
    """The name for a run's labels, its rater if it has one yet, and why it is not the model's name."""

    name: str
    rater: Rater | None = None
    note: str | None = None


class LabelWriter:
    def __init__(
        self, file: Path, rubric: Rubric, judge: Judge | RayJudge, target: JudgeTarget, with_text: Bools
    ) -> None:
        self._file, self._rubric, self._judge, self._target = file, rubric, judge, target
        self._extent = int(np.count_nonzero(with_text)), len(with_text)
        with store.transaction(file) as database:
            destination = _resolve_target(database, judge, target)
            done, self._seen = backlog.judged(database, destination.rater), judgments.last_label(database)
        self.name, self.note = destination.name, destination.note
        self.counts = Counter[str]()
        self.already = int(np.count_nonzero(done))
        done = done[: len(with_text)]
        self.missing: Bools = np.greater(with_text, done, out=done)
        """Kept up to date with each save."""

    def save_declarations(self) -> None:
        """Stores `independent` and a new server address, for a run that has nothing left to judge."""
        if self._target.independent or self._target.same_model:
            with store.transaction(self._file, write=True) as database:
                if rater := _resolve_target(database, self._judge, self._target).rater:
                    self._record_run(database, rater)

    def _record_run(self, database: Database, rater: Rater) -> None:
        judgments.note_run(database, rater, self._judge.options, *self._extent)
        if self._target.independent:
            provenance.declare_independent(database, rater)

    def _enrol(self, database: Database) -> Rater:
        judge = self._judge
        cutoffs = find_setup_cutoffs(database, judge.setup, judge.options, judge.rubric, judge.questions)
        rater = judgments.enrol(database, self.name, judge.setup)
        provenance.record_setup_cutoffs(database, rater, judge.setup, cutoffs)
        return rater

    def save(self, results: Sequence[JudgeResult]) -> None:
        """A judge is enrolled with its first labels, so one that never answers leaves nothing behind."""
        judge = self._judge
        with (
            store.transaction(self._file, write=True) as database,
            wordings.recording(database, self._rubric),
            provenance.record_rubric_cutoffs(database, self._rubric),
        ):
            destination = _resolve_target(database, judge, self._target)
            self.name = destination.name
            rater = destination.rater or self._enrol(database)
            self._record_run(database, rater)
            # Another run of this judge may have got there first.
            theirs = judgments.judged_since(database, rater, self._seen)
            self.missing[theirs[theirs < len(self.missing)]] = False
            new = {result.index: result.judgments for result in results if self.missing[result.index]}
            for question in map(self._rubric.question, judge.questions):
                judgments.add(database, rater, question, {row: each[question.name] for row, each in new.items()})
            self._seen = judgments.last_label(database)
        self.missing[list(new)] = False
        for result in results:
            self._count_judgments(result.judgments.values())

    def _count_judgments(self, item_judgments: Collection[judgments.Judgment]) -> None:
        self.counts["judged"] += 1
        self.counts["unparsed"] += any(judgment.level == UNPARSED for judgment in item_judgments)
        self.counts["shortened"] += any(judgment.shortened for judgment in item_judgments)
        self.counts["forced"] += any(judgment.forced for judgment in item_judgments)


def _resolve_target(database: Database, judge: Judge | RayJudge, target: JudgeTarget) -> _Destination:
    """Decides which stored judge, if any, gets the labels of `judge`."""
    if target.name is not None and not target.name.strip():
        raise InputError("--as is empty. Give the judge a name, or leave it out.")
    setup, setups = judge.setup, judgments.setups(database)
    candidates = [
        rater
        for rater, stored in setups.items()
        if not setup.differences(stored) and folded(target.name or rater.name) == folded(rater.name)
    ]
    if candidates:
        rater = _choose_by_server(database, candidates, judge.options.get("base_url"), target)
        return _Destination(rater.name, rater)
    name = (target.name or Path(setup.model).name or setup.model).strip()
    holder = labels.find_rater(database, name)
    if holder is None:
        return _Destination(name)
    reason = f"{quoted(holder.name)} holds labels that were not made by this command"
    if holder in setups:
        changed = [each.removesuffix("_hash") for each in setup.differences(setups[holder])]
        reason = f"{quoted(holder.name)} had another {joined(changed)}"
    if target.name is not None:
        raise InputError(f"{reason}, and two judges' labels are never mixed. Give --as another name.")
    suffix = hashlib.sha256(repr(astuple(setup)).encode()).hexdigest()[:6]
    return _Destination(f"{name}-{suffix}", note=f"This is a new judge: {reason}.")


def _choose_by_server(
    database: Database, candidates: Sequence[Rater], base_url: str | None, target: JudgeTarget
) -> Rater:
    """Returns the one of `candidates` that last ran at `base_url`.

    A server reports only a model's name, and two servers may give one name to different weights.
    """
    urls = {each: judgments.last_options(database, each).get("base_url") for each in candidates}
    for rater, url in urls.items():
        if not url or not base_url or _normalize_url(url) == _normalize_url(base_url):
            return rater
    if not target.same_model:
        raise InputError(
            f"{quoted(candidates[0].name)} has labels from the server {urls[candidates[0]]}, and "
            f"{base_url} may serve other weights under that model name. Give --as with a new name to "
            "keep them apart, or --same-model if only the address has changed."
        )
    if len(candidates) > 1:
        names = listed([each.name for each in candidates])
        raise InputError(f"--same-model fits the judges {names}. Choose one with --as NAME.")
    return candidates[0]


def _normalize_url(url: str) -> tuple[str, str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower(), parts.path.rstrip("/")
