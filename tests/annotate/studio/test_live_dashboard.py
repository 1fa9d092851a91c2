"""Simulated labels travel from the real Label Studio to an open dashboard, with no reload."""

from contextlib import closing

import pytest
from dashboard_driver import Visitor, serving
from studio_stand_ins import Annotator

from voirdire.presenting.findings import with_span

pytestmark = pytest.mark.slow


def test_open_dashboard_shows_labels_as_they_arrive(study, command, truth, browser):
    study.sample(20)
    with serving(study.path) as dashboard_url:
        visitor = Visitor(browser)
        visitor.page.goto(dashboard_url)
        visitor.sees("voirdire annotate")

        session = command("annotate", study.path, "--annotator", "ana", "--port", 0).ready
        with closing(Annotator(session["url"], session["annotators"][0])) as annotator:
            tasks = annotator.tasks()
            for task in tasks[:5]:
                annotator.submit(task, truth(task["data"]))
            assert "15 of the 20 sampled responses" in visitor.sees("120 responses, 5 labelled")
            for task in tasks[5:]:
                annotator.submit(task, truth(task["data"]))
        text = visitor.sees("120 responses, 20 labelled")

        audit = study.audit().to_dict()["questions"]["severity"]
        assert audit["verdict"].upper() in text
        assert "provisional" not in text.lower()
        assert with_span(audit["judges"]["bot"]["kappa_quadratic"], ".3f") in text
        assert "20 of 20 sampled responses labelled" in visitor.go("humans")
        assert visitor.requests.count(f"{dashboard_url}/") == 1
        assert visitor.errors == []
        visitor.page.close()
