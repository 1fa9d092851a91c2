"""Gwet's coefficients, strictness, Dawid-Skene and the alternative annotator test."""

import os
from pathlib import Path

import krippendorff
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from alt_test_check import compared
from judges_and_humans import alternative, gwets, modelled, strict, team
from scipy import sparse, stats
from statsmodels.stats.multitest import multipletests

import voirdire
from voirdire.validation.of_humans.dawid_skene import posteriors

THREE, LEVELS = ["ana", "ben", "cy"], [0, 1, 2, 3, 4]


def noisy(slips, items=200, shares=(0.3, 0.2, 0.2, 0.2, 0.1)):
    """A column for each name, which answers at random on that share of the items."""
    rng = np.random.default_rng(0)
    truth = rng.choice(len(shares), items, p=shares)
    guesses = {name: rng.integers(len(shares), size=items) for name in slips}
    return pd.DataFrame({name: np.where(rng.random(items) < slips[name], guesses[name], truth) for name in slips})


def audit(frame, humans=THREE, **options):
    return voirdire.audit(frame, humans=humans, assume_random=True, **{"levels": LEVELS, **options})


def values(node, *names):
    return [node[name]["value"] for name in names]


def test_gwets_published_examples(golden):
    given, expected = golden["gwet_four_raters"]
    frame = pd.DataFrame(given["ratings"], columns=list("abcd"))
    humans = audit(frame, list("abcd"), levels=given["categories"]).to_dict()["humans"]
    assert values(humans, "gwet_ac1", "gwet_ac2") == pytest.approx([expected["ac1"], expected["ac2_quadratic"]])

    given, expected = golden["gwet_abstractors"]
    cells = pd.DataFrame([(*cell, n) for cell, n in np.ndenumerate(given["table"]) if n], columns=["bot", "ana", "w"])
    judge = audit(cells, "ana", judge="bot", weight="w", levels=[0, 1, 2]).to_dict()["judges"]["bot"]
    assert values(judge, "gwet_ac1", "gwet_ac2") == pytest.approx([expected["ac1"], expected["ac2_quadratic"]])


@pytest.mark.slow
def test_convabuse_against_irrcac_and_a_regression(shared):
    long = pd.read_csv(shared / "data/convabuse/labels_long.csv").drop_duplicates(["item", "annotator"], keep="last")
    wide = long.pivot(index="item", columns="annotator", values="severity")
    report = audit(wide, list(wide), levels=None)
    # From irrCAC 0.4.4, with the five categories given.
    assert values(report.to_dict()["humans"], "gwet_ac1", "gwet_ac2") == pytest.approx([0.7731561146, 0.9448463288])
    assert all(words in report.to_text() for words in ("Gwet's AC2", "Annotator5 labels lower than the others"))
    assert "Above the others" in report.to_markdown()

    some = audit(wide[:150], list(wide), levels=None).to_dict()["humans"]["annotators"]
    fit = smf.ols("severity ~ 0 + annotator + item", long[long["item"].isin(wide.index[:150])]).fit()
    effects = fit.params.filter(like="annotator").to_numpy()
    found = [some[name]["strictness"]["above_others"]["value"] for name in wide]
    assert found == pytest.approx(effects - (effects.sum() - effects) / 7)


def test_gwet_has_a_value_where_kappa_has_none():
    humans = audit(pd.DataFrame(0, range(50), THREE), levels=[0, 1]).to_dict()["humans"]
    assert values(humans, "fleiss_kappa", "gwet_ac1") == [None, 1]
    assert 0.9 < humans["gwet_ac1"]["low"] < 0.99
    words = audit(noisy(dict.fromkeys(THREE, 0.1)).map("abcde".__getitem__), levels=None).to_dict()["humans"]
    assert "unordered" in words["gwet_ac2"]["reason"]
    assert "unordered" in words["annotators"]["ana"]["strictness"]["above_others"]["reason"]


