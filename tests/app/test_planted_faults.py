"""The demo's benchmark on seeds other than its own: a short run of benchmarks/planted_faults.py."""

import pytest
from planted_faults import findings

SEEDS = range(100, 104)


@pytest.mark.slow
def test_each_fault_is_found_on_most_seeds():
    found = [findings("the demo", seed) for seed in SEEDS]
    for fault in ("fails", "self-preference", "backfires", "fools the judge"):
        assert sum(each[fault] for each in found) >= 3, fault


@pytest.mark.slow
def test_a_fair_benchmark_raises_no_alarm():
    assert not any(findings("a fair judge and sound defences", seed)["any alarm"] for seed in SEEDS)
