"""The page for when no study was named: the demo, or a table of the user's."""

import tempfile
from pathlib import Path

import streamlit as st

import voirdire
from voirdire.dashboard import address, upload
from voirdire.dashboard.sources import Source, Watched

DEMO, TABLE = "demo", "table"


@st.cache_resource(show_spinner="Simulating a study…", on_release=lambda built: built[0].cleanup())
def _demo() -> tuple[tempfile.TemporaryDirectory[str], Watched]:
    scratch = tempfile.TemporaryDirectory(prefix="voirdire-")
    voirdire.demo(folder := Path(scratch.name, "voirdire-demo"))
    return scratch, Watched(folder)


def chosen() -> Watched | Source | None:
    """What the user opened, if anything. Clearing the box in the sidebar closes it."""
    opened: Source | None = st.session_state.get("uploaded")
    options = [DEMO, TABLE] if opened else [DEMO]
    choice = st.sidebar.selectbox(
        "Data",
        options,
        index=None,
        placeholder="Nothing open",
        key="data",
        bind="query-params",
        on_change=address.reset_choices,
    )
    if choice == TABLE:
        st.sidebar.button("Change its columns", on_click=_close_table, width="stretch")
    return _demo()[1] if choice == DEMO else opened if choice == TABLE else None


def _open(kind: str | None) -> None:
    address.reset_choices()
    st.session_state["data"] = kind


def _close_table() -> None:
    """Return to the form, and discard the audit that its next submission supersedes."""
    st.session_state.pop("uploaded", None)
    _open(None)


def _open_table(source: Source) -> None:
    st.session_state["uploaded"] = source
    _open(TABLE)


def draw() -> None:
    st.title("Put an LLM judge on trial", anchor=False)
    st.markdown(
        "See whether a benchmark's judge agrees with people, where it goes wrong, and what the scores should be."
    )
    st.header("Try the demo", anchor=False)
    st.markdown("A simulated study of six models, with a judge that has planted faults.")
    st.button("Open the demo", type="primary", on_click=_open, args=[DEMO])
    st.header("Audit your own table", anchor=False)
    st.markdown(
        "Give a row per response, with the judge's label and, where there are any, the humans'. The file stays on "
        "this machine. For a study, run `voirdire dashboard STUDY`."
    )
    upload.draw(_open_table)
