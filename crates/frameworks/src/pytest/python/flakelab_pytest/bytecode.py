"""Compiles each file once in a hunt, not once in each of its processes.

Python's own cache is off in many containers, and is never shared between two copies of a project.
"""

from __future__ import annotations

import _imp
import importlib.machinery
import importlib.util
import marshal
import os
import pathlib
import sys
from types import CodeType
from typing import Any, Callable

_FOLDER = os.environ["FLAKELAB_BYTECODE"]
_OWN_FILES = os.path.dirname(__file__)
_is_collecting = True


def _cached(source: bytes, path: str, way: str, compile_it: Callable[[], CodeType]) -> CodeType:
    # A test may depend on what compiling does, such as warn.
    if not (_is_collecting or path.startswith(_OWN_FILES)):
        return compile_it()
    key = importlib.util.source_hash(f"{way} {sys.flags.optimize} ".encode() + source)
    entry = pathlib.Path(_FOLDER, key.hex())
    try:
        code: CodeType = marshal.loads(entry.read_bytes())
    except (OSError, EOFError, ValueError):
        code = compile_it()
        _store(entry, code)
    _name_its_file(code, path)
    return code


def _store(entry: pathlib.Path, code: CodeType) -> None:
    aside = entry.with_suffix(f".{os.getpid()}")
    try:
        aside.write_bytes(marshal.dumps(code))
        aside.replace(entry)
    except OSError:
        pass  # It will be compiled again.


def _name_its_file(code: CodeType, path: str) -> None:
    """Bytecode names the copy that it was compiled in."""
    _imp._fix_co_filename(code, path)  # type: ignore[attr-defined]


def share_modules() -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    original = loader.source_to_code

    def source_to_code(self: object, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        if type(data) is not bytes or type(path) is not str or kwargs:
            return original(self, data, path, *args, **kwargs)
        return _cached(data, path, "plain", lambda: original(self, data, path, *args))

    loader.source_to_code = source_to_code


def share_rewritten_modules(rewrite: Any) -> None:
    """The same for the files whose assertions pytest rewrites."""
    rewrite_test, read_pyc = rewrite._rewrite_test, rewrite._read_pyc

    def rewrite_once(path: pathlib.Path, config: Any) -> tuple[os.stat_result, CodeType]:
        return os.stat(path), _cached(path.read_bytes(), str(path), "rewritten", lambda: rewrite_test(path, config)[1])

    def read(source: object, *args: Any, **kwargs: Any) -> Any:
        code = read_pyc(source, *args, **kwargs)
        if code is not None:
            _name_its_file(code, str(source))
        return code

    rewrite._rewrite_test, rewrite._read_pyc = rewrite_once, read


def finish_collecting() -> None:
    global _is_collecting
    _is_collecting = False
