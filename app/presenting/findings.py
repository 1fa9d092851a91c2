"""An audit in plain words. The terminal and the report say the same things."""

from collections.abc import Sequence

from voirdire.data.errors import listed
from voirdire.data.ratings import VOTE
from voirdire.data.types import Json

FIGURE_NAMES = {
    "kappa_quadratic": "quadratic-weighted kappa",
    "kappa_linear": "linear-weighted kappa",
    "kappa": "kappa",
    "severe_f1": "F1 on the severe levels",
    "macro_f1": "macro-F1",
    "detection_accuracy": "detection accuracy",
    "accuracy": "accuracy",
}
SIMULATED = "This study is simulated: no real model, judge or person took part."
NO_VALUE = "n/a"


def main_question(result: Json) -> Json:
    """The part of an audit that has the verdict."""
    question: Json = result["questions"][result["primary"]] if "questions" in result else result
    return question


def judge_on_trial(question: Json) -> Json:
    judge: Json = question["judges"][question["on_trial"]]
    return judge


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(number: float, noun: str, plural: str = "") -> str:
    return f"{number:,.0f} {noun if number == 1 else plural or noun + 's'}"


def number(value: float | None, style: str = ".2f") -> str:
    return NO_VALUE if value is None else format(value, "z" + style)


def span(estimate: Json, style: str = ".2f") -> str:
    return "" if estimate["value"] is None else f"{number(estimate['low'], style)} to {number(estimate['high'], style)}"


def with_span(estimate: Json, style: str = ".2f") -> str:
    return NO_VALUE if estimate["value"] is None else f"{number(estimate['value'], style)} ({span(estimate, style)})"


def negated(estimate: Json) -> Json:
    if estimate["value"] is None:
        return estimate
    return {"value": -estimate["value"], "low": -estimate["high"], "high": -estimate["low"]}


def level_title(question: Json, level: str) -> str:
    """A level's name, with its value where that is a short code."""
    name = question["scale"].get("names", {}).get(level)
    return level if not name else f"{level} {name}" if len(level) <= 2 else name


def verdict_kappa(question: Json) -> str:
    return "kappa_quadratic" if question["scale"]["ordered"] else "kappa"


def gwet_titles(question: Json) -> dict[str, str]:
    return {"gwet_ac1": "Gwet's AC1"} | ({"gwet_ac2": "Gwet's AC2"} if question["scale"]["ordered"] else {})


def verdict_reason(question: Json) -> str:
    name, judge = question["on_trial"], judge_on_trial(question)
    criteria = judge["criteria"]

    def those(outcome: str) -> list[str]:
        return [key for key, entry in criteria.items() if entry["verdict"] == outcome and entry["value"] is not None]

    def named(keys: list[str]) -> str:
        return joined([FIGURE_NAMES[key] for key in keys])

    if not question["design"]["labelled"]:
        return f"{name} has not been checked: no response in the sample has a human label yet."
    if judge["verdict"] == "pass":
        return f"{name} agrees well enough with the humans: each criterion's whole interval clears its threshold."
    if failed := those("fail"):
        verb = "fall" if len(failed) > 1 else "falls"
        return f"{name} disagrees too much with the humans: {named(failed)} {verb} short, beyond sampling error."
    parts = [f"{named(open_)} could be on either side of the threshold"] if (open_ := those("inconclusive")) else []
    for reason in dict.fromkeys(entry["reason"] for entry in criteria.values() if entry["value"] is None):
        keys = [key for key, entry in criteria.items() if entry.get("reason") == reason]
        parts.append(f"{named(keys)} can't be estimated ({reason})")
    alone = (
        "" if judge["point_verdict"] == "inconclusive" else f" The estimates alone would {judge['point_verdict']} it."
    )
    return f"These labels can't settle whether {name} is good enough: {'; '.join(parts)}.{alone}"


def criteria_level(question: Json) -> str:
    """95%, or more once the sample has several waves."""
    return f"{judge_on_trial(question)['criteria_level'] * 100:.4g}%"


def widened_for_waves(question: Json) -> str | None:
    if (looks := judge_on_trial(question)["looks"]) == 1:
        return None
    return f"The criteria have {criteria_level(question)} intervals, to allow for a look after each of {looks} waves."


