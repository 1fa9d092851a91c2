"""Where a study stands, and what to run next."""

import os
import shlex
from dataclasses import asdict
from pathlib import Path

import numpy as np

from voirdire.annotate.contradictions import list_contradictions
from voirdire.annotate.practising import marks
from voirdire.auditing.judge_facts import command_words
from voirdire.data.cells import distinct_texts, is_failure, printable
from voirdire.data.design import WEIGHT_COLUMN
from voirdire.data.scale import MISSING, SKIPPED, UNPARSED
from voirdire.data.snapshot import Snapshot
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import SHEET, STUDIO, Packet
from voirdire.data.types import Bools, Json
from voirdire.data.workload import assigned
from voirdire.validation.of_humans.reference import disputed, touched

DEFAULT_SAMPLE_SIZE = 300
# A few responses may fail at every run, and must not hold up the sample.
MOST_UNJUDGED = 0.05


def command(*words: object) -> str:
    """A command line that is safe to print, and to paste into a shell."""
    return " ".join(_quote_argument(str(word)) for word in ("voirdire", *words))


def _quote_argument(argument: str) -> str:
    """Quote `argument`, with POSIX `$'...'` escapes if it has characters that a terminal acts on."""
    if printable(argument) == argument:
        return shlex.quote(argument)
    characters = [chr(byte) for byte in os.fsencode(argument)]
    escaped = (char if char.isascii() and char.isalnum() else f"\\{ord(char):03o}" for char in characters)
    return f"$'{''.join(escaped)}'"


def progress(snapshot: Snapshot, path: Path) -> Json:
    rubric, design, total = snapshot.settings.rubric, snapshot.design, len(snapshot.table)
    primary, responses = rubric.primary_question, snapshot.responses
    ratings = snapshot.ratings(primary)
    done = touched(ratings, total)
    rows = design.drawn if design else np.flatnonzero(done)
    judges, annotators = {}, {}
    for rater, answers in snapshot.answers.items():
        if rater.role == "judge":
            judges[rater.name] = {
                name: {"answered": int((given >= 0).sum()), "unparsed": int((given == UNPARSED).sum())}
                for name, given in answers.items()
                if (given != MISSING).any()
            }
        else:
            annotators[rater.name] = _annotator(snapshot, rater)
    return {
        "study": str(path),
        "simulated": snapshot.settings.simulated,
        "rubric": rubric.name,
        "rubric_changes": snapshot.rubric_changes,
        "primary": primary.name,
        "questions": [question.name for question in rubric.questions],
        "responses": total,
        "models": list(responses.models.names) if any(snapshot.table.frame["model"]) else [],
        "conditions": list(responses.conditions.names) if any(snapshot.table.frame["condition"]) else [],
        "collected": [{key: value for key, value in asdict(arm).items() if key != "number"} for arm in snapshot.arms],
        "on_trial": snapshot.on_trial,
        "judges": judges,
        "waves": len(design.waves) if design else 0,
        "sampled": len(design) if design else 0,
        "not_covered": total - len(design.rows) if design else 0,
        "design_missing": is_design_missing(snapshot),
        "late_judges": sorted(snapshot.late_judges),
        "labelled": int(done[rows].sum()),
        "without_text": len(snapshot.without_text),
        "disputed": responses.ids[disputed(ratings, rows)].tolist(),
        "contradictions": list_contradictions(snapshot),
        "annotators": annotators,
        "third_on_dispute": snapshot.third_on_dispute,
        "practice": {rater.name: marks(rubric, attempts) for rater, attempts in snapshot.practice.items()},
        "next": next_step(snapshot, path),
    }


def _annotator(snapshot: Snapshot, rater: Rater) -> Json:
    primary = snapshot.settings.rubric.primary_question
    given = snapshot.answers[rater][primary.name]
    seconds = [each.seconds for row, each in snapshot.timings[rater].items() if each.seconds and given[row] >= 0]
    return {
        "role": rater.role,
        "assigned": len(assigned(snapshot.packets, rater)),
        "labelled": int((given >= 0).sum()),
        "skipped": int((given == SKIPPED).sum()),
        "awaited": snapshot.awaited_from(rater, primary),
        "median_seconds": float(np.median(seconds)) if seconds else None,
    }


def next_step(snapshot: Snapshot, path: Path) -> str:
    """Return the command that takes the study at `path` closer to a final verdict."""
    is_labelled = _get_labelled_mask(snapshot)
    return (
        _get_judging_step(snapshot, path)
        or _get_sampling_step(snapshot, path, is_labelled)
        or _get_labelling_step(snapshot, path, is_labelled)
        or _get_independence_step(snapshot, path)
        or get_audit_step(path)
    )


def get_audit_step(path: Path) -> str:
    """Return the last step of the study at `path`."""
    return command("audit", path, "--html", path / "report.html")


def get_sample_step(snapshot: Snapshot, path: Path, row_count: int, *options: str) -> str:
    """Return the command, with `options`, that draws a wave for `row_count` uncovered responses."""
    seed = len(snapshot.design.waves) + 1 if snapshot.design else 1
    return command("sample", path, "-n", min(DEFAULT_SAMPLE_SIZE, row_count), "--seed", seed, *options)


def is_design_missing(snapshot: Snapshot) -> bool:
    """Return whether only some responses are labelled, and nothing says how they were selected."""
    if snapshot.settings.assume_random or not has_imported_sample(snapshot):
        return False
    table = snapshot.table
    column = table.find(WEIGHT_COLUMN)
    return column is None or all(map(is_failure, distinct_texts(table.frame[column])[1]))


