"""Dates the prompt and the weights of a judge that voirdire runs, relative to a study's labels."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from voirdire.data.rubric import Rubric
from voirdire.data.store import Database, provenance
from voirdire.data.store.judgments import WEIGHTS_HASH, Setup
from voirdire.data.store.provenance import BEFORE_ALL_BATCHES, SetupCutoffs
from voirdire.data.types import Json
from voirdire.judges.template import BUILT_IN

# How the names of OpenAI's fine-tuned models begin. They hold no date of training.
FINE_TUNED_PREFIX = "ft:"


def find_setup_cutoffs(
    database: Database, setup: Setup, options: Json, rubric: Rubric, questions: Sequence[str]
) -> SetupCutoffs:
    """Returns the last batches that a judge's prompt and weights can have been tuned on.

    Args:
        database: the study.
        setup: the judge's identity.
        options: what `load_judge` was given.
        rubric: the rubric that the judge was loaded with.
        questions: the names of the questions that it answers.
    """
    template = options.get("template")
    if template is None:
        prompt_cutoff = provenance.find_rubric_cutoff(database, rubric, questions)
    elif template in BUILT_IN:
        prompt_cutoff = BEFORE_ALL_BATCHES
    else:
        prompt_cutoff = _find_file_cutoff(database, [Path(template)])
    if setup.revision.startswith(WEIGHTS_HASH):
        model_directory = Path(options.get("model", setup.model)).expanduser()
        weights_cutoff = _find_file_cutoff(database, model_directory.glob("*"))
    elif setup.revision.startswith(FINE_TUNED_PREFIX):
        weights_cutoff = provenance.get_last_batch(database)
    else:
        weights_cutoff = BEFORE_ALL_BATCHES
    return SetupCutoffs(prompt_cutoff, weights_cutoff)


def _find_file_cutoff(database: Database, paths: Iterable[Path]) -> int:
    """Returns the cutoff of the newest of `paths`, or the current one if none is a file here."""
    # Archives and container images may reset the modification time, but not the change time.
    statuses = [path.stat() for path in paths if path.is_file()]
    timestamps = [max(status.st_mtime, status.st_ctime) for status in statuses]
    if not timestamps:
        return provenance.get_last_batch(database)
    return provenance.find_time_cutoff(database, datetime.fromtimestamp(max(timestamps), UTC))
