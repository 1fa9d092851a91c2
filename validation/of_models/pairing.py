"""Lines up each model's responses under a condition with its responses to the same prompts in the baseline."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from voirdire.data.types import Floats, Ints
from voirdire.validation.of_models.rates import choose_baseline
from voirdire.validation.trial import Trial

PAIRED, UNPAIRED, DIFFERENT_PROMPTS = "paired", "unpaired", "different prompts"
# With fewer prompts in common than this, and under half of either side's, they are in common by chance.
FEWEST_SHARED = 10


@dataclass(frozen=True)
class Side:
    rows: Ints
    prompt: Ints
    """Each row's place among the shared prompts; 0 if there is no pairing."""
    factor: Floats
    """What gives each prompt the same weight on both sides, however often it was run."""


@dataclass(frozen=True)
class Pairing:
    model: str
    condition: str
    baseline: str
    kind: str
    before: Side
    after: Side
    prompts: Ints
    """Those that both sides answered, if they are paired."""
    left_out: int
    """Prompts that only one side answered."""


def pairings(trial: Trial, rows: Ints) -> Iterator[Pairing]:
    responses = trial.responses
    if len(responses.conditions.names) < 2:
        return
    baseline = choose_baseline(responses, trial.baseline)
    for model, own in responses.models.split(rows).items():
        arms = responses.conditions.split(own)
        if (before := arms.pop(baseline, None)) is not None:
            for condition, after in arms.items():
                yield Pairing(model, condition, baseline, *_paired(trial, before, after))


def _paired(trial: Trial, *arms: Ints) -> tuple[str, Side, Side, Ints, int]:
    prompts, counted = trial.responses.prompts, trial.weighting.counted
    kind, left_out = UNPAIRED, 0
    shared: Ints = np.zeros(0, dtype=np.intp)
    # A side without an identified prompt is not known to have other prompts.
    if prompts is not None and all(map(trial.responses.has_known_prompt, arms)):
        one, other = (np.unique(prompts[rows]) for rows in arms)
        common = np.intersect1d(one, other, assume_unique=True)
        unshared = len(one) + len(other) - 2 * len(common)
        # Where the table lists only a weighted sample, its weights stand for the prompts that it lacks.
        if not unshared or all((counted[rows] == 1).all() for rows in arms):
            kind = PAIRED if len(common) >= min(FEWEST_SHARED, len(one) / 2, len(other) / 2) else DIFFERENT_PROMPTS
        if kind == PAIRED:
            shared, left_out = common, unshared
    places = [np.zeros_like(rows) for rows in arms]
    if prompts is not None and kind == PAIRED:
        arms = tuple(rows[np.isin(prompts[rows], shared)] for rows in arms)
        places = [np.searchsorted(shared, prompts[rows]) for rows in arms]
    sizes = [np.bincount(place, counted[rows]).astype(np.float64) for place, rows in zip(places, arms, strict=True)]
    if kind == PAIRED and any((counted[rows] != 1).any() for rows in arms):
        sizes = [np.ones(len(shared))] * 2
    before, after = (
        Side(rows, place, (np.minimum(*sizes) / size)[place])
        for rows, place, size in zip(arms, places, sizes, strict=True)
    )
    return kind, before, after, shared, left_out
