"""One piece of state that differs from before, and how to show it without running any of the project's code."""

from __future__ import annotations

import collections
import enum
import functools
import itertools
import re
import types
from typing import Any, Callable, NamedTuple

UNSET: Any = type("Unset", (), {})()
_SCALARS = (int, float, bool, complex, type(None), range)
_SAFE_MODULES = {"datetime", "decimal", "fractions", "pathlib", "pathlib._local", "uuid", "re"}
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", collections.deque: "[]"}
_MOST_ITEMS = 5


class Text(str):
    """A description that is shown as it is."""


class Change(NamedTuple):
    name: str
    before: Any
    after: Any
    restore: Callable[[], object]
    #: The last part of its name, as source code would spell it.
    target: str
    kind: str = "value"

    def describe(self) -> dict[str, str]:
        return {
            "name": self.name,
            "kind": self.kind,
            "target": self.target,
            "before": show(self.before),
            "after": show(self.after),
        }


class Gauge(NamedTuple):
    """State that is reached through functions."""

    read: Callable[[], Any]
    write: Callable[[Any], object]
    show: Callable[[Any], object] = lambda value: value
    kind: str = "value"


def merge_copies(changes: list[Change]) -> list[Change]:
    """A proxy and the object inside it may both keep a value. That is one change, and both have to be put back."""
    merged: dict[str, Change] = {}
    for change in changes:
        outer = merged.get(re.sub(r"\._\w+(\.\w+)$", r"\1", change.name))
        if outer is not None and is_same(outer.after, change.after):
            restore = functools.partial(_restore_all, outer, change)
            merged[outer.name] = outer._replace(before=change.before, restore=restore)
        else:
            merged[change.name] = change
    return list(merged.values())


def _restore_all(*changes: Change) -> None:
    for change in changes:
        change.restore()


def is_same(one: object, other: object) -> bool:
    return one is other or (type(one) is type(other) and type(one) in (str, bytes, Text, *_SCALARS) and one == other)


def is_alike(one: Any, other: Any) -> bool:
    """The same, or lists of the same things."""
    are_lists = type(one) is list and type(other) is list
    return len(one) == len(other) and all(map(is_same, one, other)) if are_lists else is_same(one, other)


def type_name(kind: type) -> str:
    return str(type.__dict__["__name__"].__get__(kind))


def type_module(kind: type) -> str:
    name = type.__dict__["__dict__"].__get__(kind).get("__module__")
    return name if type(name) is str else ""


def show(value: Any, depth: int = 2) -> str:
    kind = type(value)
    if value is UNSET:
        return "<unset>"
    if kind is Text:
        return str(value)
    if kind in (str, bytes):
        return repr(value[:1000])
    if kind is int and value.bit_length() > 1000:
        return "<large int>"
    if (
        kind in _SCALARS
        or type_module(kind) in _SAFE_MODULES
        or (type_module(kind) == "" and type_name(kind) == "Decimal")
    ):
        return repr(value)
    if issubclass(kind, dict):
        items = (f"{show(key, 0)}: {show(item, depth - 1)}" for key, item in dict.items(value))
        return _listing("{}", items, dict.__len__(value), depth)
    if kind in _BRACKETS:
        return _listing(_BRACKETS[kind], (show(item, depth - 1) for item in value), len(value), depth)
    if issubclass(kind, type):
        return f"<class {type_name(value)}>"
    if kind in (types.FunctionType, types.BuiltinFunctionType, types.ModuleType):
        return f"<{type_name(kind)} {getattr(value, '__name__', '')}>"
    if issubclass(kind, enum.Enum):
        return f"{type_name(kind)}.{object.__getattribute__(value, '_name_')}"
    return f"<{type_name(kind)} object>"


def _listing(brackets: str, items: Any, count: int, depth: int) -> str:
    shown = list(itertools.islice(items, _MOST_ITEMS if depth > 0 else 0))
    more = [f"... {count - len(shown)} more"] if count > len(shown) else []
    return brackets[0] + ", ".join(shown + more) + brackets[1]
