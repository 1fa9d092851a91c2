"""`audit` on one table, with no study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from voirdire.auditing.agreement import agreement_report
from voirdire.auditing.bundles import audit_bundle, bundle_among
from voirdire.auditing.docket import Docket
from voirdire.auditing.export_metadata import ExportedQuestion, ExportMetadata
from voirdire.auditing.inquiries import Inquiries, inquire
from voirdire.auditing.kinship import SameFamily
from voirdire.auditing.records import QUESTION, TableRecords
from voirdire.auditing.study_export import StudyExport, find_question, read_judge_labels, read_metadata
from voirdire.auditing.table_hearing import TableAudit
from voirdire.auditing.table_input import Levels, Names, Sources, as_levels, audited_part, named_columns, on_scale
from voirdire.data.annotator_columns import tie_breaks_in
from voirdire.data.cells import cell_text, label_key
from voirdire.data.design import WEIGHT_COLUMN, Design
from voirdire.data.errors import InputError, quoted
from voirdire.data.imports.parts import Part, Wanted, check_strata
from voirdire.data.probabilities import table_probabilities
from voirdire.data.ratings import VOTE, Ratings, Responses, reference_named
from voirdire.data.reading import Reading, as_list
from voirdire.data.scale import NOMINAL, ORDINAL, Scale
from voirdire.data.types import Json
from voirdire.report import Report
from voirdire.validation.audit import audit_question


def audit(
    frame: Sources,
    *,
    judge: Names = (),
    humans: Names = (),
    levels: Levels | None = None,
    question_type: str | None = None,
    by: str | None = None,
    design: Design | None = None,
    assume_random: bool = False,
    seed: int = 0,
    positive: Levels | None = None,
    severe: Levels | None = None,
    thresholds: Mapping[str, object] | None = None,
    final: str | None = None,
    weight: str | None = None,
    prompt_id: str | None = None,
    condition: str | None = None,
    run: str | None = None,
    baseline: str | None = None,
    same_family: SameFamily | None = None,
    slices: Names | None = None,
    aimed: str | None = None,
    reference: str | None = None,
    encoding: str = "utf-8",
    prompt: str | None = None,
    response: str | None = None,
    id_column: str | None = None,
    tell: Callable[[Json], None] | None = None,
    **reading: Unpack[Reading],
) -> Report:
    """Audits a judge against human labels. With no judge, gives the agreement among the humans.

    Args:
        frame: a row per response, with the human cells empty where nobody labelled. Or any file or folder
            that `Study.add` takes, or a list of them, whose rows are joined by id. Or a study's bundle.
        judge: the column of the judge on trial, or a list that starts with it. By default a log's scorers.
        humans: a column per annotator.
        levels: the scale from low to high. If it and `question_type` are left out, the scale is
            inferred, and a verdict on three or more levels is provisional.
        question_type: `ordinal` or `nominal`. By default ordinal, if `levels` is given.
        by: the column of the evaluated model. By default `model`, if there is one; "" for none.
        design: what `sample` returned for this frame.
        assume_random: states that the labelled rows were drawn at random, overall or within model
            and judge level. A partly labelled table needs this, a design or weights.
        positive: the levels that count towards a model's rate. By default all but the lowest.
        severe: the levels of `severe_f1`. By default the upper half.
        thresholds: criteria to change or add, such as `{"kappa_quadratic": 0.7}`.
        final: a column of adjudicated labels, which override the vote.
        weight: a column of weights, for a sample that was drawn elsewhere.
        prompt_id: the column that names each response's prompt. Found by name, like `by`.
        condition: the column of the condition. Found by name, like `by`.
        run: the column that tells repeated runs apart. Found by name, like `by`.
        baseline: the condition that each model's headline rate is for.
        same_family: by judge, the evaluated models of its own family. For any other judge they are guessed.
        slices: columns by which to give every figure.
        aimed: the column of the category that each prompt aimed at, if the labels are categories. Found by name.
        reference: how the annotators' labels become one answer: `vote`, the default, or `dawid-skene`.
        encoding: that of a text file.
        prompt: the column of the prompt's text. Rows without a `prompt_id` share a prompt if
            this text is equal. Found by name, like `by`.
        response: the column of the response's text, which only the cases show. Found by name.
        id_column: the same for the response's id.
        tell: is given what was found in each file.
        reading: `model_name`, `from_name`, `annotator`, `value_map` and `cuts`, as for `Study.add`.

    Raises:
        InputError: with the place, the value and the fix.
    """
    if (bundle := bundle_among(frame)) is not None:
        of_table = (
            judge,
            humans,
            levels,
            question_type,
            by,
            design,
            positive,
            severe,
            final,
            weight,
            prompt_id,
            condition,
            run,
        )
        if any(option not in (None, ()) for option in (*of_table, prompt, response, id_column, *reading.values())):
            raise InputError(f"{bundle} is a bundle, with its own labels and scale. Leave those options out.")
        inquiries = Inquiries(same_family, slices, aimed)
        return audit_bundle(bundle, seed, thresholds or {}, baseline, reference, inquiries, assume_random)
    named = {"id": id_column, "model": by, "condition": condition, "prompt_id": prompt_id}
    named |= {"run": run, "prompt": prompt, "response": response}
    wanted: Wanted = {"judge": as_list(judge), "human": as_list(humans), "final": as_list(final or ())}
    part = audited_part(frame, wanted, named, encoding, reading, tell)
    check_strata(part.table)
    if metadata := read_metadata(part.table):
        part = _with_study_columns(part, metadata)
    judges, annotators, finals = (named_columns(part.table, part.labels[role]) for role in ("judge", "human", "final"))
    if not annotators and not finals:
        raise InputError(
            f"{part.table.source}: no human labels were named. Give each annotator's column with --human"
            + (", and the file that has them beside this one." if part.table.scorers else ".")
        )
    if both := set(judges) & {*annotators, *finals}:
        raise InputError(f"The column {quoted(both.pop())} is given as a judge and as a human. Give it once.")
    condition, prompt_id, run, prompt, response = (
        named[name] and part.fields.get(name, named[name])
        for name in ("condition", "prompt_id", "run", "prompt", "response")
    )
    question = find_question(metadata, [*map(str, [*annotators, *finals, *judges])]) if metadata else None
    levels = as_levels(levels)
    if question:
        levels = list(question.levels) if levels is None else levels
        question_type = question_type or (ORDINAL if question.ordered else NOMINAL)
    table, scale, judges = on_scale(part, levels, question_type, reading, all_scorers=not wanted["judge"])
    scale = _mark_levels(scale, as_levels(positive), as_levels(severe), question)
    export = StudyExport(table, metadata, question) if metadata and question else None
    run_here = [scorer.column for scorer in table.scorers]
    if export:
        run_here += export.run_here
        reference = reference or export.metadata.reference
        baseline = export.metadata.baseline if baseline is None else baseline
        assume_random = assume_random or export.metadata.assume_random
    ratings = Ratings(
        scale,
        judges={str(name): read_judge_labels(table, name, scale, is_run_here=name in run_here) for name in judges},
        humans={str(name): scale.human_labels(table, name) for name in annotators},
        final=scale.human_labels(table, finals[0]) if finals else None,
        tie_breaks=tie_breaks_in(table, map(str, annotators)),
        # The cases read these later, when the user's frame may have changed.
        probabilities=partial(table_probabilities, replace(table, frame=table.frame.copy(deep=False)), scale),
        reference=reference_named(reference or VOTE),
    )
    responses = Responses.of(table, by, condition, prompt_id, run, prompt=prompt)
    if not judges:
        return agreement_report(table, ratings, responses, weight, seed)
    if (ratings.judges[str(judges[0])] < 0).all():
        raise table.error(0, judges[0], "this judge has no answer on the scale in any row. Check the column.")
    texts = {"prompt": table.pick(prompt, "prompt"), "response": table.pick(response, "response")}
    taken = [table.pick(by, "model"), table.pick(condition, "condition"), table.pick(weight, WEIGHT_COLUMN)]
    records = TableRecords.of(table, ratings, finals[0] if finals else None, texts, taken)
    hearing = TableAudit(
        table=table,
        responses=responses,
        ratings=ratings,
        records=records,
        human_columns=[*annotators, *finals],
        run_here=run_here,
        export=export,
        by=by,
        design=design,
        weight=weight,
        assume_random=assume_random,
        thresholds=thresholds or {},
        baseline=None if baseline is None else cell_text(baseline),
        seed=seed,
    ).build_hearing()
    result, docket = audit_question(hearing), Docket({QUESTION: hearing}, QUESTION, records)
    makers = {scorer.column: scorer.grader for scorer in table.scorers}
    return Report(result, inquire({QUESTION: result}, docket, Inquiries(same_family, slices, aimed), makers))


def _with_study_columns(part: Part, metadata: ExportMetadata) -> Part:
    """Return `part` with its study's label columns, unless the user named human ones."""
    if part.labels["human"] or part.labels["final"]:
        return part
    judges = part.labels["judge"]
    question = find_question(metadata, [*map(str, judges)]) or metadata.questions[0]
    labels: Wanted = {
        "judge": judges or question.get_columns("judge"),
        "human": question.get_columns("human"),
        "final": question.get_columns("final")[:1],
    }
    return replace(part, labels=labels)


def _mark_levels(
    scale: Scale,
    positive: Sequence[object] | None,
    severe: Sequence[object] | None,
    question: ExportedQuestion | None,
) -> Scale:
    """Return `scale` with its positive and severe levels, by default those of a study's `question`."""
    if question and [*map(label_key, scale.levels)] == [*map(label_key, question.levels)]:
        scale = replace(scale, levels=question.levels, inferred=question.inferred)
        positive = question.positive if positive is None else positive
        severe = question.severe if severe is None else severe
    return scale.marked(positive, severe)
