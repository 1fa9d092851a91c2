"""Which of two judges is closer to the humans, tested on the responses that both were asked about."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from voirdire.data.scale import Scale
from voirdire.data.types import Floats, Ints, Json
from voirdire.validation.estimation import figures
from voirdire.validation.estimation.contrasts import ALPHA, holm
from voirdire.validation.estimation.intervals import interval, no_value
from voirdire.validation.estimation.labelled_rows import LabelledRows
from voirdire.validation.estimation.margins import Margins
from voirdire.validation.estimation.patterns import patterns
from voirdire.validation.hearing import Hearing

Pair = tuple[str, str]

NONE_SHARED = "no labelled response was put to both judges"
NUDGE = 1e-7


def compared_figures(scale: Scale) -> tuple[str, str]:
    return figures.kappa_names(scale)[-1], "accuracy"


def paired_tests(hearing: Hearing, rows: Ints, reported: Mapping[str, Json], pairs: Sequence[Pair] = ()) -> list[Json]:
    """The first judge less the second, by default for every pair. `reported` has each one's figures on these rows."""
    pairs = pairs or list(combinations(reported, 2))
    # Pairs that have the same rows in common share the work.
    alike: dict[tuple[str, ...], list[Pair]] = {}
    for pair in pairs:
        alike.setdefault(tuple(name for name in pair if not hearing.scored(name).all()), []).append(pair)
    found: dict[Pair, Json] = {}
    for unfinished, those in alike.items():
        found |= _differences(hearing, LabelledRows(hearing, list(unfinished), rows), those, reported)

    for name in compared_figures(hearing.ratings.scale):
        tested = [pair for pair in pairs if found[pair][name]["p_value"] is not None]
        p_values = np.array([found[pair][name]["p_value"] for pair in tested])
        for pair, adjusted in zip(tested, holm(p_values).tolist(), strict=True):
            test = found[pair][name]
            test |= {
                "p_adjusted": adjusted,
                "better": pair[test["difference"]["value"] < 0] if adjusted < ALPHA else None,
            }
    return [{"judges": list(pair), **found[pair]} for pair in pairs]


def _test(difference: Json, p_value: float | None = None) -> Json:
    return {"difference": difference, "p_value": p_value, "p_adjusted": None, "better": None}


def _differences(
    hearing: Hearing, sample: LabelledRows, pairs: list[Pair], reported: Mapping[str, Json]
) -> dict[Pair, Json]:
    scale, labelled = hearing.ratings.scale, len(sample.known)
    names = compared_figures(scale)
    if not labelled:
        return {pair: {"labelled": 0, **{name: _test(no_value(NONE_SHARED)) for name in names}} for pair in pairs}
    judges = {name: at for at, name in enumerate(dict.fromkeys(name for pair in pairs for name in pair))}
    columns = [_columns(hearing, name)[sample.rows] for name in judges]
    given, weighted = [column[sample.known] for column in columns], sample.truth.T * sample.weight[sample.known]
    tables = np.array([[np.bincount(column, each, len(scale) + 1) for each in weighted] for column in given])
    tables /= weighted.sum()

    families = [figures.kappas(scale, names[:1]), next(figures.ratios(iter([next(figures.accuracies(scale))])))]
    linearised = [_linearised(family, tables) for family in families]
    values, slopes = (np.array(part) for part in zip(*linearised, strict=True))

    def worths() -> Iterator[Floats]:
        return (slope.T[column] for of_figure in slopes for slope, column in zip(of_figure, given, strict=True))

    influence = np.column_stack([np.einsum("rl,rl->r", sample.truth, worth) for worth in worths()])
    places = [(judges[first], judges[second]) for first, second in pairs]
    contrasts = np.array([np.eye(len(judges))[first] - np.eye(len(judges))[second] for first, second in places])
    contrasts = np.kron(np.eye(len(names)), contrasts)
    variances = sample.variances(influence, contrasts) + sample.fit_variances(worths(), contrasts)

    openings = _Openings(sample, columns, slopes)
    found: dict[Pair, Json] = {}
    for pair, (first, second), variance in zip(pairs, places, variances.reshape(len(names), -1).T, strict=True):
        centre = values[:, first] - values[:, second]
        steps, slack = openings.of(first, second)
        margins = Margins(
            np.nan_to_num(centre),
            variance,
            sample.freedom,
            steps,
            slack,
            labels_per_prompt=sample.labels_per_prompt,
            event_count=int((given[first] != given[second]).sum()),
        )
        found[pair] = {"labelled": labelled}
        for name, own, limits, p_value in zip(names, centre, margins.estimates(-2, 2), margins.p_values(), strict=True):
            one, other = (reported[judge][name] for judge in pair)
            if reason := one.get("reason") or other.get("reason") or (np.isnan(own) and families[0].undefined[0]):
                found[pair][name] = _test(no_value(reason))
                continue
            # Where labels are unknown, the judges' own figures borrow for them, and their difference must match.
            same_rows = all(reported[judge]["labelled"] == labelled for judge in pair)
            value, most = one["value"] - other["value"] if same_rows else own, 1 if name == "accuracy" else 2
            difference = interval(round(value, 12), max(limits["low"], -most), min(limits["high"], most))
            found[pair][name] = _test(difference, p_value)
    return found


