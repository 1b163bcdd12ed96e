"""Objects whose class has no `__hash__` are hashed by address, so a set of them has an order that no seed pins."""

from __future__ import annotations

import contextlib
import functools
import gc
import random
import sys
import weakref
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .. import frames
from ..setup import real

if TYPE_CHECKING:
    from . import Target

_by_address = object.__hash__
#: Stands in for `object.__hash__` in the project's classes.
_hasher: list[Callable[[object], int]] = [_by_address]
_patched: list[type] = []
#: By id, for as long as the object lives.
_hashes: dict[int, tuple[int, object]] = {}
_kept: list[object] = []


def shuffle_heap() -> None:
    """Every fork would otherwise put its objects at the same addresses, and five trials would count as one."""
    blocks = [bytes(16 * size - 14) if size else object() for _ in range(12) for size in range(31)]
    _kept.extend(block for block, coin in zip(blocks, real.urandom(len(blocks))) if coin & 1)


def _patch(names: dict[str, Any]) -> None:
    own = (it for it in list(names.values()) if issubclass(type(it), type) and not issubclass(it, type))
    for kind in own:
        bases = [type.__dict__["__dict__"].__get__(base) for base in type.mro(kind)[:-1]]
        if bases and bases[0].get("__module__") == names.get("__name__") and not any("__hash__" in it for it in bases):
            with contextlib.suppress(TypeError):
                type.__setattr__(kind, "__hash__", _hash_method(kind))
                _patched.append(kind)


def _hash_method(kind: Any) -> Callable[[Any], int]:
    def __hash__(self: Any) -> int:
        # A mix-in must not hide the hash of a later base.
        inherited = super(kind, type(self)).__hash__
        return _hasher[0](self) if inherited is _by_address else inherited(self)

    return __hash__


@functools.lru_cache(maxsize=None)
def install() -> None:
    for names in frames.project_modules():
        _patch(names)


@contextlib.contextmanager
def watched(seen: dict[str, Any]) -> Iterator[None]:
    first: dict[int, int] = {}

    def note(thing: object) -> int:
        if first.setdefault(id(type(thing)), id(thing)) != id(thing):
            seen["hashes_by_address"] = True
            _hasher[0] = _by_address
        return _by_address(thing)

    _hasher[0] = note
    yield
    _hasher[0] = _by_address


def _remember(thing: object, value: int) -> int:
    key = id(thing)
    try:
        _hashes[key] = (value, weakref.ref(thing, lambda _: _hashes.pop(key, None)))
    except TypeError:
        _hashes[key] = (value, thing)
    return value


@functools.lru_cache(maxsize=None)
def _keep_existing_hashes() -> list[Any]:
    """Of the objects that are in sets or dicts already. Returns the others."""
    kinds, waiting = set(), list(_patched)
    while waiting:
        kind = waiting.pop()
        if id(kind) not in kinds:
            kinds.add(id(kind))
            waiting += type.__subclasses__(kind)
    gc.unfreeze()
    everything = gc.get_objects()
    gc.freeze()
    things = [it for it in everything if id(type(it)) in kinds]
    keys = _keys_in(everything) if things else set()
    for thing in things:
        if id(thing) in keys or weakref.getweakrefcount(thing):
            _remember(thing, _by_address(thing))
    return [thing for thing in things if id(thing) not in _hashes]


def _keys_in(everything: list[Any]) -> set[int]:
    """The ids of all that sets and dicts have hashed, and of its parts."""
    hashed = [
        key
        for it in everything
        for kind in (set, frozenset, dict)
        if issubclass(type(it), kind)
        for key in kind.__iter__(it)
    ]
    found: set[int] = set()
    while hashed:
        key = hashed.pop()
        if type(key) is not str and id(key) not in found:
            found.add(id(key))
            # A tuple or a record is hashed by what it holds.
            if vars(object)["__hash__"] is not type(key).__hash__:
                parts = gc.get_referents(key)
                hashed += [it for part in parts for it in (part.values() if type(part) is dict else [part])]
    return found


@contextlib.contextmanager
def address_seed(seed: int, target: Target) -> Iterator[None]:
    install()
    for thing in _keep_existing_hashes():
        # Or one run could try only one seed on them.
        if target.is_scan:
            _hashes.pop(id(thing), None)
    draws = random.Random(f"{seed} {target.name}")

    def seeded(thing: object) -> int:
        if id(thing) in _hashes:
            return _hashes[id(thing)][0]
        if target.wants_details and not target.details:
            text = f"{type(thing).__name__} objects are hashed by address"
            target.details.append(frames.detail("unordered", sys._getframe(), text))
        return _remember(thing, draws.getrandbits(60))

    # It stays in place, since what it has hashed may outlive the test.
    _hasher[0] = seeded
    yield
