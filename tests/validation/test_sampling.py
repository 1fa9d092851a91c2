import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from populations import simulated

import voirdire

LEVELS = list("01234")


def sample(frame, **options):
    return voirdire.sample(frame, judge="judge", levels=LEVELS, **options)


@pytest.fixture(scope="module")
def frame():
    return simulated("", prompts=600, declined=0.2).frame


@pytest.mark.slow
@given(st.integers(1, 12), st.integers(1, 3), st.integers(1, 30), st.floats(0, 1))
def test_any_shape_gives_exactly_n_rows_that_stand_for_all(models, conditions, prompts, share):
    frame = simulated("", models=models, conditions=conditions, prompts=prompts).frame
    n = max(1, round(share**2 * len(frame)))
    design = sample(frame, n=n)
    assert len(design.index.unique()) == len(design.index) == n
    assert design.weights.sum() == pytest.approx(len(frame))


def test_the_seed_decides_the_rows(frame):
    first, again, other = (sample(frame, seed=seed).index.tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_rare_levels_and_unparsed_answers_are_oversampled(frame):
    drawn = frame.loc[sample(frame).index, "judge"].value_counts(normalize=True)
    lift = drawn / frame["judge"].value_counts(normalize=True)
    assert lift["0"] < 1 < 1.5 < lift["4"] < lift[""]


@pytest.mark.slow
def test_rows_of_a_stratum_are_equally_likely_and_come_in_no_order():
    frame = pd.DataFrame({"judge": np.repeat([0, 1], [16, 4])})
    draws = np.array([sample(frame, n=6, seed=seed).index for seed in range(300)])
    chances = np.bincount(draws.ravel()) / 300
    np.testing.assert_allclose(chances, np.repeat([4 / 16, 2 / 4], [16, 4]), atol=0.09)
    np.testing.assert_allclose((draws >= 16).mean(axis=0), 1 / 3, atol=0.09)


def test_eighteen_arms_each_get_labels_and_no_stratum_is_left_thin():
    frame = simulated("", conditions=3, prompts=1280, declined=0.2).frame
    design = sample(frame, n=300)
    assert len(design.strata) < frame.groupby(["model", "condition", "judge"]).ngroups
    assert (design.allocation >= np.minimum(2, design.sizes)).all()
    assert frame.loc[design.index].value_counts(["model", "condition"]).min() >= 8


def test_with_more_strata_than_labels_the_levels_stay_apart():
    frame = simulated("", models=100, prompts=50).frame
    design = sample(frame, n=40)
    assert [stratum.name for stratum in design.strata] == [f"(merged) | {level}" for level in LEVELS]


def test_a_wave_keeps_the_earlier_rows_and_takes_in_new_ones(frame):
    first = sample(frame[frame["model"] != "0"], n=200)
    second = sample(frame, n=100, design=first)
    assert second.index[:200].equals(first.index)
    assert len(second.index.unique()) == 300
    assert second.weights.groupby(frame["model"] == "0").sum().tolist() == pytest.approx([3000, 600])


@pytest.mark.parametrize("index", [None, "text", ["model", "prompt_id"]])
def test_a_design_is_saved_and_loaded(frame, tmp_path, index):
    frame = frame.assign(text=[f"r{at}" for at in frame.index])
    frame = frame.set_index(index, drop=False) if index else frame
    design = sample(frame)
    design.save(tmp_path / "design.json")
    loaded = voirdire.Design.load(tmp_path / "design.json")
    assert loaded.index.tolist() == design.index.tolist()
    first, second = (voirdire.audit(frame, judge="judge", humans="truth", design=each) for each in (design, loaded))
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize("n", [0, -3, 2.5, 10**6])
def test_an_impossible_n_is_refused(frame, n):
    with pytest.raises(voirdire.InputError, match="n is"):
        sample(frame, n=n)


def test_the_expected_widths_are_near_the_real_ones(frame):
    design, rng = sample(frame), np.random.default_rng(0)
    judged = pd.to_numeric(frame["judge"]).fillna(4)
    step = np.where(judged == 0, 1, np.where(judged == 4, -1, rng.choice([-1, 1], len(frame))))
    human = judged + step * (rng.random(len(frame)) < 0.15)
    result = voirdire.audit(frame.assign(human=human), judge="judge", humans="human", design=design).to_dict()
    found = {name: result["judges"]["judge"][name] for name in ("accuracy", "severe_f1", "kappa_quadratic")}
    for name, figure in (found | {"rate": result["models"]["3"]["rate"]}).items():
        assert figure["high"] - figure["low"] == pytest.approx(design.expected["widths"][name], rel=0.3)
