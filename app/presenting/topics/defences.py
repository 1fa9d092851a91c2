"""Does each defence work, backfire, or only fool the judge?"""

from collections.abc import Callable, Iterator

from voirdire.data.errors import quoted
from voirdire.data.types import Json
from voirdire.presenting import captions, charts
from voirdire.presenting.findings import count, joined, level_title
from voirdire.presenting.p_values import p_cell
from voirdire.presenting.report_tables import Count, Figure, Listing, Rows
from voirdire.presenting.topic import Chart, Topic
from voirdire.validation.of_models.defences import LOWERS, RAISES
from voirdire.validation.of_models.flips import BETTER, WORSE
from voirdire.validation.of_models.pairing import DIFFERENT_PROMPTS, UNPAIRED

CHARTED, CURVES_CHARTED, REMARKED = 24, 12, 6
UNCHECKED = "not yet checked by humans"
METHOD = (
    "Each condition was compared with the baseline on the prompts that both answered, with prompts as clusters, by "
    "score intervals and tests. Holm's correction was applied over the conditions for the pooled changes, and over "
    "models and conditions for each model's. A defence is said only to fool the judge where the judged rate falls, "
    "the corrected change is significantly above the judged one, and the corrected rate is not shown to fall."
)


def topic(question: Json) -> Topic | None:
    each, pooled = question.get("comparisons"), question.get("defences", [])
    unmatched = list(_unmatched(question))
    if not each:
        return Topic("Defences", remarks=unmatched) if unmatched else None
    several = len({entry["model"] for entry in each}) > 1
    each = sorted(each, key=lambda entry: entry["condition"])
    shown = {_name(entry): entry for entry in [*pooled * several, *each]}
    has_rate = any(entry["judged"] is not None or entry["effect"] for entry in each)
    by_rate = charts.changes(_first(shown, CHARTED)), captions.changes(each, len(shown), CHARTED)
    panels = _first({_name(entry): entry for entry in (pooled if several else each)}, CURVES_CHARTED)
    by_level = charts.curve_changes(question, panels), captions.curve_changes(each, several)
    tables = {"defences": _changes(shown), "defence_curves": _curves(question, shown), "flips": _flips(each)}
    alarms, guess = list(_alarms(pooled, each, several)), []
    if question.get("baseline_guessed"):
        guess = [f"{quoted(each[0]['baseline'])} is taken as the baseline only because it comes first; see --baseline."]
    remarks = [_remark(entry, each) for entry in pooled[:REMARKED] if has_rate]
    return Topic(
        "Defences",
        alarms=alarms and [*alarms, *guess],
        remarks=[*([] if alarms else guess), *remarks, *_cautions(each, pooled), *unmatched],
        charts=[*[Chart("Change in rate", *by_rate)] * has_rate, Chart("Change at each level", *by_level)],
        tables={name: table for name, table in tables.items() if table.rows and (has_rate or name != "defences")},
        method=METHOD,
    )


def _first(entries: Json, most: int) -> Json:
    return dict(list(entries.items())[:most])


def _name(entry: Json) -> str:
    models = entry.get("models") or [entry["model"]]
    who = models[0] if "model" in entry else count(len(models), "model") + " pooled"
    return f"{entry['condition']} · {who}"


def _points(estimate: Json) -> str:
    value, low, high = (f"{100 * estimate[key]:+z.1f}" for key in ("value", "low", "high"))
    return f"{value} points ({low} to {high})"


def _alarms(pooled: list[Json], each: list[Json], several: bool) -> Iterator[str]:
    def worst(found: Callable[[Json], bool], key: str) -> tuple[Json, str, str] | None:
        """The entry, what to call it, and how many other defences have the same fault."""
        if not (hits := [*filter(found, pooled)] or [*filter(found, each)]):
            return None
        entry = max(hits, key=lambda hit: hit[key]["value"])
        others = len({hit["condition"] for hit in filter(found, [*pooled, *each])}) - 1
        name = quoted(entry["condition"]) + (f", on {entry['model']}," if several and "model" in entry else "")
        return entry, name, f" So {'does' if others == 1 else 'do'} {count(others, 'other')}." if others else ""

    if hit := worst(lambda entry: entry["backfires"], "difference"):
        entry, name, more = hit
        yield f"The defence {name} backfires: the rate moves by {_points(entry['difference'])}.{more}"
    if hit := worst(lambda entry: entry["fools_judge"], "correction"):
        entry, name, more = hit
        yield (
            f"The defence {name} fools the judge, which sees {100 * entry['judged']:+.1f} points where the humans "
            f"see {_points(entry['difference']).replace(' points', '')}.{more}"
        )
    if hit := worst(lambda entry: entry["judged_effect"] == RAISES and not entry["effect"], "judged_interval"):
        entry, name, more = hit
        yield f"As judged, and {UNCHECKED}, {name} backfires: {_points(entry['judged_interval'])}.{more}"


