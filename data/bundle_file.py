"""A bundle as a file: a ZIP of a manifest, NumPy arrays and lines of JSON. Nothing in one is trusted."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from voirdire.data.cells import printable, whole_characters
from voirdire.data.design import Wave
from voirdire.data.errors import InputError
from voirdire.data.files import replacing
from voirdire.data.imports.long_tables import MAX_ANNOTATORS
from voirdire.data.imports.parts import MAX_STRATA
from voirdire.data.readers.limits import MAX_CELL
from voirdire.data.settings import Settings
from voirdire.data.store.judgments import Setup
from voirdire.data.store.labels import Role
from voirdire.data.store.responses import MAX_EXTRA_COLUMNS
from voirdire.data.types import Json

# Format 2 adds the facts that make a verdict provisional, and the prompts' identities.
FORMAT = 2
MANIFEST, README, TEXT = "voirdire-bundle.json", "README.txt", "text.jsonl"
MAX_RESPONSES, MAX_JUDGES = 5_000_000, 100
# In bytes: the manifest, the ZIP's own list of members, and all that is held in memory.
MAX_MANIFEST, MAX_LISTING, MAX_LOADED = 8_000_000, 8_000_000, 1_000_000_000
# What a short string costs in memory beyond its characters.
PER_LINE = 60
# The first member's name stands here in a ZIP file, so a bundle that was cut short is still known for one.
NAME_OFFSET = 30

ABOUT = """\
This is a voirdire bundle: all that an audit of an LLM judge rests on. To repeat the audit:

    pip install voirdire==VERSION && voirdire audit THIS_FILE

voirdire-bundle.json   versions, settings, rubric, raters, the sample's waves and seeds, and what was included
labels/R/Q.npy         rater R's label on question Q for each response, both numbered from 0 as the manifest lists
                       them: a level's position, or -1 (none), -2 (unparsed), -3 (skipped). Left out if all are -1.
