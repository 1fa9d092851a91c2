"""Whether a judge is right as often as its probabilities say."""

from itertools import pairwise, product

import numpy as np

from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.validation.estimation.bootstrap import TAIL
from voirdire.validation.estimation.intervals import interval, no_value
from voirdire.validation.estimation.labelled_rows import LabelledRows
from voirdire.validation.estimation.margins import Margins, steady
from voirdire.validation.hearing import Hearing

# Few and fixed, so that 300 labels fill them, and narrow near 1, where language models put most answers.
EDGES = (0.0, 0.5, 0.7, 0.9, 0.99, 1.0)
FIGURES = ("brier", "overconfidence", "error")
OTHER_SCALE = "its labels are mostly not its likeliest levels, so the probabilities may be on another scale"


def calibration(hearing: Hearing, judge: str, rows: Ints) -> Json | None:
    """Over the responses on which the judge gave an answer with probabilities. None if no labelled one has any."""
    read, labels = hearing.ratings.probabilities, hearing.ratings.judges[judge]
    labelled = rows[hearing.reference.answer[rows] >= 0]
    if (chances := read(judge, labelled)) is None:
        return None
    sample = LabelledRows(hearing, [judge], rows)
    places = np.concatenate([sample.known, sample.unknown])
    at_hand = sample.rows[places]
    if not np.array_equal(at_hand, labelled) and (chances := read(judge, at_hand)) is None:
        return None
    given, known = labels[at_hand], len(sample.known)
    has = ~np.isnan(chances[:, 0]) & (given >= 0)
    if not (count := int(has[:known].sum())):
        return None
    chances, given = np.nan_to_num(chances), given.clip(0)
    confidence = chances[np.arange(len(given)), given]
    if (confidence < chances.max(axis=1))[has].mean() > 0.5:
        return {"labelled": count, **dict.fromkeys(FIGURES, no_value(OTHER_SCALE)), "bins": []}

    means, right = _Means(sample, sample.weight[places]), np.eye(chances.shape[1])[given]
    # On two levels the usual Brier score counts only one of them.
    half = 0.5 if chances.shape[1] == 2 else 1.0
    loss = half * (1 - 2 * chances + (chances**2).sum(axis=1, keepdims=True))
    brier = means.of([(loss, has)])
    weight = sample.weight[sample.known] * has[:known]
    prevalence = weight @ sample.truth / weight.sum()

    bin_of = np.digitize(confidence.round(12), EDGES[1:-1])
    bins = {at: has & (bin_of == at) for at in np.unique(bin_of[:known][has[:known]]).tolist()}
    accuracies = means.of([(right, inside) for inside in bins.values()])
    parts = [has & (bin_of == at) for at in np.unique(bin_of[has]).tolist()]
    gaps = [((confidence[:, None] - right) * at[:, None], has) for at in parts]
    signed = means.of(gaps, np.array(list(product((1.0, -1.0), repeat=len(parts)))))
    # The error is the largest of these sums. Its lower limit must hold for all at once; its upper, only for that one.
    error = np.clip([signed.centre, signed.limits(TAIL / len(signed.centre))[0], signed.limits()[1]], 0, 1).max(axis=1)
    return {
        "labelled": count,
        "share": steady(weight.sum() / sample.weight[sample.known].sum()),
        "brier": brier.estimates(0, 2 * half)[0],
        "brier_of_prevalence": steady(half * (1 - prevalence @ prevalence)),
        "overconfidence": signed.estimates(-1, 1)[0],
        "error": interval(*error.round(12)),
        "bins": [
            {
                **dict(zip(("from", "to"), list(pairwise(EDGES))[at], strict=True)),
                "labelled": int(inside[:known].sum()),
                "share": steady(weight @ inside[:known] / weight.sum()),
                "confidence": steady(np.average(confidence[:known], weights=weight * inside[:known])),
                "accuracy": accuracy,
            }
            for (at, inside), accuracy in zip(bins.items(), accuracies.estimates(0, 1), strict=True)
        ],
    }


class _Means:
    """Design-weighted means. Arrays have the known rows first, and then the unknown ones."""

    def __init__(self, sample: LabelledRows, weight: Floats) -> None:
        self._sample, self._weight = sample, weight

    def of(self, columns: list[tuple[Floats, Bools]], signs: Floats | None = None) -> Margins:
        """Each column has every row's value under each human level, and the rows that count.

        With `signs`, these signed sums of the means, which must be 0 outside rows of their own.
        """
        known = len(self._sample.known)
        parts = [inside / (self._weight[:known] @ inside[:known]) for _, inside in columns]
        centres, influences, steps, slack = [], [], [], []
        for (by_level, _), part in zip(columns, parts, strict=True):
            values = np.einsum("rl,rl->r", by_level[:known], self._sample.truth)
            least, greatest = by_level.min(axis=1), by_level.max(axis=1)
            centre = (self._weight * part)[:known] @ values
            moves = np.array([centre - least, greatest - centre]) * part * self._weight
            centres.append(centre)
            influences.append((values - centre) * part[:known])
            steps.append(moves[:, :known].max(axis=1).clip(0))
            slack.append(moves[:, known:].sum(axis=1).clip(0))
        signs = np.eye(len(columns)) if signs is None else signs

        def turned(moves: list[Floats]) -> Floats:
            """Sides by sums by columns: a column that is subtracted moves its sum the other way."""
            sides = np.transpose(moves)[:, None]
            found: Floats = sides * (signs > 0) + sides[::-1] * (signs < 0)
            return found

        variances = self._sample.variances(np.column_stack(influences), signs)
        worths = ((by_level * part[:, None])[:known] for (by_level, _), part in zip(columns, parts, strict=True))
        variances += self._sample.fit_variances(worths, signs)
        return Margins(
            signs @ centres,
            variances,
            self._sample.freedom,
            turned(steps).max(axis=2),
            turned(slack).sum(axis=2),
            self._sample.labels_per_prompt,
        )
