"""Gives the rows of a file the model, and more, that only its name or the user can tell."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, takewhile
from pathlib import Path

import pandas as pd

from voirdire.data.cells import folded
from voirdire.data.errors import InputError, quoted
from voirdire.data.imports.parts import Part
from voirdire.data.table import Table

PLACEHOLDERS = ("model", "condition", "run", "annotator")
RESPONSE_COLUMNS = ("response", "completion", "output", "generation")
PROMPT_COLUMNS = ("question", "instruction", "input")
ARM = ("model", "condition", "run")
# Two models' answers to the same prompts differ in more than this share. A corrected copy's do not.
DIFFERING = 0.2
HOW = "Give it with --model-name NAME, or take it from the files' names, as in --from-name 'results_{model}'."

# For the names of some columns, those of them that the study has, for each response.
Stored = Callable[[Sequence[str]], pd.DataFrame]


def stated(table: Table, model: str | None, pattern: str | None) -> dict[str, str]:
    """What the user's options say of all the rows of this file."""
    values = {"model": model.strip()} if model else {}
    if not pattern:
        return values
    pieces = re.split(r"(\{[^{}]*\}|\*)", pattern)
    names = [piece[1:-1] for piece in pieces[1::2] if piece != "*"]
    if not names or len(set(names)) < len(names) or not set(names) <= set(PLACEHOLDERS):
        raise InputError(f"--from-name {quoted(pattern)} needs some of {{{'}, {'.join(PLACEHOLDERS)}}}, each once.")
    parts = (
        re.escape(piece) if at % 2 == 0 else "[^/]*" if piece == "*" else f"(?P<{piece[1:-1]}>[^/]+)"
        for at, piece in enumerate(pieces)
    )
    path, search = Path(table.source).absolute(), re.compile(f"/{''.join(parts)}$").search
    if not (found := search(path.with_suffix("").as_posix()) or search(path.as_posix())):
        raise InputError(f"{table.source} does not match --from-name {quoted(pattern)}. Use * for what varies.")
    return found.groupdict() | values


def with_stated(table: Table, values: Mapping[str, str]) -> Table:
    for name, value in values.items():
        column = table.find(name)
        if column and len({folded(text) for text in table.frame[column]} - {""}) > 1:
            raise InputError(f"{table.source} has several values in {quoted(column)}. Give it no other {name}.")
        table = table.with_column(column or name, value)
    return table


def with_own_ids(part: Part, values: Mapping[str, str]) -> Part:
    """The ids in one model's file name its prompts, and the next model's file has the same ones."""
    arm = [values[name] for name in ARM if name in values]
    if not arm or "id" not in part.fields or part.table.harness:
        return part
    ids = part.texts("id")
    if "prompt_id" not in part.fields:
        part = part.with_field("prompt_id", ids)
    return part.with_field("id", [given and "/".join([*arm, given]) for given in ids])


def with_stated_ids(part: Part, values: Mapping[str, str], added: Sequence[str], stored: Stored | None) -> Part:
    """A file that was imported before its model was stated keeps its ids. `added` are the fields that it lacked."""
    renamed = with_own_ids(part, values)
    arm = {name: values[name] for name in ARM if name in values}
    if not stored or not arm or part.table.harness:
        return renamed
    known = stored(("id", *arm))
    if known.empty or not set(known["id"]).isdisjoint(renamed.ids):
        return renamed
    frame = part.table.frame.drop(columns=[part.fields[name] for name in added if name in part.fields])
    fields = {name: column for name, column in part.fields.items() if name not in added}
    bare = replace(part, table=replace(part.table, frame=frame), fields=fields)
    for name, value in arm.items():
        known = known[known[name].map(folded).isin(["", folded(value)])]
    if (known := known[known["id"].isin(bare.ids)]).empty:
        return renamed
    same = set(known["id"]).issuperset(bare.ids) if bare.is_anonymous else _is_stored(bare, stored)
    if same is None and (known[list(arm)] == "").any(axis=None):
        raise InputError(
            f"{part.table.source}: the study has its ids, such as {quoted(known['id'].iloc[0])}, with no "
            f"{' or '.join(arm)}, and no text shows whether these are the same responses. If they are, add --id COL. "
            "If not, start a new study and give each file its model."
        )
    keeps = not part.only_human_labels if same is None else same
    return _with_stored_ids(part, bare.ids, stored) if keeps else renamed


def _is_stored(part: Part, stored: Stored) -> bool | None:
    """Whether the study has these answers under the file's own ids. None if there is no text to compare."""
    if (column := _answer_column(part)) is None:
        return None
    answer = "response" if "response" in part.fields else column
    if answer not in (known := stored(("id", "prompt", answer))):
        return None
    ours = _gists(part.ids, part.table.frame[column])
    theirs = _gists(known["id"], known[answer])
    if (differ := _differ(ours, theirs)) is not False:
        return None if differ is None else False
    if part.fields.keys() & {"id", "prompt_id"}:
        return True
    # Ids made from the text are also shared where two models chance to answer alike.
    asked = part.ids
    if "prompt" in part.fields:
        prompts = {text.strip() for text in known["prompt"]}
        asked = [name for name, text in zip(part.ids, part.texts("prompt"), strict=True) if text in prompts]
    return sum(name in ours and name not in theirs for name in asked) <= DIFFERING * len(asked)


