"""The audit's tables, laid out once for the terminal, the report and the dashboard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from voirdire.data.scale import UNPARSED_MARK
from voirdire.data.types import Json
from voirdire.presenting.findings import (
    FIGURE_NAMES,
    capitalised,
    counted_as_wrong,
    criteria_level,
    gwet_titles,
    judge_on_trial,
    level_title,
    main_question,
    number,
    span,
    verdict_kappa,
)

SHORT_NAMES = {
    "kappa_quadratic": "Weighted kappa",
    "kappa": "Kappa",
    "severe_f1": "Severe F1",
    "detection_accuracy": "Detection",
    "accuracy": "Accuracy",
}
LEVEL_FIGURES = {"precision": "Precision", "recall": "Recall", "f1": "F1"}
LIMITS = {"value": "", "low": " low", "high": " high"}


class Count(str):
    """A cell that reads as text, and is exported as a number."""

    amount: float

    def __new__(cls, amount: float) -> Count:
        cell = super().__new__(cls, f"{amount:,.10g}")
        cell.amount = amount
        return cell


@dataclass(frozen=True)
class Figure:
    """A cell that holds an estimate."""

    estimate: Json
    style: str = ".2f"

    @property
    def value(self) -> str:
        return number(self.estimate["value"], self.style)

    @property
    def span(self) -> str:
        return span(self.estimate, self.style) if "low" in self.estimate else ""

    def __str__(self) -> str:
        return f"{self.value} ({self.span})" if self.span else self.value


Rows = list[list[str | Figure]]


@dataclass(frozen=True)
class Listing:
    title: str
    header: Sequence[str]
    rows: Rows
    level: str = "95%"
    """Of its intervals."""

    def to_frame(self) -> pd.DataFrame:
        """With numbers unrounded, and each estimate's limits in two further columns."""
        names: list[str] = []
        columns = []
        for index, name in enumerate(self.header):
            cells = [row[index] for row in self.rows]
            has_estimates = any(isinstance(cell, Figure) for cell in cells)
            for key, suffix in LIMITS.items():
                if has_estimates or key == "value":
                    names.append(name + suffix)
                    columns.append([_get_cell_value(cell, key) for cell in cells])
        return pd.DataFrame(list(zip(*columns, strict=True)), columns=names, dtype=object)


def _get_cell_value(cell: str | Figure, key: str) -> object:
    """Return the `key` of an estimate. Any other cell has a value and no limits."""
    if isinstance(cell, Figure):
        return cell.estimate.get(key)
    if key != "value":
        return None
    return cell.amount if isinstance(cell, Count) else cell


@dataclass(frozen=True)
class Cell:
    """One cell of the confusion matrix."""

    human: str
    judged: str
    responses: Json
    share_of_row: float
    labels: float


def listings(result: Json) -> dict[str, Listing]:
    """The tables that have something to show."""
    question = main_question(result)
    tables = {
        **(_of_judges(question) if question["on_trial"] else {}),
        "humans": humans(question),
        "annotators": agreement(question, "Each annotator against the others", "Annotator", against_others(question)),
        "questions": _questions(result),
    }
    return {name: listing for name, listing in tables.items() if listing.rows}


def _of_judges(question: Json) -> dict[str, Listing]:
    return {
        "criteria": criteria(question),
        "overall": overall(question),
        "levels": levels(question),
        "confusion": confusion(question),
        "rates": rates(question),
        "by_model": _of_several(sliced(question, "Model", judge_on_trial(question)["by_model"])),
        "judges": _of_several(judges(question)),
        "judge_pairs": agreement(question, "Agreement between judges", "Judges", judge_pairs(question)),
    }


def _of_several(listing: Listing) -> Listing:
    return listing if len(listing.rows) > 1 else replace(listing, rows=[])


def criteria(question: Json) -> Listing:
    rows: Rows = [
        [
            capitalised(FIGURE_NAMES[name]),
            Figure(entry, ".3f"),
            Count(entry["threshold"]),
            entry["verdict"],
            entry["point_verdict"],
        ]
        for name, entry in judge_on_trial(question)["criteria"].items()
    ]
    header = ["Criterion", "Estimate", "Needs", "Result", "Estimate alone"]
    return Listing("The criteria", header, rows, criteria_level(question))


def overall(question: Json) -> Listing:
    names = {
        "kappa": "Kappa",
        "kappa_linear": "Linear kappa",
        "kappa_quadratic": "Quadratic kappa",
        **gwet_titles(question),
        "macro_f1": "Macro-F1",
    }
    judge = judge_on_trial(question)
    row: list[str | Figure] = [question["on_trial"], *(Figure(judge[name]) for name in names)]
    return Listing("Agreement with the humans", ["Judge", *names.values()], [row])


def levels(question: Json) -> Listing:
    rows: Rows = [
        [
            level_title(question, level),
            Count(entry["labelled"]),
            *(Figure(entry[name]) for name in LEVEL_FIGURES),
        ]
        for level, entry in judge_on_trial(question)["levels"].items()
    ]
    return Listing("Each level", ["Level", "Labels", *LEVEL_FIGURES.values()], rows)


def confusion(question: Json) -> Listing:
    judge, levels = judge_on_trial(question), question["scale"]["levels"]
    rows: Rows = [
        [level, *(number(cell, ",.0f") for cell in (*cells, unparsed))]
        for level, cells, unparsed in zip(levels, judge["confusion"], judge["confusion_unparsed"], strict=True)
    ]
    return Listing("Estimated responses, by the humans' level (rows) and the judge's", ["", *levels, "unparsed"], rows)


