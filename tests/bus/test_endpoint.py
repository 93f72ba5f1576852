"""The bus of a real agent."""

import socket
import stat

import pytest
import zmq

from localsalt.bus.address import short_path
from localsalt.bus.event import BusError, from_frames, pack
from tests.support.agent import next_event
from tests.support.host import wait_for


def test_an_event_reaches_a_subscriber_through_a_socket_that_is_private(site, agent):
    agent.start()
    mode = (site.top / "root/run/localsalt/bus.ipc").stat().st_mode
    assert stat.S_IMODE(mode) == 0o600
    with agent.subscribed() as events:
        agent.send("a/b", {"n": 1})
        assert next_event(events, "a/*").data["n"] == 1
    agent.stop()
    with pytest.raises(BusError, match="no agent is running"):
        agent.send("a/b")


def test_large_events_for_a_subscriber_that_never_reads_are_dropped_and_counted(agent):
    agent.start()
    with zmq.Context() as context, context.socket(zmq.DEALER) as deaf:
        deaf.rcvhwm, deaf.probe_router, deaf.linger = 1, 1, 0
        deaf.connect(f"ipc://{short_path(agent.config)}")
        assert deaf.poll(60_000)
        for _ in range(30):
            agent.send("large", {"text": "x" * 500_000})
        wait_for(lambda: agent.status["dropped"].get("events for slow subscribers", 0) >= 15)


def test_malformed_messages_and_failed_handshakes_are_counted(site, bus):
    with zmq.Context() as context, context.socket(zmq.DEALER) as sender:
        sender.linger, sender.rcvtimeo = 0, 60_000
        sender.connect(f"ipc://{short_path(bus.hub.config)}")
        sender.send(b"one frame")
        for data in (b"\xc1", pack([1]), pack({"k": "x" * 2**20})):
            sender.send_multipart([b"tag", data, pack({})])
            assert sender.recv()
    site.function("event.send", "good")
    assert bus.hub.dropped == {"malformed messages": 4}
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.connect(short_path(bus.hub.config))
        stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
    wait_for(lambda: bus.hub.dropped["connections that failed the handshake"] == 1)
    assert [event.tag for event in bus.heard()] == ["good"]


@pytest.mark.slow
def test_every_event_of_a_burst_is_delivered_or_counted(agent):
    agent.start()
    with zmq.Context() as context, context.socket(zmq.DEALER) as sender:
        sender.linger, sender.rcvtimeo, sender.sndtimeo = 0, 60_000, 60_000
        with context.socket(zmq.DEALER) as late:
            late.rcvhwm, late.probe_router, late.linger, late.rcvtimeo = 1, 1, 0, 60_000
            for peer in (sender, late):
                peer.connect(f"ipc://{short_path(agent.config)}")
            late.recv_multipart()
            for number in range(10_000):
                sender.send_multipart([b"burst", pack({"n": number, "text": "x" * 200})])
            sender.send_multipart([b"last", pack({}), pack({})])
            assert sender.recv() == b""
            heard, missed = 0, 0
            while not missed or heard + missed < 10_001:
                if not late.poll(100):  # it is told of a gap with the next event
                    agent.send("nudge")
                    continue
                event = from_frames(late.recv_multipart())
                heard += event.tag in ("burst", "last")
                missed += event.data["count"] if event.tag == "localsalt/bus/dropped" else 0
    assert heard > 0
    wait_for(lambda: agent.status["dropped"].get("events for slow subscribers", 0) >= missed)
    agent.stop()
