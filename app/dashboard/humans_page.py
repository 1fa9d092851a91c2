"""Do the humans agree? Their progress, their agreement, and the disputes."""

import streamlit as st

from voirdire.dashboard import agreement, parts
from voirdire.dashboard.scope import Scope, needs_labels
from voirdire.data.types import Json
from voirdire.presenting import charts, findings, report_tables
from voirdire.presenting.report_tables import Count, Listing, Rows
from voirdire.presenting.topics import alt_test, strictness
from voirdire.progress import command
from voirdire.validation.of_humans.humans import WEAK_ALPHA


def draw(scope: Scope) -> None:
    question = scope.question
    humans, design = question["humans"], question["design"]
    canvas = scope.describe(design, judge=False)
    parts.notice(findings.weak_reference(question))
    parts.notice(findings.describe_overlap(question))
    if rule := findings.reference_rule(question):
        parts.say(rule)

    st.header("Progress", anchor=False)
    _progress(scope, canvas)
    if not design["labelled"]:
        return

    st.header("All annotators together", anchor=False)
    if not humans["alpha_items"]:
        parts.say("No response has labels from two annotators, so their agreement is unknown.")
        return
    rows = [
        ("Krippendorff's alpha", humans["alpha"], humans["alpha_items"]),
        ("Fleiss' kappa", humans["fleiss_kappa"], humans["fleiss_items"]),
        *((title, humans[name], humans["alpha_items"]) for name, title in findings.gwet_titles(question).items()),
    ]
    caption = f"An alpha left of the upright line, at {WEAK_ALPHA}, would make the labels a weak reference. "
    caption += "Where one level is nearly everything, Gwet's figures are high even if the rare levels are disputed. "
    spec = charts.compared(rows, "Agreement beyond chance", WEAK_ALPHA)
    canvas.chart("Agreement among the annotators", spec, caption + "95% intervals, from n labelled responses.")
    canvas.table("annotators", report_tables.humans(question))

    st.header("Each against the rest", anchor=False)
    reading = "Weighted by the design, as the judge's kappa is: the ceiling to set beside it."
    others = report_tables.against_others(question)
    agreement.kappas(canvas, question, "Each annotator against the others", "Annotator", others, reading)

    canvas.topic(strictness.topic(question))

    st.header("Each pair", anchor=False)
    reading = "On the sample as it is. Someone who is in all the low pairs reads the rubric differently."
    pairs = report_tables.annotator_pairs(question)
    if left_out := findings.pairs_left_out(question):
        parts.say(left_out)
    agreement.kappas(canvas, question, "Each pair of annotators", "Annotators", pairs, reading, note=left_out or "")

    canvas.topic(alt_test.topic(question))

    st.header("Disputes", anchor=False)
    finding = "There is no majority, and no adjudicated label, on {}."
    if scope.source.is_agreement_only:
        parts.say(finding.format(findings.count(humans["disputed"], "response")))
    else:
        agreement.first_cases(canvas, scope, "disputed", finding, list(humans["annotators"]))
    # Labels that are still out, a tie-break or an adjudicator's, may settle them.
    if humans["disputed"] and not design["awaited"] and (study := scope.source.status):
        parts.say("To have somebody settle them:")
        further = [] if scope.status else ["--question", scope.question_name]
        parts.command(command("adjudicate", study["study"], "--adjudicator", "NAME", *further))


def _progress(scope: Scope, canvas: parts.Canvas) -> None:
    question, status = scope.question, scope.status
    design = question["design"]
    if design["sampled"]:
        done = design["sampled"] - design["unlabelled"]
        st.progress(
            done / design["sampled"], f"{done:,} of {design['sampled']:,} sampled responses labelled or skipped"
        )
    else:
        parts.say("No response has been sampled or labelled for this question yet.")
    listing = _workloads(status["annotators"]) if status else _labels(question["humans"]["annotators"])
    if listing.rows:
        canvas.table("progress", listing)
    if needs_labels(question):
        scope.ask_for_labels()


def _workloads(annotators: Json) -> Listing:
    counts = ("assigned", "labelled", "skipped", "awaited")
    rows: Rows = [
        [
            name.removesuffix(" (adjudicator)") + " (adjudicator)" * (entry["role"] == "final"),
            *(Count(entry[key]) for key in counts),
            "not known" if entry.get("median_seconds") is None else Count(round(entry["median_seconds"], 1)),
        ]
        for name, entry in annotators.items()
    ]
    return Listing("Each annotator", ["Annotator", *map(str.capitalize, counts), "Seconds per item (median)"], rows)


def _labels(annotators: Json) -> Listing:
    rows: Rows = [[name, Count(entry["labelled"]), Count(entry["skipped"])] for name, entry in annotators.items()]
    return Listing("Each annotator", ["Annotator", "Labelled", "Skipped"], rows)
