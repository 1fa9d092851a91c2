"""Makes a bundle into what a study's audit reads, checking each part against the others."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from voirdire.data.bundle_file import MAX_JUDGES, TEXT, Damaged, Manifest, Reader, reading, text_in
from voirdire.data.cells import folded, header_key
from voirdire.data.columns import as_frame
from voirdire.data.design import DESIGN_COLUMNS, Design, Stratum
from voirdire.data.imports.long_tables import MAX_ANNOTATORS
from voirdire.data.imports.parts import check_strata
from voirdire.data.prompt_identity import hash_prompts
from voirdire.data.scale import MISSING, SKIPPED
from voirdire.data.snapshot import Snapshot
from voirdire.data.store.judgments import Record
from voirdire.data.store.labels import Rater
from voirdire.data.store.packets import Packet
from voirdire.data.store.responses import IDENTITY
from voirdire.data.table import Table
from voirdire.data.types import Floats, Ints


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Manifest
    snapshot: Snapshot
    frame: pd.DataFrame
    """Every column, by response number."""
    shares: dict[tuple[str, str], tuple[Ints, Floats]]
    """By judge and question: some rows, in order, and their probabilities."""


def stratum_name(number: int, count: int) -> str:
    """These sort as the numbers do."""
    return f"stratum {number:0{len(str(count))}}"


def load_bundle(path: Path) -> Bundle:
    with reading(path) as reader:
        manifest = reader.manifest()
        rows, questions = manifest.responses, manifest.settings.rubric.questions
        raters, frame, nobody = _raters(manifest), _frame(reader, manifest), np.full(rows, MISSING, dtype=np.int8)

        def answers(who: object) -> dict[str, Ints]:
            found: dict[str, Ints] = dict.fromkeys((question.name for question in questions), nobody)
            for at, question in enumerate(questions):
                if (name := f"labels/{who}/{at}") in reader:
                    given = reader.integers(name, range(SKIPPED, len(question.scale)), rows)
                    found[question.name] = given.astype(np.int8, copy=False)
            return found

        listed = list(zip(raters, manifest.raters, strict=True))
        table = frame[[name for name in frame.columns if name in (*IDENTITY, *DESIGN_COLUMNS)]]
        snapshot = Snapshot(
            settings=manifest.settings,
            table=Table(table.set_index("id", drop=False), str(path)),
            answers={rater: answers(rater.number) for rater in raters},
            final=answers("final"),
            design=_design(reader, manifest),
            packets=_packets(reader, manifest, raters),
            without_text=_rows(reader, "design/no_text", rows),
            judge_records={
                rater.name: Record(
                    run.setup, {}, run.left, {name: each.model_dump() for name, each in run.counts.items()}
                )
                for rater, entry in listed
                if (run := entry.run)
            },
            arms=[],
            collection=manifest.collection,
            team={rater: entry.team for rater, entry in listed if entry.team},
            third_on_dispute=manifest.third_on_dispute,
            timings={rater: {} for rater in raters if rater.role != "judge"},
            practice={},
            rubric_changes=[change.model_dump() for change in manifest.rubric_changes],
            late_judges=frozenset(entry.name for entry in manifest.raters if entry.is_late),
            independent_judges=frozenset(entry.name for entry in manifest.raters if entry.is_declared_independent),
            prompt_hashes=_read_prompt_hashes(reader, manifest),
        )
        check_strata(snapshot.table)
        if snapshot.on_trial is None:
            raise Damaged("it has no judge's labels for the primary question")
        shares = {
            (rater.name, question.name): _shares(reader, name, rows, len(question.scale))
            for rater in raters
            for at, question in enumerate(questions)
            if f"{(name := f'shares/{rater.number}/{at}')}/rows" in reader
        }
    return Bundle(path, manifest, snapshot, frame, shares)


def _raters(manifest: Manifest) -> list[Rater]:
    raters = [Rater(number, entry.name, entry.role) for number, entry in enumerate(manifest.raters)]
    if len({folded(rater.name) for rater in raters}) < len(raters):
        raise Damaged("two raters have one name")
    for role, most in (("judge", MAX_JUDGES), ("human", MAX_ANNOTATORS)):
        if (count := sum(rater.role == role for rater in raters)) > most:
            raise Damaged(f"it has {count:,} raters in the role {role}, and the limit is {most}")
    return raters


def _frame(reader: Reader, manifest: Manifest) -> pd.DataFrame:
    rows, names = manifest.responses, manifest.columns
    if len({header_key(name) for name in names}) < len(names) or not {"model", "condition", "run"} <= set(names):
        raise Damaged("a column is missing or repeated")
    reader.spend(8 * rows * len(names))
    columns = {}
    for at, name in enumerate(names):
        values = np.array(reader.texts(f"columns/{at}.jsonl", rows), dtype=object)
        columns[name] = values[reader.integers(f"columns/{at}", range(len(values)), rows)]
    if "id" not in columns:
        columns["id"] = np.fromiter(map(str, range(1, rows + 1)), object, rows)
    return as_frame(columns)


def _read_prompt_hashes(reader: Reader, manifest: Manifest) -> Ints | None:
    row_count = manifest.responses
    if "prompts" in reader:
        return reader.integers("prompts", range(row_count + 1), row_count)
    if manifest.format > 1 or not manifest.included.text:
        return None
    prompt_lines = islice(reader.lines(TEXT, 2 * row_count), 0, None, 2)
    hashes = hash_prompts(text_in(line, TEXT) for line in prompt_lines)
    if len(hashes) != row_count:
        raise Damaged(f"{TEXT} has {len(hashes):,} prompts, where {row_count:,} are expected")
    return hashes


def _rows(reader: Reader, name: str, rows: int) -> Ints:
    """Some response numbers, each once."""
    found = reader.integers(name, range(rows), rows, exactly=False).astype(np.intp)
    if not pd.Index(found).is_unique:
        raise Damaged(f"{name}.npy lists a response twice")
    return found


def _design(reader: Reader, manifest: Manifest) -> Design | None:
    if (entry := manifest.design) is None:
        return None
    covered, count = entry.waves[-1].covered, len(entry.claims)
    if not 0 < covered <= manifest.responses or min(wave.n for wave in entry.waves) < 1:
        raise Damaged("its waves don't fit its responses")
    stratum = reader.integers("design/stratum", range(count), covered).astype(np.intp)
    if len(drawn := _rows(reader, "design/drawn", covered)) != sum(wave.n for wave in entry.waves):
        raise Damaged("its waves don't add up to its sample")
    strata = tuple(Stratum(stratum_name(number, count), claim) for number, claim in enumerate(entry.claims))
    return Design(pd.RangeIndex(covered), stratum, strata, drawn, tuple(entry.waves))


def _packets(reader: Reader, manifest: Manifest, raters: list[Rater]) -> list[Packet]:
    packets = []
    for at, entry in enumerate(manifest.packets):
        if entry.rater >= len(raters) or raters[entry.rater].role == "judge":
            raise Damaged("it has items that were handed to nobody")
        rows, ties = (_rows(reader, f"packets/{at}/{name}", manifest.responses) for name in ("rows", "tie_breaks"))
        packets.append(Packet(at, raters[entry.rater], entry.channel, [*entry.places], entry.released, [], rows, ties))
    return packets


def _shares(reader: Reader, name: str, rows: int, levels: int) -> tuple[Ints, Floats]:
    listed = _rows(reader, f"{name}/rows", rows)
    values = reader.array(f"{name}/values", "f", len(listed) * levels).astype(np.float64, copy=False)
    shares = values.reshape(len(listed), levels)
    if not len(listed) or (np.diff(listed) < 0).any() or not ((shares >= 0) & (shares <= 1.001)).all():
        raise Damaged(f"{name} does not hold probabilities")
    return listed, shares
