"""Locks that die with their holder."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from localsalt.core.config import Config
from localsalt.core.errors import HostError, LockedError
from localsalt.host import agent_pipe, tempfiles

_held_here: set[str] = set()


@contextmanager
def locked(path: str, purpose: str, wait: float | None = 0) -> Iterator[None]:
    """Hold `path` for `purpose`, waiting up to `wait` seconds for it (None: for ever)."""
    try:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise HostError(f"cannot make the lock {path}: {error.strerror}") from None
    try:
        _acquire(descriptor, wait)
        _sign(descriptor, purpose)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def locked_if_possible(path: str, purpose: str) -> Iterator[None]:
    """Wait for `path` and hold it, or go on without it if it cannot be made, as on a full disk."""
    with ExitStack() as stack:
        with suppress(OSError, HostError):
            stack.enter_context(locked(path, purpose, wait=None))
        yield


@contextmanager
def exclusive_run(config: Config, purpose: str, queue: bool) -> Iterator[None]:
    """One run at a time on a host. A run may start another inside itself."""
    path = os.path.join(config.run_dir, "state.lock")
    if path in _held_here:
        yield
        return
    with locked(path, purpose, None if queue else 0), sweeping_tempfiles(config.state_dir):
        _held_here.add(path)
        try:
            yield
        finally:
            _held_here.remove(path)
            if agent_pipe.JOB_VARIABLE not in os.environ:  # the agent sees its own children end
                agent_pipe.ring(config, agent_pipe.RAN)


@contextmanager
def sweeping_tempfiles(state_dir: str) -> Iterator[None]:
    """Remove the temporary files that a killed run left, and list this run's for the next.

    Only the holder of the run lock may do so.
    """
    path = os.path.join(state_dir, "staged")
    _sweep(path)
    try:
        with tempfiles.listed_in(path):
            yield
    finally:
        _sweep(path)


def _sweep(path: str) -> None:
    with suppress(OSError):
        for name in tempfiles.left_over(path):
            from localsalt.host import files

            with suppress(OSError, HostError):
                files.remove(name)
        os.unlink(path)


def _acquire(descriptor: int, wait: float | None) -> None:
    if wait is None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        return
    deadline = time.monotonic() + wait
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            if time.monotonic() >= deadline:
                holder = os.pread(descriptor, 500, 0).decode(errors="replace")
                raise LockedError(holder or "another process holds the lock") from None
            time.sleep(0.05)


def _sign(descriptor: int, purpose: str) -> None:
    since = time.strftime("%Y-%m-%d %H:%M:%S")
    try:
        os.ftruncate(descriptor, 0)
        os.pwrite(
            descriptor, f"process {os.getpid()} is running {purpose} since {since}".encode(), 0
        )
    except OSError:
        pass  # the lock holds on a full disk too; only the note is lost
