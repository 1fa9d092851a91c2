"""The commands that make, fill and export a study."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import voirdire
from voirdire.cli.options import (
    Annotator,
    AsJson,
    Cuts,
    Encoding,
    FromName,
    ModelName,
    StudyPath,
    ValueMap,
    column,
    level_list,
    option,
)
from voirdire.data.errors import InputError

Independent = Annotated[
    bool, Option("--independent", help="Declare that the judge was not tuned on the study's human labels.")
]


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to build it.")] = Path("voirdire-demo"),
    as_json: AsJson = False,
) -> None:
    """Run a simulated study from start to finish, offline."""
    from voirdire.cli import output
    from voirdire.demonstration import REPORT_FILE

    report = voirdire.demo(folder, tell=lambda step: print(step, file=sys.stderr))
    print(file=sys.stderr)
    output.show_audit(report, as_json, False, folder / REPORT_FILE)


def init(
    study: StudyPath,
    rubric: Annotated[str | None, Option(help="severity (the default), refusal, or the path of a YAML file.")] = None,
    files: Annotated[
        list[Path] | None, Option("--from", metavar="FILE", help="Draft a rubric that fits this log, table or folder.")
    ] = None,
    judge: Annotated[str | None, column("With --from: a judge's labels.")] = None,
    human: Annotated[list[str] | None, column("With --from: an annotator's labels. Repeatable.")] = None,
    levels: Annotated[str | None, level_list("With --from: the scale, from low to high.")] = None,
    type_: Annotated[str | None, option("TYPE", "With --from: ordinal or nominal.", "--type")] = None,
    annotator: Annotator = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Start a study."""
    from voirdire.cli import output

    if not files:
        if judge or human or annotator:
            raise InputError("--judge, --human and --annotator name the columns of a file. Give it with --from.")
        if levels or type_:
            raise InputError("--levels and --type state the scale of a file. Give it with --from.")
        output.show(voirdire.Study.create(study, rubric or "severity").status(), output.standing, as_json)
        return
    from voirdire.data.imports.drafting import draft_rubric
    from voirdire.presenting import import_output
    from voirdire.progress import command

    if rubric:
        raise InputError("--from drafts a rubric, and --rubric gives one. Use one of them.")
    drafted = draft_rubric(
        *files,
        judge=judge or (),
        humans=human or (),
        levels=levels,
        question_type=type_,
        annotator=annotator,
        encoding=encoding,
    )
    options = [("--judge", judge), *(("--human", each) for each in human or ()), ("--annotator", annotator)]
    options += [("--encoding", encoding)] * (encoding != "utf-8")
    following = command("import", study, *files, *(word for pair in options if pair[1] for word in pair))
    result = voirdire.Study.create(study, drafted).status() | {"scale": drafted.primary_question.scale.to_dict()}
    output.show(result | {"next": following}, import_output.drafted, as_json)


def import_(
    study: StudyPath,
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Tables, harness logs, Label Studio exports, or folders.")
    ],
    judge: Annotated[list[str] | None, column("A judge's labels, as COL or QUESTION:COL. Repeatable.")] = None,
    human: Annotated[list[str] | None, column("An annotator's labels, likewise.")] = None,
    final: Annotated[list[str] | None, column("Adjudicated labels, likewise.")] = None,
    name: Annotated[str | None, Option("--as", metavar="NAME", help="One name for all the judge columns.")] = None,
    replace: Annotated[
        bool, Option("--replace", help="Replace all the labels of a stored judge that has the same name.")
    ] = False,
    independent: Independent = False,
    id_: Annotated[str | None, column("Each response's id.", "--id")] = None,
    prompt_id: Annotated[str | None, column("The id that responses to one prompt share.")] = None,
    model: Annotated[str | None, column("The evaluated model.")] = None,
    condition: Annotated[str | None, column("The condition, such as a defence.")] = None,
    run: Annotated[str | None, column("The run, where prompts were repeated.")] = None,
    prompt: Annotated[str | None, column("The prompt's text.")] = None,
    response: Annotated[str | None, column("The response's text.")] = None,
    with_prompt: Annotated[list[str] | None, column("Put this under the prompt, for annotators. Repeatable.")] = None,
    model_name: ModelName = None,
    from_name: FromName = None,
    annotator: Annotator = None,
    value_map: ValueMap = None,
    cuts: Cuts = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Add responses, and any labels in them.

    Columns called id, prompt_id, model, condition, run, prompt and response are found by name. The logs of Inspect,
    lm-evaluation-harness, garak, promptfoo and HarmBench are recognised, and their scorers become judges.
    """
    from voirdire.cli import output
    from voirdire.presenting import import_output

    fields = {"id": id_, "prompt_id": prompt_id, "model": model, "condition": condition, "run": run}
    fields |= {"prompt": prompt, "response": response}
    columns = {field: header for field, header in fields.items() if header is not None}
    opened = voirdire.Study(study)
    options: dict[str, Any] = {"model_name": model_name, "from_name": from_name, "annotator": annotator}
    options |= {"value_map": value_map, "cuts": cuts, "with_prompt": with_prompt, "encoding": encoding}
    options |= {"replace": replace, "independent": independent}
    result = opened.add(
        *files, judge=judge or (), humans=human or (), final=final or (), name=name, columns=columns, **options
    )
    output.show(result, import_output.imported, as_json, opened)


def remove(
    study: StudyPath,
    judge: Annotated[str, Option("--judge", metavar="NAME", help="The judge to retire.")],
    as_json: AsJson = False,
) -> None:
    """Retire a judge. Responses, the sample and all other labels stay."""
    from voirdire.cli import judging_output, output

    opened = voirdire.Study(study)
    output.show(opened.remove(judge), judging_output.describe_removal, as_json, opened)


def declare(
    study: StudyPath,
    judge: Annotated[str, Option("--judge", metavar="NAME", help="A judge that the study has.")],
    independent: Annotated[
        bool, Option("--independent/--not-independent", help="Make the declaration, or retract it.")
    ],
    as_json: AsJson = False,
) -> None:
    """Declare that a judge was not tuned on the study's human labels."""
    from voirdire.cli import judging_output, output

    opened = voirdire.Study(study)
    result = opened.declare(judge, independent=independent)
    output.show(result, judging_output.describe_declaration, as_json, opened)


def status(study: StudyPath, as_json: AsJson = False) -> None:
    """Show where the study stands, and the next command."""
    from voirdire.cli import output

    output.show(voirdire.Study(study).status(plan=True), output.standing, as_json)
