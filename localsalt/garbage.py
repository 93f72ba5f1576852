"""Tunes the cycle collector for a run, which builds much that lasts and little that is garbage."""

from __future__ import annotations

import atexit
import gc

_ALLOCATIONS_BETWEEN = 20_000


def collect_rarely() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN)
    atexit.register(gc.freeze)  # or all of it is searched once more, only to be thrown away
