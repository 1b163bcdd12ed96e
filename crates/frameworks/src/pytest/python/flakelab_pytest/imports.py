"""Calls back when a module has been imported."""

from __future__ import annotations

import sys
from typing import Any, Callable

_machinery: Any = sys.modules["_frozen_importlib"]


def on_import(callback: Callable[[str], None]) -> None:
    # importlib logs each import once it is done. Listening to that adds no frame to the importing stack, which
    # would change the module that a warning is blamed on.
    log = _machinery._verbose_message

    def listen(message: str, *args: Any, **kwargs: Any) -> None:
        log(message, *args, **kwargs)
        if message.startswith("import {!r} #"):
            callback(args[0])

    _machinery._verbose_message = listen
