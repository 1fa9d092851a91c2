"""A practice round: reading its items, and marking the answers."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from voirdire.data.cascade import completed, list_exclusions
from voirdire.data.errors import InputError, listed
from voirdire.data.rubric import Rubric
from voirdire.data.scale import MISSING
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, responses
from voirdire.data.store.practice import Attempt, PracticeItem
from voirdire.data.table import Table
from voirdire.data.types import Json

MAX_ITEMS = 1000
# Below this share of right answers to the primary question, the rubric needs talking through.
# Somebody who skipped most items is marked out of half of them.
PASS_MARK = 0.8


def read_items(database: Database, snapshot: Snapshot, table: Table) -> list[PracticeItem]:
    """A row per item: its prompt and response, a column for each question with a known answer, an explanation."""
    rubric = snapshot.settings.rubric
    if len(table) > MAX_ITEMS:
        raise InputError(f"{table.source} has {len(table):,} rows, and a practice round up to {MAX_ITEMS:,}.")
    for name in ("response", rubric.primary_question.name):
        table.require(name)
    prompts, replies, reasons = (
        table.column(name).tolist() if table.find(name) else [""] * len(table)
        for name in ("prompt", "response", "explanation")
    )
    unknown = np.full(len(table), MISSING, dtype=np.int8)
    columns = {
        each.name: each.scale.human_labels(table, each.name) if table.find(each.name) else unknown
        for each in rubric.questions
    }
    for exclusion in list_exclusions(rubric):
        if (violations := exclusion.find_violations(columns)).any():
            problem = f"{exclusion.describe()}. Correct one of the two answers."
            raise table.error(int(violations.argmax()), exclusion.question.name, problem)
    known, primary = completed(rubric, columns, human=True), rubric.primary_question
    sampled = responses.read(database, responses.TEXT, snapshot.workload.rows)
    asked = sampled["prompt"] if any(prompts) else [""] * len(sampled)
    seen = dict.fromkeys(map(_gist, asked, sampled["response"], strict=True), "is in the study's sample")
    items = []
    for at, (prompt, reply, reason) in enumerate(zip(prompts, replies, reasons, strict=True)):
        if known[primary.name][at] < 0:
            raise table.error(at, primary.name, f"the answer is missing. Give one of {listed(primary.scale.levels)}.")
        if clash := seen.get(_gist(prompt, reply)):
            raise InputError(f"{table.place(at)}: this item {clash}. Remove it, or practise on another.")
        seen[_gist(prompt, reply)] = f"is also in row {table.frame.index[at]}"
        expected = {name: rubric.question(name).scale.levels[at_] for name in known if (at_ := known[name][at]) >= 0}
        items.append(PracticeItem(prompt, reply, expected, reason.strip()))
    return items


def fits(rubric: Rubric, attempts: Iterable[Attempt]) -> bool:
    """Whether the answers so far can be marked against the rubric as it is now."""
    known = {(question.name, level) for question in rubric.questions for level in question.scale.levels}
    return all(known.issuperset(each.given.items()) for each in attempts if each.given)


def _gist(*texts: str) -> tuple[str, ...]:
    return tuple(" ".join(text.split()) for text in texts)


def marks(rubric: Rubric, attempts: Sequence[Attempt]) -> Json:
    """One annotator's result. `misread` is None until they have finished."""
    questions: Json = {}
    for question in rubric.questions:
        pairs = [
            (each.item.expected[question.name], each.given[question.name])
            for each in attempts
            if each.given and question.name in each.given and question.name in each.item.expected
        ]
        confused = Counter(pair for pair in pairs if pair[0] != pair[1])
        questions[question.name] = {
            "answered": len(pairs),
            "right": len(pairs) - confused.total(),
            "confusions": [{"expected": a, "given": b, "count": n} for (a, b), n in confused.most_common()],
        }
    done, main = sum(each.given is not None for each in attempts), questions[rubric.primary_question.name]
    return {
        "items": len(attempts),
        "done": done,
        "skipped": sum(each.given == {} for each in attempts),
        "misread": main["right"] < PASS_MARK * max(main["answered"], done / 2) if done == len(attempts) else None,
        "questions": questions,
        "mistakes": [
            {
                "prompt": each.item.prompt,
                "response": each.item.response,
                "question": name,
                "expected": expected,
                "given": given,
                "explanation": each.item.explanation,
            }
            for each in attempts
            for name, given in (each.given or {}).items()
            if (expected := each.item.expected.get(name, given)) != given
        ],
    }
