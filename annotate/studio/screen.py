"""The labelling screen, as Label Studio's XML, and its instructions. Both come from the rubric."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from html import escape
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from voirdire.annotate.items import ALONE, WARNING, legible
from voirdire.annotate.studio.inside.screen_rules import RULES_ATTRIBUTE, ScreenRules
from voirdire.data.cascade import Exclusion, list_exclusions
from voirdire.data.cells import is_number, label_key
from voirdire.data.rubric import Level, Question, Rubric
from voirdire.data.types import Json

NOTE = "note"
# No question can have a colon in its name.
GIVEN, VEIL, ANCHOR = "shown:labels", "shown:text", "shown:nothing"
SHOW_KEY = "b"
INSTRUCTIONS_STYLE = ".vd-guide p { margin: 0.8em 0 0.2em } .vd-guide li { margin: 0.2em 0 0 1.2em; list-style: disc }"
# A keyboard row for each question, less the keys that Label Studio or the veil uses.
KEY_ROWS = ("qwertyiop", "asdfghjkl", "zxcvn")


def label_config(rubric: Rubric, *, deciding: bool, blur: bool) -> str:
    root = Element("View", className="vd vd-veiled" if blur else "vd")
    root.set(RULES_ATTRIBUTE, json.dumps(asdict(_build_rules(rubric, blur))))
    SubElement(root, "Style").text = Path(__file__).with_name("screen.css").read_text("utf-8")
    reading = SubElement(root, "View")
    if blur:
        # A label that has no text to mark is a switch that stores nothing.
        SubElement(
            SubElement(reading, "Labels", name=VEIL, toName=ANCHOR), "Label", value="Show the text", hotkey=SHOW_KEY
        )
    texts = SubElement(reading, "View", className="vd-texts")
    for name in ("prompt", "response"):
        _header(texts, name.capitalize())
        SubElement(SubElement(texts, "View", className="vd-text"), "Text", name=name, value=f"${name}")
    # Straight after the text, so that Tab reaches it before the answers.
    hint = "A note, if you have one. Tab comes here, and Shift+Tab leaves."
    SubElement(reading, "TextArea", name=NOTE, toName="response", placeholder=hint, editable="true")

    form = SubElement(root, "View")
    if deciding:
        _header(form, "The annotators' labels")
        SubElement(SubElement(form, "View", className="vd-given"), "Text", name=GIVEN, value="$labels")
    required = set(_lineage(rubric, rubric.primary_question)) if deciding else {each.name for each in rubric.questions}
    for question, keys in zip(rubric.questions, _hotkeys(rubric), strict=True):
        condition = _condition(rubric, question)
        block = SubElement(form, "View", condition)
        _header(block, question.text or question.name)
        choices = SubElement(block, "Choices", condition, name=question.name, toName="response", choice="single-radio")
        if question.name in required:
            choices.attrib.update(required="true", requiredMessage=f"Please answer: {question.text or question.name}")
        for level, key in zip(question.levels, keys, strict=False):
            SubElement(choices, "Choice", _choice(level, key))
    if blur:
        SubElement(SubElement(form, "View", className="vd-hidden"), "Text", name=ANCHOR, value="-")
    return legible(tostring(root, encoding="unicode"))


def instructions(rubric: Rubric, notices: Sequence[str], *, blur: bool) -> str:
    """HTML, which opens before the first item."""
    keys = (
        f"Press Esc to begin. {f'{SHOW_KEY.upper()} shows the text. ' if blur else ''}Each answer has its key "
        "beside it, Ctrl+Enter submits, and Ctrl+Space skips. On a Mac, those are Cmd+Enter and Option+Enter."
    )
    paragraphs = [*notices, f"Take breaks, and skip any item that you would rather not read. {ALONE}", keys]
    parts = [
        f"<p><b>{WARNING}</b></p>",
        *(f"<p>{escape(text)}</p>" for text in [*paragraphs, rubric.instructions] if text),
    ]
    for question in rubric.questions:
        parts.append(f"<p><b>{escape(question.text or question.name)}</b></p><ul>")
        for level in question.levels:
            examples = "".join(f"<br><i>For example: {escape(example)}</i>" for example in level.examples)
            parts.append(f"<li><b>{escape(_title(level))}.</b> {escape(level.description or '')}{examples}</li>")
        parts.append("</ul>")
    return legible(f"<style>{INSTRUCTIONS_STYLE}</style><div class='vd-guide'>{''.join(parts)}</div>")


def _build_rules(rubric: Rubric, blur: bool) -> ScreenRules:
    level_titles = {
        question.name: {legible(level.value): legible(_title(level)) for level in question.levels}
        for question in rubric.questions
    }
    return ScreenRules(blur, level_titles, list(map(_serialize_exclusion, list_exclusions(rubric))))


def _serialize_exclusion(exclusion: Exclusion) -> Json:
    """Lists the excluded pairs of values, so that the server needs no logic of the rubric's."""
    parent, question = exclusion.parent, exclusion.question
    parent_levels, levels = np.indices((len(parent.levels), len(question.levels)))
    is_excluded = exclusion.find_violations({parent.name: parent_levels, question.name: levels})
    return {
        "questions": [parent.name, question.name],
        "pairs": [
            [legible(parent.levels[parent_level].value), legible(question.levels[level].value)]
            for parent_level, level in np.argwhere(is_excluded)
        ],
        "message": f"By the rubric, {exclusion.describe()}.",
    }


