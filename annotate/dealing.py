"""Decides who gets which items."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from voirdire.data.cells import folded
from voirdire.data.errors import InputError, quoted
from voirdire.data.scale import MISSING
from voirdire.data.settings import Settings
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, labels, packets, staffing
from voirdire.data.store.labels import Rater
from voirdire.data.types import Bools, Ints
from voirdire.data.workload import FIRST_LABELS, Workload


def enlist(database: Database, name: str) -> Rater:
    return labels.enrol(database, _checked(name), "human")


def enlist_adjudicator(database: Database, name: str) -> Rater:
    """An annotator may adjudicate too, under a name of its own that keeps the two kinds of label apart."""
    annotators = {folded(rater.name): rater.name for rater in labels.raters(database, "human")}
    own = annotators.get(folded(_checked(name.removesuffix(" (adjudicator)"))))
    return labels.enrol(database, f"{own} (adjudicator)" if own else _checked(name), "final")


def _checked(name: str) -> str:
    if not re.fullmatch(r"\w[\w .@+'-]{0,63}", name.strip()):
        raise InputError(
            f"The annotator {quoted(name)} can't name a file. Use up to 64 letters, digits, spaces and . @ + ' -"
        )
    return name.strip()


def form_team(
    database: Database, settings: Settings, raters: Sequence[Rater], channel: str, third_on_dispute: bool
) -> None:
    for rater in raters:
        staffing.join(database, rater, channel)
    if third_on_dispute and not staffing.third_on_dispute(database):
        if (size := len(staffing.team(database))) <= FIRST_LABELS:
            raise InputError(f"--third-on-dispute needs three annotators, and there are {size}. Name another.")
        workload = Snapshot.load(database, settings, named=False).workload
        if len(workload.rows) and (sum(map(workload.given_to, workload.labels), np.zeros(1)) > FIRST_LABELS).all():
            raise InputError(
                "Three annotators already have every sampled item, so --third-on-dispute would change nothing. "
                "Leave it out, or give it once you have drawn a further wave."
            )
        staffing.ask_third_on_dispute(database)


def deal(database: Database, snapshot: Snapshot, raters: Sequence[Rater], channel: str) -> None:
    """Gives these annotators the sampled items that are due to them."""
    workload = snapshot.workload
    if not len(workload.rows):
        raise InputError(
            "No sampled response has any text to label. Import a file with the same ids and a column named "
            "response; --response COL names another column."
        )
    if snapshot.third_on_dispute:
        shares, ties = _share_out(workload, raters)
    else:
        shares = {rater: ~workload.given_to(rater) & ~workload.imported for rater in raters}
        ties = np.zeros(len(workload.rows), dtype=bool)
    for rater in raters:
        assign(database, snapshot, rater, channel, workload.rows[shares[rater]], workload.rows[shares[rater] & ties])


def assign(database: Database, snapshot: Snapshot, rater: Rater, channel: str, rows: Ints, tie_breaks: Ints) -> None:
    """With these rows go any that the rater left open in another channel."""
    answered = snapshot.answers[rater][snapshot.settings.rubric.primary_question.name] != MISSING
    own = [packet for packet in snapshot.packets if packet.rater == rater]
    here = [row for packet in own if packet.channel == channel for row in packet.rows.tolist()]
    for packet in own:
        if packet.channel != channel:
            rows = np.union1d(rows, np.setdiff1d(packet.rows[~answered[packet.rows]], here))
            tie_breaks = np.union1d(tie_breaks, packet.tie_breaks)
    if len(rows):
        packets.add(database, rater, channel, rows, set(tie_breaks.tolist()))


def _share_out(workload: Workload, raters: Sequence[Rater]) -> tuple[dict[Rater, Bools], Bools]:
    """Each wanted label goes to whoever has the fewest items, and then has worked least with the item's others."""
    short, ties = workload.wanted()
    met = {rater: workload.has_met(rater) for rater in raters}
    load = {rater: int(met[rater].sum()) for rater in raters}
    shares = {rater: np.zeros(len(workload.rows), dtype=bool) for rater in raters}
    together: Counter[frozenset[Rater]] = Counter()
    rng = np.random.default_rng()
    for at in rng.permutation(np.flatnonzero(short + ties)).tolist():
        for _ in range(short[at] + ties[at]):
            others = [rater for rater in raters if met[rater][at]]
            merits = {
                rater: (load[rater], sum(together[frozenset([rater, other])] for other in others), rng.random())
                for rater in raters
                if rater not in others
            }
            if merits:
                chosen = min(merits, key=merits.__getitem__)
                shares[chosen][at] = met[chosen][at] = True
                load[chosen] += 1
                together.update(frozenset([chosen, other]) for other in others)
    return shares, ties
