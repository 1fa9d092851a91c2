"""The frame of every page: the navigation, the sidebar, and what to show where there is no audit."""

import weakref
from collections.abc import Callable

import streamlit as st

from voirdire.dashboard import (
    address,
    cases_page,
    defences_page,
    downloads,
    errors_page,
    humans_page,
    judges_page,
    links,
    parts,
    rates_page,
    start,
    trust_page,
)
from voirdire.dashboard.scope import Scope, choose
from voirdire.dashboard.sources import Source, Watched
from voirdire.data.errors import InputError
from voirdire.presenting.findings import count, with_span
from voirdire.presenting.page import TEMPLATES

VIEWS: dict[str, Callable[[Scope], None]] = {
    "trust": trust_page.draw,
    "errors": errors_page.draw,
    "rates": rates_page.draw,
    "defences": defences_page.draw,
    "judges": judges_page.draw,
    "humans": humans_page.draw,
    "cases": cases_page.draw,
}
UNFILTERED = ("trust", "humans")
WATCH_SECONDS = 2
ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32" fill="#1280C4">'
    '<rect x="1" y="14" width="30" height="4" rx="2"/><circle cx="18" cy="16" r="8"/></svg>'
)


def draw(study: Watched | None) -> None:
    st.set_page_config(page_icon=ICON, layout="wide", initial_sidebar_state=290)
    st.html(f"<style>{TEMPLATES.get_template('dashboard.css').render()}</style>")
    opened = study or start.chosen()
    pages = [links.page(name) for name in links.PAGES]
    current = st.navigation(pages, position="sidebar" if opened else "hidden")
    name = current.url_path or next(iter(links.PAGES))
    _load_scripts(name if opened else "start")
    if opened is None:
        start.draw()
    else:
        _draw_audit(name, opened)
    downloads.remove_stale_files()


def _load_scripts(view_name: str) -> None:
    """Install the click handlers, and scroll to the top whenever `view_name` changes."""
    handlers = TEMPLATES.get_template("dashboard.js").render()
    # Streamlit runs a script again only when its text changes, so other reruns keep the position.
    scroll = f"/* {view_name} */ document.querySelector('.stMain').scrollTo(0, 0);"
    with st.container(key="scripts"):
        st.html(f"<script>{handlers}{scroll}</script>", unsafe_allow_javascript=True)


def _draw_audit(name: str, opened: Watched | Source) -> None:
    address.reset_on_page_change(name)
    st.title(links.PAGES[name], anchor=False)
    source = opened
    if isinstance(opened, Watched):
        with st.spinner("Auditing…"):
            source = opened.current()
    assert isinstance(source, Source)
    draw_page(name, source)
    with st.sidebar:
        parts.aside(f"{'Study' if isinstance(opened, Watched) else 'Table'}: {source.name}")
        if isinstance(opened, Watched):
            _watch(opened, weakref.ref(source))


def draw_page(name: str, source: Source) -> None:
    if source.report is None:
        parts.notice(source.problem or "This study has no judge's labels yet, so there is nothing to audit.")
        if source.status and source.status["responses"]:
            parts.offer_judge(source.status, source.status["primary"])
        elif source.status:
            parts.next_command(source.status["next"])
        return
    asked = address.first_asked()
    warning = st.empty()
    with st.sidebar:
        scope = choose(source, source.report, filtered=name not in UNFILTERED)
    _draw_view(name, scope)
    with warning:
        parts.notice(address.left_out(asked))


def _draw_view(name: str, scope: Scope) -> None:
    # A container of the page's own, so that nothing of the last page is taken for part of this one.
    with st.container(key=f"page-{name}"):
        try:
            _get_view(name, scope)(scope)
        except InputError as error:
            parts.notice(str(error))


def _get_view(name: str, scope: Scope) -> Callable[[Scope], None]:
    has_cases = not scope.source.is_agreement_only
    if scope.judge is not None or name == "humans" or (name == "cases" and has_cases):
        return VIEWS[name]
    return _draw_missing_judge


def _draw_missing_judge(scope: Scope) -> None:
    scope.describe()
    if scope.source.is_agreement_only and scope.source.status is None:
        parts.notice("No judge was named, so there is no verdict.")
    else:
        parts.notice(f"No judge has answered {scope.question_name} yet.")
    scope.ask_for_judge()
    humans = scope.question["humans"]
    if humans["alpha_items"]:
        alpha, items = with_span(humans["alpha"]), count(humans["alpha_items"], "response")
        summary = f"The annotators' Krippendorff's alpha is {alpha}, on {items}."
        links.step(summary, "humans", "See their agreement")


@st.fragment(run_every=WATCH_SECONDS)
def _watch(study: Watched, shown: weakref.ref[Source]) -> None:
    """Streamlit keeps the arguments for as long as the tab is open, and an audit can be large."""
    if study.current() is not shown():
        st.rerun()
