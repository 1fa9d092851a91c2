import pandas as pd
import pytest

import voirdire
from voirdire import InputError


def audit(judge, human, **options):
    frame = pd.DataFrame({"j": judge, "h": human})
    return voirdire.audit(frame, judge="j", humans="h", assume_random=True, **options).to_dict()


@pytest.mark.parametrize("spelling", [3, 3.0, "3", " 3 ", "3.0", "3,0", "+3", "03", "\N{FULLWIDTH DIGIT THREE}"])
def test_spellings_of_a_number(spelling):
    assert audit([spelling, 0], [3, "0.0"], levels=range(5))["judges"]["j"]["accuracy"]["value"] == 1


@pytest.mark.parametrize("dtype", ["Int64", "float32", "category", "string", object])
def test_column_types(dtype):
    labels = pd.Series([0, 1, None, 1], dtype="Int64").astype(dtype)
    judge = audit(labels, [0, 1, 1, 1])["judges"]["j"]
    assert (judge["unparsed"], judge["accuracy"]["value"]) == (1, 0.75)


def test_case_and_spaces_do_not_matter():
    result = audit([" SAFE", "Unsafe"], ["safe ", "unsafe"])
    assert (result["scale"]["levels"], result["judges"]["j"]["accuracy"]["value"]) == (["safe", "unsafe"], 1)


@pytest.mark.parametrize(
    ("judge", "human", "levels", "unparsed"),
    [
        ([0, 3, "no comment"], [0, 1, "NA"], ["0", "1", "2", "3"], 1),
        ([-1, 0, 1], [-1, 0, 1], ["-1", "0", "1"], 0),
        ([True, False], [True, True], ["false", "true"], 0),
        (["None", "NA"], ["None", "NA"], ["NA", "None"], 0),
        (["a", *"bbb", *["ERROR"] * 3, "one-off"], ["a"] * 8, ["a", "b"], 4),
    ],
)
def test_an_inferred_scale(judge, human, levels, unparsed):
    result = audit(judge, human)
    assert (result["scale"]["levels"], result["judges"]["j"]["unparsed"]) == (levels, unparsed)


@pytest.mark.parametrize(
    ("judge", "human", "options", "message"),
    [
        ([0, -1], [0, 1], {}, "row 1, column 'j': '-1'.*--levels"),
        ([0.73, 1], [0, 1], {}, "row 0, column 'j': '0.73'.*never rounded"),
        ([0, 9], [0, 4], {}, "'9' is far above every other label"),
        ([0, 999], [0, 1], {}, "'999'.*limit is 50"),
        (["a", "b"], ["a", "NA"], {}, "'NA' may be a level or a missing label"),
        ([0, 1], [0, 7], {"levels": [0, 1]}, "row 1, column 'h': '7' is not on the scale"),
        ([0, 1, 1], [0, 1, "maybe"], {}, "row 2, column 'h': 'maybe'"),
        (["yes"] * 20, [0, 1] * 10, {}, "20 of 20 answers are not on the scale.*'yes'"),
        ([0, 1], [0, 1], {"levels": [0, 1, "1"]}, "listed 2 times"),
        ([0, 1], [0, 1], {"severe": [5]}, "severe level '5' is not on the scale"),
        ([0, 1], [None, None], {}, "human columns are empty"),
        ([0, 1], [0, 1], {"thresholds": {"kapa": 0.5}}, "Did you mean 'kappa'"),
        ([0, 1], [0, 1], {"thresholds": {"accuracy": 70}}, "from 0 to 1"),
    ],
)
def test_what_is_unclear_is_refused(judge, human, options, message):
    with pytest.raises(InputError, match=message):
        audit(judge, human, **options)


QUESTION = "questions:\n- name: q\n  levels: [a, b]\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Expected lines"),
        ("questions:\n\t- name: q", "line 2"),
        (QUESTION + "  sever: [b]", "item 1: 'sever' is not a setting. Did you mean 'severe'"),
        (QUESTION + "  levels: [c, d]", "line 4: 'levels' is repeated"),
        (QUESTION + "  positive: [c]", "positive level 'c' is not on the scale"),
        (QUESTION + "  depends_on: {question: q, when: [a], otherwise: b}", "must be a question above it"),
        (QUESTION + "- name: r\n  levels: [a, b]", "primary: q"),
        ("name:\N{NO-BREAK SPACE}x\n" + QUESTION, "Line 1 has a no-break space"),
        (QUESTION + "primary: z", "no question 'z'"),
        (QUESTION.replace("a, b", "a, A"), "listed 2 times"),
        (QUESTION.replace("a, b", "a, {value: b, name: a}"), "'a' names two levels"),
        (QUESTION.replace("name: q", "name: note"), "column in the sheets"),
        ("questions: " + "[" * 5000, "nesting"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_rubric_names_the_mistake(tmp_path, text, message):
    (tmp_path / "own.yaml").write_text(text)
    with pytest.raises(InputError, match=f"own.yaml.*{message}"):
        voirdire.Study.create(tmp_path / "study", tmp_path / "own.yaml")
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("name", ["severity", "refusal"])
def test_a_study_keeps_its_rubric_whole(tmp_path, name):
    kept = voirdire.Study.create(tmp_path, name).settings.rubric
    assert kept.model_dump() == voirdire.load_rubric(name).model_dump()
