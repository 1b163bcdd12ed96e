"""Runs one request's tests, with whatever it asks to be provoked or watched."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
from typing import TYPE_CHECKING, Any, ContextManager, Generator, Iterator

import pytest

from . import entropy, neutralise, provoke, setup
from .items import Items
from .ordering import Ordering
from .provoke.addresses import shuffle_heap

if TYPE_CHECKING:
    from typing import Protocol

    class Instrument(Protocol):
        def around(self, item: pytest.Item) -> ContextManager[None]: ...


class Trial:
    def accept(self, request: dict[str, Any]) -> None:
        """Does in the server, once, what would otherwise be done again in every fork."""
        self.request = request
        self._settings = _merged(request["settings"])
        self._each: dict[str, list[dict[str, Any]]] = {}
        for (name, _), setting in zip(request["tests"], request["each"]):
            self._each.setdefault(name, []).append(setting)
        provoke.prepare(_merged(request["settings"] + request["each"]))
        self._seed = 0
        self._names: dict[str, str] = {}
        self._exclusive = set(request["exclusive"])
        self._instruments: list[Instrument] = []
        self._current = ""
        probe = request["probe"]
        self._explain = probe["explain"] if isinstance(probe, dict) else None
        #: The wide fixtures that drew random values, each with whether it drew data. Only their first test sees that.
        self.drawing_fixtures: dict[str, bool] = {}
        if self._explain:
            from .state import explain

            explain.collected_state(self._explain["depth"])

    def run(self, session: pytest.Session, ordering: Ordering, tests: list[tuple[str, pytest.Item]]) -> None:
        relay: Any = session.config.pluginmanager.get_plugin("flakelab-relay")
        order = ordering.enforce([item for _, item in tests])
        self.begin(session, tests, order)
        relay.aliases = self._names
        relay.keeps_transcripts = self.request["keeps_output"]
        session.items = order
        last_place = {item: place for place, item in enumerate(order)}
        # Running a doctest empties its names.
        names = {item: dict(doctest.globs) for item in order if (doctest := getattr(item, "dtest", None))}
        try:
            for place, (item, following) in enumerate(zip(order, [*order[1:], None])):
                # Running an item again needs its function-scoped fixtures torn down first.
                session.config.hook.pytest_runtest_protocol(
                    item=item, nextitem=item.parent if following is item else following
                )
                if place < last_place[item]:
                    _renew(item, names.get(item))
                if self.request["probe"] == "reseed":
                    self._settings["random_seed"] += 1
                    if not entropy.has_drawn() and place > 0:
                        break
                if self.request["ends_at_failure"] and item is order[-1] and relay.last_failed:
                    break
        finally:
            # Also after an interrupt, so that fixtures can drop their databases and stop their servers.
            with contextlib.suppress(BaseException):
                session._setupstate.teardown_exact(None)

    def begin(self, session: pytest.Session, tests: list[tuple[str, pytest.Item]], order: list[pytest.Item]) -> None:
        request = self.request
        self._names = {item.nodeid: name for name, item in tests}
        entropy.begin_trial(is_watched=request["probe"] in ("watch", "reseed"))
        shuffle_heap()
        if request["keeps_output"]:
            session.config.option.tbstyle = "short"
        else:
            neutralise.tracebacks()
        if request["probe"] == "watch":
            from .observations import Observations

            self._add(session, Observations(session, self.drawing_fixtures))
        if self._explain and order:
            from .state.explain import Explain

            self._add(session, Explain(session, **self._explain))
        if request["overlap"]:
            from .overlap import Overlap

            self._add(session, Overlap(request["overlap"], self._names))

    def _add(self, session: pytest.Session, instrument: Instrument) -> None:
        self._instruments.append(instrument)
        session.config.pluginmanager.register(instrument)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._current = self._names.get(item.nodeid, item.nodeid)
        with contextlib.ExitStack() as stack:
            if self._current in self._exclusive:
                stack.enter_context(
                    _turn_among_trials(has_workers=bool(self.request["elsewhere"]) or setup.MODE == "workers")
                )
            for instrument in self._instruments:
                stack.enter_context(instrument.around(item))
            own = self._each.get(self._current)
            settings = {**self._settings, **(own.pop(0) if own else {})}
            is_described = self.request["probe"] == "describe"
            target = provoke.Target(item, self._current, bool(self._each), is_described, [])
            self._seed = settings.get("random_seed", 0)
            entropy.start(self._seed, self._current)
            with provoke.applied(settings, target):
                yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        entropy.start(self._seed, fixturedef.argname)
        yield
        if drew := entropy.has_drawn():
            self.drawing_fixtures[fixturedef.argname] = drew == entropy.DATA
        entropy.start(self._seed, self._current)


class WorkerTrial(Trial):
    """In a pytest-xdist worker, the controller hands out the tests."""

    def __init__(self, request: dict[str, Any]) -> None:
        self.accept(request)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        yield
        tests = Items(items).find(itertools.chain(self.request["tests"], *self.request["elsewhere"]))
        items[:] = [item for _, item in tests]
        self.begin(session, tests, items)


def _merged(settings: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: value for setting in settings for name, value in setting.items()}


@contextlib.contextmanager
def _turn_among_trials(has_workers: bool) -> Iterator[None]:
    """A test that binds a fixed port or writes to a fixed path would clash with itself in another trial.

    The workers of one trial are meant to meet, so they share a turn.
    """
    lock = setup.real.open(f"{setup.SCRATCH}/turns", os.O_RDWR | os.O_CREAT)
    try:
        # Unlike flock, this lock is not inherited by a process that the test forks and leaves running.
        fcntl.lockf(lock, fcntl.LOCK_SH if has_workers else fcntl.LOCK_EX)
        yield
    finally:
        setup.real.close(lock)


def _renew(item: Any, doctest_names: dict[str, Any] | None) -> None:
    """Gives a method a new instance, as a second test would get. Hypothesis insists on the same one."""
    if getattr(item, "cls", None) is not None and not hasattr(getattr(item, "function", None), "hypothesis"):
        vars(item).pop("_instance", None)
        vars(item)["_obj"] = None
    if doctest_names is not None:
        item.dtest.globs = dict(doctest_names)
    item._report_sections.clear()
