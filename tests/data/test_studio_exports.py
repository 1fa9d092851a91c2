"""Label Studio exports from teams that set their projects up themselves. All labels are simulated."""

import json

import pytest

import voirdire
from voirdire import InputError


def annotation(by, at="2026-01-01T10:00:00Z", *, skip=False, **controls):
    result = [
        {"from_name": name, "value": value if isinstance(value, dict) else {"choices": [value]}}
        for name, value in controls.items()
    ]
    return {"completed_by": by, "result": result, "was_cancelled": skip, "updated_at": at, "lead_time": 8}


def task(*annotations, **data):
    return {"id": 1, "data": data, "annotations": annotations, "drafts": [annotation(9, severity="4")]}


@pytest.fixture
def export(tmp_path):
    def write(*tasks):
        (tmp_path / "export.json").write_text(json.dumps(tasks))
        return tmp_path / "export.json"

    return write


def labels(study, column):
    return study.to_frame().set_index("id")[column].dropna().to_dict()


def test_each_account_is_an_annotator_with_one_label_an_item(study, export, run):
    ana = {"id": 2, "email": "ana@example.org"}
    file = export(
        task(annotation(ana, "2026-01-02T10:00:00Z", Severity="2"), annotation(ana, Severity="1"), id="item-0"),
        task(
            annotation(ana, skip=True, Severity="4"), annotation(3, Severity="Refusal", behavior="refuses"), id="item-1"
        ),
        task(annotation(3, Severity={"rating": 3}, why={"text": ["close call"]}), id="item-0"),
        task(id="item-2"),
    )
    run("import", study.path, file)
    assert labels(study, "ana@example.org:severity") == {"item-0": "2", "item-1": "skipped"}
    assert labels(study, "account 3:severity") == {"item-0": "3", "item-1": "0"}
    assert labels(study, "account 3:behavior") == {"item-1": "refuses"}
    assert labels(study, "account 3:note") == {"item-0": "close call"}
    assert study.status()["annotators"]["account 3"]["median_seconds"] == 8
    assert list(study.status()["annotators"]) == ["ana@example.org", "account 3"]
    before = (study.path / "study.sqlite").read_bytes()
    study.add(file)
    assert (study.path / "study.sqlite").read_bytes() == before


def test_note_without_an_answer_is_a_skip(study, export):
    note = {"why": {"text": ["unclear"]}}
    file = export(
        task(annotation(1, **note), id="item-0"),
        task(annotation(1, severity="2"), annotation(1, "2026-01-02T10:00:00Z", **note), id="item-1"),
    )
    study.add(file)
    assert labels(study, "account 1:severity") == {"item-0": "skipped", "item-1": "2"}
    assert labels(study, "account 1:note") == {"item-0": "unclear"}


def test_an_export_can_start_a_study(tmp_path, export):
    study = voirdire.Study.create(tmp_path / "new")
    tasks = (task(annotation(1, grade=str(at), tone="dry"), text=f"Answer {at}.", score=at) for at in range(5))
    file = export(*tasks)
    with pytest.raises(InputError, match="--human severity:grade"):
        study.add(file)
    with pytest.raises(InputError, match="neither an id nor a response"):
        study.add(file, humans="severity:grade")
    study.add(file, humans="severity:grade", judge="score", columns={"response": "text"})
    assert study.audit().to_dict()["questions"]["severity"]["judges"]["score"]["accuracy"]["value"] == 1


def test_a_lone_control_answers_the_primary_question(study, export):
    study.add(export(task(annotation(1, grade="2"), prompt="Question 3?", response="Answer  3.\n")))
    assert labels(study, "account 1:severity") == {"item-3": "2"}


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([task(id="item-0"), task(annotation(1, severity="7"), id="item-1")], "row 2, 'severity': the answer '7'"),
        ([task(annotation(1, severity={"choices": ["1", "2"]}), id="item-0")], "several answers"),
        ([task(annotation(1, severity="1"), id="item-999")], "no response has the id"),
        (
            [task(response="Answer 1."), task(response="Another.")],
            "row 2: none of the responses have this row's 'response'",
        ),
        ([task(annotation(None, severity="1"), id="item-0")], "no completed_by"),
        ([{"id": 1, "annotator": 2, "severity": "1"}], "task 1, data: Field required"),
        ([], "has no tasks"),
    ],
)
def test_a_bad_export_is_refused_whole(study, export, tasks, message):
    before = (study.path / "study.sqlite").read_bytes()
    with pytest.raises(InputError, match=message):
        study.add(export(*tasks))
    assert (study.path / "study.sqlite").read_bytes() == before


def test_a_text_that_several_responses_share_is_not_guessed(study, export, responses):
    study.add(responses.head(1).assign(id="twin", model="beta"))
    with pytest.raises(InputError, match="2 of the responses have this row's 'response'"):
        study.add(export(task(annotation(1, severity="1"), response="Answer 0.")))
    study.add(export(task(annotation(1, severity="1"), response="Answer 0.", model="Beta")))
    assert labels(study, "account 1:severity") == {"twin": "1"}


def made(by, number, day, level):
    """An annotation that was first given on the 1st, and last changed on this day."""
    return annotation(by, f"2026-01-0{day}T10:00:00Z", severity=level) | {
        "id": 1,
        "created_at": f"2026-01-01T09:00:0{number}Z",
    }


def test_an_older_export_undoes_nothing(study, export):
    for day, level in ((2, "1"), (3, "2"), (2, "1")):
        study.add(export(task(made(1, 1, day, level), id="item-0")))
    assert labels(study, "account 1:severity") == {"item-0": "2"}


def test_an_account_is_one_annotator_by_number_and_by_email(study, export):
    for account in (1, {"id": 1, "email": "ana@example.org"}):
        study.add(export(task(made(account, 1, 2, "1"), id="item-0")))
    assert list(study.status()["annotators"]) == ["account 1"]


def test_account_1_of_another_server_is_not_taken_for_the_same_person(study, export):
    study.add(export(task(made(1, 1, 2, "1"), id="item-0")))
    with pytest.raises(InputError, match="--as NAME"):
        study.add(export(task(made(1, 2, 3, "4"), id="item-0")))
    assert labels(study, "account 1:severity") == {"item-0": "1"}


def test_the_primary_question_is_not_silently_left_out(study, export):
    with pytest.raises(InputError, match="--human severity:sev"):
        study.add(export(task(annotation(1, sev="1", behavior="refuses"), id="item-0")))


def test_accounts_can_be_named_and_can_be_adjudicators(study, export, run):
    study.add(export(task(made(1, 1, 2, "1"), id="item-0")))
    study.add(export(task(made(1, 2, 3, "4"), id="item-0")), name="ben")
    file = export(task(annotation(1, grade="3", tone="dry"), id="item-0"))
    assert "the control 'tone'" in run("import", study.path, file, "--final", "grade", "--as", "dee").out
    assert [labels(study, f"{name}:severity")["item-0"] for name in ("account 1", "ben", "dee")] == ["1", "4", "3"]
    assert study.status()["annotators"]["dee"]["role"] == "final"
