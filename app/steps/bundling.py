"""`export --bundle`. Only what is named here gets into a bundle: what the audit reads, and what the user asks for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from voirdire.auditing.aims import is_category
from voirdire.auditing.bundles import audit_bundle, versions
from voirdire.auditing.docket import Docket
from voirdire.auditing.fingerprints import compute_fingerprint, list_paths
from voirdire.auditing.inquiries import Inquiries
from voirdire.auditing.records import StudyRecords
from voirdire.auditing.slice_columns import holds_text
from voirdire.auditing.study_audit import audit_study
from voirdire.data import bundle_file
from voirdire.data.bundle_file import (
    DesignEntry,
    Included,
    JudgeRun,
    Manifest,
    PacketEntry,
    RaterEntry,
    RubricChange,
    Writer,
)
from voirdire.data.cells import MISSING_MARKS, distinct_texts, folded, header_key, is_number
from voirdire.data.design import BASE_WEIGHT_COLUMN, DESIGN_COLUMNS, STRATUM_COLUMN
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.prompt_identity import anonymize_hashes
from voirdire.data.ratings import UNNAMED, Groups
from voirdire.data.reading import as_list
from voirdire.data.rubric import Level, Question, Rubric
from voirdire.data.scale import MISSING
from voirdire.data.settings import Settings
from voirdire.data.snapshot import Snapshot
from voirdire.data.store.collected import FINISH, FINISHES
from voirdire.data.store.judgments import WEIGHTS_HASH
from voirdire.data.store.packets import OWN_SERVER, TEAM_SERVER
from voirdire.data.store.responses import TEXT
from voirdire.data.types import Bools, Floats, Ints, Json
from voirdire.data.writers import WRITERS
from voirdire.steps.disguise import numbered, pseudonyms, scrubbed, without_addresses

SEED = 0
# Settings that hold only numbers and our own words. Those that hold names are carried one by one.
PLAIN_SETTINGS = {"thresholds", "simulated", "reference", "assume_random"}
TEXT_BATCH = 2000
# Replaces the name of a judge that stratified a wave and has since been removed from the study.
REMOVED_JUDGE = "(removed)"

Column = tuple[Ints, Sequence[str]]
"""Each row's place in a list of values."""


@dataclass(frozen=True)
class _Watched(StudyRecords):
    """Notes which probabilities the audit reads."""

    asked: dict[tuple[str, str], Bools] = field(default_factory=dict)

    def level_shares(self, question: Question, judge: str, rows: Ints) -> Floats | None:
        found = super().level_shares(question, judge, rows)
        if found is not None:
            self.asked.setdefault((judge, question.name), np.zeros(len(self.snapshot.table), dtype=bool))[rows] = True
        return found


class Extras(TypedDict, total=False):
    with_text: bool
    """The prompts, the responses and the rubric's examples."""
    with_names: bool
    """The annotators'."""
    with_ids: bool
    """Those of the responses, prompts and runs."""
    with_columns: str | Sequence[str]
    """Imported columns, under their own names and values."""


