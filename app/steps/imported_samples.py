"""The next step of a study whose human labels were imported, and that has no design."""

from voirdire.auditing.records import StudyRecords
from voirdire.auditing.study_audit import study_docket
from voirdire.data.base_weights import find_base_weights
from voirdire.data.design import BASE_WEIGHT_COLUMN
from voirdire.data.errors import InputError
from voirdire.progress import command, get_sample_step
from voirdire.validation.of_humans.reference import touched


def find_coverage_step(records: StudyRecords) -> str | None:
    """Return the command that closes a gap in the imported sample of `records`, if it has one.

    Every other cause of a provisional verdict has an earlier step of its own.
    """
    try:
        docket = study_docket(records, seed=0, thresholds={}, baseline=None)
    except InputError:
        return None  # the audit is then the next step, and names the cause
    hearing = docket.hearings[docket.primary]
    if not hearing.question_reasons:
        return None
    snapshot, path = records.snapshot, records.path
    row_count = len(snapshot.table)
    try:
        find_base_weights(snapshot.table, touched(hearing.ratings, row_count))
    except InputError:
        return f"{command('import', path, 'FILE')}  # with each response's id and {BASE_WEIGHT_COLUMN}"
    if snapshot.later_count and snapshot.settings.assume_random:
        return get_sample_step(snapshot, path, snapshot.later_count)
    return get_sample_step(snapshot, path, row_count, "--ignore-labels")
