"""Holds back a test's workers, as a busy machine would: its threads, its executors' jobs and its child processes."""

from __future__ import annotations

import _thread
import contextlib
import functools
import itertools
import signal
import subprocess
import sys
import threading
import types
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .. import frames, imports
from ..setup import real

if TYPE_CHECKING:
    from . import Target

_WAITS = {"sleep", "acquire", "get", "select", "poll", "recv", "accept"}
#: A call that took less did not really wait.
_SHORTEST_WAIT = 0.0005
_SAMPLE_EVERY = 0.002
#: No delay can use up a longer limit.
_PATIENT = 1.0
_POOL = "concurrent.futures.thread"

#: Called in each new thread and before each job, or with the id of each new child process.
_listeners: list[Callable[[int | None], None]] = []


def _announce(child: int | None = None) -> None:
    for listener in _listeners:
        listener(child)


def _in_new_thread(*_: object) -> None:
    sys.setprofile(None)
    # A pool's threads count through their jobs.
    if getattr(getattr(threading.current_thread(), "_target", None), "__module__", None) != _POOL:
        _announce()


def _announcing_job(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def running(*args: Any) -> Any:
        _announce()
        return run(*args)

    return running


def _announcing_child(start: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(start)
    def starting(process: Any, *args: Any, **kwargs: Any) -> None:
        start(process, *args, **kwargs)
        if type(process.pid) is int:
            _announce(process.pid)

    return starting


def _intercept(name: str) -> None:
    module: Any = sys.modules.get(name)
    if name == _POOL and module:
        module._WorkItem.run = _announcing_job(module._WorkItem.run)
    elif name == "multiprocessing.process" and module:
        module.BaseProcess.start = _announcing_child(module.BaseProcess.start)


@functools.lru_cache(maxsize=None)
def install() -> None:
    subprocess.Popen._execute_child = _announcing_child(subprocess.Popen._execute_child)  # type: ignore[attr-defined]
    _intercept(_POOL)
    _intercept("multiprocessing.process")
    imports.on_import(_intercept)


@contextlib.contextmanager
def listening(on_worker: Callable[[int | None], None]) -> Iterator[None]:
    install()
    process = real.getpid()
    _listeners[:] = [lambda child: on_worker(child) if real.getpid() == process else None]
    threading.setprofile(_in_new_thread)
    yield
    threading.setprofile(None)
    _listeners.clear()


def waits_for_good(frame: types.FrameType, patience: float = _PATIENT) -> bool:
    """Whether a thread that is asleep in this frame will stay so until another acts."""
    module = frame.f_globals.get("__name__")
    if frames.is_own(frame) or "timeout" not in frame.f_code.co_varnames:
        return (module, frame.f_code.co_name) == (_POOL, "_worker") or module in (
            "subprocess",
            "multiprocessing.popen_fork",
        )
    timeout = frame.f_locals.get("timeout")
    if module == "selectors" and frame.f_back:
        # It has converted its own to other units.
        timeout = frame.f_back.f_locals.get("timeout", timeout)
    return timeout is None or type(timeout) in (int, float) and not 0 <= timeout <= patience


def _is_asleep(thread: threading.Thread) -> bool:
    with contextlib.suppress(OSError):
        # After a fork, the main thread still has its parent's id.
        task = real.getpid() if thread is threading.main_thread() else thread.native_id
        file = real.open(f"/proc/self/task/{task}/stat", 0)
        status = real.read(file, 512)
        real.close(file)
        return bool(status.rpartition(b") ")[2].startswith(b"S"))
    return False


class Delay:
    """One delay for all of a test's workers. A worker that all others wait for patiently is let go, since holding it
    any longer would change nothing, and the next gets what is left."""

    def __init__(self, milliseconds: int, target: Target) -> None:
        self._left = milliseconds / 1000
        self._until = 0.0
        self._held: list[int] = []
        self._details = target.details

    def hold(self, child: int | None = None) -> None:
        if self._left <= 0:
            return
        if child is None:
            return self._wait()
        with contextlib.suppress(OSError):
            real.kill(child, signal.SIGSTOP)
            _thread.start_new_thread(self._resume, (child,))

    def _resume(self, child: int) -> None:
        self._wait()
        with contextlib.suppress(OSError):
            real.kill(child, signal.SIGCONT)

    def end(self) -> None:
        self._left = self._until = 0

    def _wait(self) -> None:
        me, before = threading.get_ident(), None
        if not self._held:
            self._until = real.clock() + self._left
        self._held.append(me)
        while real.clock() < self._until:
            now = self._sleepers() if self._held[0] == me else None
            if now == {} or now and now == before:
                if all(waits_for_good(frame) for frame, _ in now.values()):
                    break
                self._note(now.get(threading.main_thread()))
            before = now
            real.sleep(_SAMPLE_EVERY)
        self._left = self._until - real.clock()
        self._held.remove(me)

    def _sleepers(self) -> dict[threading.Thread, tuple[types.FrameType, int]] | None:
        """Where each thread is that is not held. None if one is running."""
        where, threads = sys._current_frames(), threading.enumerate()
        if any(it.ident is None for it in threads):
            return None
        others = {it: where[it.ident] for it in threads if it.ident in where and it.ident not in self._held}
        return {it: (frame, frame.f_lasti) for it, frame in others.items()} if all(map(_is_asleep, others)) else None

    def _note(self, main: tuple[types.FrameType, int] | None) -> None:
        """The first line at which the test stands still for a limited time is the one that waits for the worker."""
        if main and not self._details and not waits_for_good(main[0]) and frames.innermost(main[0]):
            self._details.append(frames.detail("waits", main[0]))


@contextlib.contextmanager
def start_delay(milliseconds: int, target: Target) -> Iterator[None]:
    delay = Delay(milliseconds, target)
    with listening(delay.hold):
        yield
    delay.end()


@contextlib.contextmanager
def worker_delay(setting: dict[str, int], target: Target) -> Iterator[None]:
    delay, count = Delay(setting["millis"], target), itertools.count(1)
    with listening(lambda child: delay.hold(child) if next(count) == setting["nth"] else None):
        yield
    delay.end()


@contextlib.contextmanager
def wake_delay(milliseconds: int, target: Target) -> Iterator[None]:
    delay = Delay(milliseconds, target)
    waiting_since: dict[int, float] = {}

    def on_event(frame: types.FrameType, event: str, function: Any) -> None:
        if event == "c_call" and function.__name__ in _WAITS:
            waiting_since[threading.get_ident()] = real.clock()
        elif event == "c_return":
            since = waiting_since.pop(threading.get_ident(), None)
            if since is not None and real.clock() - since > _SHORTEST_WAIT:
                delay.hold()

    threading.setprofile(on_event)
    yield
    threading.setprofile(None)
    delay.end()
