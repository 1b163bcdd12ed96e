"""What a forked trial would inherit from collection, and whether it safely can."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import stat
import threading
from typing import Iterator, NamedTuple

from . import channel, preload


class OpenFile(NamedTuple):
    descriptor: int
    #: None once it has been deleted.
    path: str | None
    flags: int
    offset: int


def _descriptors() -> Iterator[tuple[int, os.stat_result]]:
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor)
            if descriptor > 2 and descriptor not in (channel.EVENTS, channel.REQUESTS):
                yield descriptor, status


def has_threads() -> bool:
    """Threads do not survive a fork."""
    return threading.active_count() > 1


def uses_the_outside() -> bool:
    """Whether collection alone talks to a service, holds a port or has started a program that is still running."""
    with contextlib.suppress(ChildProcessError, AttributeError):
        if os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            return True
    for descriptor, status in _descriptors():
        if stat.S_ISSOCK(status.st_mode):
            with socket.socket(fileno=os.dup(descriptor)) as open_socket:
                address = open_socket.getsockname()
                if address[1] if isinstance(address, tuple) else address:
                    return True
    return preload.connections() > 0


def shared_with_forks() -> tuple[list[int], int]:
    """What is open, less logs, and how much shared memory there is. A fork does not get these as they were."""
    with open("/proc/self/maps", "rb") as maps:
        shared_memory = sum(b" rw-s " in line for line in maps)
    return [it for it, _ in _descriptors() if not fcntl.fcntl(it, fcntl.F_GETFL) & os.O_APPEND], shared_memory


def open_files() -> list[OpenFile]:
    files = []
    for descriptor, status in _descriptors():
        if stat.S_ISREG(status.st_mode):
            link = f"/proc/self/fd/{descriptor}"
            path = os.readlink(link) if status.st_nlink and os.path.exists(link) else None
            flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
            files.append(OpenFile(descriptor, path, flags, os.lseek(descriptor, 0, os.SEEK_CUR)))
    return files


def reopen(files: list[OpenFile]) -> None:
    """Earlier forks moved the shared offsets, and putting their files back may have replaced those files."""
    for file in files:
        if file.path and not file.path.endswith("/output.log"):
            descriptor = os.open(file.path, file.flags)
            os.dup2(descriptor, file.descriptor, inheritable=os.get_inheritable(file.descriptor))
            os.close(descriptor)
        elif not file.path and file.offset == 0:
            # pytest's capture, which a crashed trial may have left full.
            with contextlib.suppress(OSError):
                os.ftruncate(file.descriptor, 0)
        os.lseek(file.descriptor, file.offset, os.SEEK_SET)
