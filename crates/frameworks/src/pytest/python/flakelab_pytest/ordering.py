"""Keeps the order that a plugin or a conftest enforces, since a real run never breaks it."""

from __future__ import annotations

import contextlib
import os
import warnings
from typing import Any

import pytest

_OWN = ("_pytest", "flakelab_pytest", "xdist")
_FREE, _PARTLY_FIXED, _FIXED = range(3)


class Ordering:
    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        hooks = reversed(session.config.hook.pytest_collection_modifyitems.get_hookimpls())
        foreign = (hook for hook in hooks if hook.function.__module__.partition(".")[0] not in _OWN)
        effects = [(hook, self._effect(hook)) for hook in foreign if len(session.items) > 1]
        self._hooks = [hook for hook, effect in effects if effect != _FREE]
        #: The plugin or conftest that allows only one order, if any does.
        self.fixed_by = next((hook.plugin_name for hook, effect in effects if effect == _FIXED), None)

    def enforce(self, items: list[pytest.Item]) -> list[pytest.Item]:
        for hook in self._hooks if len(items) > 1 and len(set(map(id, items))) == len(items) else ():
            ordered = self._call(hook, items)
            items = ordered if len(ordered) == len(items) else items
        return items

    def _call(self, hook: Any, items: list[pytest.Item]) -> list[pytest.Item]:
        ordered = list(items)
        arguments = {"session": self._session, "config": self._session.config, "items": ordered}
        result = hook.function(*(arguments[name] for name in hook.argnames))
        if hook.hookwrapper or getattr(hook, "wrapper", False):
            for _ in result:
                pass
        return ordered

    def _effect(self, hook: Any) -> int:
        """Tries the hook on the reversed suite. That happens in a fork, since it may do anything else besides."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            child = os.fork()
        if child:
            return os.WEXITSTATUS(os.waitpid(child, 0)[1])
        effect, items = _FREE, self._session.items
        with contextlib.suppress(BaseException):
            once = self._call(hook, items[::-1])
            # A hook that shuffles or deselects gives no order that it would keep.
            if once != items[::-1] and len(once) == len(items) and self._call(hook, once) == once:
                effect = _FIXED if once == items else _PARTLY_FIXED
        os._exit(effect)
