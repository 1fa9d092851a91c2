"""What a study knows of its judges and labels beyond the label arrays."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from voirdire.data.human_answers import get_contradictory_rows
from voirdire.data.rubric import Question
from voirdire.data.snapshot import Snapshot
from voirdire.data.store.judgments import Record
from voirdire.data.types import Json
from voirdire.validation.finality import AuditFacts


def collect_study_facts(snapshot: Snapshot, question: Question) -> AuditFacts:
    """Return what `snapshot` knows of `question` that bears on whether its verdict is final."""
    design = snapshot.design
    no_rows = np.empty(0, dtype=np.intp)
    # A study with no text at all is labelled elsewhere, so its unlabelled rows are not skips.
    has_text = design is not None and len(snapshot.without_text) < len(design)
    return AuditFacts(
        is_study=True,
        pending_label_count=snapshot.awaited(question),
        contradiction_count=len(get_contradictory_rows(snapshot.contradictions)),
        unanswerable_rows=snapshot.without_text if has_text else no_rows,
        excluded_rows=np.flatnonzero(design.is_excluded) if design else no_rows,
        late_judges=snapshot.late_judges,
        unjudged_counts={name: record.left for name, record in snapshot.judge_records.items()},
        input_reasons=describe_later_responses(snapshot),
    )


def describe_later_responses(snapshot: Snapshot) -> tuple[str, ...]:
    """Return a provisional reason if responses arrived after the imported sample of `snapshot`."""
    if not snapshot.later_count:
        return ()
    subject = f"the last {snapshot.later_count:,} of {len(snapshot.table):,} responses"
    return (f"The human labels predate {subject}, and do not cover them: run `voirdire sample STUDY`.",)


def add_judge_facts(audits: Mapping[str, Json], snapshot: Snapshot) -> None:
    """Add each judge's declaration, setup and counts from `snapshot` to the JSON in `audits`."""
    records = snapshot.judge_records
    for question, audit in audits.items():
        for name in audit["judges"].keys() & snapshot.independent_judges:
            audit["judges"][name]["declared_independent"] = True
        for name in audit["judges"].keys() & records.keys():
            record = records[name]
            counts = record.counts.get(question, {"shortened": 0, "forced": 0})
            audit["judges"][name] |= {"setup": asdict(record.setup), **counts, "left": record.left}


def command_words(record: Record) -> list[object]:
    """The options of `voirdire judge` that go on with this judge."""
    words: list[object] = []
    for key, given in record.options.items():
        for value in given if isinstance(given, list) else [given]:
            words += [f"--{key.replace('_', '-')}", *([] if value is True else [value])]
    return words
