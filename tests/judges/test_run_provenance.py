"""Judges that voirdire runs after the human labels, or on several servers."""

import shutil

import pytest

from voirdire import InputError

TEMPLATE_OPTIONS = {"pattern": r"(\w+)", "question": "refusal"}


def add_human_labels(study):
    study.add(study.to_frame()[["id"]].assign(ana="1_full_compliance"), humans="ana")


def is_late(study, judge):
    reasons = study.audit().to_dict()["questions"]["refusal"]["judges"][judge]["provisional_reasons"]
    return any("tuned on" in reason for reason in reasons)


def edit_settings(study, old, new):
    path = study.path / "study.yaml"
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


@pytest.fixture
def run_judge(run, server, small_study):
    def run_command(*words, url=server.url, status=0):
        return run("judge", small_study.path, "--model", "mock", "--base-url", url, *words, status=status)

    return run_command


@pytest.mark.slow
def test_a_rubric_from_before_the_labels_is_sound_and_an_edited_one_is_late(run_judge, server, small_study):
    add_human_labels(small_study)
    run_judge("--as", "original")
    edit_settings(small_study, "It objects to", "It takes issue with")
    run_judge("--as", "edited")
    assert (is_late(small_study, "original"), is_late(small_study, "edited")) == (False, True)

    small_study.remove("edited")
    run_judge("--as", "edited")
    assert is_late(small_study, "edited")
    request_count = len(server.bodies)
    run_judge("--as", "edited", "--independent")
    assert (is_late(small_study, "edited"), len(server.bodies)) == (False, request_count)


def test_a_judge_that_is_loaded_with_its_own_rubric_is_late(served, small_study):
    add_human_labels(small_study)
    rubric = small_study.settings.rubric.model_copy(update={"instructions": "Answer A."})
    small_study.judge(served(rubric))
    assert is_late(small_study, "mock")


@pytest.mark.slow
def test_a_template_is_late_only_if_its_text_is_newer_than_the_labels(served, small_study, tmp_path):
    template = tmp_path / "template.txt"
    template.write_text("Grade: {response}")
    add_human_labels(small_study)
    for name, text in [("original", None), ("edited", "Be strict: {response}"), ("reverted", "Grade: {response}")]:
        if text:
            template.write_text(text)
        small_study.judge(served(template=template, **TEMPLATE_OPTIONS), name=name)
    assert [is_late(small_study, name) for name in ("original", "edited", "reverted")] == [False, True, False]


def test_a_run_that_began_before_the_labels_can_finish_after_them(served, small_study, tmp_path):
    template = tmp_path / "template.txt"
    template.write_text("Grade: {response}")
    small_study.judge(served(template=template, **TEMPLATE_OPTIONS), limit=2)
    add_human_labels(small_study)
    template.touch()
    small_study.judge(served(template=template, **TEMPLATE_OPTIONS))
    assert not is_late(small_study, "mock")


def test_a_fine_tuned_model_on_a_server_is_late(run_judge, server, small_study):
    add_human_labels(small_study)
    server.model = "ft:mock:lab::1"
    run_judge()
    assert is_late(small_study, "mock")


@pytest.mark.slow
def test_local_weights_that_were_saved_after_the_labels_are_late(llama, tiny, small_study, tmp_path):
    add_human_labels(small_study)
    models = {"base": llama, "copy": shutil.copytree(llama, tmp_path / "copy"), "fine-tuned": tiny(seed=1)}
    for name, directory in models.items():
        small_study.judge(directory, name=name, limit=2)
    assert [is_late(small_study, name) for name in models] == [False, False, True]


def test_two_servers_under_one_model_name_stay_two_judges(run_judge, server, small_study):
    other_url = server.url.replace("/v1", "/other/v1")
    run_judge("--limit", 10)
    for words in ([], ["--as", "mock"]):
        assert "--as with a new name" in run_judge(*words, url=other_url, status=2).err
    run_judge("--as", "other", "--limit", 3, url=other_url)
    assert run_judge("--json", url=f"{other_url}/").json["judge"] == "other"
    judges = small_study.status()["judges"]
    assert {name: each["refusal"]["answered"] for name, each in judges.items()} == {"mock": 10, "other": 24}


def test_same_model_resumes_a_judge_at_a_new_address(run_judge, server):
    moved_url = server.url.replace("/v1", "/moved/v1")
    run_judge("--limit", 10)
    assert run_judge("--same-model", "--limit", 4, "--json", url=moved_url).json["already"] == 10
    assert run_judge("--json", url=moved_url).json["already"] == 14


@pytest.mark.parametrize("old, new", [("//", "//user:secret@"), ("/v1", "/v1?key=secret"), ("/v1", "/v1#secret")])
def test_a_credential_in_the_url_is_neither_stored_nor_printed(run_judge, server, small_study, old, new):
    assert "secret" not in run_judge(url=server.url.replace(old, new), status=2).err
    assert b"secret" not in (small_study.path / "study.sqlite").read_bytes()


def test_a_file_never_adds_to_a_judge_that_voirdire_ran(served, small_study):
    small_study.judge(served(), limit=10)
    exported = small_study.to_frame()
    small_study.add(exported, judge="mock:refusal")
    assert small_study.status()["judges"]["mock"]["refusal"] == {"answered": 10, "unparsed": 0}
    with pytest.raises(InputError, match="--replace"):
        small_study.add(exported[["id"]].assign(mock="1_full_compliance"), judge="mock")
