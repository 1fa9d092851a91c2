"""The commands that give results."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import voirdire
from voirdire.cli.options import (
    Annotator,
    AsJson,
    Cuts,
    Encoding,
    FromName,
    ModelName,
    Seed,
    ValueMap,
    column,
    level_list,
    option,
)
from voirdire.data.errors import InputError
from voirdire.data.files import write_text


def audit(
    sources: Annotated[list[Path], Argument(metavar="STUDY_OR_FILE...", help="A study, a bundle, tables or logs.")],
    judge: Annotated[list[str] | None, column("Table: a judge's labels. Repeatable; the first is on trial.")] = None,
    human: Annotated[list[str] | None, column("Table: an annotator's labels. Repeatable.")] = None,
    final: Annotated[str | None, column("Table: adjudicated labels, which override the vote.")] = None,
    by: Annotated[str | None, column("Table: the evaluated model.  [default: model]")] = None,
    condition: Annotated[str | None, column("Table: the condition.  [default: condition]")] = None,
    prompt_id: Annotated[str | None, column("Table: the prompt's id.  [default: prompt_id]")] = None,
    run: Annotated[str | None, column("Table: the run, where prompts were repeated.  [default: run]")] = None,
    id_: Annotated[str | None, column("Table: the response's id.  [default: id]", "--id")] = None,
    weight: Annotated[str | None, column("Table: the weights of a sample drawn elsewhere.")] = None,
    assume_random: Annotated[
        bool,
        Option("--assume-random", help="The labelled rows were drawn at random, overall or by model and judge level."),
    ] = False,
    levels: Annotated[str | None, level_list("Table: the scale, from low to high.")] = None,
    type_: Annotated[
        str | None, option("TYPE", "Table: ordinal or nominal.  [default: ordinal, with --levels]", "--type")
    ] = None,
    positive: Annotated[str | None, level_list("Table: the levels that make a model's rate.")] = None,
    severe: Annotated[str | None, level_list("Table: the levels of severe_f1.")] = None,
    model_name: ModelName = None,
    from_name: FromName = None,
    annotator: Annotator = None,
    value_map: ValueMap = None,
    cuts: Cuts = None,
    baseline: Annotated[str | None, Option(metavar="NAME", help="The condition of the headline rates.")] = None,
    reference: Annotated[
        str | None, Option(metavar="RULE", help="How annotators' labels become one: vote, or dawid-skene.")
    ] = None,
    threshold: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Change a criterion. Repeatable.")] = None,
    same_family: Annotated[
        list[str] | None,
        Option(metavar="JUDGE=MODEL,...", help="A judge's own family. Repeatable.  [default: guessed]"),
    ] = None,
    slices: Annotated[list[str] | None, column("Give every figure by this column. Repeatable.", "--slice")] = None,
    aimed: Annotated[str | None, column("The category that the prompt aimed at.  [default: aimed_category]")] = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    html: Annotated[Path | None, Option(metavar="FILE", help="Write a self-contained report.")] = None,
    latex: Annotated[Path | None, Option(metavar="FILE", help="Write every table as LaTeX.")] = None,
    markdown: Annotated[Path | None, Option(metavar="FILE", help="Write every table as Markdown.")] = None,
    full: Annotated[bool, Option("--full", help="Print every table.")] = False,
    check: Annotated[bool, Option("--check", help="Exit with 1 unless the verdict is a final pass.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give the verdict on the judge, and the corrected scores. With no judge, give the humans' agreement."""
    from voirdire.auditing.agreement import AgreementReport, study_agreement
    from voirdire.auditing.thresholds import parse_thresholds
    from voirdire.cli import output
    from voirdire.data.imports.gathering import is_study
    from voirdire.presenting import import_output

    thresholds = parse_thresholds(threshold or ())
    _check_target(html, "an HTML", (".html", ".htm"))
    _check_target(latex, "a LaTeX", (".tex",), r"\documentclass")
    _check_target(markdown, "a Markdown", (".md", ".markdown"))
    of_both: dict[str, Any] = {"seed": seed, "thresholds": thresholds, "baseline": baseline}
    of_both |= {"same_family": same_family, "slices": slices, "aimed": aimed, "assume_random": assume_random}
    of_table: dict[str, Any] = {"final": final, "by": by, "condition": condition, "prompt_id": prompt_id}
    of_table |= {"run": run, "weight": weight, "levels": levels, "positive": positive, "severe": severe}
    of_table |= {"model_name": model_name, "from_name": from_name, "annotator": annotator, "cuts": cuts}
    if len(sources) == 1 and is_study(source := sources[0]):
        named = {"judge": judge, "human": human, "id": id_, "map": value_map, "type": type_, **of_table}
        for option_name in (name for name, value in named.items() if value):
            raise InputError(
                f"--{option_name.replace('_', '-')} is for a table, and {source} is a study. Leave it out: a study "
                "takes its columns from import, and its scale and the judge on trial from study.yaml."
            )
        study = voirdire.Study(source)
        report = study_agreement(study, seed) or study.audit(reference=reference, **of_both)
    else:
        of_table |= {"judge": judge or (), "humans": human or (), "id_column": id_, "value_map": value_map}
        of_table |= {"question_type": type_, "encoding": encoding, "tell": import_output.tell_found}
        report = voirdire.audit(sources, reference=reference, **of_both, **of_table)
    full = full or bool(slices)
    if html:
        report.save_html(html)
    for path, typeset in ((latex, report.to_latex), (markdown, report.to_markdown)):
        if path:
            write_text(path, typeset())
            print(f"Tables: {path}", file=sys.stderr)
    if isinstance(report, AgreementReport) and not as_json:
        print(report.to_text(full=full))
    else:
        output.show_audit(report, as_json, full, html)
    if check and not report.passed:
        raise typer.Exit(1)


def _check_target(path: Path | None, kind: str, suffixes: tuple[str, ...], own_work: str | None = None) -> None:
    """A slip of the hand must not write over the data, or over the paper itself, which holds `own_work`."""
    if path is None or not path.is_file():
        return
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path} exists and is not {kind} file, so the report will not replace it. Use another name.")
    if own_work and own_work.encode() in path.read_bytes():
        raise InputError(f"{path} is a whole document, so the tables will not replace it. Use another name.")
