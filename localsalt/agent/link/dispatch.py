"""Takes the master's jobs, has children run them, and sends back what they return."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from math import inf
from typing import Any

from localsalt.agent.hub import Hub
from localsalt.agent.jobs import Job, Task
from localsalt.agent.supervisor import Ended, Order

Send = Callable[[str, dict[str, Any]], None]


class Dispatcher:
    def __init__(self, hub: Hub, send: Send) -> None:
        self._hub = hub
        self._send = send

    def take(self, job: Mapping[str, Any]) -> None:
        config = self._hub.config
        target = job["tgt"]
        if not any(
            fnmatchcase(config.id, one) for one in ([target] if isinstance(target, str) else target)
        ):
            return

        def on_end(ended: Ended) -> None:
            self._send("_return", ended.answer)

        task = Task(job["fun"], [], {}, "master")
        order = Order("localsalt.agent.link.job_worker", (config, dict(job)), on_end)
        self._hub.supervisor.start(Job(f"master:{job['jid']}", task, None), config, order)

    def connected(self) -> None:
        """After each successful connection."""

    def step(self) -> float:
        return inf

    def close(self) -> None:
        """Before the link goes."""
