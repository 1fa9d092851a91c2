"""Keeps a study and its Label Studio projects in step."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Self, Unpack

from filelock import FileLock

from voirdire.annotate.dealing import deal
from voirdire.annotate.studio.access import OWN, Access, private_folder
from voirdire.annotate.studio.accounts import Accounts
from voirdire.annotate.studio.client import ServerError
from voirdire.annotate.studio.connection import connect
from voirdire.annotate.studio.desks import Desk, desks_of
from voirdire.annotate.studio.mirror import Mirror
from voirdire.annotate.studio.options import ServerOptions, Tell
from voirdire.annotate.studio.pulling import absent, pull
from voirdire.annotate.studio.server import LOG
from voirdire.data.errors import quoted
from voirdire.data.settings import Settings
from voirdire.data.snapshot import Opener, Snapshot
from voirdire.data.store import Database, packets, staffing
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import OWN_SERVER, STUDIO, TEAM_SERVER
from voirdire.data.types import Json

# Puts work into the study, and returns the people whom it is for, each with any email address that was given.
Briefing = Callable[[Database, Settings], Mapping[Rater, str | None]]


class Session:
    """A connection to the study's Label Studio. Closing it pulls once more, and stops a server that it started.

    The study's file says what should be on the server, and each `sync` makes it so. That is why a run that was
    cut off, at whatever point, is mended by the next.
    """

    def __init__(self, study: Path, opener: Opener) -> None:
        self._study, self._open, self._folder = study, opener, private_folder(study)
        # Two commands that both saw a task missing would both add it.
        self._lock = FileLock(self._folder / "sync.lock", thread_local=False)
        self._stack = ExitStack()
        self._mirrors: dict[str, Mirror] = {}
        self._desks: list[Desk] = []
        self._seen: list[int] = []
        self._tag = ""
        self._pulled: dict[str, Json] = {}
        self._outdated: set[str] = set()
        self.logins: Json = {}
        """`{"url", "annotators": [{"name", "email", "password", "project"}]}`"""

    def start(self, briefing: Briefing, *, practice: bool = False, **options: Unpack[ServerOptions]) -> Self:
        with self._open(write=True) as (database, settings):
            briefing(database, settings)
            database.rollback()  # bad input is refused before the wait, and a server that fails changes nothing
        with self._lock, ExitStack() as stack:
            self._connection = stack.enter_context(connect(self._folder, options))
            with self._open(write=True) as (database, settings):
                people = briefing(database, settings)
                self._accounts.provide(people, staffing.tag(database))
            self.sync(thorough=True)
            desks = {desk.rater: desk for desk in self._desks if bool(desk.practice_round) == practice}
            accounts = self._accounts.load()
            self.logins = {
                "url": self._connection.link,
                "annotators": [
                    {
                        "name": rater.name,
                        **accounts[rater.name].model_dump(include={"email", "password"}),
                        "project": self._mirrors[desks[rater].marker].project,
                    }
                    for rater in people
                ],
            }
            self._stack = stack.pop_all()
        return self

    def pull_once(self, tell: Tell) -> list[Json]:
        """Collects the labels and sends nothing. Our own server is started for the purpose if need be."""
        with self._lock, connect(self._folder, {"tell": tell}, private=True) as self._connection:
            self._read_study()
            self._pull(thorough=True)
        return [self._pulled.get(desk.marker) or absent(desk) for desk in self._desks]

    @property
    def borrowed(self) -> bool:
        """Whether another command runs the server, and goes on pulling after this one has ended."""
        return self._connection.borrowed

    @property
    def problems(self) -> list[str]:
        """The annotations that could not be stored and the screens that could not be changed, and why."""
        return [problem for result in self._pulled.values() for problem in result["problems"]] + [
            f"The project {quoted(title)} keeps its old screen, as its answers don't fit the changed rubric. "
            "Put the rubric back; or, for practice, give --practice again."
            for title in sorted(self._outdated)
        ]

    def link(self, project: int) -> str:
        return f"{self._connection.link}/user/login/?next=/projects/{project}/data%3Flabeling=1"

    def sync(self, *, thorough: bool = False) -> bool:
        """Pulls new labels and pushes the items that are due. Returns whether anything had changed."""
        self.check_server()
        with self._lock:
            now = self._fingerprint()
            stale, self._seen = thorough or now != self._seen, []  # so that the next call makes up for one that fails
            if stale:
                self._read_study()
            if changed := self._pull(thorough=thorough, again=stale) or stale:
                self._read_study(dealing=True)
                self._push(restyle=stale, update_texts=thorough)
            self._seen = now
        return changed

    def check_server(self) -> None:
        if (started := self._connection.started) and (status := started.process.poll()) is not None:
            raise ServerError(
                f"Label Studio has stopped unexpectedly, with status {status}; see {self._folder / LOG}. "
                "No label is lost: run the command again."
            )

    def close(self) -> None:
        stack, self._stack = self._stack, ExitStack()
        # The lock is held until the server has stopped, so that no other command is cut off halfway.
        with self._lock, stack:
            if self.logins:
                self.logins = {}
                self.check_server()
                self._read_study()
                self._pull(thorough=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and issubclass(kind, ServerError):
            self.logins = {}  # a last pull would only fail again, and hide the cause
        self.close()

    @property
    def _accounts(self) -> Accounts:
        return Accounts(self._folder, self._connection)

    def _fingerprint(self) -> list[int]:
        return [
            path.stat().st_mtime_ns
            for path in sorted(self._study.glob("study.*"))
            if path.suffix in (".yaml", ".sqlite")
        ]

    def _read_study(self, *, dealing: bool = False) -> None:
        with self._open(write=True) as (database, settings):
            snapshot = Snapshot.load(database, settings, named=False)
            team = [rater for rater, channel in snapshot.team.items() if channel == STUDIO]
            if dealing and team:
                deal(database, snapshot, team, STUDIO)
                snapshot = replace(snapshot, packets=packets.load(database))
            if dealing:
                location = OWN_SERVER if self._connection.site == OWN else TEAM_SERVER
                for packet in snapshot.packets:
                    if packet.channel == STUDIO and not packet.released and location not in packet.locations:
                        packets.hand_out(database, packet, location)
            self._snapshot, self._tag = snapshot, staffing.tag(database)
            blur, guarded = Access.load(self._folder).blur, self._connection.site == OWN
            self._desks = desks_of(database, snapshot, self._tag, blur=blur, guarded=guarded)

    def _pull(self, *, thorough: bool, again: bool = False) -> bool:
        client, changed = self._connection.client, []
        projects = client.projects(self._tag)
        lost = [marker for marker in self._mirrors if marker not in projects]
        self._mirrors = {marker: mirror for marker, mirror in self._mirrors.items() if marker in projects}
        for desk in self._desks:
            if desk.marker in projects:
                (project, size), mirror = projects[desk.marker], self._mirrors.get(desk.marker)
                if thorough or mirror is None or (mirror.project, len(mirror.tasks)) != (project, size):
                    self._mirrors[desk.marker] = Mirror(client, project, client.tasks(project))
                elif not (mirror.catch_up() or again):
                    continue
                changed.append(desk)
        if changed:
            emails, accounts = client.emails(), self._accounts.load()
            with self._open(write=True) as (database, settings):
                for desk in changed:
                    own = accounts[desk.rater.name].emails if desk.rater.name in accounts else []
                    mirror = self._mirrors[desk.marker]
                    self._pulled[desk.marker] = pull(database, settings.rubric, desk, mirror, emails, own)
        return bool(changed or lost)

    def _push(self, *, restyle: bool, update_texts: bool) -> None:
        client = self._connection.client
        for desk in self._desks:
            if desk.marker not in self._mirrors:
                self._mirrors[desk.marker] = Mirror(client, client.create_project(desk.settings), [])
            elif restyle and desk.open_keys:
                taken = client.update_project(self._mirrors[desk.marker].project, desk.settings)
                self._outdated = self._outdated - {desk.title} if taken else self._outdated | {desk.title}
            mirror = self._mirrors[desk.marker]
            mirror.drop_copies(desk.keys)
            missing_keys = desk.open_keys - mirror.by_key().keys()
            if keys := desk.open_keys if update_texts else missing_keys:
                with self._open() as (database, _):
                    items = list(desk.items(database, self._snapshot, keys))
                mirror.update_texts(items)
                mirror.add([item for item in items if item.key in missing_keys])
        self._accounts.admit([(desk, self._mirrors[desk.marker].project) for desk in self._desks], self._tag)
