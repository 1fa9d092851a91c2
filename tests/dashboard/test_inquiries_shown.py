"""Self-preference, the worst slices and classification success on the dashboard's pages, without a browser."""

import html

import pytest
from streamlit.testing.v1 import AppTest

import voirdire
from voirdire.dashboard.sources import Source

pytestmark = pytest.mark.slow


def script(name, source):
    from voirdire.dashboard.layout import draw_page

    draw_page(name, source)


@pytest.fixture
def page(tmp_path, responses):
    frame = responses.assign(topic=responses["prompt_id"] % 2, aimed_category="propaganda", kind="propaganda")
    frame["blind"] = frame["truth"] * frame["topic"]
    study = voirdire.Study.create(tmp_path / "shown")
    study.add(frame, judge=["bot", "blind"], humans="truth")
    study.add(frame[["id", "kind"]], judge="category:kind", name="bot")
    report = study.audit(same_family={"blind": ["beta"]})

    def drawn(name, **query):
        app = AppTest.from_function(script, args=(name, Source("", report, report.to_dict())), default_timeout=120)
        app.query_params.update(query)
        assert not app.run().exception
        return html.unescape(" ".join(each.proto.body for each in app.get("html")))

    return drawn


def test_the_chosen_judge_gets_its_own_search_and_family(page):
    assert "no evaluated model is of bot's family" in page("errors")
    text = page("errors", judge="blind", model="alpha")
    assert "The judge is worse where topic is 0" in text
    assert "blind's family is beta" in text
    assert "The filters don't apply here." in text


def test_classification_success_follows_the_filters(page):
    table = page("rates", model="beta").partition("Each model's classification success rate")[2]
    assert "beta" in table
    assert "alpha" not in table
