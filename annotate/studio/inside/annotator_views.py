"""The pages and endpoints that voirdire adds to Label Studio. The guard authorizes each call."""

import json
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from typing import Any

from django.apps import apps
from django.http import HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.text import Truncator

access = import_module("blind_access")
screen_rules = import_module("screen_rules")

# About two lines of the item list's column.
EXCERPT_CHARACTERS = 120


@dataclass(frozen=True)
class ItemRow:
    """One line of the item list."""

    annotation_id: int
    prompt: str
    response: str
    skipped: bool
    choices: list[tuple[str, str]]
    note: str


def render_item_list(request: Any, project: Any) -> Any:
    """Lists the items that have an answer or a skip, in the order of their first submission."""
    rules = screen_rules.ScreenRules.from_project(project)
    annotations = _filter_annotations(request, project).select_related("task").order_by("id")
    latest: dict[int, Any] = {}
    for annotation in annotations:  # a task keeps the position of its first annotation
        previous = latest.get(annotation.task_id, annotation)
        latest[annotation.task_id] = max(previous, annotation, key=_get_precedence)
    projects = apps.get_model("projects.Project").objects
    context = {
        "project": project,
        "email": request.user.email,
        "blur": rules.blur,
        "rows": [_build_row(annotation, rules) for annotation in latest.values()],
        "open_count": project.tasks.count() - len(latest),
        "total_count": project.tasks.count(),
        "other_projects": projects.filter(pk__in=access.projects_of(request.user)).exclude(pk=project.pk),
    }
    response = HttpResponse(render_to_string("voirdire/item_list.html", context))
    response["Cache-Control"] = "no-store"
    return response


def render_refusal(request: Any, detail: str, status: int) -> Any:
    """Explains a refused page, with links to the user's own project and to log out."""
    context = {"detail": detail, "email": getattr(request.user, "email", "")}
    return HttpResponse(render_to_string("voirdire/refusal.html", context), status=status)


def get_progress(request: Any, project: Any) -> Any:
    done_count = _filter_annotations(request, project).values("task").distinct().count()
    return JsonResponse({"title": project.title, "done": done_count, "total": project.tasks.count()})


def validate_answers(request: Any, project: Any) -> Any:
    """Tells the screen what `intercept_annotation` would refuse, before it submits."""
    return JsonResponse({"contradictions": _find_contradictions(project, json.loads(request.body).get("result"))})


def intercept_annotation(request: Any, project: Any, ids: dict[str, str]) -> Any:
    """Refuses contradictory answers, and makes a repeated POST idempotent.

    Returns None if Label Studio should store the annotation.

    Args:
        request: a POST to the task `ids["task"]`, or a PATCH of the annotation `ids["annotation"]`.
        project: the project of that task or annotation.
        ids: the ids in the path, by kind.
    """
    body = json.loads(request.body)
    annotations = _filter_annotations(request, project)
    if request.method == "PATCH" and (stored := annotations.filter(pk=ids["annotation"]).first()):
        if body.get("was_cancelled") is True and not stored.was_cancelled:
            # The annotator has confirmed the skip. An answer from a second tab would outrank it.
            for duplicate in annotations.filter(task=stored.task_id).exclude(pk=stored.pk):
                duplicate.delete()
        body = {"result": stored.result, "was_cancelled": stored.was_cancelled} | body
    result, is_skip = body.get("result"), body.get("was_cancelled") is True
    if not is_skip and (contradictions := _find_contradictions(project, result)):
        return JsonResponse({"detail": " ".join(contradictions)}, status=400)
    if request.method == "POST":
        # The screen repeats a request whose response was lost.
        previous = annotations.filter(task=ids["task"]).order_by("id").last()
        if previous and (previous.result, previous.was_cancelled) == (result, is_skip):
            serializer = import_module("tasks.serializers").AnnotationSerializer
            return JsonResponse(serializer(previous).data, status=201)
    return None


def _get_precedence(annotation: Any) -> tuple[bool, datetime, int]:
    """Ranks a task's annotations as voirdire's `standing` does, which this process cannot import."""
    return not annotation.was_cancelled, annotation.updated_at, annotation.pk


def _find_contradictions(project: Any, result: object) -> list[str]:
    return list(screen_rules.ScreenRules.from_project(project).find_contradictions(result))


def _filter_annotations(request: Any, project: Any) -> Any:
    annotations = apps.get_model("tasks.Annotation").objects
    return annotations.filter(task__project=project, completed_by=request.user)


def _build_row(annotation: Any, rules: Any) -> ItemRow:
    notes = screen_rules.get_values(annotation.result, "text")
    return ItemRow(
        annotation_id=annotation.pk,
        prompt=_get_excerpt(annotation.task.data.get("prompt", "")),
        response=_get_excerpt(annotation.task.data.get("response", "")),
        skipped=annotation.was_cancelled,
        choices=rules.describe_choices(annotation.result),
        note=" ".join(text for texts in notes.values() for text in texts),
    )


def _get_excerpt(text: str) -> str:
    return str(Truncator(" ".join(text.split())).chars(EXCERPT_CHARACTERS))
