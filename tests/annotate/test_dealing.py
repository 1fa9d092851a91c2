"""Third labels on disputes, and adjudication, by sheet. All labels are simulated."""

from collections import Counter
from itertools import combinations

import krippendorff
import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml

import voirdire
from voirdire import InputError

NAMES = ["ana", "ben", "cy"]


@pytest.fixture
def answer(edit_sheet, responses):
    """Fills in the new sheets with `level(name, response's number, true level)`; None skips."""
    known = {row.response: (row.Index, row.truth) for row in responses.itertuples()}

    def fill(handed_out, level):
        given = {}
        for sheet in (each for each in handed_out["annotators"] if each["new"]):

            def change(_, cells, name=sheet["name"]):
                number, truth = known[cells["response"].value]
                chosen = given[name, number] = level(name, number, truth)
                cells["skip" if chosen is None else "severity"].value = "yes" if chosen is None else chosen

            edit_sheet(sheet["file"], change)
        return given

    return fill


def noisy(name, number, truth):
    rng = np.random.default_rng([number, *name.encode()])
    return int(rng.integers(5)) if rng.random() < 0.3 else truth


def severity(study):
    return study.audit().to_dict()["questions"]["severity"]


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, 4, 6])
def test_pairs_are_shared_evenly(study, tmp_path, answer, size):
    names = [f"person{at}" for at in range(size)]
    study.sample(120)
    given = answer(study.write_sheets(names, tmp_path, third_on_dispute=True), noisy)
    assert set(Counter(number for _, number in given).values()) == {2}
    assert set(Counter(name for name, _ in given).values()) == {240 // size}
    shared = [sum((a, at) in given and (b, at) in given for at in range(120)) for a, b in combinations(names, 2)]
    assert max(shared) - min(shared) <= 4


@pytest.mark.slow
def test_a_third_gets_only_the_disputes_and_alpha_is_that_of_the_first_two(study, tmp_path, answer, responses):
    study.sample(120)
    first = answer(study.write_sheets(NAMES, tmp_path, third_on_dispute=True), noisy)
    study.pull()
    table = pd.Series(first).unstack()
    split = set(table.columns[table.nunique() == 2])
    assert (severity(study)["provisional"], severity(study)["design"]["awaited"]) == (True, len(split))
    assert study.status()["next"].startswith(f"voirdire annotate {study.path} --annotator ana")
    with pytest.raises(InputError, match=f"may settle {len(split)} disputes"):
        study.write_disputes("dee", tmp_path)

    thirds = answer(study.write_sheets(NAMES, tmp_path), noisy)  # the rule is remembered
    study.pull()
    assert sorted(number for _, number in thirds) == sorted(split)
    assert not thirds.keys() & first.keys()
    assert not any(sheet["new"] for sheet in study.write_sheets(NAMES, tmp_path)["annotators"])
    audit = severity(study)
    assert not audit["provisional"]
    alpha = krippendorff.alpha(table.to_numpy(float), level_of_measurement="ordinal")
    assert audit["humans"]["alpha"]["value"] == pytest.approx(alpha)
    assert (audit["humans"]["fleiss_items"], audit["humans"]["fleiss_raters"]) == (120, 2)
    assert sum(each["tie_breaks"] for each in audit["humans"]["annotators"].values()) == len(split)
    study.export(exported := tmp_path / "export.csv")
    again = voirdire.audit(exported, judge="bot:severity", humans=[f"{name}:severity" for name in NAMES]).to_dict()
    assert again["humans"]["alpha"]["value"] == pytest.approx(alpha)
    # The reference is the one that three labels on every item would have given.
    medians = [np.median([noisy(name, row.Index, row.truth) for name in NAMES]) for row in responses.itertuples()]
    assert audit["judges"]["bot"]["accuracy"]["value"] == pytest.approx((responses["bot"] == medians).mean())


@pytest.mark.slow
def test_a_skip_or_a_release_sends_the_item_to_somebody_else(study, tmp_path, answer):
    study.sample(30)
    handed_out = study.write_sheets([*NAMES, "dee"], tmp_path, third_on_dispute=True)
    handed_out["annotators"].pop()
    answer(handed_out, lambda name, _, truth: None if name == "ana" else truth)
    study.pull()
    study.release("dee")
    answer(study.write_sheets(["ben", "cy"], tmp_path), lambda name, _, truth: truth)
    study.pull()
    humans = severity(study)["humans"]
    assert (humans["alpha_items"], humans["alpha"]["value"], severity(study)["provisional"]) == (30, 1, False)


@pytest.mark.slow
@pytest.mark.parametrize(("adjudicator", "stored_as"), [("dee", "dee"), ("Ana", "ana (adjudicator)")])
def test_an_adjudicator_sees_the_labels_but_not_their_authors(study, tmp_path, answer, run, adjudicator, stored_as):
    study.sample(40)
    given = pd.Series(answer(study.write_sheets(["ana", "ben"], tmp_path), noisy)).unstack()
    words = ["adjudicate", study.path, "--adjudicator", adjudicator, "--sheets", tmp_path, "--json"]
    assert run(*words).json["annotators"] == []
    study.pull()
    disputed = study.status()["disputed"]
    handed_out = run(*words).json
    assert [(each["name"], each["items"]) for each in handed_out["annotators"]] == [(stored_as, len(disputed))]
    assert severity(study)["provisional"]
    assert run(*words[:3], "eve", *words[4:]).json["annotators"] == []

    header, *rows = openpyxl.load_workbook(handed_out["annotators"][0]["file"])["Labels"].values
    assert header[:4] == ("key", "prompt", "response", "labels (given)")
    levels = study.settings.rubric.primary_question.levels
    for _, _, response, shown, *_ in rows:
        low, high = sorted(given[int(response.strip("Answer ."))])
        assert f"severity:  {levels[low].name}  |  {levels[high].name}" in shown.split("\n")
    assert not [cell for row in rows for cell in row if cell and ("ana" in cell or "ben" in cell)]

    answer(handed_out, lambda name, _, truth: truth)
    study.pull()
    audit = study.audit().to_dict()
    assert (audit["provisional"], audit["blind_annotators"]) == (False, ["ana", "ben"])
    assert (severity(study)["design"]["adjudicated"], study.status()["disputed"]) == (len(disputed), [])
    assert list(severity(study)["humans"]["annotators"]) == ["ana", "ben"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("P", "R", "")], "row 0, column 'severity': the answer is missing"),
        ([("P", "R", "9")], "not on the scale"),
        ([("P", "R", "1"), ("P", " R", "2")], "also in row 0"),
        ([("Question 0?", "Answer 0.", "1")], "is in the study's sample"),
    ],
)
def test_bad_practice_items_are_refused(study, rows, message):
    study.sample(120)
    with pytest.raises(InputError, match=message):
        study.annotate("ana", practice=pd.DataFrame(rows, columns=["prompt", "response", "severity"]))


