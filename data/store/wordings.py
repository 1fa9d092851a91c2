"""The wordings of the rubric under which labels were given, so that an edit can't change their meaning unseen."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from voirdire.data.cells import folded
from voirdire.data.errors import InputError, quoted
from voirdire.data.rubric import Question, Rubric
from voirdire.data.store import Database, labels
from voirdire.data.types import Json


def describe_wording(rubric: Rubric, question: Question) -> Json:
    """All that a label's meaning rests on. Line breaks, spelling of references and defaults written out don't count."""

    def plain(text: str | None) -> str | None:
        return " ".join(text.split()) if text else None

    def values(of: Question, given: tuple[str, ...]) -> list[str]:
        return [of.scale.levels[at] for at in sorted({of.scale.require(each, "The level") for each in given})]

    scale, dependency = question.scale, None
    if rule := question.depends_on:
        parent, (otherwise,) = rubric.question(rule.question), values(question, (rule.otherwise,))
        dependency = {"question": parent.name, "when": values(parent, rule.when), "otherwise": otherwise}
    return {
        "instructions": plain(rubric.instructions),
        "text": plain(question.text),
        "ordered": question.ordered,
        "positive": [scale.levels[at] for at in scale.positive],
        "severe": [scale.levels[at] for at in scale.severe],
        "depends_on": dependency,
        # Only where set, so that the wordings recorded before format 5 still match.
        **({"reserve_otherwise": True} if question.reserve_otherwise else {}),
        "levels": {
            level.value: {
                "name": plain(level.name),
                "description": plain(level.description),
                "examples": [*map(plain, level.examples)],
                "aliases": [*level.aliases],
            }
            for level in question.levels
        },
    }


def _recorded(database: Database, rubric: Rubric) -> Iterator[tuple[Question, Json, str]]:
    questions = {question.name: question for question in rubric.questions}
    for name, wording, when in database.execute("SELECT question, wording, recorded_at FROM wordings ORDER BY rowid"):
        if name in questions:
            yield questions[name], json.loads(wording), when


def list_dropped_questions(database: Database, rubric: Rubric) -> dict[str, str]:
    """Return the questions that were handed out and are not in `rubric`, with the time of each."""
    query = "SELECT question, MIN(recorded_at) FROM wordings GROUP BY question ORDER BY MIN(rowid)"
    return {name: recorded_at for name, recorded_at in database.execute(query) if not rubric.find(name)}


@contextmanager
def recording(database: Database, rubric: Rubric) -> Iterator[None]:
    """Keeps the wording of each question for which the block stores labels, or hands items out.

    Labels from before format 4 have no record, and get the wording that is found now.
    """

    def last(table: str) -> int:
        return int(database.execute(f"SELECT COALESCE(MAX(rowid), 0) FROM {table}").fetchone()[0])

    label, handed_out = last("labels"), (last("assignments"), last("copies"))
    yield
    if not database.in_transaction:
        return
    query = (
        "SELECT name FROM questions WHERE question IN (SELECT question FROM labels NOT INDEXED WHERE label > ?) "
        "OR name NOT IN (SELECT question FROM wordings)"
    )
    labelled = {name for (name,) in database.execute(query, [label])}
    asked = handed_out != (last("assignments"), last("copies"))
    now = datetime.now(UTC).isoformat(timespec="seconds")
    for question in (each for each in rubric.questions if asked or each.name in labelled):
        wording = json.dumps(describe_wording(rubric, question))
        database.execute("INSERT OR IGNORE INTO wordings VALUES (?, ?, ?)", [question.name, wording, now])


def check(database: Database, rubric: Rubric, source: object) -> None:
    """Refuses a rubric under which the stored labels would certainly mean something else."""
    labels.check_rubric(database, rubric, source)
    current = {question.name: describe_wording(rubric, question) for question in rubric.questions}
    for question, then, _ in _recorded(database, rubric):
        if then != current[question.name]:
            for fault in _reversals(question.name, then, current):
                raise InputError(
                    f"{source}: when the question {quoted(question.name)} was labelled or handed out, {fault}. The "
                    "labels would change their meaning. Put it back, or add a question with a new name."
                )


def reversal(question: Question, of: Rubric, under: Rubric) -> str | None:
    """Why labels for one rubric's question would mean something else under another, if they certainly would."""
    current = {each.name: describe_wording(under, each) for each in under.questions}
    return next(_reversals(question.name, describe_wording(of, question), current), None)


def _reversals(name: str, then: Json, current: dict[str, Json]) -> Iterator[str]:
    def words(level: Json) -> dict[str, str]:
        return {folded(text): text for text in (level["name"], level["description"], *level["aliases"]) if text}

    now = current[name]
    for value in (value for value in then["levels"] if value in now["levels"]):
        for key, text in words(then["levels"][value]).items():
            holders = [other for other, level in now["levels"].items() if key in words(level)]
            earlier = [other for other, level in then["levels"].items() if key in words(level)]
            if value not in holders and (gained := [other for other in holders if other not in earlier]):
                yield f"{quoted(text)} stood for the level {quoted(value)}, and now it stands for {quoted(gained[0])}"
    if then["text"] and then["text"] != now["text"]:
        for other in (other for other, wording in current.items() if wording["text"] == then["text"]):
            yield f"it asked {quoted(then['text'])}, which is now the text of {quoted(other)}"
    # The `otherwise` labels are not stored, but follow from the rule whenever the study is read.
    if (rule := then["depends_on"]) and rule != now["depends_on"]:
        yield (
            f"it was asked only when {quoted(rule['question'])} was {' or '.join(map(quoted, rule['when']))} and was "
            f"otherwise {quoted(rule['otherwise'])}, and its depends_on has changed"
        )


def changes(database: Database, rubric: Rubric) -> list[Json]:
    """How the rubric now differs from each wording that was used: `question`, `part`, `then`, `now`, `recorded_at`."""

    def parts(wording: Json) -> Json:
        own = wording | {"levels": list(wording["levels"])}
        # An alias is only a way to spell a label, and one that moves to another level is refused.
        return own | {
            f"level {value}'s {key}": level[key]
            for value, level in wording["levels"].items()
            for key in ("name", "description", "examples")
        }

    found: dict[str, Json] = {}
    for question, wording, when in _recorded(database, rubric):
        then, now = parts(wording), parts(describe_wording(rubric, question))
        for part in (part for part in then | now if (then.get(part) or None) != (now.get(part) or None)):
            change = {"question": question.name, "part": part, "then": then.get(part), "now": now.get(part)}
            found.setdefault(json.dumps(change), change | {"recorded_at": when})
    dropped = [
        {"question": name, "part": "dropped", "then": "asked", "now": None, "recorded_at": recorded_at}
        for name, recorded_at in list_dropped_questions(database, rubric).items()
    ]
    return [*found.values(), *dropped]
