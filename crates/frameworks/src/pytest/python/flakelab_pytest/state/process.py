"""State that belongs to the process, not to any of the project's modules."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import locale
import logging
import os
import random
import signal
import socket
import sys
import threading
import time
import warnings
from typing import Any, Callable, Iterator, NamedTuple

from .. import entropy, frames, setup
from . import leftovers, libraries
from .change import UNSET, Change, Gauge, Text, is_same

_LOGGER_DEFAULTS = {"level": 0, "disabled": False, "propagate": True, "handlers": [], "filters": []}
#: Other gauges show these.
_OWN_CONTEXT = {"decimal_context", "current_context", "asgiref.local"}
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)


def _refill(target: Any) -> Callable[[Any], None]:
    return functools.partial(target.__setitem__, slice(None))


def _umask() -> int:
    mask = os.umask(0o022)
    os.umask(mask)
    return mask


def _directory() -> Any:
    try:
        return setup.real.getcwd()
    except OSError:
        return UNSET


def _gauges() -> dict[str, Gauge]:
    gauges = {
        "os.getcwd()": Gauge(
            _directory, os.chdir, lambda path: path if path is UNSET else setup.relative(path), "working_directory"
        ),
        "os.umask()": Gauge(_umask, os.umask, lambda mask: Text(oct(mask))),
        "sys.path": Gauge(lambda: list(sys.path), _refill(sys.path)),
        "sys.argv": Gauge(lambda: list(sys.argv), _refill(sys.argv)),
        "sys.getrecursionlimit()": Gauge(sys.getrecursionlimit, sys.setrecursionlimit),
        "time.tzname": Gauge(lambda: time.tzname, lambda _: time.tzset()),
        "locale.setlocale()": Gauge(
            lambda: locale.setlocale(locale.LC_ALL), functools.partial(locale.setlocale, locale.LC_ALL)
        ),
        "warnings.filters": Gauge(lambda: list(warnings.filters), lambda filters: _refill(warnings.filters)(filters)),
        "logging.disable()": Gauge(lambda: logging.root.manager.disable, logging.disable),
        "logging.getLoggerClass()": Gauge(logging.getLoggerClass, logging.setLoggerClass),
        "socket.getdefaulttimeout()": Gauge(socket.getdefaulttimeout, socket.setdefaulttimeout),
        # Unless the suite seeded it, every test gets a new state anyway.
        "random.getstate()": Gauge(
            lambda: random.getstate() if entropy.is_seeded_by_suite() else None,
            lambda state: random.seed() if state is None else random.setstate(state),
            lambda state: Text("not seeded" if state is None else f"seeded, at position {state[1][-1]}"),
            "generator",
        ),
    }
    for number in _SIGNALS:
        read, write = (functools.partial(function, number) for function in (signal.getsignal, signal.signal))
        gauges[f"signal.getsignal({number.name})"] = Gauge(read, write)
    decimal = sys.modules.get("decimal")
    for field in ("prec", "rounding") if decimal else ():
        context = decimal.getcontext  # type: ignore[union-attr]
        gauges[f"decimal.getcontext().{field}"] = Gauge(
            lambda context=context, field=field: getattr(context(), field),  # type: ignore[misc]
            lambda value, context=context, field=field: setattr(context(), field, value),  # type: ignore[misc]
        )
    return gauges


class Readings(NamedTuple):
    gauges: dict[str, Any]
    environment: dict[bytes, bytes]
    loggers: dict[tuple[str, str], Any]
    context: dict[contextvars.ContextVar[Any], Any]
    threads: dict[threading.Thread, bool]
    files: dict[str, str]


class Process:
    def __init__(self) -> None:
        self._gauges = {**_gauges(), **libraries.gauges()}
        self._before = self._now = self._read()
        self._modules = dict(sys.modules)

    def _read(self) -> Readings:
        gauges = {name: gauge.read() for name, gauge in self._gauges.items()}
        threads = dict.fromkeys(threading.enumerate(), True)
        return Readings(
            gauges, _environment(), _loggers(), dict(contextvars.copy_context()), threads, leftovers.files()
        )

    def advance(self) -> list[Change]:
        """What has changed since the last call."""
        changes = list(self.changes())
        self._before = self._now
        if any(change.name.startswith("sys.modules") for change in changes):
            self._modules = dict(sys.modules)
        return changes

    def changes(self) -> Iterator[Change]:
        old = self._before
        new = self._now = self._read()
        for key, before, after in _differences(old.environment, new.environment):
            name, before, after = (value if value is UNSET else os.fsdecode(value) for value in (key, before, after))
            restore = functools.partial(_put, os.environ, name, before)
            yield Change(f"os.environ[{name!r}]", before, after, restore, name, "variable")
        for name, before, after in _differences(old.gauges, new.gauges):
            gauge = self._gauges[name]
            shown = [gauge.show(value) for value in _without_common_items(before, after)]
            target = "chdir" if gauge.kind == "working_directory" else name.rpartition(".")[2]
            yield Change(name, shown[0], shown[1], functools.partial(gauge.write, before), target, gauge.kind)
        for (logger, field), before, after in _differences(
            old.loggers, new.loggers, lambda key: _LOGGER_DEFAULTS[key[1]]
        ):
            restore = functools.partial(_configure, logger, field, before)
            yield Change(f"logging.getLogger({logger!r}).{field}", before, after, restore, field)
        for variable in {**old.context, **new.context}:
            before, after = (it.context.get(variable, UNSET) for it in (old, new))
            if not is_same(before, after) and variable.name not in _OWN_CONTEXT:
                restore = functools.partial(_put_in_context, variable, before)
                yield Change(_name_of(variable), before, after, restore, variable.name, "context")
        yield from (leftovers.thread(it) for it in new.threads if it not in old.threads)
        yield from (leftovers.file(before, after) for _, before, after in _differences(old.files, new.files))
        if len(sys.modules) != len(self._modules) or sys.modules != self._modules:
            for name, before, after in _differences(self._modules, sys.modules):
                yield Change(
                    f"sys.modules[{name!r}]", before, after, functools.partial(_put_module, name, before), name
                )


def _name_of(variable: contextvars.ContextVar[Any]) -> str:
    modules = sorted(frames.project_modules(), key=lambda names: "test" in str(names.get("__name__")))
    own = (f"{names.get('__name__')}.{key}.get()" for names in modules for key, it in names.items() if it is variable)
    return next(own, f"ContextVar({variable.name!r})")


def _put_in_context(variable: contextvars.ContextVar[Any], value: Any) -> None:
    # A variable can be unset only with the token of its first change, so it gets its default, or None.
    with contextlib.suppress(LookupError):
        value = contextvars.Context().run(variable.get) if value is UNSET else value
    variable.set(None if value is UNSET else value)


def _differences(
    old: dict[Any, Any], new: dict[Any, Any], default: Callable[[Any], Any] = lambda _: UNSET
) -> Iterator[tuple[Any, Any, Any]]:
    for key in {**old, **new} if old != new else ():
        before, after = (values[key] if key in values else default(key) for values in (old, new))
        if before is not after and before != after:
            yield key, before, after


def _without_common_items(before: Any, after: Any) -> tuple[Any, Any]:
    if type(before) is not list:
        return before, after
    return tuple(
        [Text("..."), *(item for item in one if item not in other)] for one, other in ((before, after), (after, before))
    )  # type: ignore[return-value]


def _environment() -> dict[bytes, bytes]:
    variables: dict[bytes, bytes] = setup.real.environ._data.copy()
    variables.pop(b"PYTEST_CURRENT_TEST", None)
    return variables


def _loggers() -> dict[tuple[str, str], Any]:
    loggers = [("", logging.root), *logging.root.manager.loggerDict.items()]
    return {
        (name, field): list(value) if type(value) is list else value
        for name, logger in loggers
        for field, default in _LOGGER_DEFAULTS.items()
        if (value := vars(logger).get(field, default)) != default
    }


def _configure(name: str, field: str, value: Any) -> None:
    logger = logging.getLogger(name)
    setattr(logger, field, list(value) if type(value) is list else value)
    logger.setLevel(logger.level)  # Clears the cached levels.


def _put(mapping: Any, key: str, value: Any) -> None:
    if value is UNSET:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _put_module(name: str, module: Any) -> None:
    _put(sys.modules, name, module)
    parent, _, child = name.rpartition(".")
    if parent in sys.modules:
        _put(vars(sys.modules[parent]), child, module)
