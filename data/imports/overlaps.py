"""Refuses a file without ids whose rows may be either known responses or identical new ones.

A generated id is a hash of a row's content, numbered among the identical rows of its own file. So
two batches that both hold the same refusal to the same prompt generate the same id, and one of the
two responses would be lost.
"""

from collections.abc import Callable
from dataclasses import dataclass

from voirdire.data.errors import InputError
from voirdire.data.imports.parts import Part
from voirdire.data.types import Ints


@dataclass(frozen=True)
class Overlap:
    """How a file's rows relate to the responses that were read before it.

    Attributes:
        rows: the response number of each of the file's rows.
        known_count: the number of earlier responses. Higher response numbers are new.
        fills_cells: whether the file fills a cell that is empty in a known response.
        repeats_rater: whether one of its label columns already has labels on its known responses.
        adds_rater: whether one of its label columns has none on them.
    """

    rows: Ints
    known_count: int
    fills_cells: bool
    repeats_rater: bool
    adds_rater: bool


def check_overlap(part: Part, overlap: Overlap, is_earlier_file: Callable[[Ints], bool]) -> None:
    """Raises `InputError` unless the known rows of `part` are clearly the same responses.

    Args:
        part: a file whose ids are generated.
        overlap: its relation to the earlier responses.
        is_earlier_file: whether some response numbers are exactly those of an earlier file.
    """
    is_known = overlap.rows < overlap.known_count
    known_rows = overlap.rows[is_known]
    if not len(known_rows):
        return
    repeats_file = len(known_rows) == overlap.known_count or is_earlier_file(known_rows)
    if is_known.all():
        annotates = overlap.fills_cells or overlap.adds_rater or part.only_human_labels
        is_unambiguous = repeats_file or annotates
    else:
        extends_file = repeats_file and bool(is_known[: len(known_rows)].all())
        is_unambiguous = extends_file or (overlap.adds_rater and not overlap.repeats_rater)
    if not is_unambiguous:
        raise InputError(
            f"{part.table.place(int(is_known.argmax()))}: the file has no ids, and "
            f"{len(known_rows):,} of its {len(is_known):,} rows, such as this one, equal responses "
            "of an earlier file. If they are further responses, append this file's rows to that "
            "file and use that, or add a `run` column that differs between the files. If "
            "they are the same responses, leave them out, or give every file an `id` column."
        )
