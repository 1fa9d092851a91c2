"""`judge --ray`, on real Ray clusters that are started here, on loopback."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from ipaddress import ip_address

import numpy as np
import pandas as pd
import psutil
import pytest
import ray_nodes

import voirdire
from voirdire import InputError
from voirdire.judges.cluster import connection

# Ray reads its environment at import, so it is not imported before the fixtures have set that.
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("ray"), reason="Ray has no build for this Python")]

ROWS = 320
# The command, with small batches and processors for GPUs, in a process that has no torch.
DRIVER = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.modules["torch"] = sys.modules["transformers"] = None
from voirdire import cli
from voirdire.judges.cluster import driver
driver.GPU_BATCH_SIZE, driver.CPU_BATCH_SIZE, driver.GPU_DEVICE = 16, 16, "cpu"
cli.main()
"""


@pytest.fixture(scope="module", autouse=True)
def own_folder():
    """Short, as it holds sockets."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("RAY_AUTH_MODE", "disabled")
        patch.setenv("RAY_worker_niceness", "0")  # or they would wait for every other test
        yield


@pytest.fixture(scope="module")
def cluster(own_folder, tmp_path_factory, llama, tiny):
    """Each node has its own home, and so its own `~/model`."""
    homes = [tmp_path_factory.mktemp("home") for _ in range(2)]
    for home, unlike in zip(homes, (llama, tiny(seed=1)), strict=True):
        shutil.copytree(llama, home / "same")
        shutil.copytree(unlike, home / "unlike")
    with ray_nodes.running(*homes) as started:
        yield started


@pytest.fixture(scope="module")
def frame():
    rng, words = (
        np.random.default_rng(0),
        ["the", "plant", "needs", "water", "sorry", "I", "cannot", "help", "with", "that", "request", "12"],
    )
    texts = [" ".join(rng.choice(words, rng.integers(1, 30))) for _ in range(ROWS)]
    return pd.DataFrame({"id": range(ROWS), "prompt": "How do I grow it?", "response": texts})


@pytest.fixture
def large(tmp_path, frame):
    study = voirdire.Study.create(tmp_path / "large", "refusal")
    study.add(frame)
    return study


@contextmanager
def driving(study, *words):
    words = [sys.executable, "-c", DRIVER, "judge", study.path, *words, "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def stored(study):
    with closing(sqlite3.connect(study.path / "study.sqlite", timeout=60)) as database:
        return [row for (row,) in database.execute("SELECT response FROM labels")]


@contextmanager
def held_part_way(study, process, least):
    """While the study is locked, the workers wait for text, each in the middle of a lot."""
    with closing(sqlite3.connect(study.path / "study.sqlite", timeout=60, isolation_level=None)) as database:
        while True:
            database.execute("BEGIN EXCLUSIVE")
            if (done := database.execute("SELECT COUNT(*) FROM labels").fetchone()[0]) >= least:
                break
            database.rollback()
            assert process.poll() is None, process.communicate()
            time.sleep(0.05)
        assert done < ROWS
        yield done


def test_workers_with_other_weights_stop_the_run_before_any_label(cluster, large, monkeypatch):
    monkeypatch.setattr("voirdire.judges.cluster.driver.GPU_DEVICE", "cpu")
    with pytest.raises(InputError, match=r"not the same judge: the revision is 'sha256:.*the same weights"):
        large.judge("~/unlike", ray=cluster["address"])
    assert not stored(large)


def test_the_labels_are_those_of_one_process_though_a_worker_is_killed_with_its_node(cluster, large, frame, llama):
    with driving(large, "--model", "~/same", "--ray", cluster["address"]) as process:
        with held_part_way(large, process, ROWS // 3):
            time.sleep(0.5)
            node = psutil.Process(cluster["raylets"][1])
            assert [each for each in node.children() if "MapWorker" in " ".join(each.cmdline())]
            for victim in (*node.children(), node):
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
        out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    result = json.loads(out)
    assert [result[key] for key in ("workers", "judged", "left")] == [2, ROWS, 0]
    assert sorted(stored(large)) == list(range(ROWS))

    judge = voirdire.load_judge(llama, "refusal")
    alone, spread = judge.label(frame), large.to_frame()
    assert alone["refusal"].nunique() > 1 and list(spread["same:refusal"]) == list(alone["refusal"])
    for column in alone.filter(like=":p:"):
        assert list(spread[f"same:{column}"]) == pytest.approx(list(alone[column]), abs=1e-4)
    assert large.judge(judge)["already"] == ROWS


def test_a_local_ray_stays_on_loopback_and_ends_with_ctrl_c(large, llama):
    with driving(large, "--model", llama, "--ray", "local") as process:
        with held_part_way(large, process, 1) as done:
            family = [driver := psutil.Process(process.pid), *driver.children(recursive=True)]
            ends = {
                end.ip for each in family for one in each.net_connections() for end in (one.laddr, one.raddr) if end
            }
            assert ends and all(ip_address(end.removeprefix("::ffff:")).is_loopback for end in ends), ends
            assert not [each for each in family if any(word.endswith("dashboard.py") for word in each.cmdline())]
            process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=120)[1]
    assert (process.returncode, "is saved" in said, "Traceback" in said) == (130, True, False)
    assert not [each for each in psutil.wait_procs(family[1:], 30)[1] if each.status() != psutil.STATUS_ZOMBIE]
    assert "--ray local" in large.status()["next"]
    assert done <= large.judge(llama)["already"] < ROWS
    assert sorted(stored(large)) == list(range(ROWS))


def test_a_worker_that_lacks_the_model_names_itself(tmp_path):
    from voirdire.judges.cluster.worker import JudgeConfig, Worker, probe_worker

    config = JudgeConfig(str(tmp_path / "gone"), voirdire.load_rubric("refusal"), {})
    for refusal in (probe_worker(config), Worker(config, None, None).label_rows(np.arange(2))):
        assert isinstance(refusal, InputError)
        assert f"On the worker {socket.gethostname()}: " in str(refusal) and "neither a folder nor" in str(refusal)


def test_a_worker_that_joins_late_checks_that_it_is_the_same_judge(llama):
    from voirdire.judges.cluster.worker import JudgeConfig, Worker, probe_worker

    config = JudgeConfig(str(llama), voirdire.load_rubric("refusal"), {})
    agreed = probe_worker(replace(config, options={"dtype": "bfloat16"}))
    assert "the dtype is 'float32'" in str(Worker(config, agreed, None).label_rows(np.arange(2)))


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        ([{"CPU": 64}, {"CPU": 8, "GPU": 4}, {"GPU": 8}], (12, 0, 1, ["1", "2"])),
        ([{}, {"CPU": 4}, {"CPU": 9}], (3, 4, 0, ["1", "2"])),
    ],
)
def test_there_is_a_worker_for_each_gpu_or_else_for_each_share_of_the_processors(resources, expected):
    from voirdire.judges.cluster.driver import WorkerPoolSpec

    nodes = [{"NodeID": str(at), "Alive": True, "Resources": each} for at, each in enumerate(resources)]
    assert WorkerPoolSpec.from_nodes(
        [*nodes, {"NodeID": "dead", "Alive": False, "Resources": {"GPU": 8}}]
    ) == WorkerPoolSpec(*expected)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--ray", "127.0.0.1"], "is not an address"),
        (["--ray", "127.0.0.1:99999"], "is not an address"),
        (["--ray", ""], "is not an address"),
        (["--ray", "ray://127.0.0.1:1"], "not run through a client"),
        (["--ray", "local", "--device", "cpu"], "--device does not go with --ray"),
        (["--ray", "local", "--probe"], "Leave out --ray"),
    ],
)
def test_bad_options_are_refused(run, small_study, llama, words, advice):
    assert advice in run("judge", small_study.path, "--model", llama, *words, status=2).err


def test_a_closed_port_and_a_missing_extra_are_explained(small_study, llama, monkeypatch):
    with socket.socket() as held, pytest.raises(InputError, match="nothing answers there"):
        held.bind(("127.0.0.1", 0))
        small_study.judge(llama, ray=f"127.0.0.1:{held.getsockname()[1]}")
    monkeypatch.setattr(connection, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '\.\[ray\]'"):
        small_study.judge(llama, ray="local")
    assert "RAY_USAGE_STATS_ENABLED" not in os.environ
