"""After the culprits, lists what they changed and puts back what flakelab asks for."""

from __future__ import annotations

import contextlib
import functools
import pathlib
import re
import sys
import types
from typing import Any, Callable, ContextManager, Generator, Iterable, Iterator

import pytest

from .. import channel, setup
from .change import UNSET, Change
from .locate import Locator
from .snapshot import Snapshot

MOST_CHANGES = 2000


@functools.lru_cache(maxsize=None)
def collected_state(depth: str) -> Snapshot:
    return Snapshot(depth)


class Explain:
    def __init__(self, session: pytest.Session, imports: list[str], after: int, depth: str, action: Any) -> None:
        self._state = collected_state(depth)
        self._state.restart()
        self._state.follow_imports()
        self._tests_left = after + 1
        self._names: list[str]
        self._action, self._names = next(iter(action.items())) if isinstance(action, dict) else (action, [])
        self._culprits_code: set[types.CodeType] = set()
        self._locator = Locator(self._state, self._names, {str(item.path) for item in session.items})
        for path in imports:
            with self._following_culprits():
                pytest.Module.from_parent(session, path=pathlib.Path(setup.START_DIRECTORY, path)).obj  # noqa: B018

    def _following_culprits(self) -> ContextManager[None]:
        tracers = {"list": lambda frame, *_: self._culprits_code.add(frame.f_code), "locate": self._locator.on_call}
        return _tracing(tracers.get(self._action) or sys.gettrace())

    @contextlib.contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        self._tests_left -= 1
        if self._tests_left != 0:
            with self._following_culprits():
                yield
            return
        changes = self._state.advance()
        named = [change for change in changes if change.name in self._names]
        channel.send("variables", setup.changed_variables())
        if self._action == "list":
            with self._listing(changes[:MOST_CHANGES], item):
                yield
            return
        if self._action == "locate":
            located = [{**change.describe(), **self._locator.lines.get(change.name, {})} for change in named]
            channel.send("changes", {"all": located, "likely": 0})
        for change in named:
            with contextlib.suppress(Exception):
                change.restore()
        yield

    @contextlib.contextmanager
    def _listing(self, changes: list[Change], victim: pytest.Item) -> Iterator[None]:
        described = {id(change): change.describe() for change in changes}
        # The victim may not come back, so a first answer goes out now.
        channel.send("changes", {"all": list(described.values()), "likely": 0})
        code: set[types.CodeType] = set()
        with _tracing(lambda frame, *_: code.add(frame.f_code)):
            yield
        score = _scorer(victim, _words(self._culprits_code), _words(code))
        changes.sort(key=lambda change: (-score(change), "._" in change.name))
        likely = sum(score(change) >= 2 for change in changes)
        channel.send("changes", {"all": [described[id(change)] for change in changes], "likely": likely})

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        self._state.follow_fixture(fixturedef, (yield))


@contextlib.contextmanager
def _tracing(tracer: Any) -> Iterator[None]:
    before = sys.gettrace()
    sys.settrace(tracer)
    yield
    sys.settrace(before)


def _words(code: Iterable[types.CodeType]) -> set[str]:
    """The names and texts in the project's own code."""
    own = (it for it in code if setup.is_project_file(it.co_filename))
    return {word for it in own for word in (*it.co_names, *it.co_consts) if type(word) is str}


def _scorer(victim: pytest.Item, written: set[str], read: set[str]) -> Callable[[Change], int]:
    """By how much of its name is in the code that the culprits ran, in the code that the victim ran, and in its own."""
    function = getattr(getattr(victim, "function", None), "__code__", None)
    own = {*getattr(victim, "fixturenames", ()), *_words([function] if function else [])}

    def score(change: Change) -> int:
        if change.name.startswith("sys.modules") and change.before is UNSET:
            return -1
        parts = re.findall(r"\w+", change.name)
        named = sum(part in own for part in parts) + sum(2 * (change.target in words) for words in (own, written, read))
        return named + 2 * (change.kind not in ("value", "cache"))

    return score
