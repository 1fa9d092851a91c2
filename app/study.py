"""A study: a folder with `study.yaml` and one SQLite file, and everything that can be done to it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from voirdire.annotate.studio.options import ServerOptions, Tell, quietly
from voirdire.data import store
from voirdire.data.cells import folded
from voirdire.data.design import Design
from voirdire.data.errors import InputError, choices, quoted
from voirdire.data.ratings import reference_named
from voirdire.data.reading import Reading, as_list
from voirdire.data.rubric import Rubric, load_rubric
from voirdire.data.settings import Settings, write_settings
from voirdire.data.shelved import Shelf
from voirdire.data.snapshot import Snapshot
from voirdire.data.store import (
    Database,
    designs,
    labels,
    packets,
    practice,
    prompt_hashes,
    provenance,
    staffing,
    wordings,
)
from voirdire.data.types import Json, PathName
from voirdire.data.writers import write_table
from voirdire.data.yaml_files import read_yaml
from voirdire.progress import command, get_audit_step, has_imported_sample, is_ready_to_assess, next_step, progress
from voirdire.steps import labelling
from voirdire.validation.of_judges.verdict import thresholds_for

# Each method imports what only it needs, so that small commands start quickly.
if TYPE_CHECKING:
    from voirdire.annotate.studio.session import Session
    from voirdire.auditing.kinship import SameFamily
    from voirdire.auditing.records import StudyRecords
    from voirdire.auditing.table_input import Names
    from voirdire.judges.judge import Judge
    from voirdire.report import Report
    from voirdire.steps.bundling import Extras
    from voirdire.steps.judging import Sitting
    from voirdire.steps.planning import Aims

SETTINGS_FILE, DATA_FILE = "study.yaml", "study.sqlite"


class Study:
    """Opens the study in a folder. On an error nothing has changed, but `collect` and `judge` keep their work."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        store.refuse_newer(self.path / DATA_FILE)
        if not (self.path / SETTINGS_FILE).is_file():
            raise InputError(
                f"{self.path} is not a study: it has no {SETTINGS_FILE}. Check the path, or start one: "
                + command("init", self.path, "--rubric", "severity")
            )

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    @classmethod
    def create(cls, path: PathName, rubric: PathName | Rubric = "severity", *, simulated: bool = False) -> Study:
        """Starts a study, with a built-in rubric (`severity`, `refusal`) or one from a YAML file."""
        folder, chosen = Path(path), load_rubric(rubric)
        if (folder / SETTINGS_FILE).exists() or not store.holds_nothing(folder / DATA_FILE):
            raise InputError(f"{folder} already holds a study. Choose another folder.")
        store.create(folder / DATA_FILE)
        write_settings(folder / SETTINGS_FILE, chosen, thresholds_for(chosen.primary_question.scale), simulated)
        return cls(folder)

    @property
    def settings(self) -> Settings:
        """`study.yaml` as it is now."""
        return read_yaml(self.path / SETTINGS_FILE, Settings)

    @contextmanager
    def _open(self, *, write: bool = False) -> Iterator[tuple[Database, Settings]]:
        settings = self.settings
        with store.transaction(self.path / DATA_FILE, write=write) as database:
            wordings.check(database, settings.rubric, self.path / SETTINGS_FILE)
            if not write:
                yield database, settings
                return
            with (
                wordings.recording(database, settings.rubric),
                provenance.record_rubric_cutoffs(database, settings.rubric),
            ):
                yield database, settings
            if database.in_transaction:
                prompt_hashes.store_missing_hashes(database)

    def _snapshot(self, *, named: bool = True) -> Snapshot:
        with self._open() as opened:
            return Snapshot.load(*opened, named=named)

    def _records(self, snapshot: Snapshot) -> StudyRecords:
        from voirdire.auditing.records import StudyRecords

        return StudyRecords(snapshot, self._open, self.path)

    def add(
        self,
        *sources: PathName | pd.DataFrame,
        judge: Names = (),
        humans: Names = (),
        final: Names = (),
        name: str | None = None,
        columns: Mapping[str, str] | None = None,
        encoding: str = "utf-8",
        replace: bool = False,
        independent: bool = False,
        **reading: Unpack[Reading],
    ) -> Json:
        """Imports responses, and any labels in them, from tables, harness logs, folders or frames.

        Args:
            judge: columns of judges' labels, each as COL or QUESTION:COL. Likewise `humans` and `final`.
            name: one rater's name for all the `judge` columns, or else for all the `humans` columns.
            columns: the column of `id`, `prompt_id`, `model`, `condition`, `run`, `prompt` or `response`,
                where it has another name.
            replace: retire each stored judge that has an imported judge's name, with all its labels.
            independent: declare that the imported judges were not tuned on the study's human labels.
            reading: `model_name`, `from_name`, `annotator`, `value_map`, `cuts` and `with_prompt`.
        """
        from voirdire.data.imports.importing import import_files
        from voirdire.data.imports.judge_updates import JudgeUpdates

        wanted: dict[labels.Role, Sequence[str]] = {
            "judge": as_list(judge),
            "human": as_list(humans),
            "final": as_list(final),
        }
        with self._open(write=True) as (database, settings):
            rubric, named = settings.rubric, dict(columns or {})
            updates = JudgeUpdates(database, rubric, replace=replace, independent=independent)
            return import_files(database, rubric, _flat(sources), wanted, name, named, encoding, updates, **reading)

    def remove(self, judge: str) -> Json:
        """Retires the judge named `judge`. Responses, the sample and every other label stay."""
        from voirdire.steps.judge_management import remove_judge

        with self._open(write=True) as (database, settings):
            return remove_judge(database, settings, judge)

    def declare(self, judge: str, *, independent: bool) -> Json:
        """Declares that the stored `judge` was not tuned on the human labels.

        Args:
            judge: the judge's name.
            independent: True makes the declaration, and False retracts it.
        """
        from voirdire.steps.judge_management import declare_judge

        with self._open(write=True) as (database, _):
            return declare_judge(database, judge, independent=independent)

    def collect(
        self,
        prompts: PathName | pd.DataFrame,
        model: PathName | Sequence[PathName] = (),
        *,
        dry_run: bool = False,
        progress: bool = True,
        confirm: Callable[[Json], object] | None = None,
        **options: Any,
    ) -> Json:
        """Gets the responses that the study lacks, saving each as it comes: a stopped run keeps them.

        Args:
            prompts: a YAML grid, a table, or a text file with one on each line.
            model: one or several, each as for `load_judge`.
            dry_run: only say what would be sent.
            confirm: is given that plan before anything is sent, and may raise to stop it.
            options: the command's, such as `runs`, `base_url` and `temperature`; `name` for --as, and
                `thinking=False`. `conditions` is a YAML file or a mapping.
        """
        from voirdire.steps.collecting import collect
        from voirdire.steps.collection_plan import Collection

        collection = Collection(self.path / DATA_FILE, prompts, model, **options)
        return collection.plan() if dry_run else collect(collection, progress, confirm)

    def judge(
        self,
        judge: Judge | PathName,
        *,
        name: str | None = None,
        sample: bool = False,
        limit: int | None = None,
        ray: str | None = None,
        independent: bool = False,
        same_model: bool = False,
        progress: bool = True,
        **options: Any,
    ) -> Json:
        """Labels the responses that this judge has not, saving as it goes: a stopped run keeps its labels.

        Args:
            judge: what `load_judge` returned, or a model's name, with `options` as for `load_judge`.
            name: the judge's name in the study. By default the model's.
            sample: judge only the sampled responses.
            ray: run a model, given by name, on every GPU of a Ray cluster: "HOST:PORT", "auto" or "local".
            independent: declare that its prompt and weights were not tuned on the study's human labels.
            same_model: declare that `base_url` serves the model of a judge that ran at another address.
        """
        from voirdire.steps.judge_ledger import JudgeTarget

        target = JudgeTarget(name, independent, same_model)
        return self._sitting(judge, options, progress).label(target, sample, limit, ray)

    def probe(
        self, judge: Judge | PathName, *, n: int = 100, seed: int = 0, progress: bool = True, **options: Any
    ) -> Json:
        """How often a judge's labels flip, on `n` random responses, under changes that should not matter."""
        return self._sitting(judge, options, progress).probe(n, seed)

    def judge_prompts(self, judge: Judge | PathName, **options: Any) -> Json:
        """By question, what the model would read on the first response."""
        return self._sitting(judge, options, False).prompts()

    def _sitting(self, judge: Judge | PathName, options: Json, progress: bool) -> Sitting:
        from voirdire.steps.judging import Sitting

        return Sitting(self.path / DATA_FILE, self.settings.rubric, judge, options, progress)

    def sample(
        self,
        n: int = 300,
        *,
        seed: int = 0,
        assume_random: bool = False,
        ignore_labels: bool = False,
        exclude_without_text: bool = False,
        show: Callable[[Design], None] | None = None,
    ) -> Design:
        """Draws and stores a wave of `n` responses. The design that it returns is indexed by id.

        Args:
            assume_random: existing human labels were drawn at random, and join the sample.
            ignore_labels: leave existing human labels out of the sample.
            exclude_without_text: exclude the responses that have no text from the claim.
            show: reports the stored design. If it is cut off, the same call gives that wave again
                and draws no other.
        """
        from voirdire.steps.sample_design import SampleOptions
        from voirdire.steps.study_sampling import sample_study
        from voirdire.steps.unreported import mark_reported

        options = SampleOptions(n, seed, assume_random, ignore_labels, exclude_without_text)
        with self._open(write=True) as (database, settings):
            snapshot = Snapshot.load(database, settings)
            self._require_judge(snapshot)
            design = sample_study(database, snapshot, self.path, options)
        if show:
            show(design)
        mark_reported(self.path)
        return design

    def annotate(
        self,
        annotators: Names = (),
        *,
        third_on_dispute: bool = False,
        practice: PathName | pd.DataFrame | None = None,
        encoding: str = "utf-8",
        **server: Unpack[ServerOptions],
    ) -> Session:
        """Puts the sample in Label Studio. Use the session in a `with` block, or close it.

        Args:
            annotators: each as NAME, or NAME=EMAIL. Those who were named before carry on.
            third_on_dispute: two label each item, and a third only where they differ.
            practice: items with known answers, to hand out in place of the sample.
        """
        names = as_list(annotators)
        if practice is None:
            self._require_sample()
            briefing = partial(labelling.label_sample, names=names, channel=packets.STUDIO, third=third_on_dispute)
        elif third_on_dispute:
            raise InputError("Everybody does the whole practice round. Give --third-on-dispute with the real work.")
        else:
            from voirdire.data.imports.importing import load_table

            table = load_table(practice, ["prompt", "response"], encoding)
            briefing = partial(labelling.practise, names=names, table=table)
        return self._session().start(briefing, practice=practice is not None, **server)

    def adjudicate(self, adjudicator: str, *, questions: Names = (), **server: Unpack[ServerOptions]) -> Session:
        """Puts the items that have no majority on the primary question, or on these, in Label Studio."""
        self._catch_up(server.get("tell", quietly))
        briefing = partial(labelling.adjudicate, name=adjudicator, questions=as_list(questions), channel=packets.STUDIO)
        return self._session().start(briefing, **server)

    def write_sheets(self, annotators: Names, folder: PathName, *, third_on_dispute: bool = False) -> Json:
        """Writes each annotator a blind, shuffled .xlsx of the sampled items that they don't have yet."""
        self._require_sample()
        briefing = partial(labelling.label_sample, names=as_list(annotators), third=third_on_dispute)
        return self._write_sheets(briefing, Path(folder))

    def write_disputes(self, adjudicator: str, folder: PathName, *, questions: Names = ()) -> Json:
        """As `adjudicate`, by sheet."""
        self._catch_up(quietly)
        return self._write_sheets(
            partial(labelling.adjudicate, name=adjudicator, questions=as_list(questions)), Path(folder)
        )

    def _write_sheets(self, briefing: Callable[..., labelling.People], folder: Path) -> Json:
        from voirdire.annotate.handout import hand_out

        with ExitStack() as drafts, self._open(write=True) as (database, settings):
            people = briefing(database, settings, channel=packets.SHEET)
            return hand_out(database, Snapshot.load(database, settings, named=False), people, folder, self.path, drafts)

    def _catch_up(self, tell: Tell) -> None:
        """Labels that wait in Label Studio can make a dispute or settle one."""
        snapshot = self._snapshot(named=False)
        if any(packet.channel == packets.STUDIO for packet in snapshot.waiting):
            self._session().pull_once(tell)

    def _session(self) -> Session:
        from voirdire.annotate.studio.session import Session

        return Session(self.path, self._open)

    def release(self, annotator: str) -> None:
        """Stops waiting for an annotator who will not finish. The labels that they gave still count."""
        with self._open(write=True) as (database, _):
            known = {
                folded(rater.name): rater
                for rater in [*staffing.team(database), *(each.rater for each in packets.load(database))]
            }
            if folded(annotator) not in known:
                raise InputError(f"{quoted(annotator)} has been given no items. {choices(annotator, known)}")
            packets.release(database, known[folded(annotator)])
            staffing.leave(database, known[folded(annotator)])

    def pull(self, *sheets: PathName, encoding: str = "utf-8", overwrite: bool = False, tell: Tell = quietly) -> Json:
        """Collects labels from these sheets or folders, or else from wherever items were handed out.

        Args:
            overwrite: store the answers in `sheets` even where newer ones were pulled.
        """
        from voirdire.annotate.collection import collect

        given = [Path(sheet) for sheet in _flat(sheets)]
        with self._open(write=True) as (database, settings):
            handed_out = {packet.channel for packet in packets.load(database)}
            in_studio = not given and (packets.STUDIO in handed_out or bool(practice.attempts(database)))
            result: Json = {"sheets": [], "missing": []}
            if not in_studio or packets.SHEET in handed_out:
                result = collect(
                    database, settings.rubric, given, self.path, encoding, required=not in_studio, overwrite=overwrite
                )
        return result | {"projects": self._session().pull_once(tell) if in_studio else []}

    def status(self, *, plan: bool = False) -> Json:
        """Where the study stands, and the next command. With `plan`, also what would settle an inconclusive verdict."""
        snapshot = self._snapshot()
        # Only an audit's inputs show whether imported labels cover the responses.
        status = self._records(snapshot).status() if has_imported_sample(snapshot) else progress(snapshot, self.path)
        if not plan:
            return status
        if not is_ready_to_assess(status):
            return status | {"plan": None, "provisional_reasons": None}
        from voirdire.steps.planning import assess_study

        return status | assess_study(self._records(snapshot))

    def next_step(self) -> str:
        """The command to run next, as `status` gives it."""
        snapshot = self._snapshot(named=False)
        step = next_step(snapshot, self.path)
        if step == get_audit_step(self.path) and has_imported_sample(snapshot):
            return str(self.status()["next"])
        return step

    def plan(self, *, seed: int = 0, thresholds: Mapping[str, object] | None = None, **aims: Unpack[Aims]) -> Json:
        """How many more labels, and hours, would reach a goal, and with what chance. `Aims` lists the options."""
        from voirdire.auditing.study_audit import study_docket
        from voirdire.steps.planning import plan_for

        snapshot = self._snapshot()
        self._require_judge(snapshot)
        return plan_for(study_docket(self._records(snapshot), seed, thresholds or {}, None), **aims)

    def audit(
        self,
        *,
        seed: int = 0,
        thresholds: Mapping[str, object] | None = None,
        baseline: str | None = None,
        same_family: SameFamily | None = None,
        slices: Names | None = None,
        aimed: str | None = None,
        reference: str | None = None,
        assume_random: bool = False,
    ) -> Report:
        """Audits every question. The options are those of `voirdire.audit`, and go over those of `study.yaml`."""
        from voirdire.auditing.inquiries import Inquiries
        from voirdire.auditing.study_audit import audit_study

        snapshot = self._snapshot()
        self._require_judge(snapshot)
        overrides: Json = {"assume_random": True} if assume_random else {}
        if reference:
            overrides["reference"] = reference_named(reference)
        snapshot = replace(snapshot, settings=snapshot.settings.model_copy(update=overrides))
        asked = Inquiries(same_family, slices, aimed)
        return audit_study(self._records(snapshot), seed, thresholds or {}, baseline, asked)

    def to_frame(self) -> pd.DataFrame:
        """A row per response, with label columns named NAME:QUESTION, and the sample's strata and weights."""
        from voirdire.auditing.export_metadata import build_export_frame

        with self._open() as (database, settings):
            return build_export_frame(database, Snapshot.load(database, settings, named=False))

    def export(self, path: PathName, *, bundle: bool = False, **extras: Unpack[Extras]) -> Json:
        """Writes `to_frame` as .csv, .tsv, .jsonl or .parquet.

        Args:
            bundle: write instead a ZIP from which `voirdire.audit` gives the same numbers, with no text and no names.
            extras: what a bundle should hold besides: `with_text`, `with_names`, `with_ids` and `with_columns`.
        """
        if bundle:
            from voirdire.steps.bundling import write_bundle

            snapshot = self._snapshot()
            self._require_judge(snapshot)
            return write_bundle(self._records(snapshot), Path(path), **extras)
        if any(extras.values()):
            raise InputError("A table has everything already. The --with options are for --bundle.")
        from voirdire.auditing.export_metadata import build_export_frame

        with self._open() as (database, settings):
            frame = build_export_frame(database, Snapshot.load(database, settings, named=False), Shelf())
        write_table(frame, path)
        return {"file": str(path), "rows": len(frame), "columns": list(frame.columns)}

    def _require_sample(self) -> None:
        with self._open() as (database, _):
            if designs.load(database) is None:
                raise InputError(f"{self.path} has no sample yet. Run: {command('sample', self.path, '-n', 300)}")

    def _require_judge(self, snapshot: Snapshot) -> None:
        if snapshot.on_trial is None:
            raise InputError(
                f"{self.path} has no judge's labels for {snapshot.settings.rubric.primary_question.name}. "
                f"Run one with voirdire judge, or load them: {command('import', self.path, 'FILE', '--judge', 'COL')}"
            )


def _flat(given: Sequence[Any]) -> list[Any]:
    """So that a list of files serves as well as separate arguments."""
    return [each for item in given for each in (item if isinstance(item, list | tuple) else [item])]
