"""Finds the line that makes a change, by looking at that one piece of state after each line of the tests."""

from __future__ import annotations

import sys
import types
from typing import Any

from .. import frames
from ..setup import real
from .change import is_alike
from .snapshot import Snapshot

#: Tracing makes a test that computes much far slower.
_MOST_SECONDS = 0.4


class Locator:
    def __init__(self, state: Snapshot, names: list[str], test_files: set[str]) -> None:
        self._state, self._names, self._test_files = state, names, test_files
        self._values: dict[str, object] = {}
        self._seconds = 0.0
        self._running: tuple[str, int] | None = None
        #: By change: its `location` and `code`.
        self.lines: dict[str, dict[str, str]] = {}

    def on_call(self, frame: types.FrameType, event: str, _: object) -> Any:
        if not frames.is_own(frame):
            return None
        began = real.clock()
        is_followed = event != "call" or self._answerable(frame) is frame
        if is_followed and event != "call":
            self._look(frame, event)
        self._seconds += real.clock() - began
        if self._seconds > _MOST_SECONDS:
            sys.settrace(None)
        return self.on_call if is_followed else None

    def _look(self, frame: types.FrameType, event: str) -> None:
        values = self._state.peek(self._names)
        for name, value in values.items():
            if self._running and not (name in self._values and is_alike(self._values[name], value)):
                file, line = self._running
                self.lines[name] = {
                    "location": f"{frames.project_path(file)}:{line}",
                    "code": frames.source(file, line),
                }
        self._values = values
        running = self._answerable(frame.f_back if event == "return" else frame)
        self._running = (running.f_code.co_filename, running.f_lineno) if running else None

    def _answerable(self, frame: types.FrameType | None) -> types.FrameType | None:
        """Where a test calls other code to make the change, the test's line is the one to mend."""
        own = [it for it in frames.outwards(frame) if frames.is_own(it)]
        return next((it for it in own if self._holds_tests(it.f_code.co_filename)), own[-1] if own else None)

    def _holds_tests(self, file: str) -> bool:
        return file in self._test_files or file.endswith("/conftest.py")
