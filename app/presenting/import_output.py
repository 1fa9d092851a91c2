"""What `import`, `init --from` and the one-table `audit` say of the files that they read."""

from rich.console import Console, Group

from voirdire.data.errors import listed
from voirdire.data.imports.file_names import RESPONSE_COLUMNS
from voirdire.data.types import Json
from voirdire.presenting.findings import count, scale_text
from voirdire.presenting.lines import Lines, text

SHOWN = 8
NOT_LOGS = {"table": "Table", "long table": "Long table", "Label Studio": "Label Studio export"}


def _some(words: list[str], total: int | None = None) -> str:
    rest = (len(words) if total is None else total) - SHOWN
    return ", ".join(words[:SHOWN]) + (f" and {rest:,} more" if rest > 0 else "")


def _holding(found: Json) -> str:
    models = f" from {_some(list(found['models']))}" if found["models"] else ""
    return f"{NOT_LOGS.get(found['format'], found['format'] + ' log')}, with {count(found['items'], 'item')}{models}."


def _details(found: Json) -> Lines:
    for judge in found["judges"]:
        levels = _some([f"{level[:30]} ({times:,})" for level, times in judge["levels"].items()], judge["distinct"])
        grader = f" (graded by {judge['grader']})" if judge["grader"] else ""
        absent = f"; not asked on {judge['not_asked']:,}" if judge["not_asked"] else ""
        yield text(
            f"  Scorer {judge['name']}{grader}: {levels or 'no scores'}; {judge['unscored']:,} unscored{absent}."
        )
    if found["format"] not in NOT_LOGS and not found["judges"]:
        yield text(f"  No judge's scores: {found['items']:,} unscored.")
    yield from (text(f"  {note}", "yellow") for note in found["notes"])


def _passed_over(result: Json) -> Lines:
    yield from (text(f"Passed over: {reason}", "dim") for reason in result["passed_over"])


def tell_found(result: Json) -> None:
    """On stderr, beside an audit. Of one plain table the audit itself says enough."""
    files = result["files"]
    if len(files) > 1 or files[0]["format"] != "table" or files[0]["notes"] or result["passed_over"]:
        lines = [line for found in files for line in (text(f"{found['file']}: {_holding(found)}"), *_details(found))]
        Console(stderr=True).print(Group(*lines, *_passed_over(result), text("")))


def imported(result: Json) -> Lines:
    for file in result["files"]:
        yield text(
            f"{file['file']}: {count(file['added'], 'new response')}, {file['known']:,} already known"
            + (f" ({file['updated']:,} updated)." if file["updated"] else ".")
        )
        yield text(f"  {_holding(file['found'])}")
        yield from _details(file["found"])
        fields = [field if field == column else f"{field} (from {column})" for field, column in file["columns"].items()]
        yield text(f"  Found: {', '.join(fields) or 'only labels'}.")
        if kept := file["kept_columns"]:
            yield text(f"  Kept as plain columns: {', '.join(kept)}.")
        if "response" not in file["columns"] and (likely := [name for name in kept if name in RESPONSE_COLUMNS]):
            yield text(f"  If {listed(likely[:1])} is the response's text, add --response {likely[0]}.", "yellow")
        for labels in file["labels"]:
            further = "".join(f", {labels[key]:,} {key}" for key in ("changed", "unparsed") if labels[key])
            yield text(
                f"  {labels['name']} ({labels['role']}), {labels['question']}: {labels['added']:,} new{further}."
            )
    for judge, dropped_count in result["replaced"].items():
        yield text(f"Replaced the judge {judge}.")
        if dropped_count:
            dropped = count(dropped_count, "earlier label")
            yield text(f"  Now missing, as this import has none in their place: {dropped}.", "yellow")
    yield from _passed_over(result)


def drafted(result: Json) -> Lines:
    yield text(f"Rubric: {result['rubric']}, with the question {result['primary']}: {scale_text(result['scale'])}.")
    yield text("Check the levels' order in study.yaml before you import, and describe each before anybody labels.")
    if result["scale"]["inferred"]:
        yield text("The scale's type is a guess. If it is right, delete `inferred: true` in study.yaml.", "yellow")
