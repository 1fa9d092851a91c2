"""Turns a project's annotations into labels."""

import json
import shlex
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from voirdire.annotate.answers import Answer, store_answers
from voirdire.annotate.items import get_displayed_scale
from voirdire.annotate.studio.desks import Desk
from voirdire.annotate.studio.mirror import Mirror
from voirdire.data.cascade import find_violated_exclusions
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.readers.label_studio import SCALES, Annotation, standing
from voirdire.data.rubric import Rubric
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.store import Database, packets, practice, submissions
from voirdire.data.types import Json

ORIGIN = "Label Studio"


def pull(
    database: Database, rubric: Rubric, desk: Desk, mirror: Mirror, emails: Mapping[int, str], own: Collection[str]
) -> Json:
    """Stores what the accounts with the `own` emails answered. One bad annotation never holds up the others."""
    tasks, problems = mirror.by_key(), []
    theirs: dict[str, list[Annotation]] = {}
    strangers: Counter[str] = Counter()
    for key in tasks.keys() & desk.keys:
        for annotation in (each for task in tasks[key] for each in task.annotations):
            account = annotation.account
            email = emails.get(account, f"number {account}") if isinstance(account, int) else str(account).lower()
            if email in own:
                theirs.setdefault(key, []).append(annotation)
            else:
                strangers[email] += 1
    for email, count in strangers.items():
        option = shlex.quote(f"{desk.rater.name}={email}")
        problems.append(
            f"{desk.rater.name}'s project has annotations by {quoted(email)} ({count:,}), which are left out. If "
            f"that is their account, run voirdire annotate with --annotator {option}"
        )
    if foreign := sum(bool(task.annotations) for key in tasks.keys() - desk.keys for task in tasks[key]):
        problems.append(
            f"{desk.rater.name}'s project has labelled tasks that this study did not hand out ({foreign:,}), which are "
            "left out. If study.sqlite is an older or another copy, pull into the one that handed them out."
        )

    chosen = {key: standing(annotations) for key, annotations in theirs.items()}
    answers = []
    for key, annotation in chosen.items():
        location = f"task {tasks[key][0].id}"
        try:
            labels = _labels(rubric, annotation)
        except InputError as error:
            # A practice answer that is already marked may predate a change of the rubric.
            if not desk.practice_round or key in desk.open_keys:
                problems.append(f"{desk.rater.name}, {location}: {error} It is left out until it is corrected there.")
            continue
        answers.append(Answer(key, labels, annotation.note, location))
        labels_by_question = {question.name: label for question, label in zip(rubric.questions, labels, strict=True)}
        problems += (
            f"{desk.rater.name}, {location}: {exclusion.describe()}. The item counts as a skip until it is corrected."
            for exclusion in find_violated_exclusions(rubric, labels_by_question)
        )
    counts = (
        _store_practice(database, rubric, answers)
        if desk.practice_round
        else _store(database, rubric, desk, answers, chosen)
    )
    skipped = sum(annotation.is_skip for annotation in chosen.values())
    return _summary(desk, mirror.project, counts, skipped, len(desk.keys - tasks.keys()), problems)


def absent(desk: Desk) -> Json:
    """What `pull` would give for a project that the server does not have."""
    problem = (
        f"{desk.rater.name}'s project is not on the server. voirdire annotate makes it again, with the open items."
    )
    return _summary(desk, None, {"added": 0, "changed": 0}, 0, len(desk.keys), [problem] * bool(desk.open_keys))


def _summary(
    desk: Desk, project: int | None, counts: Mapping[str, int], skipped: int, deleted: int, problems: list[str]
) -> Json:
    who = {"name": desk.rater.name, "project": project, "practice": bool(desk.practice_round)}
    return {**who, **counts, "skipped": skipped, "deleted": deleted, "problems": sorted(problems)}


def _labels(rubric: Rubric, annotation: Annotation) -> tuple[int, ...]:
    if annotation.is_skip:  # whatever had been chosen before the skip
        return (SKIPPED,) * len(rubric.questions)
    chosen = annotation.values(*SCALES)
    for name in chosen:
        rubric.question(name)
    given: dict[str, int] = {}
    for question in rubric.questions:
        values, rule = chosen.get(question.name, []), question.depends_on
        if len(values) > 1:
            raise InputError(f"{question.name} has several answers: {listed(values)}.")
        scale = get_displayed_scale(question)
        given[question.name] = scale.require(values[0], f"The {question.name}") if values else MISSING
        if rule and not values:
            parent = rubric.question(rule.question)
            asked = [parent.scale.require(level, "The level") for level in rule.when]
            if given[parent.name] not in (MISSING, *asked):  # the screen did not show the question
                given[question.name] = question.scale.require(rule.otherwise, "The level")
    if given[rubric.primary_question.name] == MISSING:
        raise InputError(f"{rubric.primary_question.name} has no answer.")
    return tuple(given.values())


def _store(
    database: Database, rubric: Rubric, desk: Desk, answers: list[Answer], chosen: Mapping[str, Annotation]
) -> Counter[str]:
    row_of, stored = packets.rows_by_key(database, desk.rater), submissions.latest(database, desk.rater)
    # A server that was left and is now used again has older annotations than the study.
    current = {each.key: chosen[each.key] for each in answers}
    current = {key: each for key, each in current.items() if not each.timing.precedes(stored.get(row_of[key]))}
    # An annotation that is as it was at the last pull must not undo a correction that was imported since.
    contents = {
        key: json.dumps([each.was_cancelled, each.values(*SCALES), each.note], sort_keys=True)
        for key, each in current.items()
    }
    # Only under these keys does a skip replace a stored label.
    revised = packets.pulled_keys(database) if desk.confirms_skips else set()
    changed = packets.note_pulled(database, ORIGIN, contents)
    submissions.add(database, desk.rater, ((row_of[key], each.timing) for key, each in current.items()))
    fresh, names = [each for each in answers if each.key in changed], [each.name for each in rubric.questions]
    rows = np.array([row_of[answer.key] for answer in fresh], dtype=np.intp)
    return store_answers(database, rubric, desk.rater, names, fresh, rows, ORIGIN, revised)


def _store_practice(database: Database, rubric: Rubric, answers: list[Answer]) -> Counter[str]:
    given = {
        answer.key: {
            question.name: question.scale.levels[at]
            for question, at in zip(rubric.questions, answer.labels, strict=True)
            if at >= 0
        }
        for answer in answers
    }
    practice.answer(database, given)
    return Counter(added=0, changed=0)
