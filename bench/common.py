"""Timing commands, and laying out the suites that they run on."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
FOLDER = Path(os.environ["BENCH_FOLDER"])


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


@dataclass
class Suite:
    name: str
    #: A folder of this repository, or a source distribution such as toolz==1.0.0.
    source: str
    packages: tuple[str, ...] = ()
    paths: str = "."
    options: str = ""

    def run(self, script: str, tool: str = "", limit: int = 300) -> Ran:
        """Runs a command in a pristine copy, in an environment that has `tool` and no other."""
        environment = FOLDER / f"{self.name}-{tool.partition('=')[0] or 'plain'}"
        pip = [str(environment / "bin/pip"), "--quiet", "--disable-pip-version-check"]
        if not (environment / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
            subprocess.run(
                [*pip, "install", "pytest", "pytest-xdist", *self.packages, *filter(None, [tool])], check=True
            )
            (environment / "ready").touch()
        pristine = FOLDER / f"{self.name}-source" if "==" in self.source else REPOSITORY / self.source
        if not pristine.exists():
            with tempfile.TemporaryDirectory() as folder:
                only_source = ["--no-deps", "--no-binary", self.source.partition("=")[0]]
                subprocess.run([*pip, "download", *only_source, "--dest", folder, self.source], check=True)
                with tarfile.open(next(Path(folder).iterdir())) as archive:
                    archive.extractall(f"{folder}/x", filter="data")
                shutil.move(next(Path(folder, "x").iterdir()), pristine)
        with tempfile.TemporaryDirectory() as folder:
            project = Path(
                shutil.copytree(
                    pristine, Path(folder, "project"), ignore=shutil.ignore_patterns("__pycache__", ".flakelab")
                )
            )
            path = f"{environment}/bin:{os.environ['PATH']}"
            env = {
                "PATH": path,
                "VIRTUAL_ENV": str(environment),
                "TZ": "UTC",
                "PYTHONPATH": ".",
                "PYTEST_ADDOPTS": self.options,
            }
            return run(script, project, env, limit)


TOOLZ = Suite("toolz", "toolz==1.0.0", paths="toolz")
