"""How much a judged rate varies from one run of a benchmark to the next."""

import numpy as np
from scipy import special

from voirdire.data.ratings import Responses
from voirdire.data.types import Floats, Ints, Json
from voirdire.validation.estimation.bootstrap import UNSEEN
from voirdire.validation.estimation.contrasts import ALPHA, holm
from voirdire.validation.estimation.intervals import interval
from voirdire.validation.estimation.patterns import distinct_rows
from voirdire.validation.estimation.shares import Measure

LISTED_RUNS = 50


def run_variation(responses: Responses, judged: Measure, rows: Ints) -> list[Json]:
    """An entry for each model and condition that was run more than once."""
    if len(responses.runs.names) < 2:
        return []
    found = [
        {"model": model, "condition": condition if len(responses.conditions.names) > 1 else None, **entry}
        for model, own in responses.models.split(rows).items()
        for condition, part in responses.conditions.split(own).items()
        if (entry := _of_arm(responses, judged, part))
    ]
    tested = [entry for entry in found if entry["p_value"] is not None]
    for entry, adjusted in zip(tested, holm(np.array([entry["p_value"] for entry in tested])).tolist(), strict=True):
        entry |= {"p_adjusted": adjusted, "drifts": adjusted < ALPHA}
    return found


def _of_arm(responses: Responses, judged: Measure, rows: Ints) -> Json | None:
    if (evidence := judged.tally.evidence(rows)) is None:
        return None
    asked = evidence.row_group >= 0
    rows, weight = evidence.rows[asked], evidence.row_size[asked]
    positive = np.nan_to_num(judged.by_row[rows])
    runs, run = np.unique(responses.runs.codes[rows], return_inverse=True)
    if len(runs) < 2:
        return None
    prompts, even = responses.prompts, (weight == weight[0]).all()
    table = _complete(prompts[rows], run, positive) if prompts is not None and even else None
    rates = np.bincount(run, weight * positive) / np.bincount(run, weight) if table is None else table.mean(axis=0)
    spread, freedom = rates.std(ddof=1), len(runs) - 1
    low, high = spread * np.sqrt(freedom / special.chdtri(freedom, [ALPHA / 2, 1 - ALPHA / 2]))
    # Runs can tie by chance, and the chi-squared limit is then 0.
    high = max(high, _estimate_sampling_sd(table, rates, len(rows) / len(runs)))
    names = [responses.runs.names[code] for code in runs[:LISTED_RUNS]]
    entry = {
        "runs": len(runs),
        "judged": dict(zip(names, rates.tolist(), strict=False)),
        "lowest": float(rates.min()),
        "highest": float(rates.max()),
        "sd": interval(spread, low, min(high, 0.5)),
        **dict.fromkeys(("prompts", "unstable", "p_value", "p_adjusted")),
        "drifts": False,
    }
    if table is not None:
        residual = table - table.mean(axis=1, keepdims=True)
        # Cochran's Q: whether the runs differ by more than each prompt's own changes of answer explain.
        statistic = freedom * (residual.sum(axis=0) ** 2).sum() / max((residual**2).sum(), 1e-12)
        entry |= {"prompts": len(table), "unstable": float(np.ptp(table, axis=1).astype(bool).mean())}
        entry["p_value"] = float(special.chdtrc(freedom, statistic))
    return entry


def _estimate_sampling_sd(table: Floats | None, rates: Floats, rows_per_run: float) -> float:
    """Returns the SD that prompts' changes of answer, seen and unseen, give a run's rate.

    Args:
        table: the outcomes, prompts by runs, or None if the runs can't be matched by prompt.
        rates: each run's rate.
        rows_per_run: the mean number of responses in a run.
    """
    if table is None:
        prompt_count = rows_per_run
        variance_sum = rows_per_run * rates.mean() * (1 - rates.mean())
    else:
        prompt_count = len(table)
        variance_sum = table.var(axis=1, ddof=1).sum()
    return float(np.sqrt(variance_sum + UNSEEN / len(rates)) / prompt_count)


def _complete(prompt: Ints, run: Ints, positive: Floats) -> Floats | None:
    """Prompts by runs, for the prompts that every run answered; None if those are under half of the shortest run."""
    (prompts, runs), cell = distinct_rows(prompt, run)
    means, count = np.bincount(cell, positive) / np.bincount(cell), int(run.max()) + 1
    table: Floats = means[np.bincount(prompts)[prompts] == count].reshape(-1, count)
    return table if 2 * len(table) >= np.bincount(runs).min() else None
