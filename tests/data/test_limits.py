"""Files past the stated limits are refused before they are unpacked."""

import zipfile

import openpyxl
import pandas as pd
import pytest

import voirdire
from voirdire import InputError
from voirdire.data.readers import read_table
from voirdire.data.readers.limits import MAX_CELL, MAX_MEMBER, MAX_NESTING
from voirdire.data.writers import write_table


def declaring(path, sizes):
    """An archive whose members say that they unpack to these sizes."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for at, size in enumerate(sizes):
            archive.writestr(f"samples/{at}.json" if at else "header.json", b" " * 10_000)
            archive.infolist()[-1].file_size = size
    return path


@pytest.mark.parametrize("suffix", [".eval", ".xlsx"])
@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ([9, MAX_MEMBER + 1], "'samples/1.json' unpacks to 500,000,001 bytes"),
        ([MAX_MEMBER] * 2, "unpacks to 1,000,000,000 bytes"),
        ([9], "CRC"),
    ],
)
def test_an_archive(tmp_path, suffix, sizes, message):
    with pytest.raises(InputError, match=message):
        read_table(declaring(tmp_path / f"a{suffix}", sizes))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_cell(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write_table(pd.DataFrame({"id": ["a"], "response": ["x" * MAX_CELL]}), path)
    assert len(read_table(path).frame["response"].iloc[0]) == MAX_CELL
    write_table(pd.DataFrame({"id": ["a"], "response": ["x" * (MAX_CELL + 1)]}), path)
    with pytest.raises(InputError, match=r"row \d.*10,000,000"):
        read_table(path)


def test_nesting(tmp_path):
    def nested(depth):
        (tmp_path / "a.jsonl").write_text('{"id": "a", "x": ' + "[" * depth + "]" * depth + "}")
        return tmp_path / "a.jsonl"

    assert len(read_table(nested(MAX_NESTING))) == 1
    for depth in (MAX_NESTING + 1, 10**6):
        with pytest.raises(InputError, match=r"row 1.*over 100 levels of nesting"):
            read_table(nested(depth))


def test_a_workbook_that_merges_a_whole_tab(tmp_path):
    book = openpyxl.Workbook()
    book.active.merged_cells.add("A1:XFD1048576")
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="spans over 5,000,000 cells"):
        read_table(tmp_path / "a.xlsx")


@pytest.mark.slow
def test_rows_that_each_have_their_own_keys(logs, tmp_path):
    with pytest.raises(InputError, match="100,000,000 cells"):
        read_table(logs.save(tmp_path / "a.jsonl", [{f"key {at}": 1} for at in range(11_000)]))


def test_more_models_annotators_or_strata_than_can_be_compared(study):
    with pytest.raises(InputError, match="limit is 2,000 pairs"):
        study.add(pd.DataFrame({"id": range(2001), "model": range(2001)}))
    with pytest.raises(InputError, match="201 annotators, and the limit is 200"):
        study.add(pd.DataFrame({"item": "item-0", "annotator": range(201), "label": 1}))
    frame = pd.DataFrame({"id": range(5001), "sample_stratum": range(5001), "j": 0, "h": 1})
    with pytest.raises(InputError, match="5,001 strata"):
        study.add(frame)
    with pytest.raises(InputError, match="5,001 strata"):
        voirdire.audit(frame, judge="j", humans="h")
    assert study.status()["responses"] == 120
