"""The settings that are applied to each test after the fork, one module for each kind."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any, ContextManager, Iterator, NamedTuple

import pytest

from .. import channel, preload

#: By setting: the module that has a function of that name.
_MODULES = {
    "address_seed": "addresses",
    "left_threads": "left_threads",
    "rows": "rows",
    "stall": "clock",
    "tick": "clock",
    **dict.fromkeys(("start_delay", "wake_delay", "worker_delay"), "workers"),
}


class Target(NamedTuple):
    item: pytest.Item
    name: str
    #: Whether the run only finds suspects, so that it may be unfair to save time.
    is_scan: bool
    wants_details: bool
    details: list[dict[str, object]]


def prepare(settings: dict[str, Any]) -> None:
    for name in settings.keys() & _MODULES:
        importlib.import_module(f"{__name__}.{_MODULES[name]}")


@contextlib.contextmanager
def applied(settings: dict[str, Any], target: Target) -> Iterator[None]:
    preload.reset_clock()
    preload.file_tick(settings.get("file_tick", 0) * 1_000_000)
    with contextlib.ExitStack() as stack:
        for name, value in settings.items():
            if name in _MODULES:
                stack.enter_context(
                    getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)(value, target)
                )
        if target.wants_details:
            for describe in _describers(settings, target):
                stack.enter_context(describe)
        yield
    preload.reset_clock()
    if target.wants_details:
        channel.send("observations", {"details": target.details})


def _describers(settings: dict[str, Any], target: Target) -> Iterator[ContextManager[None]]:
    from .. import variables
    from . import draws

    if "random_seed" in settings:
        yield draws.described(target)
    if "variable" in settings:
        yield variables.described(settings["variable"][0], target.details)
