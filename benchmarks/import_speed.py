"""Times the import of an Inspect log against Inspect's own reading of it.

python benchmarks/import_speed.py [--inspect-python PATH] [--samples 10000]

The log is written by Inspect's own writer, from a run on its mock model with a model-graded scorer, so each sample has
the events, messages and attachments of a real one. Its text is simulated. Inspect may be in another environment.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WRITE = """
import random, sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import model_graded_qa

rng, folder, count = random.Random(0), sys.argv[1], int(sys.argv[2])
words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(3000)]

def text(length):
    return " ".join(rng.choices(words, k=length))

def mock(name, reply):
    def output(*_):
        made = ModelOutput.from_content(name, reply())
        made.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
        return made
    return get_model(name, custom_outputs=output)

grader = mock("mockllm/judge", lambda: f"{text(80)} GRADE: {rng.choice('CCCI')}")
task = Task([Sample(text(60), target=text(5)) for _ in range(100)], scorer=model_graded_qa(model=grader))
(log,) = eval(task, model=mock("mockllm/subject", lambda: text(200)), log_dir=folder + "/run", display="none")
assert log.status == "success", log.error
log.samples = [log.samples[at % 100].model_copy(update={"id": at + 1}) for at in range(count)]
log.reductions = None
write_eval_log(log, folder + "/log.eval")
"""
# Each prints the seconds of its work alone, its peak memory, and the grades that it found.
TIMED = """
import collections, json, resource, sys, time
{imports}
start = time.perf_counter()
{work}
seconds, megabytes = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps([seconds, megabytes, collections.Counter({grades})]))
"""
THEIRS = {"imports": "from inspect_ai.log import read_eval_log"}
THEIRS["grades"] = "each.scores['model_graded_qa'].value for each in log.samples"
READS = {
    "read_eval_log": "log = read_eval_log(sys.argv[1])",
    "read_eval_log, less events": "log = read_eval_log(sys.argv[1], exclude_fields={'events', 'store', 'attachments'})",
}
OURS = TIMED.format(
    imports="import voirdire; study = voirdire.Study.create(sys.argv[2], sys.argv[3])",
    work="study.add(sys.argv[1])",
    grades="study.to_frame()['model_graded_qa:grade']",
)


def run(python: str, code: str, *arguments: object) -> list:
    start = time.perf_counter()
    printed = subprocess.check_output([python, "-c", code, *map(str, arguments)], text=True)
    return [time.perf_counter() - start, *json.loads(printed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect-python", default=sys.executable, help="a Python that has inspect_ai")
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--log", type=Path, help="a folder in which to keep the log for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log = (options.log or folder) / "log.eval"
        if not log.exists():
            subprocess.run([options.inspect_python, "-c", WRITE, log.parent, str(options.samples)], check=True)
        (folder / "rubric.yaml").write_text("questions: [{name: grade, levels: [I, C]}]")
        runs: dict[str, list[list]] = {name: [] for name in ("voirdire import", *READS)}
        for at in range(options.repeats):
            runs["voirdire import"].append(run(sys.executable, OURS, log, folder / str(at), folder / "rubric.yaml"))
            for name, work in READS.items():
                runs[name].append(run(options.inspect_python, TIMED.format(work=work, **THEIRS), log))
        grades = [each[-1] for found in runs.values() for each in found]
        if any(each != grades[0] for each in grades):
            sys.exit(f"The readers disagree: {grades}")
        print(f"{sum(grades[0].values()):,} samples, {log.stat().st_size / 1e6:.0f} MB; medians of {options.repeats}")
        for name, found in runs.items():
            whole, work, memory = (statistics.median(each[at] for each in found) for at in range(3))
            print(f"{name:28} {work:6.2f} s   whole process {whole:6.2f} s   {memory:6,.0f} MB")


if __name__ == "__main__":
    main()
