"""Writes down each attempt of each test, and shows the failures that were muted."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any

import pytest


def split(config: pytest.Config, nodeid: str) -> tuple[str, str]:
    """A test's file and its name."""
    file, _, name = nodeid.partition("::")
    # With --dist loadgroup, a worker adds the group to the id.
    if name.rfind("@") > name.rfind("]"):
        name = name.rpartition("@")[0]
    return os.path.normpath(os.path.join(str(config.rootpath), file)), name or os.path.basename(file)


class Recorder:
    def __init__(self, config: pytest.Config, folder: str) -> None:
        self._config = config
        self._process = os.getpid()
        descriptor, self._path = tempfile.mkstemp(dir=os.path.join(folder, "calls"))
        os.close(descriptor)
        self._errors: list[str] = []
        #: By id: the worker that ran it, and its attempts.
        self._tests: dict[str, tuple[str, list[dict[str, Any]]]] = {}
        self._unfinished: set[str] = set()
        self._muted: list[pytest.TestReport] = []
        junit = getattr(config.option, "xmlpath", None)
        self._copies = [os.path.abspath(junit)] if junit else []
        self._environment = os.environ.get("TOX_ENV_NAME") or os.environ.get("NOX_CURRENT_SESSION")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(f"{report.nodeid} could not be collected")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        nodeid, when = report.nodeid, report.when
        if nodeid not in self._tests:
            self._tests[nodeid] = (report.node.gateway.id if hasattr(report, "node") else "", [])
        attempts = self._tests[nodeid][1]
        if when == "setup" or not attempts:
            attempts.append({"status": "pass", "millis": 0})
            self._unfinished.add(nodeid)
        attempts[-1]["millis"] += report.duration * 1000
        if when == "teardown":
            self._unfinished.discard(nodeid)
        if report.outcome != "passed" or hasattr(report, "wasxfail"):
            self._note_outcome(report, attempts[-1])

    def _note_outcome(self, report: pytest.TestReport, attempt: dict[str, Any]) -> None:
        is_muted = hasattr(report, "flakelab_muted")
        if is_muted:
            self._muted.append(report)
        if is_muted or str(report.outcome) in ("failed", "rerun", "retried"):
            self._unfinished.discard(report.nodeid)
            if attempt["status"] != "fail":
                crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
                attempt.update(status="fail", message=f"{crash[:1000]}\n\n{report.longreprtext[-3000:]}".strip())
            attempt["stands"] = attempt.get("stands") or report.failed
        # A subtest that is skipped leaves its test as it is.
        elif attempt["status"] == "pass" and not hasattr(report, "context"):
            attempt["status"] = "skip"

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._muted and self._config.option.tbstyle != "no":
            terminalreporter.write_sep("=", "FAILURES MUTED BY THE QUARANTINE")
            for report in self._muted:
                terminalreporter.write_sep("_", report.head_line, yellow=True, bold=True)
                terminalreporter._outrep_summary(report)

    def pytest_unconfigure(self) -> None:
        if os.getpid() != self._process:
            return
        cases: list[dict[str, Any]] = []
        muted = {report.nodeid for report in self._muted}
        # Each worker's tests stay together, since only those share a process.
        for nodeid, (_, attempts) in sorted(self._tests.items(), key=lambda test: test[1][0]):
            if nodeid in self._unfinished:
                attempts.pop()
            for attempt in attempts:
                attempt["millis"] = round(attempt["millis"])
            if attempts:
                file, name = split(self._config, nodeid)
                cases.append({"place": {"file": file}, "name": name, "attempts": attempts})
                if nodeid in muted and not attempts[-1].get("stands"):
                    cases[-1]["is_muted"] = True
        call = {
            "report": {"cases": cases, "errors": self._errors, "copies": self._copies},
            "may_be_retry": bool(self._config.getoption("lf", False)),
            "environment": self._environment,
        }
        with open(self._path, "w", encoding="utf-8", errors="replace") as output:
            output.write(json.dumps(call, ensure_ascii=False))
