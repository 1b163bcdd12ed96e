"""Times the fixtures that tests share, and builds the costly ones before a fork where that changes nothing."""

from __future__ import annotations

import contextlib
from typing import Any, Container, Iterator, NamedTuple

import pytest

from . import inheritance
from .setup import real

#: A quicker fixture is not worth a process of its own.
COSTLY_SECONDS = 0.15

#: By name, the values of the fixtures that were built before the fork.
built_early: dict[str, object] = {}


class Stopwatch:
    def __init__(self) -> None:
        self._began, self._busy = real.clock(), _busy()

    def read(self) -> tuple[float, float]:
        """The seconds since it started, and how many of them were spent waiting."""
        seconds = real.clock() - self._began
        return seconds, max(0.0, seconds - (_busy() - self._busy))


def _busy() -> float:
    times = real.times()
    return float(real.processor_clock() + times.children_user + times.children_system)


class Build(NamedTuple):
    seconds: float
    idle: float
    #: Whether all that it made is in this process's memory or in the job's own files, which a fork gets anew.
    is_contained: bool
    asked_for: list[Any]


class Builds:
    """What a watched run learns about its wide fixtures."""

    def __init__(self) -> None:
        self._builds: dict[Any, Build] = {}
        #: For each unfinished build, the time that has gone into the builds inside it.
        self._inner: list[tuple[float, float]] = []
        #: Spares most suites a look at every test's fixtures.
        self._has_costly = False
        #: Counts whatever a fork would share with its siblings, such as a write outside the project.
        self.escapes = 0
        #: The costly builds since this was last reset.
        self.seconds = self.idle = 0.0

    @contextlib.contextmanager
    def timing(self, definition: Any, request: Any) -> Iterator[None]:
        stopwatch, escapes, known = Stopwatch(), self.escapes, set(request._fixture_defs)
        self._inner.append((0.0, 0.0))
        yield
        (seconds, idle), inner = stopwatch.read(), self._inner.pop()
        if self._inner:
            self._inner[-1] = (self._inner[-1][0] + seconds, self._inner[-1][1] + idle)
        asked_for = [it for name, it in request._fixture_defs.items() if name not in known]
        build = Build(seconds - inner[0], max(0.0, idle - inner[1]), escapes == self.escapes, asked_for)
        self._builds[definition] = build
        if build.seconds >= COSTLY_SECONDS:
            self._has_costly = True
            self.seconds, self.idle = self.seconds + build.seconds, self.idle + build.idle

    def needs_of(self, item: Any, drawing: Container[str]) -> dict[str, Any]:
        """What the costly fixtures of a running test take, and which fixtures can be built early for it."""
        used = self._wide_fixtures(item) if self._has_costly else []
        costly = [it for it in used if self._builds[it].seconds >= COSTLY_SECONDS]
        if not costly:
            return {}
        needs: dict[str, Any] = {
            "milliseconds": int(1000 * sum(self._builds[it].seconds for it in costly)),
            "idle_milliseconds": int(1000 * sum(self._builds[it].idle for it in costly)),
        }
        cases = getattr(getattr(item, "callspec", None), "params", ())
        for_the_session = [it for it in used if it.scope == "session"]
        if all(it.scope == "session" for it in costly) and all(
            self._builds[it].is_contained and it.argname not in cases and it.argname not in drawing
            for it in for_the_session
        ):
            # They are built in pytest's order, up to the last costly one. Its own are built when something asks.
            first = for_the_session[: for_the_session.index(costly[-1]) + 1]
            needs["early"] = [f"{it.func.__module__}.{it.argname}" for it in first if not _is_built_in(it)]
        return needs

    def _wide_fixtures(self, item: Any) -> list[Any]:
        """With those that one of them has asked for as it ran, as pytest-django's do for the database."""
        named = getattr(getattr(item, "_request", None), "_fixture_defs", {}).values()
        every = (it for one in named if one in self._builds for it in (*self._builds[one].asked_for, one))
        return [it for it in dict.fromkeys(every) if it in self._builds]


def _is_built_in(definition: Any) -> bool:
    return bool(definition.func.__module__.startswith("_pytest."))


def build_early(item: Any, names: list[str]) -> bool:
    """Does the first part of `item`'s set-up. Returns whether the process can still be forked."""
    before = inheritance.shared_with_forks()
    item.session._setupstate.setup(item.session)
    # pytest keeps a fixture's error, and fails each test that asks for it.
    with contextlib.suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
        for name in (name.rpartition(".")[2] for name in names):
            built_early[name] = item._request.getfixturevalue(name)
    item._initrequest()
    return inheritance.shared_with_forks() == before