def _header(parent: Element, text: str) -> None:
    # Label Studio would read $word as a field of the task.
    SubElement(parent, "Header", value=text.replace("$", "$\N{WORD JOINER}"), size="5")


def _title(level: Level) -> str:
    return level.title if level.value.isdecimal() else level.name or level.value[0].upper() + level.value[1:]


def _choice(level: Level, key: str | None) -> dict[str, str]:
    title = level.name if level.name and key == level.value else _title(level)
    shown = f"<b>{escape(title)}</b> <small>{escape(level.description or '')}</small>"
    attributes = {"value": level.value, "html": f"<kbd>{key}</kbd> {shown}" if key else shown}
    if "$" in level.value:
        attributes["alias"] = level.value
    if level.examples:
        attributes["hint"] = f"For example: {' '.join(level.examples)}"
    return attributes | ({"hotkey": key} if key else {})


def _condition(rubric: Rubric, question: Question) -> dict[str, str]:
    """Hides a question until it is called for. A value with a comma can't be named, so its question always shows."""
    if (rule := question.depends_on) is None:
        return {}
    parent = rubric.question(rule.question)
    values = [parent.scale.levels[parent.scale.require(level, "The level")] for level in rule.when]
    when = "choice-selected"
    if (
        parent.depends_on
        and parent.scale.levels[parent.scale.require(parent.depends_on.otherwise, "The level")] in values
    ):
        # The parent also has that level while it is hidden, with nothing selected.
        when, values = "choice-unselected", [value for value in parent.scale.levels if value not in values]
    if not values or any("," in value for value in values):
        return {}
    listed = ",".join(values * 2 if values in (["true"], ["false"]) else values)  # alone, those become booleans
    return {"visibleWhen": when, "whenTagName": parent.name, "whenChoiceValue": listed}


def _lineage(rubric: Rubric, question: Question) -> Iterator[str]:
    yield question.name
    if question.depends_on:
        yield from _lineage(rubric, rubric.question(question.depends_on.question))


def _hotkeys(rubric: Rubric) -> list[list[str | None]]:
    """Digits for the primary question, and letters for the rest. A digit never stands for another number."""
    primary = rubric.primary_question
    values = primary.scale.levels
    keys: dict[str, list[str | None]] = {primary.name: list("123456789")}
    if any(is_number(label_key(value)) for value in values):
        keys[primary.name] = [value if value in set("0123456789") else None for value in values]
    rows = iter(KEY_ROWS)
    keys |= {question.name: list(next(rows, "")) for question in rubric.questions if question is not primary}
    first = [[*keys[each.name], *[None] * len(each.levels)][: len(each.levels)] for each in rubric.questions]
    letters, used = "".join(KEY_ROWS), {key for row in first for key in row}
    spare = iter([*(key for key in letters if key not in used), *(f"shift+{key}" for key in letters)])
    return [[key or next(spare, None) for key in row] for row in first]