def has_imported_sample(snapshot: Snapshot) -> bool:
    """Return whether only some responses are labelled, and there is no design."""
    if snapshot.design:
        return False
    is_labelled = _get_labelled_mask(snapshot)
    return bool(is_labelled.any() and not is_labelled.all())


def is_ready_to_assess(status: Json) -> bool:
    """Return whether a study's `status` shows a judge and a labelled sample."""
    is_labelled = status["labelled"] >= max(1, status["sampled"] - status["without_text"])
    return bool(status["on_trial"] and is_labelled and not status["design_missing"])


def _get_labelled_mask(snapshot: Snapshot) -> Bools:
    ratings = snapshot.ratings(snapshot.settings.rubric.primary_question)
    return touched(ratings, len(snapshot.table))


def _get_judging_step(snapshot: Snapshot, path: Path) -> str | None:
    judge, import_step = snapshot.on_trial, command("import", path, "FILE", "--judge", "COL")
    if not len(snapshot.table) and not snapshot.arms:
        collect_step = command("collect", path, "PROMPTS", "--model", "NAME")
        return f"{import_step}  # or, from prompts: {collect_step}"
    if judge is None:
        return command("judge", path, "--model", "NAME") if snapshot.arms else import_step
    if record := snapshot.judge_records.get(judge):
        return command("judge", path, *command_words(record), "--as", judge) if record.left else None
    if count_unjudged_rows(snapshot):
        return command("import", path, "FILE", "--judge", "COL", "--as", judge)
    return None


def count_unjudged_rows(snapshot: Snapshot, has_text: Bools | np.bool = np.True_) -> int:
    """Return how many responses the judge on trial must label before `sample` can stratify them.

    Args:
        snapshot: a study that has a judge on trial.
        has_text: for each response, whether a judge has anything to read.
    """
    judge = str(snapshot.on_trial)
    labels = snapshot.ratings(snapshot.settings.rubric.primary_question).judges[judge]
    is_unjudged = (labels == MISSING) & has_text
    first_new_row = len(snapshot.design.rows) if snapshot.design else 0
    if snapshot.design is None and judge not in snapshot.judge_records:
        if _get_labelled_mask(snapshot).any():  # the judge may have been run on the sample alone
            return 0
        # A gap within a judge's file is a failure to answer. A later file may lack its column.
        is_unjudged[: np.flatnonzero(labels != MISSING)[-1]] = False
    unjudged_count = int(is_unjudged[first_new_row:].sum())
    return unjudged_count if unjudged_count > MOST_UNJUDGED * (len(labels) - first_new_row) else 0


def _get_sampling_step(snapshot: Snapshot, path: Path, is_labelled: Bools) -> str | None:
    design = snapshot.design
    is_new_labelled = is_labelled[len(design.rows) if design else 0 :]
    row_count = len(is_new_labelled)
    if not row_count or (design is None and is_labelled.any() and not is_design_missing(snapshot)):
        return None
    if is_new_labelled.all():
        return get_sample_step(snapshot, path, 0, "--assume-random")
    if not is_new_labelled.any() or snapshot.settings.assume_random:
        return get_sample_step(snapshot, path, row_count)
    step = get_sample_step(snapshot, path, row_count, "--ignore-labels")
    condition = "if the labelled responses are a random sample"
    return f"{step}  # or, {condition}, set assume_random: true in study.yaml"


def _get_labelling_step(snapshot: Snapshot, path: Path, is_labelled: Bools) -> str | None:
    if snapshot.waiting:
        packet = snapshot.waiting[-1]
        if packet.channel == SHEET:
            return command("pull", path)
        if packet.rater.role == "human":
            return command("annotate", path)
        return command("adjudicate", path, "--adjudicator", packet.rater.name)
    design = snapshot.design
    unlabelled_rows = design.drawn[~is_labelled[design.drawn]] if design else np.empty(0, dtype=np.intp)
    if snapshot.due.any() or not np.isin(unlabelled_rows, snapshot.without_text).all():
        return command("annotate", path, *_as_before(snapshot, path))
    if snapshot.contradictions:
        return command("adjudicate", path, "--adjudicator", "NAME", *_get_sheet_options(snapshot, path))
    if len(unlabelled_rows):
        return command("import", path, "FILE", "--response", "COL")
    return None


def _get_independence_step(snapshot: Snapshot, path: Path) -> str | None:
    """A declaration states a fact that only the user knows, so it is not offered for pasting."""
    if (judge := snapshot.on_trial) not in snapshot.late_judges:
        return None
    declaration = command("declare", path, "--judge", judge, "--independent")
    condition = "if the judge was not tuned on the human labels"
    return f"{get_audit_step(path)}  # first, {condition}: {declaration}"


def _list_sheets(snapshot: Snapshot) -> list[Packet]:
    return [packet for packet in snapshot.packets if packet.channel == SHEET and packet.rater.role == "human"]


def _get_sheet_options(snapshot: Snapshot, path: Path) -> list[object]:
    """Return the `--sheets` option that was last used for annotators, if any."""
    sheets = _list_sheets(snapshot)
    return ["--sheets", (path / sheets[-1].locations[-1]).parent] if sheets else []


def _as_before(snapshot: Snapshot, path: Path) -> list[object]:
    """The options that hand further items to the same people in the same way."""
    if STUDIO in snapshot.team.values():
        return []
    sheets = _list_sheets(snapshot)
    raters = [*(each.rater for each in sheets if not each.released), *snapshot.team] or list(snapshot.practice)
    names = dict.fromkeys(rater.name for rater in raters) or ["NAME"]
    return [*(word for name in names for word in ("--annotator", name)), *_get_sheet_options(snapshot, path)]
