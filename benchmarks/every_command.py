"""Times every command and API call on a small and a large benchmark, with peak memory, and an import beside pandas.

python benchmarks/every_command.py [--rows 1000 100000 1000000] [--only PATTERN] [--folder DIR]

A million rows need 16 GB of disk, and pandas needs 13 GB of memory for them. With --folder the files and the study are
kept, so that --only can repeat a step. Models and Label Studio have benchmarks of their own.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

# This process imports nothing large, as a child's peak memory starts from its parent's.
HERE = Path(__file__).parent
JUDGES = ["--judge", "judge_a", "--judge", "judge_b"]
HUMANS = ["--human", "human_1", "--human", "human_2", "--human", "human_3"]
RANDOM = "--assume-random"
PANDAS = """
import sqlite3, sys, pandas
readers = {"csv": pandas.read_csv, "parquet": pandas.read_parquet, "jsonl": lambda at: pandas.read_json(at, lines=True)}
readers[sys.argv[1].rpartition(".")[2]](sys.argv[1]).to_sql("responses", sqlite3.connect(sys.argv[2]), index=False)
"""

Cost = tuple[float, float, float]
"""Seconds, seconds of a core, and peak megabytes."""


def ended(process: int, start: float) -> Cost:
    _, status, usage = os.wait4(process, 0)
    if status:
        sys.exit(f"A step ended with status {os.waitstatus_to_exitcode(status)}.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def python(*words: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    return ended(process.pid, start)


def voirdire(*words: object) -> Cost:
    return python("-m", "voirdire", *words)


def helper(script: str, *words: object) -> dict[str, Cost]:
    return json.loads(subprocess.check_output([sys.executable, HERE / script, *map(str, words)]))


def steps(folder: Path, rows: int) -> Iterator[tuple[str, Callable[[], Cost | dict[str, Cost]]]]:
    study, other, out = folder / "study", folder / "other", folder / "out"

    def file(name: str) -> Path:
        if not (folder / name).exists():
            python(HERE / "large_tables.py", folder, rows, name)
        return folder / name

    def new(path: Path) -> Cost:
        shutil.rmtree(path, ignore_errors=True)
        cost = voirdire("init", path)
        settings = path / "study.yaml"
        settings.write_text(settings.read_text("utf-8").replace("assume_random: false", "assume_random: true"), "utf-8")
        return cost

    def beside_pandas(name: str) -> dict[str, Cost]:
        source, target = file(name), study if name == "ids.csv" else other
        new(target)
        found = {f"import {name}": voirdire("import", target, source, *JUDGES)}
        shutil.rmtree(other, ignore_errors=True)
        out.mkdir(exist_ok=True)
        return found | {f"pandas {name}": python("-c", PANDAS, source, out / "pandas.sqlite")}

    yield "--help", lambda: voirdire("--help")
    yield "demo", lambda: voirdire("demo", out)
    yield "init", lambda: new(other)
    for name in (f"{stem}.{suffix}" for stem in ("ids", "no_ids") for suffix in ("csv", "jsonl", "parquet")):
        yield f"import {name}", lambda name=name: beside_pandas(name)
    yield "import, again", lambda: voirdire("import", study, file("ids.csv"), *JUDGES)
    yield "import, a judge's column", lambda: voirdire("import", study, file("judge.csv"), "--judge", "judge_c")
    yield "import, human labels", lambda: voirdire("import", study, file("humans.csv"), *HUMANS)
    yield "audit FILE", lambda: voirdire("audit", file("ids.csv"), *JUDGES, *HUMANS, RANDOM)
    yield (
        "audit FILE FILE",
        lambda: voirdire("audit", file("ids.csv"), file("judge.csv"), "--judge", "judge_c", *HUMANS, RANDOM),
    )
    yield "audit STUDY", lambda: voirdire("audit", study)
    yield "audit STUDY --html", lambda: voirdire("audit", study, "--html", out / "report.html")
    yield "plan", lambda: voirdire("plan", study, "--width", 0.03)
    yield "status", lambda: voirdire("status", study)
    yield "API", lambda: helper("api_calls.py", study, out)
    yield "dashboard", lambda: helper("dashboard_tour.py", study)
    yield "sample", lambda: voirdire("sample", study, "-n", 300)
    yield "annotate", lambda: voirdire("annotate", study, "--annotator", "a", "--annotator", "b", "--sheets", study)
    yield "pull", lambda: voirdire("pull", study)
    yield "release", lambda: voirdire("release", study, "b")
    for suffix in ("csv", "jsonl", "parquet"):
        yield f"export .{suffix}", lambda suffix=suffix: voirdire("export", study, out / f"export.{suffix}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--only", default="", help="a regular expression for the names of the steps to run")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    cells = defaultdict(list)
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as scratch:
            folder = (options.folder or Path(scratch)) / str(rows)
            for step, run in steps(folder, rows):
                found = run() if re.search(options.only, step) else {}
                shutil.rmtree(folder / "out", ignore_errors=True)
                for name, (seconds, busy, megabytes) in (found if isinstance(found, dict) else {step: found}).items():
                    cells[name].append(f"{seconds:.2f} s ({busy:.2f} of a core), {megabytes:,.0f} MB")
                    print(f"{rows:,} rows, {name}: {cells[name][-1]}", file=sys.stderr, flush=True)
    print(f"| | {' | '.join(f'{rows:,} responses' for rows in options.rows)} |\n|---|{'---|' * len(options.rows)}")
    for name, row in cells.items():
        print(f"| `{name}` | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
