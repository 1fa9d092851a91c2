"""`sample` on a study."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from voirdire.auditing.records import StudyRecords
from voirdire.data.design import Design
from voirdire.data.errors import InputError
from voirdire.data.probabilities import stored_probabilities
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, backlog, designs
from voirdire.data.types import Bools
from voirdire.progress import count_unjudged_rows, next_step
from voirdire.steps.sample_design import SampleOptions, SamplingFrame, update_design
from voirdire.steps.unreported import UnreportedWave


def sample_study(database: Database, snapshot: Snapshot, path: Path, options: SampleOptions) -> Design:
    """Draw and store a wave, unless a stopped run has done so. Return the design, indexed by id."""
    unreported = UnreportedWave(path, snapshot, options)
    if (design := unreported.load_design()) is not None:
        return design
    has_text = backlog.with_text(database)
    _require_judge_finished(snapshot, has_text, path)
    settings = snapshot.settings
    if settings.assume_random and not options.ignore_labels:
        options = replace(options, assume_random=True)
    primary = settings.rubric.primary_question
    probabilities = partial(stored_probabilities, database, primary)
    ratings = replace(snapshot.ratings(primary), probabilities=probabilities)
    # The records are read inside this transaction.
    records = StudyRecords(snapshot, lambda write=False: nullcontext((database, settings)), path)
    frame = SamplingFrame(
        snapshot.table,
        snapshot.responses,
        ratings,
        has_text,
        records,
        run_here=snapshot.judge_records,
        later_count=snapshot.later_count,
        tested_ratings=snapshot.add_retired_judges(ratings),
    )
    design = update_design(frame, snapshot.design, options)
    designs.save(database, design)
    unreported.record(design)
    return replace(design, rows=snapshot.responses.ids)


def _require_judge_finished(snapshot: Snapshot, has_text: Bools, path: Path) -> None:
    """Refuse to stratify responses that the judge on trial has not read."""
    if unjudged_count := count_unjudged_rows(snapshot, has_text):
        raise InputError(
            f"{snapshot.on_trial} has yet to judge {unjudged_count:,} responses, and the strata are "
            f"made from its labels for good. Let it finish: {next_step(snapshot, path)}"
        )
