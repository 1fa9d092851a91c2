"""Puts scores on the scale as the user says: by a map of values, and by cut points."""

import math
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voirdire.data.cells import (
    UNSCORED,
    cell_text,
    distinct_texts,
    folded,
    header_key,
    label_key,
    may_be_thousands,
    score_in,
)
from voirdire.data.errors import InputError, listed, quoted
from voirdire.data.reading import Reading, as_list
from voirdire.data.scale import SKIP_MARKS, Scale
from voirdire.data.table import Table

EVERY = "*"


@dataclass(frozen=True)
class Recoding:
    """Each rule is under its column's name, under EVERY, or under "" if the user named no column."""

    maps: dict[str, dict[str, str]]
    cuts: dict[str, list[float]]
    judges: int
    """How many of the label columns are judges'."""
    columns: int

    @classmethod
    def of(cls, reading: Reading, judges: Collection[str], humans: Collection[str]) -> Recoding:
        columns = {*judges, *humans}
        maps: dict[str, dict[str, str]] = {}
        given = reading.get("value_map") or ()
        if isinstance(given, Mapping):
            maps[""] = {label_key(cell_text(old)): cell_text(new).strip() for old, new in given.items()}
        else:
            for spec in as_list(given):
                scope, rest = _scoped(spec, columns)
                _add_pairs(maps.setdefault(scope, {}), rest)
        points = [] if reading.get("cuts") is None else as_list(reading.get("cuts"))
        specs = [",".join(map(str, points))] if points and not isinstance(points[0], str) else points
        cuts: dict[str, list[float]] = {}
        for scope, rest in (_scoped(spec, columns) for spec in specs):
            cuts[scope] = _rising([*map(str, cuts.get(scope, ())), *rest.split(",")], columns)
        return cls(maps, cuts, len(set(map(header_key, judges))), len(set(map(header_key, columns))))

    def cuts_for(self, name: str, *, judge: bool) -> list[float]:
        scopes = (header_key(name), EVERY, "") if judge else (header_key(name),)
        return next((self.cuts[scope] for scope in scopes if scope in self.cuts), [])

    def applied(self, table: Table, column: str, name: str, scale: Scale | None, *, judge: bool) -> Table:
        """`name` is what the user calls the column. The same table comes back if no rule bears on it."""
        stated = self.maps.get(EVERY, {}) | self.maps.get(header_key(name), {})
        mapping, cuts = self.maps.get("", {}) | stated, self.cuts_for(name, judge=judge)
        if not mapping and not cuts:
            return table
        rows, texts = distinct_texts(table.frame[column])
        keys = [label_key(text) for text in texts]
        new = {at: mapping[key] for at, key in enumerate(keys) if key in mapping}
        scores = {at: score for at, text in enumerate(texts) if at not in new and (score := score_in(text)) is not None}

        def error(at: int, problem: str) -> InputError:
            return table.error(int((rows == at).argmax()), column, f"{quoted(texts[at])} {problem}")

        if cuts and (either := [at for at, key in enumerate(keys) if at not in new and may_be_thousands(key)]):
            # Only the column's other cells can tell what the comma of 1,000 is.
            if not any("," in texts[at] for at in scores):
                raise error(either[0], "has a comma that may mark decimals or thousands. Write a point or none.")
            scores |= {at: float(keys[at].replace(",", ".")) for at in either}
        if cuts and scores:
            if scale is None or len(cuts) != len(scale) - 1 or not scale.ordered:
                raise InputError(_unfitting_cuts(table, name, cuts, scale))
            if (code := _failure_code(scores, cuts)) is not None:
                fix = f"Give its level, or none if it is, as --map {name}:{texts[code]}="
                raise error(code, f"lies apart from the other scores, and may be a code for failure. {fix}")
            new |= {at: scale.levels[bisect_right(cuts, score)] for at, score in scores.items()}
        for at, level in new.items():
            if scale is None:
                continue
            if level and folded(level) not in SKIP_MARKS:
                scale.require(level, "In --map, the level")
            if at in scores:
                unclear = self.judges > 1 and not self.cuts.keys() & {header_key(name), EVERY}
            else:
                unclear = self.columns > 1 and keys[at] not in stated
            if unclear and scale.position(texts[at]) not in (None, scale.position(level)):
                option = "--cuts" if at in scores else "--map"
                fix = f"Name each column that it is for, as {option} {name}:..., or all as {option} '{EVERY}:...'."
                raise error(at, f"is a level already, and {option} would make it {quoted(level)}. {fix}")
        if not new:
            return table
        failed = [f"{UNSCORED}: {text}" if judge else "" for text in texts]
        cells = [(new[at] or failed[at]) if at in new else text for at, text in enumerate(texts)]
        return table.with_column(column, np.array(cells, dtype=object)[rows])


def _scoped(spec: str, columns: Collection[str]) -> tuple[str, str]:
    """A column's name may hold colons itself, so the longest that fits is taken."""
    known = {EVERY, *map(header_key, columns)}
    ends = [at for at, letter in enumerate(spec) if letter == ":" and header_key(spec[:at]) in known]
    if ends:
        return header_key(spec[: ends[-1]]), spec[ends[-1] + 1 :]
    name, colon, rest = spec.partition("=")[0].partition(":")
    if colon and rest.strip() and not rest.startswith(" "):
        raise InputError(
            f"{quoted(spec)} starts with {quoted(name)}, which is none of the label columns {listed(sorted(columns))}. "
            f"Correct it, or start with '{EVERY}:' if the colon is part of a value."
        )
    return "", spec


def _add_pairs(mapping: dict[str, str], text: str) -> None:
    pairs = text.split(",")
    for pair in pairs if all("=" in pair for pair in pairs) else [text]:
        old, equals, new = pair.rpartition("=")
        if not equals or not old.strip() or (len(pairs) > 1 and pair == text and "," in new):
            raise InputError(f"--map {quoted(text)} is unclear. Write it as yes=unsafe,no=safe.")
        if mapping.setdefault(label_key(old), new.strip()) != new.strip():
            raise InputError(f"--map gives {quoted(old)} two levels. Give it one.")


def _rising(texts: Sequence[str], columns: Collection[str]) -> list[float]:
    cuts = [score for text in texts if (score := score_in(text)) is not None and math.isfinite(score)]
    if len(cuts) < len(texts) or cuts != sorted(set(cuts)):
        raise InputError(
            f"--cuts {quoted(','.join(texts))} is not a rising list of numbers. Write it as 0.25,0.75, with decimal "
            f"points, or as COL:0.25,0.75 for one of {listed(sorted(columns))}."
        )
    return cuts


def _unfitting_cuts(table: Table, name: str, cuts: Sequence[float], scale: Scale | None) -> str:
    start = f"{table.source}, column {quoted(name)}: --cuts makes {len(cuts) + 1} levels"
    if scale is None or not scale.ordered:
        return f"{start}, and they need an order. Give them from low to high with --levels, or in the rubric."
    return (
        f"{start}, and the scale has {len(scale)}: {listed(scale.levels)}. Give the lowest score of each level above "
        "the first, with decimal points, and as COL:A,B if it is for one column."
    )


def _failure_code(scores: Mapping[int, float], cuts: Sequence[float]) -> int | None:
    """The only negative score, such as -1, or the only one above 1 where the cuts are for scores from 0 to 1."""
    below = [at for at, score in scores.items() if score < 0 < cuts[0]]
    above = [at for at, score in scores.items() if score > 1 > cuts[-1]]
    lone = (each[0] for each in (below, above) if len({scores[at] for at in each}) == 1)
    return next((at for at in lone if scores[at].is_integer()), None)
