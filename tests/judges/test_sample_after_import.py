"""A further wave waits for the judge on trial to read the responses that it would stratify."""

import pytest

import voirdire


@pytest.mark.slow
def test_sample_refuses_unjudged_later_responses(tmp_path, responses, served):
    study = voirdire.Study.create(tmp_path / "own", "severity")
    study.add(responses[:80])
    study.judge(served("severity"))
    study.sample(20)
    study.add(responses[80:])
    with pytest.raises(voirdire.InputError, match=r"yet to judge 40 responses.*voirdire judge"):
        study.sample(20)
    study.judge(served("severity"))
    assert len(study.sample(20).rows) == 120
