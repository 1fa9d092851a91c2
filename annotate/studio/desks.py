"""What the study wants on the server: a project for each person, and the items in it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import sha256

from voirdire.annotate.items import Item, items_of, notices
from voirdire.annotate.studio.screen import instructions, label_config
from voirdire.data.scale import MISSING
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import Database, practice
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import STUDIO
from voirdire.data.types import Json

PRACTICE = "This is a practice round. Its answers are known, and yours do not count towards the results."
# On a shared server, a label from somebody else's account would otherwise close the task.
ANNOTATIONS_PER_TASK = 10


@dataclass(frozen=True)
class Desk:
    rater: Rater
    practice_round: int
    """0 for the real work."""
    keys: frozenset[str]
    open_keys: frozenset[str]
    """Those that have no answer and are waited for."""
    settings: Json
    """The project's."""
    confirms_skips: bool
    """Whether the screen asks before a skip replaces an answer. On a team's server it can't."""

    @property
    def marker(self) -> str:
        return str(self.settings["description"])

    @property
    def title(self) -> str:
        return str(self.settings["title"])

    @property
    def practising(self) -> bool:
        return bool(self.practice_round and self.open_keys)

    def items(self, database: Database, snapshot: Snapshot, keys: Collection[str]) -> Iterator[Item]:
        if self.practice_round:
            attempts = snapshot.practice[self.rater]
            yield from (
                Item.of(each.key, each.item.prompt, each.item.response) for each in attempts if each.key in keys
            )
        for packet in snapshot.packets:
            if packet.rater == self.rater and any(key in keys for key in packet.keys):
                yield from (item for item in items_of(database, snapshot, packet) if item.key in keys)


def desks_of(database: Database, snapshot: Snapshot, tag: str, *, blur: bool, guarded: bool) -> list[Desk]:
    """Each person's real work comes before their practice."""
    rubric, desks = snapshot.settings.rubric, []
    config = cache(lambda deciding: label_config(rubric, deciding=deciding, blur=blur))

    def add(rater: Rater, practice_round: int, keys: Collection[str], open_keys: Collection[str]) -> None:
        deciding = rater.role == "final"
        work = f"practice {practice_round}" if practice_round else "disputes" if deciding else "labelling"
        shown = notices(snapshot, deciding) + [PRACTICE] * bool(practice_round)
        # From the name: two copies of a study can give one number to different people.
        person = sha256(rater.name.encode()).hexdigest()[:8]
        settings = {
            "title": f"{rater.name[:25]}: {work} ({tag})",
            "description": f"voirdire {tag}/{person}/{practice_round}. Leave this line as it is.",
            "label_config": config(deciding),
            "expert_instruction": instructions(rubric, shown, blur=blur),
            "show_instruction": True,
            "enable_empty_annotation": False,
            "maximum_annotations": 1 if guarded else ANNOTATIONS_PER_TASK,
            "sampling": "Uniform sampling",  # so that items which arrive later are mixed in with the rest
        }
        desks.append(Desk(rater, practice_round, frozenset(keys), frozenset(open_keys), settings, guarded))

    for rater, answers in snapshot.answers.items():
        own = [packet for packet in snapshot.packets if packet.rater == rater and packet.channel == STUDIO]
        if own or snapshot.team.get(rater) == STUDIO:
            given = answers[rubric.primary_question.name]
            waiting = (zip(each.keys, given[each.rows] == MISSING, strict=True) for each in own if not each.released)
            keys = [key for packet in own for key in packet.keys]
            add(rater, 0, keys, [key for pairs in waiting for key, open_ in pairs if open_])
    for rater, attempts in snapshot.practice.items():
        keys = [each.key for each in attempts]
        add(rater, practice.latest_round(database), keys, [each.key for each in attempts if each.given is None])
    return desks
