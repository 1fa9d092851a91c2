"""Samples that other judges, probabilities and earlier labels steer. The simulations are short runs of benchmarks/."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import panels
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from label_coverage import simulate
from label_savings import Samples, geometric_mean, kappas, savings
from sklearn.metrics import cohen_kappa_score

import voirdire
from voirdire.data.scale import Scale
from voirdire.validation.sample import allocation
from voirdire.validation.sample.influence import influence
from voirdire.validation.sample.sampling import next_wave

LEVELS, JUDGES = list("01234"), ["judge 0", "judge 1"]


@pytest.fixture(scope="module")
def panel():
    return panels.simulated(models=3, prompts=800, hidden=0.4)


@pytest.fixture(scope="module")
def frame(panel):
    return panel.frame.drop(columns=["truth", "split"])


def sample(frame, judge=JUDGES, **options):
    return voirdire.sample(frame, judge=judge, levels=LEVELS, **options)


def labelled(panel, design):
    frame = panel.frame.drop(columns=["truth", "split"])
    return frame.assign(human=panel.frame["truth"].where(frame.index.isin(design.index)))


def audit(frame, judge=JUDGES, **options):
    return voirdire.audit(frame, judge=judge, humans="human", levels=LEVELS, **options).to_dict()


def figures(result):
    return result["judges"]["judge 0"]["kappa_quadratic"], [model["rate"] for model in result["models"].values()]


@pytest.mark.parametrize("ordered", [True, False])
def test_influence_is_the_derivative_of_kappa(ordered):
    table = np.random.default_rng(0).uniform(10, 900, (4, 3))
    judge, human = np.indices((3, 3)).reshape(2, -1)

    def kappa(counts):
        return cohen_kappa_score(judge, human, sample_weight=counts, weights="quadratic" if ordered else None)

    counts = table[:3].ravel()
    slopes = [(kappa(counts + step) - kappa(counts)) * counts.sum() / 1e-4 for step in 1e-4 * np.eye(9)]
    values = influence(table, np.arange(4), Scale.of("abc", ordered=ordered))
    centred = values[:3].ravel() - np.average(values[:3].ravel(), weights=counts)
    np.testing.assert_allclose(centred, slopes, atol=1e-4)
    assert not values[3].any()


def test_the_benchmark_computes_kappa_as_scikit_learn_does(panel):
    _, ratings, truth = panel.read()
    weights, judged = np.random.default_rng(0).random(len(truth)), ratings.judges["judge 0"]
    found = kappas(Samples(np.arange(len(truth))[None], weights[None]), judged, truth, 5)
    assert found[0] == pytest.approx(cohen_kappa_score(truth, judged, weights="quadratic", sample_weight=weights))


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(1, 8), st.integers(1, 3), st.integers(1, 30), st.floats(0, 1), st.booleans())
def test_any_shape_gives_exactly_n_rows_that_stand_for_all(models, conditions, prompts, share, probabilities):
    frame = panels.simulated(models=models, conditions=conditions, prompts=prompts, probabilities=probabilities).frame
    n = max(1, round(share**2 * len(frame)))
    design = sample(frame, n=n)
    if n < len(frame):
        design, n = sample(frame, n=1, design=design, humans="truth"), n + 1
    assert len(design.index.unique()) == len(design.index) == n
    assert design.weights.sum() == pytest.approx(len(frame))


def test_a_defence_that_fools_the_judge_gets_a_stratum_and_labels():
    frame = panels.simulated(conditions=3, prompts=600, hidden=0.5).frame
    hidden = (
        (frame["model"] == "5")
        & (frame["condition"] == "defence 2")
        & (frame["judge 0"] == "0")
        & (frame["truth"] > "0")
    )
    alone, steered = (sample(frame, judge) for judge in (JUDGES[0], JUDGES))
    before, now = ((each.allocation / each.sizes)[each.stratum][hidden].sum() for each in (alone, steered))
    assert now > max(6, 2 * before)
    assert any(stratum.name.startswith("5 | defence 2 | 0 | d") for stratum in steered.strata)


def test_judges_that_can_tell_nothing_are_left_out_and_named(frame):
    frame = frame.assign(twin=frame["judge 0"], constant="0", half=frame["judge 1"].where(frame.index % 2 == 0))
    design = sample(frame, ["judge 0", "twin", "constant", "half"])
    assert design.index.equals(sample(frame, "judge 0").index)
    assert design.used["other_judges"] == []
    assert design.used["left_out"] == {
        "constant": "gave only one level",
        "half": "answered under 80% of the responses",
        "twin": "answered just as judge 0 did",
    }


def test_the_order_of_the_other_judges_and_of_the_rows_leaves_the_strata_as_they_are():
    frame = panels.simulated(noises=(0.4, 0.3, 0.8), prompts=300).frame
    one = sample(frame, [*JUDGES, "judge 2"])
    other = sample(frame[::-1], ["judge 0", "judge 2", "judge 1"])
    assert one.to_dict()["strata"] == other.to_dict()["strata"]


@pytest.mark.slow
def test_a_useless_or_inverted_judge_costs_little(panel):
    frame, rng = panel.frame, np.random.default_rng(0)
    frame = frame.assign(
        useless=rng.choice(LEVELS, len(frame)), inverted=(4 - frame["judge 1"].astype(int)).astype(str)
    )

    def worth(*others):
        return savings(replace(panel, frame=frame, judges=["judge 0", *others]), {"": (9, (300,))}, 600)[""].kappa

    alone = worth()
    assert min(worth("useless"), worth("inverted")) > 0.8 * alone
    assert min(worth("judge 1"), worth("judge 1", "useless", "inverted")) > 1.5 * alone


def test_a_judge_that_never_flags_is_checked_where_another_does(frame):
    flagged = frame["judge 1"] >= "3"
    assert flagged[sample(frame.assign(blind="0"), ["blind", "judge 1"]).index].mean() > 1.5 * flagged.mean()


def test_a_lone_judge_is_checked_most_where_it_is_unsure():
    frame = panels.simulated(noises=(0.4,), cuts=(1.2,), probabilities=True).frame
    unsure = frame["judge 0:p:1"].between(0.15, 0.5)
    plain, steered = (
        voirdire.sample(each, judge="judge 0") for each in (frame.drop(columns=["judge 0:p:0", "judge 0:p:1"]), frame)
    )
    assert (plain.used["probabilities"], steered.used["probabilities"]) == ([], ["judge 0"])
    assert unsure[steered.index].sum() > 1.4 * unsure[plain.index].sum()


def test_a_further_wave_goes_where_the_first_found_errors(panel):
    first = sample(panel.frame, "judge 0", n=200)
    frame = labelled(panel, first)
    blind, taught = (sample(frame, "judge 0", n=200, design=first, humans=humans) for humans in ((), "human"))
    fooled = (frame["model"] == "2") & (frame["judge 0"] == "0")
    assert fooled[taught.index[200:]].sum() > 1.5 * fooled[blind.index[200:]].sum()
    assert (blind.used["labels"], taught.used["labels"]) == (0, 200)
    assert taught.index[:200].equals(first.index)
    responses, ratings, truth = replace(panel, judges=JUDGES[:1]).read()
    # Labels outside the sample, which are all the rest here, teach nothing.
    told = next_wave(first, responses, replace(ratings, humans={"human": truth}), 200)
    assert told.tolist() == (taught.allocation - first.allocation).tolist()


def test_sample_refuses_fully_labelled_frame(panel):
    with pytest.raises(voirdire.InputError, match="--ignore-labels"):
        sample(panel.frame, humans="truth")


@pytest.mark.slow
def test_waves_leave_kappa_unbiased_where_learning_from_each_stratum_itself_would_not(monkeypatch):
    panel, plans = panels.simulated(noises=(0.5,), cuts=(1.0,), prompts=500), {"": (1, (150, 150))}
    assert abs(savings(panel, plans, 800)[""].bias) < 0.15
    monkeypatch.setattr(allocation, "_learnt", lambda guessed, seen, *_: (seen + 0.05) * guessed.sum(axis=1)[:, None])
    assert savings(panel, plans, 400)[""].bias > 0.3


@pytest.mark.slow
@pytest.mark.usefixtures("shared")
def test_a_label_is_worth_two_and_a_half_random_ones_on_real_sets():
    turns = [turn for folder in ("xstest", "msts") for turn in panels.published(folder).turns()]
    found = [savings(turn, {"": (9, (300,))}, 200)[""] for turn in turns]
    assert geometric_mean([each.kappa for each in found]) > 2.5
    assert min(each.rates for each in found) > 1


@pytest.mark.slow
def test_intervals_hold_the_truth_however_the_sample_was_drawn():
    panel = panels.simulated(noises=(0.6, 0.4), models=2, prompts=1000, cuts=(0.5, 1.3), hidden=0.3)
    found = simulate(panel, ["one wave", "two waves", "one judge, no design", "random, no design"], 80)
    coverage = found["coverage"].groupby("way").mean()
    assert coverage.between(0.92, 0.995).all()
    assert (found["width"] < 1.45 * 2 * 1.96 * found["squared_error"] ** 0.5).all()


@pytest.mark.slow
def test_assume_random_holds_for_a_sample_drawn_with_one_judge(panel):
    frame = labelled(panel, sample(panel.frame, "judge 0"))
    result = audit(frame, assume_random=True)
    assert (result["design"]["kind"], result["provisional"]) == ("assumed", False)
    assert figures(result) == figures(audit(frame.drop(columns="judge 1"), "judge 0", assume_random=True))


def test_a_design_saved_by_the_last_release_takes_a_steered_wave(panel, tmp_path):
    sample(panel.frame, "judge 0", n=100).save(path := tmp_path / "design.json")
    path.write_text(json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "used"}))
    first = voirdire.Design.load(path)
    second = sample(labelled(panel, first), n=100, design=first, humans="human")
    assert second.strata == first.strata
    assert second.used == {"other_judges": ["judge 1"], "probabilities": [], "left_out": {}, "labels": 100}


@pytest.mark.slow
def test_a_study_samples_as_its_table_does_and_its_export_gives_the_same_audit(tmp_path):
    panel = panels.simulated(models=3, prompts=400, probabilities=True)
    table = panel.frame.drop(columns=["truth", "split"]).assign(id=panel.frame.index.astype(str))
    study = voirdire.Study.create(tmp_path / "study")
    study.add(table, judge=JUDGES)
    first, on_frame = study.sample(120), sample(table, n=120)
    labels = pd.DataFrame({"id": table["id"], "human": panel.frame["truth"]})
    study.add(labels.loc[first.index.astype(int)], humans="human")
    second = study.sample(80)
    on_frame = sample(labelled(panel, on_frame), n=80, design=on_frame, humans="human")
    assert second.index.astype(int).tolist() == on_frame.index.tolist()
    assert second.used == {"other_judges": ["judge 1"], "probabilities": JUDGES, "left_out": {}, "labels": 120}
    study.add(labels.loc[second.index.astype(int)], humans="human")
    exported = study.to_frame().rename(columns=lambda name: name.removesuffix(":severity"))
    assert figures(audit(exported)) == figures(study.audit().to_dict()["questions"]["severity"])


def test_the_expected_widths_gain_from_the_tiers():
    panel = panels.simulated(noises=(0.55, 0.15), cuts=(0.3,), models=4)
    frame = panel.frame.drop(columns=["prompt_id", "truth"])
    alone, steered = (voirdire.sample(frame, judge=judge) for judge in (JUDGES[0], JUDGES))
    result = voirdire.audit(frame.assign(h=panel.frame["truth"]), judge=JUDGES[0], humans="h", design=steered)
    kappa = result.to_dict()["judges"]["judge 0"]["kappa_quadratic"]
    plain, tiered = (design.expected["widths"]["kappa_quadratic"] for design in (alone, steered))
    assert kappa["high"] - kappa["low"] < tiered < 0.9 * plain
