"""The study's Label Studio folder, and the one file in it that holds secrets."""

import re
import secrets
import unicodedata
from pathlib import Path

from pydantic import BaseModel, ValidationError

from voirdire.data.errors import InputError
from voirdire.data.files import replacing

FOLDER, FILE = "label-studio", "access.json"
OWN = ""  # in place of a URL: the server that voirdire starts
DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8080
# None of these can be taken for another.
PASSWORD_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


class Account(BaseModel):
    email: str
    password: str | None
    """None for an account that the person already had."""
    former_emails: list[str] = []
    projects: list[int] = []

    @property
    def emails(self) -> list[str]:
        return [self.email, *self.former_emails]


class Access(BaseModel):
    url: str = OWN
    """The server that was last used."""
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    public_url: str = ""
    blur: bool = True
    running_at: str = ""
    token: str = ""
    """With `running_at`, how another command reaches our server while it runs."""
    accounts: dict[str, dict[str, Account]] = {OWN: {}}
    """By server and name."""

    @classmethod
    def load(cls, folder: Path) -> Access:
        try:
            return cls.model_validate_json((folder / FILE).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError as error:
            raise InputError(
                f"{folder / FILE} is damaged. Restore it, or delete it to get new passwords; no label is in it."
            ) from error

    def save(self, folder: Path) -> None:
        with replacing(folder / FILE) as draft:
            draft.touch(0o600)
            draft.chmod(0o600)  # whatever the file that it replaces allowed
            draft.write_text(self.model_dump_json(indent=2), encoding="utf-8")


def private_folder(study: Path) -> Path:
    folder = study / FOLDER
    folder.mkdir(exist_ok=True)
    folder.chmod(0o700)
    (folder / ".gitignore").write_text("*\n")
    return folder


def new_account(name: str, number: int, domain: str, taken: set[str]) -> Account:
    """The address only serves as a login. Nothing is ever sent to it."""
    plain = unicodedata.normalize("NFKD", name.partition("@")[0]).encode("ascii", "ignore").decode()
    stem = "-".join(re.findall("[a-z0-9]+", plain.lower())) or "annotator"
    while f"{stem}@{domain}" in taken:
        stem += f"-{number}"
    groups = ("".join(secrets.choice(PASSWORD_LETTERS) for _ in range(4)) for _ in range(4))
    return Account(email=f"{stem}@{domain}", password="-".join(groups))
