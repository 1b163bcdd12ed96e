"""The tools that diagnose a whole suite: how each is started, and how its answers are marked."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from suites import Suite

ORDER = {"polluted", "needs-setup", "import"}


class Answer(NamedTuple):
    test: str
    verdict: str
    #: A tool that names only a dimension is credited with each cause in it.
    causes: set[str]
    culprits: list[str]


class Marks(NamedTuple):
    seconds: float
    #: None if the suite has nothing to find.
    right: int | None
    false_alarms: int
    has_reported: bool = True

    def __str__(self) -> str:
        right = "" if self.right is None else f", {self.right} right"
        alarms = f", {self.false_alarms} false" if self.false_alarms else ""
        return f"{self.seconds:.1f} s" + (right + alarms if self.has_reported else ", no report")


class Diagnoser(NamedTuple):
    name: str
    package: str
    command: str
    read: Callable[[Any], Iterator[Answer]]

    def mark(self, suite: Suite, flags: str = "") -> Marks:
        ran = suite.run(self.command.format(paths=suite.paths, flags=flags), self.package, limit=600)
        try:
            answers = {answer.test: answer for answer in self.read(json.loads(ran.stdout))}
        except ValueError:
            return Marks(ran.seconds, 0, 0, has_reported=False)
        right = sum(_is_right(answers.pop(case["test"], None), case) for case in suite.cases())
        return Marks(ran.seconds, right if suite.cases() else None, len(answers) if suite.is_planted else 0)


def _is_right(answer: Answer | None, case: dict[str, Any]) -> bool:
    if answer is None or answer.verdict != case.get("verdict", "flaky"):
        return False
    causes = set(case.get("causes", []))
    needs_culprits = "culprits" in case and bool(causes & ORDER)
    return causes <= answer.causes and (not needs_culprits or set(answer.culprits) in map(set, case["culprits"]))


def _flakelab(report: Any) -> Iterator[Answer]:
    for found in report["findings"]:
        yield Answer(found["test"], found["verdict"], set(found["causes"]), found["culprits"])


def _exorcist(report: Any) -> Iterator[Answer]:
    dimensions = {"order": ORDER, "seed": {"hash-seed", "random"}, "environment": {"timezone", "locale"}}
    for test in report["genuinely_failing"]:
        yield Answer(test, "deterministic_fail", set(), [])
    for found in report["environment_dependent"]:
        yield Answer(found["node_id"], "environment_dependent", dimensions["environment"], [])
    for found in report["findings"]:
        cause, polluter = (found["primary_cause"] or {}).get("root_cause", ""), found["polluter_node_id"]
        yield Answer(found["node_id"], found["verdict"], dimensions.get(cause, {cause}), [polluter] if polluter else [])


def _whyflaky(report: Any) -> Iterator[Answer]:
    seeds = {"hashseed": "hash-seed", "rngseed": "random"}
    for found in report["flakes"]:
        diagnosis = found.get("diagnosis") or {}
        causes = ORDER if found["kind"].startswith("order") else {seeds[it] for it in diagnosis.get("implicated", [])}
        yield Answer(found["test_id"], "flaky", causes, diagnosis.get("polluters", []))


FLAKELAB = Diagnoser("flakelab", "", "flakelab hunt {paths} --json --seed 1 {flags}", _flakelab)
PEERS = [
    Diagnoser("flake-exorcist", "flake-exorcist==0.1.0", "exorcist hunt {paths} --json --seed 1", _exorcist),
    Diagnoser("whyflaky", "whyflaky==0.1.0", "whyflaky scan . -q --json ../out.json >&2; cat ../out.json", _whyflaky),
]
