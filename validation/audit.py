"""One question's whole audit, in the shape of its JSON."""

import numpy as np

from voirdire.data.cells import check_whole
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.types import Json
from voirdire.validation.estimation.weighting import OUTSIDE
from voirdire.validation.hearing import Hearing
from voirdire.validation.of_humans.humans import Annotators
from voirdire.validation.of_humans.reference import touched
from voirdire.validation.of_judges.judges_compared import judges_compared


def audit_question(hearing: Hearing) -> Json:
    trial, ratings = hearing.trial, hearing.ratings
    check_whole("The seed", trial.seed, 0)
    design, rows = _design(hearing), trial.weighting.covered
    annotators = Annotators(hearing)
    shared = {
        **hearing.get_finality(next(iter(ratings.judges), None)),
        "scale": ratings.scale.to_dict(),
        "design": design,
        "humans": annotators.agreement(),
    }
    if not ratings.judges:
        return {"verdict": None, "status": "not judged", "on_trial": None, **shared, "judges": {}, "models": {}}
    models = trial.responses.models.split(rows)
    judges = {
        name: {
            **hearing.verdict(name, rows),
            "by_model": {model: hearing.figures(name, part) for model, part in models.items()},
        }
        for name in ratings.judges
    }
    return {
        "verdict": judges[hearing.first_judge]["verdict"],
        "status": "judged",
        "on_trial": hearing.first_judge,
        **shared,
        "judges": judges,
        "disagreement": hearing.disagreement(rows),
        **judges_compared(hearing, rows, judges),
        "alt_test": annotators.alt_test(),
        **hearing.rates(hearing.first_judge, rows),
        **hearing.defences(hearing.first_judge, rows),
    }


def _design(hearing: Hearing) -> Json:
    weighting, ratings, answer = hearing.trial.weighting, hearing.ratings, hearing.reference.answer
    strata = np.unique(weighting.stratum[weighting.stratum != OUTSIDE])
    return {
        "kind": weighting.kind,
        "two_phase": weighting.two_phase,
        "responses": round(weighting.counted.sum()),
        "sampled": int(weighting.drawn.sum()),
        "labelled": int((answer >= 0).sum()),
        "skipped": int((answer == SKIPPED).sum()),
        "unlabelled": int((weighting.drawn & (answer == MISSING)).sum()),
        "awaited": hearing.facts.pending_label_count,
        "adjudicated": 0 if ratings.final is None else int((weighting.drawn & (ratings.final >= 0)).sum()),
        "strata": len(strata),
        # Assumed strata are by model and by the first judge's level, and have no tiers.
        "assumed_tiers": False,
        "assumed_judges": list(ratings.judges)[:1] if weighting.kind == "assumed" else [],
        "strata_without_labels": len(np.setdiff1d(strata, weighting.stratum[answer >= 0])),
        "not_covered": int((weighting.counted == 0).sum()) - len(hearing.facts.excluded_rows),
        "excluded": len(hearing.facts.excluded_rows),
        "outside_sample": int((touched(ratings, len(answer)) & ~weighting.drawn).sum()),
        "prompts_known": hearing.trial.responses.prompts is not None,
        "seed": int(hearing.trial.seed),
    }
