"""Calls the library that flakelab preloads. Without it, every call does nothing and gives 0."""

from __future__ import annotations

import functools
import time
import types
from typing import Callable

try:
    import ctypes

    _library = ctypes.PyDLL(None)
    IS_LOADED = hasattr(_library, "flakelab_reset_clock")
except (ImportError, AttributeError, OSError):
    IS_LOADED = False


def _function(name: str, arguments: int = 0) -> Callable[..., int]:
    if not IS_LOADED:
        return lambda *_: 0
    return ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arguments)((f"flakelab_{name}", _library))


clock_reads, connections, sends, reset_clock = map(_function, ("clock_reads", "connections", "sends", "reset_clock"))
skip, approach, reach, wake, file_tick = (_function(it, 1) for it in ("skip", "approach", "reach", "wake", "file_tick"))
_listen = _function("listen", 2)
#: What a listener hears of.
TIMER, TIME_OF_DAY, NEW_THREAD = range(3)
_listeners: list[object] = []
_TIMERS = [time.monotonic, time.monotonic_ns, time.perf_counter, time.perf_counter_ns]


@functools.lru_cache(maxsize=None)
def _follow_timers() -> None:
    """Replaces their C functions, which reaches every name that they were imported under and changes no object."""
    for nth, timer in enumerate(_TIMERS):
        if isinstance(timer, types.BuiltinFunctionType):
            definition = ctypes.c_int64.from_address(id(timer) + object.__basicsize__).value
            function = ctypes.c_int64.from_address(definition + 8)
            function.value = _function("follow_timer", 2)(nth, function.value)


def listen_to_clocks(listener: Callable[[int], None] | None) -> None:
    """Calls it in the main thread, just after that has read a clock or started a thread."""
    if IS_LOADED and listener:
        _follow_timers()
        # The one before may still be running.
        _listeners[:] = [*_listeners[-1:], ctypes.PYFUNCTYPE(None, ctypes.c_int)(listener)]
        addresses = (ctypes.cast(it, ctypes.c_void_p).value for it in (_listeners[-1], _library.Py_AddPendingCall))  # type: ignore[arg-type]
        _listen(*addresses)
    else:
        _listen(0, 0)
