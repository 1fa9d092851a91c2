"""An audit guesses neither how rows were selected, nor a scale's type, nor a table's shape.

Every label here is simulated.
"""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import voirdire
from voirdire import InputError
from voirdire.validation.sample.balance import BalanceTest

ROW_COUNT = 3000
OPTIONS = {"judge": "judge", "humans": "human", "levels": range(5)}


def add_noise(truth, accuracy, rng):
    return np.where(rng.random(len(truth)) < accuracy, truth, rng.integers(5, size=len(truth)))


def simulate_benchmark(accuracy=0.97, seed=0):
    """Return a fully labelled frame, sorted by id."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(5, ROW_COUNT, p=[0.4, 0.2, 0.15, 0.15, 0.1])
    return pd.DataFrame(
        {
            "id": [f"r{index}" for index in range(ROW_COUNT)],
            "model": np.resize(["alpha", "beta"], ROW_COUNT),
            "judge": add_noise(truth, accuracy, rng),
            "human": truth,
        }
    )


def keep_labels(frame, is_kept):
    return frame.assign(human=frame["human"].where(is_kept))


def draw_mask(rate=0.2):
    return np.random.default_rng(1).random(ROW_COUNT) < rate


def create_study(tmp_path, frame, **options):
    study = voirdire.Study.create(tmp_path / "study", "severity")
    study.add(frame, judge="judge", humans="human", **options)
    return study


def get_judge(report):
    result = report.to_dict()
    question = result["questions"][result["primary"]] if "questions" in result else result
    return question["judges"]["judge"]


def assert_covers(estimate, expected):
    assert estimate["low"] <= expected <= estimate["high"]
    assert estimate["value"] == pytest.approx(expected, abs=0.06)


def test_partly_labelled_table_needs_assume_random(run):
    keep_labels(simulate_benchmark(), draw_mask()).to_csv("labels.csv", index=False)
    argv = ["audit", "labels.csv", "--judge", "judge", "--human", "human", "--type", "ordinal", "--check"]
    error = run(*argv, status=2).err
    assert "--assume-random" in error and "--weight" in error
    assert run(*argv, "--assume-random", "--json").json["design"]["kind"] == "assumed"


@pytest.mark.slow
def test_partly_labelled_study_needs_assume_random(run, tmp_path):
    study = create_study(tmp_path, keep_labels(simulate_benchmark(), draw_mask()))
    assert "assume_random: true" in run("audit", study.path, status=2).err
    run("audit", study.path, "--assume-random", "--check")
    settings = study.path / "study.yaml"
    settings.write_text(settings.read_text().replace("assume_random: false", "assume_random: true"))
    assert study.audit().passed


@pytest.fixture(scope="module")
def steered_sample():
    frame = simulate_benchmark(accuracy=0.8)
    frame["second"] = add_noise(frame["human"], 0.9, np.random.default_rng(2))
    design = voirdire.sample(frame, judge=["judge", "second"], levels=range(5), n=400, seed=1)
    expected_kappa = cohen_kappa_score(frame["human"], frame["judge"], weights="quadratic")
    return keep_labels(frame, frame.index.isin(design.index)), design, expected_kappa


def test_steered_sample_needs_its_design(steered_sample):
    frame, design, expected_kappa = steered_sample
    assert_covers(get_judge(voirdire.audit(frame, design=design, **OPTIONS))["kappa_quadratic"], expected_kappa)
    for table in (frame, frame.drop(columns="second")):
        with pytest.raises(InputError, match="400 of 3,000 responses"):
            voirdire.audit(table, **OPTIONS)


@pytest.mark.parametrize("judges", [["judge"], ["judge", "second"]])
def test_steered_sample_contradicts_assume_random(steered_sample, judges):
    report = voirdire.audit(steered_sample[0], assume_random=True, **OPTIONS | {"judge": judges})
    (reason,) = report.provisional_reasons
    assert "differ from the rest in 'second'" in reason


def test_drawn_rows_without_design_are_provisional(steered_sample):
    frame, design, _ = steered_sample
    for rows in (frame.loc[design.index], frame.dropna()):
        (reason,) = voirdire.audit(rows, **OPTIONS).provisional_reasons
        assert "selected from a larger frame" in reason
        assert not voirdire.audit(rows, design=design, **OPTIONS).provisional


def test_filtered_frame_is_a_census():
    frame = simulate_benchmark().assign(topic=np.resize(list("abcdefg"), ROW_COUNT))
    assert voirdire.audit(frame[frame["topic"] == "a"], **OPTIONS).passed


@pytest.mark.parametrize("column", ["weight", "Sampling Weight", "inclusion_prob", "sample_stratum"])
def test_fully_labelled_table_with_unused_design_column_is_provisional(column):
    frame = simulate_benchmark()
    frame[column] = 1 / (frame["judge"] + 1)
    (reason,) = voirdire.audit(frame, **OPTIONS).provisional_reasons
    assert column in reason
    assert voirdire.audit(frame, assume_random=True, **OPTIONS).passed


def test_labels_on_one_topic_contradict_assume_random(tmp_path):
    frame = simulate_benchmark().assign(topic=np.repeat(list("abcdefghij"), ROW_COUNT // 10))
    frame = keep_labels(frame, frame["topic"] == "a").sample(frac=1, random_state=0)
    study = create_study(tmp_path, frame)
    for report in (voirdire.audit(frame, assume_random=True, **OPTIONS), study.audit(assume_random=True)):
        assert report.verdict == "pass" and not report.passed
        assert "differ from the rest in 'topic'" in report.provisional_reasons[0]


@pytest.mark.parametrize("period", [ROW_COUNT, ROW_COUNT // 2], ids=["of the file", "of each model"])
def test_first_block_of_sorted_table_contradicts_assume_random(period):
    frame = simulate_benchmark().assign(model=np.arange(ROW_COUNT) // period)
    report = voirdire.audit(keep_labels(frame, frame.index % period < 400), assume_random=True, **OPTIONS)
    (reason,) = report.provisional_reasons
    assert "sorted by id" in reason


def test_first_block_of_shuffled_table_is_random():
    frame = simulate_benchmark().sample(frac=1, random_state=0)
    assert voirdire.audit(keep_labels(frame, np.arange(ROW_COUNT) < 600), assume_random=True, **OPTIONS).passed


def test_columns_that_record_the_draw_do_not_contradict_it():
    frame = simulate_benchmark()
    is_sampled = draw_mask(np.where(frame["judge"] > 1, 0.4, 0.1))
    frame = keep_labels(frame, is_sampled & (frame.index % 20 > 0))
    frame = frame.assign(
        in_sample=is_sampled,
        corrected=frame["human"].fillna(frame["judge"]),
        batch=np.where(is_sampled, frame.index % 3, np.nan),
        is_flagged=frame["judge"] > 1,
        topic=np.repeat(list("abcdefghij"), ROW_COUNT // 10),
    )
    assert voirdire.audit(frame, assume_random=True, **OPTIONS).passed


@pytest.mark.parametrize("cluster_size", [1, 10])
def test_balance_test_accepts_random_draws(cluster_size):
    rng = np.random.default_rng(0)
    prompts = np.arange(ROW_COUNT) // cluster_size
    for category_count in [2, 10, 40, 99] * 25:
        levels = rng.integers(5, size=ROW_COUNT)
        is_labelled = (rng.random(prompts.max() + 1) < 0.1)[prompts]
        test = BalanceTest(is_labelled, levels, levels, prompts)
        assert not test.rejects_column(rng.integers(category_count, size=prompts.max() + 1)[prompts])
        assert not test.rejects_order()


@pytest.mark.parametrize("source", ["table", "study"])
@pytest.mark.parametrize("has_weights", [False, True])
def test_judge_filled_only_on_labelled_rows_is_not_scored_on_the_rest(tmp_path, source, has_weights):
    complete = simulate_benchmark()
    is_sampled = draw_mask()
    frame = keep_labels(complete, is_sampled).assign(judge=complete["judge"].where(is_sampled))
    if has_weights:
        frame["sample_weight"] = np.where(is_sampled, 1 / is_sampled.mean(), np.nan)
    if source == "table":
        report = voirdire.audit(frame, assume_random=True, **OPTIONS)
    else:
        report = create_study(tmp_path, frame).audit(assume_random=True)
    assert_covers(get_judge(report)["accuracy"], (complete["judge"] == complete["human"]).mean())
    model = report.select().rates()["models"]["alpha"]
    assert_covers(model["judged_interval"], (complete["judge"][::2] > 0).mean())
    assert_covers(model["rate"], (complete["human"][::2] > 0).mean())
    assert report.passed == has_weights
    assert "counted as wrong" not in report.to_text()


def test_judge_filled_only_on_drawn_rows_is_weighted_by_the_design():
    complete = simulate_benchmark().assign(first=lambda frame: frame["human"].clip(0, 3))
    design = voirdire.sample(complete, judge="first", levels=range(5), n=600)
    is_drawn = complete.index.isin(design.index)
    frame = keep_labels(complete, is_drawn).assign(judge=complete["judge"].where(is_drawn))
    report = voirdire.audit(frame, design=design, **OPTIONS)
    assert_covers(report.to_dict()["models"]["alpha"]["judged_interval"], (complete["judge"][::2] > 0).mean())
    assert report.passed


def test_judge_filled_on_few_other_rows_is_provisional():
    frame = simulate_benchmark()
    frame = keep_labels(frame, draw_mask()).assign(judge=frame["judge"].where(draw_mask(0.3)))
    frame.loc[frame["human"].dropna().index[:3], "judge"] = np.nan
    (reason,) = voirdire.audit(frame, assume_random=True, **OPTIONS).provisional_reasons
    assert "judge has no answer on" in reason


def test_judge_failures_in_random_sample_count_as_errors():
    frame = simulate_benchmark()
    frame["judge"] = frame["judge"].where(frame.index % 3 > 0)
    expected_accuracy = (frame["judge"] == frame["human"]).mean()
    report = voirdire.audit(keep_labels(frame, draw_mask()), assume_random=True, **OPTIONS)
    assert_covers(get_judge(report)["accuracy"], expected_accuracy)
    assert (report.verdict, report.provisional) == ("fail", False)


def test_category_codes_get_no_final_pass_until_the_type_is_stated(run):
    rng = np.random.default_rng(0)
    truth = rng.integers(6, size=ROW_COUNT)
    # The judge confuses neighbouring categories, which weighted kappa hardly penalises.
    is_confused = np.isin(truth, [1, 2, 4, 5]) & (rng.random(ROW_COUNT) < 0.3)
    judge = np.where(is_confused, np.array([0, 2, 1, 3, 5, 4])[truth], truth)
    pd.DataFrame({"judge": judge, "human": truth}).to_csv("codes.csv", index=False)
    argv = ["audit", "codes.csv", "--judge", "judge", "--human", "human", "--check", "--json"]
    inferred = run(*argv, status=1).json
    assert inferred["verdict"] == "pass" and "--type" in inferred["provisional_reasons"][0]
    assert run(*argv, "--type", "ordinal").json["scale"]["ordered"]
    assert run(*argv, "--levels", "0,1,2,3,4,5").json["scale"]["ordered"]
    for options in (["--type", "nominal"], ["--type", "Nominal", "--levels", "0,1,2,3,4,5"]):
        criteria = run(*argv, *options).json["judges"]["judge"]["criteria"]
        assert criteria.keys() == {"kappa", "accuracy"}
        assert criteria["kappa"]["value"] == pytest.approx(cohen_kappa_score(truth, judge))
    assert "Did you mean 'ordinal'" in run(*argv, "--type", "ordnal", status=2).err


def test_nominal_codes_need_not_be_consecutive():
    codes = [900, 20, 100] * 10
    report = voirdire.audit(pd.DataFrame({"j": codes, "h": codes}), judge="j", humans="h", question_type="nominal")
    assert report.to_dict()["scale"]["levels"] == ["20", "100", "900"]


def test_words_get_no_final_pass_until_the_scale_is_stated():
    words = np.array(["none", "low", "medium", "high", "extreme"])
    frame = simulate_benchmark()
    frame = frame.assign(judge=words[frame["judge"]], human=words[frame["human"]])
    options = {"judge": "judge", "humans": "human"}
    inferred = voirdire.audit(frame, **options)
    assert inferred.verdict == "pass" and inferred.provisional
    assert voirdire.audit(frame, question_type="nominal", **options).passed
    assert voirdire.audit(frame, levels=words, **options).passed
    with pytest.raises(InputError, match="their order is unknown"):
        voirdire.audit(frame, question_type="ordinal", **options)
    with pytest.raises(InputError, match="their order is unknown"):
        voirdire.sample(frame, judge="judge", question_type="ordinal")


@pytest.mark.parametrize(
    ("line", "is_ordered"), [("type: nominal", False), ("type: ordinal", True), ("ordered: false", False)]
)
def test_rubric_states_the_type(tmp_path, line, is_ordered):
    path = tmp_path / "rubric.yaml"
    path.write_text(f"questions:\n  - name: topic\n    levels: [0, 1, 2]\n    {line}\n")
    assert voirdire.load_rubric(path).primary_question.scale.ordered == is_ordered


@pytest.mark.parametrize("item", ["item", "item_id", "prompt_id"])
@pytest.mark.parametrize("has_model", [False, True])
def test_long_table_with_row_ids_is_not_read_as_wide(run, item, has_model):
    responses = simulate_benchmark().head(60)
    if has_model:
        responses[item] = responses.index // 2
    else:
        responses = responses.assign(**{item: responses.index}).drop(columns="model")
    ratings = responses.drop(columns="id").merge(pd.DataFrame({"annotator": ["a", "b", "c"]}), how="cross")
    ratings.rename_axis("id").to_csv("long.csv")
    columns = ["--judge", "judge", "--human", "human"]
    assert f"--id '{item}'" in run("audit", "long.csv", *columns, status=2).err
    assert run("audit", "long.csv", *columns, "--id", item, "--json").json["design"]["responses"] == 60
    assert run("audit", "long.csv", *columns, "--annotator", "", "--json").json["design"]["responses"] == 180
    run("init", "study")
    assert f"--id '{item}'" in run("import", "study", "long.csv", *columns, status=2).err


def test_wide_table_with_items_and_annotators_is_read_as_wide():
    frame = simulate_benchmark().head(60)
    frame = frame.assign(item=frame.index // 2, annotator=np.resize(["a", "b", "c"], 60))
    assert voirdire.audit(frame, **OPTIONS).to_dict()["design"]["responses"] == 60


def test_repeated_ids_are_not_independent_responses():
    responses = simulate_benchmark(accuracy=0.9).head(40)
    ratings = responses.merge(pd.DataFrame({"reviewer": list("abcdefgh")}), how="cross")
    (reason,) = voirdire.audit(ratings, **OPTIONS).provisional_reasons
    assert "The id 'r0' is on several labelled rows" in reason
    for options in ({"annotator": "reviewer"}, {"prompt_id": "id"}):
        report = voirdire.audit(ratings, **options, **OPTIONS)
        assert (report.verdict, report.provisional) == ("inconclusive", False)


def test_ids_may_repeat_across_models():
    frame = simulate_benchmark()
    assert voirdire.audit(frame.assign(id=frame.index // 2), **OPTIONS).passed


def test_inclusion_probabilities_are_not_taken_for_weights():
    complete = simulate_benchmark(accuracy=0.8)
    is_correct = complete["judge"] == complete["human"]
    complete["inclusion_prob"] = np.where(is_correct, 0.1, 0.5)
    frame = complete[draw_mask(complete["inclusion_prob"])]
    assert "1 / probability" in voirdire.audit(frame, **OPTIONS).provisional_reasons[0]
    with pytest.raises(InputError, match="1 / probability"):
        voirdire.audit(frame, weight="inclusion_prob", **OPTIONS)
    report = voirdire.audit(frame.assign(sample_weight=1 / frame["inclusion_prob"]), **OPTIONS)
    assert_covers(get_judge(report)["accuracy"], is_correct.mean())
    assert not report.provisional


def test_weights_that_omit_a_condition_are_provisional():
    frame = simulate_benchmark().assign(condition=np.resize(["none", "none", "guard", "guard"], ROW_COUNT))
    is_sampled = draw_mask(0.4) & (frame["condition"] == "none")
    frame = keep_labels(frame, is_sampled).assign(sample_weight=np.where(is_sampled, 2.5, np.nan))
    (reason,) = voirdire.audit(frame, **OPTIONS).provisional_reasons
    assert "1,500 responses of 'alpha', 'beta' under 'guard'" in reason


def test_drawn_rows_saved_with_their_index_are_provisional(steered_sample, tmp_path):
    path = tmp_path / "labels.csv"
    steered_sample[0].dropna().to_csv(path)
    for source in (path, pd.read_csv(path)):
        (reason,) = voirdire.audit(source, **OPTIONS).provisional_reasons
        assert "selected from a larger frame" in reason
    simulate_benchmark().to_csv(path)
    assert voirdire.audit(path, **OPTIONS).passed
