"""Pins `random`, NumPy, `uuid` and `os.urandom`, but never a generator that the suite seeded itself.

Each test, each wide fixture and each file's import draws from a stream of its own, so what it draws depends on
the seed and not on what ran before it.
"""

from __future__ import annotations

import functools
import os
import random
import sys
import zlib
from typing import Any, Callable

import pytest

from . import frames, imports, setup

_seed_instance = random.Random.seed
#: More unseeded generators than this at import are left to the import-time seed.
MOST_GENERATORS = 16
#: What was drawn: nothing, only tokens or what a library needs for itself, or test data.
NOTHING, OTHER, DATA = range(3)
_DRAWS_DATA = {"random", "numpy", "faker", "factory", "hypothesis", "mimesis", "polyfactory", "model_bakery"}


class Generator:
    """A generator that outlives tests."""

    def __init__(
        self, owner: str, seed: Callable[[int], object], state: Callable[[], object], kind: int = DATA
    ) -> None:
        self.owner = owner
        self._kind = kind
        # Two generators must not repeat each other, whichever others happen to be imported.
        self._salt = zlib.crc32(f"{owner}:{sum(other.owner == owner for other in _generators)}".encode())
        _generators.append(self)
        self.reseed = seed
        self.state = state
        self.is_seeded_by_suite = False
        self.was_seeded_at_import = False
        self._state_before_seeding: object = None
        #: The state at the start of this stream, unless the suite has seeded it since.
        self._start: object = None

    def start(self, seed: int) -> None:
        if not self.is_seeded_by_suite:
            self.reseed(seed ^ self._salt)
        self._start = self.state() if _stream.is_watched and not self.was_seeded_at_import else None

    def forget_start(self) -> None:
        self._start = None

    def has_drawn(self) -> int:
        return self._kind if self._start is not None and self._start != self.state() else NOTHING

    def before_seeding(self) -> None:
        _stream.drew = max(_stream.drew, self.has_drawn())
        self.forget_start()
        if not self.is_seeded_by_suite:
            self._state_before_seeding = self.state()
        self.is_seeded_by_suite = True

    def after_restoring(self) -> None:
        # Hypothesis and others seed for a while and then put the old state back.
        self.is_seeded_by_suite = self.state() != self._state_before_seeding


class _Stream:
    def __init__(self) -> None:
        self.seed = 0
        self.source: random.Random | None = None
        self.drew = NOTHING
        self.tokens = 0
        self.is_watched = True
        self.is_collecting = True
        self.process = setup.real.getpid()


_stream = _Stream()
_generators: list[Generator] = []
_instances: dict[int, Generator] = {}


def start(seed: int, key: str) -> None:
    _stream.drew = has_drawn()
    _stream.seed = zlib.crc32(f"{key}:{seed}".encode("utf-8", "replace"))
    _stream.source = None
    for generator in _generators:
        generator.start(_stream.seed)


def position() -> object:
    """Changes with every draw."""
    return _stream.tokens, [generator.state() for generator in _generators]


def has_drawn() -> int:
    """Since the last call."""
    drew = max(_stream.drew, *(generator.has_drawn() for generator in _generators))
    _stream.drew = NOTHING
    for generator in _generators:
        generator.forget_start()
    return drew


def finish_collecting() -> None:
    _stream.is_collecting = False
    for generator in _generators:
        generator.was_seeded_at_import = generator.is_seeded_by_suite


def begin_trial(is_watched: bool) -> None:
    _stream.process = setup.real.getpid()
    _stream.is_watched = is_watched
    has_drawn()


def is_seeded_by_suite(generator: object = None) -> bool:
    """Otherwise every test finds it seeded anew. None stands for the one of `random`."""
    if generator is None:
        return _generators[0].is_seeded_by_suite
    return id(generator) not in _instances or _instances[id(generator)].is_seeded_by_suite


