"""What a test leaves running or open."""

from __future__ import annotations

import contextlib
import functools
import gc
import threading
import warnings
from typing import Any

from .. import preload, setup
from ..setup import real
from .change import UNSET, Change, Text

_DESCRIPTORS = "/proc/self/fd"


def files() -> dict[str, str]:
    """By descriptor. Garbage that holds one warns in whichever test runs the collector."""
    found = {}
    with contextlib.suppress(OSError):
        for descriptor in real.listdir(_DESCRIPTORS):
            with contextlib.suppress(OSError):
                path = real.readlink(f"{_DESCRIPTORS}/{descriptor}")
                if path.startswith(("/", "socket:")) and not path.endswith(" (deleted)"):
                    found[descriptor] = "socket" if path[0] != "/" else setup.relative(path).rpartition("/")[2]
    return found


def file(before: Any, after: Any) -> Change:
    name = before if after is UNSET else after
    states = [_CLOSED if it is UNSET else _OPEN for it in (before, after)]
    return Change(f"unclosed {name}", states[0], states[1], _collect_garbage, name, "open_file")


_CLOSED, _OPEN = Text("closed"), Text("open")


def _collect_garbage() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        gc.collect()


def thread(left: threading.Thread) -> Change:
    name = getattr(getattr(left, "_target", None), "__qualname__", type(left).__name__)
    return Change(
        f"thread {name}", UNSET, Text("running"), functools.partial(_stop, left), name.rpartition(".")[2], "thread"
    )


def _stop(left: threading.Thread) -> None:
    import ctypes

    # Its exception is no failure of the test that is about to run.
    left._invoke_excepthook = lambda _: None  # type: ignore[attr-defined]
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(left.ident or 0), ctypes.py_object(SystemExit))
    preload.wake(left.ident)
    left.join(0.3)
