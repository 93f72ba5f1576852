"""`parallel: True`: a state runs in a forked process while the run goes on."""

from __future__ import annotations

import os
import pickle
import select
from collections.abc import Callable, Mapping

from localsalt.engine.requisites import Result


class Background:
    def __init__(self, work: Callable[[], Result]) -> None:
        self._pipe, answer = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                with open(answer, "wb") as stream:
                    stream.write(pickle.dumps(work()))
            finally:
                os._exit(0)
        os.close(answer)

    def fileno(self) -> int:
        """Readable once the state has ended."""
        return self._pipe

    def wait(self) -> Result | None:
        """None if the process died without a result."""
        with open(self._pipe, "rb") as stream:
            answer = stream.read()
        os.waitpid(self._pid, 0)
        try:
            result: Result = pickle.loads(answer)
        except (EOFError, pickle.UnpicklingError):
            return None
        return result


def first_to_end(running: Mapping[str, Background]) -> str:
    """Wait until one of them has ended, and give its key."""
    keys, poll = {}, select.poll()
    for key, process in running.items():
        keys[process.fileno()] = key
        poll.register(process, select.POLLIN)
    return keys[poll.poll()[0][0]]
