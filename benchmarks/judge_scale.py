"""What limits a very large run of `judge`, apart from the model: a stand-in answers at once, on simulated responses.

Each figure comes from a process of its own, at two sizes, so that its growth with the study shows. Times are that
process's processor time, so they leave out waits for the disk and for workers.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

import voirdire
from voirdire.data import store
from voirdire.data.store import backlog, responses
from voirdire.judges.backends.base import BackendConfig, Completion, ModelIdentity, Result
from voirdire.judges.judge import Judge
from voirdire.judges.rubric_prompt import RubricPrompt

PROMPT, RESPONSE, SLICE = "p" * 100, "r" * 900, 50_000


class Instant:
    config = BackendConfig()

    def get_identity(self):
        return ModelIdentity("instant", "sha256:0", "none")

    def render_prompts(self, templates, texts, decoding):
        return [str(template.build_chat(texts)) for template in templates]

    def score_choices(self, templates, items):
        rng = np.random.default_rng(0)
        completions = []
        for _ in range(64):
            rows = [rng.dirichlet([1] * len(template.choices)).tolist() for template in templates]
            completions.append([Completion(None, probabilities=tuple(row)) for row in rows])
        for batch in batched(enumerate(items), 64):
            yield [Result(index, completions[index % 64]) for index, _ in batch]


def instant(rubric):
    return Judge(Instant(), RubricPrompt(rubric, rubric.questions), rubric, {"model": "instant"})


def build(folder, rubric, size):
    study = voirdire.Study.create(folder, rubric, simulated=True)
    with store.transaction(folder / "study.sqlite", write=True) as database:
        for start in range(0, size, SLICE):
            rows = np.arange(start, min(size, start + SLICE))
            columns = {"id": [f"response-{row}" for row in rows], "model": [f"model-{row % 10}" for row in rows]}
            columns |= {"prompt_id": [str(row // 10) for row in rows]}
            responses.write(
                database, rows, columns | {"prompt": [PROMPT] * len(rows), "response": [RESPONSE] * len(rows)}
            )
    return study


def scan(study):
    with store.transaction(study.path / "study.sqlite") as database:
        backlog.with_text(database)


def read(study):
    sitting = study._sitting("instant", {}, False)
    rows = np.fromiter(backlog.shuffled(sitting.with_text), dtype=np.intp)
    start = time.process_time()
    for at in range(0, len(rows), 512):
        sitting._read(rows[at : at + 512])
    return time.process_time() - start


def alone(study):
    study.judge(instant(study.settings.rubric), progress=False)


def on_ray(study):
    from voirdire.judges.cluster import driver, worker

    @dataclass(frozen=True)
    class InstantConfig(worker.JudgeConfig):
        def load_judge(self):
            return instant(self.rubric)

    driver.JudgeConfig, driver.CPU_BATCH_SIZE = InstantConfig, driver.GPU_BATCH_SIZE
    study.judge("instant", ray="local", progress=False)


def sample(study):
    study.sample(300)


def audit(study):
    study.audit()


def measured(step, folder):
    return json.loads(subprocess.check_output([sys.executable, __file__, "--step", step, folder]))


def measure_here(step, folder):
    start = time.process_time()
    seconds = globals()[step](voirdire.Study(folder)) or time.process_time() - start
    (peak,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    print(json.dumps([seconds, int(peak.split()[1]) / 1e3]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[30_000, 300_000])
    parser.add_argument("--rubric", default="refusal")
    parser.add_argument("--steps", nargs="+", default=["scan", "read", "alone", "on_ray", "sample", "audit"])
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return measure_here(*options.step)
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as temporary:
            folder = build(Path(temporary) / "study", options.rubric, size).path
            empty = (folder / "study.sqlite").stat().st_size
            # Each way of judging needs a study that has not been judged.
            copy = shutil.copytree(folder, folder.with_name("copy")) if "on_ray" in options.steps else folder
            for step in options.steps:
                seconds, megabytes = measured(step, copy if step == "on_ray" else folder)
                print(
                    f"{size:>9,} {step:7} {seconds:6.1f} s {size / seconds:>9,.0f} a second {megabytes:5.0f} MB",
                    flush=True,
                )
            added = (folder / "study.sqlite").stat().st_size - empty
            print(
                f"{size:>9,} bytes on disk for each response: {empty / size:.0f}, and {added / size:.0f} from the steps"
            )
    return None


if __name__ == "__main__":
    main()
