"""Hunts on generated suites that are large or costly in one way each, and a hunt in shards."""

from __future__ import annotations

import contextlib
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from common import must, row, run, table
from suites import SHOP

HUNT = "flakelab hunt --json --seed 1"
#: Prints the peak memory of the process itself, without that of the tests.
WITH_MEMORY = f"{HUNT} & while grep VmHWM /proc/$!/status >>../memory; do sleep 0.2; done"
SLOW_FIXTURE = "import time, pytest\n@pytest.fixture(scope='session', autouse=True)\ndef model(): time.sleep(20)\n"
COMPUTE = """
import builtins, time
def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: sum(range(10_000))
builtins.compute = compute
"""
BUILD_OUTPUT = """
    git init -q && echo build >.gitignore && git add . && git -c user.name=a -c user.email=a@b commit -qm a
    for folder in $(seq 1000); do
        mkdir -p build/$folder && head -c 2000000 /dev/urandom | split -b 20000 - build/$folder/
    done
"""


@contextlib.contextmanager
def project(tests: int, body: str = "pass", conftest: str = "") -> Iterator[Path]:
    """The first file has a victim and a test that depends on the hash seed, and the last has the polluter."""
    files = {
        f"test_m{file:03}.py": "".join(f"def test_{test}(): {body}\n" for test in range(100))
        for file in range(tests // 100)
    }
    files["test_a.py"] = (
        "from app import STATE\ndef test_victim(): assert not STATE\ndef test_hash(): assert hash('a') % 2\n"
    )
    files["test_z.py"] = "from app import STATE\ndef test_polluter(): STATE.append(1)\n"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, "project")
        root.mkdir()
        for name, text in {**files, "app.py": "STATE = []\n", "conftest.py": conftest}.items():
            (root / name).write_text(text)
        yield root


def _right(report: str) -> str:
    causes = sorted(it["causes"] for it in json.loads(report)["findings"])
    return "right" if causes == [["hash-seed"], ["polluted"]] else "not right"


def _measure(name: str, root: Path) -> None:
    plain, hunt = (run(script, root, SHOP.environment(), limit=1800) for script in ("pytest -q", WITH_MEMORY))
    megabytes = int((root.parent / "memory").read_text().split()[-2]) // 1024
    row(name, plain.seconds, hunt.seconds, _right(hunt.stdout), megabytes)


def sizes() -> None:
    table("Scale", "Suite", "Plain pytest, s", "flakelab, s", "Findings", "Own memory, MB")
    for name, generated in [
        ("5,000 tests", project(5_000)),
        ("50,000 tests", project(50_000)),
        ("200 tests", project(200)),
        ("200 tests, 5 s of imports", project(200, conftest="import time\nwhile time.process_time() < 5: pass\n")),
        ("200 tests, a 20 s session fixture", project(200, conftest=SLOW_FIXTURE)),
    ]:
        with generated as root:
            _measure(name, root)
    with project(200) as root:
        must(BUILD_OUTPUT, root)
        _measure("200 tests, 100,000 ignored files of 2 GB", root)
        start = statistics.median(must("flakelab hunt --help", root).seconds for _ in range(21))
    print(f"\nflakelab starts in {start * 1000:.0f} ms, with a shell around it.")


def shards() -> None:
    table("Shards", "One hunt, s", "Four shards, s", "Slowest", "Merged findings")

    def hunt(flags: str) -> tuple[float, str]:
        with project(400, body="compute(0.15)", conftest=COMPUTE) as root:
            ran = run(f"{HUNT} {flags}", root, SHOP.environment(), limit=1800)
            return ran.seconds, ran.stdout

    whole, _ = hunt("")
    times, reports = zip(*(hunt(f"--shard {index}/4") for index in range(1, 5)), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        for index, report in enumerate(reports):
            Path(folder, f"{index}.json").write_text(report)
        merged = run("flakelab merge . --json", Path(folder))
    row(whole, ", ".join(f"{it:.1f}" for it in times), f"{max(times) / whole:.0%}", _right(merged.stdout))
