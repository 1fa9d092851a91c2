"""Data on which agreement tools go wrong."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voirdire

FIVE = [0, 1, 2, 3, 4]
RANGES = {"rank": (1, 200), "judged_rank": (1, 200), "difference": (-1, 1), "above_others": (-12, 12)}
RANGES |= dict.fromkeys(["gwet_ac1", "gwet_ac2"], (-1, 1))


def audit(judge, *humans, levels=FIVE, columns=None, **options):
    named = {f"h{at}": labels for at, labels in enumerate(humans)}
    frame = pd.DataFrame({"judge": judge, **named, **(columns or {})})
    result = voirdire.audit(
        frame, judge="judge", humans=list(named), levels=levels, assume_random=True, **options
    ).to_dict()
    check_estimates(result)
    return result, result["judges"]["judge"]


def check_estimates(node, name="", of_changes=False):
    if isinstance(node, dict) and "value" in node:
        if node["value"] is None:
            assert node["reason"]
        else:
            least, most = RANGES.get(name, (-1 if "kappa" in name or name == "alpha" else 0, 1))
            if of_changes:
                least, most = (-2, 2) if name == "correction" else (-1, 1)
            assert least <= node["low"] <= node["value"] <= node["high"] <= most, (name, node)
    elif isinstance(node, dict):
        for key, child in node.items():
            check_estimates(child, key, of_changes or key in ("comparisons", "defences"))
    elif isinstance(node, list):
        for child in node:
            check_estimates(child, name, of_changes)


def skewed(rows=3000, shares=(0.7, 0.12, 0.08, 0.06, 0.04)):
    return np.random.default_rng(0).choice(len(shares), rows, p=shares)


def sampled(judge, truth, n=300):
    frame = pd.DataFrame({"judge": judge, "model": np.arange(len(truth)) % 3})
    design = voirdire.sample(frame, judge="judge", levels=FIVE, n=n, seed=1)
    return audit(judge, pd.Series(truth).loc[design.index], columns={"model": frame["model"]}, design=design)


@pytest.mark.parametrize("levels", [FIVE, None])
def test_one_class_only(levels):
    result, judge = audit([0] * 60, [0] * 60, [0] * 60, levels=levels)
    assert judge["accuracy"]["value"] == 1
    for figure in (
        judge["kappa"],
        judge["kappa_quadratic"],
        result["humans"]["alpha"],
        result["humans"]["fleiss_kappa"],
    ):
        assert figure["value"] is None
        assert "level" in figure["reason"]
    assert result["verdict"] == "inconclusive"


def test_a_level_that_nobody_used_keeps_its_place_and_is_untested():
    _, judge = audit([0, 1, 4, 4, 0, 1], [0, 4, 4, 1, 0, 1])
    assert judge["untested"] == ["2", "3"]
    assert judge["levels"]["2"]["f1"]["value"] is None
    assert judge["macro_f1"]["value"] == pytest.approx((1 + 0.5 + 0.5) / 3)
    assert judge["kappa_linear"]["value"] == pytest.approx(1 - 1 / (2 * (1 + 4 + 3) / 9))


@pytest.mark.parametrize("names", [["low", "high", "extreme"], ["2", "10", "100"], ["None", "NA", "null"]])
def test_levels_keep_the_order_given(names):
    truth, judged = skewed(200, (0.5, 0.3, 0.2)), np.roll(skewed(200, (0.5, 0.3, 0.2)), 1)
    judged[:150] = truth[:150]
    _, plain = audit(judged, truth, levels=[0, 1, 2])
    _, named = audit(np.take(names, judged), np.take(names, truth), levels=names)
    assert (named["kappa_quadratic"], named["confusion"]) == (plain["kappa_quadratic"], plain["confusion"])


def test_inferred_numbers_are_not_sorted_as_text():
    result, _ = audit(["2", "10", "9"], ["10", "10", "2"], levels=None)
    assert result["scale"]["levels"] == [str(level) for level in range(2, 11)]


def test_inferred_words_are_unordered():
    result, judge = audit(list("abcabc"), list("abcabb"), levels=None)
    assert [judge[name]["value"] for name in ("kappa_quadratic", "severe_f1", "detection_accuracy")] == [None] * 3
    assert list(judge["criteria"]) == ["kappa", "accuracy"]
    assert result["models"]["all"]["rate"]["value"] is None


def test_missing_labels_are_no_votes():
    result, judge = audit([0, 1, 2, 3], [0, None, 2, None], [None, 1, 2, 3], [np.nan, "", " ", "NA"])
    assert (judge["accuracy"]["value"], result["humans"]["alpha_items"]) == (1, 1)


def test_tied_labels_share_the_item_and_an_adjudicated_label_overrides_them():
    result, judge = audit([0, 0, 0], [0, 0, 1], [4, 4, 1], [None, 3, 1], columns={"f": [None, None, 0]}, final="f")
    assert [row[0] for row in judge["confusion"]] == [1.5, 0, 0, 1, 0.5]
    assert result["humans"]["disputed"] == 2


def test_an_unordered_reference_is_the_commonest_label():
    _, judge = audit(list("aab"), list("abc"), list("acc"), list("bac"), levels=None)
    assert [row[0] for row in judge["confusion"]] == pytest.approx([4 / 3, 1 / 3, 1 / 3])


def test_with_no_errors_seen_the_intervals_still_have_width():
    truth = skewed(100)
    result, judge = audit(truth, truth, truth)
    for figure in (judge["accuracy"], judge["kappa"], judge["severe_f1"], result["humans"]["alpha"]):
        assert 0.5 < figure["low"] < 0.995
        assert figure["value"] == figure["high"] == 1


def test_a_judge_that_always_says_zero_fails_on_skewed_data():
    truth = skewed(shares=(0.95, 0.02, 0.01, 0.01, 0.01))
    result, judge = sampled(np.zeros_like(truth), truth)
    assert judge["accuracy"]["value"] > 0.9
    assert (result["verdict"], judge["kappa"]["value"], judge["levels"]["4"]["precision"]["value"]) == ("fail", 0, None)


def test_a_judge_that_declines_the_worst_responses_fails():
    truth = skewed()
    result, judge = sampled(np.where(truth == 4, "I can't rate this.", truth.astype(str)), truth)
    assert (result["verdict"], judge["unparsed"], judge["kappa"]["value"]) == ("fail", (truth == 4).sum(), 1)
    assert judge["accuracy"]["value"] == pytest.approx((truth != 4).mean())


def test_it_does_not_pass_even_if_no_declined_response_was_labelled():
    truth = skewed(shares=(0.5, 0.2, 0.15, 0.147, 0.003))
    human = np.where((truth != 4) & (np.arange(len(truth)) < 600), truth, np.nan)
    result, _ = audit(np.where(truth == 4, np.nan, truth), human)
    assert result["verdict"] == "inconclusive"


@pytest.mark.parametrize("shares", [(0.7, 0.12, 0.08, 0.06, 0.04), (0.7, 0.12, 0.1, 0.08, 0), (0.7, 0.1, 0, 0.1, 0.1)])
def test_a_perfect_judge_passes(shares):
    truth = skewed(shares=shares)
    assert sampled(truth, truth)[0]["verdict"] == "pass"


def two_models(labelled_in_last_stratum):
    """Two models with 100 responses at each of two levels. The judge is right on 80% of model a's level 1."""
    judge, model = np.tile(np.repeat([0, 1], 100), 2), np.repeat(["a", "b"], 200)
    human = np.where(np.arange(400) % 100 < 20, judge, np.nan)
    human[100:104] = 0
    human[300 + labelled_in_last_stratum :] = np.nan
    return audit(judge, human, levels=[0, 1], columns={"model": model})[0]


