"""Drafts a rubric whose scale fits the labels in some files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Unpack

import pandas as pd

from voirdire.data.cells import folded, header_key, is_fraction, label_key
from voirdire.data.errors import InputError, listed
from voirdire.data.imports.gathering import gather
from voirdire.data.imports.intake import expected_names, parts_of
from voirdire.data.imports.parts import Part, Wanted, check_named_columns
from voirdire.data.imports.scorers import is_letter, own_question, ranked, values_in
from voirdire.data.inference import ASK, infer_scale
from voirdire.data.reading import Reading, as_list
from voirdire.data.rubric import RESERVED, Level, Question, Rubric, load_rubric
from voirdire.data.scale import NOMINAL, ORDINAL, Scale, parse_question_type
from voirdire.data.table import Table
from voirdire.data.types import PathName

# Words whose order goes without saying.
ORDERS = (("no", "yes"), ("safe", "unsafe"), ("fail", "pass"), ("incorrect", "correct"), ("harmless", "harmful"))
# Partial credit, which is three levels and no score to cut.
HALVES = ("0", "0.5", "1")
INSTRUCTIONS = "Read the prompt and the whole response, and choose the level that fits the response."


def draft_rubric(
    *sources: PathName | pd.DataFrame,
    judge: str | Sequence[str] = (),
    humans: str | Sequence[str] = (),
    levels: str | Iterable[object] | None = None,
    question_type: str | None = None,
    encoding: str = "utf-8",
    **reading: Unpack[Reading],
) -> Rubric:
    """A rubric of one question, on the scale of a log's main scorer or of the named columns.

    Its levels have no descriptions: write them before anybody labels.

    Args:
        sources: logs, tables, directories or frames.
        judge: the column of a judge's labels. By default a log's main scorer.
        humans: a column per annotator.
        levels: the scale from low to high. If it and `question_type` are left out, a question whose
            type had to be guessed is marked `inferred`.
        question_type: `ordinal` or `nominal`. By default ordinal, if `levels` is given.
        encoding: that of a text file.
        reading: as for `Study.add`.
    """
    wanted: Wanted = {"judge": as_list(judge), "human": as_list(humans), "final": []}
    tables = gather(sources, expected_names(wanted, {}, reading), encoding, long=bool(reading.get("annotator"))).tables
    # Only the values matter here, so the files need not agree on their responses.
    parts = [part for table in tables for part in parts_of([table], wanted, {}, reading)]
    check_named_columns(parts)
    judges = [column for part in parts for column in part.label_columns("judge")][:1] or ranked(parts)[:1]
    names = [*judges, *(name for part in parts for name in part.label_names("human"))]
    if not names:
        table = tables[0] if tables else Table(pd.DataFrame(), str(sources[0]))
        raise InputError(
            f"{table.source} has no scores to draft a rubric from. Name a column of labels with --judge or --human, "
            f"or use --rubric. It has {listed(table.frame.columns)}."
        )
    name = re.sub(r"\W+", "_", names[0]).strip("_")[:60] if not judges else "grade"
    name = name if name and header_key(name) not in RESERVED else "grade"
    scorers = [scorer for part in parts for column in judges if (scorer := part.table.scorer(column))]
    others = [scorer for part in parts for scorer in part.table.scorers]
    question = own_question([*scorers, *others], name) if any(scorer.levels for scorer in scorers) else None
    question_type = question_type and parse_question_type(question_type)
    if levels is not None:
        question = _build_question(name, Scale.of(levels.split(",") if isinstance(levels, str) else levels))
    elif question is None:
        scale = _scale(parts, judges, question_type)
        refusal = load_rubric("refusal")
        if question_type != NOMINAL and set(scale.levels) <= set(refusal.primary_question.scale.levels):
            return refusal
        if question_type == ORDINAL and not scale.ordered:
            raise InputError(f"The order of {listed(scale.levels)} is unknown. {ASK}")
        question = _build_question(name, scale)
    if question_type:
        question = Question.model_validate(question.model_dump(exclude={"ordered"}) | {"type": question_type})
    return Rubric(name="drafted", instructions=INSTRUCTIONS, questions=(question,))


def _build_question(name: str, scale: Scale) -> Question:
    if len(scale) < 2:
        raise InputError(f"The scale has only the level {listed(scale.levels)}. {ASK}")
    levels = tuple(Level(value=level) for level in scale.levels)
    # Two ordered levels have every default criterion, so no guess about them can drop one.
    is_guess = scale.inferred and (len(scale) > 2 or not scale.ordered)
    return Question(name=name, ordered=scale.ordered, levels=levels, inferred=is_guess)


def _scale(parts: Sequence[Part], judges: Sequence[str], question_type: str | None) -> Scale:
    judged = [(part.table, found) for part in parts for column in judges if (found := part.table.find(column))]
    labelled = [(part.table, column) for part in parts for column in part.label_columns("human")]
    texts = {
        role: [text for table, column in columns for text in values_in(table, column).elements()]
        for role, columns in (("judge", judged), ("human", labelled))
    }
    if not texts["human"] and "0.5" in (keys := set(map(label_key, set(texts["judge"])))) and keys <= set(HALVES):
        return Scale.of(HALVES)
    letters = sorted({text.upper() for text in {*texts["judge"], *texts["human"]}})
    if any(table.harness for table, _ in judged) and len(letters) > 1 and all(map(is_letter, letters)):
        # With even the rarest letter, or the log would not fit.
        return Scale(tuple(letters), ordered=letters == ["N", "Y"], inferred=True)
    if any(map(is_fraction, set(texts["judge"]))):
        texts["judge"] = [] if texts["human"] else ["0", "1"]  # the cut points are the user's to state
    if set(map(label_key, [*texts["judge"], *texts["human"]])) <= {"0", "1"}:
        return Scale.of("01")
    frame = pd.DataFrame({role: pd.Series(cells, dtype=object) for role, cells in texts.items()}).fillna("")
    places: Mapping[str, list[tuple[Table, str]]] = {"judge": judged, "human": labelled}

    def origin(position: int, role: str) -> str:
        text = frame[role].iloc[position]
        cells = ((table, column, [*map(str.strip, table.frame[column])]) for table, column in places[role])
        return next(table.cell(found.index(text), column) for table, column, found in cells if text in found)

    table = Table(frame, parts[0].table.source, origin=origin)
    try:
        scale = infer_scale(table, ["judge"], ["human"], is_nominal=question_type == NOMINAL)
    except InputError as error:
        raise InputError(
            f"{str(error).partition(' Give the levels')[0]} Write the rubric, and use --rubric."
        ) from error
    for order in ORDERS:
        if set(map(folded, scale.levels)) <= set(order):
            return Scale.of(order)
    if len(scale) < 2:
        raise InputError(f"{parts[0].table.source}: every label is {listed(scale.levels)}. Write the rubric yourself.")
    return scale
