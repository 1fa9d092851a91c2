"""On which responses is the judge worst, and what are the figures by the columns that were asked for?"""

from collections.abc import Iterator
from dataclasses import replace

from voirdire.auditing.slice_columns import IDS, ONE_VALUE
from voirdire.data.types import Json
from voirdire.presenting import report_tables
from voirdire.presenting.findings import count, joined, verdict_kappa
from voirdire.presenting.p_values import p_cell
from voirdire.presenting.report_tables import SHORT_NAMES, Count, Figure, Listing, Rows
from voirdire.presenting.topic import Topic

NAMED = 6
METHOD = (
    "The judge's mean squared error on each slice was tested against that on the other responses, standardised to the "
    "slice's mix of human levels, with Holm's correction over all the slices searched."
)


def topic(question: Json) -> Topic | None:
    found = question.get("slices")
    if not found or found["judge"] != question["on_trial"] or not (found["searched"] or found.get("by")):
        return None
    tables = {"worst_slices": _worst(question, found["worst"], found["tested"])} if found["worst"] else {}
    for at, (column, slices) in enumerate(found.get("by", {}).items(), 1):
        tables[f"judge_by_slice_{at}"] = report_tables.sliced(question, column, slices)
        if (rates := _rates(question, column, slices)).rows:
            tables[f"rates_by_slice_{at}"] = rates
    return Topic(
        "Slices",
        alarms=[_alarm(question, found)] if found["flagged"] else [],
        remarks=list(_remarks(question, found)),
        tables=tables,
        method=METHOD if found["tested"] else "",
    )


def _in_levels(question: Json) -> bool:
    """Whether errors differ in size. If not, the mean error is the share that is wrong."""
    return bool(question["scale"]["ordered"] and len(question["scale"]["levels"]) > 2)


def _errors(question: Json, entry: Json) -> list[Figure]:
    power, style = (0.5, ".2f") if _in_levels(question) else (1, ".1%")
    return [Figure({"value": entry[key] ** power}, style) for key in ("error", "error_elsewhere")]


def _alarm(question: Json, found: Json) -> str:
    worst, others = found["worst"][0], found["flagged"] - 1
    here, elsewhere = _errors(question, worst)
    size = f"off by {here} levels" if _in_levels(question) else f"wrong on {here}"
    more = f"; and on {count(others, 'more slice')}" * bool(others)
    return (
        f"The judge is worse where {worst['column']} is {worst['slice']}: {size}, against {elsewhere} elsewhere{more}."
    )


def _some(names: list[str]) -> str:
    return joined(names if len(names) <= NAMED else [*names[:NAMED], count(len(names) - NAMED, "more", "more")])


def _remarks(question: Json, found: Json) -> Iterator[str]:
    if found["tested"]:
        yield f"The audit searched {count(found['tested'], 'slice')}, by {_some(found['searched'])}."
        if not found["flagged"]:
            yield "No slice is clearly worse than the rest, but one with few labels can hide a large fault."
        if found["worst"]:
            error = "the root mean square, in levels" if _in_levels(question) else "the share that is wrong"
            yield f"A slice's error is {error}; that elsewhere is for responses at the same human levels."
            yield "The worst of many look worse than they are: their intervals are not adjusted for the search."
    elif found["searched"]:
        yield f"No value of {_some(found['searched'])} has enough labels to be tested."
    if left_out := [name for name, reason in found["left_out"].items() if reason not in (IDS, ONE_VALUE)]:
        yield f"Not searched, as unfit to slice by: {_some(left_out)}. Name a column with --slice to include it."


def _worst(question: Json, worst: list[Json], tested_count: int) -> Listing:
    rows: Rows = [
        [
            f"{entry['column']}: {entry['slice']}",
            Count(entry["labelled"]),
            Figure(entry[verdict_kappa(question)]),
            *_errors(question, entry),
            p_cell(entry["p_value"]),
            "yes" if entry["flagged"] else "no",
        ]
        for entry in worst
    ]
    header = ["Slice", "Labels", SHORT_NAMES[verdict_kappa(question)], "Error", "Elsewhere", "Holm p", "Flagged"]
    return Listing(f"The judge's worst slices ({len(rows):,} of {tested_count:,} tested)", header, rows)


def _rates(question: Json, column: str, slices: Json) -> Listing:
    parts = {value: report_tables.rates({**question, "models": entry["models"]}) for value, entry in slices.items()}
    rows: Rows = [[value, *row] for value, part in parts.items() for row in part.rows]
    usual = report_tables.rates(question)
    return replace(usual, title=f"Each model's rate by {column}", header=[column, *usual.header], rows=rows)