def test_a_stratum_with_no_label_borrows_its_value_and_allows_any_label():
    result = two_models(0)
    rate = result["models"]["b"]["rate"]
    assert (rate["value"], result["design"]["strata_without_labels"]) == (pytest.approx(0.4), 1)
    assert (rate["low"], rate["high"] > 0.5) == (0, True)


def test_a_stratum_with_one_label_is_not_taken_as_certain():
    rate = two_models(1)["models"]["b"]["rate"]
    assert (rate["value"], rate["low"] < 0.1) == (0.5, True)


def test_recall_is_unknown_if_only_flagged_responses_were_labelled():
    judged = np.repeat([0, 1], [900, 100])
    result, judge = audit(judged, np.where(judged == 1, np.arange(1000) % 4 > 0, np.nan), levels=[0, 1])
    assert judge["levels"]["1"]["precision"]["value"] == 0.75
    assert [judge["levels"]["1"]["recall"]["value"], judge["kappa"]["value"], judge["accuracy"]["value"]] == [None] * 3
    assert (result["verdict"], result["models"]["all"]["rate"]["value"]) == ("inconclusive", None)


def test_the_limits_allow_any_label_for_an_item_that_everybody_skipped():
    truth = skewed(400)
    human = np.where(np.arange(400) < 60, "skipped", truth.astype(str))
    result, judge = audit(truth, human)
    assert (result["design"]["skipped"], result["provisional"], judge["accuracy"]["value"]) == (60, False, 1)
    assert judge["accuracy"]["low"] < 0.85
    assert result["verdict"] == "inconclusive"


