"""What the dashboard shows: an audit, which for a study is renewed when its files change."""

import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakSet

import pyarrow

from voirdire.auditing.agreement import AgreementReport, study_agreement
from voirdire.data import store
from voirdire.data.errors import InputError
from voirdire.data.types import Json
from voirdire.report import Report
from voirdire.study import DATA_FILE, SETTINGS_FILE, Study

# While a judge is writing all the time, auditing takes at most a fifth of the server's time.
REST = 4
# From this many responses, an old audit is worth the trouble of freeing at once.
LARGE = 200_000
BUSY = "Another command is writing to the study. It is shown as soon as that has finished."


class Offer:
    """Generates a download. The session holds it, and so its audit, until the next rerun."""

    def __init__(self, content: Callable[[], str | bytes]) -> None:
        self.content: Callable[[], str | bytes] | None = content

    def __call__(self) -> str | bytes:
        if (content := self.content) is None:
            raise InputError("The study has changed. Download it again when the page has followed.")
        return content()


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    report: Report | None = None
    result: Json = field(default_factory=dict)
    """The report's JSON."""
    status: Json | None = None
    """A study's, where the source is one."""
    problem: str = ""
    """Why a study can't be read."""
    offers: WeakSet[Offer] = field(default_factory=WeakSet)

    @property
    def is_agreement_only(self) -> bool:
        """Whether there are annotators but no judge. Such a report has no slices and no cases."""
        return isinstance(self.report, AgreementReport)

    def offer(self, content: Callable[[], str | bytes]) -> Offer:
        self.offers.add(made := Offer(content))
        return made


class Watched:
    """A study's latest audit, shared by everybody who has the dashboard open."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._source, self._rest_until = Source(folder.resolve().name, problem=BUSY), 0.0
        self._seen: object = None
        # Each page runs in a new thread, and memory that one thread frees is seldom of use to another.
        self._auditor = ThreadPoolExecutor(1)

    def current(self) -> Source:
        with self._lock:
            # Taken before the reading, so that a write during it is seen next time. An import may take hours, and
            # the last audit stands meanwhile.
            stamp, start = self._stamp(), time.monotonic()
            if stamp != self._seen and start >= self._rest_until and not store.is_busy(self._folder / DATA_FILE):
                self._source, self._seen = self._auditor.submit(self._renewed).result(), stamp
                self._rest_until = time.monotonic() + REST * (time.monotonic() - start)
            return self._source

    def _renewed(self) -> Source:
        """Everybody waits for the new audit, so the old one need not take up memory beside it."""
        status, offers = self._source.status, self._source.offers
        self._source = Source(self._source.name, problem=BUSY)
        if status and status["responses"] >= LARGE:
            for offer in list(offers):
                offer.content = None
            gc.collect()
            pyarrow.default_memory_pool().release_unused()
        return self._read()

    def _stamp(self) -> list[tuple[int, int] | None]:
        def of(file: Path) -> tuple[int, int] | None:
            try:
                found = file.stat()
            except OSError:
                return None
            return found.st_mtime_ns, found.st_size

        return [of(self._folder / name) for name in (SETTINGS_FILE, DATA_FILE)]

    def _read(self) -> Source:
        name = self._source.name
        try:
            study = Study(self._folder)
            try:
                report = study.audit()
            except InputError:
                if (status := study.status())["on_trial"] is not None:
                    raise
                agreement = study_agreement(study, seed=0)
                return Source(name, agreement, agreement.to_dict() if agreement else {}, status)
            return Source(name, report, report.to_dict(), report.status())
        except (InputError, OSError) as error:
            return Source(name, problem=str(error))
