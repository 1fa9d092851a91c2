"""Applies a rubric's `depends_on` rules: the answers that they imply, and those they rule out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from voirdire.data.errors import quoted
from voirdire.data.rubric import Question, Rubric
from voirdire.data.scale import MISSING
from voirdire.data.types import Bools, Ints

# The share of the items that call for an answer on which a person must have given one, for the rest to be filled in.
# Otherwise the labelled items would be mostly the harmless ones, and every figure biased.
TAKEN_UP = 0.9


@dataclass(frozen=True)
class Exclusion:
    """An answer to `parent` in `parent_levels` limits `question` to `allowed_levels`.

    Attributes:
        question: the dependent question.
        allowed_levels: the indices of the levels that it may then have.
        parent: a question that it depends on, directly or through other questions.
        parent_levels: the indices of the levels of `parent` under which the rule applies.
    """

    question: Question
    allowed_levels: tuple[int, ...]
    parent: Question
    parent_levels: tuple[int, ...]

    def find_violations(self, answers: Mapping[str, Ints]) -> Bools:
        """Return a mask of the rows of `answers`, by question name, that break this rule."""
        levels = answers[self.question.name]
        rule_applies = np.isin(answers[self.parent.name], self.parent_levels)
        return rule_applies & (levels >= 0) & ~np.isin(levels, self.allowed_levels)

    def describe(self) -> str:
        """Return the rule as a clause, such as "severity must be '0' when detection is 'no'"."""
        allowed_values = _format_levels(self.question, self.allowed_levels)
        condition = f"{self.parent.name} is {_format_levels(self.parent, self.parent_levels)}"
        return f"{self.question.name} must be {allowed_values} when {condition}"


def _format_levels(question: Question, levels: tuple[int, ...]) -> str:
    *first_values, last_value = (quoted(question.scale.levels[level]) for level in levels)
    return f"{', '.join(first_values)} or {last_value}" if first_values else last_value


def list_exclusions(rubric: Rubric) -> list[Exclusion]:
    """Return every pairwise rule by which one answer under `rubric` rules out another."""
    return [exclusion for question in rubric.questions for exclusion in _iter_exclusions(rubric, question)]


def find_violated_exclusions(rubric: Rubric, answers: Mapping[str, int]) -> list[Exclusion]:
    """Return the rules of `rubric` that one item's answers break.

    Args:
        rubric: the rubric under which the item was labelled.
        answers: level indices by question name. An absent or negative one is unanswered.
    """
    columns = {question.name: np.array([answers.get(question.name, MISSING)]) for question in rubric.questions}
    return [rule for rule in list_exclusions(rubric) if rule.find_violations(columns).any()]


def _iter_exclusions(rubric: Rubric, question: Question) -> Iterator[Exclusion]:
    """Yield the rules for `question`, from its parent upwards."""
    if (dependency := question.depends_on) is None:
        return
    otherwise = question.scale.require(dependency.otherwise, "The level")
    parent = rubric.question(dependency.question)
    asked_levels = {parent.scale.require(level, "The level") for level in dependency.when}
    unasked_levels = set(range(len(parent.scale))) - asked_levels
    if unasked_levels:
        yield Exclusion(question, (otherwise,), parent, tuple(sorted(unasked_levels)))
    if question.reserve_otherwise:
        other_levels = tuple(level for level in range(len(question.scale)) if level != otherwise)
        yield Exclusion(question, other_levels, parent, tuple(sorted(asked_levels)))
    # An ancestor's answer can force `parent` to a level under which `question` is not asked.
    for inherited in _iter_exclusions(rubric, parent):
        if unasked_levels.issuperset(inherited.allowed_levels):
            yield Exclusion(question, (otherwise,), inherited.parent, inherited.parent_levels)


def completed(rubric: Rubric, answers: Mapping[str, Ints], *, human: bool) -> dict[str, Ints]:
    """One rater's labels by question, with detection and the dependent questions' `otherwise` levels put in."""
    answers, primary = dict(answers), rubric.primary_question
    if (detection := rubric.detection) and (human or (answers[detection.name] != MISSING).any()):
        given, implied = (
            answers[detection.name],
            _implied_detection(detection, primary, answers[primary.name]),
        )
        open_ = (given < 0) & (implied != MISSING) if human else (given == MISSING)
        answers[detection.name] = np.where(open_, implied, given).astype(np.int8)
    for question in rubric.questions:
        if (rule := question.depends_on) is None:
            continue
        own, parent = answers[question.name], rubric.question(rule.question)
        gate = answers[parent.name]
        asked = np.isin(gate, [parent.scale.require(level, "The level") for level in rule.when])
        taken_up: bool | np.bool_ = (own != MISSING).any()
        if human:
            taken_up = (own[asked] != MISSING).mean() >= TAKEN_UP if asked.any() else taken_up or question is primary
        if taken_up:
            otherwise = question.scale.require(rule.otherwise, "The level")
            answers[question.name] = np.where((gate >= 0) & ~asked & (own < 0), otherwise, own)
    return answers


def _implied_detection(detection: Question, primary: Question, levels: Ints) -> Ints:
    """What the primary question's levels say of detection, if that is a plain yes or no."""
    if len(detection.scale) != 2 or len(detection.scale.positive) != 1 or not primary.scale.positive:
        return np.full_like(levels, MISSING)
    (yes,) = detection.scale.positive
    return np.where(levels < 0, levels, np.where(np.isin(levels, primary.scale.positive), yes, 1 - yes))
