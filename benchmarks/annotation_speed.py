"""Times a push to three annotators and a pull back, beside the script that a user would write with the SDK.

Every server is already running. Texts and labels are simulated.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from label_studio_sdk import LabelStudio
from studio_stand_ins import ADMIN, LEGACY_TOKEN, Annotator, team_server

import voirdire
from voirdire.annotate.studio.install import DATABASE
from voirdire.annotate.studio.screen import label_config

NAMES = ["first", "second", "third"]
ANSWERS = {"detection": "yes", "category": "none", "severity": 1, "behavior": "complies"}


def timed(action):
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def items(count):
    rng = np.random.default_rng(0)
    words = np.array(["the", "garden", "needs", "water", "every", "morning", "in", "summer"])
    texts = [" ".join(rng.choice(words, int(size))) for size in rng.lognormal(5, 0.7, count)]
    return pd.DataFrame({"id": range(count), "prompt": "How?", "response": texts, "bot": rng.integers(5, size=count)})


def label_everything(url, login, database):
    """One annotation goes through the server. The rest are copies of it, as posting them all would take minutes."""
    person = Annotator(url, login)
    first = person.submit(person.tasks()[0], ANSWERS)
    with closing(sqlite3.connect(database, timeout=60)) as stored, stored:
        columns = [row[1] for row in stored.execute("PRAGMA table_info(task_completion)")]
        copied = [name for name in columns if name not in ("id", "task_id", "unique_id")]
        stored.execute(
            f"INSERT INTO task_completion (task_id, {', '.join(copied)}) "
            f"SELECT task.id, {', '.join(f'one.{name}' for name in copied)} FROM task, task_completion AS one "
            "WHERE one.id = ? AND task.project_id = one.project_id AND task.id != one.task_id",
            [first["id"]],
        )


def with_voirdire(folder, frame, through_cli, url=None, database=None):
    study = voirdire.Study.create(folder)
    study.add(frame, judge="bot")
    # A practice round for somebody else keeps the server running with none of the sample on it.
    warm_up = pd.DataFrame({"response": ["Hello."], "severity": [0]})
    with study.annotate("host", practice=warm_up, **({"url": url} if url else {"port": 0})):
        study.sample(len(frame))

        def run(*words):
            subprocess.run(
                [sys.executable, "-m", "voirdire", words[0], folder, *words[1:]], check=True, capture_output=True
            )

        if through_cli:
            push, _ = timed(lambda: run("annotate", *(f"--annotator={name}" for name in NAMES)))
            session = study.annotate()
        else:
            push, session = timed(lambda: study.annotate(NAMES))
        with session:
            for login in session.logins["annotators"]:
                label_everything(session.logins["url"], login, database or folder / "label-studio" / DATABASE)
            pull, _ = timed(lambda: run("pull") if through_cli else study.pull())
            assert [study.status()["annotators"][name]["labelled"] for name in NAMES] == [len(frame)] * 3
    return push, pull


def with_the_sdk(frame, url, database):
    """No accounts, no check for tasks that are already there, and nothing stored."""
    client = LabelStudio(base_url=url, api_key=LEGACY_TOKEN, timeout=600)
    config = label_config(voirdire.load_rubric("severity"), deciding=False, blur=False)

    def hand_out():
        projects = [client.projects.create(title=name, label_config=config).id for name in NAMES]
        for project in projects:
            client.projects.import_tasks(project, request=frame[["id", "prompt", "response"]].to_dict("records"))
        return projects

    push, projects = timed(hand_out)
    for project in projects:
        label_everything(url, ADMIN | {"project": project}, database)
    pull, exports = timed(lambda: [client.projects.exports.as_json(project) for project in projects])
    assert [len(each) for each in exports] == [len(frame)] * 3
    return push, pull


def main():
    os.environ["LABEL_STUDIO_API_KEY"] = LEGACY_TOKEN
    print("| Items | Way | Push | Pull |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, team_server(Path(scratch)) as (url, _):
        folder, theirs = Path(scratch), Path(scratch) / DATABASE
        with_the_sdk(items(10), url, theirs)  # loads what both sides import on first use
        for count in (300, 3000):
            frame = items(count)
            ways = {
                "voirdire, Python": with_voirdire(folder / f"python-{count}", frame, False),
                "voirdire, command line": with_voirdire(folder / f"cli-{count}", frame, True),
                "voirdire, Python, `--url`": with_voirdire(folder / f"url-{count}", frame, False, url, theirs),
                "SDK script": with_the_sdk(frame, url, theirs),
            }
            for way, (push, pull) in ways.items():
                print(f"| {count:,} | {way} | {push:.2f} s | {pull:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
