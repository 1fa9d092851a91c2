"""The result of an audit, and the forms that it can take."""

import html
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Unpack

from voirdire.auditing.docket import Docket
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.files import write_text
from voirdire.data.types import Json, PathName

if TYPE_CHECKING:
    import pandas as pd

    from voirdire.auditing.selection import Selection
    from voirdire.presenting.report_tables import Listing
    from voirdire.steps.planning import Aims


class Report:
    """An audit of one table or of a study."""

    def __init__(self, result: Json, docket: Docket | None = None) -> None:
        self._result, self._docket = result, docket

    def __reduce__(self) -> tuple[type[Report], tuple[Json]]:
        # A pickled report holds no response text, as its other forms hold none.
        return Report, (self._result,)

    @property
    def verdict(self) -> str:
        """`pass`, `fail` or `inconclusive`, for the judge on trial."""
        return str(self._result["verdict"])

    @property
    def provisional(self) -> bool:
        """Whether the evidence falls short of the claim. `provisional_reasons` says how."""
        return bool(self._result["provisional"])

    @property
    def provisional_reasons(self) -> list[str]:
        """One sentence per gap in the evidence, with the command that closes it."""
        return list(self._result["provisional_reasons"])

    @property
    def failed_questions(self) -> list[str]:
        """The questions of a study whose verdict is `fail`."""
        audits = self._result.get("questions", {})
        return [name for name, audit in audits.items() if audit["verdict"] == "fail"]

    @property
    def passed(self) -> bool:
        """What `--check` tests: a final pass, with no `fail` on any other question."""
        return self.verdict == "pass" and not self.provisional and not self.failed_questions

    @property
    def columns(self) -> list[str]:
        """What the responses can be sliced by: `model`, `condition` and each other imported column."""
        return list(self.docket.columns)

    def status(self) -> Json | None:
        """`Study.status` as it was at the audit. None for a table."""
        return self.docket.records.status()

    def values(self, column: str) -> list[str]:
        """The distinct values of one of `columns`."""
        return list(self.docket.groups(column).names)

    def select(
        self, *, question: str | None = None, judge: str | None = None, where: Mapping[str, object] | None = None
    ) -> Selection:
        """A closer look, at any judge and any slice of the responses.

        Args:
            question: one of a study's questions. By default the primary one.
            judge: by default the one on trial.
            where: for some of `columns`, the value or the list of values to keep.
        """
        from voirdire.auditing.selection import Selection

        return Selection(self.docket, question, judge, where or {})

    def plan(self, **aims: Unpack[Aims]) -> Json:
        """How many more labels, and hours, would reach a goal, as `Study.plan` does."""
        from voirdire.steps.planning import plan_for

        return plan_for(self.docket, **aims)

    @property
    def docket(self) -> Docket:
        """What the audit rests on. It is no part of the public interface."""
        if self._docket is None:
            raise InputError("This report is a copy that holds only its figures. Audit again to look behind them.")
        return self._docket

    def to_dict(self) -> Json:
        """What `--json` prints."""
        copied: Json = json.loads(json.dumps(self._result, allow_nan=False))
        return copied

    def to_text(self, *, full: bool = False, width: int = 80) -> str:
        """The terminal's summary; with `full`, its tables too."""
        from voirdire.presenting.terminal import audit_view, plain_text

        return plain_text(audit_view(self._result, full), width)

    def to_html(self) -> str:
        """One self-contained page, with no response text."""
        from voirdire.presenting.page import render
        from voirdire.steps.planning import plan_if_open

        inconclusive = self._docket if self.verdict == "inconclusive" else None
        return render(self._result, plan_if_open(inconclusive) if inconclusive else None)

    def save_html(self, path: PathName) -> None:
        write_text(path, self.to_html())

    def tables(self, question: str | None = None) -> dict[str, pd.DataFrame]:
        """By name, every table of the audit, unrounded, with each estimate's limits in two further columns."""
        return {name: listing.to_frame() for name, listing in self._listings((), question).items()}

    def to_latex(self, *names: str, question: str | None = None) -> str:
        """These of `tables`, or all of them, as LaTeX floats."""
        from voirdire.presenting.typesetting import latex

        return latex(self._listings(names, question), self._standing(question))

    def to_markdown(self, *names: str, question: str | None = None) -> str:
        """These of `tables`, or all of them, as Markdown."""
        from voirdire.presenting.typesetting import markdown

        return markdown(self._listings(names, question), self._standing(question))

    def _about(self, question: str | None) -> Json:
        """The result, as if this question were the primary one."""
        known = self._result.get("questions", {})
        if question is not None and question not in known:
            raise InputError(f"There is no question {quoted(question)}. {choices(question, known)}")
        return self._result if question is None else {**self._result, "primary": question}

    def _listings(self, names: Sequence[str], question: str | None) -> dict[str, Listing]:
        from voirdire.presenting.topics import every_listing

        known = every_listing(self._about(question))
        for name in names:
            if name not in known:
                raise InputError(f"This audit has no table {quoted(name)}. {choices(name, known)}")
        return {name: known[name] for name in names or known}

    def _standing(self, question: str | None) -> str:
        from voirdire.presenting.findings import standing

        return standing(self._about(question))

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<Report: {self.verdict}{', provisional' if self.provisional else ''}>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        page = html.escape(self.to_html())
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:46rem;border:0"></iframe>'
