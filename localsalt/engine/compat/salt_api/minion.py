"""The parts of `salt.utils` that reach the running minion: events, targets and `sdb://`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from localsalt.core import targeting
from localsalt.engine.compat.dunders import DUNDERS, current
from localsalt.engine.compat.salt_api.exceptions import NotProvidedError
from localsalt.host import files


class _Events:
    """Sends events, as `event.fire` and `event.fire_master` do."""

    def __enter__(self) -> _Events:
        return self

    def __exit__(self, *exception: Any) -> None:
        pass

    def fire_event(self, data: Any, tag: str, timeout: Any = None) -> Any:
        return DUNDERS["__salt__"]["event.fire"](data, tag)

    def fire_master(self, data: Any, tag: str, timeout: Any = None) -> Any:
        return DUNDERS["__salt__"]["event.fire_master"](data, tag)

    def __getattr__(self, name: str) -> Any:
        raise NotProvidedError(f"salt.utils.event.SaltEvent.{name}")


def get_event(*args: Any, **options: Any) -> _Events:
    """This host's bus, whichever one the arguments describe."""
    return _Events()


class CkMinions:
    """Finds the hosts that a target matches. Without a master, only this host is known."""

    def __init__(self, opts: Any) -> None:
        pass

    def check_minions(
        self, expr: Any, tgt_type: str = "glob", delimiter: str = ":", **_: Any
    ) -> dict[str, list[str]]:
        ctx = current().ctx
        is_matched = targeting.matches(ctx, expr, tgt_type, delimiter)
        return {"minions": [ctx.config.id] if is_matched else [], "missing": []}


def sdb_get(uri: Any, opts: Any, utils: Any = None, strict: bool = False) -> Any:
    return DUNDERS["__salt__"]["sdb.get"](uri, strict=strict)


def safe_atomic_write(dst: str, data: Any, backup_mode: str = "", cachedir: str = "") -> None:
    """Write a file in one step. A new one is for its owner alone."""
    if backup_mode:
        raise NotProvidedError("backup_mode in salt.utils.atomicfile.safe_atomic_write")
    files.write(dst, data, files.KEEP if os.path.exists(dst) else files.Attributes(mode=0o600))


@contextmanager
def func_globals_inject(func: Callable[..., Any], **overrides: Any) -> Iterator[None]:
    """Give a function's module these variables until the block ends."""
    variables = func.__globals__
    before = {name: variables[name] for name in overrides if name in variables}
    variables.update(overrides)
    try:
        yield
    finally:
        for name in overrides:
            del variables[name]
        variables.update(before)
