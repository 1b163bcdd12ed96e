"""Turns off the options and plugins that would spoil a trial, and keeps all the others."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import pytest
from _pytest._code.code import ReprExceptionInfo, ReprTracebackNative

#: A retry hides the failure that a trial is looking for.
RETRYING_PLUGINS = ("rerunfailures", "flaky", "pytest-retry")

#: Of what a test prints, pytest would hold all in memory, several times over.
LONGEST_OUTPUT = 1 << 20

OVERRIDES = {
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "usepdb": False,
    "trace": False,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "stepwise": False,
    "stepwise_skip": False,
    "looponfail": False,
    "no_cov": True,
    "testmon": False,
    "xmlpath": None,
    "randomly_reorganize": False,
    "random_order_enabled": False,
    "random_order_bucket": "none",
}


def before_conftests(config: pytest.Config) -> None:
    config.known_args_namespace.no_cov = True
    config.known_args_namespace.no_cov_should_warn = False
    for name in RETRYING_PLUGINS:
        if config.pluginmanager.has_plugin(name):
            config.pluginmanager.unregister(name=name)
            config.addinivalue_line("markers", "flaky: retries are off while flakelab runs the test")


def options(config: pytest.Config, keep_workers: bool) -> dict[str, Any]:
    """Returns what flakelab has to know about the options as the user had them."""
    given = vars(config.option)
    uses_workers = bool(given.get("numprocesses") or given.get("tx"))
    shuffles = given.get("random_order_enabled") or "default:" not in (given.get("random_order_bucket") or "default:")
    plain_flags = {
        "-n0": uses_workers,
        "--no-cov": given.get("cov_source") and not given.get("no_cov"),
        "--randomly-dont-reorganize": given.get("randomly_reorganize"),
        "--random-order-bucket=none": shuffles,
        "--maxfail=0": given.get("maxfail"),
    }
    users = {
        "plain_flags": [flag for flag, is_needed in plain_flags.items() if is_needed],
        "has_xdist": "numprocesses" in given,
        "uses_workers": uses_workers,
        "distribution": given.get("dist", "no"),
    }
    given.update((name, value) for name, value in OVERRIDES.items() if name in given)
    # A seed that the user fixed is the suite's own. Any other would be a hidden variable.
    if given.get("randomly_seed") == "default":
        given["randomly_seed"] = 0
        config.pluginmanager.set_blocked("randomly")
    if "numprocesses" in given and not keep_workers:
        given.update(numprocesses=0, dist="no", tx=[], distload=False)
    if given.get("basetemp") and not hasattr(config, "workerinput"):
        given["basetemp"] = None
    given["tbstyle"] = "no"
    return users


def tracebacks() -> None:
    """Formatting one that nobody reads takes as long as all the rest of a quick test."""

    def without_frames(_: pytest.Item, error: Any, style: object = None) -> ReprExceptionInfo:
        return ReprExceptionInfo(reprtraceback=ReprTracebackNative([error.exconly()]), reprcrash=error._getreprcrash())

    pytest.Function.repr_failure = without_frames  # type: ignore[assignment]


def long_output(config: pytest.Config) -> None:
    """Keeps only the end of it. What a test captures for itself stays whole."""

    def shorten(capture: Any) -> None:
        snap, file = capture.snap, capture.tmpfile.buffer

        def snap_the_end() -> Any:
            if file.tell() > LONGEST_OUTPUT:
                file.seek(-LONGEST_OUTPUT, os.SEEK_END)
                end = file.read()
                file.seek(0)
                file.truncate()
                file.write(end)
            return snap()

        capture.snap = snap_the_end

    manager: Any = config.pluginmanager.get_plugin("capturemanager")
    with contextlib.suppress(AttributeError):
        shorten(manager._global_capturing.out)
        shorten(manager._global_capturing.err)
