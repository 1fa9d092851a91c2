"""`plan`: the further labels that a goal needs, the hours that they take, and the command that draws them."""

from typing import TypedDict, Unpack

import numpy as np

from voirdire.auditing.docket import Docket
from voirdire.auditing.records import StudyRecords
from voirdire.auditing.selection import Selection
from voirdire.auditing.study_audit import study_docket
from voirdire.data.cells import check_whole, folded, header_key
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.scale import SKIPPED
from voirdire.data.snapshot import Snapshot
from voirdire.data.types import Json
from voirdire.data.workload import FIRST_LABELS
from voirdire.progress import MOST_UNJUDGED, command
from voirdire.validation.estimation.figures import kappa_names
from voirdire.validation.finality import is_awaiting_labels
from voirdire.validation.of_judges.performance import HEADLINE, inapplicable
from voirdire.validation.of_models.ranks import MAX_RANKED
from voirdire.validation.sample import planning
from voirdire.validation.sample.planning import MOST_LABELS, RATES, Outlook
from voirdire.validation.sample.rehearsal import ASSUMED_PRECISION

CHANCE = 0.8
# Before any label a forecast rests on an assumption, so no more than this is drawn on its word.
FIRST_WAVE = 300
ASSUMED_SECONDS, ASSUMED_ANNOTATORS, ASSUMED_DISPUTES = 60.0, 3.0, 0.25
# Fewer timed or labelled items than this say less than the assumption does.
FEWEST_ITEMS = 10
# An item that stayed open for longer than this many times the median was left for a break.
LONGEST = 5


class Aims(TypedDict, total=False):
    """With neither `width` nor `separate`, the goal is a verdict of pass or fail."""

    width: float | None
    """That of a 95% interval, from limit to limit."""
    figure: str | None
    """Whose width: one of the judge's figures (by default the verdict's kappa), or `rates` for every model's."""
    separate: tuple[str, str] | list[str] | None
    """Two models whose rates the audit should tell apart."""
    chance: float | None
    """The chance of success to aim for. By default 0.8."""
    n: int | None
    """Forecast this many more labels, in place of a search."""
    seconds: float | None
    """What one annotator takes over one item."""
    labels_per_item: float | None
    precision: float | None
    """The share of the judge's labels that is taken to be right until the humans' labels tell."""
    question: str | None
    judge: str | None


def plan_for(docket: Docket, **aims: Unpack[Aims]) -> Json:
    for name in aims.keys() - Aims.__annotations__.keys():
        raise InputError(f"A plan has no option {quoted(name)}. {choices(name, Aims.__annotations__)}")
    study = docket.records if isinstance(docket.records, StudyRecords) else None
    chosen = Selection(docket, aims.get("question"), aims.get("judge"), {})
    hearing, primary = docket.hearings[chosen.question], docket.hearings[docket.primary]
    if (judge := chosen.judge) is None:
        raise InputError(f"No judge has answered {chosen.question}, so there is nothing to plan for.")
    reach = hearing.reaches[judge]
    if reach.in_part and not (reach.run_here and reach.scored.mean() >= 1 - MOST_UNJUDGED):
        raise InputError(f"{judge} has judged only some of the responses. A plan needs its labels on all of them.")
    # Labels that were imported without a design are extended by the user, in the same way.
    sampling = study is not None and (study.snapshot.design is not None or not primary.trial.weighting.drawn.any())
    growth = (
        planning.by_sampling(primary, study.snapshot.design)
        if study and sampling
        else planning.as_before(hearing.trial.weighting)
    )
    precision = _share("--precision", aims.get("precision"), ASSUMED_PRECISION)
    outlook, n = Outlook(hearing, judge, growth, precision), aims.get("n")
    if n is not None:
        check_whole("n", n, 1)
        if n > (most := MOST_LABELS if growth.left is None else min(growth.left, MOST_LABELS)):
            raise InputError(f"n is {n:,}, and a plan can add {most:,} labels at most here. Ask for fewer.")
    effort = _effort(docket, study.snapshot if study else None, aims)
    found = planning.plan_labels(outlook, _goal(outlook, aims), _share("--chance", aims.get("chance"), CHANCE), n)
    for entry in (found, *found["options"]):
        labels = entry["labels"]
        entry["hours"] = labels and round(labels * effort["labels_per_item"] * effort["seconds"] / 3600, 2)
    unfinished = is_awaiting_labels(primary) and bool(primary.trial.weighting.drawn.any())
    wave = found["labels"] or found["even_odds"] or None
    if not hearing.trial.weighting.drawn.any() and n is None:
        wave = min(wave or growth.left or FIRST_WAVE, FIRST_WAVE)
    found["next_wave"] = wave
    return {
        "question": chosen.question,
        "judge": judge,
        "labelled": outlook.now["labelled"],
        "skipped": int((hearing.reference.answer == SKIPPED).sum()),
        **found,
        "provisional_reasons": outlook.now["provisional_reasons"],
        "effort": effort,
        "assumed_precision": precision,
        "drawn_by": "sample" if sampling else "user",
        "next": _next(study, found, sampling, unfinished) if study else None,
    }


def plan_if_open(docket: Docket) -> Json | None:
    """The plan that goes with an inconclusive verdict on all the planned labels. Otherwise None."""
    hearing = docket.hearings[docket.primary]
    if not hearing.ratings.judges or is_awaiting_labels(hearing) or hearing.reaches[hearing.first_judge].in_part:
        return None
    found = plan_for(docket)
    return None if found["outcome"] == "met" else found


