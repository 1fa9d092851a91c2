"""Decides which of the annotators' and adjudicators' stored labels count, and which are skips.

An item that a person saw and did not validly answer is not missing at random: people avoid the
worst responses. Each such item becomes SKIPPED, for which the estimators widen their intervals.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voirdire.data.cascade import Exclusion, completed, list_exclusions
from voirdire.data.rubric import Rubric
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.store import Database, labels
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import Packet
from voirdire.data.types import Bools, Ints
from voirdire.data.workload import assigned

type Answers = dict[str, Ints]
"""By question name, a label for each response."""


@dataclass(frozen=True)
class Contradiction:
    """The responses, as `rows`, on which the answers of `rater` break the rule `exclusion`."""

    rater: Rater
    exclusion: Exclusion
    rows: Ints


@dataclass(frozen=True)
class HumanAnswers:
    """The labels that count.

    Attributes:
        by_rater: those of each annotator and adjudicator.
        final: the latest adjudicated labels.
        contradictions: those that are unresolved: not corrected, adjudicated or released.
    """

    by_rater: dict[Rater, Answers]
    final: Answers
    contradictions: tuple[Contradiction, ...]


def load_human_answers(
    database: Database, rubric: Rubric, packets: Sequence[Packet], sampled_rows: Ints | None = None
) -> HumanAnswers:
    """Read the labels of every annotator and adjudicator.

    Args:
        database: the study's file.
        rubric: the study's rubric.
        packets: the items that have been handed out.
        sampled_rows: the rows to which `contradictions` is limited. None stands for all.
    """

    def read_labels(raters: Sequence[Rater]) -> Answers:
        return {question.name: labels.latest(database, raters, question) for question in rubric.questions}

    by_rater: dict[Rater, Answers] = {}
    contradictions: list[Contradiction] = []
    for rater in labels.raters(database):
        if rater.role != "judge":
            stored = read_labels([rater])
            noted_rows = list(labels.remarks(database, rater, rubric.primary_question))
            _skip_unanswered_rows(stored, np.array(noted_rows, dtype=np.intp))
            by_rater[rater], violations = _complete_valid_rows(rubric, stored)
            contradictions += [Contradiction(rater, *violation) for violation in violations]
    adjudicators = labels.raters(database, "final")
    final = _merge_adjudications(rubric, read_labels(adjudicators), [by_rater[each] for each in adjudicators])
    _skip_abandoned_rows(by_rater, packets)
    is_open = final[rubric.primary_question.name] < 0
    if sampled_rows is not None:
        is_open &= np.isin(np.arange(len(is_open)), sampled_rows)
    return HumanAnswers(by_rater, final, tuple(_iter_unresolved(contradictions, is_open, packets)))


def get_contradictory_rows(contradictions: Sequence[Contradiction]) -> Ints:
    """Return the sorted, distinct rows of `contradictions`."""
    row_arrays = [contradiction.rows for contradiction in contradictions]
    return np.unique(np.concatenate([np.empty(0, dtype=np.intp), *row_arrays]))


def _skip_unanswered_rows(answers: Answers, rows: Ints) -> None:
    """Mark as skipped, in place, those of `rows` that have no answer to any question."""
    is_unanswered = np.all([column[rows] == MISSING for column in answers.values()], axis=0)
    for column in answers.values():
        column[rows[is_unanswered]] = SKIPPED


def _complete_valid_rows(rubric: Rubric, stored: Answers) -> tuple[Answers, list[tuple[Exclusion, Ints]]]:
    """Return `stored` with its implied answers, and each violated rule with its rows.

    It is unknown which of two contradictory answers is wrong, so the whole row is skipped.
    """
    answers = completed(rubric, stored, human=True)
    violations: list[tuple[Exclusion, Ints]] = [
        (exclusion, rows)
        for exclusion in list_exclusions(rubric)
        if len(rows := np.flatnonzero(exclusion.find_violations(stored)))
    ]
    if violations:  # `completed` shares arrays with `stored`
        answers = {name: column.copy() for name, column in answers.items()}
    for _, violating_rows in violations:
        for column in answers.values():
            column[violating_rows[column[violating_rows] != MISSING]] = SKIPPED
    return answers, violations


def _merge_adjudications(rubric: Rubric, latest: Answers, by_adjudicator: Sequence[Answers]) -> Answers:
    """Return the `latest` adjudicated answers, completed.

    Those of two adjudicators may contradict each other, though each one's are valid. The row is
    then taken whole from an adjudicator who gave its latest answer to the primary question.
    """
    merged, violations = _complete_valid_rows(rubric, latest)
    primary = rubric.primary_question.name
    for _, rows in violations:
        for answers in by_adjudicator:
            levels = answers[primary][rows]
            own_rows = rows[(levels >= 0) & (levels == latest[primary][rows])]
            for name, column in merged.items():
                column[own_rows] = answers[name][own_rows]
    return merged


def _skip_abandoned_rows(by_rater: Mapping[Rater, Answers], packets: Sequence[Packet]) -> None:
    """Mark as skipped, in place, a released annotator's blanks that nobody else has or awaits."""
    annotator_packets = [packet for packet in packets if packet.rater.role == "human"]
    awaited_rows = [packet.rows for packet in annotator_packets if not packet.released]
    released_packets = [packet for packet in annotator_packets if packet.released]
    if not released_packets:
        return
    for name in by_rater[released_packets[0].rater]:
        is_blank = np.all([answers[name] == MISSING for answers in by_rater.values()], axis=0)
        if is_blank.all():  # nobody has begun this question, so no item was avoided
            continue
        for rows in awaited_rows:
            is_blank[rows] = False
        for packet in released_packets:
            by_rater[packet.rater][name][packet.rows[is_blank[packet.rows]]] = SKIPPED


def _iter_unresolved(
    contradictions: Sequence[Contradiction], is_open: Bools, packets: Sequence[Packet]
) -> Iterator[Contradiction]:
    """Limit `contradictions` to the rows in `is_open` from which their rater is not released."""
    for contradiction in contradictions:
        rater, rows = contradiction.rater, contradiction.rows
        awaited_rows = assigned(packets, rater, awaited=True)
        released_rows = np.setdiff1d(assigned(packets, rater), awaited_rows)
        if len(rows := np.setdiff1d(rows[is_open[rows]], released_rows)):
            yield Contradiction(rater, contradiction.exclusion, rows)
