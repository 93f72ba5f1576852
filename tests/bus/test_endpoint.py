"""The bus of a real agent."""

import stat

import pytest

from localsalt.bus.event import BusError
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
    import zmq

    from localsalt.bus.address import short_path

    agent.start()
    with zmq.Context() as context, context.socket(zmq.DEALER) as deaf:
        deaf.rcvhwm, deaf.probe_router, deaf.linger = 1, 1, 0
        deaf.connect(f"ipc://{short_path(agent.config)}")
        assert deaf.poll(60_000)
        for _ in range(30):
            agent.send("large", {"text": "x" * 500_000})
        wait_for(lambda: agent.status["dropped"].get("events for slow subscribers", 0) >= 15)
