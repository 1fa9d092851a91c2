"""The judges as one panel that votes."""

from dataclasses import replace

import numpy as np

from voirdire.data.scale import MISSING, UNPARSED, Scale
from voirdire.data.types import Ints, Json
from voirdire.validation.estimation.patterns import patterns
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.reference import count_votes, settle
from voirdire.validation.of_judges.paired_judges import paired_tests

# Two judges never outvote each other.
LEAST_JUDGES = 3
# No judge can have this name.
PANEL = ""


def vote(judges: list[Ints], scale: Scale) -> tuple[Ints, Ints]:
    """Each row's level, and how many levels were tied for it.

    Judges without an answer abstain, and a tie goes to the first judge that gave one of the tied levels.
    """
    example, kind = patterns(judges)
    votes = count_votes(judges, example, len(scale))
    voted = votes.any(axis=1)
    tied = np.zeros(votes.shape, dtype=bool)
    tied[voted] = settle(votes[voted], scale) > 0
    chosen = np.full(len(example), UNPARSED, dtype=np.int8)
    for labels in (each[example] for each in reversed(judges)):
        chosen = np.where((labels >= 0) & tied[np.arange(len(labels)), labels.clip(0)], labels, chosen)
    return chosen[kind], np.count_nonzero(tied, axis=1)[kind]


def majority(hearing: Hearing, rows: Ints, on_trial: Json) -> Json | None:
    """The panel's figures and criteria, as any judge's. `on_trial` has the first judge's figures on these rows."""
    if len(hearing.ratings.judges) < LEAST_JUDGES:
        return None
    voters, first = list(hearing.ratings.judges), hearing.first_judge
    panel, tied = _with_panel(hearing, voters)
    found = panel.verdict(PANEL, rows)
    (test,) = paired_tests(panel, rows, {PANEL: found, first: on_trial})
    for entry in (each for each in test.values() if isinstance(each, dict)):
        entry["better"] = {PANEL: "majority", first: "on_trial"}.get(entry["better"])
    del test["judges"]
    return {"judges": voters, "ties": int((tied[rows] > 1).sum()), **found, "against_on_trial": test}


def _with_panel(hearing: Hearing, voters: list[str]) -> tuple[Hearing, Ints]:
    """The panel votes only where all its judges were asked, so that it is the same panel throughout."""
    judges, asked = hearing.ratings.judges, np.ones(len(hearing.trial.kin), dtype=bool)
    for reach in (hearing.reaches[name] for name in voters):
        asked &= hearing.trial.weighting.drawn if reach.in_part and not reach.run_here else reach.scored
    labels, tied = vote([judges[name] for name in voters], hearing.ratings.scale)
    first, detection = hearing.first_judge, hearing.detection
    panel = hearing.with_same_reference(
        ratings=replace(hearing.ratings, judges={first: judges[first], PANEL: np.where(asked, labels, MISSING)}),
        run_here=[*hearing.run_here, PANEL],
        detection=_with_panel(detection, voters)[0] if detection and {*voters} <= {*detection.ratings.judges} else None,
    )
    return panel, tied * asked
