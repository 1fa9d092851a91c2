"""Agreement among the annotators, which shows how far their labels can serve as a reference."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from voirdire.data.ratings import VOTE
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.types import Floats, Ints, Json
from voirdire.validation.agreement import agreement
from voirdire.validation.estimation.intervals import no_value
from voirdire.validation.estimation.labelled_rows import LabelledRows
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans import coefficients, gwet
from voirdire.validation.of_humans.alt_test import Contest, alt_test
from voirdire.validation.of_humans.reference import Reference, count_votes, disputed, human_reference, voted
from voirdire.validation.of_humans.reference_choice import reference_method
from voirdire.validation.of_humans.strictness import no_strictness, strictness
from voirdire.validation.of_humans.tie_breaks import MIN_PATTERN_ITEMS, drop_third_labels, has_unrecorded_tie_breaks

# Krippendorff's least alpha for tentative conclusions.
WEAK_ALPHA = 0.667
ONLY_DISPUTES = "only disputed items got a further label, so no set of items with equal labels is a fair one"
# Every pair of 25 annotators. Of more, those with the most items in common.
LISTED_PAIRS = 300


class Annotators:
    """One question's human labels. Arrays have a value for each row of the sample that somebody labelled or skipped."""

    def __init__(self, hearing: Hearing) -> None:
        ratings, trial = hearing.ratings, hearing.trial
        in_sample = hearing.reference.answer != MISSING
        self._hearing, self._scale, self._seed = hearing, ratings.scale, trial.seed
        self._rows, self._weights = np.flatnonzero(in_sample), trial.weighting.label_weights(in_sample)
        self._prompts = None if trial.responses.prompts is None else trial.responses.prompts[self._rows]
        self._all = {name: labels[self._rows] for name, labels in ratings.humans.items()}
        # A label that was sought only because two others differ would bias any agreement.
        self._unprompted = self._all | {
            name: np.where(sent[self._rows], MISSING, self._all[name])
            for name, sent in ratings.tie_breaks.items()
            if name in self._all
        }
        tie_breakers = _tie_breakers(self._unprompted, len(self._rows), len(self._scale))
        self._independent = {name: labels for name, labels in self._unprompted.items() if name not in tie_breakers}
        self._votes = count_votes(self._independent.values(), np.arange(len(self._rows)), len(self._scale))
        self._raters = self._votes.sum(axis=1)
        self._usual = int(np.bincount(self._raters[self._raters >= 2], minlength=1).argmax())
        # Annotators may have taken turns at breaking ties, with no record of who came third.
        self._chosen_by_agreement = has_unrecorded_tie_breaks(self._votes, self._usual)

    def agreement(self) -> Json:
        # Fleiss' kappa needs the same number of labels on each item, so it takes the commonest number.
        pairable, rated = np.flatnonzero(self._raters >= 2), np.flatnonzero(self._raters)
        alike = pairable[self._raters[pairable] == self._usual]
        alpha = self._estimate_alpha(pairable)
        per_item = {"fleiss_kappa": (alike, coefficients.fleiss)} | {
            name: (rated, partial(gwet.among_raters, name)) for name in gwet.gwet_names(self._scale)
        }
        found = {
            name: no_value(ONLY_DISPUTES) if self._chosen_by_agreement else self._among(*given)
            for name, given in per_item.items()
        }
        annotators = self._each()
        active = sum(annotator["labelled"] != 0 for annotator in annotators.values())
        return {
            "alpha": alpha,
            "alpha_level": "ordinal" if self._scale.ordered else "nominal",
            "alpha_items": len(pairable),
            "not_compared": self._find_uncompared(),
            **found,
            **{name: no_value(gwet.UNORDERED) for name in gwet.GWET if name not in found},
            "fleiss_items": len(alike),
            "fleiss_raters": self._usual,
            "weak": active >= 3 and alpha["value"] is not None and alpha["value"] < WEAK_ALPHA,
            "disputed": len(disputed(self._hearing.ratings, self._rows)),
            "reference": self._reference(),
            "annotators": annotators,
            **self._pairs(),
        }

    def alt_test(self) -> Json | None:
        """None where the annotators can't be set against each other."""
        hearing = self._hearing
        if self._chosen_by_agreement or not (self._raters > 1).any():
            return None

        def weights(judge: str) -> Floats:
            if hearing.scored(judge).all():
                return self._weights
            sample, found = LabelledRows(hearing, [judge], hearing.trial.weighting.covered), np.zeros(len(self._rows))
            found[np.searchsorted(self._rows, sample.rows[sample.known])] = sample.weight[sample.known]
            return found

        judges = {name: (labels[self._rows], weights(name)) for name, labels in hearing.ratings.judges.items()}
        return alt_test(Contest(self._independent, self._scale), judges, self._weights, self._prompts)

    def _estimate_alpha(self, items: Ints) -> Json:
        """Returns alpha over `items`, without the labels that were sought only for disputes."""
        votes = self._votes[items]
        if self._chosen_by_agreement:
            if self._raters.max() > 3:
                return no_value(ONLY_DISPUTES)
            votes = drop_third_labels(votes)
        alpha = partial(coefficients.alpha, self._scale.ordered)
        return coefficients.with_interval(alpha, votes, self._prompts_of(items), self._seed)

    def _find_uncompared(self) -> list[str]:
        """Returns the annotators none of whose items has another annotator's independent label."""
        is_shared = self._raters >= 2
        return [
            name
            for name, labels in self._independent.items()
            if (labels >= 0).any() and not is_shared[labels >= 0].any()
        ]

    def _prompts_of(self, items: Ints) -> Ints | None:
        return None if self._prompts is None else self._prompts[items]

    def _among(self, items: Ints, coefficient: coefficients.Coefficient) -> Json:
        return coefficients.with_interval(coefficient, self._votes[items], self._prompts_of(items), self._seed)

    def _reference(self) -> Json:
        ratings, drawn = self._hearing.ratings, self._hearing.trial.weighting.drawn
        method, changed = reference_method(ratings, drawn), 0
        if method != VOTE:
            both = (self._hearing.reference, human_reference(ratings, drawn))
            used, by_vote = (each.shares[each.answer[each.answer >= 0]] for each in both)
            changed = int((used != by_vote).any(axis=1).sum())
        return {"method": method, "asked": ratings.reference, "changed": changed}

    def _each(self) -> Json:
        strict = {name: no_strictness(ONLY_DISPUTES) for name in self._independent}
        if not self._chosen_by_agreement:
            strict = strictness(self._independent, self._weights, self._scale, self._prompts)
        found = {}
        for name, labels in self._all.items():
            given = self._unprompted[name]
            own = np.flatnonzero((given >= 0) & (name in self._independent))
            others = voted(self._votes[own] - count_votes([given], own, len(self._scale)), self._scale)
            found[name] = {
                "tie_breaker": name not in self._independent,
                "tie_breaks": int(((labels >= 0) & (given < 0)).sum()),
                "labelled": int((labels >= 0).sum()),
                "skipped": int((labels == SKIPPED).sum()),
                "against_others": agreement(
                    given[own], others, self._weights[own], self._scale, self._prompts_of(own), self._seed
                ),
                "strictness": strict.get(name) or no_strictness("they only broke ties"),
            }
        return found

    def _pairs(self) -> Json:
        names, labels = list(self._independent), list(self._independent.values())
        gave = np.array([each >= 0 for each in labels], dtype=np.float32).reshape(len(names), len(self._rows))
        common = np.triu(gave @ gave.T, 1)
        sharing = np.argwhere(common)
        listed = np.sort(np.argsort(-common[common > 0], kind="stable")[:LISTED_PAIRS])
        pairs = []
        for first, second in sharing[listed].tolist():
            both = np.flatnonzero(gave[first] * gave[second])
            other, prompts = Reference.exact(labels[second][both], len(self._scale)), self._prompts_of(both)
            found = agreement(labels[first][both], other, np.ones(len(both)), self._scale, prompts, self._seed)
            pairs.append({"annotators": [names[first], names[second]], **found})
        return {"pairs": pairs, "pairs_left_out": len(sharing) - len(pairs)}


def _tie_breakers(humans: Mapping[str, Ints], items: int, levels: int) -> list[str]:
    """Those who labelled only items on which the others disagree. Such items would bias any agreement."""
    votes, found = count_votes(humans.values(), np.arange(items), levels), []
    unanimous = np.count_nonzero(votes, axis=1) == 1
    for name, labels in humans.items():
        own = np.flatnonzero(labels >= 0)
        kinds = np.count_nonzero(votes[own] - count_votes([labels], own, levels), axis=1)
        if len(own) >= MIN_PATTERN_ITEMS and (kinds > 1).all() and unanimous[labels < 0].any():
            found.append(name)
    return found
