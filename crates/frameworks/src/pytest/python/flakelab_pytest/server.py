"""The fork server: collects once, then forks for each trial."""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import random
import resource
import signal
import sys
import warnings
from typing import Any

import pytest

from . import channel, entropy, inheritance, preload, setup, variables
from .items import Items
from .ordering import Ordering
from .trial import Trial

_set_random_state = random.Random.setstate


class Server:
    def __init__(self, users_options: dict[str, Any]) -> None:
        self._users_options = users_options

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items, ordering = Items(session.items), Ordering(session)
        is_contained = _build_early(items)
        is_exclusive = inheritance.uses_the_outside()
        channel.send(
            "collected",
            {
                **self._users_options,
                "tests": items.describe() if os.environ.pop("FLAKELAB_LIST_TESTS", None) else [],
                "paths": session.config.args,
                "order_fixed_by": ordering.fixed_by and setup.relative(ordering.fixed_by),
                "is_exclusive": is_exclusive,
                "can_fork": is_contained and not is_exclusive and not inheritance.has_threads(),
                "has_preload": preload.IS_LOADED,
                "draws_at_import": entropy.WhileCollecting.drew,
                "reads_at_import": list(variables.at_import),
                "kilobytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
                // (1024 if sys.platform == "darwin" else 1),
            },
        )
        files, directory = inheritance.open_files(), os.getcwd()
        trial = Trial()
        session.config.pluginmanager.register(trial)
        _silence_progress(session.config)
        while (request := channel.receive()) is not None:
            # Putting files back may have replaced the folder.
            os.chdir(directory)
            trial.accept(request)
            if not request["fork"]:
                trial.run(session, ordering, items.find(request["tests"]))
                channel.send("done", 0)
                break
            channel.send("done", _fork(session, items, ordering, trial, files))
        return True


def _build_early(items: Items) -> bool:
    if not setup.EARLY:
        return True
    from .fixtures import build_early

    return all(build_early(item, setup.EARLY["fixtures"]) for _, item in items.find([setup.EARLY["test"]]))


def _silence_progress(config: pytest.Config) -> None:
    """Nobody reads it, and it is a tenth of the cost of a quick test. Other plugins still need the reporter."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    for hook in (
        config.hook.pytest_runtest_logstart,
        config.hook.pytest_runtest_logreport,
        config.hook.pytest_runtest_logfinish,
    ):
        with contextlib.suppress(ValueError, AttributeError):
            hook._remove_plugin(reporter)


def _fork(
    session: pytest.Session, items: Items, ordering: Ordering, trial: Trial, files: list[inheritance.OpenFile]
) -> int:
    """Runs the trial in a process group of its own, and returns its wait status."""
    lists = [trial.request["tests"], *trial.request["elsewhere"]]
    # Unless the collector skips the collected suite, every child copies all of its pages.
    gc.freeze()
    random_state = random.getstate()
    children: list[int] = []
    for tests in lists:
        with warnings.catch_warnings():
            # Python warns about the threads of native libraries, which expect a fork.
            warnings.simplefilter("ignore")
            child = os.fork()
        if child == 0:
            try:
                os.setpgid(0, children[0] if children else 0)
                if len(lists) > 1:
                    _pose_as_worker(session.config, len(children), len(lists))
                if not children:
                    channel.send("forked", os.getpid())
                elif trial.request["overlap"]:
                    channel.mute()
                # A fork reseeds `random`, even when the suite had seeded it.
                _set_random_state(random._inst, random_state)
                inheritance.reopen(files)
                atexit._clear()
                trial.run(session, ordering, items.find(tests))
                atexit._run_exitfuncs()
                os._exit(0)
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(1)
        with contextlib.suppress(OSError):
            os.setpgid(child, children[0] if children else child)
        children.append(child)
    return _wait(children, reporting=children[:1] if trial.request["overlap"] else children)


def _wait(children: list[int], reporting: list[int]) -> int:
    """Returns the status of the first reporting child that crashes, which ends the others."""
    crash, left = 0, set(children)
    while left:
        child, status = os.wait()
        left.discard(child)
        crash = crash or (status if child in reporting else 0)
        if crash or not left:
            with contextlib.suppress(OSError):
                os.killpg(children[0], signal.SIGKILL)
    return crash


def _pose_as_worker(config: Any, number: int, count: int) -> None:
    """Tests that pick a port or a path by their worker's name must do so here too."""
    os.environ.update(PYTEST_XDIST_WORKER=f"gw{number}", PYTEST_XDIST_WORKER_COUNT=str(count))
    config.workerinput = {"workerid": f"gw{number}", "workercount": count, "testrunuid": "0" * 32}
    config.pluginmanager.get_plugin("flakelab-relay").worker = number
    channel.share()
