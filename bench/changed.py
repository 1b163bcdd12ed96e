"""`hunt --changed` on changes that each add one planted fault, beside ten plain repeats of what they add."""

from __future__ import annotations

import ast
import json
import shlex
from typing import Any

from common import row, table
from suites import FLAKY, REPOSITORY, Suite

SUITES = [
    *(suite for suite in FLAKY if suite.is_planted and suite.name != "wide"),
    Suite(
        "awkward",
        "testdata/pytest/awkward",
        ("pytest-cov", "pytest-randomly", "pytest-rerunfailures"),
        options="-o pythonpath=src --cov-fail-under=0",
    ),
]
GIT = "git -c user.name=bench -c user.email=bench@example.com"


def added_by(case: dict[str, Any]) -> str:
    """The culprit, or else the test itself."""
    has_culprit = "culprits" in case and case["causes"] != ["needs-setup"]
    return str(case["culprits"][0][0] if has_culprit else case["test"])


def as_a_change(suite: Suite, added: str) -> str:
    """A script that commits the suite without that test or file, and then puts it back."""
    file, _, name = added.partition("::")
    lines = (REPOSITORY / suite.source / file).read_text().splitlines()
    functions = [it for it in ast.parse("\n".join(lines)).body if isinstance(it, ast.FunctionDef) and it.name == name]
    remove = f"rm {file}"
    for it in functions:
        first = it.decorator_list[0].lineno if it.decorator_list else it.lineno
        remove = f"sed -i {first},{it.end_lineno}d {file}"
    commit = f"git init -qb main && git add -A && {GIT} commit -qm base"
    return f"cp {file} ../whole && {remove} && {commit} && cp ../whole {file}"


def main() -> None:
    table("Changes", "Suite", "Changes", "`--changed` catches", "Ten repeats catch", "Others blamed", "Mean time, s")
    for suite in SUITES:
        cases = [case for case in suite.cases() if "causes" in case]
        caught = repeated = blamed = seconds = 0.0
        for case in cases:
            added = added_by(case)
            hunt = "flakelab hunt --changed --json --seed 1 --fail-on flaky,environment-dependent"
            ran = suite.run(f"{as_a_change(suite, added)} && {hunt}")
            found = {finding["test"] for finding in json.loads(ran.stdout)["findings"]}
            caught += ran.status == 1 and case["test"] in found
            blamed += len(found - {it["test"] for it in cases if added in (added_by(it), it["test"])})
            seconds += ran.seconds
            repeats = suite.run(f"for n in $(seq 10); do pytest -q {shlex.quote(added)} >&2 || exit 1; done")
            repeated += repeats.status == 1
        row(suite.name, len(cases), int(caught), int(repeated), int(blamed), seconds / len(cases))
