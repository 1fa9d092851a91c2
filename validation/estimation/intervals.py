"""Estimates with 95% intervals: the bootstrap, widened for unknown labels, shared prompts and a fitted reference.

docs/methods.md gives the steps and the reasons for them.
"""

from collections.abc import Iterable

import numpy as np
from threadpoolctl import ThreadpoolController

from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.estimation.bootstrap import Bootstrap, furthest
from voirdire.validation.estimation.clustering import CRITICAL_Z, PromptEffect, student_factor
from voirdire.validation.estimation.evidence import Evidence
from voirdire.validation.estimation.figures import Figures
from voirdire.validation.of_humans.refits import REFITS, fit_variance

LOW, HIGH = -1, 1

# Rows with nothing to borrow from void every figure that they touch when they are this share of the
# responses; when they are fewer, only a figure that they could move by more than VOIDING_RANGE.
VOIDING_SHARE, VOIDING_RANGE = 0.05, 0.5
UNGUESSABLE = "at one of the judge's levels, no response has a human label"
ONE_LEVEL_SCALE = "the scale has only one level; give --levels"

_THREADS = ThreadpoolController()


def no_value(reason: str) -> Json:
    return {"value": None, "reason": reason}


def interval(value: float, low: float, high: float) -> Json:
    return {"value": float(value), "low": float(min(low, value)), "high": float(max(high, value))}


def estimate(evidence: Evidence, families: Iterable[Figures], prompts: Ints | None, seed: int) -> Json:
    """Each figure with its interval, nested by its key."""
    bootstrap = Bootstrap(evidence, seed)
    prompt_effect = PromptEffect.of(evidence, prompts)
    result: Json = {}
    for figures in families:
        # The matrices are small, so further threads cost more than they save, above all on a busy machine.
        with _THREADS.limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            estimates = _estimate_family(evidence, figures, bootstrap, prompt_effect)
        for (*parents, name), found in zip(figures.keys, estimates, strict=True):
            node = result
            for parent in parents:
                node = node.setdefault(parent, {})
            node[name] = found
    return result


def _estimate_family(
    evidence: Evidence, figures: Figures, bootstrap: Bootstrap, prompt_effect: PromptEffect | None
) -> list[Json]:
    by_group = figures.weights @ evidence.spread.T
    values = figures.values(by_group, evidence.mass)
    adjustment = prompt_effect.compute_adjustment(figures, by_group) if prompt_effect else None
    limits, sums = [], bootstrap.sums(by_group)
    for side in (LOW, HIGH):
        worst = _worst_case(evidence, figures, by_group, evidence.unknown, side)
        centre = figures.values(worst, evidence.mass)
        drawn = bootstrap.limit(figures, worst, sums if worst is by_group else bootstrap.sums(worst), side)
        limit = centre + adjustment.widen(drawn - centre, side) if adjustment else drawn
        if evidence.refits:
            limit = centre + side * np.hypot(limit - centre, _fit_margin(evidence, figures, values))
        if prompt_effect and adjustment:
            limit = prompt_effect.allow_for_unseen_prompts(limit, side, figures, worst, adjustment.influence)
        limit = np.where(np.isfinite(limit), limit, side)
        limits.append(np.clip(limit, figures.least, 1).round(12))
    void = _voided(evidence, figures, by_group)
    found = []
    for at, value in enumerate(np.clip(values, figures.least, 1).round(12).tolist()):
        if void[at] or not np.isfinite(values[at]):
            found.append(no_value(UNGUESSABLE if void[at] else figures.undefined[at]))
        elif evidence.truth.shape[1] == 1 and limits[0][at] == limits[1][at]:
            found.append(no_value(ONE_LEVEL_SCALE))
        else:
            found.append(interval(value + 0.0, limits[0][at] + 0.0, limits[1][at] + 0.0))
    return found


def _fit_margin(evidence: Evidence, figures: Figures, values: Floats) -> Floats:
    tables = (evidence.table + evidence.refit_moves).reshape(REFITS, -1)
    variance = fit_variance(figures.combine(figures.weights @ tables.T) - values[:, None])
    return CRITICAL_Z * student_factor(REFITS) * np.sqrt(variance)


def _worst_case(evidence: Evidence, figures: Figures, by_group: Floats, free: Bools, side: int) -> Floats:
    """`by_group`, with the `free` groups given the human levels that push each figure furthest to one side."""
    if not free.any():
        return by_group
    by_group = by_group.copy()
    each_figure = np.arange(by_group.shape[1])
    columns = np.unique(evidence.column[free]).tolist()
    # The best level for one column depends on the others, so each is chosen twice.
    for column in columns * min(2, len(columns)):
        groups = free & (evidence.column == column)
        options = figures.weights[:, :, column :: evidence.columns]
        rest = by_group @ (evidence.mass * ~groups)
        level = furthest(figures.combine(rest[..., None] + evidence.mass[groups].sum() * options), side)
        by_group[:, :, groups] = options[:, each_figure, level, None]
    return by_group


def _voided(evidence: Evidence, figures: Figures, by_group: Floats) -> Bools:
    low, high = (
        figures.values(_worst_case(evidence, figures, by_group, evidence.unguessable, side), evidence.mass)
        for side in (LOW, HIGH)
    )
    many = evidence.mass[evidence.unguessable].sum() > VOIDING_SHARE * evidence.mass.sum()
    return high - low > (1e-9 if many else VOIDING_RANGE)
