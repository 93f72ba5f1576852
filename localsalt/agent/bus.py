"""Serves the bus: what senders send joins the agent's events, and subscribers get them all."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Iterable
from math import inf
from typing import Any

import zmq

from localsalt.agent.hub import Hub, Part
from localsalt.bus.address import short_path, socket_path
from localsalt.bus.endpoint import Endpoint
from localsalt.bus.event import BusError, Event

_MESSAGES_A_STEP = 200


class Bus(Part):
    def __init__(self, hub: Hub) -> None:
        super().__init__(hub)
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._endpoint = Endpoint(self._context, hub.count)
        umask = os.umask(0o177)
        try:
            self._endpoint.socket.bind(f"ipc://{short_path(hub.config)}")
        except zmq.ZMQError as error:
            self._context.destroy(linger=0)
            raise BusError(f"cannot serve {socket_path(hub.config)}: {error.strerror}") from None
        finally:
            os.umask(umask)

    def descriptors(self) -> Iterable[int]:
        return [self._endpoint.descriptor]

    def step(self, readable: Collection[int]) -> float:
        for event in self._endpoint.receive(_MESSAGES_A_STEP):
            self.hub.publish(event)
        return 0 if self._endpoint.has_input else inf

    def hear(self, event: Event) -> None:
        try:
            self._endpoint.publish(event)
        except BusError:
            self.hub.count("events too large for the bus")

    def status(self) -> Any:
        return {"socket": socket_path(self.hub.config)}

    def close(self) -> None:
        self._context.destroy(linger=100)
        with contextlib.suppress(OSError):
            os.unlink(socket_path(self.hub.config))
