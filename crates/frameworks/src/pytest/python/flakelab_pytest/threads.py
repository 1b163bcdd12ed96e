"""Holds a test's threads back, as a busy machine would."""

from __future__ import annotations

import contextlib
import sys
import threading
from types import FrameType
from typing import Any, Iterator

import pytest

from . import channel, setup
from .setup import real

_WAITS = {"sleep", "acquire", "get", "select", "poll", "recv", "accept"}
#: A call that took less did not really wait.
_SHORTEST_WAIT = 0.0005
_SAMPLE_EVERY = 0.002


class LateThreads:
    def __init__(self, on_waking: bool, milliseconds: int) -> None:
        self._hook = self._on_event if on_waking else self._on_start
        self._delay = milliseconds / 1000
        self._main = threading.get_ident()
        #: All of a test's threads share one delay, which begins when the first of them is held.
        self._until: float | None = None
        self._waiting_since: dict[int, float] = {}
        self._waits_at: str | None = None

    @contextlib.contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        self._until = self._waits_at = None
        threading.setprofile(self._hook)
        yield
        threading.setprofile(None)
        if self._waits_at:
            channel.send("observations", {"waits_at": self._waits_at})

    def _on_start(self, frame: FrameType, event: str, function: Any) -> None:
        self._hold()

    def _on_event(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and function.__name__ in _WAITS:
            self._waiting_since[threading.get_ident()] = real.clock()
        elif event == "c_return":
            since = self._waiting_since.pop(threading.get_ident(), None)
            if since is not None and real.clock() - since > _SHORTEST_WAIT:
                self._hold()

    def _hold(self) -> None:
        sys.setprofile(None)
        until = self._until = self._until or real.clock() + self._delay
        previous = None
        while real.clock() < until:
            # The first line at which the test stands still is the one that waits for this thread.
            line = self._test_line()
            if line == previous and not self._waits_at:
                self._waits_at = line
            previous = line
            real.sleep(_SAMPLE_EVERY)

    def _test_line(self) -> str | None:
        frame = sys._current_frames().get(self._main)
        while frame and not setup.is_project_file(frame.f_code.co_filename):
            if frame.f_code is threading.Thread.start.__code__:
                return None
            frame = frame.f_back
        return f"{setup.relative(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else None
