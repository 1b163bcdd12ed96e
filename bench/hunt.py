"""`flakelab hunt` beside its peers, and beside one plain run."""

from __future__ import annotations

import json
import statistics

from common import row, table
from diagnosers import FLAKELAB, PEERS
from suites import FLAKY, GREEN, SHOP, WIDE, Suite


def flaky() -> None:
    _compare("Suites with flaky tests", FLAKY, "")


def green() -> None:
    _compare("Suites without any", GREEN, "--dimensions order,environment,parallel,seed")


def _compare(title: str, suites: list[Suite], flags: str) -> None:
    table(title, "Suite", "Known", "Plain pytest", "flakelab", *(it for peer in PEERS for it in (peer.name, "Ratio")))
    ratios: list[list[float]] = [[] for _ in PEERS]
    for suite in suites:
        plain, ours = suite.run(f"pytest -q {suite.paths}"), FLAKELAB.mark(suite, flags)
        cells: list[object] = []
        for peer, its_ratios in zip(PEERS, ratios, strict=True):
            theirs = peer.mark(suite)
            if theirs.has_reported:
                its_ratios.append(theirs.seconds / ours.seconds)
            cells += [theirs, its_ratios[-1] if theirs.has_reported else ""]
        row(suite.name, len(suite.cases()), f"{plain.seconds:.1f} s", ours, *cells)
    row("Geometric mean", "", "", "", *(it for each in ratios for it in ("", statistics.geometric_mean(each))))


def one_test() -> None:
    table("One known test", "Test", "flakelab", "Peer", "Its result", "Ratio")
    pollution = "detect-test-pollution --tests tests --failing-test {}", "detect-test-pollution==1.2.0"
    doctor = "pytest -q {} --doctor --doctor-json ../out.json >&2; cat ../out.json", "pytest-flakedoctor==0.1.2"
    for suite, name, (command, package), right_answer in [
        (WIDE, "test_default_row_limit", pollution, "is: tests/test_reports.py::test_report[1717]"),
        (SHOP, "test_tag_line", doctor, '"flaky-hashseed"'),
        (SHOP, "test_coupon_starts_with_a_letter", doctor, '"flaky-rng"'),
    ]:
        case = next(case for case in suite.cases() if case["test"].endswith(name))
        ours = suite.run(f"flakelab hunt --only {case['test']} --json --seed 1")
        found = [(it["causes"], [it["culprits"]]) for it in json.loads(ours.stdout)["findings"]]
        theirs = suite.run(command.format(case["test"]), package)
        row(
            f"{suite.name}, `{case['causes'][0]}`",
            _result(ours.seconds, found == [(case["causes"], case.get("culprits", [[]]))]),
            package.replace("==", " "),
            _result(theirs.seconds, right_answer in theirs.stdout),
            theirs.seconds / ours.seconds,
        )


def _result(seconds: float, is_right: bool) -> str:
    return f"{seconds:.1f} s, {'right' if is_right else 'not right'}"
