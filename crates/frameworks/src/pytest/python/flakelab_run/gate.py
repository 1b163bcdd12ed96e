"""Retries and mutes failures before pytest counts them, so that -x, thresholds and the exit status work as ever."""

from __future__ import annotations

import re
import sys
from typing import Any, Generator

import pytest

from .recorder import split

#: pytest counts these parts of a unittest case as its call.
_UNITTEST_FIXTURES = {"_callSetUp", "_callTearDown", "_callCleanup"}


class Gate:
    def __init__(self, session: pytest.Session, retries: int, muted: str | None) -> None:
        self._config = session.config
        self._retries = retries
        self._muted = muted
        self._tear_down = session._setupstate.teardown_exact
        vars(session._setupstate)["teardown_exact"] = self._tear_down_in_two_steps
        self._item: Any = None
        self._attempts_before = 0
        self._will_retry = False
        #: The fixtures that the test shares are gone, so another attempt would not meet what this one met.
        self._is_past_retrying = False
        self._raised: pytest.ExceptionInfo[BaseException] | None = None
        self._converted: list[tuple[Any, str]] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: pytest.Item | None) -> Generator[None, Any, None]:
        self._is_past_retrying = self._will_retry = False
        if self._item is item:
            yield
            return
        self._item, self._attempts_before = item, 0
        # doctest empties these after a run.
        names = dict(item.dtest.globs) if hasattr(item, "dtest") else None
        outcome = yield
        try:
            while self._will_retry and not outcome.excinfo:
                self._attempts_before += 1
                _renew(item, names)
                # Through the hook, so that each attempt has a time-out and a warning filter of its own.
                item.ihook.pytest_runtest_protocol(item=item, nextitem=nextitem)
        finally:
            self._item = None

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        self._raised = call.excinfo

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.outcome == "passed":
            return
        if report.outcome == "failed" and self._item is not None and self._item.nodeid == report.nodeid:
            self._convert(report)
        # Each hook costs every test some time, so this one waits until it is needed.
        if report.outcome == "rerun" and not self._config.pluginmanager.is_registered(_RerunStatus):
            self._config.pluginmanager.register(_RerunStatus)

    def _convert(self, report: Any) -> None:
        frames = self._raised.traceback if self._raised else ()
        is_in_body = report.when == "call" and not any(frame.name in _UNITTEST_FIXTURES for frame in frames)
        if self._will_retry or self._may_retry(is_in_body) and not self._is_past_retrying:
            self._will_retry = True
            report.outcome = "rerun"
        elif is_in_body and self._is_muted():
            report.outcome = "skipped"
            report.wasxfail = "muted by the quarantine"
            report.flakelab_muted = True
        else:
            return
        self._converted.append((report, report.outcome))
        # pytest 9 has counted a failed subtest by now, and would fail its test for it.
        counts = getattr(sys.modules.get("_pytest.subtests"), "failed_subtests_key", None)
        if counts is not None:
            self._config.stash.get(counts, {}).clear()

    def _may_retry(self, is_in_body: bool) -> bool:
        # A fixture that always fails is broken, whichever test uses it. So it is not muted, but has a second chance.
        has_second_chance = not is_in_body and self._attempts_before == 0 and self._is_muted()
        return self._attempts_before < self._retries or has_second_chance

    def _is_muted(self) -> bool:
        file, name = split(self._config, self._item.nodeid)
        names = (name, name.partition("[")[0]) if file.endswith(".py") else (name,)
        return self._muted is not None and any(re.fullmatch(self._muted, f"{file}::{name}") for name in names)

    def _tear_down_in_two_steps(self, nextitem: Any) -> None:
        """The test's own fixtures, and then, unless it is to run again, those that the next test does not need."""
        if self._item is None:
            return self._tear_down(nextitem)
        self._is_past_retrying = False
        # A fixture that keeps a screenshot of a failure still has to see one.
        for report, _ in self._converted:
            report.outcome = "failed"
        try:
            self._tear_down(self._item.parent)
        except BaseException:
            self._will_retry |= self._may_retry(is_in_body=False)
            raise
        finally:
            while self._converted:
                report, report.outcome = self._converted.pop()
            if not self._will_retry:
                self._is_past_retrying = True
                self._tear_down(nextitem)


class _RerunStatus:
    @staticmethod
    def pytest_report_teststatus(report: Any) -> tuple[str, str, tuple[str, dict[str, bool]]] | None:
        return ("rerun", "R", ("RERUN", {"yellow": True})) if report.outcome == "rerun" else None


def _renew(item: Any, doctest_names: dict[str, Any] | None) -> None:
    """Drops what pytest has kept of a failed attempt."""
    item._report_sections.clear()
    if doctest_names is not None:
        item.dtest.globs.update(doctest_names)
    if getattr(item, "_instance", None) is not None:
        del item._instance
        item._obj = None
    if hasattr(item, "_initrequest"):
        item._initrequest()
        for definitions in item._fixtureinfo.name2fixturedefs.values():
            for definition in definitions:
                if definition.cached_result is not None and definition.cached_result[2] is not None:
                    definition.finish(item._request)
