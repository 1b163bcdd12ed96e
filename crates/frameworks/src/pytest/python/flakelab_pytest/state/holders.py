"""The kinds of object that hold state. Each remembers what it held, and reads it without running any user code."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import itertools
import random
import threading
import types
from typing import Any, Collection, Iterable, Iterator

from .. import entropy
from .change import UNSET, Change, Text, is_alike, is_same, show, type_module

#: Bookkeeping by Python and pytest, which no test relies on.
_NOISE = {"__builtins__", "__warningregistry__", "__annotations__", "__slotnames__", "__spec__", "__loader__"}
_NOISE |= {"_abc_impl", "pytestmark", "last_type", "last_value", "last_traceback", "last_exc", "path_importer_cache"}
_NOISE |= {"tearDown_exceptions"}
_CACHE = type(functools.lru_cache(maxsize=1)(len))
_CLASS_DICT, _MRO = type.__dict__["__dict__"].__get__, type.__dict__["__mro__"].__get__
#: Of one container's items, how many are searched for further containers.
_MOST_CHILDREN = 300


class Holder:
    #: A live collection of what is held, if comparing that by identity shows every change.
    view: Collection[Any] | None = None

    def __init__(self, name: str, owner: Any) -> None:
        self.name = name
        self.owner = owner
        self.held = self.read()

    @property
    def target(self) -> str:
        return self.name.rpartition(".")[2].partition("[")[0].rpartition(" ")[2]

    def read(self) -> Any:
        raise NotImplementedError

    def changes(self) -> Iterable[Change]:
        raise NotImplementedError

    def children(self) -> Iterable[tuple[str, Any]]:
        return ()


class Entries(Holder):
    """A dict."""

    def __init__(self, name: str, owner: Any) -> None:
        super().__init__(name, owner)
        self.view = self.values()

    def values(self) -> Collection[Any] | None:
        return dict.values(self.owner)

    def read(self) -> dict[Any, Any]:
        return dict(dict.items(self.owner)) if type(self.owner) is not dict else self.owner.copy()

    def label(self, key: Any) -> str:
        return f"{self.name}[{show(key, 1)[:60]}]"

    def put(self, key: Any, value: Any) -> None:
        kind: Any = collections.OrderedDict if issubclass(type(self.owner), collections.OrderedDict) else dict
        if value is UNSET:
            kind.__delitem__(self.owner, key)
        else:
            kind.__setitem__(self.owner, key, value)

    def changes(self) -> Iterator[Change]:
        now = self.read()
        for key in {**self.held, **now}:
            before, after = self.held.get(key, UNSET), now.get(key, UNSET)
            is_submodule = before is UNSET and type(after) is types.ModuleType
            if not is_same(before, after) and not is_submodule and not (type(key) is str and key in _NOISE):
                target = key if type(key) is str else self.target
                yield Change(self.label(key), before, after, functools.partial(self.put, key, before), target)

    def children(self) -> Iterable[tuple[str, Any]]:
        items = [
            item for item in self.held.items() if can_hold(item[1]) and not (type(item[0]) is str and item[0] in _NOISE)
        ]
        return [(self.label(key), value) for key, value in items[: _MOST_CHILDREN * 5]]


class Attributes(Entries):
    """The `__dict__` of a module, a function or an instance."""

    def label(self, key: Any) -> str:
        return f"{self.name}.{key if type(key) is str else show(key)}"


class ClassAttributes(Attributes):
    def values(self) -> Collection[Any]:
        return _CLASS_DICT(self.owner).values()  # type: ignore[no-any-return]

    def read(self) -> dict[Any, Any]:
        return dict(_CLASS_DICT(self.owner))

    def put(self, key: Any, value: Any) -> None:
        if value is UNSET:
            type.__delattr__(self.owner, key)
        else:
            type.__setattr__(self.owner, key, value)


class Slots(Attributes):
    """Slots, and the variables that a function closes over."""

    def __init__(self, name: str, slots: dict[str, tuple[Any, Any]]) -> None:
        super().__init__(name, slots)

    def values(self) -> None:
        return None

    def read(self) -> dict[Any, Any]:
        values = {}
        for key, (descriptor, target) in self.owner.items():
            with contextlib.suppress(AttributeError, ValueError):
                values[key] = descriptor.__get__(target)
        return values

    def put(self, key: Any, value: Any) -> None:
        descriptor, target = self.owner[key]
        if value is UNSET:
            descriptor.__delete__(target)
        else:
            descriptor.__set__(target, value)


class Items(Holder):
    """A list, a set or a deque."""

    def __init__(self, name: str, owner: Any) -> None:
        super().__init__(name, owner)
        self.view = owner

    def read(self) -> list[Any]:
        return list(self.owner)

    def changes(self) -> Iterator[Change]:
        now = self.read()
        if not is_alike(now, self.held):
            yield Change(self.name, self.held, now, functools.partial(self._refill, self.held), self.target)

    def _refill(self, items: list[Any]) -> None:
        self.owner.clear()
        (self.owner.update if type(self.owner) is set else self.owner.extend)(items)

    def children(self) -> Iterable[tuple[str, Any]]:
        return [
            (f"{self.name}[{place}]", item) for place, item in enumerate(self.held[:_MOST_CHILDREN]) if can_hold(item)
        ]


class Cache(Holder):
    """A `functools.lru_cache`."""

    def read(self) -> list[Any]:
        # A cache has no public way to list what it holds, but it shows the garbage collector.
        bookkeeping = {id(vars(self.owner)), id(self.owner.__wrapped__)}
        held = [part for part in gc.get_referents(self.owner) if id(part) not in bookkeeping]
        results = [result for part in held if type(part) is dict for result in part.values()]
        if self.owner.cache_info().maxsize is not None:
            results = [part for part in held if type(part) not in (dict, object) and not issubclass(type(part), type)][
                1::2
            ]
        return results

    def changes(self) -> Iterator[Change]:
        now = self.read()
        if not is_alike(now, self.held):
            before, after = (Text(f"holds {show(results)}" if results else "empty") for results in (self.held, now))
            yield Change(f"{self.name} (cache)", before, after, self.owner.cache_clear, self.target, "cache")


class Position(Holder):
    """A generator of random values that the suite has seeded, a counter or a generator function's."""

    def read(self) -> Any:
        if type(self.owner) is types.GeneratorType:
            frame = self.owner.gi_frame
            return frame and (frame.f_lasti, show(dict(frame.f_locals), 1))
        return repr(self.owner) if type(self.owner) is itertools.count else random.Random.getstate(self.owner)

    def changes(self) -> Iterator[Change]:
        is_random = issubclass(type(self.owner), random.Random)
        if (now := self.read()) != self.held and (not is_random or entropy.is_seeded_by_suite(self.owner)):
            # Only the first kind can be wound back.
            restore = functools.partial(random.Random.setstate, self.owner, self.held)
            shown = [
                f"at position {it[1][-1]}" if is_random else it if type(it) is str else it[1] if it else "exhausted"
                for it in (self.held, now)
            ]
            yield Change(self.name, Text(shown[0]), Text(shown[1]), restore, self.target, "generator")


