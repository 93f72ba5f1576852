"""Stops a template that takes memory without end, before the kernel stops the whole run."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import TypeVar

from localsalt.core.errors import LocalsaltError, Location, RenderError
from localsalt.core.limits import MAX_RENDER_MEMORY
from localsalt.host import memory

T = TypeVar("T")


class RunawayError(RenderError):
    """A template has taken all the memory that it may."""


def within_memory(origin: str, render: Callable[[], T]) -> T:
    """What `render` makes of the file `origin`; a `RenderError` if that takes too much memory."""
    size = memory.allowance(MAX_RENDER_MEMORY)
    with memory.Bound(size):
        try:
            return render()
        except Exception as error:
            memory.lift()  # or there may be no room to handle it
            if not _is_for_want_of_memory(error):
                memory.restore()
                raise
            where = error.location if isinstance(error, LocalsaltError) else None
        # Outside the handler, whose traceback holds all that the template has made.
        gc.collect()
        memory.restore()
    cause = f"rendering takes more than {size >> 20} MiB of memory; does a loop never end?"
    raise RunawayError(cause, where or Location(origin))


def _is_for_want_of_memory(error: BaseException | None) -> bool:
    """Whether it is a `MemoryError`, or was raised in place of one."""
    while error is not None and not isinstance(error, MemoryError):
        error = error.__context__
    return error is not None
