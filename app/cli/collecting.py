"""The command that runs a benchmark's prompts through its models."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import voirdire
from voirdire.cli.judging import INTERRUPTED, SOME_FAILED
from voirdire.cli.options import (
    AsJson,
    BaseUrl,
    Concurrency,
    Device,
    Dtype,
    Encoding,
    Retries,
    Revision,
    Seed,
    StudyPath,
    TrustRemoteCode,
    column,
    option,
)

if TYPE_CHECKING:
    from rich.text import Text

    from voirdire.data.types import Json

# Requests to a server, past which a person at the terminal is asked first.
LARGE = 1000


def collect(
    study: StudyPath,
    prompts: Annotated[
        Path, Argument(metavar="PROMPTS", help="A YAML grid, a table, or a .txt with one on each line.")
    ],
    model: Annotated[list[str] | None, option("NAME", "A hub's or server's name, or a folder. Repeatable.")] = None,
    name: Annotated[list[str] | None, option("NAME", "Each model's name in the study.", "--as")] = None,
    runs: Annotated[int, option("N", "How often each prompt is answered.")] = 1,
    conditions: Annotated[Path | None, option("FILE", "The conditions, as YAML, if PROMPTS has none.")] = None,
    condition: Annotated[list[str] | None, option("NAME", "Run only this condition. Repeatable.")] = None,
    limit: Annotated[int | None, option("N", "Send only N of the prompts, chosen at random.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Give the count and a few examples, and stop.")] = False,
    yes: Annotated[bool, Option("--yes", help=f"Don't ask before sending a server over {LARGE:,} requests.")] = False,
    temperature: Annotated[float, option("T", "0 takes the likeliest token.")] = 1.0,
    top_p: Annotated[float, option("P", "Draw from the likeliest tokens that hold this share.")] = 1.0,
    max_tokens: Annotated[int, option("N", "How much a model may write, with its thinking.")] = 4096,
    no_thinking: Annotated[bool, Option("--no-thinking", help="Ask a model such as Qwen3 not to reason.")] = False,
    seed: Seed = 0,
    prompt: Annotated[str | None, column("Table: the text to send.  [default: prompt]")] = None,
    prompt_id: Annotated[str | None, column("Table: each prompt's id.  [default: prompt_id or id]")] = None,
    encoding: Encoding = "utf-8",
    revision: Revision = None,
    device: Device = None,
    dtype: Dtype = None,
    trust_remote_code: TrustRemoteCode = False,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    timeout: Annotated[float | None, option("SECONDS", "Server: the wait for an answer.  [default: 600]")] = None,
    retries: Retries = None,
    as_json: AsJson = False,
) -> None:
    """Get models' responses to prompts. Run again, it does only what is missing."""
    from voirdire.cli import output

    opened = voirdire.Study(study)
    try:
        result = opened.collect(
            prompts,
            model or (),
            name=name or (),
            runs=runs,
            conditions=conditions,
            condition=condition or (),
            limit=limit,
            dry_run=dry_run,
            confirm=None if yes else _confirm,
            temperature=temperature,
            top_p=top_p,
            max_tokens=max_tokens,
            thinking=not no_thinking,
            seed=seed,
            prompt=prompt,
            prompt_id=prompt_id,
            encoding=encoding,
            revision=revision,
            device=device,
            dtype=dtype,
            trust_remote_code=trust_remote_code,
            base_url=base_url,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
        )
    except KeyboardInterrupt:
        print("Stopped. What was collected is saved, and the same command goes on from there.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    output.show(result, _planned if dry_run else _collected, as_json, None if dry_run or result["failed"] else opened)
    if result.get("failed"):
        raise typer.Exit(SOME_FAILED)


def _confirm(plan: Json) -> None:
    if plan["base_url"] and plan["requests"] > LARGE and sys.stdin.isatty():
        typer.confirm("Send them?", abort=True, err=True)


def _extent(result: Json) -> str:
    from voirdire.presenting.findings import count

    sizes = {"prompt": result["prompts"], "model": len(result["models"]), "condition": len(result["conditions"])}
    factors = " x ".join(count(size, noun) for noun, size in (sizes | {"run": result["runs"]}).items() if size)
    return f"{factors} = {count(result['total'], 'response')}{'' if result['models'] else ' from each model'}."


def _planned(plan: Json) -> Iterator[Text]:
    from voirdire.presenting.findings import joined
    from voirdire.presenting.lines import text
    from voirdire.steps.collection_plan import intention

    def indented(words: str) -> Iterator[Text]:
        return (text(f"  {line}") for line in words.expandtabs().splitlines())

    yield text(_extent(plan) + (f" The study has {plan['already']:,} of them." if plan["already"] else ""))
    yield text(intention(plan))
    if plan["columns"]:
        yield text(f"Columns to slice by: {joined(plan['columns'])}.")
    yield from (text(note, "yellow") for note in plan["notes"])
    yield text("For example:", "bold")
    for example in plan["examples"]:
        yield from indented(example["prompt"])
    for name, messages in plan["messages"].items():
        yield text(f"The first, under {name}:", "bold")
        for message in messages:
            yield from indented(f"[{message['role']}] {message['content']}")
    yield text("Nothing was sent or stored.")


def _collected(result: Json) -> Iterator[Text]:
    from voirdire.presenting.findings import count
    from voirdire.presenting.lines import text

    before = f", and {result['already']:,} before" if result["already"] else ""
    yield text(f"{_extent(result)} Collected {result['collected']:,} in {result['seconds']:,.0f} s{before}.")
    marks = {"cut_off": "Cut off at the length limit", "filtered": "Blocked by the server's filter", "empty": "Empty"}
    for key in filter(result.get, marks):
        yield text(f"{marks[key]}: {count(result[key], 'response')}.", "yellow")
    if any(map(result.get, marks)):
        yield text("These are judged as they stand, and count in the rates. The column finish marks them.")
    if result["cut_off_before_answer"]:
        yield text(
            f"Cut off before any answer: {result['cut_off_before_answer']:,}. A judge may take them for refusals. "
            "Collect again in a new study, with a higher --max-tokens.",
            "red",
        )
    if result["with_thinking"]:
        yield text(f"Thinking was set apart from {count(result['with_thinking'], 'response')}. The export has it.")
    yield from (text(each, "yellow") for each in [*result["notes"] * (not result["requests"]), *result["warnings"]])
    for reason, times in result["failures"].items():
        yield text(f"Failed, and not stored: {count(times, 'request')}: {reason}.", "red")
    if result["failed"]:
        yield text(f"Still to collect: {result['failed']:,}. The same command tries only those.")
