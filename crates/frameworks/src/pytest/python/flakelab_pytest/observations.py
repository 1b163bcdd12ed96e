"""Watches what each test does, so that flakelab can aim extra trials at the few that need them."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from typing import Any, Generator, Iterator, Sequence

import pytest

from . import channel, entropy, preload, resources, variables
from .fixtures import Builds, Stopwatch
from .provoke import addresses, clock, workers
from .services import Services
from .sets import files_with_sets
from .setup import real
from .state.change import is_alike
from .state.snapshot import Snapshot

#: Of the ports and paths that one test uses.
MOST_RESOURCES = 40
#: The resources that a private copy does not shield.
OUTSIDE = ("port ", "file /")
SHORTEST_WAIT = 0.003


class Observations:
    def __init__(self, session: pytest.Session, drawing_fixtures: dict[str, bool]) -> None:
        self._files_with_sets = files_with_sets(session)
        self._drawing_fixtures = drawing_fixtures
        self._seen: dict[str, Any] = {}
        #: By resource: whether it existed before this test first changed it, or None if it was only read.
        self._used: dict[str, bool | None] = {}
        self._services = Services()
        self._builds = Builds()
        self._originals: dict[str, object] = {}
        self._unchecked_tests = 0
        self._began = real.clock()
        self._time_checking = 0.0
        events: dict[str, Any] = {"os.listdir": self._list_directory, "os.scandir": self._list_directory}
        events["os.system"] = events["os.fork"] = lambda *_: self._start_program("")
        events["socket.bind"] = self._services.bind
        events["socket.connect"] = self._services.connect
        events["subprocess.Popen"] = self._start_program
        resources.listen(self._use, events)
        workers.install()
        addresses.install()
        # Only now, or listening would count as the first test's leak.
        self._state = Snapshot("project")
        self._state.follow_imports()

    def _on_worker(self, child: int | None) -> None:
        self._seen["workers"] = self._seen.get("workers", 0) + 1
        self._seen["uses_threads"] = self._seen.get("uses_threads") or child is None
        self._builds.escapes += 1

    def _list_directory(self, *_: object) -> None:
        self._seen["lists_directories"] = True

    def _use(self, resource: str, use: resources.Use) -> None:
        is_held = use != "looks"
        # Lines in a log are nothing that a test depends on.
        self._builds.escapes += use == "changes" and resource.startswith(OUTSIDE)
        if self._used.get(resource) is None and len(self._used) < MOST_RESOURCES * (2 if is_held else 1):
            self._used[resource] = _exists(resource) if is_held else None

    def _start_program(self, program: Any, *_: object) -> None:
        self._seen["writes_files"] = True
        self._builds.escapes += 1
        self._services.start_program(program)

    @contextlib.contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        self._seen, self._used = {}, {}
        self._builds.seconds = self._builds.idle = 0.0
        services, stopwatch = self._services.reading(), Stopwatch()
        threads, points = threading.enumerate(), self._seen.setdefault("points", [])
        variables.take()
        with workers.listening(self._on_worker), addresses.watched(self._seen), clock.watched(points):
            yield
        idle = stopwatch.read()[1] - self._builds.idle
        seen, used = self._seen, self._used
        self._seen, self._used = {}, {}
        fixtures = getattr(item, "fixturenames", ())
        holds = [resource for resource, existed in used.items() if existed is not None]
        files = [(name, used[name], not used[name]) for name in holds if _exists(name) != used[name]]
        drew, in_fixtures = (
            entropy.has_drawn(),
            [self._drawing_fixtures[it] for it in fixtures if it in self._drawing_fixtures],
        )
        seen.update(
            draws=bool(drew or in_fixtures),
            draws_data=drew == entropy.DATA or any(in_fixtures),
            uses_sets=str(item.path) in self._files_with_sets,
            reads_variables=variables.take(),
            leaves_thread=any(_will_wake(thread) for thread in threading.enumerate() if thread not in threads),
            uses_service=self._services.was_used_since(services) or not self._services.fixtures.isdisjoint(fixtures),
            writes_files=seen.get("writes_files") or any(resource.startswith("file ") for resource in holds),
            reaches_outside=any(resource.startswith(OUTSIDE) for resource in holds),
            holds=holds,
            idle_milliseconds=int(1000 * idle) if idle > SHORTEST_WAIT else 0,
            building_milliseconds=int(1000 * self._builds.seconds),
            reads=[resource for resource, existed in used.items() if existed is None],
        )
        if any(seen.values()):
            channel.send("observations", {name: value for name, value in seen.items() if value})
        self._report(1, files)
        self._check_state(is_last=item is item.session.items[-1])

    def _report(self, tests: int, changes: Sequence[tuple[str, object, object]]) -> None:
        leaks: list[str] = []
        cleans: list[str] = []
        for name, before, after in changes[:MOST_RESOURCES]:
            (cleans if is_alike(self._originals.setdefault(name, before), after) else leaks).append(name)
        if changes:
            channel.send("changed", {"tests": tests, "leaks": leaks, "cleans": cleans})

    def _check_state(self, is_last: bool) -> None:
        """Checks the state after every test, or after every few if that would slow the run by more than a tenth."""
        self._unchecked_tests += 1
        start = real.clock()
        if self._time_checking > 0.3 + (start - self._began) / 10 and not is_last:
            return
        checked, self._unchecked_tests = self._unchecked_tests, 0
        self._report(checked, [(change.name, change.before, change.after) for change in self._state.advance()])
        self._time_checking += real.clock() - start

    @contextlib.contextmanager
    def _counting_clock_reads(self) -> Iterator[None]:
        # pytest itself reads the clock around each phase, so only the test's own code is counted.
        before = preload.clock_reads()
        yield
        if preload.clock_reads() > before:
            self._seen["reads_clock"] = True

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._seen["fixtures"] = self._builds.needs_of(item, self._drawing_fixtures)
        with self._counting_clock_reads():
            yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            with self._counting_clock_reads():
                yield
            return
        with self._builds.timing(fixturedef, request), self._counting_clock_reads():
            connections, services = preload.connections(), self._services.reading()
            outcome = yield
            self._builds.escapes += preload.connections() > connections
        if self._services.was_used_since(services):
            self._services.fixtures.add(fixturedef.argname)
        self._state.follow_fixture(fixturedef, outcome)


def _will_wake(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    return frame is not None and not workers.waits_for_good(frame, patience=5)


def _exists(resource: str) -> bool:
    path = resources.path_of(resource)
    return path is not None and bool(real.access(path, os.F_OK))
