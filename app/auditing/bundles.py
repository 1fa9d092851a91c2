"""`audit` on a bundle."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from voirdire.auditing.fingerprints import compute_fingerprint, list_format_1_paths
from voirdire.auditing.inquiries import Inquiries
from voirdire.auditing.kinship import given_families
from voirdire.auditing.records import TableRecords
from voirdire.auditing.study_audit import RecordedFacts, audit_study
from voirdire.data.bundle_file import TEXT, is_bundle, reading, text_in
from voirdire.data.bundle_reader import Bundle, load_bundle
from voirdire.data.cascade import list_exclusions
from voirdire.data.design import DESIGN_COLUMNS
from voirdire.data.errors import InputError
from voirdire.data.ratings import reference_named
from voirdire.data.rubric import Question
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import responses
from voirdire.data.store.labels import Rater
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.report import Report

# Those that an audit's numbers pass through.
PACKAGES = ("voirdire", "numpy", "scipy", "pandas", "statsmodels", "krippendorff")


def versions() -> dict[str, str]:
    return {name: version(name) for name in PACKAGES} | {"python": platform.python_version()}


@dataclass(frozen=True)
class BundleRecords(TableRecords):
    bundle: Bundle

    @classmethod
    def unpacked(cls, bundle: Bundle) -> BundleRecords:
        frame = bundle.frame
        further = [name for name in frame.columns if name not in (*responses.FIELDS, *DESIGN_COLUMNS)]
        further += [name for name in ("prompt_id", "run") if name in frame and any(frame[name])]
        return cls(frame, bundle.snapshot.answers, {"id": "id", "prompt": None, "response": None}, further, bundle)

    @property
    def snapshot(self) -> Snapshot:
        return self.bundle.snapshot

    @property
    def unfit(self) -> Mapping[str, str]:
        return self.bundle.manifest.unfit

    def _text(self) -> Iterator[tuple[str, str]]:
        """Each response's prompt and text, straight from the file."""
        if self.bundle.manifest.included.text:
            with reading(self.bundle.path) as reader:
                lines = (text_in(line, TEXT) for line in reader.lines(TEXT, 2 * len(self.frame)))
                yield from zip(lines, lines, strict=True)

    def read(self, names: Sequence[str], rows: Ints | None = None) -> pd.DataFrame:
        found = super().read(names, rows)
        if asked := [name for name in responses.TEXT if name in names]:
            wanted = set(found.index.tolist())
            texts = enumerate(islice(self._text(), max(wanted, default=-1) + 1))
            by_row = {row: dict(zip(responses.TEXT, pair, strict=True)) for row, pair in texts if row in wanted}
            for name in asked:
                found[name] = pd.Series([by_row.get(row, {}).get(name, "") for row in found.index], found.index, object)
        return found

    def containing(self, words: str) -> Bools:
        found, wanted = super().containing(words), words.casefold()
        for row, pair in enumerate(self._text()):
            found[row] |= any(wanted in text.casefold() for text in pair)
        return found

    def remarks(self, rater: Rater, question: str, rows: Ints) -> dict[int, str]:
        return {}

    def level_shares(self, question: Question, judge: str, rows: Ints) -> Floats | None:
        if (judge, question.name) not in self.bundle.shares:
            return None
        listed, shares = self.bundle.shares[judge, question.name]
        at = np.searchsorted(listed, rows).clip(None, len(listed) - 1)
        return np.where(known[:, None], shares[at], np.nan) if (known := listed[at] == rows).any() else None


def bundle_among(sources: object) -> Path | None:
    given = list(sources) if isinstance(sources, list | tuple) else [sources]
    found = next((Path(each) for each in given if isinstance(each, str | PathLike) and is_bundle(Path(each))), None)
    if found and len(given) > 1:
        raise InputError(f"{found} is a bundle, which holds a whole study. Audit it alone.")
    return found


def _count_contradictions(snapshot: Snapshot) -> int:
    """Count the responses with contradictory answers, which format 1 holds as they were given."""
    rubric = snapshot.settings.rubric
    is_contradictory = np.zeros(len(snapshot.table), dtype=bool)
    human_answers = [answers for rater, answers in snapshot.answers.items() if rater.role == "human"]
    for exclusion in list_exclusions(rubric):
        for answers in human_answers:
            is_contradictory |= exclusion.find_violations(answers)
    is_contradictory &= snapshot.final[rubric.primary_question.name] < 0
    for exclusion in list_exclusions(rubric):
        is_contradictory |= exclusion.find_violations(snapshot.final)
    return int(is_contradictory[snapshot.design.drawn if snapshot.design else slice(None)].sum())


def _get_recorded_facts(bundle: Bundle, assume_random: bool) -> RecordedFacts:
    manifest = bundle.manifest
    if manifest.format == 1:
        return RecordedFacts(_count_contradictions(bundle.snapshot), not assume_random, None)
    return RecordedFacts(manifest.contradiction_count, False, tuple(manifest.input_reasons))


def audit_bundle(
    path: Path,
    seed: int,
    thresholds: Mapping[str, object],
    baseline: str | None,
    reference: str | None,
    asked: Inquiries,
    assume_random: bool = False,
) -> Report:
    """Audit the bundle at `path`, with the options of `voirdire.audit`.

    The result's `bundle` has the `versions` that differ, and says whether the numbers are
    `reproduced`. Format 1 took labels without a design to be random, so such a bundle is not
    refused, but its verdict is provisional unless `assume_random` confirms that.
    """
    bundle = load_bundle(path)
    manifest = bundle.manifest
    overrides: Json = {"assume_random": True} if manifest.format == 1 else {}
    if reference:
        overrides["reference"] = reference_named(reference)
    settings = manifest.settings.model_copy(update=overrides)
    bundle = replace(bundle, snapshot=replace(bundle.snapshot, settings=settings))
    recorded = _get_recorded_facts(bundle, assume_random)
    report = audit_study(BundleRecords.unpacked(bundle), seed, thresholds, baseline, asked, recorded)
    result, here = report.to_dict(), versions()
    guessed = {*manifest.guessed} - {*given_families(report.docket, asked.same_family, "--same-family")}
    for audit in result["questions"].values():
        for judge in guessed & audit["judges"].keys():
            audit["judges"][judge]["self_preference"]["guessed"] = True
    as_exported = seed == manifest.audit_seed and not (thresholds or baseline or reference) and asked == Inquiries()
    paths = list_format_1_paths(result) if manifest.format == 1 else manifest.fingerprint_paths
    fingerprint = compute_fingerprint(result, paths)
    result["bundle"] = {
        "format": manifest.format,
        "made_with": manifest.versions.get("voirdire"),
        "versions": {
            name: {"bundle": then, "here": now}
            for name, now in here.items()
            if (then := manifest.versions.get(name)) != now
        },
        "included": manifest.included.model_dump(),
        "fingerprint": fingerprint,
        "reproduced": fingerprint == manifest.fingerprint if as_exported else None,
    }
    return Report(result, report.docket)
