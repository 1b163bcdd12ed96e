"""Runs the `flakelab_startup.py` beside this file, as Python starts."""

import os
import sys


def run_file(path: str, names: "dict[str, object]") -> None:
    """coverage.py would count a file with a real name as the project's."""
    with open(os.path.join(os.path.dirname(__file__), path), "rb") as source:
        exec(compile(source.read(), "<" + path + ">", "exec"), names)


run_file("flakelab_startup.py", {"__name__": "flakelab_startup", "run_file": run_file})

# This file hides the environment's own sitecustomize, which still has to run.
_this, _path = sys.modules.pop("sitecustomize"), sys.path[:]
sys.path.remove(os.path.dirname(__file__))
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _this
finally:
    sys.path.insert(_path.index(os.path.dirname(__file__)), os.path.dirname(__file__))
