"""An audit in the terminal: one screen by default, or every table."""

import io
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from voirdire.data.types import Json
from voirdire.presenting import findings, provenance
from voirdire.presenting.findings import FIGURE_NAMES, capitalised, number, span, with_span
from voirdire.presenting.lines import table, text
from voirdire.presenting.report_tables import SHORT_NAMES, Figure, Listing, listings
from voirdire.presenting.topic import Topic
from voirdire.presenting.topics import topics

STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
MODELS_SHOWN, JUDGES_SHOWN = 6, 2
SCREEN_WIDTH, SCREEN_LINES, NAME_WIDTH = 80, 23, 38


def plain_text(view: RenderableType, width: int) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=width, color_system=None, force_jupyter=False).print(view)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def audit_view(result: Json, full: bool = False) -> RenderableType:
    question = findings.main_question(result)
    verdict, criteria, gap = [*_verdict(result, question)], _criteria(question), Text()
    others, remarks = [*map(text, _other_judges(question))], [*map(text, _remarks(question))]
    caveats = text(" ".join([findings.basis(question), *findings.cautions(question)]))
    answered = topics(question)
    verdict += [text(alarm, "yellow") for topic in answered for alarm in topic.alarms]
    if full:
        others += map(text, findings.list_secondary_reasons(result))
        tables = [part for name, each in listings(result).items() if name != "criteria" for part in _listing(each)]
        return Group(*verdict, gap, criteria, gap, *others, *remarks, caveats, *tables, *map(_topic, answered))
    # To fit one screen the remarks give way first, then the models, then the other judges. The caveats never do.
    said = [*others, *remarks]
    layouts = [(MODELS_SHOWN, kept) for kept in range(len(said), len(others) - 1, -1)]
    for models, kept in [*layouts, (3, len(others)), (0, len(others)), (0, 0)]:
        rates: list[RenderableType] = (
            [_rates(question, models), gap] if models and question["scale"]["positive"] else []
        )
        view = Group(*verdict, gap, criteria, gap, *rates, *said[:kept], caveats)
        if plain_text(view, SCREEN_WIDTH).count("\n") < SCREEN_LINES:
            break
    return view


def _verdict(result: Json, question: Json) -> Iterator[RenderableType]:
    if origin := provenance.audited(result):
        yield text(origin, "" if result["bundle"]["reproduced"] and not result["bundle"]["versions"] else "yellow")
    if weak := findings.weak_reference(question):
        yield text(weak, "yellow")
    marks = ["provisional"] * question["provisional"] + ["simulated study"] * bool(result.get("simulated"))
    label = question["verdict"].upper() + (f" ({', '.join(marks)})" if marks else "")
    yield Text.assemble(text(f"{label}: ", STYLES[question["verdict"]]), text(findings.verdict_reason(question)))
    yield from (text(reason, "yellow") for reason in question["provisional_reasons"])
    if failure := findings.describe_failed_questions(result):
        yield text(failure, STYLES["fail"])
    yield from map(text, findings.describe_other_questions(result))


def _criteria(question: Json) -> Table:
    rows: list[list[str | Text]] = [
        [
            capitalised(FIGURE_NAMES[name]),
            number(entry["value"], ".3f"),
            span(entry, ".3f"),
            f"{entry['threshold']:g}",
            text(entry["verdict"], STYLES[entry["verdict"]]),
        ]
        for name, entry in findings.judge_on_trial(question)["criteria"].items()
    ]
    alone = findings.judge_on_trial(question)["point_verdict"]
    heading = "Criterion" if alone == "inconclusive" else f"Criterion (estimates alone: {alone})"
    return table([heading, "Estimate", f"{findings.criteria_level(question)} interval", "Needs", ""], rows)


def _rates(question: Json, most: int) -> Table:
    """Of many models, those whose rate the human labels move most."""

    def correction(model: str) -> float:
        judged, corrected = models[model]["judged"], models[model]["rate"]["value"]
        return 0 if corrected is None or judged is None else abs(corrected - judged)

    models = question["models"]
    shown = sorted(models, key=correction, reverse=True)[:most]
    heading = "Model" if len(shown) == len(models) else f"Most corrected {len(shown)} of {len(models)}"
    if question["baseline"]:
        heading += f" (under {question['baseline']})"
    # Of long names, the start that they all share is what tells least.
    shared = next((at for at, letters in enumerate(zip(*shown, strict=False)) if len(set(letters)) > 1), 0)
    cut = min(shared, max(map(len, shown)) - NAME_WIDTH)
    rows: list[list[str | Text]] = []
    for model in sorted(shown, key=lambda model: (models[model]["judged"] or 0, model)):
        name, rate = "…" + model[cut:] if cut > 0 else model, models[model]["rate"]
        rows.append([name, number(models[model]["judged"], ".1%"), number(rate["value"], ".1%"), span(rate, ".1%")])
    return table([heading, "Judged rate", "Corrected", "95% interval"], rows)


def _remarks(question: Json) -> Iterator[str]:
    if weakest := findings.weakest_level(question):
        yield weakest
    if question["humans"]["alpha"]["value"] is not None:
        yield f"The annotators agree with each other at alpha {with_span(question['humans']['alpha'])}."
    if overlap := findings.describe_overlap(question):
        yield overlap


def _other_judges(question: Json) -> Iterator[str]:
    kappa = findings.verdict_kappa(question)
    others = [name for name in question["judges"] if name != question["on_trial"]]
    if len(others) > JUDGES_SHOWN:
        verdicts = [question["judges"][name]["verdict"] for name in others]
        tallies = [f"{verdicts.count(verdict)} {verdict}" for verdict in STYLES if verdict in verdicts]
        yield f"Other judges: {', '.join(tallies)}."
    else:
        for name in others:
            judge = question["judges"][name]
            mark = " (provisional)" * (judge["provisional"] and not question["provisional"])
            agreement = f"{SHORT_NAMES[kappa].lower()} {with_span(judge[kappa])}"
            figures = f"Other judge: {name}, {judge['verdict']}{mark}, with {agreement}."
            yield " ".join([figures, *_beside(question, name)])


def _beside(question: Json, name: str) -> Iterator[str]:
    """How another judge differs from the one on trial, and what its own figures rest on."""
    judge, on_trial = question["judges"][name], question["on_trial"]
    for pair in question["disagreement"]["pairs"]:
        if pair["judges"] == [on_trial, name] and pair["items"]:
            yield f"It differs from {on_trial} on {pair['disagreements']:,} of {pair['items']:,} responses."
    if unanswered := sum(row[-1] for row in judge["confusion_labels"]):
        yield f"No answer, so counted as wrong: {unanswered:,.0f} of the {judge['labelled']:,} labelled."
    if judge.get("shortened"):
        yield f"It read {judge['shortened']:,} shortened."


def _topic(topic: Topic) -> RenderableType:
    tables = [part for listing in topic.tables.values() for part in _listing(listing)]
    return Group(Text(), text(topic.title, "bold underline"), *map(text, [*topic.alarms, *topic.remarks]), *tables)


def _listing(listing: Listing) -> Iterator[RenderableType]:
    yield Text()
    yield text(listing.title, "bold")
    stacked = sum(isinstance(cell, Figure) for cell in listing.rows[0]) > 2

    def shown(cell: str | Figure) -> str | Text:
        if isinstance(cell, Figure) and stacked:
            return Text.assemble(cell.value, "\n", (cell.span, "dim"))
        return str(cell)

    yield table(listing.header, ([*map(shown, row)] for row in listing.rows))
