"""Tells which tests may depend on the hash seed, by whether the source that they could run makes a set."""

from __future__ import annotations

import contextlib
import re

import pytest

from . import frames

_MAKES_A_SET = re.compile(rb"\b(set|frozenset|hash)\(|(?<!in )\{[^{}:\n]*(,| for )[^{}:]*\}|keys\(\) *[-&|^]")


def files_with_sets(session: pytest.Session) -> set[str]:
    """Of those that hold tests: all, if any other file of the project has one."""
    tests = {str(item.path) for item in session.items}
    files = sorted({str(names["__file__"]) for names in frames.project_modules()} | tests, key=tests.__contains__)
    found = set()
    for file in files:
        with contextlib.suppress(OSError), open(file, "rb") as source:
            if _MAKES_A_SET.search(source.read()):
                if file not in tests:
                    return tests
                found.add(file)
    return found
