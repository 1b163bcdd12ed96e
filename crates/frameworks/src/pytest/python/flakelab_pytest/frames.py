"""Where in the project something happens."""

from __future__ import annotations

import functools
import linecache
import sys
import types
from typing import Iterator

from . import setup

_MODULE_DICT = vars(types.ModuleType)["__dict__"].__get__


@functools.lru_cache(maxsize=None)
def project_path(file: str) -> str | None:
    """None for a file of a library."""
    return setup.relative(file) if setup.is_project_file(file) else None


def is_own(frame: types.FrameType) -> bool:
    return project_path(frame.f_code.co_filename) is not None


def outwards(frame: types.FrameType | None) -> Iterator[types.FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def line_of(frame: types.FrameType) -> str:
    return f"{project_path(frame.f_code.co_filename)}:{frame.f_lineno}"


def source(file: str, line: int | None) -> str:
    return linecache.getline(file, line or 0).strip()


def innermost(frame: types.FrameType | None) -> types.FrameType | None:
    """The project's own."""
    return next(filter(is_own, outwards(frame)), None)


def detail(kind: str, frame: types.FrameType | None, text: str = "") -> dict[str, object]:
    """At the project's innermost line, whose source stands in for a missing text."""
    own = innermost(frame)
    text = text or (source(own.f_code.co_filename, own.f_lineno) if own else "")
    return {"kind": kind, "text": text, "location": own and line_of(own)}


def project_modules() -> Iterator[dict[str, object]]:
    """The globals of each."""
    modules = (it for it in list(sys.modules.values()) if issubclass(type(it), types.ModuleType))
    return (names for names in map(_MODULE_DICT, modules) if setup.is_project_file(names.get("__file__")))
