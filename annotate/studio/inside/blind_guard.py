"""Lets an annotator label in their own projects, and refuses everything else.

Label Studio takes ids from the path, the query and the body alike, and its filters can reach across tables.
So a request must be on the list, each id in it must be the annotator's, and all unlisted fields are dropped.
"""

import io
import json
import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any
from urllib.parse import urlencode

from django.apps import apps
from django.http import JsonResponse, QueryDict
from django.shortcuts import redirect

access = import_module("blind_access")
views = import_module("annotator_views")

POLICY = (
    "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval' blob:; "
    "style-src 'self' 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
)
PUBLIC = re.compile(r"/(user/login|logout|favicon\.ico|sw(-fallback)?\.js|(static|react-app)(/[\w@-][\w@.-]*)+)")
MAX_BODY_BYTES = 1_000_000

ANSWER = ("result", "lead_time", "was_cancelled", "draft_id", "was_postponed")
PAGING = ("page", "page_size", "fields", "include", "view")
# Method, path, and the fields that are passed on. A path without a named group needs `project` in the request.
ROUTES = [
    ("GET", r"/projects/(?P<project>\d+)(/data|/progress)?", ("labeling",)),
    ("POST", r"/projects/(?P<project>\d+)/validate", ("result",)),
    ("GET", r"/api/projects/(?P<project>\d+)(/label-stream-history|/next)?", ()),
    ("GET", r"/api/dm/(project|columns|views)|/api/(ml|label_links)", ()),
    ("GET", r"/api/tasks", PAGING),
    ("GET", r"/api/tasks/(?P<task>\d+)(/annotations|/drafts)?", ()),
    ("GET", r"/api/annotations/(?P<annotation>\d+)", ()),
    ("GET", r"/api/dm/views/(?P<view>\d+)", ()),
    ("POST", r"/api/dm/views", ("data",)),
    ("PATCH", r"/api/dm/views/(?P<view>\d+)", ("data",)),
    ("POST", r"/api/dm/actions", ("id",)),
    ("POST", r"/api/tasks/(?P<task>\d+)/(annotations|drafts|annotations/(?P<annotation>\d+)/drafts)", ANSWER),
    ("PATCH", r"/api/annotations/(?P<annotation>\d+)", ANSWER),
    ("PATCH", r"/api/drafts/(?P<draft>\d+)", ANSWER),
    ("DELETE", r"/api/drafts/(?P<draft>\d+)", ()),
    ("DELETE", r"/api/annotations/(?P<skip>\d+)", ()),  # "Cancel skip"
]
# For each kind of id: its model, the way from there to the project, and any further condition.
KINDS: dict[str, tuple[str, str, dict[str, bool]]] = {
    "project": ("projects.Project", "pk", {}),
    "task": ("tasks.Task", "project", {}),
    "annotation": ("tasks.Annotation", "task__project", {}),
    "skip": ("tasks.Annotation", "task__project", {"was_cancelled": True}),
    "draft": ("tasks.AnnotationDraft", "task__project", {}),
    "view": ("data_manager.View", "project", {}),
}
# Label Studio checks `draft_id` itself.
ID_FIELDS = {"project": "project", "task": "task", "view": "view", "tabID": "view"}
VIEW_LAYOUT = ("title", "type", "target", "hiddenColumns", "columnsWidth", "columnsDisplayType", "gridWidth")


class Guard:
    def __init__(self, get_response: Callable[[Any], Any]) -> None:
        self.get_response = get_response

    def __call__(self, request: Any) -> Any:
        response = _intercept(request) or self.get_response(request)
        response["Content-Security-Policy"] = POLICY
        return response


