"""Starts a child process, and kills one with everything that it started."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from localsalt.core import old_names
from localsalt.host import processes, tempfiles
from localsalt.host.agent_pipe import JOB_VARIABLE

# Inherited by all that a child starts, so it still marks a command that has left the session.
_MARK = JOB_VARIABLE
_MOST_SWEEPS = 50
_answers: list[int] = []  # in a child: the descriptor for its answer


class Child:
    """`python -m MODULE`, given the payload `order` on its standard input. It may leave an answer.

    A new interpreter rather than a fork, so that it holds one version: see `upgrading.py`.
    """

    def __init__(
        self, module: str, order: Any, timeout: float, env: Mapping[str, str] | None = None
    ) -> None:
        import subprocess  # children import this module too, and start nothing

        self.deadline = time.monotonic() + timeout
        self._mark = os.urandom(8).hex()
        # In memory: the config may hold passwords, and the disk may be full.
        self._answer = open(tempfiles.in_memory("answer"), "w+b")  # noqa: SIM115
        with open(tempfiles.in_memory("payload"), "w+b") as stream:
            pickle.dump((os.getpid(), self._answer.fileno(), order), stream)
            stream.seek(0)
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                stdin=stream,
                pass_fds=[self._answer.fileno()],
                env={**os.environ, **(env or {}), _MARK: self._mark},
                start_new_session=True,
            )

    def answer(self) -> Any:
        """What the child gave to `leave_answer`, or else None. Call it once, after the end."""
        import msgpack

        with self._answer as stream:
            stream.seek(0)
            try:
                return msgpack.unpackb(stream.read(), strict_map_key=False)
            except (ValueError, TypeError, msgpack.UnpackException):
                return None

    def kill(self) -> None:
        """Kill the child and all that it has started.

        The whole tree is stopped first, so that none of it can fork out of reach.
        """
        stopped: set[int] = set()
        for _ in range(_MOST_SWEEPS):
            found = self._tree() - stopped
            if not found:
                break
            _signal_all(found, signal.SIGSTOP)
            stopped |= found
        _signal_all(stopped, signal.SIGKILL)
        self.process.kill()

    def _tree(self) -> set[int]:
        try:
            everyone = processes.all_stats()
        except OSError:  # without /proc, only the child itself is killed
            return set()
        mark = f"{_MARK}={self._mark}".encode()
        own_cgroup = processes.read("self", "cgroup")
        # An orphan in another cgroup was handed to systemd (`systemd-run --scope`) on purpose.
        tree = {
            each.pid
            for each in everyone
            if processes.read(each.pid, "cgroup") == own_cgroup
            and (each.session == self.process.pid or mark in processes.read(each.pid, "environ"))
        }
        while more := {each.pid for each in everyone if each.parent in tree} - tree:
            tree |= more
        return tree


def receive_payload() -> Any:
    """In the child: read what it was given. From here on it dies with the agent."""
    import ctypes

    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, ctypes.c_ulong(signal.SIGKILL))
    agent, answers, payload = pickle.load(sys.stdin.buffer)
    os.set_inheritable(answers, False)
    _answers.append(answers)
    if os.getppid() != agent:
        raise SystemExit(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return payload


def leave_answer(value: Any) -> None:
    """In the child: leave `value` for the agent, in place of any earlier answer.

    It is plain data, so that the agent imports nothing to read it.
    """
    from localsalt.bus.event import pack

    with open(_answers[0], "r+b", closefd=False) as stream:
        stream.seek(0)
        stream.write(pack(value))
        stream.truncate()


def _signal_all(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


if not TYPE_CHECKING:  # with it, mypy would let any name pass
    __getattr__ = old_names.fallback_for(__name__)
