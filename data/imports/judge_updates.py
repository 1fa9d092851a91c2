"""Applies `--replace` and `--independent` to the judges of one import."""

from voirdire.data.cells import folded
from voirdire.data.errors import InputError
from voirdire.data.rubric import Rubric
from voirdire.data.store import Database, labels, provenance, retirement
from voirdire.data.store.labels import Rater
from voirdire.data.types import Ints


class JudgeUpdates:
    """Call `open_judge` before storing a judge's columns, and `finish` after the last file.

    Args:
        database: the study.
        rubric: its rubric.
        replace: whether an imported judge replaces the stored one of its name, or adds to it.
        independent: whether the user declares that the imported judges were not tuned on the
            human labels.
    """

    def __init__(
        self,
        database: Database,
        rubric: Rubric,
        *,
        replace: bool,
        independent: bool,
    ) -> None:
        self._database, self._rubric = database, rubric
        self._replace, self._independent = replace, independent
        self._stored = {folded(each.name): each for each in labels.raters(database, "judge")}
        self._exposed_rows: dict[str, list[Ints]] = {}

    def open_judge(self, name: str) -> None:
        """Notes that the import has labels of the judge `name`, and retires what they replace."""
        key = folded(name)
        if key not in self._exposed_rows:
            self._exposed_rows[key] = []
            if self._replace and key in self._stored:
                retirement.replace_judge(self._database, self._rubric, self._stored[key])

    def mark_exposed(self, name: str, rows: Ints) -> None:
        """Notes the `rows` of an export whose human labels preceded the judge `name`."""
        self._exposed_rows[folded(name)].append(rows)

    def finish(self) -> dict[str, int]:
        """Stores the judges' provenance.

        Returns:
            For each judge that was replaced, the number of its labels that have no successor.
        """
        if not self._exposed_rows and (self._replace or self._independent):
            option = "--replace" if self._replace else "--independent"
            raise InputError(f"{option} applies to a judge, and none is imported. Add --judge COL.")
        dropped_counts = {}
        for judge in labels.raters(self._database, "judge"):
            if folded(judge.name) not in self._exposed_rows:
                continue
            predecessor = self._stored.get(folded(judge.name))
            if judge != predecessor:
                restored = retirement.restore_identical_judge(self._database, self._rubric, judge)
                judge = restored or judge
            if predecessor and judge != predecessor:
                dropped_counts[judge.name] = retirement.count_dropped_labels(
                    self._database, self._rubric, predecessor, judge
                )
            self._store_provenance(judge)
        return dropped_counts

    def _store_provenance(self, judge: Rater) -> None:
        for rows in self._exposed_rows[folded(judge.name)]:
            provenance.inherit_exposures(self._database, judge, rows)
        if self._independent:
            provenance.declare_independent(self._database, judge)
