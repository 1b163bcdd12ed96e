"""The history with 10,000 tests and 1,000 runs: ingest, queries, pages, and a server that is killed."""

from __future__ import annotations

import contextlib
import json
import os
import random
import socket
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import must, row, run, table

TESTS, RUNS = 10_000, 1_000
PAGES = ["/", "/?q=module_7", "/test?test=test_case_50", "/runs", "/runs/999", "/quarantine"]


def report(run_number: int, tests: int = TESTS) -> str:
    """One test in 50 is flaky, one in 1,000 regresses at run 900, and every 200th run is an outage."""
    rng = random.Random(run_number)

    def case(test: int) -> str:
        is_flaking = test % 50 == 0 and rng.random() < 0.05
        fails = is_flaking or (test % 1000 == 7 and run_number >= 900) or run_number % 200 == 100
        inner = f'<failure message="timed out after {rng.randrange(900)} ms">at line 12</failure>' if fails else ""
        names = f'classname="shop.module_{test // 40}.Cases" name="test_case_{test}"'
        return f'<testcase {names} time="{rng.expovariate(20):.3f}">{inner}</testcase>'

    return f"<testsuite>{''.join(map(case, range(tests)))}</testsuite>"


@contextlib.contextmanager
def server(folder: Path, database: str, port: int) -> Iterator[None]:
    """Ends with `kill -9`."""
    command = ["flakelab", "serve", "--db", database, "--listen", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as process:
        assert process.stderr and b"serving" in process.stderr.readline()
        try:
            yield
        finally:
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def slowest_page(folder: Path, database: str, is_busy: bool) -> str:
    """The highest 95th percentile among the pages. When busy, a new run arrives before every request."""
    port, worst = free_port(), (0.0, "")
    (folder / "small.xml").write_text(report(1, 10))
    with server(folder, database, port):
        for page in PAGES:
            times = []
            for _ in range(40):
                if is_busy:
                    must(f"flakelab ingest small.xml --db {database} --run-id {time.time_ns()}", folder)
                began = time.perf_counter()
                urllib.request.urlopen(f"http://127.0.0.1:{port}{page}").read()
                times.append(time.perf_counter() - began)
            worst = max(worst, (statistics.quantiles(times, n=20)[-1], page))
    return f"{worst[0] * 1000:.0f} ms (`{worst[1]}`)"


def uploads_while_killed(folder: Path, database: str) -> str:
    port, clients, each = free_port(), 50, 6
    (folder / "small.xml").write_text(report(1, 500))
    flags = f"--db http://127.0.0.1:{port} --project crowd"

    def client(number: int) -> int:
        """Repeats each upload until it is acknowledged, as the outbox would."""
        command = f"flakelab ingest small.xml {flags} --run-id {number}"
        return sum(any(run(f"{command}-{nth}", folder).status == 0 for _ in range(10)) for nth in range(each))

    with ThreadPoolExecutor(clients) as pool:
        uploads = [pool.submit(client, number) for number in range(clients)]
        for _ in range(3):
            with server(folder, database, port):
                time.sleep(0.7)
        with server(folder, database, port):
            acknowledged = sum(upload.result() for upload in uploads)
            stored = json.loads(must(f"flakelab show --json test_case_1 {flags}", folder).stdout)["runs"]
    return f"{acknowledged} acknowledged, {stored} stored"


def main() -> None:
    table("History", "Measure", "Result")
    os.environ["SSL_CERT_FILE"] = os.environ["TEST_POSTGRES_CA"]
    postgres = os.environ["TEST_POSTGRES"] + "/postgres"
    with tempfile.TemporaryDirectory() as name:
        folder, seconds = Path(name), 0.0
        for number in range(RUNS):
            (folder / "report.xml").write_text(report(number))
            seconds += must(
                f"flakelab ingest report.xml --db history.db --commit c{number} --branch main", folder
            ).seconds
        row("Ingest, one process for each run", f"{TESTS * RUNS / seconds:,.0f} results a second")
        size = sum(file.stat().st_size for file in folder.glob("history.db*"))
        row("On disk, failures included", f"{size / TESTS / RUNS:.1f} bytes a result")
        must(
            f"flakelab quarantine add test_case_50 --db history.db && flakelab migrate --db history.db --to {postgres}",
            folder,
        )
        for kind, database in (("SQLite", "history.db"), ("PostgreSQL", postgres)):
            for command in ("rank", "rank --all --json", "show test_case_50"):
                runs = [must(f"flakelab {command} --db {database}", folder) for _ in range(5)]
                seconds, megabytes = statistics.median(it.seconds for it in runs), max(it.megabytes for it in runs)
                row(f"`{command}`, {kind}", f"{seconds * 1000:.0f} ms, {megabytes:.0f} MB")
            row(f"Slowest page, 95th percentile, {kind}", slowest_page(folder, database, is_busy=False))
            row(f"The same with a new run before each request, {kind}", slowest_page(folder, database, is_busy=True))
            row(f"50 clients while the server is killed 3 times, {kind}", uploads_while_killed(folder, database))
