"""Serves Label Studio until its standard input closes or gets a line. With `migrate`, only builds an empty database."""

import os
import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from typing import Any

OWNER = "owner@voirdire.invalid"


def main() -> None:
    # The pipe also closes if voirdire is killed, so no server is ever left behind.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    to_parent, sys.stdout = sys.stdout, sys.stderr
    package: Any = find_spec("label_studio")
    sys.path[:0] = package.submodule_search_locations  # its apps import each other by bare names
    import_module("blind_settings").configure()
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.db import connection
    from waitress import create_server

    application = get_wsgi_application()
    if sys.argv[1:] == ["migrate"]:
        call_command("migrate", verbosity=0, skip_checks=True)
        connection.close()
        return
    _admit_owner(os.environ["VOIRDIRE_TOKEN"])
    host, port = sys.argv[1:]
    server = create_server(application, host=host, port=int(port), threads=8, ident=None)
    print(server.effective_port, file=to_parent, flush=True)
    server.run()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _admit_owner(token: str) -> None:
    """The account that voirdire itself uses. It has no password, and a new token at each start."""
    from django.db import transaction
    from organizations.models import Organization
    from rest_framework.authtoken.models import Token
    from users.models import User

    with transaction.atomic():
        owner, new = User.objects.get_or_create(email=OWNER)
        if new:
            owner.active_organization = Organization.create_organization(
                created_by=owner, title="voirdire", legacy_api_tokens_enabled=True
            )
            owner.set_unusable_password()
            owner.save()
        Token.objects.filter(user=owner).update(key=token)


if __name__ == "__main__":
    main()
