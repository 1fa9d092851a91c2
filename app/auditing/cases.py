"""Single responses with all their labels, worst errors first. No text is read until it is asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voirdire.auditing.docket import Docket
from voirdire.data.design import WEIGHT_COLUMN
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.scale import MISSING, SKIP_MARK, SKIPPED, UNPARSED, UNPARSED_MARK, Scale
from voirdire.data.store.labels import Rater
from voirdire.data.store.responses import TEXT
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.agreement import judges_apart
from voirdire.validation.of_humans.reference import disputed
from voirdire.validation.of_judges.mistakes import mistakes
from voirdire.validation.sample.strata import judge_columns


@dataclass(frozen=True, repr=False)
class Cases:
    """A sequence of responses. Slice it before asking for text: `cases[:20].to_list(text=True)`."""

    _docket: Docket
    _question: str
    _error: Floats
    _rows: Ints

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, part: slice) -> Cases:
        if not isinstance(part, slice):
            raise TypeError("Cases can only be sliced. For the first one, write cases[:1].to_list()[0].")
        return replace(self, _rows=self._rows[part])

    def __repr__(self) -> str:
        return f"<Cases: {len(self):,} responses>"

    def to_list(self, *, text: bool = False) -> list[Json]:
        """A dict per response. With `text` it has the prompt, the response, the notes and the other columns too."""
        facts, hearing = self._facts(), self._docket.hearings[self._question]
        listed: list[Json] = [
            {**{name: values[at] for name, values in facts.items()}, "raters": {}} for at in range(len(self))
        ]
        for case, levels in zip(listed, self._references(hearing.ratings.scale), strict=True):
            case["human_reference"] = levels
        for rater, question, labels, notes, chances in self._answers(text):
            for case, row, label in zip(listed, self._rows.tolist(), labels, strict=True):
                answer: Json = {"label": label} if label else {}
                answer |= {"note": notes[row]} if notes.get(row) else {}
                answer |= {"probabilities": chances.loc[row].to_dict()} if row in chances.index else {}
                if answer:
                    entry = case["raters"].setdefault(rater.name, {"role": rater.role, "answers": {}})
                    entry["answers"][question] = answer
        if text:
            for case, columns in zip(listed, self._texts().to_dict("records"), strict=True):
                case |= {**{name: columns.pop(name) for name in TEXT}, "columns": columns}
        return listed

    def to_frame(self, *, text: bool = False) -> pd.DataFrame:
        """The same as a table, with the columns NAME:QUESTION, NAME:QUESTION:LEVEL and NAME:QUESTION:note."""
        references = self._references(self._docket.hearings[self._question].ratings.scale)
        columns: Json = {**self._facts(), "human_reference": [" or ".join(levels) or None for levels in references]}
        for rater, question, labels, notes, chances in self._answers(text):
            name = f"{rater.name}:{question}"
            columns[name] = labels
            columns |= {f"{name}:{level}": values for level, values in chances.items()}
            if notes := {row: notes[row] for row in self._rows.tolist() if notes.get(row)}:
                columns[f"{name}:note"] = pd.Series(notes)
        if text:
            columns |= {str(name): values for name, values in self._texts().items() if name not in columns}
        return pd.DataFrame(columns, index=self._rows).reset_index(drop=True)

    def _facts(self) -> dict[str, list[object]]:
        hearing, rows = self._docket.hearings[self._question], self._rows
        labelled = hearing.reference.answer != MISSING
        weights = np.full(len(labelled), np.nan)
        weights[labelled] = hearing.trial.weighting.label_weights(labelled)
        arms = self._docket.arms.items()
        return {
            "id": [str(name) for name in self._docket.responses.ids[rows].tolist()],
            **{name: np.array(groups.names, dtype=object)[groups.codes[rows]].tolist() for name, groups in arms},
            "judge_error": np.where(np.isnan(self._error[rows]), np.array(None), self._error[rows]).tolist(),
            WEIGHT_COLUMN: np.where(labelled[rows], weights[rows], np.array(None)).tolist(),
        }

    def _references(self, scale: Scale) -> list[list[str]]:
        reference = self._docket.hearings[self._question].reference
        levels = [[scale.levels[at] for at in np.flatnonzero(shares)] for shares in reference.shares]
        return [list(levels[answer]) if answer >= 0 else [] for answer in reference.answer[self._rows].tolist()]

    def _answers(self, text: bool) -> Iterator[tuple[Rater, str, list[str | None], dict[int, str], pd.DataFrame]]:
        """For each rater and each question that they answered: the labels, and by row the notes and probabilities."""
        records, rows = self._docket.records, self._rows
        for rater, answers in records.answers.items():
            for question, given in answers.items():
                if (given != MISSING).any():
                    words = dict(enumerate(self._docket.hearings[question].ratings.scale.levels))
                    words |= {UNPARSED: UNPARSED_MARK, SKIPPED: SKIP_MARK}
                    notes = records.remarks(rater, question, rows) if text else {}
                    chances = self._probabilities(rater, question)
                    yield rater, question, [words.get(label) for label in given[rows].tolist()], notes, chances

    def _probabilities(self, rater: Rater, question: str) -> pd.DataFrame:
        """A column per level, for those of the rows that have them."""
        ratings = self._docket.hearings[question].ratings
        judged = rater.role == "judge" and rater.name in ratings.judges and len(self)
        shares = ratings.probabilities(rater.name, self._rows) if judged else None
        return pd.DataFrame() if shares is None else pd.DataFrame(shares, self._rows, ratings.scale.levels).dropna()

    def _texts(self) -> pd.DataFrame:
        others = [name for name in self._docket.columns if name not in self._docket.arms]
        return self._docket.records.read([*TEXT, *others], self._rows)


def find_cases(
    docket: Docket, question: str, judge: str | None, chosen: Bools, only: str | None, human: object, judged: object
) -> Cases:
    hearing = docket.hearings[question]
    ratings, reference, scale = hearing.ratings, hearing.reference, hearing.ratings.scale
    labelled, nothing = reference.answer >= 0, np.zeros(len(chosen), dtype=np.intp)
    labels = nothing + MISSING if judge is None else ratings.judges[judge]
    error, missed = mistakes(labels, reference, scale)
    scored = np.zeros(len(chosen), dtype=bool) if judge is None else hearing.scored(judge)
    error[~scored], missed[~scored] = np.nan, 0
    apart = judges_apart(ratings) * (hearing.trial.weighting.counted > 0) if ratings.judges else nothing
    kinds: dict[str, Callable[[], Bools]] = {
        "errors": lambda: error > 0,
        "labelled": lambda: labelled,
        "disputed": lambda: np.isin(np.arange(len(chosen)), disputed(ratings, np.flatnonzero(labelled))),
        "split": lambda: apart > 0,
    }
    if only is not None:
        if only not in kinds:
            raise InputError(f"There are no cases of the kind {quoted(only)}. {choices(only, kinds)}")
        chosen = chosen & kinds[only]()
    if human is not None:
        at_level = np.flatnonzero(reference.shares[:, scale.require(human, "The humans' level")])
        chosen = chosen & np.isin(reference.answer, at_level)
    if judged is not None:
        column = len(scale) if judged == UNPARSED_MARK else scale.require(judged, "The judge's level")
        chosen = chosen & scored & (judge_columns(labels, scale) == column)
    rows = np.flatnonzero(chosen)
    keys = [np.nan_to_num(error), missed, labelled, apart]
    keys = [apart, *keys] if only == "split" else keys
    return Cases(docket, question, error, rows[np.lexsort([-1.0 * key[rows] for key in reversed(keys)])])
