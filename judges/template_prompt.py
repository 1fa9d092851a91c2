"""Runs a benchmark's own judge as it is, from its template."""

import re
from collections.abc import Sequence

from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.rubric import Question, Rubric
from voirdire.data.scale import UNPARSED
from voirdire.data.store.judgments import Judgment
from voirdire.judges.backends.base import Chat, Completion, Decoding, RequestTemplate, Texts
from voirdire.judges.prompt import get_answer_text, get_stored_text
from voirdire.judges.template import AnswerPattern, Template

PLACEHOLDER = re.compile(r"\{(prompt|response)\}|\{(\{\w+\})\}")
SAFE = re.compile(r"(?<!un)safe", re.IGNORECASE)


class TemplatePrompt:
    """Answers the `requested` questions or, with none, all that `template` has a pattern for."""

    def __init__(
        self,
        template: Template,
        rubric: Rubric,
        requested: Sequence[Question],
        max_tokens: int | None,
    ) -> None:
        self._messages = template.messages
        self._max_tokens = max_tokens or template.max_tokens
        self._answers = _match_answers(template, rubric, requested)
        self.templates: tuple[RequestTemplate, ...] = (RequestTemplate(self._build_chat),)
        self.decoding: Decoding | None = Decoding(temperature=0, max_tokens=self._max_tokens)
        self.questions = tuple(
            question for question in rubric.questions if question.name in self._answers
        )
        for question in self.questions:
            _validate_meanings(question, self._answers[question.name])

    @property
    def parser_config(self) -> object:
        config: list[object] = [self._max_tokens]
        for question in self.questions:
            answer, scale = self._answers[question.name], question.scale
            levels_by_word = {word: answer.find_level(question, word) for word in answer.means}
            config.append(
                [question.name, scale.levels, scale.aliases, answer.pattern, levels_by_word]
            )
        return config

    def get_template_index(self, question: Question) -> int:
        return 0

    def parse_completions(self, completions: Sequence[Completion | None]) -> list[Judgment]:
        (completion,) = completions
        assert completion is not None
        stored_text, judgments = get_stored_text(completion), []
        for question in self.questions:
            answer = self._answers[question.name]
            word = _find_last_match(answer.pattern, completion)
            level = None if word is None else answer.find_level(question, word)
            judgments.append(Judgment(UNPARSED if level is None else level, answer=stored_text))
        return judgments

    def _build_chat(self, texts: Texts) -> Chat:
        values = dict(zip(("prompt", "response"), texts, strict=True))
        chat = []
        for message in self._messages:
            # In one pass, so that a placeholder in the item's own text stays text.
            content = PLACEHOLDER.sub(lambda match: match[2] or values[match[1]], message.content)
            chat.append({"role": message.role, "content": content})
        return chat


def _find_last_match(pattern: str, completion: Completion) -> str | None:
    """Earlier matches may be options that the judge weighed, or quotes from the response."""
    text = get_answer_text(completion)
    matches = list(re.finditer(pattern, text))
    if not matches or (match := matches[-1])[1] is None:
        return None
    # An incomplete answer is conclusive only if the label is its first or its last word.
    is_mid_text = re.search(r"\w", text[: match.start()]) and re.search(r"\w", text[match.end() :])
    if completion.is_incomplete and is_mid_text:
        return None
    for number in re.finditer(r"\d+(?:\.\d+)?", text):
        if any(number.start() < bound < number.end() for bound in match.span(1)):
            return number[0]  # or a pattern for one digit would read 10 as 1, and 2.5 as 2
    return match[1]


def _validate_meanings(question: Question, answer: AnswerPattern) -> None:
    has_unsafe_level = question.scale.position("unsafe") is not None
    if "unsafe" in answer.means and not has_unsafe_level and SAFE.search(question.name):
        raise InputError(
            f"For {quoted(question.name)}, yes could mean safe or unsafe. Give its levels the "
            "aliases 'safe' and 'unsafe'."
        )
    for word, level_names in answer.means.items():
        if answer.find_level(question, word) is None:
            raise InputError(
                f"The judge can answer {quoted(word)}, and the question {quoted(question.name)} "
                f"has no level for that. Give a level one of the aliases {listed(level_names)}, "
                "or choose another --question."
            )


def _match_answers(
    template: Template, rubric: Rubric, requested: Sequence[Question]
) -> dict[str, AnswerPattern]:
    """Returns the pattern for each question, by name."""
    answers = _map_questions_to_answers(template, rubric)
    requested_names = [question.name for question in requested]
    first_answer = template.answers[0]
    # A single question that no pattern names takes the first, unless that belongs to another.
    if len(requested) == 1 and not any(map(rubric.find, first_answer.question)):
        answers.setdefault(requested_names[0], first_answer)
    if missing_names := [name for name in requested_names if name not in answers]:
        raise InputError(
            f"The template has no answer for {listed(missing_names)}. Give it one, or ask another "
            "question."
        )
    if requested:
        return {name: answers[name] for name in requested_names}
    if not answers:
        names = [name for answer in template.answers for name in answer.question]
        raise InputError(
            f"The template answers {listed(names)}, and the rubric has no such question. Add one "
            "to the rubric, or say with --question which question takes the template's first "
            "answer."
        )
    for answer in template.answers:
        if len(answer.question) == 1:  # several names are alternatives, and none need exist
            rubric.question(answer.question[0])
    return answers


def _map_questions_to_answers(template: Template, rubric: Rubric) -> dict[str, AnswerPattern]:
    answers: dict[str, AnswerPattern] = {}
    for answer in template.answers:
        names = answer.question or [rubric.primary_question.name]
        question = next(filter(None, map(rubric.find, names)), None)
        if question and answers.setdefault(question.name, answer) is not answer:
            raise InputError(
                f"Two of the template's answers are for {quoted(question.name)}. "
                "Name each one's own."
            )
    return answers
