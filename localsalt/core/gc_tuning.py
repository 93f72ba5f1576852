"""Tunes the cycle collector for a run, which builds much that lasts and little that is garbage."""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_ALLOCATIONS_BETWEEN = 20_000
_IN_ONE_JOB = 90_000  # more than all the imports and a small run make
_AFTER_IMPORTS = 50_000
_WHILE_IDLE = 700


def collect_rarely(one_job: bool = False) -> None:
    """Make the cycle collector run less often, and not at exit.

    A process that ends after `one_job` can afford more garbage than one that may stay.
    """
    gc.set_threshold(_IN_ONE_JOB if one_job else _ALLOCATIONS_BETWEEN)
    atexit.register(gc.freeze)  # or all of it is searched once more, only to be thrown away


def collect_often() -> None:
    """For a process that now stays and does little, so that its garbage does not pile up."""
    gc.set_threshold(_WHILE_IDLE)


def each_tidily(items: Iterable[T]) -> Iterator[T]:
    """The items, for a loop in which each turn leaves much garbage.

    That is collected at once, while it is young and still in the processor's cache.
    """
    for item in items:
        yield item
        gc.collect(0)


def spare_what_is_imported() -> None:
    """In a process for one job, keep the collector from searching the modules loaded so far."""
    if gc.get_threshold()[0] == _IN_ONE_JOB:
        gc.freeze()
        gc.set_threshold(_AFTER_IMPORTS)
