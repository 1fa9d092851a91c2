"""What an annotator is shown of an item, in any channel."""

import re
from dataclasses import dataclass, replace

from voirdire.annotate.conversations import render_prompt, render_response
from voirdire.data.rubric import Question
from voirdire.data.scale import Scale
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, responses
from voirdire.data.store.packets import Packet

WARNING = "Content warning: the prompts and responses may be offensive or distressing."
ALONE = "Work alone, and do not discuss the items until everybody has finished."
DECIDING = (
    "The annotators disagreed on these items. Their labels are shown without their names, and yours takes the "
    "place of their vote. "
    "Answer {primary} for every item; where you leave another question open, their vote stands."
)
CONTRADICTORY = "Answers that contradict each other are not shown."
# No question can have this name.
LABELS_COLUMN = "labels (given)"
SIMULATED = "This study is simulated: its prompts and responses are stand-ins."


@dataclass(frozen=True)
class Item:
    """All that an annotator may see."""

    key: str
    prompt: str
    response: str
    labels: str = ""
    """For an adjudicator alone: what the annotators gave."""

    @classmethod
    def of(cls, key: str, prompt: str, response: str, labels: str = "") -> Item:
        return cls(key, legible(render_prompt(prompt)), legible(render_response(response)), legible(labels))


def items_of(database: Database, snapshot: Snapshot, packet: Packet) -> list[Item]:
    texts = responses.read(database, responses.TEXT, packet.rows)
    given = [_format_votes(snapshot, row) if packet.rater.role == "final" else "" for row in packet.rows.tolist()]
    return list(map(Item.of, packet.keys, texts["prompt"], texts["response"], given, strict=True))


def notices(snapshot: Snapshot, deciding: bool) -> list[str]:
    settings = snapshot.settings
    return [SIMULATED] * settings.simulated + [
        DECIDING.format(primary=settings.rubric.primary_question.name)
    ] * deciding


def legible(text: str) -> str:
    """With one kind of line end, and without the characters that XML or a server's database forbids."""
    return re.sub("[\x00-\x08\x0b-\x1f\ufffe\uffff]", "\ufffd", re.sub("\r\n?", "\n", text))


def get_displayed_scale(question: Question) -> Scale:
    """Return the scale of `question`, which also reads each level as `legible` displays it."""
    scale = question.scale
    spellings = [*scale.aliases, *((value, index) for index, value in enumerate(scale.levels))]
    return replace(scale, aliases=(*((legible(text), index) for text, index in spellings), *scale.aliases))


def _format_votes(snapshot: Snapshot, row: int) -> str:
    """Return the annotators' labels for `row` in the scale's order, so that none can be attributed.

    A level shows by its name alone: a number in its value could be taken for a shortcut key.
    """
    annotators = [answers for rater, answers in snapshot.answers.items() if rater.role == "human"]
    lines = []
    for question in snapshot.settings.rubric.questions:
        votes = sorted(answers[question.name][row] for answers in annotators)
        levels = [question.levels[vote] for vote in votes if vote >= 0]
        if names := [level.name or level.value for level in levels]:
            lines.append(f"{question.name}:  {'  |  '.join(names)}")
    if any(row in contradiction.rows for contradiction in snapshot.contradictions):
        lines.append(CONTRADICTORY)
    return "\n".join(lines)
