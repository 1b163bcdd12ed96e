"""Says what a test draws, and at which lines."""

from __future__ import annotations

import contextlib
import itertools
import sys
import types
from typing import TYPE_CHECKING, Any, Iterator

from .. import entropy, frames
from ..state.change import show

if TYPE_CHECKING:
    from . import Target

_MOST_EVENTS = 20_000
_MOST_LINES = 3
_MOST_VALUES = 25


class Tracer:
    def __init__(self, property_test: object) -> None:
        #: By line, the latest last.
        self.drawn: dict[str, list[str]] = {}
        self._property = getattr(property_test, "__code__", None)
        self._position: object = None
        self._events = itertools.count()
        #: The project's line that is running, and its frame's variables before it.
        self._line = ""
        self._names: dict[str, Any] = {}

    def on_call(self, frame: types.FrameType, *_: object) -> Any:
        if frame.f_code is self._property:
            # Its last example is the one that fails.
            self.drawn = {frames.line_of(frame): [f"{name}={show(it)}" for name, it in frame.f_locals.items()]}
        if self._property or next(self._events) > _MOST_EVENTS:
            return None
        if frames.is_own(frame):
            self._has_drawn()
            return self._in_project
        frame.f_trace_lines = False
        return self._in_library if frame.f_back and frames.is_own(frame.f_back) else None

    def _has_drawn(self) -> bool:
        before, self._position = self._position, entropy.position()
        return before not in (None, self._position)

    def _in_project(self, frame: types.FrameType, event: str, value: object) -> Any:
        # A function written in C shows what it drew only through the variable that gets it.
        if self._has_drawn() and self._line:
            new = [f"{name}={show(it)}" for name, it in frame.f_locals.items() if self._names.get(name, self) is not it]
            self._add(self._line, [show(value)] if event == "return" and value is not None else new)
        self._line, self._names = frames.line_of(frame), dict(frame.f_locals)
        return self._in_project if next(self._events) <= _MOST_EVENTS else None

    def _in_library(self, frame: types.FrameType, event: str, value: object) -> Any:
        if event == "return" and frame.f_back and self._has_drawn():
            self._add(frames.line_of(frame.f_back), [] if value is None else [show(value)])
        return self._in_library

    def _add(self, line: str, values: list[str]) -> None:
        self.drawn[line] = [*self.drawn.pop(line, []), *values][-_MOST_VALUES:]


@contextlib.contextmanager
def described(target: Target) -> Iterator[None]:
    hypothesis = getattr(getattr(target.item, "function", None), "hypothesis", None)
    tracer, before = Tracer(getattr(hypothesis, "inner_test", None)), sys.gettrace()
    sys.settrace(tracer.on_call)
    yield
    sys.settrace(before)
    for line, values in list(tracer.drawn.items())[-_MOST_LINES:]:
        # The last values are the nearest to the failure.
        text = ", ".join(values)
        target.details.append(
            {"kind": "drew", "text": text if len(text) < 200 else f"...{text[-200:]}", "location": line}
        )
