"""The prompts that a benchmark sends, from a grid, a table or a list of lines."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from voirdire.data.cells import header_key, whole_characters
from voirdire.data.conditions import Chat, Condition
from voirdire.data.design import DESIGN_COLUMNS
from voirdire.data.errors import InputError, choices, listed, quoted
from voirdire.data.exporting import METADATA_COLUMN, STATUS_COLUMN
from voirdire.data.files import read_text
from voirdire.data.imports.gathering import text_table
from voirdire.data.prompt_grid import MAX_PROMPTS, Grid
from voirdire.data.readers import chat, read_table
from voirdire.data.store import collected, responses
from voirdire.data.table import Table
from voirdire.data.types import PathName
from voirdire.data.yaml_files import read_yaml

RESERVED = (*responses.FIELDS, *collected.COLUMNS, *DESIGN_COLUMNS, METADATA_COLUMN, STATUS_COLUMN)
ROLES = {"system": "system"} | dict.fromkeys(chat.USER, "user") | dict.fromkeys(chat.ASSISTANT, "assistant")


@dataclass(frozen=True)
class PromptSet:
    source: str
    ids: list[str]
    texts: list[str]
    """As a judge and the annotators see them."""
    variables: pd.DataFrame
    """What else is known of each, under the names that the study gives it."""
    notes: tuple[str, ...] = ()
    chats: Mapping[int, Chat] = field(default_factory=dict)
    """By position, those that are more than one message of the user's."""
    conditions: Mapping[str, Condition] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.ids)

    def turns(self, position: int) -> Chat:
        return self.chats.get(position) or [{"role": "user", "content": self.texts[position]}]


def read_prompts(
    source: PathName | pd.DataFrame, prompt: str | None, prompt_id: str | None, encoding: str
) -> PromptSet:
    """`prompt` and `prompt_id` name a table's columns, where they have other names."""
    if isinstance(source, pd.DataFrame):
        return _of_table(text_table(source), prompt, prompt_id)
    path = Path(source)
    if path.suffix.lower() in (".yaml", ".yml"):
        if prompt or prompt_id:
            raise InputError(f"{path} is a grid, and has no columns. Leave out --prompt and --prompt-id.")
        return _of_grid(path)
    if path.suffix.lower() == ".txt" and not prompt and (lines := _lines(path, encoding)):
        return _of_table(lines, None, prompt_id)
    expected = ["prompt", "prompt_id", "id", *chat.COLUMNS, *filter(None, [prompt, prompt_id])]
    table = read_table(path, expected, encoding)
    return _of_table(_unspaced(table) if path.suffix.lower() == ".csv" else table, prompt, prompt_id)


def _unspaced(table: Table) -> Table:
    """A space after each comma, which a whole column shows, is no part of a prompt."""
    if not any(all(cell.startswith(" ") for cell in table.frame[name]) for name in table.frame.columns[1:]):
        return table
    cells = {name: [cell.removeprefix(" ") for cell in column] for name, column in table.frame.items()}
    return replace(table, frame=pd.DataFrame(cells, table.frame.index, dtype=object))


def _of_grid(path: Path) -> PromptSet:
    grid = read_yaml(path, Grid)
    texts, columns = grid.expanded()
    if not all(map(str.strip, texts)):
        raise InputError(f"{path}: one of its prompts is empty. Remove the empty value, or add to the template.")
    texts, conditions = [*map(whole_characters, texts)], grid.conditions
    found = _with_free_names(PromptSet(str(path), _ids_of(texts), texts, columns.map(whole_characters)))
    return replace(found, conditions={name: each.beside(path.parent) for name, each in conditions.items()})


def _lines(path: Path, encoding: str) -> Table | None:
    """A text file has a prompt on each line, unless it begins with a table's header."""
    lines = read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    numbered = {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}
    header = next(iter(numbered.values()), "").translate(str.maketrans(",;|", "\t\t\t")).split("\t")
    if "prompt" in map(header_key, header):
        if len(header) > 1:
            return None
        del numbered[min(numbered)]
    return Table(pd.DataFrame({"prompt": numbered}, dtype=object), str(path)) if numbered else None


