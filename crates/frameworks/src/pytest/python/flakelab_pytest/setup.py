"""What flakelab told this process when it started it."""

from __future__ import annotations

import json
import os
import posix
import time
from types import SimpleNamespace
from typing import Any

_told = json.loads(os.environ["FLAKELAB_SETUP"])

#: "serve" takes requests, "workers" runs one request under pytest-xdist, and "observe" only reports outcomes.
MODE: str = _told["mode"]
IMPORT_SEED: int = _told["import_seed"]
#: Opens the stream of events again.
EVENTS: str = _told["events"]
#: A test, and those of its fixtures that are to be built before any fork.
EARLY: dict[str, Any] | None = _told["early"]
#: The environment variables in which machines differ.
VARIABLES: list[str] = _told["variables"]
#: The project's root, as this trial sees it.
ROOT = os.environ["FLAKELAB_COPY"]
#: Where this job and the others keep what is not part of the project.
SCRATCH = os.environ["FLAKELAB_SCRATCH"]
JOB = os.environ["FLAKELAB_JOB_FOLDER"]
#: What stands for `/` in the paths of the copy. Empty if there is no copy.
PREFIX = ROOT[: -len(os.environ["FLAKELAB_ORIGIN"])]
START_DIRECTORY = os.getcwd()

#: freezegun and pyfakefs replace these wherever a module holds them, but not inside an object.
real = SimpleNamespace(
    clock=time.perf_counter,
    processor_clock=time.process_time,
    times=posix.times,
    sleep=time.sleep,
    time=time.time,
    localtime=time.localtime,
    listdir=posix.listdir,
    readlink=posix.readlink,
    kill=posix.kill,
    read=posix.read,
    write=posix.write,
    open=posix.open,
    close=posix.close,
    mkdir=posix.mkdir,
    access=posix.access,
    getcwd=posix.getcwd,
    getpid=posix.getpid,
    urandom=posix.urandom,
    environ=os.environ,
    normpath=os.path.normpath,
    relpath=os.path.relpath,
)

_variables_at_start = dict(os.environ)


def changed_variables() -> dict[str, str]:
    """Those that the suite has set. flakelab masks the ones that may be secrets."""
    changed = {name: value for name, value in real.environ.items() if _variables_at_start.get(name) != value}
    changed.pop("PYTEST_CURRENT_TEST", None)
    return changed


def is_project_file(path: object) -> bool:
    return type(path) is str and path.startswith(ROOT + "/") and "/site-packages/" not in path


def relative(path: str) -> str:
    """The path as the user would write it."""
    if path.startswith(START_DIRECTORY + "/"):
        return path[len(START_DIRECTORY) + 1 :]
    return str(real.relpath(path, START_DIRECTORY)) if (path + "/").startswith(ROOT + "/") else path
