"""A question's levels, and the reading of labels against them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voirdire.data.cells import MISSING_MARKS, cell_text, distinct_texts, folded, is_failure, is_fraction, label_key
from voirdire.data.errors import InputError, choices, listed, quoted
from voirdire.data.table import Table
from voirdire.data.types import Ints, Json

MAX_LEVELS = 50

# A label is its level's position on the scale, or one of these.
MISSING, UNPARSED, SKIPPED = -1, -2, -3

# Up to this share of a judge's answers, a fraction is a slip of the judge's. Beyond it, it is how the judge scores.
STRAY_FRACTIONS = 0.01

SKIP_MARK = "skipped"
SKIP_MARKS = frozenset({"skip", SKIP_MARK})

UNPARSED_MARK = "(unparsed)"

ORDINAL, NOMINAL = QUESTION_TYPES = ("ordinal", "nominal")


def parse_question_type(name: object) -> str:
    """Return the member of QUESTION_TYPES that `name` spells, in any case."""
    if (question_type := folded(str(name))) not in QUESTION_TYPES:
        raise InputError(f"There is no question type {quoted(name)}. {choices(name, QUESTION_TYPES)}")
    return question_type


@dataclass(frozen=True)
class Scale:
    """Levels from low to high. `positive` and `severe` are positions; empty where they don't apply."""

    levels: tuple[str, ...]
    ordered: bool
    positive: tuple[int, ...] = ()
    severe: tuple[int, ...] = ()
    aliases: tuple[tuple[str, int], ...] = ()
    inferred: bool = False

    def __post_init__(self) -> None:
        if len(self.levels) > MAX_LEVELS:
            raise InputError(
                f"The scale has {len(self.levels)} levels and the limit is {MAX_LEVELS}. Group them first."
            )
        if not self.levels or "" in self.levels:
            raise InputError(f"A level is empty in [{listed(self.levels)}]. Give each level a value.")
        for level, count in Counter(map(folded, self.levels)).items():
            if count > 1:
                raise InputError(f"The level {quoted(level)} is listed {count} times. List it once.")

    def __len__(self) -> int:
        return len(self.levels)

    @classmethod
    def of(cls, levels: Iterable[object], *, ordered: bool = True) -> "Scale":
        return cls(tuple(cell_text(level).strip() for level in levels), ordered)

    def marked(self, positive: Sequence[object] | None, severe: Sequence[object] | None) -> "Scale":
        """With its positive and severe levels set. An ordered scale has defaults for both."""
        has_defaults = self.ordered and len(self) > 1

        def positions(values: Sequence[object] | None, role: str, default_start: int) -> tuple[int, ...]:
            if values is None:
                return tuple(range(default_start, len(self))) if has_defaults else ()
            return tuple(sorted({self.require(value, f"The {role} level") for value in values}))

        return replace(
            self, positive=positions(positive, "positive", 1), severe=positions(severe, "severe", len(self) // 2)
        )

    @cached_property
    def _positions(self) -> dict[str, int]:
        spellings = [*self.aliases, *((level, position) for position, level in enumerate(self.levels))]
        # Later entries win, so a level's own spelling beats an alias, and 1.10 is not taken for 1.1.
        return {key(text): position for key in (label_key, folded) for text, position in spellings}

    def position(self, text: str) -> int | None:
        return self._positions.get(folded(text), self._positions.get(label_key(text)))

    def require(self, value: object, role: str) -> int:
        position = self.position(cell_text(value))
        if position is None:
            raise InputError(f"{role} {quoted(value)} is not on the scale. {choices(value, self.levels)}")
        return position

    def judge_labels(self, table: Table, column: str) -> Ints:
        """A judge's column as positions. An answer that is empty or off the scale is unparsed."""
        rows, texts = distinct_texts(table.column(column))
        found = [self.position(text) for text in texts]
        labels = np.array([UNPARSED if at is None else at for at in found], dtype=np.int8)[rows]
        off_scale = ["" if at is not None or is_failure(text) else text for at, text in zip(found, texts, strict=True)]
        strange, fractions = (np.array([*map(test, off_scale)], dtype=bool)[rows] for test in (bool, is_fraction))
        if fractions.sum() > STRAY_FRACTIONS * (labels >= 0).sum():
            first = int(fractions.argmax())
            raise table.error(
                first,
                column,
                f"{quoted(texts[rows[first]])} is not on the scale {listed(self.levels)}, and scores are never "
                f"rounded ({fractions.sum():,} such). State the lowest score of each level above the first with "
                "--cuts, or the level of each score with --map.",
            )
        # A judge that is mostly off the scale was nearly always asked on another one.
        if strange.sum() >= 10 and strange.sum() > (labels >= 0).sum():
            common = [texts[at] for at, _ in Counter(rows[strange].tolist()).most_common(5)]
            raise table.error(
                int(strange.argmax()),
                column,
                f"{strange.sum():,} of {len(rows):,} answers are not on the scale {listed(self.levels)}; "
                f"the most common are {listed(common)}. Use this judge's scale, or give each its level with --map.",
            )
        return labels

    def human_labels(self, table: Table, column: str) -> Ints:
        """A person's column as positions. A label off the scale is an error."""
        rows, texts = distinct_texts(table.column(column))
        labels = np.empty(len(texts), dtype=np.int8)
        for at, text in enumerate(texts):
            if (position := self.position(text)) is not None:
                labels[at] = position
            elif not text or folded(text) in MISSING_MARKS:
                labels[at] = MISSING
            elif folded(text) in SKIP_MARKS:
                labels[at] = SKIPPED
            else:
                raise table.error(
                    int((rows == at).argmax()),
                    column,
                    f"{quoted(text)} is not on the scale. Use one of {listed(self.levels, MAX_LEVELS)}, "
                    "or leave the cell empty.",
                )
        return labels[rows]

    def to_dict(self) -> Json:
        return {
            "levels": list(self.levels),
            "ordered": self.ordered,
            "positive": [self.levels[at] for at in self.positive],
            "severe": [self.levels[at] for at in self.severe],
            "inferred": self.inferred,
        }
