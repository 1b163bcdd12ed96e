"""Times the fixtures that tests share, and builds the costly ones before a fork where that changes nothing."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, NamedTuple

import pytest

from . import inheritance
from .setup import real

#: A quicker fixture is not worth a process of its own.
COSTLY_SECONDS = 0.3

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


class Builds:
    """What a watched run learns about its wide fixtures."""

    def __init__(self) -> None:
        self._builds: dict[object, Build] = {}
        #: Spares most suites a look at every test's fixtures.
        self._has_costly = False
        #: A fixture that is built while another is has its time counted in that one's.
        self._unfinished = 0
        #: Counts whatever a fork would share with its siblings, such as a write outside the project.
        self.escapes = 0
        #: The costly builds since this was last reset.
        self.seconds = self.idle = 0.0

    @contextlib.contextmanager
    def timing(self, definition: Any) -> Iterator[None]:
        stopwatch, before = Stopwatch(), self.escapes
        self._unfinished += 1
        yield
        self._unfinished -= 1
        build = Build(*stopwatch.read(), is_contained=before == self.escapes)
        self._builds[definition] = build
        if build.seconds >= COSTLY_SECONDS:
            self._has_costly = True
            if not self._unfinished:
                self.seconds, self.idle = self.seconds + build.seconds, self.idle + build.idle

    def needs_of(self, item: pytest.Item, drawing: set[str]) -> dict[str, Any]:
        """What the costly fixtures of a running test take, and which fixtures can be built early for it."""
        used = [it for it in _definitions(item) if it in self._builds] if self._has_costly else []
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
            needs["early"] = [_name(it) for it in first if not it.func.__module__.startswith("_pytest.")]
        return needs


def _definitions(item: pytest.Item) -> list[Any]:
    by_name = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return [by_name[name][-1] for name in getattr(item, "fixturenames", ()) if by_name.get(name)]


def _name(definition: Any) -> str:
    return f"{definition.func.__module__}.{definition.argname}"


def build_early(item: Any, names: list[str]) -> bool:
    """Does the first part of `item`'s set-up. Returns whether the process can still be forked."""
    before = inheritance.shared_with_forks()
    item.session._setupstate.setup(item.session)
    # pytest keeps a fixture's error, and fails each test that asks for it.
    with contextlib.suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
        for definition in _definitions(item):
            if _name(definition) in names:
                built_early[definition.argname] = item._request.getfixturevalue(definition.argname)
    item._initrequest()
    return inheritance.shared_with_forks() == before