def assess_study(records: StudyRecords) -> Json:
    """Return `plan` and `provisional_reasons` for the status of `records`, whose sample is labelled."""
    docket = study_docket(records, 0, {}, None)
    hearing = docket.hearings[docket.primary]
    reasons = hearing.get_finality(hearing.first_judge)["provisional_reasons"]
    return {"plan": plan_if_open(docket), "provisional_reasons": reasons}


def _share(name: str, given: float | None, default: float) -> float:
    if given is None:
        return default
    if not isinstance(given, int | float) or not 0 < given < 1:
        raise InputError(f"{name} is {given!r}. Give a number between 0 and 1, such as {default}.")
    return float(given)


def _goal(outlook: Outlook, aims: Aims) -> planning.Goal:
    scale = outlook.hearing.ratings.scale
    width, figure, pair = aims.get("width"), aims.get("figure"), aims.get("separate")
    if width is not None and pair is not None:
        raise InputError("--width and --separate are two goals. Plan for one at a time.")
    if figure is not None and width is None:
        raise InputError("--figure says whose interval --width is for. Give --width too, such as 0.1.")
    if width is None and pair is None:
        return planning.Verdict()
    name = RATES if pair is not None else header_key(figure or kappa_names(scale)[-1])
    name = RATES if name == "rate" else name
    if name not in (*HEADLINE, RATES):
        raise InputError(f"There is no figure {quoted(figure)}. {choices(figure, (*HEADLINE, RATES))}")
    if reason := inapplicable(scale).get("detection_accuracy" if name == RATES else name):
        raise InputError(f"This scale has no {name}: {reason}.")
    if pair is None:
        return planning.Width(name, _share("--width", width, 0.1))
    known = {folded(model): model for model in outlook.rates_now}
    given = [pair] if isinstance(pair, str) else [str(model) for model in pair]
    for model in given:
        if folded(model) not in known:
            raise InputError(f"No model {quoted(model)} has a rate. {choices(model, known.values())}")
    if len(known) > MAX_RANKED:
        raise InputError(f"The audit compares up to {MAX_RANKED} models, and there are {len(known):,}.")
    if len(given) != 2 or folded(given[0]) == folded(given[1]):
        raise InputError("--separate needs two different models.")
    return planning.Separation(*(known[folded(model)] for model in given))


def _effort(docket: Docket, snapshot: Snapshot | None, aims: Aims) -> Json:
    """Each of the two factors, and whether it was `given`, `measured`, read from the `team`, or `assumed`."""
    effort: Json = {}
    for name, given, (found, source) in (
        ("seconds", aims.get("seconds"), _seconds(snapshot)),
        ("labels_per_item", aims.get("labels_per_item"), _labels_per_item(docket, snapshot)),
    ):
        if given is not None and not (isinstance(given, int | float) and 0 < given < 1e6):
            raise InputError(f"--{name.replace('_', '-')} is {given!r}. Give a number above 0, such as {found:.3g}.")
        effort |= {name: given or round(found, 2), f"{name}_source": "given" if given else source}
    return effort


def _seconds(snapshot: Snapshot | None) -> tuple[float, str]:
    timings = [each for rater, each in snapshot.timings.items() if rater.role == "human"] if snapshot else []
    seconds = np.array([timing.seconds for each in timings for timing in each.values() if timing.seconds])
    if len(seconds) < FEWEST_ITEMS:
        return ASSUMED_SECONDS, "assumed"
    return float(np.minimum(seconds, LONGEST * np.median(seconds)).mean()), "measured"


def _labels_per_item(docket: Docket, snapshot: Snapshot | None) -> tuple[float, str]:
    hearing = docket.hearings[docket.primary]
    rows, ratings = np.flatnonzero(hearing.reference.answer >= 0), hearing.ratings
    given = np.array([labels[rows] for labels in ratings.humans.values()]).reshape(len(ratings.humans), len(rows))
    counts, enough = (given >= 0).sum(axis=0), len(rows) >= FEWEST_ITEMS
    decided = 0.0 if ratings.final is None or not enough else float((ratings.final[rows] >= 0).mean())
    if snapshot and snapshot.third_on_dispute:
        paired = given[:, counts >= FIRST_LABELS]
        differ = ((paired >= 0) & (paired != paired.max(axis=0, initial=0))).any(axis=0)
        disputes = float(differ.mean()) if len(differ) >= FEWEST_ITEMS else ASSUMED_DISPUTES
        return FIRST_LABELS + disputes + decided, "team"
    if snapshot and (team := sum(rater.role == "human" for rater in snapshot.team)):
        return team + decided, "team"
    return (float(counts.mean()) + decided, "measured") if enough else (ASSUMED_ANNOTATORS, "assumed")


def _next(study: StudyRecords, found: Json, sampling: bool, unfinished: bool) -> str | None:
    design = study.snapshot.design
    if unfinished or found["outcome"] == "met":
        return str(study.status()["next"])
    if not found["next_wave"]:
        return None
    if sampling:
        return command("sample", study.path, "-n", found["next_wave"], "--seed", len(design.waves) + 1 if design else 1)
    return command("import", study.path, "FILE", "--human", "COL")
