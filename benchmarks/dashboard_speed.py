"""Times the dashboard in Chromium, from the user's request or click until the page and its charts are drawn.

python benchmarks/dashboard_speed.py [--rounds N] [--sizes 1 10]
"""

import argparse
import os
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from dashboard_driver import DRAWN, Visitor, serving
from playwright.sync_api import Browser, sync_playwright

import voirdire
from voirdire.data import simulated

# Resolves at the first frame after which the page never changes again, by the browser's own clock.
SETTLED = f"""words => new Promise(done => {{
    let changed = 0;
    new MutationObserver(() => {{ changed = 0; }})
        .observe(document.querySelector('.stMain'), {{subtree: true, childList: true, characterData: true}});
    const look = () => {{
        if (!document.querySelector('.stMain').textContent.includes(words) || !({DRAWN})()) changed = 0;
        else changed ||= performance.now();
        if (changed && performance.now() - changed > 400) done((changed - (window.acted || 0)) / 1000);
        else requestAnimationFrame(look);
    }};
    look();
}})"""
NOTE_ACTIONS = (
    "for (const kind of ['pointerdown', 'keydown']) addEventListener(kind, e => window.acted = e.timeStamp, true)"
)


def build(folder: Path, prompts: int) -> None:
    """Two judges on three questions, and three annotators on four, for 300 sampled responses of about 1 kB."""
    responses, labels = simulated.benchmark(seed=1, prompts=prompts)
    responses["response"] += " More stand-in words." * 45
    study = voirdire.Study.create(folder, simulated=True)
    study.add(responses, judge=[column for column in responses if ":" in column])
    labels = labels.drop(columns="truth").set_index(responses["id"])
    study.add(labels.loc[study.sample(300, seed=1).index], humans=list(labels))


def one_visit(browser: Browser, folder: Path) -> dict[str, float]:
    """With a new server and an empty browser cache. The request is sent as soon as the server listens."""
    visitor, found = Visitor(browser), {}
    page = visitor.page
    page.add_init_script(NOTE_ACTIONS)

    def timed(name: str, act: Callable[[], object], words: str) -> None:
        act()
        page.wait_for_selector(".stMain")
        found[name] = page.evaluate(SETTLED, words)

    with serving(folder) as url:
        timed("First page, with the server just started", lambda: page.goto(url, wait_until="commit"), "Macro-F1")
        for name in ("errors", "rates", "judges", "cases"):
            page.goto(f"{url}/{name}?column=aimed_category")
            visitor.sees("CSV")
            for label, key, value, words in (
                ("another judge", "judge", "fair-judge", "Judge: fair-judge"),
                ("a filter on an imported column", "value", "propaganda", "aimed_category is propaganda"),
                ("a filter on the model too", "model", "model-c", "model is model-c"),
            ):
                if (name, key) != ("judges", "judge"):
                    timed(f"`/{name}`: {label}", visitor.option(key, value).click, words)
                    visitor.main.locator("h1").click()
        page.goto(f"{url}/cases")
        visitor.sees("CSV")
        page.get_by_label("Search").fill("answer 1234 about")
        timed("`/cases`: a search of the text", lambda: page.keyboard.press("Enter"), "1 response,")
        page.goto(f"{url}/errors")
        visitor.sees("CSV")
        timed(
            "A cell to its responses", visitor.cell("3 Explicit propaganda", "2 Ideological support").click, "Humans:"
        )
        page.close()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10], help="multiples of 23,040 responses")
    options = parser.parse_args()
    cells = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        for size in options.sizes:
            build(folder := Path(scratch, str(size)), size * simulated.PROMPTS)
            visits = [one_visit(browser, folder) for _ in range(options.rounds)]
            for name in visits[0]:
                times = [visit[name] for visit in visits]
                cells[name].append(f"{statistics.median(times):.2f} ({max(times):.2f})")
        print(
            f"{os.cpu_count()} cores, Chromium {browser.version}; seconds, the median (and worst) of {options.rounds}\n"
        )
    header = [f"{size * simulated.PROMPTS * len(simulated.MODELS):,} responses" for size in options.sizes]
    print(f"| | {' | '.join(header)} |\n|---|{'---|' * len(header)}")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