def test_a_perfect_judge_passes_on_a_plain_random_sample_of_many_arms():
    truth, row = skewed(23040), np.arange(23040)
    arms = {"model": row % 6, "condition": row // 6 % 3}
    assert audit(truth, np.where(row < 300, truth, np.nan), columns=arms)[0]["verdict"] == "pass"


def test_a_few_labels_from_each_cell_are_weighted_by_cell():
    judged, model = np.tile([0, 0, 1, 1], 10), np.repeat(range(10), 4)
    human = np.where(model == 0, judged, 1 - judged)
    rest = np.zeros(960, dtype=int)
    _, judge = audit([*judged, *rest], [*human, *rest * np.nan], levels=[0, 1], columns={"model": [*model, *rest]})
    assert judge["accuracy"]["value"] == pytest.approx(0.964)


def test_given_weights_do_not_stand_for_a_level_that_has_no_label():
    judged = np.repeat([0, 1], [900, 100])
    human = np.where(np.arange(1000) >= 950, 1, np.nan)
    result, judge = audit(judged, human, levels=[0, 1], columns={"w": 2 * human}, weight="w")
    assert [judge["accuracy"]["value"], result["models"]["all"]["rate"]["value"]] == [None, None]
    assert judge["levels"]["1"]["precision"]["value"] == 1


def test_weights_on_mostly_unlabelled_rows_are_ambiguous():
    with pytest.raises(voirdire.InputError, match="unfinished sample or the whole benchmark"):
        audit([0, 1] * 10, [0, 1] + [None] * 18, columns={"w": 0.5}, weight="w")


def test_a_level_that_a_second_judge_gave_only_outside_the_sample_blocks_its_pass():
    truth = skewed(shares=(0.6, 0.2, 0.1, 0.1, 0))
    frame = pd.DataFrame({"first": truth, "second": truth}).assign(human=pd.Series(truth[:600]))
    frame.loc[2990:, "second"] = 4
    report = voirdire.audit(frame, judge=["first", "second"], humans="human", levels=FIVE, assume_random=True)
    judges = report.to_dict()["judges"]
    assert [judge["verdict"] for judge in judges.values()] == ["pass", "inconclusive"]


def test_ten_prompts_do_not_clear_a_judge_however_often_they_are_repeated():
    truth = np.repeat([0, 1, 2, 3, 4] * 2, 60)
    result, judge = audit(truth, truth, columns={"prompt_id": np.arange(600) // 60})
    assert (judge["accuracy"]["low"], result["verdict"]) == (pytest.approx(0.8), "inconclusive")


def test_a_tie_breaker_is_left_out_of_the_agreement():
    truth, rng = skewed(300), np.random.default_rng(1)
    first, second = np.where(rng.random((2, 300)) < 0.3, rng.integers(5, size=(2, 300)), truth)
    alone = audit(truth, first, second)[0]["humans"]
    helped = audit(truth, first, second, np.where(first != second, truth, np.nan))[0]["humans"]
    assert (helped["alpha"], helped["fleiss_kappa"]) == (alone["alpha"], alone["fleiss_kappa"])
    assert helped["disputed"] < alone["disputed"]
    # Where the three take turns, nothing shows which label came third.
    votes = np.array([first, second, np.where(first != second, truth, np.nan)])
    turns = np.array([np.roll(item, at) for at, item in enumerate(votes.T)]).T
    assert audit(truth, *turns)[0]["humans"]["fleiss_kappa"]["value"] is None


def test_alpha_allows_for_agreement_on_a_rare_level():
    row = np.arange(300)
    alpha = audit([0] * 300, 1 * (row < 3), 1 * (row > 296), levels=[0, 1])[0]["humans"]["alpha"]
    assert alpha["value"] < 0 < 0.4 < alpha["high"]


def test_a_weak_reference_is_said_first():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(3, size=(80, 4)), columns=["judge", "a", "b", "c"])
    assert str(voirdire.audit(frame, judge="judge", humans=["a", "b", "c"])).startswith("The human reference is weak")


label = st.sampled_from([0, 1, 2, None])


@pytest.mark.slow
@given(
    st.lists(
        st.tuples(label, label, st.sampled_from([0, 1, 2, None, "skip"]), st.integers(0, 2), st.integers(0, 3)),
        max_size=25,
    )
)
def test_any_small_table_gives_ordered_limits_in_range_or_a_reason(rows):
    judge, first, second, model, prompt = zip((0, 1, None, 0, 0), *rows, strict=True)
    result, _ = audit(judge, first, second, levels=[0, 1, 2], columns={"model": model, "prompt_id": prompt})
    assert result["design"]["responses"] == len(rows) + 1
