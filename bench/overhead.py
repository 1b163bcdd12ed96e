"""What `flakelab run` adds to a pytest run."""

from __future__ import annotations

import statistics
import tempfile
from pathlib import Path

from common import must, row, table
from suites import SHOP

FILES, TESTS_IN_EACH, PAIRS = 100, 50, 21


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in range(FILES):
            tests = (f"def test_{test}():\n    assert {test} + 1\n" for test in range(TESTS_IN_EACH))
            (folder / f"test_{file}.py").write_text("".join(tests))
        (folder / ".gitignore").write_text("__pycache__\n")
        must("git init -q . && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a", folder)
        must("pytest -q", folder, variables())
        table("Overhead of run", "5,000 tests", "Plain pytest, ms", "Added, ms", "Allowed, ms")
        measure("Recording", "", folder)
        must("flakelab quarantine add test_0.py::test_0", folder)
        measure("With a quarantine and `--retries 2`", "--retries 2", folder)


def variables() -> dict[str, str]:
    """With bytecode cached, pytest is at its quickest and the allowance at its least."""
    return SHOP.environment() | {"PYTHONDONTWRITEBYTECODE": ""}


def measure(title: str, flags: str, folder: Path) -> None:
    """The two commands take turns, so that a slow minute falls on both."""
    commands = ["pytest -q", f"flakelab run {flags} -- pytest -q"]
    pairs = [[must(command, folder, variables()).seconds * 1000 for command in commands] for _ in range(PAIRS)]
    plain = statistics.median(pair[0] for pair in pairs)
    row(title, round(plain), round(statistics.median(pair[1] - pair[0] for pair in pairs)), round(plain * 0.03 + 50))
