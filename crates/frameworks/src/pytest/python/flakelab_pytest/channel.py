"""One JSON document a line, over descriptors of its own, so that nothing a test prints can get in the way."""

from __future__ import annotations

import fcntl
import json
import os
from typing import Any

from . import setup
from .setup import real

EVENTS, REQUESTS = 213, 214
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().decode
_is_muted = False
_is_shared = False


def keep_from_subprocesses() -> None:
    for descriptor in (EVENTS, REQUESTS):
        os.set_inheritable(descriptor, False)


def mute() -> None:
    global _is_muted
    _is_muted = True


def share() -> None:
    """Other processes report too, and a long line must not be cut into."""
    global _is_shared
    _is_shared = True


def send(event: str, content: object) -> None:
    if _is_muted:
        return
    data = (_encode({event: content}) + "\n").encode("utf-8", "replace")
    try:
        _write(data)
    except OSError:
        # A test has closed it.
        reopened = real.open(setup.EVENTS, os.O_WRONLY)
        os.dup2(reopened, EVENTS, inheritable=False)
        real.close(reopened)
        _write(data)


def _write(data: bytes) -> None:
    if _is_shared:
        fcntl.lockf(EVENTS, fcntl.LOCK_EX)
    while data:
        data = data[real.write(EVENTS, data) :]
    if _is_shared:
        fcntl.lockf(EVENTS, fcntl.LOCK_UN)


def receive() -> Any:
    """The next request, or None once flakelab has no more."""
    chunks = []
    while chunk := real.read(REQUESTS, 1 << 16):
        chunks.append(chunk)
        if chunk.endswith(b"\n"):
            return _decode(b"".join(chunks).decode())
    return None
