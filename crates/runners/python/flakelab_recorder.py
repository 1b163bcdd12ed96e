"""Records a pytest run for `flakelab run`, and everything other than a failed test that could have failed it.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import atexit
import json
import os
import sys
from typing import Any, Generator

import pytest

#: Taken out of the environment, so that a pytest that a test starts does not record too.
_OUTPUT = os.environ.pop("FLAKELAB_RECORD_TO", None)
#: A file that lists the tests to run again. pytest-xdist's workers need it as well.
_RETRY = os.environ.get("FLAKELAB_RERUN_ONLY")


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    # A retry must not overwrite the first run's coverage, or fail its threshold.
    if _RETRY:
        early_config.known_args_namespace.no_cov = True
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    if _RETRY:
        vars(config.option).update(xmlpath=None, no_cov=True, maxfail=0)
    config.pluginmanager.register(Annotator(config))
    if _OUTPUT and not hasattr(config, "workerinput"):
        recorder = Recorder(config)
        config.pluginmanager.register(recorder)
        atexit.register(recorder.write, _OUTPUT, os.getpid())


def _split(config: pytest.Config, nodeid: str) -> tuple[str, str]:
    file, _, name = nodeid.partition("::")
    # With --dist loadgroup, a worker adds the group to the id.
    if name.rfind("@") > name.rfind("]"):
        name = name.rpartition("@")[0]
    return os.path.normpath(os.path.join(str(config.rootpath), file)), name or os.path.basename(file)


class Annotator:
    """Runs wherever tests do."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._shared_fixture_broke = False

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if _RETRY:
            with open(_RETRY, encoding="utf-8") as file:
                wanted = {tuple(test) for test in json.load(file)}
            self._config.hook.pytest_deselected(
                items=[it for it in items if _split(self._config, it.nodeid) not in wanted]
            )
            items[:] = [item for item in items if _split(self._config, item.nodeid) in wanted]

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        self._shared_fixture_broke |= fixturedef.scope != "function"

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        # pytest blames the last test for a fixture that was torn down after it.
        if report.failed and report.when == "teardown" and self._shared_fixture_broke:
            report.flakelab_outside = True
        self._shared_fixture_broke = False


class Recorder:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._errors: list[str] = []
        #: By id: the worker that ran it, and its attempts.
        self._tests: dict[str, tuple[str, list[dict[str, Any]]]] = {}
        self._unfinished: set[str] = set()
        self._failed_reports = 0
        self._has_finished = False
        junit = getattr(config.option, "xmlpath", None)
        self._copies = [os.path.abspath(junit)] if junit else []

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._failed_reports += 1
            self._errors.append(f"{report.nodeid} could not be collected")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        worker = report.node.gateway.id if hasattr(report, "node") else ""
        attempts = self._tests.setdefault(report.nodeid, (worker, []))[1]
        if report.when == "setup" or not attempts:
            attempts.append({"status": "pass", "millis": 0})
        attempt = attempts[-1]
        attempt["millis"] += report.duration * 1000
        is_failure = report.failed or str(report.outcome) in ("rerun", "retried")
        self._failed_reports += report.failed and not hasattr(report, "wasxfail")
        if is_failure and attempt["status"] != "fail":
            crash = getattr(getattr(report.longrepr, "reprcrash", None), "message", "")
            attempt.update(status="fail", message=f"{crash[:1000]}\n\n{report.longreprtext[-3000:]}".strip())
        elif (
            attempt["status"] == "pass"
            and not hasattr(report, "context")
            and (report.skipped or hasattr(report, "wasxfail"))
        ):
            attempt["status"] = "skip"
        if hasattr(report, "flakelab_outside") and report.failed:
            self._errors.append(f"a shared fixture may have failed in its teardown, after {report.nodeid}")
        if report.when not in ("setup", "call", "teardown"):
            self._errors.append(f"a worker crashed in {report.nodeid}")
        (self._unfinished.discard if report.when == "teardown" or is_failure else self._unfinished.add)(report.nodeid)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, None]:
        # A plugin may fail the run for a reason of its own, with the very status that failed tests have given it.
        status, tests_failed = session.exitstatus, session.exitstatus == pytest.ExitCode.TESTS_FAILED
        if tests_failed:
            session.exitstatus = untouched = _Status(status)
        if (yield).excinfo:
            self._errors.append("a hook stopped pytest as the session ended")
        if tests_failed and session.exitstatus is not untouched:
            self._errors.append("a plugin set the exit status")
        elif tests_failed:
            session.exitstatus = status
        if session.testsfailed > self._failed_reports:
            self._errors.append("a plugin failed the run, as a coverage threshold does")
        options = vars(self._config.option)
        if tests_failed and options.get("no_cov_on_fail") and options.get("cov_source") and not options.get("no_cov"):
            self._errors.append("--no-cov-on-fail kept any coverage threshold from being checked")
        reporter: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        most_warnings = getattr(reporter, "_get_max_warnings", lambda: None)()
        if most_warnings is not None and len(reporter.stats.get("warnings", ())) > most_warnings:
            self._errors.append("there are more warnings than --max-warnings allows")
        if len(self._tests) < session.testscollected and not self._config.option.collectonly:
            self._errors.append(f"pytest stopped after {len(self._tests)} of {session.testscollected} tests")
        self._has_finished = True

    def write(self, path: str, process: int) -> None:
        if os.getpid() != process:
            return
        if not self._has_finished or self._unfinished:
            self._errors.append("pytest did not finish its run")
        cases = []
        # Each worker's tests stay together, since only those share a process.
        for nodeid, (_, attempts) in sorted(self._tests.items(), key=lambda test: test[1][0]):
            file, name = _split(self._config, nodeid)
            finished = attempts[:-1] if nodeid in self._unfinished else attempts
            rounded = [{**attempt, "millis": round(attempt["millis"])} for attempt in finished]
            cases += [{"place": {"file": file}, "name": name, "attempts": rounded}] if rounded else []
        with open(path, "w", encoding="utf-8", errors="replace") as output:
            json.dump(
                {"format": "pytest", "cases": cases, "errors": self._errors, "copies": self._copies},
                output,
                ensure_ascii=False,
            )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_unconfigure(self) -> Generator[None, Any, None]:
        # What goes wrong from here on ends Python with status 1, just as a failed test does.
        report_exception = sys.excepthook

        def on_exception(*exception: Any) -> None:
            self._errors.append("pytest raised an exception as it ended")
            report_exception(*exception)

        sys.excepthook = on_exception
        if (yield).excinfo:
            self._errors.append("a hook stopped pytest as it ended")


class _Status(int):
    """An exit status that can be told from an equal one that a plugin has put in its place."""
