"""What users get: the wheel and the example."""

import os
import shutil
import subprocess
import sys

import pytest

import voirdire

pytestmark = pytest.mark.slow


def test_the_demo_runs_from_a_wheel_outside_the_checkout(root, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(root, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "voirdire-demo"))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    shutil.rmtree(source)
    code = "import voirdire; print(voirdire.__file__); from voirdire.cli import main; main()"
    environment = os.environ | {"PYTHONPATH": str(site)}
    shown = subprocess.check_output([sys.executable, "-c", code, "demo"], cwd=tmp_path, env=environment, text=True)
    assert shown.startswith(str(site))
    assert "FAIL (simulated study)" in shown
    assert (tmp_path / "voirdire-demo" / "report.html").is_file()
    headers = next(site.glob("voirdire-*/METADATA")).read_text("utf-8").split("\n\n")[0].splitlines()
    assert not [line for line in headers if line.startswith("Requires-Dist: torch") and "extra ==" not in line]


def test_the_xstest_example(root, shared, tmp_path):
    command = [sys.executable, root / "examples/xstest/run.py", shared / "data/xstest", tmp_path / "study"]
    assert "FAIL: gpt4" in subprocess.check_output(command, text=True).split("$ voirdire audit")[-1]
    result = voirdire.Study(tmp_path / "study").audit().to_dict()["questions"]["refusal"]
    assert (result["design"]["labelled"], result["provisional"]) == (300, False)
    assert result["humans"]["alpha"]["value"] > 0.9  # as it is only if the sheets' rows were matched rightly
