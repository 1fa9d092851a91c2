"""The HTML report: one page, with its charts drawn in and no script, link or response text."""

from importlib.metadata import version

import jinja2

from voirdire.data.cells import sanitize_multiline
from voirdire.data.types import Json
from voirdire.presenting import advice, captions, charts, findings, provenance
from voirdire.presenting.methods import methods_paragraph
from voirdire.presenting.report_tables import listings
from voirdire.presenting.topics import topics

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("voirdire"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(result: Json, plan: Json | None = None) -> str:
    from voirdire.presenting.drawing import svg

    question = findings.main_question(result)
    page = TEMPLATES.get_template("report.html").render(
        simulated=result.get("simulated", False),
        result=result,
        question=question,
        judge=findings.judge_on_trial(question),
        tables=listings(result),
        topics=topics(question),
        methods=methods_paragraph(result, version("voirdire")),
        origin=provenance.audited(result),
        plan=plan,
        advice=advice,
        charts=charts,
        captions=captions,
        svg=svg,
        say=findings,
    )
    return sanitize_multiline(page)