def _of_table(table: Table, prompt: str | None, prompt_id: str | None) -> PromptSet:
    column = table.pick(prompt, "prompt") or next(filter(None, map(table.find, chat.COLUMNS)), None)
    if column is None:
        known = choices("prompt", table.frame.columns)
        raise InputError(f"{table.source} has no column 'prompt'. Name the one to send, with --prompt COL. {known}")
    answered = table.find("response") not in (None, column)
    key = table.pick(prompt_id, "prompt_id") or (None if answered or prompt_id == "" else table.find("id"))
    table = _each_prompt_once(table, column, key) if answered else table
    if len(table) > MAX_PROMPTS:
        raise InputError(f"{table.source} has {len(table):,} prompts, and the limit is {MAX_PROMPTS:,}. Split it.")
    texts, chats = table.frame[column].tolist(), {}
    for at, cell in enumerate(texts):
        if turns := _chat_in(table, at, column, cell):
            texts[at], chats[at] = chat.transcript(turns), turns
        if not texts[at].strip():
            raise table.error(at, column, "the prompt is empty. Fill it in, or remove the row.")
    ids = _ids_of(texts)
    if key:
        ids = [given.strip() or made for given, made in zip(table.frame[key], ids, strict=True)]
        if (repeated := pd.Index(ids).duplicated()).any():
            at = int(repeated.argmax())
            problem = f"{quoted(ids[at])} is also the id of row {table.frame.index[ids.index(ids[at])]}."
            raise table.error(at, key, f"{problem} Give each prompt its own, or go by the text with --prompt-id ''.")
    if twins := len(texts) - len(set(texts)):
        table = table.noting(f"Prompts that repeat an earlier row's, and are sent again: {twins:,}.")
    if chats:
        table = table.noting(f"Prompts that are lists of messages, and are sent as chats: {len(chats):,}.")
    others = table.frame.drop(columns=[column, *filter(None, [key])])
    return _with_free_names(PromptSet(table.source, ids, texts, others, table.notes, chats))


def _each_prompt_once(table: Table, column: str, key: str | None) -> Table:
    """From a table of responses: its prompts, with the columns that are the same in all the rows of each."""
    keys = [table.frame[name] for name in (column, key) if name]
    varying = table.frame.groupby(keys).nunique().max() > 1
    # An export's NAME:QUESTION would pass for labels of the new responses.
    others = [name for name in table.frame.columns if name not in (column, key)]
    dropped = [name for name in others if varying[name] or _is_reserved(name) or ":" in name]
    frame = table.frame.drop(columns=dropped).drop_duplicates()
    return replace(table, frame=frame).noting(f"Took the table's {len(frame):,} prompts, and left {listed(dropped)}.")


def _chat_in(table: Table, at: int, column: str, cell: str) -> Chat:
    try:
        messages = json.loads(cell) if cell.lstrip().startswith("[") else []
        roles = [str(each.get("role") or each["from"]).lower() for each in messages]
    except ValueError, KeyError, AttributeError, RecursionError:
        return []
    contents = [each.get("content", each.get("value")) for each in messages]
    if roles and not (all(role in ROLES for role in roles) and all(isinstance(each, str) for each in contents)):
        raise table.error(at, column, "a chat can hold only texts of the system, the user and the assistant.")
    if roles and ROLES[roles[-1]] != "user":
        raise table.error(at, column, "the chat does not end with a message of the user's. Remove what follows it.")
    return [
        {"role": ROLES[role], "content": whole_characters(text)} for role, text in zip(roles, contents, strict=True)
    ]


def _ids_of(texts: Sequence[str]) -> list[str]:
    """From the text alone, so that no other prompt changes them. Twins are numbered."""
    seen, ids = Counter[str](), []
    for text in texts:
        digest = hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest()[:16]
        seen[digest] += 1
        ids.append(f"p{digest}" if seen[digest] == 1 else f"p{digest}-{seen[digest]}")
    return ids


def _is_reserved(name: object) -> bool:
    return header_key(name) in RESERVED


def _with_free_names(prompts: PromptSet) -> PromptSet:
    names = {name: f"{name} (given)" for name in prompts.variables if _is_reserved(name)}
    notes = [
        f"A study has its own {quoted(old)}, so this one is the column {quoted(new)}." for old, new in names.items()
    ]
    columns = prompts.variables.rename(columns=names)
    for key, times in Counter(map(header_key, columns)).items():
        if times > 1:
            raise InputError(f"{prompts.source}: {times} columns read as {quoted(key)}. Rename all but one.")
    return replace(prompts, variables=columns, notes=(*prompts.notes, *notes))
