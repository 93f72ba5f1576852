"""`parallel: True`: a state runs in a forked process while the run goes on."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable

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
