"""Notices when the project, or code under it, reads one of the environment variables in which machines differ."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, Iterator

from . import frames, setup

#: Since it was last emptied: each with the detail of its first read.
read: dict[str, dict[str, object]] = {}
at_import: dict[str, dict[str, object]] = {}


def install() -> None:
    environ: Any = os.environ
    encode, names = environ.encodekey, frozenset(setup.VARIABLES)

    # Every look-up goes through this, and it is in no traceback.
    def noting(name: Any) -> Any:
        if type(name) is str and name in names and name not in read and frames.innermost(sys._getframe()):
            read[name] = frames.detail("reads", sys._getframe(), name)
        return encode(name)

    environ.encodekey = noting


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
