"""The work that each command puts into a study for people to do."""

import re
from collections.abc import Sequence
from itertools import chain

import numpy as np

from voirdire.annotate import dealing
from voirdire.annotate.practising import fits, read_items
from voirdire.data.errors import InputError, quoted
from voirdire.data.human_answers import get_contradictory_rows
from voirdire.data.scale import MISSING
from voirdire.data.settings import Settings
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, packets, practice, responses, staffing
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import STUDIO
from voirdire.data.table import Table
from voirdire.data.types import Ints
from voirdire.presenting.findings import count
from voirdire.validation.of_humans.reference import disputed

People = dict[Rater, str | None]
NOBODY = "No annotator was named. Give each with --annotator NAME."


def label_sample(database: Database, settings: Settings, names: Sequence[str], channel: str, third: bool) -> People:
    """Sheets go to those who are named. In Label Studio, those who were named before carry on as well."""
    named = _enlist(database, names, channel)
    for rater in named:
        packets.await_again(database, rater)
    if channel == STUDIO:
        earlier = [rater for rater, way in staffing.team(database).items() if way == STUDIO]
        if not (earlier or named):
            earlier = list(practice.attempts(database))
        named = dict.fromkeys(earlier) | named
    if not named:
        raise InputError(NOBODY)
    dealing.form_team(database, settings, list(named), channel, third)
    dealing.deal(database, Snapshot.load(database, settings, named=False), list(named), channel)
    return named


def practise(database: Database, settings: Settings, names: Sequence[str], table: Table) -> People:
    named = _enlist(database, names, STUDIO) or dict.fromkeys(practice.attempts(database))
    if not named:
        raise InputError(NOBODY)
    snapshot = Snapshot.load(database, settings, named=False)
    afresh = not fits(settings.rubric, chain(*snapshot.practice.values()))
    practice.start_round(database, read_items(database, snapshot, table), list(named), afresh)
    return named


def adjudicate(database: Database, settings: Settings, name: str, questions: Sequence[str], channel: str) -> People:
    plain, email = _name_and_email(name, channel)
    rater = dealing.enlist_adjudicator(database, plain)
    packets.await_again(database, rater)
    snapshot = Snapshot.load(database, settings, named=False)
    ready, waiting = unresolved(snapshot, questions)
    if np.isin(ready, responses.without_text(database, snapshot.workload.rows)).any():
        raise InputError("Some disputed responses have no text to read. Import a file with their ids and their text.")
    # Somebody else's open items stay theirs until they are released.
    for packet in snapshot.packets:
        if packet.rater.role == "final":
            open_ = snapshot.answers[packet.rater][settings.rubric.primary_question.name][packet.rows] == MISSING
            ready = np.setdiff1d(
                ready, packet.rows if packet.rater == rater else packet.rows[open_ & (not packet.released)]
            )
    dealing.assign(database, snapshot, rater, channel, ready, ready[:0])
    if not any(packet.rater == rater and packet.channel == channel for packet in packets.load(database)):
        later = (
            f" Labels that are still out may settle {count(len(waiting), 'dispute')}: collect those, or release an "
            "annotator who will not finish."
        )
        raise NothingToDo("No item needs adjudicating now." + later * bool(len(waiting)))
    return {rater: email}


class NothingToDo(InputError):
    """Not a fault, so the command line ends with status 0."""


def unresolved(snapshot: Snapshot, questions: Sequence[str] = ()) -> tuple[Ints, Ints]:
    """Return the rows to adjudicate: those that have all their labels, and the rest.

    They have no majority on one of `questions`, or an annotator's answers contradict each other.
    """
    rubric, workload = snapshot.settings.rubric, snapshot.workload
    asked = [rubric.question(name) for name in questions] or [rubric.primary_question]
    disputed_rows = [disputed(snapshot.ratings(question), workload.rows) for question in asked]
    contradictory_rows = get_contradictory_rows(snapshot.contradictions)
    split = np.isin(workload.rows, np.concatenate([*disputed_rows, contradictory_rows]))
    waiting = (workload.still_out() + snapshot.due) > 0
    return workload.rows[split & ~waiting], workload.rows[split & waiting]


def _enlist(database: Database, names: Sequence[str], channel: str) -> People:
    parsed = [_name_and_email(name, channel) for name in names]
    return {dealing.enlist(database, name): email for name, email in parsed}


def _name_and_email(given: str, channel: str) -> tuple[str, str | None]:
    name, sign, email = given.partition("=")
    if not sign or channel != STUDIO:
        return given, None
    if not re.fullmatch(r"[\w.+'-]+@[\w-]+(\.[\w-]+)+", email.strip(), re.ASCII):
        raise InputError(f"{quoted(email)} is not an email address. Write NAME, or NAME=EMAIL.")
    return name, email.strip().lower()
