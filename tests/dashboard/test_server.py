"""Where the server listens, whom it lets in, and how the command starts and ends."""

import http.client
import json
import signal
import socket
import subprocess
import sys
import tomllib
from contextlib import closing
from urllib.parse import urlsplit

import pandas as pd
import pytest
from dashboard_driver import started

from voirdire.dashboard.server import SETTINGS


def answer(port, path="/", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse()


def handshake(port, host, origin):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    key = "A" * 22 + "=="
    return answer(port, "/_stcore/stream", Host=host, Origin=origin, Sec_WebSocket_Key=key, **upgrade).status


@pytest.mark.slow
def test_the_command_serves_only_its_own_pages_on_loopback(study, monkeypatch):
    monkeypatch.setenv("STREAMLIT_SERVER_ADDRESS", "localhost")
    with started("voirdire", "dashboard", study.path, "--port", 0, "--json") as process:
        said = json.loads(process.stdout.readline())
        port = urlsplit(said["url"]).port
        assert said == {"url": f"http://127.0.0.1:{port}", "study": str(study.path)}
        assert answer(port).getheader("Content-Security-Policy").startswith("default-src 'self' data: blob: '")
        assert handshake(port, f"localhost:{port}", f"http://localhost:{port}") == 101
        assert handshake(port, f"localhost:{port}", "http://localhost:1") == 403
        assert handshake(port, f"rebound.invalid:{port}", f"http://rebound.invalid:{port}") == 403
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == ("", 0)


@pytest.mark.slow
def test_a_port_in_use_is_refused(study):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-m", "voirdire", "dashboard", study.path, "--port", str(port)]
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout) == (2, "")
    assert f"Port {port} is not free" in ended.stderr


def test_a_folder_that_is_no_study_is_refused(run):
    assert "voirdire init nowhere" in run("dashboard", "nowhere", status=2).err


def test_both_ways_of_starting_have_the_same_settings(root):
    written = tomllib.loads((root / ".streamlit/config.toml").read_text("utf-8"))
    assert pd.json_normalize(written).to_dict("records") == [SETTINGS]