def write_bundle(study: StudyRecords, path: Path, **extras: Unpack[Extras]) -> Json:
    for name in extras.keys() - Extras.__annotations__.keys():
        raise InputError(f"A bundle has no option {quoted(name)}. {choices(name, Extras.__annotations__)}")
    text, names, ids = (bool(extras.get(key)) for key in ("with_text", "with_names", "with_ids"))
    if path.suffix.lower() in (*WRITERS, ".xlsx"):
        raise InputError(f"{path} is named as a table, and a bundle is a ZIP file. Name it {path.with_suffix('.zip')}.")
    if path.is_file() and path.stat().st_size and not bundle_file.is_bundle(path):
        raise InputError(f"{path} exists and is not a bundle, so it will not be replaced. Use another name.")
    records, snapshot = _Watched(study.snapshot, study.open, study.path), study.snapshot
    if len(snapshot.table) > bundle_file.MAX_RESPONSES:
        raise InputError(f"A bundle holds up to {bundle_file.MAX_RESPONSES:,} responses. Export a table instead.")
    report = audit_study(records, SEED, {}, None, Inquiries())
    result, docket = report.to_dict(), report.docket
    people = {} if names else pseudonyms(list(snapshot.answers))
    judges = without_addresses([rater.name for rater in snapshot.answers if rater.role == "judge"])
    arms = {name: without_addresses(groups.names) for name, groups in docket.arms.items()}
    asked = map(docket.column, as_list(extras.get("with_columns") or ()))
    named = list(dict.fromkeys([*docket.asked, *asked, *_finish_columns(docket)]))
    slices, kin = result["questions"][docket.primary]["slices"], _kinship(result)
    carried = dict(_identity(docket, snapshot, arms, ids, named))
    carried |= dict(_further(docket, slices["searched"], named, people))
    facts = docket.hearings[docket.primary].facts
    hidden_columns = [name for name in records.columns if name not in carried]
    fingerprint_paths = list_paths(result)
    manifest = Manifest(
        format=bundle_file.FORMAT,
        versions=versions(),
        responses=len(snapshot.table),
        included=Included(text=text, names=names, ids=ids, columns=named),
        audit_seed=SEED,
        fingerprint=compute_fingerprint(result, fingerprint_paths),
        fingerprint_paths=fingerprint_paths,
        settings=_settings(snapshot, docket, result, judges, arms, partial(_wording, people=people, text=text)),
        guessed=[judges[name] for name, entry in kin.items() if entry["guessed"]],
        unfit={name: reason for name, reason in slices["left_out"].items() if name in carried},
        rubric_changes=[_change(each, people, text) for each in snapshot.rubric_changes],
        collection=snapshot.collection,
        raters=list(_raters(snapshot, judges | people)),
        third_on_dispute=snapshot.third_on_dispute,
        packets=list(_packets(snapshot)),
        design=_design(snapshot, judges),
        columns=list(carried),
        contradiction_count=facts.contradiction_count,
        input_reasons=[_redact_reason(reason, hidden_columns, judges) for reason in facts.input_reasons],
    )
    with bundle_file.writing(path, manifest) as writer:
        _write_labels(writer, records)
        for at, (codes, values) in enumerate(carried.values()):
            writer.array(f"columns/{at}", codes.astype(np.int32))
            writer.lines(f"columns/{at}.jsonl", [values])
        if text:
            batches = np.array_split(np.arange(manifest.responses), manifest.responses // TEXT_BATCH + 1)
            writer.lines(bundle_file.TEXT, (records.read(TEXT, rows).to_numpy().ravel() for rows in batches))
    return {
        "file": str(path),
        "bundle": True,
        "rows": manifest.responses,
        "bytes": path.stat().st_size,
        "included": manifest.included.model_dump(),
        "pseudonyms": people,
        "fingerprint": manifest.fingerprint,
        "reproduced": audit_bundle(path, SEED, {}, None, None, Inquiries()).to_dict()["bundle"]["reproduced"],
    }


def _identity(
    docket: Docket, snapshot: Snapshot, arms: Mapping[str, Mapping[str, str]], ids: bool, named: Sequence[str]
) -> Iterator[tuple[str, Column]]:
    responses, frame = docket.responses, snapshot.table.frame
    if ids:
        yield "id", (np.arange(len(responses)), responses.ids.tolist())
    for name, groups in (("model", responses.models), ("condition", responses.conditions)):
        yield name, (groups.codes, _cells([arms[name][each] for each in groups.names]) if name in arms else [""])
    for name, word in (("prompt_id", "prompt"), ("run", "run")):
        if name in frame:
            codes, values = distinct_texts(frame[name])
            plain = ids or name in named or (name == "run" and all(map(is_number, filter(None, values))))
            # Prompts differ by case, and runs don't.
            yield name, (codes, values if plain else _disguised(values, word, folded if name == "run" else str))
    for name in DESIGN_COLUMNS:
        if name in frame and snapshot.design is None:
            codes, values = distinct_texts(frame[name])
            values = ["" if folded(value) in MISSING_MARKS else value for value in values]
            numbers = [value if is_number(value.replace(",", ".")) else "" for value in values]
            yield name, (codes, _disguised(values, "stratum", str) if name == STRATUM_COLUMN else numbers)
    weighting = docket.hearings[docket.primary].trial.weighting
    if snapshot.design and weighting.two_phase:
        yield BASE_WEIGHT_COLUMN, distinct_texts(pd.Series(weighting.size))


def _redact_reason(reason: str, hidden_columns: Sequence[str], judges: Mapping[str, str]) -> str:
    """Return `reason` without the names in `hidden_columns`, and with `judges` renamed."""
    for column in hidden_columns:
        reason = reason.replace(quoted(column), quoted("unnamed column"))
    for name in sorted(judges, key=len, reverse=True):
        reason = reason.replace(quoted(name), quoted(judges[name])).replace(name, judges[name])
    return reason


def _finish_columns(docket: Docket) -> Iterator[str]:
    """How each response ended, if that is said in our own words alone."""
    for name in docket.columns:
        if header_key(name) == FINISH and {*docket.all_groups(name).names} <= {*FINISHES, UNNAMED}:
            yield name


def _further(
    docket: Docket, searched: Sequence[str], named: Sequence[str], people: Mapping[str, str]
) -> Iterator[tuple[str, Column]]:
    """The imported columns that the audit reads. Only those that the user named keep their names and values."""
    aims = docket.aims
    wanted = {*searched, *named, *([aims.column] if aims else [])} - {"prompt_id", "run", *docket.arms}
    taken = [name for name in docket.columns if name in wanted]
    stand_ins = iter(numbered("unnamed column", len(taken)))
    aliases = {folded(name): alias for name, alias in people.items()}
    for name in taken:
        groups: Groups = docket.all_groups(name)
        values = _cells(groups.names)
        if name in named:
            yield name, (groups.codes, [aliases.get(folded(value), value) for value in values])
        elif aims and name == aims.column:
            scale, hidden = docket.hearings[aims.question].ratings.scale, _disguised(values, "value", folded)
            shown = [own if is_category(own, scale) else other for own, other in zip(values, hidden, strict=True)]
            yield name, (groups.codes, shown)
        else:
            # The audit lists no slice whose value reads as a sentence, so its stand-in must read as one too.
            pairs = zip(values, _disguised(values, "value", folded), strict=True)
            yield next(stand_ins), (groups.codes, [other + " is text." * holds_text([own]) for own, other in pairs])


def _cells(names: Sequence[str]) -> list[str]:
    return ["" if name == UNNAMED else name for name in names]


def _disguised(values: Sequence[str], word: str, key: Callable[[str], str]) -> list[str]:
    keys = sorted({key(value) for value in values if value})
    stand_ins = dict(zip(keys, numbered(word, len(keys)), strict=True))
    return [value and stand_ins[key(value)] for value in values]


def _wording(given: Rubric, people: Mapping[str, str], text: bool) -> Json:
    """The rubric. Its examples are often real responses."""

    def plain(words: str | None) -> str | None:
        return words and scrubbed(words, people)

    def level(entry: Level) -> Json:
        examples = [*map(plain, entry.examples)] if text else []
        kept = entry.model_dump(include={"value", "name", "aliases"})
        return kept | {"description": plain(entry.description), "examples": examples}

    rules = {"name", "ordered", "positive", "severe", "depends_on", "reserve_otherwise", "inferred"}
    questions = [
        each.model_dump(include=rules) | {"text": plain(each.text), "levels": [*map(level, each.levels)]}
        for each in given.questions
    ]
    wording = {"name": plain(given.name), "instructions": plain(given.instructions)}
    return wording | {"primary": given.primary, "questions": questions}


def _change(change: Json, people: Mapping[str, str], text: bool) -> RubricChange:
    def side(value: object) -> object:
        if change["part"].endswith("examples") and isinstance(value, list):
            return [scrubbed(each, people) for each in value] if text else "(left out)"
        return scrubbed(value, people) if isinstance(value, str) else value

    kept = {key: change[key] for key in ("question", "part", "recorded_at")}
    return RubricChange(**kept, then=side(change["then"]), now=side(change["now"]))


def _kinship(result: Json) -> dict[str, Json]:
    """Each judge's test of self-preference, on any question that it answered."""
    audits = result["questions"].values()
    return {name: judge["self_preference"] for audit in audits for name, judge in audit["judges"].items()}


def _settings(
    snapshot: Snapshot,
    docket: Docket,
    result: Json,
    judges: Mapping[str, str],
    arms: Mapping[str, Mapping[str, str]],
    wording: Callable[[Rubric], Json],
) -> Settings:
    """Names are taken from the audit, which has matched them to the study's."""
    settings, baseline = snapshot.settings, result["questions"][docket.primary]["baseline"]
    families = {name: entry["same_family"] for name, entry in _kinship(result).items()}
    models = arms.get("model", {})
    return Settings.model_validate(
        settings.model_dump(include=PLAIN_SETTINGS)
        | {
            "on_trial": judges[result["on_trial"]],
            "baseline": baseline and arms["condition"][baseline],
            "same_family": {judges[name]: [models.get(each, each) for each in own] for name, own in families.items()},
            "slices": list(docket.asked),
            "aimed": docket.aims.column if docket.aims and settings.aimed else None,
            "rubric": wording(settings.rubric),
        }
    )


def _raters(snapshot: Snapshot, renamed: Mapping[str, str]) -> Iterator[RaterEntry]:
    for rater in snapshot.answers:
        run = None
        if rater.role == "judge" and (record := snapshot.judge_records.get(rater.name)):
            model = record.setup.model
            # A folder's weights are known by their hash, and its path may be relative.
            is_folder = record.setup.revision.startswith(WEIGHTS_HASH)
            setup = replace(record.setup, model=Path(model).name if is_folder else without_addresses([model])[model])
            setup = replace(setup, revision=scrubbed(setup.revision, {}))
            run = JudgeRun.model_validate({"setup": setup, "left": record.left, "counts": record.counts})
        entry = {"name": renamed.get(rater.name, rater.name), "role": rater.role, "team": snapshot.team.get(rater)}
        provenance = {
            "is_late": rater.name in snapshot.late_judges,
            "is_declared_independent": rater.name in snapshot.independent_judges,
        }
        yield RaterEntry.model_validate(entry | provenance | {"run": run})


def _packets(snapshot: Snapshot) -> Iterator[PacketEntry]:
    raters = list(snapshot.answers)
    for packet in snapshot.packets:
        places = [place for place in (OWN_SERVER, TEAM_SERVER) if place in packet.locations]
        entry = {"channel": packet.channel, "places": places, "released": packet.released}
        yield PacketEntry.model_validate({"rater": raters.index(packet.rater), **entry})


def _design(snapshot: Snapshot, judges: Mapping[str, str]) -> DesignEntry | None:
    if (design := snapshot.design) is None:
        return None
    claims = {stratum.name: stratum.claim for stratum in design.strata}
    waves = [replace(wave, judge=judges.get(wave.judge, REMOVED_JUDGE)) for wave in design.waves]
    return DesignEntry(claims=[claims[name] for name in sorted(claims)], waves=waves)


def _write_labels(writer: Writer, records: _Watched) -> None:
    snapshot = records.snapshot
    questions, raters = snapshot.settings.rubric.questions, list(snapshot.answers)
    for who, answers in (*enumerate(snapshot.answers.values()), ("final", snapshot.final)):
        for at, question in enumerate(questions):
            if (answers[question.name] != MISSING).any():
                writer.array(f"labels/{who}/{at}", answers[question.name].astype(np.int8))
    for who, rater in enumerate(raters):
        for at, question in enumerate(questions):
            rows = np.flatnonzero(records.asked.get((rater.name, question.name), False))
            if len(rows) and (shares := records.level_shares(question, rater.name, rows)) is not None:
                known = ~np.isnan(shares).any(axis=1)
                writer.array(f"shares/{who}/{at}/rows", rows[known].astype(np.int32))
                writer.array(f"shares/{who}/{at}/values", shares[known])
    for at, packet in enumerate(snapshot.packets):
        # Sorted, as the order in which a person met the items is no part of the audit.
        writer.array(f"packets/{at}/rows", np.sort(packet.rows).astype(np.int32))
        writer.array(f"packets/{at}/tie_breaks", np.sort(packet.tie_breaks).astype(np.int32))
    if snapshot.prompt_hashes is not None:
        writer.array("prompts", anonymize_hashes(snapshot.prompt_hashes))
    writer.array("design/no_text", snapshot.without_text.astype(np.int32))
    if design := snapshot.design:
        # The weights number the strata by name.
        rank = np.unique([stratum.name for stratum in design.strata], return_inverse=True)[1]
        writer.array("design/stratum", rank[design.stratum].astype(np.int32))
        writer.array("design/drawn", design.drawn.astype(np.int32))
