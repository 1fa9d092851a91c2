"""Reads an uploaded file and audits it as `voirdire audit FILE` does."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import streamlit as st
from streamlit.typing import UploadedFile

import voirdire
from voirdire.dashboard import parts, upload_form
from voirdire.dashboard.sources import Source
from voirdire.data.errors import InputError, listed
from voirdire.data.readers import READERS, read_table
from voirdire.data.shelved import Shelf
from voirdire.data.table import Table
from voirdire.presenting.findings import count

ENCODINGS = ("utf-8", "cp1252", "utf-16")


@dataclass(frozen=True)
class Upload:
    """An uploaded file, and its table as read with `encoding`, which the form's options list."""

    file: UploadedFile
    encoding: str
    table: Table


def draw(on_audit: Callable[[Source], None]) -> None:
    """Draw the uploader and the form, and pass each successful audit to `on_audit`.

    The file and the form's values persist in the session, so that the user can correct either.
    """
    if file := st.file_uploader("Table", type=list(READERS), label_visibility="collapsed"):
        st.session_state["file"] = file
    if "file" not in st.session_state:
        return
    encoding = st.selectbox(
        "Encoding (`--encoding`)",
        ENCODINGS,
        key="encoding",
        persist_state="session",
        accept_new_options=True,
        width=240,
    )
    try:
        upload = _load_upload(st.session_state["file"], encoding)
    except InputError as error:
        parts.notice(str(error))
        return
    row_count, column_count = upload.table.frame.shape
    name = upload.file.name
    parts.say(f"{name} has {count(row_count, 'row')} and {count(column_count, 'column')}.")
    with st.container():
        if missing_columns := st.session_state["missing_columns"]:
            column_names = listed(missing_columns)
            parts.notice(f"Deselected, because {name} has no such column: {column_names}.")
    with st.container(border=True):
        upload_form.draw_fields(upload.table)
        parts.notice(st.session_state.pop("audit_error", None))
        st.button("Audit", type="primary", on_click=_audit_upload, args=[upload, on_audit])


def _load_upload(file: UploadedFile, encoding: str) -> Upload:
    """Return the session's upload, which is read again only if `file` or `encoding` changed."""
    upload: Upload | None = st.session_state.get("upload")
    if upload is None or (upload.file.file_id, upload.encoding) != (file.file_id, encoding):
        with _write_temporary_file(file) as path:
            upload = Upload(file, encoding, read_table(path, encoding=encoding, shelf=Shelf()))
        missing_columns = upload_form.find_missing_columns(upload.table)
        st.session_state.update(upload=upload, missing_columns=missing_columns)
    return upload


def _audit_upload(upload: Upload, on_audit: Callable[[Source], None]) -> None:
    try:
        options = upload_form.get_audit_options()
        with _write_temporary_file(upload.file) as path:
            report = voirdire.audit(path, encoding=upload.encoding, **options)
    except InputError as error:
        st.session_state["audit_error"] = str(error)
    else:
        st.session_state["missing_columns"] = []
        on_audit(Source(upload.file.name, report, report.to_dict()))


@contextmanager
def _write_temporary_file(file: UploadedFile) -> Iterator[Path]:
    """Yield a copy of `file` under its own name, and strip the directory from an `InputError`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, Path(file.name).name)
        path.write_bytes(file.getvalue())
        try:
            yield path
        except InputError as error:
            raise InputError(str(error).replace(directory + os.sep, "")) from error
