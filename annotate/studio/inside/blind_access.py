"""Who may log in, and to which projects. voirdire keeps both in a file, which is read at each request."""

import json
import os
from hmac import compare_digest
from pathlib import Path
from typing import Any


def _account(email: str) -> dict[str, Any]:
    accounts = json.loads(Path(os.environ["VOIRDIRE_ACCESS"]).read_bytes())["accounts"][""]
    return next((each for each in accounts.values() if each["email"] == email), {})


def projects_of(user: Any) -> list[int]:
    """The one to open comes first."""
    return list(_account(user.email).get("projects", []))


def same_secret(given: str, known: str) -> bool:
    return compare_digest(given.encode(errors="replace"), known.encode())


def log_in(user_model: Any, email: str, password: str) -> Any:
    """Makes the user at their first login, so sign-up can stay closed."""
    from django.db import transaction
    from organizations.models import Organization

    if not (known := _account(email).get("password")) or not same_secret(password, known):
        return None
    with transaction.atomic():
        team = Organization.objects.first()
        user, new = user_model.objects.get_or_create(
            email=email, defaults={"active_organization": team, "allow_newsletters": False, "password": "!"}
        )
        if new:
            team.add_user(user)
    return user
