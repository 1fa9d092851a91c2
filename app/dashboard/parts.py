"""What the pages are built from. Streamlit reads most strings as Markdown, so users' text goes only through these."""

import io
import math
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import streamlit as st

from voirdire import progress
from voirdire.dashboard import downloads
from voirdire.dashboard.sources import Source
from voirdire.data.cells import printable, sanitize_multiline
from voirdire.data.types import Json
from voirdire.data.writers import write_delimited
from voirdire.presenting import charts
from voirdire.presenting.drawing import sanitize_spec, svg
from voirdire.presenting.page import TEMPLATES
from voirdire.presenting.report_tables import Listing
from voirdire.presenting.topic import Topic
from voirdire.presenting.typesetting import latex, markdown

ROWS_SHOWN = 40
CARDS_PER_PAGE = 10
# The pixels that the sidebar and the margins take.
BESIDE_CHARTS = 370


def show(macro: str, *values: object) -> None:
    """Draws one of the template's macros, which escape every value."""
    markup = getattr(TEMPLATES.get_template("dashboard.html").module, macro)(*values)
    st.html(sanitize_multiline(str(markup)))


def say(words: str) -> None:
    show("paragraph", words)


def aside(words: str) -> None:
    show("paragraph", words, "quiet")


def notice(words: str | None) -> None:
    if words:
        show("paragraph", words, "notice")


def command(line: str) -> None:
    st.code(printable(line), language=None, wrap_lines=True)


def next_command(line: str) -> None:
    """For a study that is not far enough along."""
    say("Run this next, and the page will follow:")
    command(line)


def offer_judge(study: Json, question: str, *more: str) -> None:
    """The two ways to a judge's labels. `study` is a status, and `more` is for `voirdire judge`."""
    asked = [] if question == study["primary"] else ["--question", question]
    say("Run a model as a judge, and the page will follow:")
    command(progress.command("judge", study["study"], "--model", "NAME", *asked, *more))
    say("Or load a judge's labels from a file:")
    command(progress.command("import", study["study"], "FILE", "--judge", f"{question}:COL" if asked else "COL"))


@contextmanager
def paginate(item_count: int, query: object, key: str) -> Iterator[range]:
    """Yield the indices of the current page's items, inside a container above the page selector.

    Args:
        item_count: the number of items on all pages.
        query: the choices that select the items. A change in them returns to page 1.
        key: the URL parameter of the page number. Streamlit carries a parameter over to any other
            page that has a widget of the same key, so each list needs its own.
    """
    if st.session_state.setdefault("page_query", query) != query:
        st.session_state.update({"page_query": query, key: 1})
    page_count = math.ceil(item_count / CARDS_PER_PAGE)
    with st.container(key="paginated"):
        cards = st.container()
        page = st.pagination(page_count, key=key, bind="query-params") if page_count > 1 else 1
    with cards:
        yield range((page - 1) * CARDS_PER_PAGE, page * CARDS_PER_PAGE)


def describe_truncation(shown_count: int, total_count: int, noun: str = "rows") -> str:
    """Return a sentence for the caption of a table or chart, or "" if it omits nothing."""
    if shown_count >= total_count:
        return ""
    return f"Shortened: these are the first {shown_count:,} of {total_count:,} {noun}."


