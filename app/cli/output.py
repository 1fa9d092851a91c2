"""What each command prints when it is done: JSON, or a few lines for a person."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console, Group

from voirdire.annotate.contradictions import describe_contradictions
from voirdire.data.cells import printable
from voirdire.data.types import Json
from voirdire.presenting.findings import SIMULATED, count, joined
from voirdire.presenting.lines import Lines, table, text
from voirdire.progress import command

if TYPE_CHECKING:
    from voirdire.report import Report
    from voirdire.study import Study


REMARKABLE = {"skipped": "skipped in all", "deleted": "no longer on the server"}


def show(result: Json, describe: Callable[[Json], Lines], as_json: bool, study: Study | None = None) -> None:
    """With a study, its next step is added."""
    if study is not None:
        result = {**result, "next": study.next_step()}
    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    Console().print(Group(*describe(result)))
    if result.get("next"):
        print(f"Next: {result['next']}")


def show_audit(report: Report, as_json: bool, full: bool, page: Path | None) -> None:
    if as_json:
        print(json.dumps(report.to_dict()))
    else:
        from voirdire.presenting.terminal import audit_view

        Console().print(audit_view(report.to_dict(), full))
    if page:
        print(f"Report: {printable(str(page))}", file=sys.stderr if as_json else sys.stdout)


def handed_out(result: Json) -> Lines:
    for sheet in result["annotators"]:
        yield text(f"{sheet['file']}: {count(sheet['items'], 'item')}" + ("." if sheet["new"] else ", left as it was."))
    if not result["annotators"]:
        yield text("These annotators have no items left to label.")
    if result["without_text"]:
        yield text(
            f"Left out, for want of text: {count(result['without_text'], 'sampled response')}. Import their text "
            "and run this again; until then they count as skipped.",
            "yellow",
        )


def pulled(result: Json) -> Lines:
    for sheet in result["sheets"]:
        yield text(f"{sheet['file']}: {count(sheet['added'], 'new answer')}, {sheet['changed']:,} changed.")
        yield from (text(problem, "yellow") for problem in sheet["problems"])
    for project in result["projects"]:
        if not project["practice"]:
            further = "".join(f", {project[key]:,} {words}" for key, words in REMARKABLE.items() if project[key])
            yield text(
                f"{project['name']}: {count(project['added'], 'new answer')}, {project['changed']:,} changed{further}."
            )
        yield from (text(problem, "yellow") for problem in project["problems"])
    for path in result["missing"]:
        yield text(f"{path} is no longer there. If it has come back elsewhere, name it.", "yellow")


def message(result: Json) -> Lines:
    yield text(result["message"])


def exported(result: Json) -> Lines:
    yield text(f"{result['file']}: {count(result['rows'], 'row')}, {count(len(result['columns']), 'column')}.")


def standing(result: Json) -> Lines:
    if result["simulated"]:
        yield text(SIMULATED, "yellow")
    yield text(f"Rubric: {result['rubric']}, with the verdict on {result['primary']}.")
    if result["rubric_changes"]:
        from voirdire.presenting.topics.rubric_changes import edited

        yield text(edited(result["rubric_changes"]), "yellow")
    arms = [count(len(result[key]), key[:-1]) for key in ("models", "conditions") if result[key]]
    yield text(f"Responses: {result['responses']:,}" + (f", from {joined(arms)}." if arms else "."))
    if left := sum(arm["left"] for arm in result["collected"]):
        yield text(f"Still to collect: {count(left, 'response')}. Run the same voirdire collect again.", "yellow")
    for name, questions in result["judges"].items():
        unparsed = sum(entry["unparsed"] for entry in questions.values())
        role = "Judge on trial" if name == result["on_trial"] else "Other judge"
        yield text(f"{role}: {name}, on {joined(list(questions))}; {unparsed:,} unparsed.")
    if result["sampled"]:
        later = f" {count(result['not_covered'], 'later response')} not covered." if result["not_covered"] else ""
        yield text(f"Sample: {result['sampled']:,}, in {count(result['waves'], 'wave')}.{later}")
    if result["without_text"]:
        yield text(f"Waiting for their text: {count(result['without_text'], 'sampled response')}.", "yellow")
    yield from people(result)
    for reason in result.get("provisional_reasons") or ():
        yield text(f"Provisional: {reason}", "yellow")
    if plan := result.get("plan"):
        from voirdire.presenting import advice

        yield text(f"The verdict is inconclusive. {advice.headline(plan)} For more: {command('plan', result['study'])}")


def people(status: Json) -> Lines:
    working = {
        name: entry
        for name, entry in status["annotators"].items()
        if name not in status["practice"] or entry["assigned"] or entry["labelled"]
    }
    if working:
        yield text(f"Labelled or skipped: {status['labelled']:,}, with no majority on {len(status['disputed']):,}.")
        columns = ("assigned", "labelled", "skipped", "awaited")
        timed = any(entry["median_seconds"] for entry in working.values())
        rows = [
            [
                name,
                *(f"{entry[key]:,}" for key in columns),
                *[f"{entry['median_seconds']:.0f} s" if entry["median_seconds"] else ""] * timed,
            ]
            for name, entry in working.items()
        ]
        yield table(["Annotator", *map(str.capitalize, columns), *["Per item"] * timed], rows)
    yield from (text(line, "yellow") for line in describe_contradictions(status["contradictions"]))
    for name, marks in status["practice"].items():
        yield from _practice(name, marks, status["primary"])


def _practice(name: str, marks: Json, primary: str) -> Lines:
    main = marks["questions"][primary]
    verdict = " Go through the rubric with them." if marks["misread"] else ""
    skips = f" ({marks['skipped']} skipped)" if marks["skipped"] else ""
    yield text(
        f"Practice, {name}: {marks['done']} of {marks['items']} done{skips}; {primary} right on {main['right']} of "
        f"{main['answered']}.{verdict}",
        "yellow" if verdict else "",
    )
    for question, entry in marks["questions"].items():
        if slips := [f"{each['given']} for {each['expected']} ({each['count']})" for each in entry["confusions"][:4]]:
            yield text(f"  {question}: gave {', '.join(slips)}")
