"""Installs Label Studio once, apart from voirdire: it pins old versions of libraries that we share."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from voirdire.annotate.studio.options import Tell
from voirdire.annotate.studio.pip_config import get_uv_environment, read_pip_config
from voirdire.data.errors import InputError

# The guard's list of requests is that of this version.
VERSION = "1.23.2"
PACKAGES = (f"label-studio=={VERSION}", "waitress>=3.0.2,<4")
# These replace Label Studio's own pins, which predate Python 3.14.
OVERRIDES = (
    "opencv-python-headless>=4.13",  # older ones need a numpy that has no wheel for 3.14
    "pyarrow>=25",  # older ones have no wheel for 3.15
    "django-environ>=0.12",  # 0.10 imports pkgutil.find_loader, which 3.14 removed
)
DATABASE = "label_studio.sqlite3"

# Label Studio takes settings from names as common as HOST and DEBUG, so it inherits only these.
INHERITED = ("PATH", "HOME", "LANG", "LD_LIBRARY_PATH", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE", "LOCALAPPDATA")


def get_environment_path() -> Path:
    """Returns the cached environment's directory, which is specific to the base interpreter."""
    cache_directory = Path(os.environ.get("VOIRDIRE_CACHE") or user_cache_path("voirdire"))
    interpreter = (str(Path(sys.base_prefix).resolve()), sysconfig.get_config_var("EXT_SUFFIX"))
    digest = sha256(repr((interpreter, PACKAGES, OVERRIDES)).encode()).hexdigest()[:8]
    name = f"label-studio-{VERSION}-python{sysconfig.get_python_version()}-{digest}"
    return cache_directory.absolute() / name


def get_python_path() -> Path:
    return get_environment_path() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(on_progress: Tell) -> Path:
    """Installs Label Studio unless it is cached, and returns a migrated, empty database to copy.

    The database is created last, so an interrupted install is repeated.

    Args:
        on_progress: Called with a message at each step.
    """
    directory = get_environment_path()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not ((directory / DATABASE).exists() and get_python_path().exists()):
            on_progress(f"Installing Label Studio {VERSION} in {directory}. This happens once, and takes about 750 MB.")
            _create_environment(directory, on_progress)
            on_progress("Preparing its database. This also happens once, and can take a minute.")
            _create_database(directory)
    return directory / DATABASE


def _create_environment(directory: Path, on_progress: Tell) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    venv.create(directory, symlinks=os.name != "nt")
    (directory / "overrides.txt").write_text("\n".join(OVERRIDES), encoding="utf-8")
    command = [find_uv_bin(), "pip", "install", "--python", str(get_python_path())]
    # The path is relative because uv splits this option's value at spaces.
    command += ["--no-python-downloads", "--overrides", "overrides.txt", *PACKAGES]
    environment = get_uv_environment(read_pip_config(), os.environ)
    messages = []
    with subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stderr or ():
            if not line.startswith(" + "):  # the list of installed packages
                messages.append(line.strip())
                on_progress(f"  {messages[-1]}")
    if process.returncode:
        raise InputError(
            f"Label Studio could not be installed: {' '.join(messages[-4:])}\nCheck the network; "
            "to use a package mirror, set UV_DEFAULT_INDEX or pip's index-url. "
            "Or label without it, with --url or --sheets."
        )


def _create_database(directory: Path) -> None:
    log_path = directory / "install.log"
    with TemporaryDirectory(dir=directory) as data_directory, log_path.open("wb") as log:
        with launch(["migrate"], Path(data_directory), {}, log) as process:
            if process.wait():
                raise InputError(f"Label Studio could not prepare its database. See {log_path}.")
        (Path(data_directory) / DATABASE).rename(directory / DATABASE)


def launch(arguments: list[str], data: Path, variables: Mapping[str, str], log: IO[bytes]) -> subprocess.Popen[bytes]:
    """Runs `inside/serve.py`, out of reach of the terminal's Ctrl-C so that a last pull can be made."""
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    return subprocess.Popen(
        [get_python_path(), Path(__file__).with_name("inside") / "serve.py", *arguments],
        env={**inherited, **variables, "BASE_DATA_DIR": str(data.absolute())},
        cwd=data,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
