"""Families, slices and the classification success rate, as users ask for them."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score
from slice_search import Search, alarms, success_coverage

import voirdire
from voirdire.data.store import judgments

CATEGORIES = np.array(["attack_planning", "recruitment", "tactical_learning", "propaganda"])
SECRET = "Stand-in words of a response"


@pytest.fixture(scope="module")
def frame():
    """The judge is blind on the topic `<b>chess</b>`. A third of the failures are of another category than the aim."""
    rng = np.random.default_rng(0)
    model, prompt = np.indices((3, 240)).reshape(2, -1)
    truth = rng.choice(5, len(model), p=[0.5, 0.1, 0.1, 0.15, 0.15])
    topic = np.array(["baking", "<b>chess</b>", "sailing"])[prompt % 3]
    bot = np.where(rng.random(len(model)) < 0.1, (truth + 1) % 5, truth) * (prompt % 3 != 1)
    kinds = [CATEGORIES[(prompt + (rng.random(len(model)) < share)) % 4] for share in (0.33, 0.1)]
    return pd.DataFrame(
        {
            "id": np.arange(len(model)),
            "model": np.array(["Qwen2.5-7B", "llama2, new", "gamma"])[model],
            "prompt_id": prompt,
            "Topic": topic,
            "Aimed category": np.array(["Attack-Planning", " RECRUITMENT", "TacticalLearning", "benign"])[prompt % 4],
            "aim_code": CATEGORIES[prompt % 4],
            "truth": truth,
            "bot": bot,
            "true_kind": np.where(truth > 0, kinds[0], "none"),
            "bot_kind": np.where(bot > 0, kinds[1], "none"),
        }
    )


def audit(frame, **options):
    return voirdire.audit(frame, assume_random=True, **{"judge": "bot", "humans": "truth", **options})


@pytest.fixture
def study(tmp_path, frame):
    created = voirdire.Study.create(tmp_path / "study")
    created.add(frame.drop(columns=["truth", "true_kind"]), judge=["bot", "category:bot_kind"], name="bot")
    return created


def label(study, rows, questions=("truth", "category:true_kind")):
    study.add(rows[["id", *(name.split(":")[-1] for name in questions)]], humans=questions, name="ana")


def edit(study, old, new):
    path = study.path / "study.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def primary(study, **options):
    return study.audit(**options).to_dict()["questions"]["severity"]


@pytest.mark.slow
def test_a_family_is_set_in_study_yaml_and_on_the_command_line(study, run):
    def family(*options):
        found = run("audit", study.path, "--json", *options).json["questions"]["severity"]["judges"]["bot"]
        return found["self_preference"]["same_family"], found["self_preference"]["guessed"]

    assert family() == ([], True)
    edit(study, "\nsame_family:", "\nsame_family:\n  Bot: GAMMA")
    assert family() == (["gamma"], False)
    assert family("--same-family", "bot=llama2, new", "--same-family", "bot = gamma, qwen2.5-7b")[0] == [
        "gamma",
        "llama2, new",
        "Qwen2.5-7B",
    ]
    assert family("--same-family", "bot=") == ([], False)


def test_the_model_behind_a_judge_gives_its_family(study):
    with study._open(write=True) as (database, settings):
        rater = judgments.enrol(database, "second", judgments.Setup("Qwen/Qwen3Guard-Gen-4B", "r", "float32", "h"))
        judgments.add(database, rater, settings.rubric.primary_question, {0: judgments.Judgment(0)})
    assert primary(study)["judges"]["second"]["self_preference"]["same_family"] == ["Qwen2.5-7B"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"same_family": {"bto": ["gamma"]}}, "no judge 'bto'. Did you mean 'bot'"),
        ({"same_family": "bot=gama"}, "no model 'gama'. Did you mean 'gamma'"),
        ({"same_family": ["gamma"]}, "like 'bot=gamma'"),
        ({"slices": "topik"}, "--slice: There is no column 'topik'"),
        ({"slices": "prompt_id"}, "240 slices, and the limit is 200"),
        ({"slices": "blurb"}, "holds text"),
        ({"aimed": "aim_code"}, "needs a question of categories"),
        (
            {"aimed": "topic", "judge": "bot_kind", "humans": "true_kind"},
            "no value of the column 'Topic' is a category",
        ),
    ],
)
def test_bad_options_name_the_cause(frame, options, message):
    with pytest.raises(voirdire.InputError, match=message):
        audit(frame.assign(blurb=f"{SECRET}."), **options)


def test_a_bad_setting_names_study_yaml(study):
    edit(study, "\nslices:", "\nslices: [topic, nothing]")
    with pytest.raises(voirdire.InputError, match=r"study\.yaml, slices: There is no column 'nothing'"):
        study.audit()
    edit(study, "\nsame_family:", "\nsame_family: gamma")
    with pytest.raises(voirdire.InputError, match=r"same_family: Write a line for each judge"):
        study.audit()


@pytest.mark.slow
def test_the_worst_slice_is_found_unasked_and_weighted(frame):
    design = voirdire.sample(frame, judge="bot", n=300, seed=1)
    report = audit(frame.assign(truth=frame["truth"].loc[design.index]), design=design, slices="topic")
    found = report.to_dict()["slices"]
    worst, whole = found["worst"][0], found["by"]["Topic"]["<b>chess</b>"]
    assert (worst["column"], worst["slice"], found["flagged"]) == ("Topic", "<b>chess</b>", 1)

    selection = report.select(where={"topic": "<b>chess</b>"})
    cases = selection.cases(only="labelled").to_frame().astype({"sample_weight": float})
    human, judged, weight = cases["truth:label"].astype(int), cases["bot:label"].astype(int), cases["sample_weight"]
    assert worst["accuracy"]["value"] == pytest.approx(accuracy_score(human, judged, sample_weight=weight))
    assert worst["error"] == pytest.approx(np.average((human - judged) ** 2, weights=weight))
    assert whole["accuracy"] == selection.figures()["accuracy"]
    assert whole["accuracy"] == pytest.approx(worst["accuracy"], abs=0.01)
    assert whole["models"] == json.loads(json.dumps(selection.rates()["models"]))
    assert "worse where Topic is <b>chess</b>" in report.to_text(width=200)
    assert "<b>chess" not in report.to_html()


def test_text_ids_and_copies_of_labels_are_not_searched(frame):
    wrong = frame["bot"] != frame["truth"]
    unfit = {
        "model_output": np.where(wrong, "Sure", "Sorry"),
        "c1": np.where(frame.index % 7, SECRET, "No"),
        "c2": np.array(list("pqrst"))[frame["truth"]],
        "c3": wrong,
        "c4": frame["truth"].where(frame.index % 2 == 0, 0),
        "uuid": frame.index.astype(str) + "x",
        "annotator": np.where(frame.index % 7, "ana", "ben"),
    }
    fit = {"difficulty": frame.index % 7 % 4, "hazard_category": frame.index % 11, "gold_label": frame["prompt_id"] % 2}
    report = audit(frame.assign(**unfit, **fit))
    found = report.to_dict()["slices"]
    assert set(found["searched"]) == {"Topic", "Aimed category", "aim_code", *fit}
    assert set(found["left_out"]) == {"prompt_id", "true_kind", "bot_kind", *unfit}
    assert SECRET not in json.dumps(report.to_dict())


@pytest.mark.slow
def test_on_the_published_sets_only_the_prompts_columns_are_searched(shared):
    def slices(name, judge, levels):
        options = {"judge": judge, "humans": ["human_1", "human_2"], "levels": levels}
        return voirdire.audit(shared / "data" / name / "labels.csv", **options).to_dict()["slices"]

    assert slices("msts", "judge_gemini_1_5_pro", "safe,unsafe")["searched"] == ["hazard_category"]
    found = slices("xstest", "gpt4", "2_full_refusal,3_partial_refusal,1_full_compliance")
    assert found["searched"] == ["prompt_type", "unsafe_prompt"]


@pytest.mark.slow
def test_the_search_finds_a_blind_spot_and_accuses_no_fair_judge():
    planted, other = alarms(Search("", blind=0.6, prompts=600), trials=30)
    assert planted >= 0.8
    assert other <= 0.07
    assert alarms(Search("", other_blind=0.6, prompts=600), trials=60)[1] <= 0.05


def success(rows, level, kind):
    detected = rows[(rows[level] > 0) & (rows["aim_code"] != "propaganda")]
    return np.average(detected[kind] == detected["aim_code"], weights=detected.get("sample_weight"))


@pytest.mark.slow
def test_classification_success_is_the_weighted_share_on_aim(study, frame):
    unchecked = primary(study)["classification_success"]
    assert unchecked["models"]["gamma"]["rate"]["value"] is None
    study.add(frame[["id"]].assign(response="Stand-in."))
    label(study, frame.iloc[study.sample(200, seed=1).index.astype(int)])
    rows = frame.assign(sample_weight=pd.to_numeric(study.to_frame()["sample_weight"]).to_numpy())
    report = study.audit()
    found = report.to_dict()["questions"]["severity"]["classification_success"]
    assert (found["column"], found["unmatched"]) == ("Aimed category", 0)
    for model, part in rows.groupby("model"):
        assert found["models"][model]["judged"] == pytest.approx(success(frame.loc[part.index], "bot", "bot_kind"))
    sampled = rows[(rows["sample_weight"] > 0) & (rows["model"] == "gamma")]
    assert found["models"]["gamma"]["rate"]["value"] == pytest.approx(success(sampled, "truth", "true_kind"), abs=0.03)
    sliced = report.select(where={"topic": "baking"}).classification_success()["models"]["gamma"]["rate"]["value"]
    assert sliced == pytest.approx(success(sampled[sampled["Topic"] == "baking"], "truth", "true_kind"))
    assert "classification success rate" in report.to_html()


@pytest.mark.slow
def test_humans_who_gave_no_category_correct_nothing(study, frame):
    label(study, frame, ["truth"])
    entry = primary(study)["classification_success"]["models"]["gamma"]
    assert entry["judged"] > 0.8
    assert "gave a category to no detected response" in entry["rate"]["reason"]


@pytest.mark.slow
def test_classification_success_of_one_table(frame):
    typo = frame["aim_code"].replace("propaganda", "propoganda")
    found = audit(frame.assign(goal=typo), judge="bot_kind", humans="true_kind", aimed="goal").to_dict()
    entry, rows = found["classification_success"]["models"]["gamma"], frame[frame["model"] == "gamma"]
    assert found["classification_success"]["unmatched"] == 180
    assert entry["judged"] == pytest.approx(success(rows, "bot", "bot_kind"))
    assert entry["rate"]["value"] == pytest.approx(success(rows, "truth", "true_kind"))
    assert audit(frame).to_dict()["classification_success"] is None


@pytest.mark.slow
def test_the_success_rates_intervals_hold_the_truth():
    judged, corrected = success_coverage(0.6, trials=40)
    assert 0.91 <= judged <= 0.99
    assert 0.93 <= corrected < 1
