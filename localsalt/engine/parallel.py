"""`parallel: True`: a state runs in a forked process while the run goes on."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping

from localsalt.engine.requisites import Result
from localsalt.host.forks import Fork, finished


class Background:
    """A state that runs in a process of its own. It has no deadline but that of the run."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self.child = Fork(lambda line: line.sendall(pickle.dumps(work() | {"__parallel__": True})))

    def wait(self) -> Result | None:
        """The state's result, or None if the process died without one."""
        self.child.wait()
        try:
            result: Result = pickle.loads(self.child.said)
        except (EOFError, pickle.UnpicklingError):
            return None
        return result


def first_to_end(running: Mapping[str, Background]) -> str:
    """Wait until one of them has ended, and give its key."""
    keys = {process.child: key for key, process in running.items()}
    while True:
        if ended := finished(keys):
            return keys[ended[0]]


def ended(running: Mapping[str, Background]) -> list[str]:
    """The keys of those that have ended by now. It does not wait."""
    keys = {process.child: key for key, process in running.items()}
    while True:
        heard = sum(len(child.said) for child in keys)
        done = finished(keys, seconds=0)
        # A child is seen to hang up only once all of its result has been read.
        if heard == sum(len(child.said) for child in keys):
            return [keys[child] for child in done]