@pytest.mark.slow
def test_one_adjudicators_skip_leaves_anothers_decision(study, responses):
    study.sample(120)
    first = responses.head(1)[["id"]]
    study.add(first.assign(ana=0, ben=4, dee=2), humans=["ana", "ben"], final="dee")
    study.add(first.assign(eve="skip"), final="eve")
    assert (severity(study)["design"]["adjudicated"], study.status()["disputed"]) == (1, [])
    study.add(first.assign(eve=3), final="eve")
    assert study.audit().select().cases(only="labelled").to_list()[0]["human_reference"] == ["3"]


def test_third_on_dispute_is_refused_where_it_would_change_nothing(study, tmp_path):
    study.sample(10)
    study.write_sheets(NAMES, tmp_path)
    with pytest.raises(InputError, match="would change nothing"):
        study.write_sheets(NAMES, tmp_path, third_on_dispute=True)
    study.sample(9)
    sheets = study.write_sheets(NAMES, tmp_path, third_on_dispute=True)["annotators"]
    assert [each["items"] for each in sheets if each["new"]] == [6, 6, 6]


def test_settings_that_a_yaml_library_wrote_back_mean_the_same(study):
    path = study.path / "study.yaml"
    before = study.settings
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()), sort_keys=False))
    assert study.settings.model_dump() == before.model_dump()
