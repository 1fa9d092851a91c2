"""The widths of interval that a design can be expected to give, before anybody has labelled."""

import numpy as np

from voirdire.data.design import Design
from voirdire.data.ratings import Responses
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.types import Ints, Json
from voirdire.validation.estimation.weighting import from_design
from voirdire.validation.of_humans.reference import Reference
from voirdire.validation.of_judges.verdict import thresholds_for
from voirdire.validation.sample.rehearsal import ASSUMED_PRECISION, Groups, Labelled, Rehearsal, responses_per_prompt
from voirdire.validation.sample.strata import Sorting

FUTURES = 40


def expected_widths(design: Design, responses: Responses, sorting: Sorting) -> Json:
    """Rehearses the audit on simulated labels, and gives the median widths of its intervals."""
    scale, column = sorting.scale, sorting.column
    weighting = from_design(design, np.arange(len(column)))
    answers = np.full(len(column), MISSING)
    answers[np.intersect1d(design.drawn, design.without_text)] = SKIPPED
    unlabelled = Reference.exact(answers, len(scale))

    def labelled(part: Ints | None) -> Labelled:
        groups = Groups(weighting, column, unlabelled, weighting.drawn, part)
        rehearsal = Rehearsal(groups, scale, ASSUMED_PRECISION, (0,), FUTURES)
        if sorting.tiered:
            expected = sorting.guess.expected(groups.of_row, weighting.covered)
            rehearsal.steer(expected * groups.size[:, None])
        return rehearsal.after()

    together, per_prompt = labelled(None), responses_per_prompt(responses.prompts)
    widths = {name: together.figure(name, per_prompt).width for name in thresholds_for(scale)}
    if scale.positive:
        arm = responses.models.codes * len(responses.conditions.names) + responses.conditions.codes
        widths["rate"] = labelled(arm).rates(1).width.mean(axis=0)
    defined = {name: found[np.isfinite(found)] for name, found in widths.items()}
    return {
        "assumed_precision": ASSUMED_PRECISION,
        "widths": {name: round(float(np.median(found)), 2) for name, found in defined.items() if len(found)},
    }
