"""Reverses the rows of queries that state no order. It works on the drivers, and so under any ORM."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import re
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .. import frames, imports

if TYPE_CHECKING:
    from . import Target

#: By module: its classes, each with the methods that take a query first.
_SQLITE = {"_sqlite3": {"Connection": ["execute"], "Cursor": ["execute"]}}
_POSTGRESQL = {
    "psycopg2.extensions": {"cursor": ["execute"]},
    "psycopg": {"Cursor": ["execute"], "AsyncCursor": ["execute"]},
    "asyncpg.connection": {"Connection": ["fetch", "fetchrow", "fetchval", "prepare"]},
    "pg8000.dbapi": {"Cursor": ["execute"]},
    "pg8000.legacy": {"Cursor": ["execute"]},
}
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|(\$\w*\$).*?\1|\w+|[();]""", re.DOTALL)
_WRITES = {"insert", "update", "delete", "merge", "into", ";"}
_MOST_QUERIES = 3

_current: list[tuple[bool, Target]] = []


@functools.lru_cache(maxsize=1024)
def is_unordered(query: str) -> bool:
    """Whether it is one statement that only reads, with no ORDER BY of its own."""
    depth, outer, words = 0, [], []
    for token in (match.group().lower() for match in _TOKEN.finditer(query.rstrip("; \n\t"))):
        depth += (token == "(") - (token == ")")
        if not token.startswith(("--", "/*")):
            words.append(token)
            outer += [token] if depth == 0 else []
    reads = outer[:1] in (["select"], ["with"]) and "from" in words
    # Locking rows changes none.
    return (
        reads
        and "order" not in outer
        and not any(it in _WRITES and last != "for" for last, it in zip(words, words[1:]))
    )


def _note(target: Target, query: str, database: str) -> None:
    detail = frames.detail("query", sys._getframe(), f"{' '.join(query.split())[:240]} ({database})")
    if detail["location"]:
        target.details[:] = [detail, *(it for it in target.details if it != detail)][:_MOST_QUERIES]


def _in_sqlite(execute: Callable[..., Any], owner: Any, query: str, *args: Any, **kwargs: Any) -> Any:
    (is_reversed, target), sqlite = _current[0], sys.modules["_sqlite3"]
    if is_unordered(query):
        with contextlib.suppress(sqlite.Error):
            run = functools.partial(
                _originals[sqlite.Cursor, "execute"], sqlite.Cursor(getattr(owner, "connection", owner))
            )
            # Setting it again would abort the queries that are under way.
            if run("PRAGMA reverse_unordered_selects").fetchall() != [(is_reversed,)]:
                run(f"PRAGMA reverse_unordered_selects = {is_reversed:d}")
            if target.wants_details and len(run(query, *args).fetchall()) > 1:
                _note(target, query, "SQLite")
    return execute(owner, query, *args, **kwargs)


def _in_postgresql(execute: Callable[..., Any], owner: Any, query: str, *args: Any, **kwargs: Any) -> Any:
    is_reversed, target = _current[0]
    if not is_unordered(query):
        return execute(owner, query, *args, **kwargs)
    inner, direction = query.rstrip("; \n\t"), "DESC" if is_reversed else "ASC"
    result = execute(
        owner, f"SELECT * FROM (\n{inner}\n) AS t ORDER BY row_number() OVER () {direction}", *args, **kwargs
    )
    if target.wants_details and getattr(owner, "rowcount", -1) not in (0, 1):
        _note(target, query, "PostgreSQL")
    return result


_originals: dict[tuple[type, str], Callable[..., Any]] = {}


def _replace(kind: type, name: str, handle: Callable[..., Any]) -> None:
    execute = _originals[kind, name] = getattr(kind, name)

    @functools.wraps(execute)
    def method(owner: Any, *args: Any, **kwargs: Any) -> Any:
        # psycopg's composed queries can spell themselves out.
        query = args[0].as_string(owner) if args and hasattr(type(args[0]), "as_string") else args[0] if args else None
        if not _current or type(query) is not str:
            return execute(owner, *args, **kwargs)
        return handle(execute, owner, query, *args[1:], **kwargs)

    # The drivers that are written in C refuse setattr.
    gc.get_referents(vars(kind))[0][name] = method
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _intercept(module: str) -> None:
    for drivers, handle in ((_SQLITE, _in_sqlite), (_POSTGRESQL, _in_postgresql)):
        for kind, methods in drivers.get(module, {}).items() if module in sys.modules else ():
            for name in methods:
                with contextlib.suppress(AttributeError):
                    _replace(getattr(sys.modules[module], kind), name, handle)


@functools.lru_cache(maxsize=None)
def _install() -> None:
    for module in (*_SQLITE, *_POSTGRESQL):
        _intercept(module)
    imports.on_import(_intercept)


@contextlib.contextmanager
def rows(order: str, target: Target) -> Iterator[None]:
    _install()
    _current[:] = [(order == "reversed", target)]
    yield
    _current.clear()
