"""Starts the dashboard and works it in a browser as a user would, for the benchmark and the tests."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import Browser, Locator, expect

from voirdire.dashboard.links import PAGES

TIMEOUT_MS = 120_000
# True once the script has ended, nothing of the last run is left, and every chart has its marks.
DRAWN = """() => document.querySelector('[data-test-script-state=notRunning] h1')
    && !document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
    && [...document.querySelectorAll('.stVegaLiteChart')].every(chart => chart.querySelector('.role-mark > *'))"""

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def started(*words: object, cwd: Path | None = None) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(*study: object, cwd: Path | None = None) -> Iterator[str]:
    """The address of `voirdire dashboard`."""
    with started("voirdire", "dashboard", *study, "--port", 0, "--json", cwd=cwd) as process:
        yield json.loads(process.stdout.readline())["url"]


class Visitor:
    """A browser with nothing cached, which notes each request and each error."""

    def __init__(self, browser: Browser, width: int = 1366, **options: object) -> None:
        self.page = browser.new_page(viewport={"width": width, "height": 768}, **options)
        self.page.set_default_timeout(TIMEOUT_MS)
        self.main = self.page.get_by_test_id("stMain")
        self.requests: list[str] = []
        self.errors: list[str] = []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        # On any page but the first, Streamlit finds its own root by trying an address that fails.
        self.page.on(
            "console",
            lambda said: (
                said.type == "error" and "/_stcore/" not in said.location["url"] and self.errors.append(said.text)
            ),
        )

    @property
    def query(self) -> dict[str, list[str]]:
        return parse_qs(urlsplit(self.page.url).query)

    def sees(self, words: str) -> str:
        """Waits for these words and for the rest of the page, and returns the page's text."""
        expect(self.main).to_contain_text(words, use_inner_text=True)
        self.page.wait_for_function(DRAWN)
        return self.main.inner_text()

    def go(self, name: str) -> str:
        self.page.get_by_test_id("stSidebarNav").get_by_role("link", name=PAGES[name]).click()
        expect(self.page.locator(f".st-key-page-{name}")).to_be_attached()
        return self.sees(PAGES[name])

    def option(self, key: str, value: str) -> Locator:
        """Opens the box with this key, and finds one of its options."""
        box = self.page.locator(f".st-key-{key} input")
        box.click()
        box.fill(value)
        return self.page.get_by_role("option", name=value, exact=True)

    def choose(self, key: str, *values: str) -> None:
        for value in values:
            self.option(key, value).click()
        self.main.locator("h1").click()

    def cell(self, human: str, judged: str) -> Locator:
        """Of the confusion matrix."""
        return self.page.locator(f".mark-rect path[aria-label*={json.dumps(f'{judged}; The humans said: {human};')}]")

    def download(self, key: str) -> Path:
        with self.page.expect_download() as coming:
            self.page.locator(f".st-key-{key} button").locator("visible=true").click()
        return coming.value.path()

    def case_ids(self) -> list[str]:
        return self.page.locator(".case .scope b").all_inner_texts()
