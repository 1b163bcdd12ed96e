"""Makes two tests in two processes overlap in a chosen way, as a scheduler could at any time."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, Iterator

import pytest

from . import resources, setup
from .setup import real

#: The other process may still be starting.
ARRIVAL_SECONDS = 60


class Overlap:
    """One test pauses at a use of a port or path; the other runs during that pause."""

    def __init__(self, request: dict[str, Any], names: dict[str, str]) -> None:
        self._request = request
        self._names = names
        self._step = 0
        self._uses = 0
        resources.listen(self._use, {})

    @contextlib.contextmanager
    def around(self, item: pytest.Item) -> Iterator[None]:
        is_other = self._names[item.nodeid] == self._request["other"]
        role, partner = ("other", "own") if is_other else ("own", "other")
        pause = self._request["pause"] if isinstance(self._request["pause"], dict) else {}
        _signal(role)
        _await(partner, ARRIVAL_SECONDS)
        if partner in pause:
            _await("paused", ARRIVAL_SECONDS)
        self._step = pause.get(role, 0)
        yield
        self._step = 0
        _signal("paused" if role in pause else "finished")

    def _use(self, resource: str, use: resources.Use) -> None:
        """Step 1 is just after the first use of what the tests share, step 2 just before the next, and so on."""
        shared = self._request["over"]
        if not self._step or (shared and resource not in shared):
            return
        self._uses += 1
        if self._step == 2 * self._uses - 2:
            self._pause()
        elif self._step == 2 * self._uses - 1:
            # The use is about to happen. The next thing that the interpreter reports comes after it.
            sys.setprofile(self._pause_once)

    def _pause_once(self, *_: object) -> None:
        sys.setprofile(None)
        self._pause()

    def _pause(self) -> None:
        _signal("paused")
        _await("finished", self._request["longest_pause"])


def _signal(name: str) -> None:
    with contextlib.suppress(FileExistsError):
        real.mkdir(f"{setup.JOB}/meeting/{name}")


def _await(name: str, seconds: float) -> None:
    deadline = real.clock() + seconds
    while not real.access(f"{setup.JOB}/meeting/{name}", os.F_OK) and real.clock() < deadline:
        real.sleep(0.0005)