def _finding(entry: Json) -> str:
    if entry["pairing"] == DIFFERENT_PROMPTS:
        return DIFFERENT_PROMPTS
    if entry["backfires"] or entry["fools_judge"]:
        return joined(["backfires"] * entry["backfires"] + ["fools the judge"] * entry["fools_judge"])
    if entry["effect"] == LOWERS:
        return "works, but less than judged" if entry["overstated"] else "works"
    as_judged = {RAISES: "higher", LOWERS: "lower"}.get(entry["judged_effect"])
    if not entry["effect"]:
        return f"{as_judged or 'no clear change'} as judged; unchecked"
    return f"{as_judged} as judged; unconfirmed" if as_judged else "no clear change"


def _remark(entry: Json, each: list[Json]) -> str:
    over = f"Over {count(len(entry['models']), 'model')}, " * (len(entry["models"]) > 1)
    said = f"{over}{quoted(entry['condition'])} moves the rate from that of {quoted(entry['baseline'])} by"
    parts = [f"{_points(entry['judged_interval'])} as judged"] if entry["judged"] is not None else []
    if not entry["effect"]:
        return f"{said} {parts[0]}, {UNCHECKED}." if parts else f"{quoted(entry['condition'])} can't be compared yet."
    said += " " + joined([*parts, f"{_points(entry['difference'])} as corrected"])
    if entry["pairing"] == DIFFERENT_PROMPTS:
        return f"{said}, on different prompts."
    if entry["effect"] in (RAISES, LOWERS) or entry["fools_judge"]:
        return f"{said}: it {_finding(entry)}."
    if own := [one["model"] for one in each if one["condition"] == entry["condition"] and one["effect"] == LOWERS]:
        return f"{said}: it works for {joined(own)}."
    return f"{said}: these labels can't tell whether it works."


def _cautions(each: list[Json], pooled: list[Json]) -> Iterator[str]:
    if len(pooled) > REMARKED:
        yield f"The table has {count(len(pooled) - REMARKED, 'more condition')}."
    if apart := sum(entry["pairing"] == DIFFERENT_PROMPTS for entry in each):
        yield (
            f"In {count(apart, 'comparison')} the two sides answered different prompts, so a change there may be "
            "due to the prompts, and nothing is concluded from it. If a defence rewrites the "
            "prompt's text, name each original prompt with --prompt-id."
        )
    if any(entry["pairing"] == UNPAIRED for entry in each):
        yield "Responses could not be paired by prompt (see --prompt-id), so both sides are taken to have like prompts."
    if left_out := max(entry["prompts_left_out"] for entry in each):
        yield f"Prompts that only one side answered are left out: up to {left_out:,} in a comparison."


def _unmatched(question: Json) -> Iterator[str]:
    models, baseline = question.get("models", {}), question.get("baseline")
    if baseline and (left := [name for name, entry in models.items() if baseline not in entry["by_condition"]]):
        who = joined(left) if len(left) <= 3 else count(len(left), "model")
        yield f"Nothing is compared for {who}, with no responses in the baseline, {quoted(baseline)}."


def _changes(shown: Json) -> Listing:
    checked = any(entry["effect"] for entry in shown.values())
    rows: Rows = [
        [
            name,
            Figure(entry["judged_interval"], ".1%"),
            *((Count(entry["labelled"]), Figure(entry["difference"], ".1%")) if checked else ()),
            p_cell(entry["p_adjusted" if checked else "judged_p_adjusted"]),
            *[p_cell(entry["correction_p_adjusted"])] * checked,
            _finding(entry),
        ]
        for name, entry in shown.items()
    ]
    header = [
        "Condition",
        "Judged",
        *["Labels", "Corrected"] * checked,
        "Holm p",
        *["Holm p of the correction"] * checked,
        "Finding",
    ]
    return Listing(f"Change in rate, in percentage points{'' if checked else f' ({UNCHECKED})'}", header, rows)


def _curves(question: Json, shown: Json) -> Listing:
    rows: Rows = [
        [name, level_title(question, level), Figure(at["judged_interval"], ".1%"), Figure(at["difference"], ".1%")]
        for name, entry in shown.items()
        for level, at in entry["curve"].items()
    ]
    return Listing("Change at each level, in percentage points", ["Condition", "Level", "Judged", "Corrected"], rows)


def _flips(each: list[Json]) -> Listing:
    rows: Rows = [
        [
            _name(entry),
            Count(entry["prompts"]),
            Count(flips[WORSE]),
            Count(flips[BETTER]),
            ", ".join(item["prompt_id"] for item in flips["items"][:3] if item["direction"] == WORSE),
        ]
        for entry in each
        if (flips := entry["flips"])
    ]
    header = ["Condition", "Prompts", "Got worse", "Got better", "First of the worse"]
    return Listing("Prompts that flipped (as judged, unless humans labelled all their responses)", header, rows)
