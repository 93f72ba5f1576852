"""The agent's side of users' beacons: one child, which is asked to run one of them at a time.

So the one that is at fault is known when the child hangs or dies.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import subprocess
import time
from collections import deque
from collections.abc import Callable, Collection
from math import inf
from typing import Any

import msgpack

from localsalt.agent.beacons.timer import BeaconTimer
from localsalt.agent.children import Child
from localsalt.agent.hub import Hub
from localsalt.bus.beacons import Spec
from localsalt.core.errors import describe
from localsalt.host import tempfiles

LARGEST_ANSWER = 4 << 20
TO_PREPARE = 120.0  # seconds to start, open the revision and compile the pillar
_SHORTEST_LIMIT, _LONGEST_LIMIT = 10.0, 60.0  # for one call; between them, its interval
_GRACE = 5.0  # after its limit, for the child to interrupt it
_TO_CLOSE = 2.0


def ledger_stamp(state_dir: str) -> int | None:
    """When the ledger was last written. It changes with each cycle, whoever starts it."""
    try:
        return os.stat(os.path.join(state_dir, "ledger.json")).st_mtime_ns
    except OSError:
        return None


class UsersBeacon(BeaconTimer):
    """The timer of a user's beacon, which `UsersChild` runs."""

    def __init__(self, child: UsersChild, spec: Spec, period: float) -> None:
        super().__init__(child.hub, spec, period)
        self.limit = min(max(period, _SHORTEST_LIMIT), _LONGEST_LIMIT)
        self.is_held_back = False
        self.is_open = False  # it has run in this child, and has not been closed since
        self.is_missing = False
        self._child = child
        child.beacons.append(self)

    def step(self, readable: Collection[int], held_back: Callable[[], bool]) -> float:
        self.is_held_back = held_back()
        if self.is_held_back or self.due == inf:
            self._child.ask_to_close(self)
        return inf

    def close(self) -> None:
        self._child.beacons.remove(self)
        self._child.ask_to_close(self)


class _Line:
    """The child and the means to talk to it. No write of the agent's can wait for it."""

    def __init__(self) -> None:
        self._request = tempfiles.in_memory("request")
        self.answers, answering = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        listening, self._bell = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._all = (self._request, listening, answering, self.answers, self._bell)
        self._unpacker = msgpack.Unpacker(
            strict_map_key=False, unicode_errors="replace", max_buffer_size=2 * LARGEST_ANSWER
        )
        try:
            paths = [f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._all[:3]]
            self.child = Child("localsalt.agent.beacons.worker", paths, inf)
        except OSError:
            self._close_descriptors()
            raise

    def ask(self, request: Any) -> None:
        os.ftruncate(self._request, 0)
        os.pwrite(self._request, pickle.dumps(request), 0)
        os.write(self._bell, b"!")

    def receive(self) -> list[dict[str, Any]]:
        self._unpacker.feed(os.read(self.answers, 1 << 16))
        return [dict(answer) for answer in self._unpacker]

    def close(self) -> None:
        self.child.kill()
        self.child.answer()
        self._close_descriptors()

    def _close_descriptors(self) -> None:
        for descriptor in self._all:
            os.close(descriptor)


class UsersChild:
    """The process that runs users' beacons. It is started on demand, and killed if it hangs."""

    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self.beacons: list[UsersBeacon] = []
        self._line: _Line | None = None
        self._dying: list[Child] = []
        self._to_close: deque[UsersBeacon] = deque()
        self._asked: UsersBeacon | None = None
        self._is_closing = False  # what it was asked
        self._deadline = inf
        self._ledger = ledger_stamp(hub.config.state_dir)

    def descriptors(self) -> list[int]:
        return [self._line.answers] if self._line else []

    def ask_to_close(self, beacon: UsersBeacon) -> None:
        """Queue a call of the beacon's `close`, if it has run in this child."""
        if beacon.is_open:
            beacon.is_open = False
            self._to_close.append(beacon)

    def retry(self) -> None:
        """Make the beacons that fail due at once.

        Something has changed, which may have mended them.
        """
        for beacon in self.beacons:
            if beacon.failure:
                beacon.due = -inf

    def collect(self, readable: Collection[int]) -> None:
        """Read the child's answers, and notice if it has died or hung."""
        self._dying = [child for child in self._dying if child.process.poll() is None]
        if self._line is None:
            return
        if self._line.answers in readable:
            try:
                for answer in self._line.receive():
                    self._take(answer)
            except (ValueError, TypeError, msgpack.UnpackException):
                self._give_up("its process gave an answer that cannot be read")
        elif (status := self._line.child.process.poll()) is not None:
            how = f"signal {-status}" if status < 0 else f"status {status}"
            self._give_up(f"its process ended, with {how}")
        elif time.monotonic() >= self._deadline:
            self._give_up("it hung, so its process was killed")

    def _take(self, answer: dict[str, Any]) -> None:
        if (beacon := self._asked) is None:
            return
        if "needs" in answer:
            self._deadline = time.monotonic() + answer["needs"] + _GRACE
            return
        self._asked, self._deadline = None, inf
        if self._is_closing or beacon not in self.beacons:
            return
        beacon.is_missing = answer.get("missing", False)
        if "error" in answer:
            beacon.failed(answer["error"])
            return
        beacon.publish(answer["events"])
        if answer["dropped"]:
            beacon.flooded(answer["dropped"])
            beacon.failed("it returned more events than can be sent")
        else:
            beacon.succeeded()

    def _give_up(self, problem: str) -> None:
        # Between calls, it is the doing of some thread that one of them has left running.
        blamed = [self._asked] if self._asked else self.beacons
        for beacon in blamed:
            if beacon.due != inf:
                beacon.failed(problem)
        self._end()

    def dispatch(self) -> float:
        """Ask for what is due. Returns when to do so again."""
        if self._asked:
            return self._deadline
        if self._to_close:
            return self._ask(self._to_close.popleft(), closing=True)
        if all(beacon.is_missing or beacon.due == inf for beacon in self.beacons):
            self._end()
        now, latest = time.monotonic(), inf
        if any(beacon.failure for beacon in self.beacons):
            latest = now + 2
            stamp = ledger_stamp(self.hub.config.state_dir)
            if self._ledger != stamp:
                self._ledger = stamp
                self.retry()
        free = [beacon for beacon in self.beacons if not beacon.is_held_back]
        first = min(free, key=lambda beacon: beacon.due, default=None)
        if first and first.due <= now:
            return self._ask(first, closing=False)
        return min(first.due if first else inf, latest)

    def _ask(self, beacon: UsersBeacon, closing: bool) -> float:
        try:
            self._line = self._line or _Line()
            self._line.ask((self.hub.config, beacon.spec, beacon.limit, closing))
        except OSError as error:
            beacon.failed(f"its process cannot start: {describe(error)}")
            return -inf
        beacon.is_open = not closing
        self._asked, self._is_closing = beacon, closing
        self._deadline = time.monotonic() + TO_PREPARE
        return self._deadline

    def _end(self) -> None:
        if self._line:
            self._line.close()
            self._dying.append(self._line.child)
        self._line, self._asked, self._deadline = None, None, inf
        self._to_close.clear()
        for beacon in self.beacons:
            beacon.is_open = False

    def close(self) -> None:
        """End the child, which has a moment to call each beacon's `close`."""
        if self._line:
            self._line.child.process.terminate()
            try:
                self._line.child.process.wait(_TO_CLOSE)
            except subprocess.TimeoutExpired:
                self.hub.count("users' beacons that would not close")
        self._end()
        for child in self._dying:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(0.2)
