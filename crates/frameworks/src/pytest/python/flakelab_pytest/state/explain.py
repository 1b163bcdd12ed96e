"""After the culprits, lists what they changed and puts back what flakelab asks for."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import types
from typing import Any, Generator, Iterable, Iterator

import pytest

from .. import channel, setup
from .change import Change
from .snapshot import Snapshot

MOST_CHANGES = 2000


@functools.lru_cache(maxsize=None)
def collected_state(depth: str) -> Snapshot:
    return Snapshot(depth)


class Explain:
    def __init__(self, depth: str, restore: list[str], after: int) -> None:
        self._state = collected_state(depth)
        self._state.restart()
        self._state.follow_imports()
        self._restore = set(restore)
        self._tests_left = after + 1
        self._culprits_code: set[types.CodeType] = set()

    @contextlib.contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        self._tests_left -= 1
        if self._restore:
            for change in self._state.advance() if self._tests_left == 0 else ():
                if change.name in self._restore:
                    with contextlib.suppress(Exception):
                        change.restore()
            yield
        elif self._tests_left > 0:
            with _noting_code(self._culprits_code):
                yield
        else:
            changes = self._state.advance()
            code: set[types.CodeType] = set()
            described = {id(change): change.describe() for change in changes[:MOST_CHANGES]}
            channel.send("variables", setup.changed_variables())
            # It may not come back, so a first answer goes out now.
            channel.send("changes", list(described.values()))
            with _noting_code(code):
                yield
            ranked = _likeliest_first(changes[:MOST_CHANGES], item, _words(self._culprits_code), _words(code))
            channel.send("changes", [described[id(change)] for change in ranked])

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        self._state.follow_fixture(fixturedef, (yield))


@contextlib.contextmanager
def _noting_code(code: set[types.CodeType]) -> Iterator[None]:
    tracer = sys.gettrace()
    sys.settrace(lambda frame, *_: code.add(frame.f_code))
    yield
    sys.settrace(tracer)


def _words(code: Iterable[types.CodeType]) -> set[str]:
    """The names and texts in the project's own code."""
    own = (it for it in code if setup.is_project_file(it.co_filename))
    return {word for it in own for word in (*it.co_names, *it.co_consts) if type(word) is str}


def _likeliest_first(changes: list[Change], victim: pytest.Item, written: set[str], read: set[str]) -> list[Change]:
    """By how much of its name is in the code that the culprits ran, in the code that the victim ran, and in its own."""
    function = getattr(getattr(victim, "function", None), "__code__", None)
    own = {*getattr(victim, "fixturenames", ()), *_words([function] if function else [])}

    def remoteness(change: Change) -> tuple[bool, int, bool]:
        parts = re.findall(r"\w+", change.name)
        named = sum(part in own for part in parts) + sum(2 * (parts[-1] in words) for words in (own, written, read))
        return change.name.startswith("sys.modules"), -named, "._" in change.name

    return sorted(changes, key=remoteness)
