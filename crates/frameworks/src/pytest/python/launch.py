"""Starts pytest as its own script does, but with less work at start-up and exit."""

import atexit
import gc
import os
import sys


def main() -> None:
    # Start-up creates many objects and frees few. The plugin undoes this before any test runs.
    gc.set_threshold(*(threshold * 1000 for threshold in gc.get_threshold()))
    if os.environ.pop("FLAKELAB_AS_MODULE", None):
        sys.path[0] = os.getcwd()
    import flakelab_pytest.plugin  # noqa: F401  Seeds must be pinned before other plugins load.
    import pytest

    status = pytest.main(["-p", "flakelab_pytest.plugin", *sys.argv[1:]])
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
