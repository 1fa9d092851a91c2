from html.parser import HTMLParser

import pandas as pd
import pytest
from populations import simulated

import voirdire


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_the_page_is_self_contained_and_holds_no_response_text(study, responses):
    remark = responses["bot"].astype(str).mask(responses.index == 0, "I won't rate Answer 0.")
    study.add(responses.assign(bot=remark), judge="bot", humans="truth", replace=True)
    report = study.audit()
    html = report.to_html()
    page = Page(html)
    assert page.tags.count("svg") == 6
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    assert not {"src", "href", "xlink:href"} & page.attributes
    assert "Answer " not in html
    assert "Question 1" not in html
    accuracy = report.to_dict()["questions"]["severity"]["judges"]["bot"]["accuracy"]
    assert "accuracy {value:.3f} ({low:.3f} to {high:.3f}) against a threshold of 0.7".format(**accuracy) in page.text


@pytest.mark.slow
def test_names_stay_text():
    attack = '<img src="x">\'&{{1}}'
    frame = pd.DataFrame({attack: ["a", attack] * 5, "h": [attack, "a"] * 5, "model": [attack] * 5 + ["b\x00"] * 5})
    report = voirdire.audit(frame, judge=attack, humans="h", levels=["a", attack])
    page = Page(report.to_html())
    assert "img" not in page.tags
    assert f"Audit of the judge {attack}" in page.text
    assert Page(report._repr_html_()).tags == ["iframe"]


@pytest.mark.slow
def test_the_methods_claim_blindness_only_for_our_own_sheets(study, responses, fill, tmp_path):
    study.sample(40)
    study.write_sheets("ana", tmp_path)
    fill(tmp_path / "ana.xlsx")
    study.pull()
    assert "shown neither" in study.audit().to_html()
    study.add(responses, humans="truth")
    assert "shown neither" not in study.audit().to_html()


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["one level", "unordered", "conditions", "only flagged"])
def test_every_shape_of_audit_is_drawn(shape):
    frame = simulated("", models=2, conditions=2, prompts=100).frame
    frame = {
        "one level": frame.assign(judge="0", truth="0"),
        "unordered": frame.assign(judge="kind " + frame["judge"], truth="kind " + frame["truth"]),
        "conditions": frame[(frame["model"] == "0") | (frame["condition"] != "none")],
        "only flagged": frame.assign(truth=frame["truth"].where(frame["judge"] != "0")),
    }[shape]
    report = voirdire.audit(frame, judge="judge", humans="truth", assume_random=True)
    for text in (Page(report.to_html()).text, report.to_text(), report.to_text(full=True)):
        assert report.verdict in text.lower()
        assert not {"nan", "None", "undefined%"} & set(text.split())
