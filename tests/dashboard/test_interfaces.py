"""The dashboard against the two APIs that it depends on: Streamlit's and `voirdire.audit`."""

import ast
import inspect

import voirdire
from voirdire.dashboard.upload_form import FIELDS
from voirdire.data.reading import Reading


def find_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_streamlit_imports_are_public(root):
    paths = [root / "streamlit_app.py", *(root / "app").rglob("*.py")]
    modules = {module for path in paths for module in find_imported_modules(path)}
    streamlit_modules = {module for module in modules if module.startswith("streamlit")}
    assert streamlit_modules == {"streamlit", "streamlit.typing"}


def test_upload_form_covers_the_parameters_of_audit():
    parameters = {*inspect.signature(voirdire.audit).parameters, *Reading.__annotations__}
    outside_form = {"frame", "encoding", "reading"}
    python_only = {"design", "tell"}
    import_or_multi_file_only = {"with_prompt", "from_name"}
    expected = parameters - outside_form - python_only - import_or_multi_file_only
    assert {field.parameter for field in FIELDS} == expected
