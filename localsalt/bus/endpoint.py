"""The agent's end of the bus. Nothing here blocks, and what it holds for a peer is bounded.

It is a ROUTER rather than a PUB, which would drop a slow subscriber's events without a count.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import zmq

from localsalt.bus.event import (
    LARGEST_FRAME,
    NOTICES,
    BusError,
    Event,
    from_frames,
    new_event,
    to_frames,
)

MOST_SUBSCRIBERS = 32
_MOST_QUEUED_OUT = 1000  # events for one subscriber
_MOST_QUEUED_IN = 8  # from one sender, which then waits
_SMALL = 4096  # bytes; a count bounds these, and `_MOST_LARGE_BYTES` the rest
_MOST_LARGE_BYTES = 4 << 20
# libzmq hangs up on a longer frame without a word. Up to this, the sender is told why.
_LONGEST_READ = 2 * LARGEST_FRAME
_FAILED_HANDSHAKES = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_serials = itertools.count()


def has_input(socket: zmq.Socket[bytes]) -> bool:
    """Its descriptor signals a change only, so ask this before sleeping on it."""
    return bool(int(socket.get(zmq.EVENTS)) & zmq.POLLIN)


def waiting(socket: zmq.Socket[bytes], most: int) -> Iterator[list[bytes]]:
    for _ in range(most):
        if not has_input(socket):
            return
        yield socket.recv_multipart(zmq.NOBLOCK)


class _Subscriber:
    def __init__(self) -> None:
        self.missed = 0
        self.large: list[tuple[zmq.MessageTracker, int]] = []  # not yet written, with their sizes

    def has_room_for(self, size: int) -> bool:
        self.large = [entry for entry in self.large if not entry[0].done]
        return size + sum(queued for _, queued in self.large) <= _MOST_LARGE_BYTES


class Endpoint:
    """Bind `socket` to serve. `count` is told the name of each thing that is dropped."""

    def __init__(self, context: zmq.Context[zmq.Socket[bytes]], count: Callable[[str], None]):
        self.socket = socket = context.socket(zmq.ROUTER)
        socket.linger = 0
        socket.router_mandatory = 1
        socket.maxmsgsize = _LONGEST_READ
        socket.sndhwm, socket.rcvhwm = _MOST_QUEUED_OUT, _MOST_QUEUED_IN
        self.subscribers: dict[bytes, _Subscriber] = {}
        self._count = count
        address = f"inproc://failures-{next(_serials)}"
        socket.monitor(address, _FAILED_HANDSHAKES)
        self._failures = context.socket(zmq.PAIR)
        self._failures.linger = self._failures.rcvhwm = 0  # a full queue would stop libzmq
        self._failures.connect(address)

    @property
    def sockets(self) -> list[zmq.Socket[bytes]]:
        """Call `receive` when any of them has input."""
        return [self.socket, self._failures]

    def serve_tcp(self, address: str, secret_key: bytes) -> None:
        """Only after the context has its `Doorkeeper`."""
        socket = self.socket
        socket.curve_secretkey, socket.curve_server = secret_key, 1
        socket.zap_domain = b"localsalt"
        socket.ipv6 = int(address.startswith("["))
        socket.tcp_keepalive = 1  # a subscriber that has vanished must give up its place
        socket.bind(f"tcp://{address}")

    def close(self, linger: int = 0) -> None:
        self.socket.disable_monitor()
        self._failures.close()
        self.socket.close(linger)

    def receive(self, most: int) -> Iterator[Event]:
        for _ in waiting(self._failures, most):
            self._count("connections that failed the handshake")
        for peer, *frames in waiting(self.socket, most):
            if frames == [b""]:
                self._subscribe(peer)
                continue
            refusal = ""
            try:
                yield from_frames(frames)
            except BusError as error:
                self._count("malformed messages")
                refusal = str(error)
            if len(frames) == 3:
                self._answer(peer, refusal)

    def publish(self, event: Event) -> None:
        frames = to_frames(event) if self.subscribers else []
        for peer, subscriber in list(self.subscribers.items()):
            if subscriber.missed and self._tell(peer, "dropped", count=subscriber.missed):
                subscriber.missed = 0
            if (subscriber.missed or not self._send(peer, frames)) and peer in self.subscribers:
                subscriber.missed += 1
                self._count("events for slow subscribers")

    def _subscribe(self, peer: bytes) -> None:
        if len(self.subscribers) >= MOST_SUBSCRIBERS:
            for other in list(self.subscribers):  # only a send shows who has left
                self._tell(other, "ping")
        if len(self.subscribers) >= MOST_SUBSCRIBERS:
            self._count("subscribers over the limit")
            return
        self.subscribers[peer] = _Subscriber()
        self._tell(peer, "subscribed")

    def _tell(self, peer: bytes, news: str, **data: int) -> bool:
        return self._send(peer, to_frames(new_event(f"{NOTICES}{news}", data)))

    def _answer(self, peer: bytes, refusal: str) -> None:
        self._send(peer, [refusal.encode()])

    def _send(self, peer: bytes, frames: list[bytes]) -> bool:
        subscriber, size = self.subscribers.get(peer), len(frames[-1])
        tracked = subscriber if size > _SMALL else None
        if tracked and not tracked.has_room_for(size):
            return False
        last = zmq.Frame(frames[-1], track=True, copy=False) if tracked else frames[-1]
        try:
            tracker = self.socket.send_multipart(
                [peer, *frames[:-1], last], zmq.NOBLOCK, copy=False
            )
        except zmq.ZMQError as error:
            if error.errno == zmq.EHOSTUNREACH:
                self.subscribers.pop(peer, None)
            elif error.errno != zmq.EAGAIN:
                raise
            return False
        if tracked and tracker:
            tracked.large.append((tracker, size))
        return True