def _columns(hearing: Hearing, judge: str) -> Ints:
    """The judge's level, then unparsed, and last, never asked."""
    reach = hearing.reaches[judge]
    unasked = ~reach.scored if reach.run_here else reach.in_part & ~hearing.trial.weighting.drawn
    return np.where(unasked, len(reach.scale) + 1, reach.column).astype(np.int8)


def _linearised(family: figures.Figures, tables: Floats) -> tuple[Floats, Floats]:
    """The figure on each judge's table of shares, and its derivative in each cell."""
    weights = family.weights[:, 0]
    sums = (weights @ tables.reshape(len(tables), -1).T)[..., None]
    nudged = sums + NUDGE * weights[:, None]
    with np.errstate(all="ignore"):
        values, moved = (family.combine(each) for each in (sums, nudged))
        values[~np.isfinite(values)] = np.nan
        return values[:, 0], np.nan_to_num((moved - values) / NUDGE).reshape(tables.shape)


class _Openings:
    """How far a difference could be moved by one more label, and by the unknown labels.

    The judges' answers are known beyond the sample, so a label can part them only where they really differ.
    """

    def __init__(self, sample: LabelledRows, columns: list[Ints], slopes: Floats) -> None:
        """`slopes` is figures by judges by human levels by judge columns."""
        example, kind = patterns([sample.stratum, *columns])
        self._stratum, self._columns = sample.stratum[example], [column[example] for column in columns]
        self._share, self._weight = np.bincount(kind, sample.share), np.zeros(len(example))
        np.maximum.at(self._weight, kind, sample.weight)
        self._unknown = np.bincount(kind[sample.unknown], sample.weight[sample.unknown], len(example))
        self._one_response = sample.share.min()
        # A judge that was never asked might have given any answer.
        self._low = np.concatenate([slopes, slopes.min(axis=3, keepdims=True)], axis=3)
        self._high = np.concatenate([slopes, slopes.max(axis=3, keepdims=True)], axis=3)

    def of(self, first: int, second: int) -> tuple[Floats, Floats]:
        """The steps and the slack of `Margins`."""
        width = self._low.shape[3]
        down = (self._high[:, second, :, None, :] - self._low[:, first, :, :, None]).max(axis=1)
        up = (self._high[:, first, :, :, None] - self._low[:, second, :, None, :]).max(axis=1)
        moves = np.array([down, up]).reshape(2, len(up), -1)
        cell = self._columns[first].astype(np.intp) * width + self._columns[second]
        _, place = np.unique(self._stratum * width**2 + cell, return_inverse=True)
        # A label can't stand for more responses than the stratum has with those two answers.
        largest = np.full(width**2, self._one_response)
        np.maximum.at(largest, cell, np.minimum(self._weight, np.bincount(place, self._share)[place]))
        return (moves * largest).max(axis=2).clip(0), (moves @ np.bincount(cell, self._unknown, width**2)).clip(0)
