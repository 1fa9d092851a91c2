"""Gives each person a login on the study's server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from voirdire.annotate.studio.access import OWN, Access, Account, new_account
from voirdire.annotate.studio.connection import Connection
from voirdire.annotate.studio.desks import Desk
from voirdire.data.errors import InputError, quoted
from voirdire.data.store.labels import Rater


@dataclass(frozen=True)
class Accounts:
    """The file is read anew each time, as another command may have added to it."""

    folder: Path
    connection: Connection

    def load(self) -> dict[str, Account]:
        return Access.load(self.folder).accounts.get(self.connection.site, {})

    def _save(self, accounts: dict[str, Account]) -> None:
        access = Access.load(self.folder)
        access.accounts[self.connection.site] = accounts
        access.save(self.folder)

    def provide(self, people: Mapping[Rater, str | None], tag: str) -> None:
        """Makes a password for each who has none, or is given a new email. It is on disk before the account exists."""
        accounts = self.load()
        for rater, email in people.items():
            old = accounts.get(rater.name)
            taken = {at for name, each in accounts.items() if name != rater.name for at in each.emails}
            if email in taken:
                raise InputError(f"{quoted(email)} is already somebody else's login. Each person needs their own.")
            if old is None or email not in (None, old.email):
                new = accounts[rater.name] = new_account(rater.name, rater.number, f"{tag}.invalid", taken)
                new.email, new.former_emails = email or new.email, old.emails if old else []
                if self.connection.site != OWN and new.email in self.connection.client.emails().values():
                    new.password = None
        self._save(accounts)

    def admit(self, projects: Sequence[tuple[Desk, int]], tag: str) -> None:
        """Our own server reads who may open what from the file. On a team's, each account has to be signed up."""
        self.provide(dict.fromkeys(desk.rater for desk, _ in projects), tag)
        accounts, client = self.load(), self.connection.client
        # Unfinished practice opens first, then the real work.
        ordered = sorted(projects, key=lambda each: (not each[0].practising, bool(each[0].practice_round)))
        for name, account in accounts.items():
            account.projects = [project for desk, project in ordered if desk.rater.name == name]
        self._save(accounts)
        if self.connection.site != OWN:
            known = client.emails().values()
            for account in accounts.values():
                if account.password and account.email not in known:
                    client.sign_up(account.email, account.password)
