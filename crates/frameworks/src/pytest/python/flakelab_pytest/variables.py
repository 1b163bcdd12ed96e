"""Notices when the project, or code under it, reads one of the environment variables in which machines differ."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from typing import Any, Iterator

from . import frames, setup

_PASS_ON = {"os", "collections", "_collections_abc", "posixpath", "pathlib", "shutil"}
#: What these do differently on another machine is no fault of a test.
_TEST_TOOLS = {"_pytest", "hypothesis"}

#: Since it was last emptied: each with the detail of its first read.
read: dict[str, dict[str, object]] = {}
at_import: dict[str, dict[str, object]] = {}


def install() -> None:
    environ: Any = os.environ
    encode, names = environ.encodekey, frozenset(setup.VARIABLES)

    # Every look-up goes through this, and it is in no traceback.
    def noting(name: Any) -> Any:
        if type(name) is str and name in names and name not in read and _is_for_the_project(sys._getframe()):
            read[name] = frames.detail("reads", sys._getframe(), name)
        return encode(name)

    environ.encodekey = noting


def _is_for_the_project(frame: types.FrameType) -> bool:
    packages = (str(it.f_globals.get("__name__")).partition(".")[0] for it in frames.outwards(frame.f_back))
    reader = next((it for it in packages if it not in _PASS_ON), None)
    return reader not in _TEST_TOOLS and frames.innermost(frame) is not None


def take() -> list[str]:
    names = list(read)
    read.clear()
    return names


@contextlib.contextmanager
def described(name: str, details: list[dict[str, object]]) -> Iterator[None]:
    read.clear()
    yield
    details.extend(detail for detail in (read.get(name) or at_import.get(name),) if detail)


def finish_collecting() -> None:
    at_import.update(read)
    read.clear()
