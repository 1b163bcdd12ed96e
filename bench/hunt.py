"""`flakelab hunt` beside flake-exorcist, and beside one plain run of a suite that has no flaky test."""

from __future__ import annotations

import json
import statistics

from common import TOOLZ, Suite, row, table

EXORCIST = "flake-exorcist==0.1.0"
#: One of logzero's tests writes to the machine's syslog.
NO_SYSLOG = "--deselect tests/test_logzero.py::test_default_logger_syslog_only"
FLAKY = [
    Suite("shop", "examples/shop"),
    Suite("clash", "testdata/pytest/clash"),
    Suite("logzero", "logzero==1.6.3", ("pytest==8.3.5",), options=NO_SYSLOG),
    Suite("ansel", "ansel==0.1.1", ("pyfakefs==6.3.2", "pytest==8.3.5", "six==1.17.0")),
]
SCIENCE = ("matplotlib==3.9.2", "numpy==2.1.3", "pandas==2.2.3", "scipy==1.14.1", "sympy==1.13.3")
GREEN = [
    TOOLZ,
    Suite("more-itertools", "more-itertools==10.5.0", ("pytest==8.3.5",), "tests"),
    Suite("networkx", "networkx==3.4.2", ("pytest==8.3.5", *SCIENCE), "networkx/classes"),
]


def flaky() -> None:
    table("Hunt, on suites with flaky tests", "Suite", "Findings", "flakelab, s", "flake-exorcist, s", "Ratio")
    ratios = []
    for suite in FLAKY:
        ours = suite.run(f"flakelab hunt {suite.paths} --json --seed 1")
        theirs = suite.run(f"exorcist hunt {suite.paths} --json --seed 1", EXORCIST)
        ratios.append(theirs.seconds / ours.seconds)
        row(suite.name, len(json.loads(ours.stdout)["findings"]), ours.seconds, theirs.seconds, ratios[-1])
    row("Geometric mean", "", "", "", statistics.geometric_mean(ratios))


def green() -> None:
    table("Hunt, on suites without any", "Suite", "Tests", "Plain pytest, s", "flakelab, s", "Plain runs")
    for suite in GREEN:
        plain = suite.run(f"pytest -q {suite.paths}")
        ours = suite.run(f"flakelab hunt {suite.paths} --json --seed 1")
        assert plain.status == ours.status == 0
        tests = json.loads(ours.stdout)["verdicts"]["deterministic_pass"]
        row(suite.name, tests, plain.seconds, ours.seconds, ours.seconds / plain.seconds)
