"""The cases: single responses with every label, worst errors first. Text is sent only when it is asked for."""

from typing import Any

import streamlit as st

from voirdire.dashboard import links, parts
from voirdire.dashboard.scope import Scope
from voirdire.data.cells import printable
from voirdire.data.scale import UNPARSED_MARK
from voirdire.presenting.findings import count, level_title

# A download is held in the server's memory. `voirdire export` has no limit.
PER_DOWNLOAD = 25_000


def draw(scope: Scope) -> None:
    canvas = scope.describe()
    search = _draw_search(scope)
    cases = scope.selection.cases(**search)
    if not cases:
        parts.notice("No response matches. Clear the search or a filter.")
        return
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        order = "the judges' widest splits" if st.session_state["show"] == links.KINDS["split"] else "worst errors"
        st.markdown(f"**{count(len(cases), 'response')}**, {order} first", width="stretch")
        all_text = st.toggle("Show all text", help="Prompts, responses and notes can be harmful or upsetting.")
        label = "CSV with text" if all_text else "CSV without text"
        label += f", first {PER_DOWNLOAD:,}" * (len(cases) > PER_DOWNLOAD)
        canvas.csv("cases", lambda: cases[:PER_DOWNLOAD].to_frame(text=all_text), label)

    titles = {
        name: {level: level_title(question, level) for level in question["scale"]["levels"]}
        for name, question in scope.questions.items()
    }
    query = (scope.question_name, scope.judge, scope.where, search)
    with parts.paginate(len(cases), query, key="page") as indices:
        shown = cases[indices.start : indices.stop]
        for at, case in enumerate(shown.to_list(text=all_text)):
            with st.container(border=True):
                parts.show("case", case, scope.question_name, scope.judge, titles)
                if all_text:
                    parts.show("case_text", case)
                elif st.toggle("Show the text", key=f"text-{case['id'].encode(errors='replace').hex()}-{indices[at]}"):
                    parts.show("case_text", shown[at : at + 1].to_list(text=True)[0])


def _draw_search(scope: Scope) -> dict[str, Any]:
    """Draw the search controls, and return the arguments of `Selection.cases`."""
    question = scope.question
    levels = {printable(level_title(question, level)): level for level in question["scale"]["levels"]}
    answers = {**levels, UNPARSED_MARK: UNPARSED_MARK}
    kinds = {label: kind for kind, label in links.KINDS.items()}
    boxes = st.container(key="search-boxes").columns(4)
    words = boxes[0].text_input("Search", placeholder="Id, prompt or response", key="search", bind="query-params")
    show, human, judged = (
        options.get(box.selectbox(label, list(options), None, placeholder=every, key=key, bind="query-params") or "")
        for box, label, options, every, key in (
            (boxes[1], "Show", kinds, "All responses", "show"),
            (boxes[2], "The humans said", levels, "Anything", "human"),
            (boxes[3], "The judge said", answers, "Anything", "judged"),
        )
    )
    return {"only": show, "human": human, "judged": judged, "search": words.strip()}
