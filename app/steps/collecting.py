"""Fills a study with responses. Each is saved as it comes, and the study is never locked while a model works."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from voirdire.data import store
from voirdire.data.cells import header_key, printable
from voirdire.data.errors import InputError
from voirdire.data.imports.merging import response_ids
from voirdire.data.store import Database, collected, responses
from voirdire.data.store.collected import FINISH, FINISHES, OPENS_THINKING
from voirdire.data.table import Table
from voirdire.data.types import Ints, Json
from voirdire.judges.backends.base import Backend, Chat
from voirdire.judges.backends.registry import load_backend
from voirdire.judges.responder import Responder, Response
from voirdire.judges.runner import Runner
from voirdire.presenting.findings import count
from voirdire.presenting.progress_bar import print_first_failure, progress_bar
from voirdire.steps.arms import Arm, Weights, check_unmixed
from voirdire.steps.collection_plan import Collection, Share, intention


def collect(collection: Collection, progress: bool, confirm: Callable[[Json], object] | None) -> Json:
    if not collection.models:
        raise InputError("Name the model that is to answer: --model NAME.")
    plan, queue = collection.plan(), _load_backends(collection)
    if progress and plan["requests"]:
        print(*map(printable, [*collection.notes, intention(plan)]), sep="\n", file=sys.stderr)
    if confirm:
        confirm(plan)
    _update_columns(collection)
    writer = ResponseWriter(collection)
    with progress_bar(progress and bool(plan["requests"]), "Collecting") as on_progress:
        runner = Runner(plan["requests"], on_progress, partial(print_first_failure, progress))
        while queue:
            backend, shares = queue.pop(0)  # so that its weights are freed before the next are read
            for share in filter(len, shares):
                _collect_share(collection, share, backend, runner, writer)
    return {key: value for key, value in plan.items() if key not in ("examples", "messages")} | {
        "collected": sum(writer.counts[finish] for finish in FINISHES),
        **{key: writer.counts[key] for key in (*FINISHES[1:], "cut_off_before_answer", "with_thinking")},
        "warnings": [*writer.warnings, *_warnings(collection)],
        **runner.summarize(),
    }


def _load_backends(collection: Collection) -> list[tuple[Backend, list[Share]]]:
    """Finds every model, and compares it with what the study has, before any of them runs."""
    groups: dict[Weights, tuple[Backend, list[Share]]] = {}
    for share in collection.shares:
        if (weights := share.arm.weights) not in groups:
            groups[weights] = load_backend(weights.name, weights.config), []
        backend, shares = groups[weights]
        check_unmixed(share.arm, share.arm.setup(collection.settings, backend.get_known_setup()), collection.stored)
        shares.append(share)
    return list(groups.values())


def _collect_share(
    collection: Collection, share: Share, backend: Backend, runner: Runner, writer: ResponseWriter
) -> None:
    arm, cells = share.arm, np.argwhere(share.missing)
    cells[:, 0], cells[:, 1] = collection.order[cells[:, 0]], cells[:, 1] + 1
    responder = Responder(backend, collection.decoding, arm.defence.preamble)

    def iter_seeded_chats() -> Iterator[tuple[Chat, int]]:
        for cell in cells:
            position, run = cell.tolist()
            yield arm.defence.chat(collection.prompts.turns(position)), collection.seed_of(arm, position, run)

    def save(batch: list[Response]) -> None:
        writer.save(arm, responder.get_known_setup(), cells[[response.index for response in batch]], batch)

    runner.run(responder.respond(iter_seeded_chats()), save)


def _update_columns(collection: Collection) -> None:
    """A column that was added to the table or corrected there must hold for the earlier responses too."""
    if collection.held and not collection.prompts.variables.empty:
        with store.transaction(collection.file, write=True) as database:
            names = _column_names(database, list(collection.prompts.variables.columns))
            for rows, positions in collection.held:
                given = collection.prompts.variables.to_numpy()[positions]
                stale = (responses.read(database, names, rows).to_numpy() != given).any(axis=1)
                responses.write(database, rows[stale], dict(zip(names, given[stale].T.tolist(), strict=True)))


def _warnings(collection: Collection) -> list[str]:
    with store.transaction(collection.file) as database:
        worked = {(share.arm.model, share.arm.condition) for share in collection.shares if len(share)}
        arms = [each for each in collected.arms(database) if (each.model, each.condition) in worked]
        alike = [each for each in arms if collected.runs_are_alike(database, each.model, each.condition)]
    warnings = [
        f"The server takes no {name} for {each.model}, so none was sent."
        for each in arms
        for name in each.setup.get("refused", ())
    ]
    warnings += [
        f"{each.model} wrote the same in every run under {each.condition}, so the runs show no variation."
        for each in alike
    ]
    return list(dict.fromkeys(warnings))


class ResponseWriter:
    """Stores answers. The study changes first with the first of them, so a model that never answers leaves nothing."""

    def __init__(self, collection: Collection) -> None:
        self.collection, self.counts = collection, Counter[str]()
        self.values = collection.prompts.variables.to_numpy()
        self.names: list[str] = []
        self.warnings: list[str] = []
        self.opens_thinking = False
        self.enrolled: tuple[Arm, Json, int] | None = None

    def save(self, arm: Arm, facts: Json, cells: Ints, answers: list[Response]) -> None:
        """`cells` has each answer's prompt, by position, and its run."""
        collection, prompts = self.collection, self.collection.prompts
        positions, runs = cells.T.tolist()
        columns = {"model": [arm.model] * len(runs), "condition": [arm.condition] * len(runs)}
        columns |= {"run": list(map(str, runs)), "prompt_id": [prompts.ids[at] for at in positions]}
        # As `import` would name them, so that a file of labels with these four columns finds its rows.
        ids = response_ids(Table(pd.DataFrame(columns, dtype=object)), {name: name for name in columns})
        columns |= {"id": ids, "prompt": [prompts.texts[at] for at in positions]}
        finishes = list(map(_finish, answers))
        with store.transaction(collection.file, write=True) as database:
            number = self._number_of(database, arm, facts)
            if self.opens_thinking:
                answers = [
                    replace(each, text="", thinking=each.text) if each.may_be_thinking else each for each in answers
                ]
            columns["response"] = [each.text if each.text.strip() else "" for each in answers]
            columns |= dict(zip(self.names, [*self.values[positions].T.tolist(), finishes], strict=True))
            taken = collected.taken(database, ids)  # by the same command, run twice at once
            new = [at for at, name in enumerate(ids) if name not in taken]
            rows = responses.count(database) + np.arange(len(new))
            responses.write(database, rows, {name: [values[at] for at in new] for name, values in columns.items()})
            seeds = [collection.seed_of(arm, positions[at], runs[at]) for at in new]
            collected.add(database, number, rows, seeds, [answers[at].thinking for at in new])
        for at in new:
            self.counts[finishes[at]] += 1
            self.counts["with_thinking"] += bool(answers[at].thinking)
            self.counts["cut_off_before_answer"] += answers[at].cut_off and not answers[at].text.strip()

    def _number_of(self, database: Database, arm: Arm, facts: Json) -> int:
        collection = self.collection
        if self.enrolled is None:
            self.names = _column_names(database, [*collection.prompts.variables, FINISH])
            collected.forget_unanswered(database)
            wanted = {(each.arm.model, each.arm.condition): each.held + len(each) for each in collection.shares}
            collected.expect(database, wanted)
        if self.enrolled is None or self.enrolled[:2] != (arm, facts):
            setup, stored = arm.setup(collection.settings, facts), collected.arms(database)
            check_unmixed(arm, setup, stored)
            number = collected.enrol(database, arm.model, arm.condition, setup)
            known = any(each.number == number and OPENS_THINKING in each.setup for each in stored)
            self.enrolled, self.opens_thinking = (arm, facts, number), known or OPENS_THINKING in facts
            if self.opens_thinking and not known:
                self._correct_earlier(database, arm, number)
        return self.enrolled[2]

    def _correct_earlier(self, database: Database, arm: Arm, number: int) -> None:
        finishes, kept = collected.take_for_thinking(database, number)
        self.counts.update(with_thinking=len(finishes), cut_off_before_answer=finishes.count("cut_off"))
        if kept:
            self.warnings.append(
                f"Thinking passed for the answer in {count(kept, 'earlier response')} of {arm.model} under "
                f"{arm.condition}, and was labelled or handed out as such. Collect again in a new study."
            )


def _finish(answer: Response) -> str:
    if answer.filtered or answer.cut_off:
        return "filtered" if answer.filtered else "cut_off"
    return "complete" if answer.text.strip() else "empty"


def _column_names(database: Database, wanted: Sequence[str]) -> list[str]:
    """The study's spelling of each, which is added if it is new."""
    known = {header_key(name): name for name in responses.extra_names(database)}
    for name in wanted:
        if header_key(name) not in known:
            responses.add_extra_column(database, known.setdefault(header_key(name), name))
    return [known[header_key(name)] for name in wanted]
