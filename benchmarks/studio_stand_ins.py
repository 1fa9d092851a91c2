"""Stand-ins for the people and servers around Label Studio: a simulated annotator, and a team's own server."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

from voirdire.annotate.studio import install

ADMIN = {"email": "admin@example.org", "password": "only-for-tests"}
LEGACY_TOKEN = "0123456789abcdef" * 2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after {seconds} s")
        time.sleep(0.1)
    return result


def result_of(answers):
    return [
        {
            "from_name": name,
            "to_name": "response",
            "type": "textarea" if name == "note" else "choices",
            "value": {"text" if name == "note" else "choices": [str(value)]},
        }
        for name, value in answers.items()
    ]


class Annotator(httpx.Client):
    """Logs in, and makes the requests that the labelling screen makes."""

    def __init__(self, url, login, **options):
        super().__init__(base_url=url, timeout=120, **options)
        self.project = login.get("project")
        token = self.get("/user/login/").cookies["csrftoken"]
        form = {"email": login["email"], "password": login["password"], "csrfmiddlewaretoken": token}
        self.logged_in = self.post("/user/login/", data=form, headers={"Referer": f"{url}/"}).status_code == 302

    def tasks(self):
        query = {"project": self.project, "page_size": 10_000, "include": "id,data"}
        return self.get("/api/tasks", params=query).raise_for_status().json()["tasks"]

    def submit(self, task, answers, **fields):
        body = {"result": result_of(answers), "lead_time": 12.5, **fields}
        return self.post(f"/api/tasks/{task['id']}/annotations", json=body).raise_for_status().json()

    def label_all(self, answer):
        """Works through the queue, with `answer(task's data)`. Returns the data of each task."""
        done = []
        while (asked := self.post(f"/api/dm/actions?id=next_task&project={self.project}", json={})).status_code != 404:
            task = asked.raise_for_status().json()
            self.submit(task, answer(task["data"]))
            done.append(task["data"])
        return done


@contextmanager
def team_server(folder):
    """Label Studio as its makers start it, with no guard. Yields its address and process."""
    shutil.copyfile(install.install(print), folder / install.DATABASE)
    port = free_port()
    settings = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false", "DISABLE_SIGNUP_WITHOUT_LINK": "true"}
    settings |= {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "PATH": os.environ["PATH"], "HOME": str(folder)}
    command = [install.get_python_path().with_name("label-studio"), "start", "--no-browser", "--data-dir", folder]
    command += ["--internal-host", "127.0.0.1", "--port", str(port), "--enable-legacy-api-token"]
    command += ["--username", ADMIN["email"], "--password", ADMIN["password"], "--user-token", LEGACY_TOKEN]

    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (folder / "log").open("wb") as log, subprocess.Popen(command, env=settings, stdout=log, stderr=log) as process:
        try:
            until(answers)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.kill()
