"""Finds the lines at which a test reads a clock or starts a thread, and stalls it or lets the clock tick there."""

from __future__ import annotations

import contextlib
import itertools
import sys
import types
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple

from .. import frames, preload
from ..setup import real
from .workers import Delay

if TYPE_CHECKING:
    from . import Target

#: What these read is for their own logs and waits.
_MACHINERY = {"_pytest", "pluggy", "flakelab_pytest", "logging", "importlib", "tempfile", "linecache", "coverage"}
_MACHINERY |= {"threading", "queue", "selectors", "subprocess", "concurrent", "multiprocessing", "socket", "ssl"}
_EVENT_LOOPS = {"asyncio", "trio", "anyio", "tornado"}
#: A loop reads the clock in every turn, and that sets no timer.
_TURNS = {"_run_once", "unrolled_run"}
#: By the function that starts it: a deadline that a library gives to every test.
_DEFAULT_DEADLINES = {("hypothesis.core", "test"): "hypothesis"}
_MOST_READS = 2000
_MOST_POINTS = 12
_SECOND, _DAY = 10**9, 86400


class Read(NamedTuple):
    at: str
    #: As `PointKind` has them.
    kind: str
    #: Whether it matters even if no other read follows.
    sets_timer: bool


@contextlib.contextmanager
def _listening(on_read: Callable[[Read, types.FrameType], None]) -> Iterator[None]:
    reads = itertools.count()

    def listener(event: int) -> None:
        if next(reads) > _MOST_READS:
            preload.listen_to_clocks(None)
        frame = sys._getframe().f_back
        if frame and (read := _classify(frame, event)):
            on_read(read, frame)

    preload.listen_to_clocks(listener)
    try:
        yield
    finally:
        preload.listen_to_clocks(None)


def _classify(frame: types.FrameType, event: int) -> Read | None:
    module, code = str(frame.f_globals.get("__name__")), frame.f_code
    package = module.partition(".")[0]
    if library := _DEFAULT_DEADLINES.get((module, code.co_name)):
        return Read(library, "deadline", True)
    if event == preload.NEW_THREAD:
        # Past Thread.start, and a pool's own two frames.
        return (
            _at(frame, "deadline", True)
            if any(map(frames.is_own, itertools.islice(frames.outwards(frame), 4)))
            else None
        )
    is_time_of_day = event == preload.TIME_OF_DAY
    if package in _MACHINERY or package == "hypothesis":
        return None
    nearest = list(itertools.islice(frames.outwards(frame), 3))
    is_own = any(map(frames.is_own, nearest[:2]))
    sets_timer = package in _EVENT_LOOPS
    if any(it.f_code.co_name in _TURNS for it in nearest if sets_timer) or not (is_own or sets_timer or is_time_of_day):
        return None
    return _at(frame, "deadline" if not is_time_of_day else "time" if is_own else "library_time", sets_timer)


def _at(frame: types.FrameType, kind: str, sets_timer: bool) -> Read | None:
    lines = [frames.line_of(it) for it in frames.outwards(frame) if frames.is_own(it)]
    return Read(",".join(reversed(lines[:2] + lines[2:][-1:])), kind, sets_timer) if lines else None


@contextlib.contextmanager
def watched(points: list[dict[str, str]]) -> Iterator[None]:
    reads: list[Read] = []
    with _listening(lambda read, _: reads.append(read)):
        yield
    telling = dict.fromkeys(read for read in reads[:-1] + [it for it in reads[-1:] if it.sets_timer])
    ranked = sorted(telling, key=lambda read: read.kind == "library_time")
    points.extend({"at": read.at, "kind": read.kind} for read in ranked[:_MOST_POINTS])


def _is_at(read: Read, at: str) -> bool:
    return f",{read.at}".endswith(f",{at}")


@contextlib.contextmanager
def stall(setting: dict[str, Any], target: Target) -> Iterator[None]:
    def on_read(read: Read, frame: types.FrameType) -> None:
        if _is_at(read, setting["at"]):
            preload.listen_to_clocks(None)
            deadline: dict[str, object] = {
                "kind": "waits",
                "text": f"the default deadline of {read.at}",
                "location": read.at,
            }
            target.details.append(frames.detail("waits", frame) if ":" in read.at else deadline)
            end = real.clock() + setting["millis"] / 1000
            if target.is_scan:
                # It stands still only for as long as another thread has anything to do.
                Delay(setting["millis"], target).hold()
                preload.skip(max(0, int((end - real.clock()) * _SECOND)))
            else:
                real.sleep(setting["millis"] / 1000)

    with _listening(on_read):
        yield


@contextlib.contextmanager
def tick(setting: dict[str, Any], target: Target) -> Iterator[None]:
    boundary = _next(setting["boundary"], setting["passes"])
    reached_at: list[float] = []

    def on_read(read: Read, frame: types.FrameType) -> None:
        if read.kind == "deadline":
            return
        if reached_at:
            preload.listen_to_clocks(None)
            window = 1000 * (real.clock() - reached_at[0])
            target.details.append({**_reading(read, frame, f"again {window:.2g} ms later"), "milliseconds": window})
        elif _is_at(read, setting["at"]):
            target.details.append(_reading(read, frame, "first"))
            preload.reach(boundary)
            reached_at.append(real.clock())

    preload.approach(boundary)
    with _listening(on_read):
        yield


def _reading(read: Read, frame: types.FrameType, when: str) -> dict[str, object]:
    callers = "".join(f", called from {line}" for line in read.at.split(",")[-2:-1])
    return frames.detail("reads", frame, f"the clock {when}{callers}")


def _next(boundary: str, passes: bool) -> int:
    """A near miss lies in the middle of a second, and further from the real time than a new second would."""
    now = real.time()
    if boundary == "second":
        return (int(now) + 1) * _SECOND + (0 if passes else _SECOND // 2)
    offset = real.localtime(now).tm_gmtoff if boundary == "midnight" else 0
    midnight = (int(now + offset) // _DAY + 1) * _DAY - offset
    return int(midnight * _SECOND - (0 if passes else 30 * _SECOND + _SECOND // 2))