@dataclass(frozen=True)
class Canvas:
    """Draws a page's charts and tables, with their downloads. Titles are our own words."""

    subject: str
    """The judge, question and filters, for a figure that leaves the page."""
    simulated: bool
    source: Source

    def chart(self, title: str, spec: Json, caption: str, data: Listing | None = None, **options: Any) -> Any:
        """With `data`, a table that is offered and not shown. Returns what Streamlit's chart does."""
        with st.container(gap="xsmall"):
            options |= {"theme": None, "key": _slug(title), "alt": printable(caption)}
            fitted_spec = sanitize_spec(_fitted(spec))
            options["width"] = "stretch" if _stretches(spec) else "content"
            drawn = st.vega_lite_chart(fitted_spec, **options)
            aside(caption)
            with st.container(horizontal=True, horizontal_alignment="right"):
                self.download("Figure as SVG", title, "svg", lambda: self._svg(title, spec, caption))
                if data:
                    self.csv(title, data.to_frame)
        return drawn

    def table(
        self,
        name: str,
        listing: Listing,
        whole: Callable[[], pd.DataFrame] | None = None,
        *,
        note: str = "",
    ) -> None:
        """Draw `listing` with its downloads.

        Args:
            name: the stem of the downloads' file names.
            whole: returns the frame for the CSV file, if that has more than `listing`.
            note: text for the LaTeX and Markdown captions, such as which rows `listing` omits.
        """
        caption = f"{self.subject}. {note}".strip()
        with st.container(gap="xsmall"):
            show("table", replace(listing, rows=listing.rows[:ROWS_SHOWN]))
            if len(listing.rows) > ROWS_SHOWN:
                aside(f"These are the first {ROWS_SHOWN} of {len(listing.rows):,} rows. The CSV file has them all.")
            with st.container(horizontal=True, horizontal_alignment="right"):
                self.csv(name, whole or listing.to_frame)
                self.download("LaTeX", name, "tex", lambda: latex({name: listing}, caption))
                self.download("Markdown", name, "md", lambda: markdown({name: listing}, caption))

    def topic(self, topic: Topic | None) -> None:
        if topic is None:
            return
        st.header(topic.title, anchor=False)
        for alarm in topic.alarms:
            notice(alarm)
        if topic.remarks:
            say(" ".join(topic.remarks))
        for chart in topic.charts:
            self.chart(chart.title, chart.spec, chart.caption)
        for name, listing in topic.tables.items():
            if len(topic.tables) > 1:  # the heading can't name them all
                aside(listing.title)
            self.table(name, listing)

    def csv(self, name: str, frame: Callable[[], pd.DataFrame], label: str = "Table as CSV") -> None:
        def content() -> bytes:
            write_delimited(frame(), buffer := io.BytesIO())
            return buffer.getvalue()

        self.download(label, name, "csv", content)

    def download(
        self,
        label: str,
        name: str,
        suffix: str,
        factory: downloads.FileFactory,
        *,
        outlined: bool = False,
    ) -> None:
        """Draw a button that calls `factory` on each click, and saves it as `name.suffix`."""
        file_name = f"{'simulated-' * self.simulated}{_slug(name)}.{suffix}"
        url = downloads.register_file(file_name, self.source.offer(factory))
        with st.container(key=f"{suffix}-{_slug(name)}", width="content"):
            show("download", label, url, file_name, outlined)

    def _svg(self, title: str, spec: Json, caption: str) -> str:
        lines = [*textwrap.wrap(self.subject, 110), *textwrap.wrap(caption, 110)]
        heading = {"text": title, "subtitle": lines, "anchor": "start", "offset": 14, "subtitlePadding": 6}
        return svg({**spec, "title": heading, "background": "white", "padding": 12})


def _slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower().replace("'", ""))


def _stretches(spec: Json) -> bool:
    """Panels keep their size, as does a matrix of many levels, which scrolls."""
    return "facet" not in spec and len(spec["encoding"].get("x", {}).get("scale", {}).get("domain", ())) <= 7


def _fitted(spec: Json) -> Json:
    """The report's chart, for a window of any width."""
    spec = {
        **spec,
        "padding": {"top": 4, "bottom": 4},
        "autosize": {"type": "fit-x" if _stretches(spec) else "pad", "contains": "padding"},
    }
    if "facet" in spec:
        # Vega-Lite hands this on to Vega, which takes an expression.
        room = f"({charts.NARROW} ? 0 : windowSize()[0] - {BESIDE_CHARTS})"
        spec["columns"] = {"signal": f"clamp(floor({room} / {spec['spec']['width'] + 55}), 1, {spec['columns']})"}
    return spec
