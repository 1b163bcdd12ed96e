"""Timing commands, and printing tables."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Ran:
    seconds: float
    status: int
    stdout: str
    megabytes: float


def run(script: str, cwd: Path, env: dict[str, str] | None = None, limit: int = 300) -> Ran:
    """Status 124 is a time-out. The memory is that of the largest process."""
    with tempfile.TemporaryFile("w+", errors="replace") as stdout:
        began = time.perf_counter()
        command = ["timeout", "-k", "5", str(limit), "sh", "-c", script]
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout.fileno(), "stderr": subprocess.DEVNULL}
        child = subprocess.Popen(command, cwd=cwd, env=os.environ | (env or {}), **streams)  # type: ignore[call-overload]
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        child.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        return Ran(seconds, child.returncode, stdout.read(), usage.ru_maxrss / 1024)


def must(script: str, cwd: Path, env: dict[str, str] | None = None) -> Ran:
    ran = run(script, cwd, env, limit=1800)
    if ran.status:
        raise SystemExit(f"status {ran.status} from: {script}\n{ran.stdout[-2000:]}")
    return ran


def row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*("---" for _ in columns))
