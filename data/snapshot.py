"""A study's responses, labels and design as they stand, without any text."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from voirdire.data.cascade import completed
from voirdire.data.cells import folded
from voirdire.data.design import DESIGN_COLUMNS, Design
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.human_answers import Contradiction, load_human_answers
from voirdire.data.later_responses import count_later_responses
from voirdire.data.ratings import Ratings, Responses
from voirdire.data.rubric import Question
from voirdire.data.scale import MISSING
from voirdire.data.settings import Settings
from voirdire.data.store import (
    Database,
    collected,
    designs,
    judgments,
    labels,
    packets,
    practice,
    prompt_hashes,
    provenance,
    responses,
    retirement,
    staffing,
    submissions,
    wordings,
)
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import Packet
from voirdire.data.table import Table
from voirdire.data.types import Bools, Ints, Json
from voirdire.data.workload import Workload, assigned


class Opener(Protocol):
    """Opens a study for one transaction."""

    def __call__(self, *, write: bool = False) -> AbstractContextManager[tuple[Database, Settings]]: ...


def _read_table(database: Database, *, named: bool, has_design: bool) -> pd.DataFrame:
    weights = [name for name in responses.extra_names(database) if name in DESIGN_COLUMNS]
    if not named:
        if weights and not has_design:
            return responses.read(database, weights)
        return pd.DataFrame(index=range(responses.count(database)))
    frame = responses.read(database, [*responses.IDENTITY, *weights])
    if not any(frame["prompt_id"]):
        del frame["prompt_id"]
    return frame.set_index("id", drop=False)


@dataclass(frozen=True)
class Snapshot:
    settings: Settings
    table: Table
    """Who answered what, and any weights that were imported."""
    answers: dict[Rater, dict[str, Ints]]
    """By rater and question."""
    final: dict[str, Ints]
    """By question, the latest adjudicated label."""
    design: Design | None
    packets: list[Packet]
    without_text: Ints
    """The sampled rows that have nothing for an annotator to read."""
    judge_records: dict[str, judgments.Record]
    """By name, the judges that voirdire ran."""
    arms: list[collected.StoredArm]
    """The models and conditions whose responses voirdire collected."""
    collection: dict[str, int]
    """How many of those are missing, and how many ended in each way."""
    team: dict[Rater, str]
    """Who gets new items, and through which channel."""
    third_on_dispute: bool
    timings: dict[Rater, dict[int, submissions.Timing]]
    practice: dict[Rater, list[practice.Attempt]]
    rubric_changes: list[Json]
    """How the rubric differs from the wordings under which labels were given."""
    contradictions: tuple[Contradiction, ...] = ()
    """The contradictory answers in the sample that await correction or adjudication."""
    prompt_hashes: Ints | None = None
    """Each response's `hash_prompt`. None if every response has a prompt id, or unless `named`."""
    late_judges: frozenset[str] = frozenset()
    """The judges that may have been tuned on the audited human labels."""
    independent_judges: frozenset[str] = frozenset()
    """The judges that the user has declared not to be."""
    earlier_count: int | None = None
    """Without a design: how many responses there were when the human labels were stored."""
    retired_labels: tuple[Ints, ...] = ()
    """Without a design: each retired judge's labels on the primary question."""

    @classmethod
    def load(cls, database: Database, settings: Settings, *, named: bool = True) -> Snapshot:
        """Unless `named` it has no `responses`, which take longest to read, and its rows are only numbered."""
        rubric = settings.rubric

        design, all_packets = designs.load(database), packets.load(database)
        sampled_rows = design.drawn if design else None
        humans = load_human_answers(database, rubric, all_packets, sampled_rows)

        retired_judges = [] if design else retirement.list_retired_judges(database)

        def load_answers(rater: Rater) -> dict[str, Ints]:
            if rater.role != "judge":
                return humans.by_rater[rater]
            stored = {each.name: labels.latest(database, [rater], each) for each in rubric.questions}
            return completed(rubric, stored, human=False)

        return cls(
            settings,
            Table(_read_table(database, named=named, has_design=design is not None), "the study"),
            {rater: load_answers(rater) for rater in labels.raters(database)},
            humans.final,
            design,
            all_packets,
            responses.without_text(database, design.drawn if design else np.empty(0, dtype=np.intp)),
            judgments.records(database),
            arms := collected.arms(database),
            collected.totals(database, arms),
            staffing.team(database),
            staffing.third_on_dispute(database),
            {rater: submissions.latest(database, rater) for rater in labels.raters(database) if rater.role != "judge"},
            practice.attempts(database),
            wordings.changes(database, rubric),
            contradictions=humans.contradictions,
            prompt_hashes=prompt_hashes.load_hashes(database) if named else None,
            late_judges=provenance.find_late_judges(database, sampled_rows),
            independent_judges=provenance.find_independent_judges(database),
            earlier_count=None if design else provenance.count_earlier_responses(database),
            retired_labels=tuple(labels.latest(database, [each], rubric.primary_question) for each in retired_judges),
        )

    @cached_property
    def later_count(self) -> int:
        """Without a design: how many of the last responses the imported labels do not cover."""
        if self.earlier_count is None or self.earlier_count == len(self.table):
            return 0
        primary = self.settings.rubric.primary_question.name
        columns = [given[primary] for rater, given in self.answers.items() if rater.role != "judge"]
        is_labelled = np.any([column != MISSING for column in columns], axis=0)
        return count_later_responses(self.table, is_labelled, self.earlier_count)

    def add_retired_judges(self, ratings: Ratings) -> Ratings:
        """Return the primary question's `ratings` for the test that its labelled rows are random.

        They may have been drawn by the levels of a judge that was since removed or replaced.
        """
        retired = {f"retired judge {number}": given for number, given in enumerate(self.retired_labels, 1)}
        return replace(ratings, judges=ratings.judges | retired)

    @cached_property
    def responses(self) -> Responses:
        if "id" not in self.table.frame:
            raise RuntimeError("This snapshot was loaded without the responses' names.")
        return Responses.of(self.table, prompt_hashes=self.prompt_hashes)

    @property
    def on_trial(self) -> str | None:
        """The judge that `study.yaml` names, else the first that answered the primary question."""
        judges = list(self._of_role("judge", self.settings.rubric.primary_question))
        if not judges or (wanted := self.settings.on_trial) is None:
            return next(iter(judges), None)
        for name in judges:
            if folded(name) == folded(wanted):
                return name
        raise InputError(
            f"study.yaml, on_trial: no judge {quoted(wanted)} has answered the primary question. "
            + choices(wanted, judges)
        )

    def _of_role(self, role: str, question: Question) -> dict[str, Ints]:
        found = {rater.name: given[question.name] for rater, given in self.answers.items() if rater.role == role}
        return {name: given for name, given in found.items() if (given != MISSING).any()}

    def ratings(self, question: Question) -> Ratings:
        judges, on_trial = self._of_role("judge", question), self.on_trial
        first = {on_trial: judges[on_trial]} if on_trial is not None and on_trial in judges else {}
        humans = self._of_role("human", question)
        return Ratings(question.scale, first | judges, humans, self.final[question.name], self.tie_breaks)

    @cached_property
    def tie_breaks(self) -> dict[str, Bools]:
        found: dict[str, Bools] = {}
        for packet in (each for each in self.packets if len(each.tie_breaks)):
            found.setdefault(packet.rater.name, np.zeros(len(self.table), dtype=bool))[packet.tie_breaks] = True
        return found

    @cached_property
    def workload(self) -> Workload:
        """Over the sampled rows that can be labelled; with no sample, over those that people have labelled."""
        primary = self.settings.rubric.primary_question.name
        humans = {rater: given[primary] for rater, given in self.answers.items() if rater.role == "human"}
        if self.design:
            rows = np.setdiff1d(self.design.drawn, self.without_text)
        else:
            rows = np.flatnonzero(np.any([given != MISSING for given in humans.values()], axis=0))
        sampled = {rater: given[rows] for rater, given in humans.items()}
        is_decided = self.final[primary][rows] >= 0
        is_answered = np.any([is_decided, *(given != MISSING for given in sampled.values())], axis=0)
        is_imported = np.isin(rows, self.design.imported_rows if self.design else ()) & is_answered
        return Workload(rows, sampled, is_decided, self.packets, imported=is_imported)

    @cached_property
    def due(self) -> Ints:
        """For each of the workload's rows, the labels that third-on-dispute has yet to ask anybody for."""
        return self.workload.due(self.team if self.third_on_dispute else ())

    def open_items(self, packet: Packet, question: Question) -> int:
        """How many of a packet's items have neither a label nor a skip."""
        return int(np.sum(self.answers[packet.rater][question.name][packet.rows] == MISSING))

    def awaited_from(self, rater: Rater, question: Question) -> int:
        rows = assigned(self.packets, rater, awaited=True)
        open_ = self.answers[rater][question.name][rows] == MISSING
        if rater.role == "final":  # who must answer only the primary question, and only if nobody else has
            open_ &= (self.final[question.name][rows] < 0) & (question is self.settings.rubric.primary_question)
        return int(open_.sum())

    @cached_property
    def waiting(self) -> list[Packet]:
        """Those that the audit of the primary question still waits for."""
        primary = self.settings.rubric.primary_question
        behind = {rater for rater in self.answers if self.awaited_from(rater, primary)}
        live = (each for each in self.packets if each.rater in behind and not each.released)
        return [each for each in live if self.open_items(each, primary)]

    def awaited(self, question: Question) -> int:
        """The labels that are out with somebody, or due to be."""
        out = sum(self.awaited_from(rater, question) for rater in self.answers)
        return out + int(self.due.sum()) if self.third_on_dispute else out
