"""Wakes the threads that earlier tests have left asleep, before each line of a test. In a real run they wake whenever
their time is up."""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
import types
from typing import TYPE_CHECKING, Any, Iterator

from .. import frames, preload
from ..setup import real

if TYPE_CHECKING:
    from . import Target

#: For a thread to do what it does when it wakes.
_TURN = 0.002
_MOST_LINES = 40


@contextlib.contextmanager
def left_threads(wakes: bool, target: Target) -> Iterator[None]:
    left = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
    code = getattr(inspect.unwrap(getattr(target.item, "function", len)), "__code__", None)
    lines: set[int] = set()

    def on_line(frame: types.FrameType, event: str, _: object) -> Any:
        if event == "line" and frame.f_lineno not in lines and len(lines) < _MOST_LINES:
            lines.add(frame.f_lineno)
            where = sys._current_frames()
            woken = [it.ident for it in left if wakes and it.ident in where and preload.wake(it.ident)]
            if target.wants_details and not target.details:
                target.details.extend(frames.detail("waits", where[it]) for it in woken if frames.innermost(where[it]))
            real.sleep(_TURN if woken or not wakes else 0)
        return on_line

    tracer = sys.gettrace()
    if left:
        # A thread that has only just been started has to fall asleep first.
        real.sleep(_TURN)
        sys.settrace(lambda frame, *_: on_line if frame.f_code is code else None)
    yield
    sys.settrace(tracer)
