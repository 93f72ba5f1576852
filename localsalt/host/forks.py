"""Runs a function in a forked child, and collects the bytes that it sends back.

A fork, because a new interpreter would spend longer on imports than most such work takes. The
caller chooses how the bytes are encoded, since only it knows how far the child can be trusted.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable, Collection
from math import inf
from typing import NoReturn

from localsalt.host import processes

Work = Callable[[socket.socket], None]  # it is given the child's end of the line to the parent

_LONGEST_POLL = 3600  # seconds; poll() takes no infinite or huge number
_TIME_TO_DIE = 2  # seconds
_GO_ON = b"+"
# A child closes these, or its siblings would not find their lines dead when the parent dies.
_parents_ends: set[socket.socket] = set()


class Fork:
    """A child that runs `work` and exits. The parent must call `wait`, `kill` or `let_go`, once.

    It is late after `seconds`. With `own_session` it has no terminal, and `kill` ends its whole
    process group.
    """

    def __init__(self, work: Work, seconds: float = inf, own_session: bool = False) -> None:
        self.said = bytearray()
        self.is_late = False
        self._own_session = own_session
        self._line, childs_end = socket.socketpair()
        _parents_ends.add(self._line)
        with childs_end:
            try:
                self._pid = _fork()
            except OSError:
                self._hang_up()
                raise
            if self._pid == 0:
                _run_and_exit(work, childs_end, own_session)
        self.deadline = time.monotonic() + seconds

    def fileno(self) -> int:
        """The parent's end of the line: readable when the child has said more, or has ended."""
        return self._line.fileno()

    def listen(self) -> bool:
        """Add to `said` what has arrived. False once the child has hung up."""
        heard = self._line.recv(1 << 16)
        self.said += heard
        return bool(heard)

    def wait(self) -> int:
        """Hear the child out, or kill it at its deadline. Returns its exit code."""
        while not finished([self]):
            pass
        return self.kill() if self.is_late else self._collect()

    def kill(self) -> int:
        """End the child if it still runs. Returns its exit code, or minus the signal's number."""
        os.kill(self._pid, signal.SIGKILL)  # it may not have made its group yet
        if self._own_session:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._pid, signal.SIGKILL)
        return self._collect()

    def let_go(self) -> None:
        """Leave a child with `own_session` to finish alone, though it was to `die_with_parent`."""
        with contextlib.suppress(OSError):
            self._line.sendall(_GO_ON)
        self._hang_up()
        threading.Thread(target=os.waitpid, args=(self._pid, 0), daemon=True).start()

    def kill_with_offspring(self) -> int:
        """`kill`, for a child with `own_session` that runs code which is not ours.

        It also ends what has left the child's process group. A child that the kernel cannot end
        yet, such as one that waits on a wedged device, is left behind rather than waited for.
        """
        for pid in [self._pid, *processes.offspring(self._pid)]:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        give_up = time.monotonic() + _TIME_TO_DIE
        while not os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if time.monotonic() > give_up:
                self._hang_up()
                return -signal.SIGKILL
            time.sleep(0.001)
        return self.kill()

    def _collect(self) -> int:
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        finally:
            self._hang_up()

    def _hang_up(self) -> None:
        _parents_ends.discard(self._line)
        self._line.close()


def finished(running: Collection[Fork], seconds: float = _LONGEST_POLL) -> list[Fork]:
    """Wait up to `seconds` for news, and give the children that have hung up or are late, if any.

    It reads from all of them, so that none is stuck sending a large result.
    """
    if not running:
        return []
    poller = select.poll()
    for child in running:
        poller.register(child, select.POLLIN)
    left = min(child.deadline for child in running) - time.monotonic()
    ready = dict(poller.poll(min(max(left, 0), seconds) * 1000))
    done = []
    for child in running:
        if child.fileno() in ready:
            if not child.listen():
                done.append(child)
        elif time.monotonic() >= child.deadline:
            child.is_late = True
            done.append(child)
    return done


def die_with_parent(line: socket.socket) -> None:
    """In a child: exit as soon as the parent is gone, and on the signals that the parent handles.

    An orphan would keep the locks that it inherited, and nobody would enforce its deadline.
    """

    def watch() -> None:
        with contextlib.suppress(OSError):
            if line.recv(1) == _GO_ON:
                return
        os._exit(1)

    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking beside threads
        return os.fork()


def _run_and_exit(work: Work, line: socket.socket, own_session: bool) -> NoReturn:
    """The child's whole life. Whatever happens, it never returns into the parent's code."""
    code = 1
    try:
        if own_session:
            os.setsid()
        while _parents_ends:
            _parents_ends.pop().close()
        line.settimeout(None)  # a user's module may have set a default, and the parent may be busy
        work(line)
        code = 0
    finally:
        os._exit(code)
