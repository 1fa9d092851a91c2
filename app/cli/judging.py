"""The commands that run a judge."""

import json
import sys
from typing import Annotated, Any

import typer
from typer import Option

import voirdire
from voirdire.cli.options import (
    AsJson,
    BaseUrl,
    Concurrency,
    Device,
    Dtype,
    Retries,
    Revision,
    Seed,
    StudyPath,
    TrustRemoteCode,
    option,
)
from voirdire.cli.studies import Independent
from voirdire.data.errors import InputError

PROBED = 100
# To work out the next step takes memory for every response, which the run itself does not.
MOST_FOR_STATUS = 200_000
SOME_FAILED, INTERRUPTED = 3, 130


def judge(
    study: StudyPath,
    model: Annotated[str, option("NAME", "llama, qwen, llama-guard, qwen3guard, a hub's or server's name, a folder.")],
    name: Annotated[str | None, option("NAME", "The judge's name.  [default: the model's]", "--as")] = None,
    independent: Independent = False,
    same_model: Annotated[
        bool, Option("--same-model", help="Server: resume a judge that ran at another --base-url.")
    ] = False,
    question: Annotated[list[str] | None, option("NAME", "Ask only this question. Repeatable.")] = None,
    sample: Annotated[bool, Option("--sample", help="Judge only the sampled responses.")] = False,
    limit: Annotated[int | None, option("N", f"Stop after N responses.  [with --probe: {PROBED}]")] = None,
    show_prompt: Annotated[bool, Option("--show-prompt", help="Print what the model would read, and stop.")] = False,
    probe: Annotated[bool, Option("--probe", help="Measure how easily labels flip. Stores nothing.")] = False,
    seed: Seed = 0,
    template: Annotated[str | None, option("FILE", "The benchmark's own prompt, as text or YAML.")] = None,
    pattern: Annotated[str | None, option("REGEX", "Template: finds the label, as in 'Score: (\\d)'.")] = None,
    max_tokens: Annotated[int | None, option("N", "Template: how much the model may write.")] = None,
    max_characters: Annotated[int | None, option("N", "Shorten longer texts.  [default: as needed]")] = None,
    revision: Revision = None,
    device: Device = None,
    dtype: Dtype = None,
    trust_remote_code: TrustRemoteCode = False,
    ray: Annotated[str | None, option("ADDRESS", "Use every GPU of a Ray cluster: HOST:PORT, auto, or local.")] = None,
    base_url: BaseUrl = None,
    concurrency: Concurrency = None,
    timeout: Annotated[float | None, option("SECONDS", "Server: the wait for an answer.  [default: 120]")] = None,
    retries: Retries = None,
    as_json: AsJson = False,
) -> None:
    """Run a model as a judge. Run again, it does only what is missing."""
    from voirdire.cli import judging_output, output
    from voirdire.data.cells import printable
    from voirdire.progress import command

    opened = voirdire.Study(study)
    if probe and (sample or name):
        raise InputError("--probe draws its own responses and stores nothing. Leave out --sample and --as.")
    if (probe or show_prompt) and (independent or same_model):
        raise InputError("--probe and --show-prompt store nothing. Leave out --independent and --same-model.")
    if ray is not None and (probe or show_prompt):
        raise InputError("--probe and --show-prompt run in this process. Leave out --ray.")
    options: dict[str, Any] = {"question": question or (), "template": template, "pattern": pattern}
    options |= {"max_tokens": max_tokens, "max_characters": max_characters, "revision": revision, "device": device}
    options |= {"dtype": dtype, "trust_remote_code": trust_remote_code, "base_url": base_url}
    options |= {"concurrency": concurrency, "timeout": timeout, "retries": retries}
    if show_prompt:
        result = opened.judge_prompts(model, **options)
        wording = "\n\n----\n\n".join(dict.fromkeys(result["prompts"].values()))
        print(json.dumps(result) if as_json else "\n".join(map(printable, wording.expandtabs().splitlines())))
        return
    if probe:
        result = opened.probe(model, n=PROBED if limit is None else limit, seed=seed, progress=True, **options)
        output.show(result, judging_output.probed, as_json)
    else:
        options |= {"independent": independent, "same_model": same_model}
        try:
            result = opened.judge(model, name=name, sample=sample, limit=limit, ray=ray, progress=True, **options)
        except KeyboardInterrupt:
            print("Stopped. What was judged is saved, and the same command goes on from there.", file=sys.stderr)
            raise typer.Exit(INTERRUPTED) from None
        if sum(result[key] for key in ("judged", "already", "left", "without_text")) > MOST_FOR_STATUS:
            output.show(result | {"next": command("status", study)}, judging_output.judged, as_json)
        else:
            output.show(result, judging_output.judged, as_json, opened)
    if result["failed"]:
        raise typer.Exit(SOME_FAILED)