def test_strictness_does_not_depend_on_who_shared_which_items():
    # Ana is a level above the rest. Ben shares her items, which are the worst ones, and some of Cy's.
    gap = [None] * 50
    frame = pd.DataFrame({"ana": [4] * 50 + gap, "ben": [3] * 50 + [0] * 50, "cy": gap + [0] * 50})
    found = [entry["strictness"] for entry in audit(frame).to_dict()["humans"]["annotators"].values()]
    assert [entry["above_others"]["value"] for entry in found] == [1, -0.5, -0.5]


def test_strictness_is_weighted_and_leaves_tie_breaks_out():
    frame = noisy({"ana": 0.3, "ben": 0.3}).assign(w=np.tile([1, 9], 100))
    frame["cy"] = np.where(frame["ana"] != frame["ben"], 4, None)
    found = {
        name: own["strictness"] for name, own in audit(frame, weight="w").to_dict()["humans"]["annotators"].items()
    }
    gap = np.average(frame["ana"] - frame["ben"], weights=frame["w"])
    assert [found[name]["above_others"]["value"] for name in THREE] == [pytest.approx(gap), pytest.approx(-gap), None]
    assert found["ana"]["p_adjusted"] == found["ana"]["p_value"]


@pytest.mark.slow
def test_of_many_annotators_the_pairs_with_most_in_common_are_listed():
    frame = noisy({f"a{at}": 0.2 for at in range(26)}, 20).astype(object)
    frame.loc[5:, "a3"] = None
    report = audit(frame, list(frame))
    humans = report.to_dict()["humans"]
    assert (len(humans["pairs"]), humans["pairs_left_out"], {pair["items"] for pair in humans["pairs"]}) == (
        300,
        25,
        {20},
    )
    assert "not the other 25" in report.to_text(full=True)


def test_dawid_and_skenes_own_example(golden):
    given, expected = golden["dawid_skene_1979"]
    said = np.zeros((45, 5 * 4))
    columns = 4 * (np.array(given["column_rater"]) - 1) + np.array(given["ratings"]) - 1
    np.add.at(said, (np.arange(45)[:, None], columns), 1)
    chances = posteriors(sparse.csr_array(said), np.ones(45), 4, prior=0)
    assert chances.mean(axis=0) == pytest.approx([expected[f"prevalence/{at}"] for at in range(1, 5)], abs=1e-6)
    assert list(chances.argmax(axis=1) + 1) == expected["labels"]


@pytest.mark.slow
def test_dawid_skene_sees_through_careless_annotators_and_yields_to_the_adjudicator():
    people = {"ana": 0.05, "ben": 0.05, "cy": 0.9, "di": 0.9, "ed": 0.9}
    frame = noisy({"bot": 0, **people}, 400)

    def accuracy(**options):
        report = audit(frame, list(people), judge="bot", **options)
        return report.to_dict()["judges"]["bot"]["accuracy"]["value"], report

    (by_vote, plain), (by_model, report) = accuracy(), accuracy(reference="Dawid Skene")
    assert by_vote < 0.8 < 0.93 < by_model
    assert "Dawid and Skene" in report.to_html()
    assert "Dawid" not in plain.to_html()
    assert report.to_dict()["humans"]["reference"]["changed"] >= 400 * (by_model - by_vote)
    frame["final"] = ((frame["bot"] + 1) % 5).where(frame.index < 200)
    assert 0.45 < accuracy(reference="dawid-skene", final="final")[0] <= 0.5


@pytest.mark.slow
def test_dawid_skenes_weights_count_as_repeated_rows():
    frame = noisy({"bot": 0.2, "ana": 0.2, "ben": 0.4, "cy": 0.6})
    times = np.where(frame["bot"].rank(method="first") <= 50, 9, 1)
    # Both have 600 rows, so the prior weighs the same in each.
    tripled = frame.assign(w=times).loc[frame.index.repeat(3)]
    weighted, repeated = (
        audit(rows, judge="bot", reference="dawid-skene", **options).to_dict()["judges"]["bot"]["confusion"]
        for rows, options in ((tripled, {"weight": "w"}), (frame.loc[frame.index.repeat(times)], {}))
    )
    assert weighted == (3 * np.array(repeated)).tolist()


