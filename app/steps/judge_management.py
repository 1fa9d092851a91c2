"""Changes what a study records about a judge that it has: `remove` and `declare`."""

from voirdire.data.cells import folded
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.settings import Settings
from voirdire.data.store import Database, labels, provenance, retirement
from voirdire.data.store.labels import ROLE_WORDS, Rater
from voirdire.data.types import Json


def remove_judge(database: Database, settings: Settings, name: str) -> Json:
    """Retires the judge `name`, unless `settings` refers to it and would become invalid."""
    judge = _require_judge(database, name)
    references = {
        "on_trial": [settings.on_trial or ""],
        "same_family": [*settings.same_family],
    }
    for key, names in references.items():
        if folded(judge.name) in map(folded, names):
            problem = f"study.yaml names {quoted(judge.name)} under {key}"
            raise InputError(f"{problem}. Delete that entry first.")
    retirement.retire_judge(database, settings.rubric, judge)
    return {"judge": judge.name, "judges": [each.name for each in labels.raters(database, "judge")]}


def declare_judge(database: Database, name: str, *, independent: bool) -> Json:
    """Declares the judge `name` independent of the human labels, or retracts that."""
    judge = _require_judge(database, name)
    if independent:
        provenance.declare_independent(database, judge)
    else:
        provenance.retract_independence(database, judge)
    return {"judge": judge.name, "independent": independent}


def _require_judge(database: Database, name: str) -> Rater:
    rater = labels.find_rater(database, name)
    if rater is None:
        known = [each.name for each in labels.raters(database, "judge")]
        hint = choices(name, known) if known else "It has none."
        raise InputError(f"The study has no judge {quoted(name)}. {hint}")
    if rater.role != "judge":
        raise InputError(f"--judge {quoted(rater.name)} is {ROLE_WORDS[rater.role]}. Name a judge.")
    return rater
