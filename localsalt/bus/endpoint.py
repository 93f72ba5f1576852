"""The agent's end of the bus. Nothing here blocks, and what it holds for a peer is bounded.

It is a ROUTER rather than a PUB, which would drop a slow subscriber's events without a count.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import zmq

from localsalt.bus.event import LARGEST_FRAME, BusError, Event, from_frames, new_event, to_frames

MOST_SUBSCRIBERS = 32
_MOST_QUEUED_OUT = 1000  # events for one subscriber
_MOST_QUEUED_IN = 8  # from one sender, which then waits
_SMALL = 4096  # bytes; a count bounds these, and `_MOST_LARGE_BYTES` the rest
_MOST_LARGE_BYTES = 4 << 20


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
        socket.maxmsgsize = LARGEST_FRAME
        socket.sndhwm, socket.rcvhwm = _MOST_QUEUED_OUT, _MOST_QUEUED_IN
        self.subscribers: dict[bytes, _Subscriber] = {}
        self._count = count

    @property
    def descriptor(self) -> int:
        """It signals a change only, so ask `has_input` before sleeping on it."""
        return self.socket.fileno()

    @property
    def has_input(self) -> bool:
        return bool(int(self.socket.get(zmq.EVENTS)) & zmq.POLLIN)

    def receive(self, most: int) -> Iterator[Event]:
        for _ in range(most):
            try:
                peer, *frames = self.socket.recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                return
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
        return self._send(peer, to_frames(new_event(f"localsalt/bus/{news}", data)))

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