class ThreadLocal(Attributes):
    def changes(self) -> Iterator[Change]:
        return (change._replace(kind="context") for change in super().changes())


_INERT = {str, int, float, bool, bytes, complex, type(None), types.BuiltinFunctionType, types.ModuleType, property}
_INERT |= {types.MethodDescriptorType, types.WrapperDescriptorType, types.GetSetDescriptorType}
_INERT |= {types.MemberDescriptorType, frozenset}
_INERT_IDS = set(map(id, _INERT))
#: Objects of these packages change with every test, or are watched another way.
_FOREIGN = {"_pytest", "pluggy", "flakelab_pytest", "logging", "os", "typing", "__future__", "importlib", "xdist"}
_FOREIGN |= {"pathlib"}  # A path never changes, but caches its parts.


def can_hold(value: object) -> bool:
    return id(type(value)) not in _INERT_IDS


def parts(name: str, value: Any) -> tuple[list[Holder], list[tuple[str, Any]]]:
    """The holders that make up `value`, and the values in it that cannot be replaced but can hold state."""
    kind = type(value)
    if kind is types.FunctionType:
        cells = {key: (_CELL, cell) for key, cell in zip(value.__code__.co_freevars, value.__closure__ or ())}
        cells.pop("__class__", None)
        defaults = [
            (f"{name}.__defaults__[{place}]", default) for place, default in enumerate(value.__defaults__ or ())
        ]
        holders: list[Holder] = [Attributes(name, vars(value))] if vars(value) else []
        return [*holders, *([Slots(f"{name}.<locals>", cells)] if cells else [])], defaults
    if kind is dict:
        return [Entries(name, value)], []
    if kind is list or kind is set or kind is collections.deque:
        return [Items(name, value)], []
    if kind is tuple:
        return [], [(f"{name}[{place}]", item) for place, item in enumerate(value[:_MOST_CHILDREN]) if can_hold(item)]
    if kind is staticmethod or kind is classmethod:
        return [], [(name, value.__func__)]
    if kind is _CACHE:
        return [Cache(name, value)], []
    if kind in (types.GeneratorType, itertools.count, random.Random):
        return [Position(name, value)], []
    if issubclass(kind, threading.local):
        return [ThreadLocal(name, threading.local.__getattribute__(value, "__dict__"))], []
    if issubclass(kind, type):
        return [ClassAttributes(name, value)], []
    return _instance_parts(name, value), []


_CELL = types.CellType.__dict__["cell_contents"]


def _instance_parts(name: str, value: Any) -> list[Holder]:
    kind = type(value)
    if type_module(kind).partition(".")[0] in _FOREIGN:
        return []
    holders: list[Holder] = [Entries(name, value)] if issubclass(kind, dict) else []
    classes = [_CLASS_DICT(base) for base in _MRO(kind)]
    descriptor = next((attributes["__dict__"] for attributes in classes if "__dict__" in attributes), None)
    if type(descriptor) in (types.GetSetDescriptorType, types.MemberDescriptorType):
        attributes = descriptor.__get__(value)  # type: ignore[union-attr]
        if type(attributes) is dict:
            holders.append(Attributes(name, attributes))
    slotted = (attributes for attributes in classes if "__slots__" in attributes)
    slots = {
        key: (slot, value) for it in slotted for key, slot in it.items() if type(slot) is types.MemberDescriptorType
    }
    return [*holders, *([Slots(name, slots)] if slots else [])]
