"""Streamlit drops what it doesn't know from an address, and a stale link would show other numbers unremarked."""

from collections.abc import Iterable

import streamlit as st

from voirdire.data.cells import printable
from voirdire.data.errors import quoted
from voirdire.data.reading import as_list
from voirdire.presenting.findings import joined

SIDEBAR_KEYS = ("question", "judge", "model", "condition", "column", "value")
CHOICES = (*SIDEBAR_KEYS, "by", "figure", "show", "human", "judged", "direction")
PAGINATION_KEYS = ("page", "flips_page", "page_query")
# Streamlit restores these when their widgets return, which would narrow what a later link opens.
PAGE_LOCAL_KEYS = ("search", "show", "human", "judged", "direction", *PAGINATION_KEYS)


def reset_on_page_change(page_name: str) -> None:
    """Clear the choices that belong to the previous page, if that was not `page_name`."""
    if st.session_state.setdefault("page_name", page_name) != page_name:
        st.session_state["page_name"] = page_name
        _clear_keys(PAGE_LOCAL_KEYS)


def reset_choices() -> None:
    """Clear every choice, so that a different dataset opens on its own judge, unfiltered."""
    _clear_keys((*CHOICES, *PAGE_LOCAL_KEYS))


def _clear_keys(keys: Iterable[str]) -> None:
    for key in keys:
        st.session_state.pop(key, None)


def first_asked() -> dict[str, list[str]]:
    """The choices in the address that the visit began with. After the first page, none."""
    if st.session_state.get("arrived"):
        return {}
    return {key: st.query_params.get_all(key) for key in CHOICES}


def left_out(asked: dict[str, list[str]]) -> str | None:
    """Which of them the page's boxes, now drawn, did not take."""
    st.session_state["arrived"] = True
    lost: list[str] = []
    for key, values in asked.items():
        taken = st.session_state.get(key)
        taken = [printable(option) for option in as_list(taken or ())]
        lost += [f"{key} {quoted(value)}" for value in values if value and value not in taken]
    return f"The address asks for what is not here, so this page ignores it: {joined(lost)}." if lost else None
