"""A plan in plain words. The terminal, the report and the dashboard say the same things."""

from voirdire.data.types import Json
from voirdire.presenting.findings import FIGURE_NAMES, capitalised, count, joined, number
from voirdire.presenting.report_tables import Count, Listing, Rows

SOURCES = {"given": "as given", "measured": "as so far", "team": "as the team works", "assumed": "assumed"}
DRAWN_BY_USER = (
    "The new labels must be drawn at random, in the same way as those so far. Give them their wave's number in a "
    "column sample_wave, so that the verdict allows for the further look."
)


def chance(share: float) -> str:
    """Rounded down to a step of 5%, which is as close as the forecasts are."""
    return "90% or more" if share >= 0.9 else "under 5%" if share < 0.05 else f"{int(share * 20 + 1e-9) / 20:.0%}"


def hours(amount: float) -> str:
    return count(max(round(amount * 60), 1), "minute") if amount < 1.5 else count(amount, "hour")


def _aim(goal: Json) -> str:
    if goal["kind"] == "verdict":
        return "settle the verdict"
    if goal["kind"] == "separate":
        return f"separate {joined(list(goal['rates']))}"
    subject = "every model's rate" if goal["figure"] == "rates" else FIGURE_NAMES[goal["figure"]]
    return f"narrow the interval of {subject} to {goal['width']:g}"


def _labels(plan: Json, labels: int) -> str:
    return count(labels, "more label" if plan["labelled"] or plan["outstanding"] else "label")


def headline(plan: Json) -> str:
    goal, aim, outcome = plan["goal"], _aim(plan["goal"]), plan["outcome"]
    if outcome == "met" and plan["provisional_reasons"]:
        return " ".join([f"So far {_standing(goal)}", *plan["provisional_reasons"]])
    if outcome == "met":
        return "No more labels are needed: " + _standing(goal)
    if outcome == "awaiting":
        return (
            f"Draw no more yet: the {count(plan['outstanding'], 'label')} still out should {aim} "
            f"(chance: {chance(plan['chance'])})."
        )
    if plan["labels"]:
        beyond = f", beyond the {plan['outstanding']:,} still out," * bool(plan["outstanding"])
        return (
            f"{_labels(plan, plan['labels'])}{beyond} {'might' if outcome == 'given' else 'should'} {aim} "
            f"(chance: {chance(plan['chance'])}), in about {hours(plan['hours'])} of the annotators' time."
        )
    if not plan["options"]:
        return f"No number of labels would {aim}: every response has been sampled. Only more responses can."
    most = plan["options"][-1]
    if outcome == "benchmark_too_small":
        return (
            f"No number of labels is likely enough to {aim}: the benchmark is too small. With every response "
            f"labelled the chance is {chance(most['chance'])}, and only more responses"
            f"{', or fewer skips,' * bool(plan['skipped'])} can raise it."
        )
    return (
        f"No practical number of labels is likely enough to {aim}: even with {_labels(plan, most['labels'])} the "
        f"chance is {chance(most['chance'])}."
    )


def _standing(goal: Json) -> str:
    if goal["kind"] == "verdict":
        return f"the {'provisional ' * goal['provisional']}verdict is {goal['verdict']}."
    if goal["kind"] == "separate":
        return f"the audit already separates {joined(list(goal['rates']))}."
    return f"the {'widest ' * (goal['figure'] == 'rates')}interval is {goal['now']:.3f} wide."


def reasons(plan: Json) -> list[str]:
    """Which way it would go, and what more labels can't mend."""
    goal, said = plan["goal"], []
    chosen: Json = next((option for option in plan["options"] if option["labels"] == plan["labels"]), {})
    if "pass" in chosen:
        said.append(f"The chance of a pass is {chance(chosen['pass'])}, and of a fail {chance(chosen['fail'])}.")
    if goal.get("now") is not None and plan["outcome"] != "met":
        said.append(f"Today {_standing(goal)}")
    no_number = "no number of labels" if plan["options"] and plan["options"][-1]["labels"] == plan["left"] else ""
    never = f"{no_number or 'no practical number of labels'} would"
    if goal["kind"] == "separate" and plan["too_close"]:
        rates = joined([number(rate["value"], ".1%") for rate in goal["rates"].values()])
        said.append(f"The two corrected rates are {rates}: if they are truly that close, {never} part them.")
    elif plan["too_close"]:
        for name in plan["too_close"]:
            entry = goal["criteria"][name]
            place = "sits on" if abs(entry["value"] - entry["threshold"]) < 0.01 else "is too near"
            said.append(
                f"{capitalised(FIGURE_NAMES[name])} {place} its threshold ({entry['value']:.3f} against "
                f"{entry['threshold']:g}): if it is truly that close, {never} settle it."
            )
    if plan["labels"] is None and not any(option.get("pass") for option in plan["options"]):
        for name, entry in goal.get("criteria", {}).items():
            if entry["value"] is None and plan["labelled"]:
                said.append(f"No pass is possible while {FIGURE_NAMES[name]} can't be estimated ({entry['reason']}).")
    if plan["labels"] is None and plan["even_odds"]:
        said.append(f"For even odds or better, take {_labels(plan, plan['even_odds'])}.")
    if plan["next_wave"] and plan["next_wave"] < (plan["labels"] or plan["even_odds"] or plan["left"]):
        said.append(f"Start with {plan['next_wave']:,}, and plan again from what they show.")
    if plan["skipped"] and plan["outcome"] != "met":
        said.append(
            f"Everybody skipped {count(plan['skipped'], 'item')}. More labels don't shrink the allowance for skips, "
            "but labelling those items would."
        )
    return said


def assumptions(plan: Json) -> list[str]:
    if not plan["options"]:
        return []
    effort = plan["effort"]
    basis = (
        f"The chances allow for the uncertainty of today's estimates, from {count(plan['labelled'], 'label')}."
        if plan["labelled"]
        else f"With no human label yet, the chances assume that about {plan['assumed_precision']:.0%} of the judge's "
        "labels are right (--precision)."
    )
    return [
        basis,
        *[DRAWN_BY_USER] * (plan["drawn_by"] == "user"),
        f"A label is one labelled response. Answers for each: {effort['labels_per_item']:.3g} "
        f"({SOURCES[effort['labels_per_item_source']]}; --labels-per-item). Seconds for an answer: "
        f"{effort['seconds']:.0f} ({SOURCES[effort['seconds_source']]}; --seconds).",
    ]


def options(plan: Json) -> Listing | None:
    if len(plan["options"]) < 2:
        return None
    further = {"verdict": ["Of a pass", "Of a fail"], "width": ["Likely width"], "separate": []}[plan["goal"]["kind"]]
    rows: Rows = [
        [
            Count(option["labels"]),
            Count(round(option["hours"], 1)),
            *(chance(option[key]) for key in ("chance", "pass", "fail") if key in option),
            *([f"{option['width']:.3f}"] if "width" in option else []),
        ]
        for option in plan["options"]
    ]
    heading = "More labels" if plan["labelled"] or plan["outstanding"] else "Labels"
    return Listing("What more labels would do", [heading, "Hours", "Chance", *further], rows)