def _with_stored_ids(part: Part, ids: Sequence[str], stored: Stored) -> Part:
    """Its ids still name its prompts, as those of the next model's file will."""
    if "id" in part.fields and "prompt_id" not in part.fields:
        known = stored(("id", "prompt_id"))
        before = dict(zip(known["id"], known["prompt_id"], strict=True))
        part = part.with_field("prompt_id", [before.get(name) or name for name in ids])
    return part.with_ids(ids)


def with_models(parts: Sequence[Part], stored: Stored | None) -> list[Part]:
    """Files that name no model, and answer the same prompts differently, are each one model's."""
    has_models = bool(stored and any(stored(("model",))["model"]))
    if len(parts) == 1 and not has_models:
        return list(parts)
    answers = {at: found for at, part in enumerate(parts) if (found := _answers(part))}
    kept = {at for at in answers if stored and _is_stored(parts[at], stored)}
    if kept == answers.keys():
        return list(parts)
    sought = [at for at in answers if has_models and at not in kept]
    models = {at: name for at in sought if stored and (name := _stored_model(parts[at], answers[at], stored))}
    groups: list[list[int]] = []
    for at in answers:
        group = next((each for each in groups if _differ(answers[each[0]], answers[at]) is False), None)
        groups.append([at]) if group is None else group.append(at)
    rivals = {(one[0], other[0]): _differ(answers[one[0]], answers[other[0]]) for one, other in combinations(groups, 2)}
    if any(rivals.values()):
        for first, second in filter(rivals.get, rivals):
            _check_prompts(parts[first], parts[second])
        paths = [[Path(parts[at].table.source) for at in group] for group in groups]
        names = _names(paths)
        if not all(rivals.values()) or len(set(map(folded, names)) - {""}) < len(names):
            one, other = (parts[at].table.source for at in max(rivals, key=lambda pair: bool(rivals[pair])))
            raise InputError(f"{one} and {other} answer the same prompts differently, and name no model. {HOW}")
        models = {at: name for group, name in zip(groups, names, strict=True) for at in group} | models
    named = list(parts)
    for at, name in models.items():
        part = parts[at].with_field("model", name)
        if stored and at in kept:
            known = stored(("id", "model"))
            if any(known["model"][known["id"].isin(parts[at].ids)]):
                continue
            part = _with_stored_ids(part, parts[at].ids, stored)
        else:
            part = with_own_ids(part, {"model": name})
        named[at] = part.noting(f"The file names no model, so it is taken to be {quoted(name)}. See --from-name.")
    return named


def _check_prompts(one: Part, other: Part) -> None:
    """Two batches of one model, whose ids start again, would pass for two models."""
    if _differ(_prompts(one), _prompts(other)):
        raise InputError(
            f"{one.table.source} and {other.table.source} give the same ids to different prompts. If they are "
            "batches, give each response its own id. If each is one model's, say so with --from-name."
        )


def _prompts(part: Part) -> dict[str, int]:
    column = part.fields.get("prompt") or next(filter(None, map(part.table.find, PROMPT_COLUMNS)), None)
    columns = _columns(part)
    return _gists(part.texts(columns[0]), part.table.frame[column]) if column and columns else {}


def _answer_column(part: Part) -> str | None:
    return part.fields.get("response") or next(filter(None, map(part.table.find, RESPONSE_COLUMNS)), None)


def _columns(part: Part) -> tuple[str, str] | None:
    """The field that names the prompt, and the column of the answer."""
    key = next((name for name in ("id", "prompt_id", "prompt") if name in part.fields), None)
    answer = _answer_column(part)
    return (key, answer) if key and answer and not part.fields.keys() & set(ARM) else None


def _gists(keys: Iterable[str], texts: Iterable[str]) -> dict[str, int]:
    return {key.strip(): hash(" ".join(text.split())) for key, text in zip(keys, texts, strict=True) if text.strip()}


def _answers(part: Part) -> dict[str, int]:
    if (columns := _columns(part)) is None or part.table.source == Table.source:
        return {}
    return _gists(part.texts(columns[0]), part.table.frame[columns[1]])


def _differ(one: Mapping[str, int], other: Mapping[str, int]) -> bool | None:
    """None if they have no prompt in common."""
    shared = one.keys() & other.keys() - {""}
    return sum(one[key] != other[key] for key in shared) > DIFFERING * len(shared) if shared else None


def _stored_model(part: Part, answers: Mapping[str, int], stored: Stored) -> str | None:
    """The model under which an earlier import stored these answers."""
    key, answer = _columns(part) or ("", "")
    key, answer = "prompt" if key == "prompt" else "prompt_id", "response" if "response" in part.fields else answer
    known = stored(("id", "model", key, answer))
    if answer not in known:
        return None
    for model, rows in known.groupby("model"):
        theirs = _gists(rows[key], rows[answer])
        if model and answers.keys() <= theirs.keys() and _differ(answers, theirs) is False:
            return str(model)
    return None


def _names(groups: Sequence[Sequence[Path]]) -> list[str]:
    """What the names of each group's files have in common, without what those of all the groups have."""
    for depth in (1, 2, 3):  # the model may be in a folder's name
        stems = [["/".join(path.absolute().with_suffix("").parts[-depth:]) for path in group] for group in groups]
        words = [_common_start([re.split(r"([_ /])", stem) for stem in group]) for group in stems]
        start, end = (len(_common_start([each[::step] for each in words])) for step in (1, -1))
        names = ["".join(each[start : len(each) - end]).strip("_ /") for each in words]
        if all(names) and len(set(names)) == len(names):
            break
    return names


def _common_start(lists: Sequence[Sequence[str]]) -> list[str]:
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False))]
