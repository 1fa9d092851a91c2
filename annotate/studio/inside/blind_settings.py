"""Label Studio's settings, with the guard in front and nothing that calls out."""

import json
import os
from importlib import import_module
from pathlib import Path

from django.conf import settings


def configure() -> None:
    """Changes them in place: Label Studio's module reads the settings while it loads, so none can extend it."""
    os.environ.update(
        DJANGO_SETTINGS_MODULE="label_studio.core.settings.label_studio",
        DISABLE_SIGNUP_WITHOUT_LINK="true",
        COLLECT_ANALYTICS="false",
        LATEST_VERSION_CHECK="false",
        SENTRY_DSN="",
        FRONTEND_SENTRY_DSN="",
        FEATURE_FLAGS_OFFLINE="true",
        LOCAL_FILES_SERVING_ENABLED="false",
        CORS_ALLOW_ALL_ORIGINS="false",
        ENABLE_CSP="false",  # its policy only reports; the guard sends one that blocks
        LOG_LEVEL="WARNING",
        # With this flag, Update stays disabled when only the note has changed.
        fflag_feat_all_leap_1081_reviewer_flow_updates="false",
        # This one enables the `beforeSaveAnnotation` event, which labelling.js uses.
        fflag_feat_all_leap_883_custom_script_270524_short="true",
    )
    settings.MIDDLEWARE.append("blind_guard.Guard")
    settings.USER_AUTH = import_module("blind_access").log_in
    settings.ALLOWED_HOSTS = json.loads(os.environ.get("VOIRDIRE_HOSTS", "[]"))
    # These replace its login page, which loads Google's analytics, and extend its labelling page.
    settings.TEMPLATES[0]["DIRS"].insert(0, Path(__file__).with_name("templates"))
    # So that a push, a pull and the annotators wait for each other and never fail on a lock.
    settings.DATABASES["default"]["OPTIONS"] = {
        "timeout": 120,
        "transaction_mode": "IMMEDIATE",
        "init_command": "PRAGMA journal_mode = WAL",
    }
    if public := os.environ.get("VOIRDIRE_PUBLIC_URL"):
        settings.CSRF_TRUSTED_ORIGINS = [public]
        settings.SESSION_COOKIE_SECURE = settings.CSRF_COOKIE_SECURE = public.startswith("https:")
