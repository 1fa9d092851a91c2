"""Whenever a command is killed or runs out of disk, the study opens, and the same command finishes the job."""

import random
import shutil
import signal
import subprocess

import pytest

pytest.importorskip("resource", reason="needs fork and POSIX limits")
from fault_runs import Running

pytestmark = pytest.mark.slow

NAMES = [
    "init",
    "import",
    "sample",
    "annotate",
    "judge",
    "pull",
    "adjudicate",
    "release",
    "export",
    "collect",
    "upgrade",
]
KILLS_EACH = 10


@pytest.mark.parametrize("name", NAMES)
def test_a_command_that_is_killed_at_random(name, steps, recovers, tmp_path):
    step, rng = steps[name], random.Random(name)
    seconds = step.seconds
    for kill in range(KILLS_EACH):
        share = (kill + rng.random()) / KILLS_EACH
        while True:
            folder = shutil.copytree(step.start, tmp_path / "work")
            stopped = Running(step.words, folder).ended(kill_after=share * seconds)
            if stopped.status == -signal.SIGKILL:
                break
            assert stopped.status == 0, stopped.err
            seconds = min(seconds, stopped.seconds) * 0.95  # it had finished, which is no trial
            shutil.rmtree(folder)
        recovers(name, folder, stopped)
        shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("name", "event", "about"),
    [
        ("init", "os.rename", "study.sqlite"),
        ("init", "os.rename", "study.yaml"),
        ("sample", "os.rename", "unreported"),
        ("annotate", "os.rename", "ana.xlsx"),
        ("annotate", "os.rename", "ben.xlsx"),
        ("adjudicate", "os.rename", "cy.xlsx"),
        ("export", "os.rename", "labels.csv"),
    ],
)
def test_a_command_that_is_killed_between_two_files(name, event, about, steps, recovers, tmp_path):
    folder = shutil.copytree(steps[name].start, tmp_path / "work")
    stopped = Running(steps[name].words, folder, fatal=(event, about)).ended()
    assert stopped.status == -signal.SIGKILL
    recovers(name, folder, stopped)


def test_a_wave_that_was_stored_and_never_reported_is_not_drawn_twice(study, tmp_path):
    def cut_off(design):
        raise KeyboardInterrupt(design)

    with pytest.raises(KeyboardInterrupt) as stopped:
        study.sample(10, seed=1, show=cut_off)
    again = study.sample(10, seed=1)
    assert again.to_dict() == stopped.value.args[0].to_dict() and again.index.equals(stopped.value.args[0].index)
    assert len(study.sample(10, seed=1)) == 20

    with pytest.raises(KeyboardInterrupt):
        study.sample(10, seed=1, show=cut_off)
    study.write_sheets("ana", tmp_path)
    assert len(study.sample(10, seed=1)) == 40


def fails_plainly(stopped):
    assert (stopped.status, "Traceback" in stopped.err, stopped.out) == (2, False, ""), stopped.err
    assert "study" in stopped.err.splitlines()[-1]


@pytest.mark.parametrize("name", NAMES)
def test_a_command_whose_files_may_not_grow(name, steps, recovers, tmp_path):
    """The larger limit lets a change begin, and then fails both the change and its undoing."""
    failed = 0
    for limit in (1_000, 50_000):
        folder = shutil.copytree(steps[name].start, tmp_path / str(limit))
        stopped = Running(steps[name].words, folder, largest_file=limit).ended()
        if stopped.status:
            fails_plainly(stopped)
            failed += 1
        recovers(name, folder, stopped)
    assert failed


@pytest.fixture
def small_disk(tmp_path):
    words = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(words, capture_output=True).returncode:
        pytest.skip("this user can't mount a tmpfs")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_command_on_a_full_disk(name, steps, recovers, small_disk):
    folder, filler = shutil.copytree(steps[name].start, small_disk / "work"), small_disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - (120_000 if name == "import" else 4096)))
    stopped = Running(steps[name].words, folder).ended()
    fails_plainly(stopped)
    assert "room" in stopped.err
    filler.unlink()
    recovers(name, folder, stopped)
