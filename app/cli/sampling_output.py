"""What `sample` prints."""

from pathlib import Path

from voirdire.data.types import Json
from voirdire.presenting.findings import FIGURE_NAMES, count, joined
from voirdire.presenting.lines import Lines, table, text
from voirdire.progress import command

# More judges than this are counted, not named.
MAX_NAMED_JUDGES = 3


def describe_sample(result: Json, study_path: Path) -> Lines:
    """Yield the lines for `result`: `Design.to_dict`, with the `ids` that this run drew."""
    if result["ids"]:
        yield from _describe_wave(result)
    else:
        yield text(f"Drew no response. The sample has {result['n']:,}.")
    yield from _describe_scope(result, study_path)
    expected = result["expected"]
    yield text(
        f"If {expected['assumed_precision']:.0%} of the judge's labels are right, expect intervals about this wide:"
    )
    names = FIGURE_NAMES | {"rate": "a model's corrected rate"}
    rows = [[f"  {names[key]}", f"{width:.2f}"] for key, width in expected["widths"].items()]
    yield table(["  Figure", "Width"], rows)


def _describe_wave(result: Json) -> Lines:
    wave = result["waves"][-1]
    stratum_count = len(result["strata"]) - bool(result["excluded"])
    summary = (
        f"Drew {wave['n']:,} of {result['responses'] - result['excluded']:,} responses from "
        f"{count(stratum_count, 'stratum', 'strata')}, with seed {wave['seed']}."
    )
    if len(result["waves"]) > 1:
        summary += f" With the earlier waves that makes {result['n']:,}."
    yield text(summary)

    used = result["used"]
    sources = {
        "other_judges": f"the disputes of {_list_judges(used['other_judges'])}",
        "probabilities": f"the probabilities of {_list_judges(used['probabilities'])}",
        "labels": f"the {count(used['labels'], 'labelled response')} so far",
    }
    if phrases := [phrase for key, phrase in sources.items() if used[key]]:
        yield text(f"Steered by {joined(phrases)}.")
    for judge, reason in used["left_out"].items():
        yield text(f"Not used: {judge}, which {reason}.")


def _list_judges(names: list[str]) -> str:
    return joined(names) if len(names) <= MAX_NAMED_JUDGES else f"{len(names)} judges"


def _describe_scope(result: Json, study_path: Path) -> Lines:
    if imported_count := sum(wave["n"] for wave in result["waves"] if wave["seed"] is None):
        yield text(f"Kept from the existing labels: {count(imported_count, 'response')}.")
    if result["population"] != result["responses"] - result["excluded"]:
        yield text(
            f"By their imported weights these rows represent {result['population']:,} responses, "
            "and every estimate uses those weights too."
        )
    if result["excluded"]:
        yield text(f"Excluded from the claim: {count(result['excluded'], 'response')} with no text.")
    if result["sampled_without_text"]:
        exclude_command = command("sample", study_path, "-n", 0, "--exclude-without-text")
        yield text(
            f"Sampled with no text: {count(result['sampled_without_text'], 'response')}. "
            f"Import the text, or run: {exclude_command}",
            "yellow",
        )
