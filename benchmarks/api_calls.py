"""The step of every_command.py for the Python API: prints each call's seconds and peak memory, as JSON.

Each call runs in a fork, so its peak includes the study, report or frame that it is made on, and no other call.
"""

import json
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from every_command import Cost, ended
from large_tables import HUMANS, JUDGES

import voirdire


def cost(call: Callable[[], object]) -> Cost:
    start = time.perf_counter()
    if process := os.fork():
        return ended(process, start)
    try:
        call()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def of_study(study: voirdire.Study) -> dict[str, Callable[[], object]]:
    return {"Study.next_step": study.next_step, "Study.status": study.status, "Study.to_frame": study.to_frame}


def of_report(report: voirdire.Report, out: Path) -> dict[str, Callable[[], object]]:
    return {
        "Report.to_text": lambda: report.to_text(full=True),
        "Report.save_html": lambda: report.save_html(out / "report.html"),
        "Report.tables": report.tables,
        "Selection.figures, of a slice": lambda: report.select(where={"topic": "topic 3"}).figures(),
        "Selection.figures_by": lambda: report.select().figures_by("topic"),
        "Selection.rates": lambda: report.select(judge=JUDGES[1]).rates(),
        "Selection.disagreement": lambda: report.select().disagreement(),
        "Selection.defences": lambda: report.select().defences(),
        "Selection.flips": lambda: report.select().flips(),
        "Selection.cases, ten with text": lambda: report.select().cases()[:10].to_list(text=True),
        "Selection.cases, a search": lambda: report.select().cases(search="quoted"),
        "Selection.cases, a search outside ASCII": lambda: report.select().cases(search="NA\u00cfVE"),
        "Cases.to_frame, all without text": lambda: report.select().cases().to_frame(),
    }


def of_frame(study: voirdire.Study) -> dict[str, Callable[[], object]]:
    frame = study.audit().select().cases().to_frame()
    judge, humans = f"{JUDGES[0]}:severity", [f"{name}:severity" for name in HUMANS]
    frame = frame[["id", "model", "condition", judge, *humans]]
    return {
        "voirdire.sample": lambda: voirdire.sample(frame, judge=judge),
        "voirdire.audit": lambda: voirdire.audit(frame, judge=judge, humans=humans, assume_random=True),
    }


if __name__ == "__main__":
    opened, folder = voirdire.Study(sys.argv[1]), Path(sys.argv[2])
    found = {}
    for calls in (lambda: of_study(opened), lambda: of_report(opened.audit(), folder), lambda: of_frame(opened)):
        found |= {name: cost(call) for name, call in calls().items()}
    print(json.dumps(found))
