"""The calls that voirdire makes to a Label Studio server, with their failures put into words."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from json import JSONDecodeError, dumps
from typing import Any

import httpx
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError
from label_studio_sdk.core.parse_error import ParsingError
from pydantic import ValidationError

from voirdire.data.errors import InputError, quoted
from voirdire.data.readers.label_studio import TASKS, Task
from voirdire.data.types import Json

TOKEN_VARIABLE = "LABEL_STUDIO_API_KEY"
TIMEOUT = httpx.Timeout(300, connect=10)
PAGE = 500
BATCH_CHARACTERS = 8_000_000  # well under what the server and a proxy in front of it take at once
TASK_FIELDS = "id,data,updated_at,annotations,completed_by,result,was_cancelled,lead_time,created_at"


class ServerError(InputError):
    """The server can't be reached, or refuses."""


class Client:
    def __init__(self, url: str, token: str, *, own: bool) -> None:
        self.url = url
        # A proxy from the environment must not be sent the study, nor asked for this machine's loopback.
        self._http = httpx.Client(timeout=TIMEOUT, trust_env=not own)
        with self._explained():
            # An import that is sent again is stored again, so nothing is retried.
            self._sdk: Any = LabelStudio(  # type: ignore[no-untyped-call]
                base_url=url, api_key=token, httpx_client=self._http, max_retries=0, timeout=TIMEOUT.read
            )
            self._sdk.users.whoami()

    def close(self) -> None:
        self._http.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        again = "No label is lost; run the command again."
        try:
            yield
        except httpx.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise ServerError(
                f"Label Studio at {self.url} does not answer: {cause}. Check that it runs. {again}"
            ) from error
        except ApiError as error:
            detail = quoted(
                error.body.get("validation_errors") or error.body.get("detail")
                if isinstance(error.body, dict)
                else error.body,
                300,
            )
            if error.status_code in (401, 403):
                raise ServerError(
                    f"Label Studio at {self.url} refuses the token: {detail}. Set {TOKEN_VARIABLE} to one from "
                    "Account & Settings on that server."
                ) from error
            if moved := (error.headers or {}).get("location"):
                raise ServerError(
                    f"{self.url} redirects to {quoted(moved, 200)}. Give the server's own address."
                ) from error
            fix = "Check that the address is that of its front page." if error.status_code in (404, 405) else again
            raise ServerError(f"Label Studio at {self.url} answered {error.status_code}: {detail}. {fix}") from error
        except (ParsingError, JSONDecodeError, ValidationError) as error:
            raise ServerError(f"{self.url} does not answer as Label Studio does. Check the address. {again}") from error

    def projects(self, tag: str) -> dict[str, tuple[int, int]]:
        """By description, the id and the number of tasks of each project that has the tag in its title."""
        with self._explained():
            found = _every(self._sdk.projects.list(title=tag, include="id,description,task_number", page_size=100))
        # Of two with one description, the older counts.
        newest_first = sorted(found, key=lambda each: -each.id)
        return {each.description or "": (each.id, each.task_number or 0) for each in newest_first}

    def create_project(self, settings: Json) -> int:
        with self._explained():
            project: int = self._sdk.projects.create(**settings).id
            # The list of items would otherwise show every text at once, and unblurred.
            hidden = [f"tasks:data.{name}" for name in ("prompt", "response", "labels")]
            layout = {"title": "Items", "hiddenColumns": {"explore": hidden, "labeling": hidden}}
            self._sdk.views.create(project=project, data=layout)
        return project

    def update_project(self, project: int, settings: Json) -> bool:
        """False if the server keeps the old screen, as it does where its annotations would not fit the new."""
        with self._explained():
            stored = self._sdk.projects.get(project)
            if changed := {name: value for name, value in settings.items() if getattr(stored, name) != value}:
                try:
                    self._sdk.projects.update(project, **changed)
                except ApiError as error:
                    if error.status_code != 400:
                        raise
                    return False
        return True

    def tasks(self, project: int) -> list[Task]:
        with self._explained():
            export = self._sdk.projects.exports.download_sync(
                project, export_type="JSON", download_all_tasks=True, download_resources=False
            )
            return TASKS.validate_json(b"".join(export))

    def annotated_since(self, project: int, moment: datetime) -> list[Task]:
        since = {"filter": "filter:tasks:updated_at", "operator": "greater", "type": "Datetime"}
        query = {"filters": {"conjunction": "and", "items": [since | {"value": f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}"}]}}
        with self._explained():
            pages = self._sdk.tasks.list(
                project=project,
                query=dumps(query),
                only_annotated=True,
                fields="all",
                include=TASK_FIELDS,
                resolve_uri=False,
                page_size=PAGE,
            )
            return TASKS.validate_python(_every(pages), from_attributes=True)

    def add_tasks(self, project: int, data: Sequence[dict[str, str]]) -> list[Task]:
        added: list[Task] = []
        with self._explained():
            for batch in _batches(data):
                request = [{"data": each} for each in batch]
                answer = self._sdk.projects.import_tasks(project, request=request, return_task_ids=True)
                added += (
                    Task(id=at, data=each) for at, each in zip(getattr(answer, "task_ids", ()), batch, strict=False)
                )
        return added

    def update_task(self, task_id: int, data: dict[str, str]) -> None:
        with self._explained():
            self._sdk.tasks.update(str(task_id), data=data)

    def delete_task(self, task: int) -> None:
        with self._explained():
            self._sdk.tasks.delete(str(task))

    def emails(self) -> dict[int, str]:
        """By account number."""
        with self._explained():
            return {user.id: (user.email or "").lower() for user in self._sdk.users.list()}

    def sign_up(self, email: str, password: str) -> None:
        """Through the invitation's form: an account that the API makes has no password, and can't log in."""
        with self._explained(), httpx.Client(timeout=TIMEOUT) as browser:
            invitation = {"token": self._sdk.organizations.invites.get_invite_link().token}
            form = browser.get(f"{self.url}/user/signup/", params=invitation)
            entries = {"email": email, "password": password, "csrfmiddlewaretoken": form.cookies.get("csrftoken")}
            answer = browser.post(form.url, data=entries, headers={"Referer": str(form.url)})
        if email not in self.emails().values():
            raise ServerError(
                f"Label Studio at {self.url} did not let {email} sign up (status {answer.status_code}). Use the "
                "accounts that the annotators have there, as --annotator NAME=EMAIL."
            )


def _every(pages: Any) -> list[Any]:
    """The SDK's own iterator asks for the page after the last, which the server logs as an error."""
    found: list[Any] = []
    for page in pages.iter_pages():
        found += page.items or ()
        if len(found) >= (getattr(page.response, "total", None) or getattr(page.response, "count", 0)):
            break
    return found


def _batches(data: Sequence[dict[str, str]]) -> Iterator[list[dict[str, str]]]:
    batch: list[dict[str, str]] = []
    size = 0
    for each in data:
        batch.append(each)
        if (size := size + sum(map(len, each.values())) + 100) > BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
