"""After the culprits, lists what they changed and puts back what flakelab asks for."""

from __future__ import annotations

import contextlib
import functools
import re
import types
from typing import Any, Generator, Iterator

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

    @contextlib.contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        self._tests_left -= 1
        if self._tests_left == 0:
            changes = self._state.advance()
            if not self._restore:
                words = _words_used_by(item)
                changes.sort(key=lambda change: _remoteness(change, words))
                channel.send("variables", setup.changed_variables())
                channel.send("changes", [change.describe() for change in changes[:MOST_CHANGES]])
            for change in changes:
                if change.name in self._restore:
                    with contextlib.suppress(Exception):
                        change.restore()
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        self._state.follow_fixture(fixturedef, (yield))


def _words_used_by(item: pytest.Item) -> set[str]:
    words = set(getattr(item, "fixturenames", ()))
    code = getattr(getattr(item, "function", None), "__code__", None)
    if isinstance(code, types.CodeType):
        words.update(code.co_names, (constant for constant in code.co_consts if type(constant) is str))
    return words


def _remoteness(change: Change, words: set[str]) -> tuple[bool, int, bool]:
    parts = re.findall(r"\w+", change.name)
    named = sum(part in words for part in parts) + 2 * (parts[-1] in words)
    return change.name.startswith("sys.modules"), -named, "._" in change.name
