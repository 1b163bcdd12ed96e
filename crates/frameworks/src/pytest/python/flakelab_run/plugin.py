"""Joins a pytest to the recording, and hides the recording from its tests."""

from __future__ import annotations

import json
import os
import re

import pytest

from .recorder import Recorder

_VARIABLE = "FLAKELAB_RECORDING"


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    config, folder = session.config, os.environ.get(_VARIABLE, "")
    if not folder or not os.path.isdir(folder):
        return
    with open(os.path.join(folder, "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    # They are registered late so that their wrappers are the outermost.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(config, folder))
    if plan["retries"] or plan["muted"]:
        from .gate import Gate

        config.pluginmanager.register(Gate(session, plan["retries"], plan["muted"]))
    # pytest-xdist may have workers yet to start.
    if not config.pluginmanager.has_plugin("dsession"):
        _hide(config, folder)


def _hide(config: pytest.Config, folder: str) -> None:
    changes = pytest.MonkeyPatch()
    config.add_cleanup(changes.undo)
    changes.delenv(_VARIABLE)
    own = re.escape(folder)
    for name in ("PATH", "PYTHONPATH", "NODE_OPTIONS"):
        rest = re.sub(f'--require "{own}/[^"]*" ?|{own}/[^:]*:|:?{own}/[^:]*$', "", os.environ.get(name, ""))
        if rest:
            changes.setenv(name, rest)
        else:
            changes.delenv(name, raising=False)
