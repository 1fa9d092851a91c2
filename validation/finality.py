"""The finality rule: a verdict is final only when the evidence covers the claim.

The claim is that a judge's metrics hold for every response, on the scale that the user means. Each
check below yields one sentence per gap in the evidence: its cause, and the command that closes it.
A verdict is provisional if and only if there is such a sentence.

Commands say STUDY in place of a path, so that a published report names no local directory, and a
bundle gives the same sentences as its study.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from voirdire.data.design import MIN_EXPECTED_SAMPLE_COUNT
from voirdire.data.errors import listed
from voirdire.data.ratings import EVERYTHING
from voirdire.data.scale import MISSING
from voirdire.data.types import Bools, Ints
from voirdire.validation.estimation.weighting import OUTSIDE
from voirdire.validation.of_judges.verdict import FAIL, PASS, decide, thresholds_for

if TYPE_CHECKING:
    from voirdire.validation.hearing import Hearing

# With two levels, weighted and unweighted kappa are equal. `_check_positive_level` covers the rest.
MIN_LEVELS_WITH_ORDER = 3


def _make_empty_index() -> Ints:
    return np.empty(0, dtype=np.intp)


@dataclass(frozen=True)
class AuditFacts:
    """What a loader knows about one question that its label arrays and weights do not show.

    Attributes:
        is_study: whether the commands in the reasons are those of a study, or of a single table.
        is_design_unknown: whether nothing says how the labelled rows were chosen: no design, no
            weights and no `assume_random`.
        pending_label_count: labels that are assigned to annotators, or due to be, and not returned.
        contradiction_count: sampled responses whose human answers the rubric rules out.
        unanswerable_rows: indices of sampled responses that will get no label, such as those with
            no text. They count as skipped, so the intervals allow for any label on them.
        excluded_rows: indices of the responses that the user left out of the claim.
        unjudged_counts: by judge, the responses that an interrupted run has yet to label.
        late_judges: judges that arrived or changed after the human labels, and that are not
            declared independent of them.
        added_judges: judges that were added to an export whose study has human labels.
        export_losses: noun phrases for what the study's verdict used and this export of it lacks.
        input_reasons: whole sentences from the checks that read the input's other columns.
    """

    is_study: bool = False
    is_design_unknown: bool = False
    pending_label_count: int = 0
    contradiction_count: int = 0
    unanswerable_rows: Ints = field(default_factory=_make_empty_index)
    excluded_rows: Ints = field(default_factory=_make_empty_index)
    unjudged_counts: Mapping[str, int] = field(default_factory=dict)
    late_judges: frozenset[str] = frozenset()
    added_judges: frozenset[str] = frozenset()
    export_losses: tuple[str, ...] = ()
    input_reasons: tuple[str, ...] = ()


def find_question_reasons(hearing: Hearing) -> list[str]:
    """Return the gaps in the evidence of `hearing` that apply to every judge."""
    return [
        *_check_coverage(hearing),
        *_check_randomness(hearing),
        *_check_human_labels(hearing),
        *_check_contradictions(hearing.facts),
        *_check_scale(hearing),
        *_check_export(hearing.facts),
        *hearing.facts.input_reasons,
    ]


def find_judge_reasons(hearing: Hearing, judge: str) -> list[str]:
    """Return why the verdict on `judge` is provisional, or an empty list if it is final."""
    reasons = [*hearing.question_reasons, *_check_judge(hearing, judge)]
    reasons += _check_positive_level(hearing, judge)
    if not reasons and (detection := hearing.detection_by(judge)):
        # One criterion comes from that question. Gaps that both share would be listed twice.
        return [f"Detection question: {reason}" for reason in find_judge_reasons(detection, judge)]
    return reasons


def is_awaiting_labels(hearing: Hearing) -> bool:
    """Return whether planned human labels are still out, or there are none."""
    return any(_check_human_labels(hearing))


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _find_unsampled_groups(group_codes: Ints, is_sampled: Bools) -> Bools:
    """Return a mask of the rows whose group has no sampled row, and is too large for chance."""
    sample_counts = np.bincount(group_codes, is_sampled)
    expected_counts = np.bincount(group_codes) * is_sampled.mean()
    is_unsampled: Bools = (sample_counts == 0) & (expected_counts >= MIN_EXPECTED_SAMPLE_COUNT)
    return is_unsampled[group_codes]


def _find_uncovered_rows(hearing: Hearing) -> Bools:
    """Return a mask of the responses within the claim that had no chance of being sampled."""
    weighting, responses = hearing.trial.weighting, hearing.trial.responses
    is_uncovered: Bools = weighting.counted == 0
    is_in_unsampled_stratum = _find_unsampled_groups(weighting.stratum - OUTSIDE, weighting.drawn)
    is_uncovered |= is_in_unsampled_stratum & (weighting.stratum != OUTSIDE)
    if weighting.kind in ("assumed", "weights"):
        # No design lists the rows that it was drawn from, so only the sample shows a missing group.
        for groups in (responses.models, responses.conditions):
            is_uncovered |= _find_unsampled_groups(groups.codes, weighting.drawn)
    is_uncovered[hearing.facts.excluded_rows] = False
    return is_uncovered


def _check_coverage(hearing: Hearing) -> Iterator[str]:
    is_uncovered = _find_uncovered_rows(hearing)
    if not is_uncovered.any():
        return
    models, conditions = hearing.trial.responses.models, hearing.trial.responses.conditions
    model_names = [models.names[code] for code in np.unique(models.codes[is_uncovered])]
    condition_names = [conditions.names[code] for code in np.unique(conditions.codes[is_uncovered])]
    subject = _format_count(int(is_uncovered.sum()), "response")
    if model_names != [EVERYTHING]:
        subject += f" of {listed(model_names)}"
    if len(condition_names) < len(conditions.names):
        subject += f" under {listed(condition_names)}"
    fix = "`voirdire sample STUDY`" if hearing.facts.is_study else "`voirdire.sample` on every row"
    yield f"The sample does not cover {subject}: run {fix}."


def _check_randomness(hearing: Hearing) -> Iterator[str]:
    weighting = hearing.trial.weighting
    if hearing.facts.is_design_unknown and weighting.kind == "assumed" and weighting.drawn.any():
        yield (
            "No design says how the labelled responses were chosen: run `voirdire sample STUDY` "
            "or, if they were drawn at random, give `--assume-random`."
        )


def _check_human_labels(hearing: Hearing) -> Iterator[str]:
    facts = hearing.facts
    sampled_answers = hearing.reference.answer[hearing.trial.weighting.drawn]
    unlabelled_count = int((sampled_answers == MISSING).sum())
    if not facts.is_study:
        fix = "fill in the `--human` columns"
    elif not len(sampled_answers):
        fix = "run `voirdire sample STUDY`"
    elif facts.pending_label_count:
        fix = "run `voirdire pull STUDY`"
    else:
        fix = "run `voirdire annotate STUDY`, or load labels with `voirdire import STUDY`"
    gaps = []
    if not (sampled_answers >= 0).any():
        gaps.append("No response has a human label")
    elif unlabelled_count:
        sample_size = len(sampled_answers)
        gaps.append(f"No label on {unlabelled_count:,} of the {sample_size:,} sampled responses")
    if facts.pending_label_count:
        labels = _format_count(facts.pending_label_count, "label")
        gaps.append(f"{'annotators' if gaps else 'Annotators'} have yet to return {labels}")
    if gaps:
        yield f"{', and '.join(gaps)}: {fix}."


def _check_contradictions(facts: AuditFacts) -> Iterator[str]:
    if facts.contradiction_count:
        responses = _format_count(facts.contradiction_count, "response")
        yield (
            f"The human answers on {responses} contradict each other: have them corrected "
            "(`voirdire status STUDY` lists them), or run `voirdire adjudicate STUDY`."
        )


def _check_scale(hearing: Hearing) -> Iterator[str]:
    scale = hearing.ratings.scale
    if hearing.ratings.judges and scale.inferred and len(scale) >= MIN_LEVELS_WITH_ORDER:
        yield (
            f"The scale was inferred as {'ordinal' if scale.ordered else 'nominal'}, which selects "
            f"the criteria: {_describe_scale_fix(hearing.facts)}."
        )


def _check_positive_level(hearing: Hearing, judge: str) -> Iterator[str]:
    """Report two inferred categories, unless the verdict is the same whichever is positive.

    Stating their order adds two criteria: detection accuracy, which on two levels is the accuracy,
    and the F1 of the upper level.
    """
    scale, weighting = hearing.ratings.scale, hearing.trial.weighting
    is_unordered_pair = scale.inferred and not scale.ordered and len(scale) == 2
    if not is_unordered_pair or (scale.positive and scale.severe):
        return
    metrics = hearing.figures(judge, weighting.covered)
    thresholds = thresholds_for(scale, hearing.thresholds)
    if not metrics["labelled"] or decide(metrics, thresholds, weighting.waves)["verdict"] == FAIL:
        return
    marked_thresholds = thresholds_for(scale.marked(scale.levels[:1], scale.levels[:1]))
    added_thresholds = {name: marked_thresholds[name] for name in marked_thresholds.keys() - thresholds.keys()}
    for level in scale.levels:
        added_metrics = {"detection_accuracy": metrics["accuracy"], "severe_f1": metrics["levels"][level]["f1"]}
        if decide(added_metrics, added_thresholds, weighting.waves)["verdict"] != PASS:
            yield (
                f"The order of {listed(scale.levels)} was not stated, and the criteria that need "
                f"it could change the verdict: {_describe_scale_fix(hearing.facts)}."
            )
            return


def _describe_scale_fix(facts: AuditFacts) -> str:
    if facts.is_study:
        return (
            "if the scale in study.yaml is right, delete its line `inferred: true`; otherwise run "
            "`voirdire init --from` again, with `--levels` or `--type ordinal|nominal`"
        )
    return "state the scale with `--levels`, from low to high, or `--type ordinal|nominal`"


def _check_export(facts: AuditFacts) -> Iterator[str]:
    for loss in facts.export_losses:
        yield f"This export lacks {loss}: run `voirdire audit` on its study or on a bundle."


def _check_judge(hearing: Hearing, judge: str) -> Iterator[str]:
    facts, reach = hearing.facts, hearing.reaches[judge]
    # Another judge is only compared on the sample, whereas the rates rest on the one on trial.
    unjudged_count = facts.unjudged_counts.get(judge, 0) if reach.on_trial else 0
    if not unjudged_count and reach.unfinished:
        unjudged_count = int((~reach.scored).sum())
    if unjudged_count:
        fix = "run `voirdire judge STUDY`" if facts.is_study else "fill in its `--judge` column"
        yield f"{judge} has yet to judge {_format_count(unjudged_count, 'response')}: {fix}."
    if judge in facts.late_judges:
        yield (
            f"{judge} arrived or changed after the human labels, and may be tuned on them: audit "
            "it in a new study or, if it is not, run "
            "`voirdire declare STUDY --judge NAME --independent`."
        )
    if judge in facts.added_judges:
        yield (
            f"{judge} is no judge of this export's study, and may be tuned on its human labels: if "
            "it is not, run `voirdire import STUDY FILE --judge COL --independent`, and audit the study."
        )
