"""Finds this process's item for a test that flakelab names."""

from __future__ import annotations

import dis
import functools
import inspect
import types
from typing import Any, Iterable, Sequence

import pytest

from . import channel, setup


class Items:
    def __init__(self, items: Iterable[pytest.Item]) -> None:
        self._by_name: dict[str, pytest.Item] = {}
        self._cases: dict[str, list[pytest.Item]] = {}
        for item in items:
            name = first = _plain_id(item)
            repeats = 1
            while name in self._by_name:
                repeats += 1
                name = f"{first} #{repeats}"
            self._by_name[name] = item
            self._cases.setdefault(_function(first), []).append(item)

    def describe(self) -> list[dict[str, Any]]:
        tests = [_describe(name, item) for name, item in self._by_name.items()]
        # No report, and no command in one, could name such a file.
        unnameable = {
            unit for unit in {test["span"]["file"] for test in tests} if any("\udc80" <= c <= "\udcff" for c in unit)
        }
        for unit in sorted(unnameable):
            channel.send("uncollected", {"unit": unit, "error": "its path is not valid UTF-8; rename it"})
        return [test for test in tests if test["span"]["file"] not in unnameable]

    def find(self, tests: Iterable[Sequence[Any]]) -> list[tuple[str, pytest.Item]]:
        """Each test is a name and its place among its function's cases, for ids that differ in every process."""
        found = []
        for name, case in tests:
            item = self._by_name.get(name)
            if item is None and case < len(self._cases.get(_function(name), ())):
                item = self._cases[_function(name)][case]
            if item is not None:
                found.append((name, item))
        return found


def _plain_id(item: pytest.Item) -> str:
    name = item.nodeid.encode("utf-8", "replace").decode()
    # With --dist loadgroup, a worker adds the group to the id.
    return (
        name.rpartition("@")[0]
        if getattr(item.config.option, "loadgroup", False) and name.rfind("@") > name.rfind("]")
        else name
    )


def _function(name: str) -> str:
    file, separator, rest = name.partition("::")
    return file + separator + rest.partition("[")[0]


def _describe(name: str, item: pytest.Item) -> dict[str, Any]:
    unit = setup.relative(str(item.path))
    file, line, _ = item.location
    # An inherited test is defined in another file than the one that runs it.
    is_own = line is not None and unit.endswith(file.rpartition("/")[2])
    group = item.get_closest_marker("xdist_group")
    return {
        "name": name,
        "span": {"file": unit, "lines": _lines(item, line + 1) if line is not None and is_own else None},
        "group": str(group.args[0] if group.args else group.kwargs.get("name", "default")) if group else None,
    }


def _lines(item: pytest.Item, first: int) -> dict[str, int]:
    function = getattr(item, "function", None)
    code = getattr(inspect.unwrap(function), "__code__", None) if inspect.isroutine(function) else None
    is_its_own = isinstance(code, types.CodeType) and code.co_firstlineno == first
    return {"start": first, "end": _last_line(code) if is_its_own else first}


@functools.lru_cache(maxsize=1)
def _last_line(code: types.CodeType) -> int:
    return max(code.co_firstlineno, *(line or 0 for _, line in dis.findlinestarts(code)))
