"""Notices that another version is on disk, tries it, and says when the agent should become it.

A tree (see `tools/runtime.py`) is upgraded by turning a link, and the old one stays whole. A venv
is replaced in place, after which children may not understand what this agent hands them.
"""

from __future__ import annotations

import contextlib
import math
import os
import subprocess
import sys
import time
from typing import NamedTuple, NoReturn

from localsalt.agent.logs import log
from localsalt.core.errors import HostError, describe
from localsalt.host import tempfiles

SETTLE = 5.0  # without a further change, before files that are replaced in place count as whole
_BETWEEN_LOOKS = 20.0
_CHECK_TIMEOUT = 120.0
_RETRY = 300.0
_PATIENCE = 600.0  # with an agent that is never idle
# A state that reinstalls at every run, and so at every start, must not make a tight loop.
_BETWEEN_RESTARTS = 600.0
_RESTARTED = "LOCALSALT_RESTARTED"
_TREE_PYTHON = "localsalt-python"
Stamp = tuple[int, int, int] | None


class _Change(NamedTuple):
    python: str  # runs what is installed now
    files: tuple[tuple[str, Stamp], ...]  # those that were replaced


class Installation:
    """The files that this process runs from, and what has since become of them.

    Make it early: it takes what is on disk now for what this process runs.
    """

    def __init__(self) -> None:
        self._is_tree = os.path.basename(sys.executable) == _TREE_PYTHON
        if self._is_tree:  # after: python -I start.py COMMAND
            self._argv = [os.path.abspath(sys.orig_argv[4]), *sys.orig_argv[5:]]
        else:
            self._argv = [sys.executable, *sys.orig_argv[1:]]
        self._environment = dict(os.environ)  # with systemd's variables
        self.restarted = bool(os.environ.pop(_RESTARTED, None))
        self._stamps: dict[str, Stamp] = {}
        self.change()

    def change(self) -> _Change | None:
        """How the installation on disk differs from this process's; None if it does not.

        Only what this process has loaded can disagree with a child.
        """
        replaced = []
        for module in list(sys.modules.values()):
            if path := getattr(module, "__dict__", {}).get("__file__"):
                stamp = _stamp(path)
                if self._stamps.setdefault(path, stamp) != stamp:
                    replaced.append((path, stamp))
        python = sys.executable
        if self._is_tree:
            python = os.path.join(os.path.dirname(os.path.realpath(self._argv[0])), _TREE_PYTHON)
        return _Change(python, tuple(replaced)) if replaced or python != sys.executable else None

    def refusal(self) -> str | None:
        """Why the package's scripts kept, or went back to, this version."""
        if self._is_tree:
            path = os.path.join(os.path.dirname(sys.executable), "../../../refused")
            with contextlib.suppress(OSError), open(path, errors="replace") as stream:
                return stream.read(1000).strip()
        return None

    def take_over(self) -> NoReturn:
        """Become the version on disk, in the same process, so that it needs no service manager."""
        try:
            os.execve(self._argv[0], self._argv, self._environment | {_RESTARTED: "1"})
        except OSError as error:
            raise HostError(f"cannot start {self._argv[0]}: {error.strerror}") from None


class Upgrader:
    """Looks for a new version on disk, and has it run its self-check."""

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._change: _Change | None = None
        self._check: _Check | None = None
        self._check_due = math.inf
        self._passed: float | None = None  # when the change did
        self._looked = time.monotonic()
        self._not_before = self._looked + (_BETWEEN_RESTARTS if installation.restarted else 0)
        self._refusal = installation.refusal()
        self.problem = self._refusal

    def look_soon(self) -> None:
        self._looked = -math.inf

    def step(self, config_dir: str) -> float:
        """Look and check, if that is due. Returns the seconds until it needs another step.

        For a mere look, it wakes nobody.
        """
        now = time.monotonic()
        if now - self._looked >= _BETWEEN_LOOKS or now >= self._check_due:
            self._look()
        if self._change and now >= self._check_due:
            self._check_due = math.inf
            self._check = _Check(self._change.python, config_dir)
        if self._check and (outcome := self._check.result()):
            self._check = None
            self._judge(*outcome)
        return (self._check.deadline if self._check else self._check_due) - now

    def is_due(self, idle: bool, runs_states: bool) -> bool:
        """Whether to go over to the new version now."""
        if self._passed is None or runs_states:
            return False
        if not idle and time.monotonic() - self._passed < _PATIENCE:
            return False
        self._look()
        return self._passed is not None

    def close(self) -> None:
        if self._check:
            self._check.close()
            self._check = None

    def _look(self) -> None:
        self._looked = now = time.monotonic()
        change, refusal = self._installation.change(), self._installation.refusal()
        if (change, refusal) == (self._change, self._refusal):
            return
        self.close()
        self._change, self._refusal, self._passed = change, refusal, None
        self._report(refusal)
        if change is None:
            self._check_due = math.inf
        elif change.files:
            self._check_due = max(now + SETTLE, self._not_before)
        else:
            self._check_due = now

    def _judge(self, passed: bool, said: str) -> None:
        if passed:
            self._passed = time.monotonic()
            self._report(self._refusal)
            log.info("localsalt %s is on disk; going over to it when idle", said)
        else:
            self._check_due = time.monotonic() + _RETRY
            self._report(f"the localsalt on disk cannot start, so this one goes on: {said}")

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.error("%s", problem)
        self.problem = problem


class _Check:
    """A run of another version's self-check.

    It is no `Child`: all that passes between two versions is arguments, text and a status.
    """

    def __init__(self, python: str, config_dir: str) -> None:
        self.deadline = time.monotonic() + _CHECK_TIMEOUT
        self._process: subprocess.Popen[bytes] | None = None
        self._error = ""
        folder = [config_dir] if os.path.isdir(config_dir) else []  # the default may be missing
        try:
            self._output = open(tempfiles.in_memory("check"), "w+b")  # noqa: SIM115
            self._process = subprocess.Popen(
                [python, "-P", "-m", "localsalt.agent.selfcheck", *folder],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
            )
        except OSError as error:
            self._error = describe(error)

    def result(self) -> tuple[bool, str] | None:
        """Whether it passed, and its last line; None while it runs."""
        if self._process is None:
            return False, self._error
        status = self._process.poll()
        if status is None and time.monotonic() < self.deadline:
            return None
        self._output.seek(0)
        said = self._output.read().decode(errors="replace").strip().rpartition("\n")[2][:500]
        self.close()
        if status is None:
            return False, f"it gave no answer in {_CHECK_TIMEOUT:g} s"
        return status == 0, said or f"it ended with status {status}"

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._output.close()


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
