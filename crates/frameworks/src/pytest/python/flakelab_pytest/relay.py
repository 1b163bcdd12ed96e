"""Streams each test's outcome as it happens, so that a crash or a hang loses one test."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any, Generator

import pytest

from . import channel, setup
from .frames import source

_LONGEST_LINE = 10_000
_MOST_FRAMES = 4


class Failures:
    """Describes each failure on its report, which pytest-xdist carries from a worker to the controller."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.failed or not call.excinfo:
            return
        if _is_our_doing(call.excinfo):
            report.flakelab = "skipped"
            return
        report.flakelab_variables = setup.changed_variables()
        frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(call.excinfo.tb)]
        # The test's own line says best whether two failures are one: deeper code may be imported from elsewhere.
        own = [frame for frame in frames if frame[0] == str(item.path)] or [
            it for it in frames if setup.is_project_file(it[0])
        ]
        failure: dict[str, Any] = {"signature": call.excinfo.typename}
        for file, line in own[-1:]:
            failure["signature"] += f" at {setup.relative(file)}:{line}"
            failure["location"] = {"file": setup.relative(file), "line": line or 0}
        in_project = [frame for frame in frames if setup.is_project_file(frame[0])][-_MOST_FRAMES:]
        failure["traceback"] = [f"{setup.relative(file)}:{line}: {source(file, line)}" for file, line in in_project]
        report.flakelab = {"failed": {**failure, "message": _first_line(call.excinfo.exconly(True))}}


def _is_our_doing(error: pytest.ExceptionInfo[BaseException]) -> bool:
    # Pointing the C library at a locale that flakelab built hides the system's own.
    if error.type is getattr(sys.modules.get("locale"), "Error", None):
        return "FLAKELAB_BUILT_LOCALE" in os.environ
    # Hypothesis refuses to run a method a second time in one process.
    return error.typename == "FailedHealthCheck" and "different executors" in str(error.value)


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:_LONGEST_LINE]


class Relay:
    def __init__(self) -> None:
        #: The name that flakelab knows a test by, where that is not its id in this process.
        self.aliases: dict[str, str] = {}
        self.keeps_transcripts = setup.MODE == "workers"
        self.last_failed = False
        self.worker = 0
        self._outcomes: dict[str, Any] = {}

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            lines = report.longreprtext.strip().splitlines() or [""]
            error = next((line for line in reversed(lines) if line.startswith("E ")), "E " + lines[0])
            channel.send("variables", setup.changed_variables())
            channel.send("uncollected", {"unit": report.nodeid or ".", "error": _first_line(error[2:])})

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._outcomes[nodeid] = "passed"
        channel.send("started", self.aliases.get(nodeid, nodeid))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        nodeid = report.nodeid
        is_subtest = hasattr(report, "context")
        if report.failed and isinstance(self._outcomes.get(nodeid), str):
            self._outcomes[nodeid] = self._failure(report)
        elif (
            self._outcomes.get(nodeid) == "passed"
            and not is_subtest
            and (report.skipped or hasattr(report, "wasxfail"))
        ):
            self._outcomes[nodeid] = "skipped"
        # pytest-xdist reports a crashed worker's test in a phase of its own.
        if report.when not in ("setup", "call") and nodeid in self._outcomes:
            outcome = self._outcomes.pop(nodeid)
            self.last_failed = isinstance(outcome, dict)
            worker = int(report.node.gateway.id.lstrip("gw")) if hasattr(report, "node") else self.worker
            channel.send("ended", {"test": self.aliases.get(nodeid, nodeid), "outcome": outcome, "worker": worker})

    def _failure(self, report: pytest.TestReport) -> Any:
        channel.send("variables", getattr(report, "flakelab_variables", {}))
        outcome = getattr(report, "flakelab", None)
        if outcome is None:
            kind = "error" if report.when in ("setup", "call", "teardown") else "crash"
            outcome = {"failed": {"kind": kind, "signature": kind, "message": _first_line(report.longreprtext)}}
        if self.keeps_transcripts and isinstance(outcome, dict):
            sections = "".join(f"\n--- {title} ---\n{text}" for title, text in report.sections)
            outcome["failed"]["transcript"] = report.longreprtext + sections[-1_000_000:]
        return outcome
