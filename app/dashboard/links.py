"""The pages' names and addresses, and the ways from one to another."""

import streamlit as st

from voirdire.dashboard import parts

PAGES = {
    "trust": "Can I trust this judge?",
    "errors": "Where is it wrong?",
    "rates": "What should the benchmark have said?",
    "defences": "Do the defences work?",
    "judges": "Do the judges agree?",
    "humans": "Do the humans agree?",
    "cases": "The cases",
}
# The kinds of case, as the page and its URL have them.
KINDS = {
    "errors": "The judge's errors",
    "labelled": "Labelled by humans",
    "split": "The judges split",
    "disputed": "The humans dispute",
}


def page(name: str) -> st.Page:
    """Only an address: the layout draws the page, after the sidebar that it depends on."""
    return st.Page(lambda: None, title=PAGES[name], url_path=name, default=name == next(iter(PAGES)))


def step(words: str, name: str, label: str, **query: str) -> None:
    """A sentence, and beside it the page that follows it up."""
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        parts.say(words)
        st.page_link(
            page(name), label=label, icon=":material/arrow_forward:", icon_position="right", query_params=query
        )
