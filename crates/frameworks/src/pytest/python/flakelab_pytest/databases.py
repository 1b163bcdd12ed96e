"""Gives each job test databases of its own under pytest-django, wherever pytest-xdist's workers would get theirs."""

from __future__ import annotations

import functools
import os
from typing import Any, Generator

import pytest

from . import preload

#: How many connections went to those, which no other job uses.
private_connections = 0.0
#: The first job keeps the project's own names, as a plain run does.
_SUFFIX = "" if os.environ["FLAKELAB_JOB"] == "0" else f"_job{os.environ['FLAKELAB_JOB']}"


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any, request: Any) -> Generator[None, Any, None]:
    yield
    # A database that is kept between runs may hold what cannot be built again.
    if fixturedef.argname == "django_db_modify_db_settings_xdist_suffix" and not request.config.getvalue("reuse_db"):
        _separate()


def _separate() -> None:
    from django.conf import settings
    from django.db.backends.base.base import BaseDatabaseWrapper

    # None stands for the server itself, where Django creates and drops the others.
    names: set[str | None] = {None}
    for database in settings.DATABASES.values():
        if not database["ENGINE"].endswith(("sqlite3", "spatialite")):
            test = database.setdefault("TEST", {})
            test["NAME"] = (test.get("NAME") or f"test_{database['NAME']}") + _SUFFIX
            names.add(test["NAME"])
    connect = BaseDatabaseWrapper.connect

    @functools.wraps(connect)
    def counting(connection: Any) -> None:
        global private_connections
        before = preload.connections()
        try:
            connect(connection)
        finally:
            private_connections += preload.connections() - before if connection.settings_dict["NAME"] in names else 0

    if len(names) > 1:
        BaseDatabaseWrapper.connect = counting