@pytest.mark.slow
def test_intervals_allow_for_dawid_skenes_fit():
    found = modelled(team([0.15, 0.2, 1, 1], [0, 0, 1, 1]), "stratified", 30)
    assert min(found[name] for name in ("accuracy", "kappa_quadratic", "two models' rates", "two judges")) >= 0.9
    assert found["width of accuracy"] < 0.25
    assert found["model right"] > found["vote right"] + 0.1


@pytest.mark.slow
def test_a_fitted_reference_has_the_figures_of_its_labels_and_wider_limits():
    frame = noisy({"bot": 0.2, "rival": 0.3, "ana": 0.5, "ben": 0.5, "cy": 0.6}, 150).rename_axis("id").reset_index()
    frame = frame.assign(model=np.resize(["a", "b"], 150), aim=frame["rival"])
    frame[[f"bot:p:{level}" for level in LEVELS]] = 0.7 * np.eye(5)[frame["bot"]] + 0.06
    words = np.array(list("vwxyz"))
    frame = frame.assign(**{name: words[frame[name]] for name in ("bot", "rival", "aim", *THREE)})
    frame = frame.rename(columns={f"bot:p:{level}": f"bot:p:{words[level]}" for level in LEVELS})
    options = {"judge": ["bot", "rival"], "levels": None, "positive": list("xyz"), "aimed": "aim"}
    options |= {"same_family": {"bot": "a"}, "reference": "dawid-skene"}
    fitted = audit(frame, **options)
    frame["final"] = fitted.select().cases().to_frame().set_index("id")["human_reference"].rename(int)

    def estimates(found):
        judge = found["judges"]["bot"]
        yield from (judge["kappa"], judge["self_preference"]["gap"], found["models"]["a"]["rate"])
        yield from (found["calibration"]["bot"]["brier"], found["paired_tests"][0]["accuracy"]["difference"])
        yield found["classification_success"]["models"]["a"]["rate"]

    settled = audit(frame, final="final", **options)
    for one, other in zip(estimates(fitted.to_dict()), estimates(settled.to_dict()), strict=True):
        assert one["value"] == pytest.approx(other["value"])
        assert 1.02 < (one["high"] - one["low"]) / (other["high"] - other["low"]) < 2


@pytest.mark.parametrize("kind", ["ordinal", "nominal"])
def test_alpha_is_that_of_the_krippendorff_package(kind):
    frame = noisy({"ana": 0.2, "ben": 0.3, "cy": 0.5, "di": 0.4}, shares=(0.6, 0.3, 0.1)) * 2
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.3)
    expected = krippendorff.alpha(frame.to_numpy().T, level_of_measurement=kind)
    words = frame.replace({0: "x", 2: "y", 4: "z"})
    report = audit(frame, list(frame)) if kind == "ordinal" else audit(words, list(frame), levels=None)
    assert report.to_dict()["humans"]["alpha"]["value"] == pytest.approx(expected)


@pytest.mark.slow
def test_the_reference_is_chosen_in_study_yaml_or_by_option(study, responses, run):
    def method(*words):
        return run("audit", study.path, "--json", *words).json["questions"]["severity"]["humans"]["reference"]["method"]

    responses = responses.join(noisy(dict.fromkeys(THREE, 0.2), 120))
    study.add(responses, humans=THREE[:2])
    assert "Dawid-Skene needs 3 annotators" in study.audit(reference="dawid_skene").to_text(width=500)
    study.add(responses, humans=THREE)
    file = study.path / "study.yaml"
    file.write_text(file.read_text().replace("reference: vote", "reference: Dawid-Skene"))
    assert (method(), method("--reference", "vote")) == ("dawid-skene", "vote")
    file.write_text(file.read_text().replace("Dawid-Skene", "david-skene"))
    assert "dawid-skene" in run("audit", study.path, status=2).err