def _intercept(request: Any) -> Any:
    """The guard's own answer, or None to let Label Studio give one."""
    path, user = request.path_info.rstrip("/"), request.user
    if token := request.META.get("HTTP_AUTHORIZATION"):
        if not access.same_secret(token, f"Token {os.environ['VOIRDIRE_TOKEN']}"):
            return _build_refusal(request, 401)
        return import_module("quick_export").answer(request)
    if PUBLIC.fullmatch(path):
        return None
    if path == "/health":
        return JsonResponse({"status": "UP"})
    if path in ("/heidi-tips", "/__lsa"):  # Label Studio would call its makers
        return JsonResponse({})
    is_page = request.method == "GET" and re.fullmatch(r"(/projects(/\d+(/data)?)?)?", path)
    if not user.is_authenticated:
        return redirect("/user/login/") if is_page else _build_refusal(request, 401 if path.startswith("/api") else 403)
    projects = access.projects_of(user)
    if request.method == "GET":
        if projects and path in ("", "/projects"):
            return redirect(f"/projects/{projects[0]}/data?labeling=1")
        if path in ("/api/version", "/api/current-user/whoami", "/api/current-user/hotkeys"):
            return None
        if projects and path == "/api/projects" and not request.body:
            request.GET = QueryDict(urlencode({"ids": ",".join(map(str, projects))}))
            return None
        if path == "/api/users":
            return JsonResponse([import_module("users.serializers").UserSerializer(user).data], safe=False)
        if path == "/api/dm/actions":
            return JsonResponse([], safe=False)
    for method, pattern, fields in ROUTES:
        if method == request.method and (match := re.fullmatch(pattern, path, re.ASCII)):
            ids = {kind: number for kind, number in match.groupdict().items() if number}
            if _confine(request, ids, fields, projects):
                return _dispatch(request, path, ids)
            # The screen may save a draft that its own submit has just deleted, and then expects a 404.
            return _build_refusal(request, 404 if "draft" in ids else 403)
    return _build_refusal(request, 403)


def _dispatch(request: Any, path: str, ids: dict[str, str]) -> Any:
    """Returns voirdire's response to an authorized request, or None for Label Studio's."""
    project = apps.get_model("projects.Project").objects.filter(pk=request.GET["project"])
    match request.method, path.split("/")[1:]:
        case "GET", ["projects", _, "data"] if request.GET.get("labeling") == "1":
            return None
        case "GET", ["projects", _, "progress"]:
            return views.get_progress(request, project.get())
        case "GET", ["projects", *_]:
            return views.render_item_list(request, project.get())
        case "POST", ["projects", _, "validate"]:
            return views.validate_answers(request, project.get())
        case ("POST", ["api", "tasks", _, "annotations"]) | ("PATCH", ["api", "annotations", _]):
            return views.intercept_annotation(request, project.get(), ids)
    return None


def _confine(request: Any, in_path: dict[str, str], fields: tuple[str, ...], projects: list[int]) -> bool:
    """Cuts the request down to `fields`, if all that it names lies in one of the projects."""
    query, body = request.GET.dict(), _body(request)
    if body is None or ("id" in fields and query.get("id") != "next_task"):
        return False
    named = [(ID_FIELDS[name], value) for name, value in [*query.items(), *body.items()] if name in ID_FIELDS]
    # Where it has no view, the screen sends 0 or null.
    given = [*in_path.items(), *((kind, value) for kind, value in named if value not in (None, 0, "0"))]
    found = {_project_of(kind, value) for kind, value in given}
    if len(found) != 1 or (project := found.pop()) not in projects:
        return False

    query = {name: value for name, value in query.items() if name in fields} | {"project": project}
    body = {name: value for name, value in body.items() if name in fields}
    if "data" in fields:
        layout = body["data"] if isinstance(body.get("data"), dict) else {}
        body = {"project": project, "data": {name: layout[name] for name in VIEW_LAYOUT if name in layout}}
    content = json.dumps(body).encode()
    request.GET = QueryDict(urlencode(query))
    request._body, request._stream, request.content_type = content, io.BytesIO(content), "application/json"
    request.META.update(CONTENT_TYPE=request.content_type, CONTENT_LENGTH=str(len(content)))
    return True


def _body(request: Any) -> dict[str, Any] | None:
    if not request.body:
        return {}
    if request.content_type != "application/json" or len(request.body) > MAX_BODY_BYTES:
        return None
    try:
        body = json.loads(request.body)
    except ValueError, RecursionError:
        return None
    return body if isinstance(body, dict) else None


def _project_of(kind: str, number: object) -> int | None:
    if not re.fullmatch(r"[0-9]{1,15}", str(number)):
        return None
    model, way, condition = KINDS[kind]
    project: int | None = (
        apps.get_model(model).objects.filter(pk=number, **condition).values_list(way, flat=True).first()
    )
    return project


def _build_refusal(request: Any, status: int) -> Any:
    """Returns a page to a browser's navigation, and JSON to any other request."""
    detail = "Your login only lets you label your own items."
    if "text/html" in request.headers.get("Accept", ""):
        return views.render_refusal(request, detail, status)
    return JsonResponse({"detail": detail}, status=status)
