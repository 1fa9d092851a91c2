"""Makes `sample` safe to repeat after it was stopped between storing a wave and reporting it.

Each run adds a wave, so a run keeps a marker file for as long as its wave is unreported.
"""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from voirdire.data.design import Design
from voirdire.data.files import write_text
from voirdire.data.scale import MISSING
from voirdire.data.snapshot import Snapshot

if TYPE_CHECKING:
    from voirdire.steps.sample_design import SampleOptions

MARKER_FILE = ".unreported-wave.json"


def mark_reported(study_path: Path) -> None:
    """Record that the user has seen the last wave of the study at `study_path`."""
    (study_path / MARKER_FILE).unlink(missing_ok=True)


class UnreportedWave:
    """The marker of one run of `sample`."""

    def __init__(self, study_path: Path, snapshot: Snapshot, options: SampleOptions) -> None:
        self._path = study_path / MARKER_FILE
        self._snapshot = snapshot
        label_count = sum(
            int((labels != MISSING).sum())
            for rater, answers in snapshot.answers.items()
            if rater.role != "judge"
            for labels in answers.values()
        )
        # Once the study has changed, the wave has been seen, and the same command asks for another.
        self._run_key = [repr(options), len(snapshot.table), len(snapshot.packets), label_count]

    def load_design(self) -> Design | None:
        """Return the stored design if this same command drew its last wave and was stopped."""
        design = self._snapshot.design
        if design is None or not self._path.is_file():
            return None
        marker = json.loads(self._path.read_text("utf-8"))
        if marker.get("key") != self._make_key(design):
            return None
        logging.getLogger("voirdire").warning("This is the wave that a stopped run drew. Run again for another.")
        base_weights = marker["base_weights"]
        return replace(
            design,
            rows=self._snapshot.responses.ids,
            expected=marker["expected"],
            used=marker["used"],
            base_weights=base_weights and np.array(base_weights),
            without_text=np.array(marker["without_text"], dtype=np.intp),
        )

    def record(self, design: Design) -> None:
        """Write what the study does not store of `design`. Call this before the commit."""
        marker = {
            "key": self._make_key(design),
            "expected": design.expected,
            "used": design.used,
            "base_weights": None if design.base_weights is None else design.base_weights.tolist(),
            "without_text": design.without_text.tolist(),
        }
        write_text(self._path, json.dumps(marker))

    def _make_key(self, design: Design) -> list[object]:
        # The design's part tells a committed wave from one that was rolled back.
        return [list(design.wave_sizes), int(design.is_excluded.sum()), *self._run_key]
