"""Several commands at one study, and commands at a study that is too new for them."""

import json
import shutil
import sqlite3
import time
import weakref
from contextlib import closing

import pandas as pd
import pytest

import voirdire
from voirdire import cli
from voirdire.dashboard.sources import Watched
from voirdire.data import store

pytest.importorskip("resource", reason="needs fork and POSIX limits")
from fault_runs import Running

pytestmark = pytest.mark.slow


def labels_stored(folder):
    with closing(sqlite3.connect(folder / "study/study.sqlite")) as database:
        query = "SELECT name, COUNT(*), COUNT(DISTINCT response) FROM labels JOIN raters USING (rater) GROUP BY name"
        return {name: (stored, distinct) for name, stored, distinct in database.execute(query)}


def test_two_runs_of_a_judge_with_pull_import_export_and_the_dashboard(steps, tmp_path):
    folder = shutil.copytree(steps["pull"].start, tmp_path / "work")
    pd.DataFrame({"id": range(1000, 21_000), "topic": "later"}).to_csv(folder / "more.csv", index=False)
    judge = [word for word in steps["judge"].words if word != "--sample"]
    others = [steps["pull"].words] * 2 + [["import", "study", "more.csv"], ["export", "study", "all.csv"]]
    running, dashboard = [Running(words, folder) for words in [judge, judge, *others]], Watched(folder / "study")
    problems = set()
    while any(each.process.is_alive() for each in running):
        source = dashboard.current()
        problems.add(source.problem)
        time.sleep(0.05)
    ended = [each.ended() for each in running]
    assert [each.status for each in ended] == [0] * 6, [each.err for each in ended]
    assert all("Another command" in problem for problem in problems - {""})
    assert labels_stored(folder) == {"bot": (300, 300), "mock": (300, 300), "ana": (20, 20), "ben": (20, 20)}
    assert sum(sheet["added"] for each in ended[2:4] for sheet in json.loads(each.out)["sheets"]) == 40
    assert voirdire.Study(folder / "study").status()["responses"] == 20_300


@pytest.mark.parametrize("holding", ["BEGIN EXCLUSIVE", "BEGIN"], ids=["as an import does", "as an export does"])
def test_commands_wait_for_as_long_as_another_has_the_study(steps, tmp_path, holding):
    folder = shutil.copytree(steps["pull"].start, tmp_path / "work")
    dashboard = Watched(folder / "study")
    shown = dashboard.current()
    with closing(sqlite3.connect(folder / "study/study.sqlite", isolation_level=None)) as database:
        database.execute(holding)
        database.execute("SELECT COUNT(*) FROM labels")
        judge = [word for word in steps["judge"].words if word != "--sample"]
        running = [Running(words, folder) for words in (steps["pull"].words, [*judge, "--limit", 5])]
        for each in running:
            assert each.says("Waiting for another command")
        (folder / "study/study.yaml").touch()
        dashboard._rest_until = 0
        assert dashboard.current().status == shown.status
    assert [each.ended().status for each in running] == [0, 0]
    assert labels_stored(folder) == {"bot": (300, 300), "mock": (25, 25), "ana": (20, 20), "ben": (20, 20)}
    dashboard._rest_until = 0
    assert dashboard.current().status["labelled"] == 20


def test_the_dashboard_lets_go_of_an_audit_before_it_makes_the_next(study, monkeypatch):
    dashboard, audit, held = Watched(study.path), voirdire.Study.audit, []
    old = weakref.ref(dashboard.current().report._docket)
    download = dashboard.current().offer(dashboard.current().report.to_markdown)
    assert "Criterion" in download()
    monkeypatch.setattr("voirdire.dashboard.sources.LARGE", 100)
    monkeypatch.setattr(voirdire.Study, "audit", lambda self: held.append(old()) or audit(self))
    study.sample(20)
    dashboard._rest_until = 0
    assert dashboard.current().status["sampled"] == 20
    assert held == [None]
    with pytest.raises(voirdire.InputError, match="has changed"):
        download()


def test_every_command_refuses_a_newer_study_and_touches_nothing(steps, run, tmp_path):
    shutil.copytree(steps["export"].start, tmp_path, dirs_exist_ok=True)
    with closing(sqlite3.connect(tmp_path / "study/study.sqlite")) as database:
        database.execute(f"PRAGMA user_version = {store.FORMAT + 1}")
    with (tmp_path / "study/study.yaml").open("a") as settings:
        settings.write("simulated: true\na_later_setting: 1\n")

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = everything()
    lines = {each.name: [each.name, "study"] for each in cli.app.registered_commands}
    lines |= {name: step.words for name, step in steps.items()} | {"studio": ["annotate", "study", "--annotator", "di"]}
    lines["remove"] += ["--judge", "bot"]
    lines["declare"] += ["--judge", "bot", "--independent"]
    for name, words in lines.items():
        assert ("already holds" if name == "init" else "Upgrade voirdire") in run(*words, status=2).err, name
    assert everything() == before
