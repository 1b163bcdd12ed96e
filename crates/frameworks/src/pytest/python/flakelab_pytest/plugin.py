"""The entry point: picks the plugins for this process's role.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import gc
import json
import os
from typing import Any, Generator

import pytest
from _pytest.assertion import rewrite

from . import bytecode, channel, entropy, neutralise, setup, variables
from .relay import Failures, Relay

#: A command with more tests checks many victims at once, and is not one that is printed.
_MOST_TRACEBACKS = 20

bytecode.share_rewritten_modules(rewrite)
if setup.MODE == "observe":
    # A pytest that a test starts must not report too.
    os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").replace(f"-p {__name__}", "").strip()
    if not os.environ["PYTEST_ADDOPTS"]:
        del os.environ["PYTEST_ADDOPTS"]
else:
    entropy.install()
    variables.install()


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    if setup.MODE != "observe":
        neutralise.before_conftests(early_config)
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    register = config.pluginmanager.register
    is_worker = hasattr(config, "workerinput")
    register(Failures())
    if config.pluginmanager.has_plugin("django"):
        from . import databases

        register(databases)
    if not is_worker:
        channel.keep_from_subprocesses()
        register(Relay(), "flakelab-relay")
    if setup.MODE != "observe":
        users_options = neutralise.options(config, keep_workers=setup.MODE == "workers")
        register(entropy.WhileCollecting())
    if setup.MODE == "serve":
        from .server import Server

        register(Server(users_options))
    elif setup.MODE == "workers" and is_worker:
        from .trial import WorkerTrial

        with open(os.path.join(setup.JOB, "request.json"), encoding="utf-8") as request:
            register(WorkerTrial(json.load(request)))
    yield


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    bytecode.finish_collecting()
    variables.finish_collecting()
    neutralise.long_output(session.config)
    if setup.MODE == "observe" and len(session.items) > _MOST_TRACEBACKS:
        neutralise.tracebacks()
    if all(threshold % 1000 == 0 for threshold in gc.get_threshold()):
        gc.set_threshold(*(threshold // 1000 for threshold in gc.get_threshold()))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish() -> None:
    # pytest and Python collect garbage several times as they end, which takes longer than most trials.
    gc.freeze()