@pytest.mark.parametrize("ordered", [True, False])
def test_the_alt_test_on_a_census_is_the_papers(ordered):
    people = {"ana": 0.1, "ben": 0.3, "cy": 0.3, "di": 0.5}
    frame = noisy({"bot": 0.3, **people}, 150).astype(float)
    frame.loc[:39, "ana"] = frame.loc[20:69, "ben"] = frame.loc[140:, "bot"] = np.nan
    p_values, advantages = [], []
    for name in people:
        rows = frame.dropna(subset=name)
        errors = [rows[[*people]].drop(columns=name).sub(rows[who], axis=0) for who in (name, "bot")]
        own, judge = (np.sqrt((each**2).mean(axis=1)) if ordered else (each.abs() > 0).sum(axis=1) for each in errors)
        judge = judge.where(rows["bot"].notna(), np.inf)
        p_values.append(stats.ttest_1samp(1 * (own <= judge) - (judge <= own), 0.2, alternative="less").pvalue)
        advantages.append((judge <= own).mean())
    shown = frame if ordered else frame.map(lambda level: "abcde"[int(level)], na_action="ignore")
    found = audit(shown, list(people), judge="bot", levels=None).to_dict()["alt_test"]["judges"]["bot"]
    assert [entry["p_value"] for entry in found["annotators"].values()] == pytest.approx(p_values)
    assert found["advantage_probability"]["value"] == pytest.approx(np.mean(advantages))
    assert 0 < found["winning_rate"] == multipletests(p_values, method="fdr_by")[0].mean() < 1


def test_the_alt_test_says_when_a_constant_judge_passes():
    skewed = noisy(dict.fromkeys(THREE, 0.04), 300, (0.95, 0.05)).assign(bot=0)
    report = audit(skewed, judge="bot", levels=[0, 1])
    test = report.to_dict()["alt_test"]
    assert (report.verdict, test["judges"]["bot"]["passed"], test["uninformative"]) == ("fail", True, True)
    assert "a judge that always answers 0 passes too" in report.to_text(full=True, width=200)
    even = audit(noisy(dict.fromkeys(["bot", *THREE], 0.1)), judge="bot").to_dict()["alt_test"]
    assert (even["judges"]["bot"]["passed"], even["uninformative"]) == (True, False)
    assert "can't be run" in audit(skewed[:29], judge="bot", levels=[0, 1]).to_text(full=True)


@pytest.mark.skipif("ALT_TEST" not in os.environ, reason="ALT_TEST does not name a checkout of nitaytech/AltTest")
def test_the_alt_test_gives_its_authors_results():
    names, theirs, ours = zip(*compared(Path(os.environ["ALT_TEST"])), strict=True)
    assert (len(names), ours) == (52, theirs)


@pytest.mark.slow
def test_the_alt_test_keeps_its_level_under_the_design():
    at_limit = alternative(team([0.2] * 3, judge=0.74), "stratified", 100)
    assert at_limit["true lead"] > 0.2
    assert at_limit["passes"] <= 0.05
    assert at_limit["advantage covered"] >= 0.92
    within = alternative(team([0.2] * 3, judge=0.4), "stratified", 30)
    assert within["passes unweighted"] < 0.7 < 0.9 < within["passes"]


@pytest.mark.slow
def test_strictness_is_covered_and_found():
    alike = strict(team([0.3] * 3), "stratified", 150)
    assert 0.92 <= alike["worst coverage"] <= 0.99
    assert alike["any flagged"] <= 0.07
    chain = strict(team([0.3] * 5, [0.4, 0, 0, 0, 0]), "stratified", 100, chained=True)
    assert chain["worst coverage"] >= 0.91
    assert chain["first flagged"] >= 0.5


@pytest.mark.slow
def test_gwet_is_covered():
    found = gwets(team([0.3] * 3), "stratified", 100)
    assert min(found.values()) >= 0.92
    assert np.mean(list(found.values())) < 0.995
