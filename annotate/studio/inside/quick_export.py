"""The JSON export, cut down to the fields that voirdire reads.

Label Studio's own builds a serializer's worth of objects for each task, and leaves two files behind each time.
"""

import re
from typing import Any

from django.apps import apps
from django.http import JsonResponse

FIELDS = ("id", "completed_by", "result", "was_cancelled", "lead_time", "created_at", "updated_at")


def answer(request: Any) -> Any:
    """None for any other request."""
    match = re.fullmatch(r"/api/projects/([0-9]+)/export/?", request.path_info)
    if not (match and request.GET.get("download_all_tasks") == "true"):
        return None
    found = apps.get_model("tasks.Task").objects.filter(project=match[1]).order_by("id")
    tasks = {task["id"]: task | {"annotations": []} for task in found.values("id", "data", "updated_at")}
    for each in apps.get_model("tasks.Annotation").objects.filter(task__project=match[1]).values("task", *FIELDS):
        if task := tasks.get(each.pop("task")):
            task["annotations"].append(each)
    # Django's encoder would cut the times to milliseconds.
    return JsonResponse([*tasks.values()], safe=False, json_dumps_params={"default": lambda time: time.isoformat()})
