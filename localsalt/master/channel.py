"""Requests that wait for their answer: for commands and jobs, never for the agent's own loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import zmq

from localsalt.master.encoding import decoded
from localsalt.master.errors import MasterError, StaleKeyError
from localsalt.master.keys import Keys
from localsalt.master.options import Address
from localsalt.master.session import Request, Session, SignIn


class Channel:
    def __init__(self, keys: Keys, address: Address, timeout: float) -> None:
        self.address = address
        self._keys = keys
        self._timeout = timeout
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket: zmq.Socket[bytes] | None = None
        self._session: Session | None = None

    def sign_in(self) -> Session:
        attempt = SignIn(self._keys)
        self._session = attempt.read(self._exchange(attempt.message))
        return self._session

    def ask(self, command: str, **given: Any) -> Any:
        return decoded(self.ask_raw(command, **given))

    def ask_raw(self, command: str, **given: Any) -> Any:
        return self._ask(command, given, Session.read_reply)

    def pillar(self, **given: Any) -> Any:
        return self._ask("_pillar", {"ver": "2", **given}, Session.read_pillar)

    def close(self) -> None:
        self._context.destroy(linger=0)

    def _ask(
        self, command: str, given: Mapping[str, Any], read: Callable[[Session, Request, bytes], Any]
    ) -> Any:
        def once(session: Session) -> Any:
            request = session.request(command, given)
            return read(session, request, self._exchange(request.message))

        try:
            return once(self._session or self.sign_in())
        except StaleKeyError:
            return once(self.sign_in())

    def _exchange(self, message: bytes) -> bytes:
        if self._socket is None:
            self._socket = self._context.socket(zmq.REQ)
            self._socket.linger, self._socket.ipv6 = 0, int(":" in self.address.host)
            self._socket.connect(f"tcp://{self.address}")
        self._socket.send(message)
        if not self._socket.poll(int(self._timeout * 1000)):
            self._socket.close()  # a REQ that got no answer cannot ask again
            self._socket = None
            raise MasterError(f"the master {self.address} did not answer in {self._timeout:g} s")
        return self._socket.recv()
