"""Notices the ports and paths that a test uses."""

from __future__ import annotations

import os
import pathlib
import sys
from typing import Any, Callable, Literal

from . import setup

Use = Literal["looks", "appends", "changes"]

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
#: By audit event: which arguments are paths that it changes.
_CHANGES = {
    "os.mkdir": (0,),
    "os.rmdir": (0,),
    "os.remove": (0,),
    "os.rename": (0, 1),
    "os.symlink": (1,),
    "os.link": (1,),
    "shutil.rmtree": (0,),
    "sqlite3.connect": (0,),
}
_PRIVATE = ("/__pycache__", "/pytest-of-", "/.pytest_cache", "/.hypothesis", "/site-packages/", ":memory:")
_TEMPORARY = os.environ.get("TMPDIR", "\0") + "/"


def listen(on_use: Callable[[str, Use], None], others: dict[str, Callable[..., None]]) -> None:
    """From now on calls `on_use(resource, use)` just before each use, and `others` with their audit events."""

    def use_path(path: object, use: Use) -> None:
        name = _name(path, is_held=use != "looks")
        if name:
            on_use(name, use)

    def bind(socket: object, address: Any) -> None:
        if type(address) is not tuple:
            use_path(address, "changes")
        elif address[1]:
            on_use(f"port {address[1]}", "changes")

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event not in events:
            return
        try:
            if event == "open":
                # shutil walks a tree with os.open, by names that are relative to a descriptor.
                if args[1] is not None or args[2] & _WRITING:
                    use_path(
                        args[0], "appends" if args[2] & os.O_APPEND else "changes" if args[2] & _WRITING else "looks"
                    )
            elif event == "socket.bind":
                bind(*args)
            # A path that is relative to a directory descriptor cannot be placed.
            elif event in _CHANGES and (not event.startswith("os.") or args[-1] in (None, -1)):
                for place in _CHANGES[event]:
                    use_path(args[place], "changes")
            if event in others:
                others[event](*args)
        except Exception:
            pass  # An error here would fail the test's own call.

    events = {"open", "socket.bind", *_CHANGES, *others}
    sys.addaudithook(hook)
    _listen_to_stat(lambda path: use_path(path, "looks"))


def _listen_to_stat(on_look: Callable[[object], None]) -> None:
    """Asking whether a file exists raises no audit event."""
    stat = os.stat

    class Stat:
        __name__ = "stat"

        def __call__(self, path: Any, **options: Any) -> os.stat_result:
            try:
                return stat(path, **options)
            finally:
                on_look(path)

    os.stat = Stat()
    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        supported.add(os.stat)
    if hasattr(pathlib, "_NormalAccessor"):
        pathlib._NormalAccessor.stat = os.stat


def _name(path: Any, is_held: bool) -> str | None:
    if issubclass(type(path), pathlib.PurePath):
        path = pathlib.PurePath.__str__(path)
    if type(path) is not str or not path or path.endswith((".py", ".pyc")) and not is_held:
        return None
    try:
        absolute: str = setup.real.normpath(path if path[0] == "/" else f"{setup.real.getcwd()}/{path}")
    except OSError:
        return None
    if any(part in absolute for part in _PRIVATE) or absolute.startswith(
        ("/dev/", "/proc/", "/sys/", "/usr/", "/etc/")
    ):
        return None
    if absolute.startswith(_TEMPORARY):
        return f"file $TMPDIR/{absolute[len(_TEMPORARY) :]}"
    if not absolute.startswith(setup.SCRATCH) or absolute.startswith(setup.ROOT + "/"):
        return f"file {setup.relative(absolute)}"
    # Around the copy are links to what is around the checkout.
    is_linked = setup.PREFIX and absolute.startswith(setup.PREFIX + "/") and not setup.ROOT.startswith(absolute)
    return f"file {absolute[len(setup.PREFIX) :]}" if is_linked else None


def path_of(resource: str) -> str | None:
    if not resource.startswith("file "):
        return None
    path = resource[len("file ") :].replace("$TMPDIR/", _TEMPORARY, 1)
    return path if path[0] == "/" else f"{setup.START_DIRECTORY}/{path}"
