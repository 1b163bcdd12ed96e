"""Writes down each attempt of each test, and shows the failures that were muted."""

from __future__ import annotations

import copy
import functools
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
    return _absolute(config, file), name or os.path.basename(file)


@functools.lru_cache(maxsize=None)
def _absolute(config: pytest.Config, file: str) -> str:
    return os.path.normpath(config.rootpath / file)


class Recorder:
    def __init__(self, config: pytest.Config, folder: str) -> None:
        self._config = config
        self._process = os.getpid()
        descriptor, self._path = tempfile.mkstemp(dir=os.path.join(folder, "calls"))
        os.close(descriptor)
        self._errors: list[str] = []
        self._reports: list[pytest.TestReport] = []
        junit = getattr(config.option, "xmlpath", None)
        self._copies = [os.path.abspath(junit)] if junit else []
        self._environment = os.environ.get("TOX_ENV_NAME") or os.environ.get("NOX_CURRENT_SESSION")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._errors.append(f"{report.nodeid} could not be collected")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # One loop at the end is much quicker than work between tests. pytest-retry rewrites a failure's report later.
        self._reports.append(report if report.outcome == "passed" else copy.copy(report))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        muted = [report for report in self._reports if report.outcome == "skipped" and _is_muted(report)]
        if muted and self._config.option.tbstyle != "no":
            terminalreporter.write_sep("=", "FAILURES MUTED BY THE QUARANTINE")
            for report in muted:
                terminalreporter.write_sep("_", report.head_line, yellow=True, bold=True)
                terminalreporter._outrep_summary(report)

    def pytest_unconfigure(self) -> None:
        if os.getpid() != self._process:
            return
        call = {
            "report": {"cases": self._cases(), "errors": self._errors, "copies": self._copies},
            "may_be_retry": bool(self._config.getoption("lf", False)),
            "environment": self._environment,
        }
        with open(self._path, "w", encoding="utf-8", errors="replace") as output:
            output.write(json.dumps(call, ensure_ascii=False, check_circular=False))

    def _cases(self) -> list[dict[str, Any]]:
        if self._config.pluginmanager.has_plugin("dsession"):
            # Each worker's tests stay together, since only those share a process.
            self._reports.sort(key=lambda report: report.node.gateway.id if hasattr(report, "node") else "")
        cases: dict[str, dict[str, Any]] = {}
        unfinished = set()
        for report in self._reports:
            nodeid, when = report.nodeid, report.when
            case = cases.get(nodeid)
            if case is None:
                file, name = split(self._config, nodeid)
                case = cases[nodeid] = {"place": {"file": file}, "name": name, "attempts": []}
            attempts = case["attempts"]
            if when == "setup" or not attempts:
                attempts.append({"status": "pass", "millis": 0})
                unfinished.add(nodeid)
            attempts[-1]["millis"] += int(report.duration * 1000 + 0.5)
            if report.outcome != "passed" or hasattr(report, "wasxfail"):
                _note_outcome(report, case)
            if when == "teardown" or attempts[-1]["status"] == "fail":
                unfinished.discard(nodeid)
        for nodeid in unfinished:
            cases[nodeid]["attempts"].pop()
        return [case for case in cases.values() if case["attempts"]]


def _is_muted(report: pytest.TestReport) -> bool:
    return hasattr(report, "flakelab_muted")


def _note_outcome(report: pytest.TestReport, case: dict[str, Any]) -> None:
    attempt = case["attempts"][-1]
    if _is_muted(report) or str(report.outcome) in ("failed", "rerun", "retried"):
        if attempt["status"] != "fail":
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            attempt.update(status="fail", message=f"{crash[:1000]}\n\n{report.longreprtext[-3000:]}".strip())
        attempt["stands"] = attempt.get("stands") or report.failed
        case["is_muted"] = (case.get("is_muted") or _is_muted(report)) and not attempt["stands"]
    # A subtest that is skipped leaves its test as it is.
    elif attempt["status"] == "pass" and not hasattr(report, "context"):
        attempt["status"] = "skip"
