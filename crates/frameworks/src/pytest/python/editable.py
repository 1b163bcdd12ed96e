"""Makes an editable install import from the private copy, in every Python that a trial starts.

Any Python on the machine may load this file, so it stays small and uses nothing new.
"""

import os
import sys

ORIGIN = os.environ.get("FLAKELAB_ORIGIN", "")
COPY = os.environ.get("FLAKELAB_COPY", "")
SCRATCH = os.environ.get("FLAKELAB_SCRATCH", "")


def _in_the_copy(path: str) -> str:
    real = os.path.realpath(path)
    if not (real + os.sep).startswith(ORIGIN + os.sep) or real.startswith(SCRATCH):
        return path
    moved = COPY + real[len(ORIGIN) :]
    # A virtual environment is only linked from the copy, and keeps its own path.
    return moved if os.path.realpath(moved).startswith(SCRATCH) else path


class _Redirect:
    """For installs that map packages to the checkout with an import hook instead of a path."""

    @classmethod
    def find_spec(cls, name: str, path: "Sequence[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        for finder in hooks:
            spec = finder.find_spec(name, path)
            if spec and spec.origin and _in_the_copy(spec.origin) != spec.origin:
                from importlib.util import spec_from_file_location

                return spec_from_file_location(name, _in_the_copy(spec.origin))
        return None


TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec

hooks = [finder for finder in sys.meta_path if "edit" in getattr(finder, "__module__", "")]
if ORIGIN != COPY:
    sys.path[:] = [_in_the_copy(entry) for entry in sys.path]
    if hooks:
        sys.meta_path.insert(sys.meta_path.index(hooks[0]), _Redirect)
