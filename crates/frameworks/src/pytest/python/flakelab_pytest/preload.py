"""Talks to the library that flakelab preloads, which answers to clock ids that no kernel has."""

from __future__ import annotations

import functools
import time


def _question(number: int) -> functools.partial[float]:
    return functools.partial(time.clock_gettime, 0x464C0000 + number)


try:
    _question(1)()
    IS_LOADED = True
except (OSError, OverflowError):
    IS_LOADED = False

clock_reads, connections, stay_near_the_moment, sends = (
    _question(number) if IS_LOADED else functools.partial(float) for number in (1, 2, 3, 4)
)
