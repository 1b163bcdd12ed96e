"""Adds the plugin to any pytest that this Python goes on to start.

Any Python on the machine may load this file, so it stays small and uses nothing new.
"""

import os
import sys

VARIABLE = "FLAKELAB_RECORDING"
PACKAGE = "flakelab_run"


class _Importer:
    """Sees each import, and loads the plugin's own modules."""

    is_waiting_for_pytest = True
    is_waiting_for_tox = True

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> "Any":
        # As one of pytest's own, the plugin needs no flag or variable that a child process could inherit without it.
        if cls.is_waiting_for_pytest and hasattr(sys.modules.get("_pytest.config"), "default_plugins"):
            cls.is_waiting_for_pytest = False
            # pytest has had this since version 7.
            if hasattr(sys.modules["_pytest"], "version_tuple"):
                vars(sys.modules["_pytest.config"])["default_plugins"] += (PACKAGE + ".plugin",)
        if cls.is_waiting_for_tox and name in ("tox", "nox"):
            cls.is_waiting_for_tox = False
            sys.addaudithook(_pass_on)
        if name.partition(".")[0] != PACKAGE:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, cls, is_package=name == PACKAGE)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: object) -> None:
        return None

    @staticmethod
    def exec_module(module: "Any") -> None:
        if module.__name__ != PACKAGE:
            run_file(module.__name__.replace(".", "/") + ".py", vars(module))


def _pass_on(event: str, arguments: "tuple[Any, ...]") -> None:
    """tox gives its commands only the variables that it lists, and both it and nox let a project set PYTHONPATH."""
    if event == "subprocess.Popen" and isinstance(arguments[3], dict) and VARIABLE in os.environ:
        variables, own = arguments[3], os.path.join(os.environ[VARIABLE], "python")
        others = [entry for entry in variables.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", own)]
        variables.update({VARIABLE: os.environ[VARIABLE], "PYTHONPATH": os.pathsep.join([own] + others)})


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sitecustomize import run_file

if VARIABLE in os.environ and hasattr(sys, "addaudithook"):
    # It runs again later, when coverage.py may be watching.
    run_file.__code__ = run_file.__code__.replace(co_filename="<sitecustomize.py>")
    sys.meta_path.insert(0, _Importer)