labels/final/Q.npy     the adjudicated labels, likewise
columns/C.npy, .jsonl  column C: each response's line in the list of its values
prompts.npy            a number that responses to the same prompt text share, or 0; only if prompt ids are missing
design/stratum.npy     each response's stratum, for the responses that the sample covers
design/drawn.npy       the sampled responses, wave after wave
design/no_text.npy     the sampled responses that had nothing to label
packets/P/*.npy        the responses that were handed to a person, and those sent to break a tie
shares/R/Q/*.npy       a judge's probability for each level, on the responses for which the audit reads them
text.jsonl             a line for each prompt and then for its response, only if they were asked for

numpy.load reads the arrays straight from this file.
"""

Count = Annotated[int, Field(ge=0, le=10 * MAX_RESPONSES)]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
Sentence = Annotated[str, Field(min_length=1, max_length=5000)]
Channel = Literal["sheet", "studio"]


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Marked(Entry):
    shortened: Count
    forced: Count


class JudgeRun(Entry):
    setup: Setup
    left: Count
    counts: dict[str, Marked]


class RaterEntry(Entry):
    name: Name
    role: Role
    team: Channel | None = None
    run: JudgeRun | None = None
    is_late: bool = False
    """Whether a judge came after the human labels, and is not declared independent of them."""
    is_declared_independent: bool = False


class PacketEntry(Entry):
    rater: Count
    channel: Channel
    places: list[Literal["own_server", "team_server"]]
    released: bool


class DesignEntry(Entry):
    claims: list[Annotated[float, Field(ge=0)]] = Field(min_length=1, max_length=4 * MAX_STRATA)
    """By stratum."""
    waves: list[Wave] = Field(min_length=1, max_length=1000)


class RubricChange(Entry):
    question: str
    part: str
    then: Any
    now: Any
    recorded_at: str


class Included(Entry):
    text: bool
    names: bool
    ids: bool
    columns: list[str]
    """Those that are under their own names."""


class Manifest(Entry):
    format: int
    versions: dict[Name, Name] = Field(max_length=20)
    responses: int = Field(ge=1, le=MAX_RESPONSES)
    included: Included
    audit_seed: Count
    fingerprint: Name
    """Of every number in the study's own audit."""
    settings: Settings
    guessed: list[Name] = Field(default_factory=list, max_length=MAX_JUDGES)
    """The judges whose `same_family` was guessed, from names that the bundle may have shortened."""
    unfit: dict[Name, Name] = Field(default_factory=dict, max_length=MAX_EXTRA_COLUMNS + 10)
    """Why the search for bad slices left out some of the columns, which their stand-ins may not show."""
    rubric_changes: list[RubricChange]
    collection: dict[Name, Count] = Field(default_factory=dict, max_length=20)
    raters: list[RaterEntry] = Field(max_length=MAX_JUDGES + 2 * MAX_ANNOTATORS)
    third_on_dispute: bool
    packets: list[PacketEntry] = Field(max_length=20_000)
    design: DesignEntry | None
    columns: list[Name] = Field(max_length=MAX_EXTRA_COLUMNS + 10)
    contradiction_count: Count = 0
    """Sampled responses with unresolved contradictory answers, which the arrays hold as skips."""
    input_reasons: list[Sentence] = Field(default_factory=list, max_length=100)
    """The provisional reasons that rest on ids or on columns that a bundle may leave out."""
    fingerprint_paths: list[Name] = Field(default_factory=list, max_length=50_000)
    """The key paths of the numbers in `fingerprint`. Format 1 has none."""


def is_bundle(path: Path) -> bool:
    """By its content. One that was unpacked and zipped again may have its members in any order."""
    try:
        if not path.is_file():  # a pipe can be read only once
            return False
        with path.open("rb") as file:
            start = file.read(NAME_OFFSET + len(MANIFEST))
            if not start.startswith(b"PK\3\4"):
                return False
            file.seek(max(file.seek(0, io.SEEK_END) - 100_000, 0))
            return start.endswith(MANIFEST.encode()) or MANIFEST.encode() in file.read()
    except OSError:
        return False


class Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def chunks(self, name: str, content: Iterable[bytes]) -> None:
        # With no date, the same study gives the same bytes.
        member = zipfile.ZipInfo(name)
        member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
        with self._archive.open(member, "w", force_zip64=name == TEXT) as file:
            for chunk in content:
                file.write(chunk)

    def array(self, name: str, values: NDArray[Any]) -> None:
        np.save(buffer := io.BytesIO(), np.ascontiguousarray(values), allow_pickle=False)
        self.chunks(f"{name}.npy", [buffer.getvalue()])

    def lines(self, name: str, batches: Iterable[Iterable[object]]) -> None:
        self.chunks(name, ("".join(f"{json.dumps(each)}\n" for each in batch).encode() for batch in batches))


@contextmanager
def writing(path: Path, manifest: Manifest) -> Iterator[Writer]:
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        writer = Writer(archive)
        writer.chunks(MANIFEST, [manifest.model_dump_json(indent=1).encode()])
        writer.chunks(README, [ABOUT.replace("VERSION", manifest.versions["voirdire"]).encode()])
        yield writer


class Damaged(Exception):
    """What is wrong with a bundle's content."""


class Reader:
    """Sizes are checked before anything is unpacked, and `zipfile` unpacks no more than a member declares."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self._archive, self._path, self._loaded = archive, path, 0
        self._names = set(archive.namelist())

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._names

    def spend(self, size: int) -> None:
        self._loaded += size
        if self._loaded > MAX_LOADED:
            raise InputError(
                f"{self._path} would take over {MAX_LOADED / 1e9:g} GB of memory, which is the limit for a bundle. "
                "Ask its author for one with fewer responses, judges or columns."
            )

    def _member(self, name: str, most: int | None = None) -> zipfile.ZipInfo:
        if name not in self._names:
            raise Damaged(f"it has no {name}")
        member = self._archive.getinfo(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Damaged(f"{name} is packed by another method than deflate")
        if most is not None and member.file_size > most:
            raise Damaged(f"{name} has {member.file_size:,} bytes, where {most:,} is the most that it can need")
        return member

    def _content(self, name: str, most: int) -> bytes:
        member = self._member(name, most)
        self.spend(member.file_size)
        with self._archive.open(member) as file:
            return file.read(member.file_size + 1)

    def manifest(self) -> Manifest:
        given: Json = json.loads(self._content(MANIFEST, MAX_MANIFEST))
        if isinstance(given, dict) and isinstance(found := given.get("format"), int) and found > FORMAT:
            raise InputError(
                f"{self._path} is a bundle of format {found}, and this version reads up to {FORMAT}. Upgrade voirdire."
            )
        try:
            return Manifest.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            raise Damaged(f"{MANIFEST}, {'.'.join(map(str, first['loc']))!r:.80}: {first['msg']:.200}") from error

    def array(self, name: str, kind: str, most: int) -> NDArray[Any]:
        """Flat, with at most `most` values of this NumPy kind."""
        content = self._content(f"{name}.npy", 8 * most + 1000)
        header = io.BytesIO(content)
        np.lib.format.read_magic(header)
        shape, transposed, dtype = np.lib.format.read_array_header_1_0(header)
        if dtype.kind != kind or transposed:
            raise Damaged(f"{name}.npy holds values of the wrong type")
        values = np.frombuffer(content, dtype, offset=header.tell())
        if len(values) > most or len(values) != np.prod(shape, dtype=object):
            raise Damaged(f"{name}.npy has the wrong length")
        return values

    def integers(self, name: str, allowed: range, length: int, *, exactly: bool = True) -> NDArray[Any]:
        values = self.array(name, "i", length)
        if exactly and len(values) != length:
            raise Damaged(f"{name}.npy has {len(values):,} values, where {length:,} are expected")
        if len(values) and not (int(values.min()) in allowed and int(values.max()) in allowed):
            raise Damaged(f"{name}.npy has a value outside {allowed.start} to {allowed.stop - 1:,}")
        return values

    def lines(self, name: str, most: int) -> Iterator[bytes]:
        with self._archive.open(self._member(name)) as packed, io.BufferedReader(packed) as file:  # type: ignore[type-var]
            for number, line in enumerate(iter(lambda: file.readline(12 * MAX_CELL), b"")):
                if number == most or not line.endswith(b"\n"):
                    raise Damaged(f"{name} has too many lines, or one that does not end")
                yield line

    def texts(self, name: str, most: int) -> list[str]:
        self.spend(self._member(name).file_size)
        found = []
        for line in self.lines(name, most):
            self.spend(PER_LINE)
            found.append(text_in(line, name))
        return found


def text_in(line: bytes, name: str) -> str:
    if not line.startswith(b'"'):
        raise Damaged(f"{name} has a line that is no text")
    return whole_characters(json.loads(line.decode()))


@contextmanager
def reading(path: Path) -> Iterator[Reader]:
    try:
        with path.open("rb") as file:
            _check_listing(file)
            with zipfile.ZipFile(file) as archive:
                yield Reader(archive, path)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Check the path.") from error
    except (Damaged, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, TokenError) as error:
        raise InputError(
            f"{path} is damaged, or is no bundle: {printable(str(error))[:400]}. "
            "Ask for another copy, made by voirdire export --bundle."
        ) from error


def _check_listing(file: io.BufferedReader) -> None:
    """`zipfile` holds the whole list of members in memory. Its size stands in the last record of the file."""
    file.seek(max(file.seek(0, io.SEEK_END) - 70_000, 0))
    _, mark, record = file.read().rpartition(b"PK\5\6")
    if not mark:
        raise Damaged("its end is missing, as after a download that was cut short")
    if int.from_bytes(record[8:12], "little") > MAX_LISTING:
        raise Damaged("it has too many members")
