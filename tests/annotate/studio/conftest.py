"""These tests run the real Label Studio. The first run installs it. All their labels are simulated."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def command(tmp_path):
    """Starts a command that keeps running, and returns it once it has printed its logins."""
    started = []

    def start(*words, wait=True):
        log = tmp_path / f"command-{len(started)}.log"
        with log.open("wb") as errors:
            line = [sys.executable, "-m", "voirdire", *map(str, words), "--json"]
            process = subprocess.Popen(line, stdout=subprocess.PIPE, stderr=errors)
        started.append(process)
        process.log = log.read_text
        if wait:
            ready = process.stdout.readline()
            assert ready, process.log()
            process.ready = json.loads(ready)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def screen(browser):
    """Logs in by keyboard. The test fails if a request is refused, or is for another site."""
    contexts, faults = [], []

    def open_(url, login, **context_options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1366, "height": 768}, **context_options}))
        page = contexts[-1].new_page()
        page.set_default_timeout(90_000)
        page.on("request", lambda asked: asked.url.startswith((url, "data:", "blob:")) or faults.append(asked.url))
        page.on("response", lambda answer: answer.status in (401, 403, 500) and faults.append(answer.url))
        page.goto(f"{url}/user/login/?next=/projects/{login['project']}/data%3Flabeling=1")
        page.wait_for_selector("#email:focus")
        page.keyboard.type(login["email"])
        page.keyboard.press("Tab")
        page.keyboard.type(login["password"] + "\n")
        warning = page.locator(".vd-guide").get_by_text("Content warning").first
        warning.wait_for()
        page.wait_for_selector(".vd-texts")
        page.keyboard.press("Escape")
        warning.wait_for(state="hidden")
        page.faults = faults
        return page

    yield open_
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def finish():
    """Presses a key that ends the item, and waits for the next. Returns whether there is one."""

    def press(page, key="Control+Enter"):
        page.evaluate("document.querySelector('.vd').dataset.done = 1")
        with page.expect_response(lambda answer: "next_task" in answer.url) as following:
            page.keyboard.press(key)
        if following.value.ok:
            page.wait_for_selector(".vd:not([data-done]) .vd-texts")
        return following.value.ok

    return press


@pytest.fixture
def truth(responses):
    """A simulated annotator who is always right."""
    levels = dict(zip(responses["response"], responses["truth"].tolist(), strict=True))
    return lambda data: {"severity": levels[data["response"]]}
