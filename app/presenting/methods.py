"""The methods paragraph of a paper, which claims only what the audit itself knows."""

from voirdire.data.ratings import DAWID_SKENE
from voirdire.data.types import Json
from voirdire.presenting.findings import (
    FIGURE_NAMES,
    SIMULATED,
    count,
    counted_as_wrong,
    criteria_level,
    describe_design_limits,
    describe_other_questions,
    describe_overlap,
    joined,
    judge_on_trial,
    main_question,
    number,
    provisional_reason,
    span,
    weak_reference,
    with_span,
)
from voirdire.presenting.topics import topics
from voirdire.validation.estimation.bootstrap import DRAWS

CHANNELS = {
    "own_server": "in Label Studio (on a server that kept each from the others' work)",
    "team_server": "in Label Studio (in separate projects, on a server that let each open the others')",
    "sheet": "in separate spreadsheets",
}


def methods_paragraph(result: Json, version: str) -> str:
    question = main_question(result)
    design, scale = question["design"], question["scale"]
    sentences = [
        SIMULATED if result.get("simulated") else None,
        f"We audited the judge {question['on_trial']} with voirdire {version}, on "
        f"{'an ordered' if scale['ordered'] else 'an unordered'} scale of {count(len(scale['levels']), 'level')}.",
        _run(judge_on_trial(question)),
        "We declared that the judge was not tuned on the human labels."
        if judge_on_trial(question).get("declared_independent")
        else None,
        _sample(design),
        *describe_design_limits(design),
        *(_labels(result, question) + _findings(question) if design["labelled"] else ["No label has been given yet."]),
        *(topic.method for topic in topics(question)),
        weak_reference(question),
        describe_overlap(question),
        *describe_other_questions(result),
        "The verdict is provisional." if question["provisional"] else None,
        provisional_reason(question),
    ]
    return " ".join(filter(None, sentences))


def _run(judge: Json) -> str | None:
    if not (setup := judge.get("setup")):
        return None
    shortened = f", and read {count(judge['shortened'], 'response')} shortened in the middle" * bool(judge["shortened"])
    return (
        f"The judge was {setup['model']} (revision {setup['revision']}, {setup['dtype']}, "
        f"prompt hash {setup['prompt_hash'][:12]}){shortened}."
    )


def _sample(design: Json) -> str:
    sampled, responses = f"{design['sampled']:,}", f"{design['responses']:,}"
    strata = count(design["strata"], "stratum", "strata")
    return {
        "stratified": f"We drew a stratified random sample of {sampled} of the {responses} responses, from {strata}, "
        "and weighted each label by its stratum's size over its number of labels.",
        "assumed": f"Of the {responses} responses, {sampled} were given to annotators. We took them to be a random "
        f"sample within {strata} of model and judge level, and weighted them accordingly.",
        "census": f"All {responses} responses were given to annotators.",
        "weights": f"A sample of {sampled} responses was weighted by its sampling weights.",
    }[design["kind"]]


def _labels(result: Json, question: Json) -> list[str | None]:
    design, humans = question["design"], question["humans"]
    annotators = [name for name, entry in humans["annotators"].items() if entry["labelled"]]
    blind = annotators and set(annotators) <= set(result.get("blind_annotators", ()))
    who = count(len(annotators), "simulated annotator" if result.get("simulated") else "annotator")
    # Of imported columns, neither the people behind them nor what those people saw is known.
    source = (
        f"Labels came from {who}, who were shown neither the judge's answer nor the model's name."
        if blind
        else f"Each had up to {count(len(annotators), 'human label')}."
    )
    vote = "median" if question["scale"]["ordered"] else "most common"
    rules = [f"the adjudicated label ({count(design['adjudicated'], 'item')})"] * bool(design["adjudicated"])
    if humans["reference"]["method"] == DAWID_SKENE:
        rules.append(
            "the likeliest level under Dawid and Skene's (1979) model of the annotators, fitted with the design's "
            "weights and a weak prior, and refitted by bootstrap to widen the intervals, "
            f"which differed from the {vote} label on {count(humans['reference']['changed'], 'item')}"
        )
    elif annotators and design["adjudicated"] < design["labelled"]:
        rules.append(
            f"the {vote} label, with tied labels sharing the item's weight" if annotators[1:] else "that label"
        )
    alpha = humans["alpha"]
    return [
        source if annotators else None,
        _channels(result, annotators),
        "Where an item went to two annotators who differed, a third was asked; agreement leaves those labels out."
        if result.get("third_on_dispute")
        else None,
        None
        if alpha["value"] is None
        else f"Krippendorff's {humans['alpha_level']} alpha among them was {number(alpha['value'])} "
        f"(95% interval {span(alpha)}).",
        f"The reference was {', else '.join(rules)}.",
        f"For the {count(design['skipped'], 'item')} that everybody skipped, the intervals allow for any label."
        if design["skipped"]
        else None,
    ]


def _channels(result: Json, annotators: list[str]) -> str | None:
    used = {place for name in annotators for place in result.get("channels", {}).get(name, ())}
    places = [words for place, words in CHANNELS.items() if place in used]
    return f"They worked {joined(places)}." if places else None


def _findings(question: Json) -> list[str | None]:
    judge, design = judge_on_trial(question), question["design"]
    figures = [
        f"{FIGURE_NAMES[name]} {'undefined' if entry['value'] is None else with_span(entry, '.3f')} "
        f"against a threshold of {entry['threshold']:g}"
        for name, entry in judge["criteria"].items()
    ]
    return [
        f"We counted the judge's {count(counted_as_wrong(judge), 'unparsed answer')} as wrong, except in the kappas, "
        "which are over answered responses."
        if counted_as_wrong(judge)
        else None,
        f"The judge was not run on {count(judge['not_judged'], 'response')}, so we weighted up the rest by stratum."
        if judge["in_part"] and judge["not_judged"]
        else None,
        f"The 95% intervals come from a rescaled Bayesian bootstrap ({DRAWS:,} draws, seed {design['seed']}) that "
        "allows for errors which the sample missed"
        + (", and for the correlation between responses to one prompt." if design["prompts_known"] else "."),
        f"As the sample was drawn in {judge['looks']} waves, we widened the criteria's intervals to "
        f"{criteria_level(question)} to keep false passes under 5% over all waves, however those were sized."
        if judge["looks"] > 1
        else None,
        f"The judge had {joined(figures)}.",
        "A judge passes if every lower limit reaches its threshold, and fails if any upper limit is below it; "
        f"the verdict was “{judge['verdict']}”.",
    ]
