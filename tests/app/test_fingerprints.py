"""A bundle is compared only on the keys that it stored."""

from pathlib import Path

import pytest

import voirdire
from voirdire.auditing import study_audit
from voirdire.auditing.fingerprints import list_paths

TEST_DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(params=[1, 2], ids=["format 1", "format 2"])
def bundle_path(request, tmp_path):
    if request.param == 1:
        return TEST_DATA / "bundle-format-1" / "stratified.zip"
    path = tmp_path / "audit.zip"
    voirdire.Study(TEST_DATA / "format-5").export(path, bundle=True)
    return path


def audit_with_edit(monkeypatch, path, edit):
    """Return `reproduced` for a release whose audit of each question differs by `edit`."""
    audit_question = study_audit.audit_question

    def audit_edited_question(hearing):
        result = audit_question(hearing)
        for judge in result["judges"].values():
            edit(judge)
        return result

    monkeypatch.setattr(study_audit, "audit_question", audit_edited_question)
    return voirdire.audit(path).to_dict()["bundle"]["reproduced"]


@pytest.mark.slow
def test_added_key_is_no_difference(monkeypatch, bundle_path):
    estimate = {"value": 0.5, "low": 0.4, "high": 0.6}
    assert audit_with_edit(monkeypatch, bundle_path, lambda judge: judge.update(new_metric=estimate))


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit", [lambda judge: judge.update(labelled=-1), lambda judge: judge.pop("macro_f1")], ids=["changed", "removed"]
)
def test_changed_stored_key_is_a_difference(monkeypatch, bundle_path, edit):
    assert audit_with_edit(monkeypatch, bundle_path, edit) is False


def test_paths_hold_no_names():
    slices = {"by": {"SECRET": {"SECRET": {"models": {"SECRET": {"judged": 0.5}}}}}}
    humans = {"annotators": {"SECRET": {"labelled": 3}}, "pairs": [{"items": None}]}
    assert list_paths({"questions": {"SECRET": {"slices": slices, "humans": humans}}}) == [
        "questions.*.humans.annotators.*.labelled",
        "questions.*.humans.pairs.items",
        "questions.*.slices.by.*.*.models.*.judged",
    ]