def weak_reference(question: Json) -> str | None:
    from voirdire.validation.of_humans.humans import WEAK_ALPHA  # small commands load no statistics

    if not question["humans"]["weak"]:
        return None
    return (
        f"The human reference is weak: the annotators' alpha is {number(question['humans']['alpha']['value'], '.3f')}, "
        f"under {WEAK_ALPHA}, so some of the judge's errors may be theirs."
    )


def describe_overlap(question: Json) -> str | None:
    """Name the annotators whom the agreement omits, and those whose items were matched by text."""
    humans, sentences = question["humans"], []
    if matched_names := humans.get("matched_by_text"):
        sentences.append(
            f"The items of {listed(matched_names)} have ids of their own, and were matched to the "
            "others' by their text."
        )
    if humans["alpha_items"] and (omitted_names := humans["not_compared"]):
        sentences.append(
            f"The agreement leaves out {listed(omitted_names)}: nobody else labelled any of their "
            "items. Give them shared items, or the same ids for the same items."
        )
    return " ".join(sentences) or None


def reference_rule(question: Json) -> str | None:
    """Where the user asked for another rule than the vote."""
    from voirdire.validation.of_humans.reference_choice import (
        LEAST_FOR_DAWID_SKENE,  # small commands load no statistics
    )

    reference = question["humans"]["reference"]
    if reference["asked"] == VOTE:
        return None
    if reference["method"] == VOTE:
        return f"The reference is the vote: Dawid-Skene needs {LEAST_FOR_DAWID_SKENE} annotators."
    return (
        f"The reference is Dawid-Skene's, which differs from the vote on {count(reference['changed'], 'item')}. "
        "The intervals allow for how that fit varies from sample to sample."
    )


def pairs_left_out(question: Json) -> str | None:
    if not (more := question["humans"]["pairs_left_out"]):
        return None
    return f"Only the pairs with the most items in common are listed, and not the other {more:,}."


def provisional_reason(question: Json) -> str | None:
    """Return the `provisional_reasons` of a question's or a judge's JSON as one paragraph."""
    return " ".join(question["provisional_reasons"]) or None


def describe_other_questions(result: Json) -> list[str]:
    """Return a sentence on the verdicts of the judged questions in `result` but the primary one."""
    verdicts = [
        f"{name} {question['verdict']}" + " (provisional)" * question["provisional"]
        for name, question in result.get("questions", {}).items()
        if name != result["primary"] and question["verdict"]
    ]
    return [f"Other questions: {', '.join(verdicts)}."] if verdicts else []


def describe_failed_questions(result: Json) -> str | None:
    """Return a warning if another question's `fail` overrides a pass on the primary one."""
    audits = result.get("questions", {})
    names = [name for name, question in audits.items() if question["verdict"] == "fail"]
    if not names or main_question(result)["verdict"] != "pass":
        return None
    return f"The audit does not pass as a whole: the verdict on {joined(names)} is a fail."


def list_secondary_reasons(result: Json) -> list[str]:
    """Return why other judges and questions are provisional, less the main verdict's reasons."""
    primary = main_question(result)
    entries = primary["judges"].values()
    judge_reasons = [reason for entry in entries for reason in entry["provisional_reasons"]]
    question_reasons = [
        f"On {name}: {reason}"
        for name, question in result.get("questions", {}).items()
        for reason in question["provisional_reasons"]
        if question["verdict"] and reason not in judge_reasons
    ]
    reasons = dict.fromkeys([*judge_reasons, *question_reasons])
    return [reason for reason in reasons if reason not in primary["provisional_reasons"]]


def standing(result: Json) -> str:
    """What a table must say of itself when it is shown apart from its audit."""
    question = main_question(result)
    checked = bool(question["design"]["labelled"])
    marks = [
        f"Judge: {question['on_trial']}." * bool(question["on_trial"]),
        f"Question: {result.get('primary')}." * (len(result.get("questions", ())) > 1),
        "Provisional." * question["provisional"] if checked else "Not yet checked by humans.",
        "Simulated data." * bool(result.get("simulated")),
    ]
    return " ".join(filter(None, marks))


def basis(question: Json) -> str:
    """What the figures rest on, and what was assumed."""
    design = question["design"]
    labelled = f"{design['labelled']:,} of {design['responses']:,} responses labelled"
    return {
        "stratified": f"{labelled}, weighted by their {count(design['strata'], 'stratum', 'strata')}.",
        "assumed": f"{labelled}; with no design, they are assumed random within model and judge level.",
        "census": f"All {design['responses']:,} rows are taken as the whole benchmark; for a sample, give --weight.",
        "weights": f"{count(design['labelled'], 'labelled response')}, with the weights that were given.",
    }[design["kind"]]