def _urandom(size: int) -> bytes:
    # Processes that a test forks must not all draw the same bytes.
    if setup.real.getpid() != _stream.process or size <= 0:
        return bytes(setup.real.urandom(size))
    _stream.tokens += 1
    if not _stream.is_collecting or _is_called_by_project():
        _stream.drew = max(_stream.drew, OTHER if _is_for_a_token() else DATA)
    if _stream.source is None:
        _stream.source = random.Random(_stream.seed + 2**32)
    return _stream.source.getrandbits(8 * size).to_bytes(size, "little")


def _is_for_a_token() -> bool:
    """NumPy seeds a new generator this way."""
    frame: Any = sys._getframe(2)
    return bool(frame.f_code.co_name != "getrandbits")


def _is_called_by_project() -> bool:
    frame: Any = sys._getframe(2)
    while frame and frame.f_globals.get("__name__") in (__name__, "random", "secrets", "uuid"):
        frame = frame.f_back
    return frame is not None and setup.is_project_file(frame.f_code.co_filename)


@functools.wraps(_seed_instance)
def _seed_any_instance(self: random.Random, a: Any = None, version: int = 2) -> None:
    if a is not None and id(self) in _instances:
        _instances[id(self)].before_seeding()
    elif a is None:
        caller = sys._getframe(1).f_back
        creator = caller.f_globals.get("__name__", "") if caller else ""
        # Temporary names have to stay unique, and no test depends on them.
        a = None if creator == "tempfile" else _urandom(16)
        is_data = creator.partition(".")[0] in _DRAWS_DATA or bool(caller and frames.is_own(caller))
        # Hypothesis makes its one generator when it is first used.
        outlives_tests = _stream.is_collecting or creator.startswith("hypothesis.core")
        if a and outlives_tests and len(_generators) < MOST_GENERATORS and id(self) not in _instances:
            seed, kind = functools.partial(_seed_instance, self), DATA if is_data else OTHER
            _instances[id(self)] = generator = Generator(creator, seed, self.getstate, kind)
            if not _stream.is_collecting:
                return generator.start(_stream.seed)
        elif a and is_data and not _stream.is_collecting:
            _stream.drew = DATA
    _seed_instance(self, a, version)


def _intercept(module: Any, restore: str, generator: Generator) -> None:
    """Notices when the suite seeds a module's global generator."""
    seed, set_state = module.seed, getattr(module, restore)

    @functools.wraps(seed)
    def seeding(*args: Any, **kwargs: Any) -> None:
        if all(value is None for value in (*args, *kwargs.values())):
            generator.is_seeded_by_suite = False
            generator.reseed(int.from_bytes(_urandom(4), "little"))
        else:
            generator.before_seeding()
            seed(*args, **kwargs)

    @functools.wraps(set_state)
    def restoring(*args: Any, **kwargs: Any) -> None:
        generator.before_seeding()
        set_state(*args, **kwargs)
        generator.after_restoring()

    module.seed = seeding
    setattr(module, restore, restoring)


def _adopt_numpy(name: str) -> None:
    if name == "numpy.random":
        module = sys.modules[name]
        get_state = module.get_state

        def state() -> object:
            current = get_state()
            return (current[1].tobytes(), *current[2:]) if isinstance(current, tuple) else repr(current)

        generator = Generator(name, module.seed, state)
        generator.start(_stream.seed)
        _intercept(module, "set_state", generator)


def install() -> None:
    _intercept(random, "setstate", Generator("random", random.seed, random.getstate))
    random.Random.seed = _seed_any_instance  # type: ignore[method-assign]
    os.urandom = random._urandom = functools.wraps(os.urandom)(_urandom)  # type: ignore[attr-defined]
    imports.on_import(_adopt_numpy)
    if "numpy.random" in sys.modules:
        _adopt_numpy("numpy.random")
    start(setup.IMPORT_SEED, "")


class WhileCollecting:
    drew = False

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            start(setup.IMPORT_SEED, collector.nodeid)

    def pytest_collection_finish(self) -> None:
        WhileCollecting.drew = bool(has_drawn())
        finish_collecting()
