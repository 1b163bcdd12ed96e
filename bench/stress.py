"""`flakelab stress` beside the loops that it replaces, on the same cores."""

from __future__ import annotations

import csv
import os
import tempfile
from pathlib import Path

from common import must, row, table
from suites import TOOLZ

#: From Go's standard library, since every installation has it.
PACKAGES = "container/list container/ring net/url path text/scanner text/tabwriter unicode/utf16"
CORES = os.cpu_count()


def main() -> None:
    table("Stress", "Suite", "Tests", "Loop, s", "flakelab, s", "Ratio")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Both sides start with a warm build cache.
        must(f"go mod init bench && go test -run '^$' {PACKAGES} && go test -race -run '^$' {PACKAGES}", folder)
        ours = must(f"flakelab stress {PACKAGES}", folder)
        tests = list(csv.DictReader((folder / "tests.csv").open()))
        lines = (
            f"{race} -count=10 -run ^{it['test']}$ {it['package']}" for it in tests for race in ("-race=false", "-race")
        )
        (folder / "loop").write_text("\n".join(lines))
        loop = must(f"xargs -P {CORES} -L 1 go test <loop", folder)
        row(
            "Go, 10 runs plain and 10 with `-race`", len(tests), loop.seconds, ours.seconds, loop.seconds / ours.seconds
        )

    file = "toolz/tests/test_itertoolz.py"
    ours = TOOLZ.run(f"flakelab stress {file} && grep -c ,10,pass tests.csv")
    listing = f"pytest -q --collect-only {file} | grep ::"
    loop = TOOLZ.run(
        f"{listing} >ids; for i in $(seq 10); do cat ids; done | xargs -P {CORES} -n 1 pytest -q", limit=1800
    )
    assert ours.status == loop.status == 0
    row(
        "pytest (toolz's itertoolz), 10 runs",
        ours.stdout.split()[-1],
        loop.seconds,
        ours.seconds,
        loop.seconds / ours.seconds,
    )
