import csv
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voirdire import InputError
from voirdire.data.formulas import guard, unguard
from voirdire.data.readers import read_table

HEADER = ["id", "response", "score"]
ROWS = [["007", 'Two lines,\nand "quotes"; café', "3"], ["008", "NA", ""], ["009", "a, b, c, d", "0"]]


def cells(path, **options):
    frame = read_table(path, HEADER, **options).frame
    return [list(frame.columns), *frame.to_numpy().tolist()]


def write(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "title": [["Scores, March; final"], [], HEADER, *ROWS],
    "padded title": [["Scores", "", ""], HEADER, *ROWS],
    "gaps": [HEADER, ROWS[0], [], ["", " ", ""], *ROWS[1:], []],
    "margins": [["", *row, ""] for row in [HEADER, *ROWS]],
    "joined": [HEADER, ROWS[0], HEADER, *ROWS[1:]],
    "spaced header": [[f" {name} " for name in HEADER], *ROWS],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_as_people_save_it(tmp_path, layout, separator, encoding, ending):
    path = write(tmp_path / "t.CSV", LAYOUTS[layout], encoding, delimiter=separator, lineterminator=ending)
    assert cells(path) == [HEADER, *ROWS]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_workbook(tmp_path, layout):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    tab = book.create_sheet("data")
    for row in LAYOUTS[layout]:
        tab.append([float(cell) if len(cell) == 1 and cell.isdigit() else cell for cell in row])
    book.save(tmp_path / "t.xlsx")
    assert cells(tmp_path / "t.xlsx") == [HEADER, *ROWS]


def test_empty_cells_may_be_left_off_the_end_of_a_row(tmp_path):
    (tmp_path / "t.csv").write_text("id,response,score\na,x\nb,y\nc,z,1\nd,w")
    assert [row[-1] for row in cells(tmp_path / "t.csv")] == ["score", "", "", "1", ""]


def test_merged_cells_hold_for_each_row_and_a_second_table_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in (HEADER, ["a", "same", 1], ["b", None, 2]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "t.xlsx")
    assert cells(tmp_path / "t.xlsx")[2] == ["b", "same", "2"]
    book.create_sheet("more").append(HEADER[:2])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="'Sheet', 'more' could each be the table"):
        cells(tmp_path / "t.xlsx")


def test_json_lines_and_parquet_read_as_the_same_text(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER).assign(score=[3.0, None, 0.0])
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    assert cells(tmp_path / "t.parquet") == cells(tmp_path / "t.jsonl") == [HEADER, *ROWS]


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
@pytest.mark.parametrize("indent", [0, 2])
def test_json_as_pandas_writes_it(tmp_path, orient, indent):
    options = {"index": False} if orient == "table" else {}
    pd.DataFrame(ROWS, columns=HEADER).to_json(tmp_path / "t.json", orient=orient, indent=indent, **options)
    assert cells(tmp_path / "t.json") == [HEADER, *ROWS]


def test_json_under_the_other_suffix_and_a_nested_score(tmp_path):
    records = [{"id": "a", "scores": {"j": 2}}, {"id": "b", "scores": None}]
    (tmp_path / "t.json").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "t.jsonl").write_text(json.dumps(records, indent=1))
    for name in ("t.json", "t.jsonl"):
        assert read_table(tmp_path / name, ["scores.j"]).frame["scores.j"].tolist() == ["2", ""]


def test_a_workbook_shows_leading_zeros_and_hides_no_formula(tmp_path):
    book = openpyxl.Workbook()
    for row in (HEADER, [7, "x", 1]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "t.xlsx")
    assert cells(tmp_path / "t.xlsx")[1] == ["007", "x", "1"]
    book.active["C2"] = "=1+1"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="cell C2: its formula was never computed"):
        cells(tmp_path / "t.xlsx")


def test_json_values_of_every_kind(tmp_path):
    records = [{"id": 12345678901234567890, "response": "cut \ud83d"}, {"id": True, "score": {"a": [1]}}]
    (tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    assert cells(tmp_path / "t.jsonl")[1:] == [["12345678901234567890", "cut \ufffd", ""], ["true", "", '{"a": [1]}']]


@pytest.mark.slow
@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives(tmp_path_factory, texts, separator):
    rows = [HEADER, *([str(at), text, "1"] for at, text in enumerate(texts))]
    assert cells(write(tmp_path_factory.mktemp("any") / "t.csv", rows, delimiter=separator)) == rows


@given(st.text("'=+-@ \t1a."))
def test_the_formula_guard_can_be_undone(text):
    assert unguard(guard(text)) == text
    assert not guard(text).lstrip().startswith(("=", "@"))


def test_another_encoding_must_be_named(tmp_path):
    path = write(tmp_path / "t.csv", LAYOUTS["clean"], "cp1252")
    with pytest.raises(InputError, match=r"t.csv, line 3.*--encoding"):
        cells(path)
    assert cells(path, encoding="cp1252") == [HEADER, *ROWS]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "has no rows"),
        ("t.csv", "id,score\n", "has no rows"),
        ("t.csv", 'id,response\n1,fine\n2,"cut sho', "row 3.*cut short"),
        ("t.csv", "id,response,score\n1,fine,2\n2,cut", "row 3.*cut short"),
        ("t.csv", "id,response\n1,fine\n2,yes, and more\n", "row 3: ' and more' lies beyond"),
        ("t.csv", "id,score,score\n1,2,3\n", "two columns are named 'score'"),
        ("t.jsonl", '{"id": 1}\n{"id": ', "row 2"),
        ("t.csv", "id,model,response,score\na,m,one\ntwo,1\nb,m,x,0\n", "row 2: it ends at 'one'"),
        ("t.csv", "```\nid,response,score\na,x,0\n```\n", "row 4: it ends at '```'"),
        ("t.tsv", 'id\tresponse\tscore\na\t"So\t1\nb\tit"\t2\n', "row 2: a quotation mark joins 2 lines"),
        ("t.csv", "id,response,score\na,x,1\nTotal,,1\n", "row 3.*totals"),
        ("t.csv", "i\0d\0,\0", "--encoding"),
        ("t.jsonl", "[1, 2]\n", "row 1.*not an object"),
        ("t.jsonl", '{"id": ' + "[" * 100_000, "row 1"),
        ("t.parquet", "PAR1", "not a whole Parquet file"),
        ("t.xlsx", "id,score", "not a readable .xlsx"),
        ("t.pdf", "id", "'.pdf' files can't be read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_names_the_place(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        cells(tmp_path / name)
