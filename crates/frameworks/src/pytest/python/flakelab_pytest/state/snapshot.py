"""Everything that can be reached from a set of modules, remembered so that changes can be named."""

from __future__ import annotations

import collections
import contextlib
import itertools
import operator
import sys
import types
from typing import Any, Iterable

from .. import fixtures, imports, setup
from . import holders, libraries
from .change import UNSET, Change, merge_copies, type_module
from .holders import Holder
from .process import Process

_DEEPEST = 6
#: By depth: how many values are remembered at most. Names near the top of a module come first.
_MOST_VALUES = {"project": 100_000, "libraries": 2_000_000}
_LARGEST_CONTAINER = 20_000
#: Tests patch these so often that they count as part of the project.
_OFTEN_PATCHED = {"builtins", "time", "datetime", "os", "random", "socket", "subprocess", "uuid"}
_MACHINERY = {"_pytest", "pytest", "pluggy", "flakelab_pytest", "xdist", "execnet", "linecache", "__main__"}
_MACHINERY |= {"importlib", "_frozen_importlib", "_frozen_importlib_external", "zipimport", "warnings", "_warnings"}
_MODULE_DICT = vars(types.ModuleType)["__dict__"].__get__


class Snapshot:
    def __init__(self, depth: str) -> None:
        self._depth = depth
        self._holders: list[Holder] = []
        #: Holding on to the objects keeps their ids from being reused.
        self._seen: dict[int, object] = {id(sys.modules): sys.modules, id(sys.path): sys.path}
        self._modules: set[str] = set()
        self._room = _MOST_VALUES[depth]
        self._index: tuple[list[Any], list[int], list[Any], list[Holder]] | None = None
        self._peeked: tuple[int, list[Holder]] = (0, [])
        self._add_modules(list(sys.modules))
        self._walk([(f"fixture {name}", value) for name, value in fixtures.built_early.items()])
        self.restart()

    def restart(self) -> None:
        """Reads the process's own state anew, as is needed after a fork."""
        self._process = Process()

    def follow_imports(self) -> None:
        imports.on_import(lambda name: self._add_modules([name]))

    def follow_fixture(self, definition: Any, outcome: Any) -> None:
        """A fixture that several tests share is state too."""
        if definition.scope != "function" and outcome.excinfo is None:
            self._walk([(f"fixture {definition.argname}", outcome.get_result())])

    def advance(self) -> list[Change]:
        """What has changed since the last call."""
        changes = []
        for holder in self._possibly_changed():
            with contextlib.suppress(Exception):
                found = list(holder.changes())
                holder.held = holder.read()
                changes += found
        changes = [libraries.recognise(change) for change in merge_copies(changes)]
        self._walk([(change.name, change.after) for change in changes if holders.can_hold(change.after)])
        # Importing a library is not a leak worth reporting for every test that does it first.
        return changes + [
            change
            for change in self._process.advance()
            if not _is_import(change) or self._depth == "libraries" or _is_own(change.after) is not False
        ]

    def peek(self, names: list[str]) -> dict[str, object]:
        """The values of those that have changed since the last call of `advance`."""
        if self._peeked[0] != len(self._holders):
            self._peeked = (
                len(self._holders),
                [it for it in self._holders if any(name.startswith(libraries.usual_name(it.name)) for name in names)],
            )
        changes = list(self._process.changes())
        for holder in self._peeked[1]:
            with contextlib.suppress(Exception):
                changes += holder.changes()
        return {it.name: it.after for it in map(libraries.recognise, changes) if it.name in names}

    def _possibly_changed(self) -> list[Holder]:
        """One pass at C speed over everything shows that nothing changed, which is the usual case."""
        if self._index is not None:
            views, lengths, values, viewless = self._index
            with contextlib.suppress(RuntimeError):
                if list(map(len, views)) == lengths and all(
                    map(operator.is_, itertools.chain.from_iterable(views), values)
                ):
                    return viewless
        views = [holder.view for holder in self._holders if holder.view is not None]
        viewless = [holder for holder in self._holders if holder.view is None]
        changed = [holder for holder in self._holders if holder.view is None or not _is_unchanged(holder)]
        with contextlib.suppress(RuntimeError):
            self._index = (views, list(map(len, views)), list(itertools.chain.from_iterable(views)), viewless)
        return changed

    def _add_modules(self, names: Iterable[str]) -> None:
        roots: list[tuple[str, Any]] = []
        shared: list[tuple[str, Any]] = []
        for name in names:
            module = sys.modules.get(name)
            if not issubclass(type(module), types.ModuleType) or name.partition(".")[0] in _MACHINERY:
                continue
            shared += libraries.roots(name, _MODULE_DICT(module))
            is_watched = self._depth == "libraries" or _is_own(module)
            if (is_watched or name in _OFTEN_PATCHED) and id(module) not in self._seen:
                self._seen[id(module)] = module
                holder = holders.Attributes(name, _MODULE_DICT(module))
                self._seen[id(holder.owner)] = holder.owner
                self._holders.append(holder)
                self._index = None
                if is_watched:
                    self._modules.add(name)
                    roots.append((name, holder))
        # An object that a test file imports is named after the module that defines it.
        roots.sort(key=lambda root: "test" in root[0])
        self._walk(shared + [child for _, holder in roots for child in holder.children()])

    def _walk(self, roots: list[tuple[str, Any]]) -> None:
        queue = collections.deque((name, value, 1) for name, value in roots)
        while queue and self._room > 0:
            name, value, depth = queue.popleft()
            if id(value) in self._seen or not holders.can_hold(value):
                continue
            self._seen[id(value)] = value
            is_class = issubclass(type(value), type)
            home = type_module(value) if is_class else value.__module__ if type(value) is types.FunctionType else None
            if home is not None and home not in self._modules:
                del self._seen[id(value)]
                continue
            name = self._library_name(value) or name
            # An object that cannot be read is left out. Watching must not fail a test.
            with contextlib.suppress(Exception):
                found, children = holders.parts(name, value)
                for holder in found:
                    size = len(holder.view) if holder.view is not None else 20
                    if size <= _LARGEST_CONTAINER:
                        self._room -= size + 5
                        self._holders.append(holder)
                        self._index = None
                        children += holder.children()
                queue.extend((*child, depth + 1) for child in children if depth < _DEEPEST)

    def _library_name(self, value: object) -> str | None:
        """A library's own single object, such as Django's settings, is best known by the library's name for it."""
        home = type_module(type(value))
        module = sys.modules.get(home)
        if home == "builtins" or home in self._modules or type(module) is not types.ModuleType:
            return None
        return next((f"{home}.{key}" for key, it in list(vars(module).items()) if it is value), None)


def _is_import(change: Change) -> bool:
    return change.before is UNSET and change.name.startswith("sys.modules")


def _is_own(module: object) -> bool | None:
    """None for something that only poses as a module."""
    if not issubclass(type(module), types.ModuleType):
        return None
    return setup.is_project_file(_MODULE_DICT(module).get("__file__"))


def _is_unchanged(holder: Holder) -> bool:
    held = holder.held.values() if type(holder.held) is dict else holder.held
    try:
        return holder.view is not None and len(held) == len(holder.view) and all(map(operator.is_, holder.view, held))
    except RuntimeError:
        return False
