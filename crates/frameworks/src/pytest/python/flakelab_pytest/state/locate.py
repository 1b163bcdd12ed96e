"""Finds the line that makes a change, by looking at that one piece of state after each line of the tests."""

from __future__ import annotations

import itertools
import types
from typing import Any

from .. import frames
from .change import is_alike
from .snapshot import Snapshot

_MOST_LINES = 2_000


class Locator:
    def __init__(self, state: Snapshot, names: list[str], test_files: set[str]) -> None:
        self._state, self._names, self._test_files = state, names, test_files
        self._values: dict[str, object] = {}
        self._count = itertools.count()
        self._running: tuple[str, int] | None = None
        #: By change: its `location` and `code`.
        self.lines: dict[str, dict[str, str]] = {}

    def on_call(self, frame: types.FrameType, *_: object) -> Any:
        return self._on_event if frames.is_own(frame) and self._answerable(frame) is frame else None

    def _on_event(self, frame: types.FrameType, event: str, _: object) -> Any:
        if next(self._count) > _MOST_LINES:
            # A line that is not known to be the last one is not named.
            self.lines.clear()
            return None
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
        return self._on_event

    def _answerable(self, frame: types.FrameType | None) -> types.FrameType | None:
        """Where a test calls other code to make the change, the test's line is the one to mend."""
        own = [it for it in frames.outwards(frame) if frames.is_own(it)]
        return next((it for it in own if self._holds_tests(it.f_code.co_filename)), own[-1] if own else None)

    def _holds_tests(self, file: str) -> bool:
        return file in self._test_files or file.endswith("/conftest.py")
