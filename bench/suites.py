"""The suites that are hunted, each with an environment for each tool."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import Ran, run

REPOSITORY = Path(__file__).resolve().parent.parent
FOLDER = Path(os.environ["BENCH_FOLDER"])
ANSWERS = ("testdata/pytest/expected.toml", "bench/published.toml")


@dataclass
class Suite:
    name: str
    #: A folder of this repository, or a source distribution such as toolz==1.0.0.
    source: str
    packages: tuple[str, ...] = ()
    paths: str = "."
    options: str = ""

    @property
    def is_planted(self) -> bool:
        return "==" not in self.source

    def cases(self) -> list[dict[str, Any]]:
        tables = (tomllib.loads((REPOSITORY / file).read_text()).get(self.name, {}) for file in ANSWERS)
        return [case for table in tables for case in table.get("cases", [])]

    def environment(self, tool: str = "") -> dict[str, str]:
        """The variables of an environment that has `tool` and no other."""
        folder = FOLDER / f"{self.name}-{tool.partition('=')[0] or 'plain'}"
        if not (folder / "ready").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            _pip(folder, "install", "pytest", "pytest-xdist", *self.packages, *filter(None, [tool]))
            (folder / "ready").touch()
        path = f"{folder}/bin:{os.environ['PATH']}"
        return {
            "PATH": path,
            "VIRTUAL_ENV": str(folder),
            "TZ": "UTC",
            "PYTHONPATH": ".",
            "PYTEST_ADDOPTS": self.options,
        }

    def run(self, script: str, tool: str = "", limit: int = 300) -> Ran:
        """Runs a command in a pristine copy."""
        environment, caches = self.environment(tool), shutil.ignore_patterns("__pycache__", ".flakelab")
        pristine = REPOSITORY / self.source if self.is_planted else self._download(Path(environment["VIRTUAL_ENV"]))
        with tempfile.TemporaryDirectory() as folder:
            return run(script, shutil.copytree(pristine, Path(folder, "project"), ignore=caches), environment, limit)

    def _download(self, environment: Path) -> Path:
        pristine = FOLDER / f"{self.name}-source"
        if not pristine.exists():
            with tempfile.TemporaryDirectory() as folder:
                _pip(environment, "download", "--no-deps", "--no-binary", self.name, "--dest", folder, self.source)
                with tarfile.open(next(Path(folder).iterdir())) as archive:
                    archive.extractall(f"{folder}/x", filter="data")
                shutil.move(next(Path(folder, "x").iterdir()), pristine)
        return pristine


def _pip(environment: Path, *arguments: str) -> None:
    subprocess.run([environment / "bin/pip", "--quiet", "--disable-pip-version-check", *arguments], check=True)


#: One of logzero's tests writes to the machine's syslog.
NO_SYSLOG = "--deselect tests/test_logzero.py::test_default_logger_syslog_only"
SHOP = Suite("shop", "examples/shop")
WIDE = Suite("wide", "testdata/pytest/wide", ("pandas",))
TOOLZ = Suite("toolz", "toolz==1.0.0", paths="toolz")
FLAKY = [
    SHOP,
    *(Suite(name, f"testdata/pytest/{name}") for name in ("clash", "tangled", "world")),
    WIDE,
    Suite("logzero", "logzero==1.6.3", ("pytest==8.3.5",), options=NO_SYSLOG),
    Suite("ansel", "ansel==0.1.1", ("pyfakefs==6.3.2", "pytest==8.3.5", "six==1.17.0")),
    Suite("lithoxyl", "lithoxyl==20.0.0", ("boltons==26.2.0", "pytest==8.3.5")),
]
GREEN = [
    Suite("steady", "testdata/pytest/steady"),
    TOOLZ,
    Suite("more-itertools", "more-itertools==10.5.0", ("pytest==8.3.5",), "tests"),
]
