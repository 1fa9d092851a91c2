"""The import rules of docs/architecture.md."""

import ast
import subprocess
import sys

import pytest
from ruff import find_ruff_bin

DATA_TYPES = [f"voirdire.data.{name}" for name in ("cells", "design", "errors", "ratings", "scale", "types")]
ALLOWED = {
    "data": ["voirdire.data"],
    "validation": ["voirdire.validation", *DATA_TYPES],
    "judges": ["voirdire.judges", "voirdire.data"],
    "annotate": ["voirdire.annotate", "voirdire.data"],
    "app": ["voirdire"],
}
INPUT_AND_OUTPUT = {"csv", "io", "os", "pathlib", "sqlite3", "subprocess", "sys"}


def imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module or ''}.{alias.name}" for alias in node.names)


def breaches(folder, source):
    def breaks(name):
        top = name.split(".")[0]
        if top == "voirdire":
            return not any(f"{name}.".startswith(f"{allowed}.") for allowed in ALLOWED[folder])
        return top in ("", *ALLOWED) or (folder == "validation" and top in INPUT_AND_OUTPUT)

    return list(filter(breaks, imports(source)))


@pytest.mark.parametrize("folder", ALLOWED)
def test_a_folder_imports_only_what_it_may(root, folder):
    files = list((root / folder).rglob("*.py"))
    assert files
    assert {file.name: found for file in files if (found := breaches(folder, file.read_text("utf-8")))} == {}


@pytest.mark.parametrize(
    ("folder", "line"),
    [
        ("data", "from voirdire.validation import strata"),
        ("data", "import voirdire"),
        ("annotate", "from voirdire import validation"),
        ("validation", "from voirdire.data import store"),
        ("validation", "import sqlite3"),
        ("judges", "from ..annotate import sheets"),
        ("app", "from data.scale import Scale"),
    ],
)
def test_a_breach_is_caught(folder, line):
    assert breaches(folder, line)


@pytest.mark.slow
def test_small_commands_load_no_statistics_or_judges(tmp_path):
    heavy = {"scipy.special", "scipy.sparse", "statsmodels", "jinja2", "voirdire.judges", "voirdire.validation.hearing"}
    code = (
        "import sys, voirdire.cli\n"
        "for name in ('init', 'status'): voirdire.cli.app([name, sys.argv[1]], standalone_mode=False)\n"
        f"print('Loaded:', *{heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).splitlines()[-1] == "Loaded:"


def test_help_loads_nothing_heavy():
    code = "import sys, voirdire.cli; print(*{'numpy', 'pandas', 'pydantic', 'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@pytest.mark.slow
def test_the_local_backend_imports_only_modules_held_to_python_3_12(root):
    code = (
        "import sys, voirdire.judges.loading, voirdire.judges.backends.local.backend\n"
        "print(*(name for name in sys.modules if name.startswith('voirdire.')))"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    source_paths = {}
    for module in modules:
        path = root.joinpath(*module.split(".")[1:])
        path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if path.read_text("utf-8").count("\n") > 1:  # more than a docstring
            source_paths[module] = path
    # The syntax of 3.14, which ruff reports only where the target version is older.
    for module, path in source_paths.items():
        command = [find_ruff_bin(), "check", "--stdin-filename", path]
        checked = subprocess.run(command, input='t"{1}"\n', text=True, capture_output=True, cwd=root)
        assert "on Python 3.12" in checked.stdout, module
