"""Reverses the rows that queries leave unordered or tied. It works on the drivers, and so under any ORM."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import inspect
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .. import frames, imports
from .queries import Select, select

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
_MOST_QUERIES = 3

_current: list[tuple[bool, Target]] = []


def _in_order(database: str, execute: Callable[[str], Any], owner: Any, query: str) -> Any:
    (is_reversed, target), statement = _current[0], select(query)
    if statement is None:
        return execute(query)
    if target.wants_details and _order_shows(execute, owner, statement):
        detail = frames.detail("query", sys._getframe(), f"{' '.join(query.split())[:240]} ({database})")
        if detail["location"]:
            target.details[:] = [detail, *(it for it in target.details if it != detail)][:_MOST_QUERIES]
    try:
        return execute(statement.in_order(is_reversed))
    except getattr(sys.modules.get("_sqlite3"), "OperationalError", ()):
        # It is older than window functions, or the query is wrong as it stands.
        return execute(query)


def _order_shows(execute: Callable[[str], Any], owner: Any, statement: Select) -> bool:
    if inspect.iscoroutinefunction(getattr(owner, "close", None)) or getattr(owner, "name", None):
        # Such a cursor cannot run a query on the side.
        return not statement.has_order
    orders = [(execute(statement.in_order(it)) or owner).fetchall() for it in (False, True)]
    return bool(orders[0] != orders[1])


def _replace(kind: type, name: str, database: str) -> None:
    execute = getattr(kind, name)

    @functools.wraps(execute)
    def method(owner: Any, *args: Any, **kwargs: Any) -> Any:
        # psycopg's composed queries can spell themselves out.
        query = args[0].as_string(owner) if args and hasattr(type(args[0]), "as_string") else args[0] if args else None
        if not _current or type(query) is not str:
            return execute(owner, *args, **kwargs)
        return _in_order(database, lambda text: execute(owner, text, *args[1:], **kwargs), owner, query)

    # The drivers that are written in C refuse setattr.
    gc.get_referents(vars(kind))[0][name] = method
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


def _intercept(module: str) -> None:
    for drivers, database in ((_SQLITE, "SQLite"), (_POSTGRESQL, "PostgreSQL")):
        for kind, methods in drivers.get(module, {}).items() if module in sys.modules else ():
            for name in methods:
                with contextlib.suppress(AttributeError):
                    _replace(getattr(sys.modules[module], kind), name, database)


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
