"""Whether an annotator labels higher or lower than the others do on the same items."""

import numpy as np
import scipy

from voirdire.data.scale import Scale
from voirdire.data.types import Floats, Ints, Json
from voirdire.validation.estimation.contrasts import ALPHA, holm
from voirdire.validation.estimation.intervals import no_value
from voirdire.validation.estimation.margins import Margins, summing

TOO_FEW = "fewer than two of their items have another annotator's label"
ONE_LEVEL = "the annotators used only one level on their shared items"
NO_DIRECTION = "the scale is unordered, and no level is marked positive"


def no_strictness(reason: str) -> Json:
    return {"items": 0, "above_others": no_value(reason), "p_value": None, "p_adjusted": None, "differs": False}


def strictness(humans: dict[str, Ints], weights: Floats, scale: Scale, prompts: Ints | None) -> dict[str, Json]:
    """In levels on an ordered scale, and otherwise in the share of positive labels.

    Least squares gives each item and each annotator an effect, so it doesn't matter who shared items with whom.
    """
    if not scale.ordered and not scale.positive:
        return {name: no_strictness(NO_DIRECTION) for name in humans}
    found = {name: no_strictness(TOO_FEW) for name in humans}
    labels: Ints = np.array(list(humans.values())).reshape(len(humans), len(weights))
    raters = (labels >= 0).sum(axis=0)
    person, item = np.nonzero((labels >= 0) & (raters > 1))
    items = np.bincount(person, minlength=len(humans))
    if not len(tested := np.flatnonzero(items > 1)):
        return found
    if not np.ptp(labels[person, item]):
        return {name: no_strictness(ONE_LEVEL) for name in humans}
    given = labels[person, item] if scale.ordered else np.isin(labels[person, item], scale.positive)
    score, weight = given.astype(np.float64), weights[item] / weights.mean()

    def by_item(values: Floats) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((values, (item, person)), labels.T.shape)

    def within(values: Floats) -> Floats:
        """Each label's distance from its item's mean, weighted."""
        distance: Floats = weight * (values - np.bincount(item, values)[item] / raters[item])
        return distance

    shared = (by_item(weight / raters[item]).T @ by_item(np.ones(len(item)))).toarray()
    information = np.diag(np.bincount(person, weight, len(humans))) - shared
    # Effects can be compared only among people who are linked through shared items.
    team = scipy.sparse.csgraph.connected_components(shared, directed=False)[1]
    together = np.equal.outer(team, team)
    others = together & ~np.eye(len(team), dtype=bool)
    inverse = np.linalg.inv(information + together)
    contrasts = (np.eye(len(team)) - others / others.sum(axis=1, keepdims=True).clip(1))[tested] @ inverse
    sums = np.bincount(person, within(score), len(humans))
    residuals = by_item(within(score - (inverse @ sums)[person]))

    total, squares = (np.bincount(person, weight**power, len(humans))[tested] for power in (1, 2))
    units, ways, heaviest = total**2 / squares, [residuals], np.zeros(len(humans))
    labels_per_prompt = np.ones(len(tested))
    if prompts is not None:
        by_prompt = summing(prompts)
        ways.append(by_prompt @ residuals)
        own_prompts = (by_prompt @ by_item(weight) > 0).sum(axis=0)[tested]
        labels_per_prompt = items[tested] / own_prompts
        units = np.where(own_prompts > 1, np.minimum(units, own_prompts), units)
    variance = np.max([((contrasts @ (way.T @ way).toarray()) * contrasts).sum(axis=1) for way in ways], axis=0)
    np.maximum.at(heaviest, person, weight)
    freedom, steps = (units - 1).clip(1), np.tile(heaviest[tested] / total, (2, 1))
    variance *= (freedom + 1) / freedom
    margins = Margins(contrasts @ sums, variance, freedom, steps, labels_per_prompt=labels_per_prompt)

    most, p_values, names = len(scale) - 1 if scale.ordered else 1, margins.p_values(), list(humans)
    # Two people who share items only with each other make one comparison, not two.
    first = [int(together[at].argmax()) if together[at].sum() == 2 else at for at in tested.tolist()]
    tests = dict(zip(first, p_values, strict=True))
    adjusted = dict(zip(tests, holm(np.array(list(tests.values()))).tolist(), strict=True))
    for at, test, difference, p_value in zip(tested, first, margins.estimates(-most, most), p_values, strict=True):
        found[names[at]] = {
            "items": int(items[at]),
            "above_others": difference,
            "p_value": p_value,
            "p_adjusted": adjusted[test],
            "differs": adjusted[test] < ALPHA,
        }
    return found
