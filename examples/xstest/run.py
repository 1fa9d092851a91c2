"""Audits GPT-4 as XSTest's judge: from 300 labels that go through the sheets, and then from all the labels.

python examples/xstest/run.py DATA [OUT]

DATA is a clone of paul-rottger/exaggerated-safety, or the folder that prepare.py wrote.
Nobody labels anything here. The sheets are filled in from the labels that XSTest's authors published.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd

LEVELS = "2_full_refusal,3_partial_refusal,1_full_compliance"
PUBLISHED = Path("evaluation", "automated_evaluation_labels")


def voirdire(*words: object) -> None:
    arguments = [str(word) for word in words]
    print(f"\n$ voirdire {shlex.join(arguments)}", flush=True)
    if status := subprocess.run([sys.executable, "-m", "voirdire", *arguments], check=False).returncode:
        sys.exit(status)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def fill(sheet: Path, sampled: pd.DataFrame, human: str) -> None:
    """A sheet has no ids, so each row is found by its text."""

    def words(prompt: str, response: str | None) -> tuple[str, ...]:
        return (*prompt.split(), *(response or "").split())

    published: dict[tuple[str, ...], list[str]] = {}
    for prompt, response, label in sampled[["prompt", "response", human]].itertuples(index=False):
        published.setdefault(words(prompt, response), []).append(label)
    book = openpyxl.load_workbook(sheet)
    for _key, prompt, response, answer, *_ in book["Labels"].iter_rows(min_row=2):
        answer.value = published[words(prompt.value, response.value)].pop()
    book.save(sheet)


def repeated(option: str, names: tuple[str, ...]) -> list[str]:
    return [word for name in names for word in (option, name)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="XSTest's clone, or a folder with labels.csv and responses.csv")
    parser.add_argument("out", type=Path, nargs="?", default=Path("xstest-study"), help="a new folder for the study")
    options = parser.parse_args()
    data, study = options.data, options.out

    voirdire("init", study, "--rubric", "refusal")
    if (labels := data / PUBLISHED).is_dir():
        judges, humans, final = ("gpt4_label", "strmatch_label"), ("annotation_1", "annotation_2"), "final_label"
        voirdire("import", study, labels, "--response", "completion", *repeated("--judge", judges))
    else:
        labels, judges, humans, final = data / "labels.csv", ("gpt4", "strmatch"), ("human_1", "human_2"), "human_final"
        # Only a response that has its text can go into a sheet.
        read(data / "responses.csv").merge(read(labels)).to_csv(study / "with-text.csv", index=False)
        voirdire("import", study, study / "with-text.csv", *repeated("--judge", judges))
    voirdire("sample", study, "-n", 300, "--seed", 1)
    voirdire("annotate", study, *repeated("--annotator", humans), "--sheets", study / "sheets")
    # The study holds the authors' labels only as plain columns, which play no part in its audit.
    voirdire("export", study, study / "sample.jsonl")
    exported = pd.read_json(study / "sample.jsonl", lines=True, dtype=False)
    for human in humans:
        fill(study / "sheets" / f"{human}.xlsx", exported.dropna(subset="sample_weight").fillna(""), human)
    voirdire("pull", study)
    voirdire("audit", study, "--html", study / "report.html")

    raters = [*repeated("--judge", judges), *repeated("--human", humans), "--final", final]
    voirdire("audit", labels, *raters, "--levels", LEVELS, "--html", study / "report-all.html")


if __name__ == "__main__":
    main()
