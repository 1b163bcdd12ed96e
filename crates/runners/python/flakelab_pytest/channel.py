"""One JSON document a line, over a descriptor of its own, so that nothing a test prints can get in the way."""

from __future__ import annotations

import json
import os
from typing import Any

from .setup import real

DESCRIPTOR = 213
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().decode
_is_muted = False


def keep_from_subprocesses() -> None:
    os.set_inheritable(DESCRIPTOR, False)


def mute() -> None:
    global _is_muted
    _is_muted = True


def send(event: str, content: object) -> None:
    data = b"" if _is_muted else (_encode({event: content}) + "\n").encode("utf-8", "replace")
    while data:
        data = data[real.write(DESCRIPTOR, data) :]


def receive() -> Any:
    """The next request, or None once flakelab has no more."""
    chunks = []
    while chunk := real.read(DESCRIPTOR, 1 << 16):
        chunks.append(chunk)
        if chunk.endswith(b"\n"):
            return _decode(b"".join(chunks).decode())
    return None
