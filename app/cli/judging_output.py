"""What `voirdire judge`, `declare` and `remove` print for a person."""

from voirdire.data.types import Json
from voirdire.presenting.findings import count, joined, with_span
from voirdire.presenting.lines import Lines, table, text


def judged(result: Json) -> Lines:
    if result["note"]:
        yield text(result["note"], "yellow")
    before = f" {result['already']:,} were done before." if result["already"] else ""
    workers = f" with {result['workers']:,} workers" * (result["workers"] > 1)
    yield text(
        f"{result['judge']} judged {count(result['judged'], 'response')} on {joined(result['questions'])}, "
        f"in {result['seconds']:,.0f} s{workers}.{before}"
    )
    for key, words in (
        ("unparsed", "Unparsed, and stored with their text"),
        ("shortened", "Shortened in the middle to fit"),
        ("forced", "Given the likeliest label, though the model would more likely have written something else"),
        ("without_text", "Left out, for want of text"),
    ):
        if result[key]:
            yield text(f"{words}: {count(result[key], 'response')}.", "yellow")
    for reason, times in result["failures"].items():
        yield text(f"Failed, and not stored: {count(times, 'response')}: {reason}.", "red")
    if result["left"]:
        yield text(f"Still to judge: {result['left']:,}. Another run does only those.")


def describe_removal(result: Json) -> Lines:
    yield text(f"Removed the judge {result['judge']}.")


def describe_declaration(result: Json) -> Lines:
    state = "is declared" if result["independent"] else "is no longer declared"
    yield text(f"{result['judge']} {state} independent of the human labels.")


def probed(result: Json) -> Lines:
    from voirdire.judges.probe import PERTURBATION_TITLES

    yield text(f"{result['model']}, on {count(result['items'], 'response')}. Nothing was stored.")
    for name, question in result["questions"].items():
        rows = [
            [PERTURBATION_TITLES[change], f"{rate['flipped']} of {rate['items']}", with_span(rate, ".0%")]
            if rate["value"] is not None
            else [PERTURBATION_TITLES[change], "", rate["reason"]]
            for change, rate in question["flips"].items()
        ]
        yield text("")
        yield table([f"Change ({name})", "Flipped", "Share (95% interval)"], rows)
        if result["items"] in (question["unparsed"], *question["labels"].values()):
            yield text("Every response had the same answer to begin with, so few flips prove nothing.", "yellow")
    if result["failed"]:
        yield text(f"Failed, and left out: {count(result['failed'], 'answer')}.", "red")
