"""What is said of a bundle, when it is written and when it is audited."""

from voirdire.data.types import Json
from voirdire.presenting.findings import count, joined

OUTCOMES = {
    True: "From a bundle: every number equals that of the study's own audit.",
    False: "From a bundle: the numbers DIFFER from those of the study's own audit.",
    None: "From a bundle, with options that the study's own audit did not have.",
}
SUPERSEDED = (
    "From a bundle: the figures or the verdict DIFFER from the study's own audit, which predates "
    "the corrections of release 0.4.0. The results here include those corrections."
)


def audited(result: Json) -> str | None:
    if not (bundle := result.get("bundle")):
        return None
    is_superseded = bundle["reproduced"] is False and bundle["format"] == 1
    said = [SUPERSEDED if is_superseded else OUTCOMES[bundle["reproduced"]]]
    if differing := bundle["versions"]:
        changes = [f"{name} {each['bundle']} (here {each['here']})" for name, each in differing.items()]
        said.append(f"It was made with {joined(changes)}.")
    elif bundle["reproduced"] is False and not is_superseded:
        said.append("The versions are the same, so it may have been edited.")
    return " ".join(said)


def written(result: Json) -> list[str]:
    included = result["included"]
    parts = {"text": "prompts and responses", "names": "annotators' names", "ids": "ids"}
    left_out = [f"{words} (--with-{key})" for key, words in parts.items() if not included[key]]
    left_out += ["the names and values of other columns (--with-column)", "all notes"]
    said = [
        f"{result['file']}: a bundle of {count(result['rows'], 'response')}, {result['bytes'] / 1e6:.2f} MB.",
        f"Left out: {joined(left_out)}. Models, conditions, judges and the rubric are in it by name.",
    ]
    if result["pseudonyms"]:
        said.append(f"For your eyes: {joined([f'{name} is {alias}' for name, alias in result['pseudonyms'].items()])}.")
    if result["reproduced"]:
        return [*said, "Its audit was checked, and gives the study's numbers."]
    return [*said, "Its audit DIFFERS from the study's: a figure rests on a name that was left out. Add that part."]
