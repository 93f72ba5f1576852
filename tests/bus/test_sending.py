"""The `event` functions and states, `fire_event` and `state_events`."""

import os
import re
import socket
import threading

import pytest

from localsalt.bus import client
from localsalt.bus.address import short_path
from localsalt.bus.event import BusError
from tests.support.host import wait_for

ID = "web1.example.test"


def test_send_has_the_shape_that_a_master_shows(site, bus):
    assert site.function("event.send", "a/b", {"x": 1}, y=2, x=0, ctx=3, preload={"p": 4}) is True
    (event,) = bus.heard()
    assert (event.tag, event.upward) == ("a/b", True)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}", event.data.pop("_stamp"))
    envelope = {"id": ID, "tag": "a/b", "pretag": None, "cmd": "_minion_event", "p": 4}
    assert event.data == envelope | {"data": {"x": 1, "y": 2, "ctx": 3}}


def test_send_adds_only_what_is_asked_for(site, bus):
    site.set_pillar("{a: 1, b: 2}")
    site.env["COLOUR"] = "red"
    site.function(
        "event.send", "t", with_env="COLOUR", with_grains=["id"], with_pillar=True, with_env_opts=1
    )
    assert bus.heard()[0].data["data"] == {
        "environ": {"COLOUR": "red"},
        "grains": {"id": ID},
        "pillar": {"a": 1, "b": 2},
        "saltenv": None,
        "pillarenv": None,
    }


def test_fire_is_bare_and_local_and_fire_master_takes_any_data(site, bus):
    site.function("event.fire", {"x": 1}, "bare")
    site.function("event.fire_master", "text", "wrapped")
    bare, wrapped = bus.heard()
    assert (set(bare.data), bare.upward) == ({"x", "_stamp"}, False)
    assert (wrapped.data["data"], wrapped.upward) == ("text", True)
    assert "takes a mapping" in site.call("event.fire", "tag", "swapped").stderr


def test_tags_and_data_are_masked(site, bus):
    ctx = site.context()
    ctx.secrets.add("hunter2hunter2")
    ctx.call("event.send", "a/hunter2hunter2", {"k": "is hunter2hunter2"})
    assert bus.heard() and "hunter2" not in repr(bus.heard())


def test_data_that_is_too_large_or_too_deep_is_refused(site, bus):
    deep = {}
    for _ in range(70):
        deep = {"k": deep}
    for data, cause in (({"k": "x" * 2**20}, "is the most"), (deep, "nested more than 64")):
        with pytest.raises(BusError, match=cause):
            site.context().call("event.fire", data, "t")
    assert not bus.heard()


@pytest.mark.parametrize(("on", "cause"), [(True, "no agent is running"), (False, "turned off")])
def test_with_nobody_to_hear_the_command_fails_and_the_state_warns(site, on, cause):
    site.configure(localsalt={"bus": on})
    sent = site.call("event.send", "a/b")
    assert sent.status == 1 and cause in sent.stderr
    run = site.apply("a/b: {event.send: [fire_event: true]}")
    assert (run.status, run.states["a/b"]["changes"]) == (0, {})
    assert cause in run.stderr


def test_the_state_sends_but_not_in_a_dry_run(site, bus):
    sls = "a/b: {event.send: [data: {x: 1}, extra: 2, fire_event: true]}"
    assert site.apply(sls, "test=True").states["a/b"]["result"] is None
    assert not bus.heard()
    assert site.apply(sls).states["a/b"]["changes"] == {"tag": "a/b", "data": {"x": 1}}
    assert bus.heard("a/b")[0].data["data"] == {"x": 1, "extra": 2}


def test_wait_sends_only_after_a_change(site, bus):
    run = site.apply("""
        changes: test.succeed_with_changes
        quiet: test.succeed_without_changes
        my/yes: {event.wait: [data: {x: 1}, watch: [changes]]}
        my/no: {event.wait: [watch: [quiet]]}
        my/alias: {event.fire_master: [show_changed: false]}
    """)
    assert run.states["my/alias"]["changes"] == {}
    sent = {event.tag: event.data["data"] for event in bus.heard("my/*")}
    assert sent == {"my/yes": {"x": 1}, "my/alias": {}}


def test_an_image_sends_nothing(site, bus):
    ctx = site.context()._replace(live=False)
    (result,) = ctx.call("state.single", "event.send", "a/b", fire_event=True).values()
    assert result["deferred"] and not bus.heard()


def test_fire_event_and_state_events_carry_the_jid_of_the_run(site, bus):
    sls = """
        one: {test.nop: [fire_event: true]}
        two: {test.nop: [fire_event: my/suffix, no_log: true]}
        three: test.nop
    """
    site.apply(sls, "state_events=True")
    one, two, three, returned = bus.heard()
    jid = returned.data["jid"]
    assert one.tag == f"salt/state_result/{jid}/{ID}/one"
    assert (one.data["jid"], one.data["data"]["ret"]["__id__"]) == (jid, "one")
    assert two.tag.endswith("/my/suffix") and two.data["data"]["ret"]["name"] == "*" * 10
    assert (three.tag, three.data["data"]["len"]) == (f"salt/job/{jid}/prog/{ID}/2", 3)


def test_a_parallel_state_fires_once_and_as_soon_as_it_ends(site, bus):
    def release():
        wait_for(lambda: bus.heard("*/early"))
        site.write("work/go", "")

    waiter = threading.Thread(target=release)
    waiter.start()
    run = site.apply(f"""
        early: {{test.nop: [parallel: true, fire_event: true]}}
        until test -e {site.work}/go; do sleep 0.05; done: {{cmd.run: [timeout: 60]}}
    """)
    waiter.join()
    assert run.status == 0, run.output
    (event,) = bus.heard("*/early")
    assert event.data["data"]["ret"]["__run_num__"] == 0


def test_a_wedged_agent_is_waited_for_once(site, monkeypatch):
    ctx, waits, connect = site.context(), [], client._connected
    monkeypatch.setattr(client, "TIMEOUT", 0.05)
    monkeypatch.setattr(client, "_connected", lambda config: waits.append(1) or connect(config))
    os.makedirs(ctx.config.run_dir, exist_ok=True)
    states = {f"s{n}": {"event.send": [{"fire_event": True}]} for n in range(5)}
    with socket.socket(socket.AF_UNIX) as mute:
        mute.bind(short_path(ctx.config))
        mute.listen()
        results = ctx.call("state.high", states)
    assert [result["result"] for result in results.values()] == [True] * 5
    assert len(waits) == 1
    assert "did not take the event" in ctx.run.warnings[0]
