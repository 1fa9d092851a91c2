"""Tables for a paper, read back by a Markdown parser and by LaTeX itself."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import voirdire
from voirdire.presenting.report_tables import Figure, Listing
from voirdire.presenting.typesetting import latex, markdown

NAMES = [
    r"\input{x} 50% & $5 #1",
    "[a](b) <i>x</i> &amp;",
    "*star* _under_ `tick`",
    "a|b ~~c~~ ^^41 --- é",
    "gpt_4o",
    "two\nlines",
]


@pytest.fixture(scope="module")
def frame():
    rows = range(480)
    return pd.DataFrame(
        {
            "model": [NAMES[row % 6] for row in rows],
            "judge": [row // 6 % 8 for row in rows],
            "ana": [(row // 6 + (row % 7 == 0)) % 8 for row in rows],
            "ben": [7 - row // 6 % 8 if row % 5 == 0 else row // 6 % 8 for row in rows],
        }
    )


@pytest.fixture(scope="module")
def report(frame):
    return voirdire.audit(frame, judge="judge", humans=["ana", "ben"], question_type="ordinal")


def test_markdown_keeps_names_as_text_and_gives_the_audits_figures(report):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report.to_markdown("rates"))
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text"}
    caption, *cells = ["".join(child.content for child in children) for children in inlines]
    assert caption == "Each model's rate. 95% intervals are in brackets. Judge: judge."
    rows = {cells[at]: cells[at + 4] for at in range(5, len(cells), 5)}
    assert rows == {
        " ".join(name.split()): "{value:.1%} ({low:.1%} to {high:.1%})".format(**model["rate"])
        for name, model in report.to_dict()["models"].items()
    }


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_latex_compiles_and_prints_names_as_typed(report, tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    tables = report.to_latex() + latex({"controls": Listing("Controls", ["a\u202e\x1bb"], [["1"]])}, "")
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}", encoding="utf-8")
    log = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, check=True).stdout
    assert not re.search(rb"Overfull|Float too large|multiply", log)
    printed = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    for words in (r"\input{x} 50% & ", "[a](b) <i>x</i> &amp;", "*star*", "---", "(Continued.)", "a??b"):
        assert words in printed


def test_latex_escapes_every_special_sign(report):
    table = report.to_latex("rates")
    assert r"\textbackslash{}input\{x\} 50\% \& \$5 \#1 &" in table
    assert r"{[}a{]}(b) \textless{}i" in table
    assert table.count(r"\begin{table}") == 1


@pytest.mark.parametrize("control", "\x1b\x9b\u202e\u2066\u200f")
@pytest.mark.parametrize("typeset", [latex, markdown])
def test_typesetting_replaces_control_characters(typeset, control):
    name = f"a{control}b"
    output = typeset({name: Listing(name, [name], [[name]])}, name)
    assert control not in output
    assert output.count("a\ufffdb" if typeset is markdown else "a?b") == 4


def test_tables_are_frames_with_unrounded_limits(report):
    rates = report.tables()["rates"].set_index("Model")
    assert rates.loc["gpt_4o", "Corrected low"] == report.to_dict()["models"]["gpt_4o"]["rate"]["low"]
    with pytest.raises(voirdire.InputError, match="no table 'rate'"):
        report.to_latex("rate")


def test_the_humans_agreement_has_tables_too(frame):
    assert "Krippendorff" in voirdire.audit(frame, humans=["ana", "ben"]).to_markdown()


def test_every_caption_says_what_is_unchecked(study):
    study.sample(20)
    captions = re.findall(r"\\caption.*", study.audit().to_latex())
    assert captions
    assert all("Not yet checked by humans." in caption for caption in captions)


def test_the_command_writes_both_and_spares_the_paper(run, frame, report, tmp_path):
    frame.to_csv(table := tmp_path / "labels.csv", index=False)
    command = ["audit", table, "--judge", "judge", "--human", "ana", "--human", "ben", "--type", "ordinal"]
    run(*command, "--latex", tmp_path / "t.tex", "--markdown", tmp_path / "t.md")
    assert (tmp_path / "t.tex").read_text("utf-8") == report.to_latex()
    assert (tmp_path / "t.md").read_text("utf-8") == report.to_markdown()
    (paper := tmp_path / "paper.tex").write_text(r"\documentclass{article}")
    for target in (paper, table):
        before = target.read_bytes()
        run(*command, "--latex", target, status=2)
        assert target.read_bytes() == before


def test_frame_aligns_a_column_that_mixes_text_and_estimates():
    estimate = Figure({"value": 0.5, "low": 0.4, "high": 0.6})
    frame = Listing("Rates", ["Rate", "Model"], [[estimate, "a"], ["none", "b"]]).to_frame()
    assert list(frame.columns) == ["Rate", "Rate low", "Rate high", "Model"]
    assert frame.to_numpy().tolist() == [[0.5, 0.4, 0.6, "a"], ["none", None, None, "b"]]