def describe_design_limits(design: Json) -> list[str]:
    """Return what `design` leaves out of the claim, and what it takes from earlier samples."""
    sentences = []
    if design["excluded"]:
        sentences.append(
            "The verdict and the rates cover only responses that have text, and exclude "
            f"{count(design['excluded'], 'response')} without."
        )
    if design["two_phase"]:
        sentences.append("The sample was drawn from a weighted sample, and both weights apply.")
    if label_count := sum(wave["n"] for wave in design.get("waves", ()) if wave["seed"] is None):
        sentences.append(f"Labelled outside a draw, and stated to be random: {count(label_count, 'response')}.")
    return sentences


def counted_as_wrong(judge: Json) -> int:
    return int(judge["unparsed"] - judge["not_judged"] * judge["in_part"])


def cautions(question: Json) -> list[str]:
    """Whatever else a reader must know to take the figures rightly."""
    design, judge, scale = question["design"], judge_on_trial(question), question["scale"]
    notes = []
    notes += describe_design_limits(design)
    if scale["inferred"]:
        # Only a study's scale has names.
        setting = "in study.yaml" if "names" in scale else "with --levels"
        notes.append(f"Inferred scale: {scale_text(scale)}; change it {setting}.")
    if judge.get("declared_independent"):
        notes.append("The judge is declared not to have been tuned on the human labels.")
    if failed := counted_as_wrong(judge):
        never = f" ({judge['not_judged']:,} never loaded)" if judge["not_judged"] and not judge["in_part"] else ""
        notes.append(f"Unparsed, and counted as wrong: {count(failed, 'answer')}{never}.")
    if judge["in_part"] and judge["not_judged"]:
        notes.append(
            f"Not judged: {count(judge['not_judged'], 'response')}; the rest are weighted up to stand for them."
        )
    if judge.get("detection_unparsed"):
        notes.append(f"Unparsed on detection: {count(judge['detection_unparsed'], 'answer')}.")
    if judge.get("shortened"):
        notes.append(f"Too long for the judge, and shortened in the middle: {count(judge['shortened'], 'response')}.")
    if judge.get("forced"):
        notes.append(f"The judge would more likely have written no label on {count(judge['forced'], 'response')}.")
    if not scale["positive"]:
        notes.append("No level is marked positive, so the models have no rate.")
    if not design["labelled"]:
        return notes
    if widened := widened_for_waves(question):
        notes.append(widened)
    for name, other in question["judges"].items():
        if other["labelled"] < design["labelled"] and "setup" in other:
            notes.append(f"{name} is scored on the {count(other['labelled'], 'labelled response')} that it has judged.")
    if rule := reference_rule(question):
        notes.append(rule)
    if judge["untested"]:
        notes.append(f"Untested, as no labelled item has it: level {joined(judge['untested'])}.")
    for key, text in (
        ("skipped", "Skipped by everybody, so any label is allowed for: {}."),
        ("outside_sample", "Labelled outside the sample, and left out: {}."),
    ):
        if design[key]:
            notes.append(text.format(count(design[key], "response")))
    if empty := design["strata_without_labels"]:
        notes.append(f"The limits allow for any labels in {count(empty, 'empty stratum', 'empty strata')}.")
    return notes


def weakest_level(question: Json) -> str | None:
    levels = judge_on_trial(question)["levels"]
    scored = {level: entry for level, entry in levels.items() if entry["f1"]["value"] is not None}
    level = min(scored, key=lambda level: scored[level]["f1"]["value"], default=None)
    if level is None or scored[level]["f1"]["value"] == 1:
        return None
    return f"Weakest level: {level_title(question, level)}, with F1 {with_span(scored[level]['f1'])}."


def rate_meaning(question: Json) -> str:
    if question["rate_from_detection"]:
        return "the share of its responses that are detected"
    levels = [level_title(question, level) for level in question["scale"]["positive"]]
    return f"the share of its responses at a positive level ({', '.join(levels)})"


def scale_text(scale: Json) -> str:
    return " < ".join(scale["levels"]) if scale["ordered"] else f"{', '.join(scale['levels'])} (unordered)"