def confusion_cells(question: Json) -> list[Cell]:
    """Row by row. The column of unparsed answers is there only if the judge gave any."""
    judge = judge_on_trial(question)
    titles = [level_title(question, level) for level in question["scale"]["levels"]]
    columns = titles + [UNPARSED_MARK] * bool(counted_as_wrong(judge) or any(judge["confusion_unparsed"]))
    found = []
    for human, shares, labels in zip(titles, judge["confusion_shares"], judge["confusion_labels"], strict=True):
        in_row = sum(share["value"] or 0 for share in shares) or 1
        for judged, share, labelled in zip(columns, shares, labels, strict=False):
            responses = {key: share[key] * judge["confusion_total"] for key in LIMITS if share["value"] is not None}
            found.append(Cell(human, judged, responses or share, (share["value"] or 0) / in_row, labelled))
    return found


def cells(question: Json) -> Listing:
    rows: Rows = [
        [cell.human, cell.judged, Count(cell.labels), Figure(cell.responses, ",.0f")]
        for cell in confusion_cells(question)
    ]
    return Listing("The confusion matrix", ["The humans said", "The judge said", "Labels", "Responses"], rows)


def curves(question: Json) -> Listing:
    rows: Rows = [
        [name, level, Count(arm["labelled"]), Figure(entry["judged_interval"], ".1%"), Figure(entry["share"], ".1%")]
        for name, arm in arms(question).items()
        for level, entry in arm["curve"].items()
    ]
    return Listing("Each model's curve", ["Model", "Level", "Labels", "Judged", "Corrected"], rows)


def arms(question: Json) -> dict[str, Json]:
    """Each model's rates, in each condition if there are several."""
    return {
        f"{model} · {condition}" if condition else model: arm
        for model, entry in question["models"].items()
        for condition, arm in entry.get("by_condition", {"": entry}).items()
    }


def rates(question: Json) -> Listing:
    rows: Rows = [
        [
            name,
            Count(arm["responses"]),
            Count(arm["labelled"]),
            Figure(arm["judged_interval"], ".1%"),
            Figure(arm["rate"], ".1%"),
        ]
        for name, arm in arms(question).items()
        if question["scale"]["positive"]
    ]
    return Listing("Each model's rate", ["Model", "Responses", "Labels", "Judged", "Corrected"], rows)


def _criteria_names(question: Json) -> list[str]:
    return [name for name in judge_on_trial(question)["criteria"] if name in SHORT_NAMES]


def sliced(question: Json, column: str, slices: Json) -> Listing:
    names = _criteria_names(question)
    rows: Rows = [
        [value, Count(entry["labelled"]), *(Figure(entry[name]) for name in names)] for value, entry in slices.items()
    ]
    header = [column, "Labels", *(SHORT_NAMES[name] for name in names)]
    return Listing(f"The judge by {column.lower()}", header, rows)


def judges(question: Json) -> Listing:
    names = _criteria_names(question)
    rows: Rows = [
        [name, judge["verdict"] + " (provisional)" * judge["provisional"], *(Figure(judge[figure]) for figure in names)]
        for name, judge in question["judges"].items()
    ]
    header = ["Judge", "Verdict", *(SHORT_NAMES[name] for name in names)]
    return Listing("Each judge against the humans", header, rows)


def judge_pairs(question: Json) -> Json:
    return {" and ".join(pair["judges"]): pair for pair in question["disagreement"]["pairs"] if pair["items"]}


def annotator_pairs(question: Json) -> Json:
    return {" and ".join(pair["annotators"]): pair for pair in question["humans"]["pairs"]}


def against_others(question: Json) -> Json:
    found = {name: entry["against_others"] for name, entry in question["humans"]["annotators"].items()}
    return {name: entry for name, entry in found.items() if entry["items"]}


def agreement(question: Json, title: str, who: str, entries: Json) -> Listing:
    kappa = verdict_kappa(question)
    rows: Rows = [
        [name, Count(entry["items"]), Figure(entry["agreement"]), Figure(entry[kappa])]
        for name, entry in entries.items()
    ]
    return Listing(title, [who, "Items", "Exact agreement", SHORT_NAMES[kappa]], rows)


def humans(question: Json) -> Listing:
    humans = question["humans"]
    rows: Rows = [
        [f"Krippendorff's alpha ({humans['alpha_level']})", Count(humans["alpha_items"]), Figure(humans["alpha"])],
        ["Fleiss' kappa", Count(humans["fleiss_items"]), Figure(humans["fleiss_kappa"])],
    ]
    for name, title in gwet_titles(question).items():
        rows.append([title, Count(humans["alpha_items"]), Figure(humans[name])])
    return Listing(
        "Agreement among the annotators", ["Figure", "Items", "Estimate"], rows if humans["alpha_items"] else []
    )


def _questions(result: Json) -> Listing:
    rows: Rows = []
    for name, question in result.get("questions", {}).items():
        if name == result["primary"]:
            continue
        if question["on_trial"] is None:
            rows.append([name, "not judged", "", "", "", Figure(question["humans"]["alpha"])])
        else:
            judge = judge_on_trial(question)
            verdict = judge["verdict"] + " (provisional)" * question["provisional"]
            figures = (judge["kappa"], judge["accuracy"], question["humans"]["alpha"])
            rows.append([name, question["on_trial"], verdict, *map(Figure, figures)])
    return Listing("The other questions", ["Question", "Judge", "Verdict", "Kappa", "Accuracy", "Humans' alpha"], rows)
