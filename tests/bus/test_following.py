"""`localsalt events`, `state.event`, the manual's subscriber, and `status`."""

import contextlib
import json
import os
import re
import subprocess
import sys

import pytest

from localsalt.bus.address import socket_path
from localsalt.bus.event import Event
from localsalt.bus.following import as_json, as_text
from tests.support.host import wait_for
from tests.support.target import BIN, REPO


@contextlib.contextmanager
def running(output, *argv, cwd=None):
    with open(output, "w") as stream:
        process = subprocess.Popen(argv, stdout=stream, stderr=subprocess.STDOUT, cwd=cwd)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.mark.slow
def test_followers_print_each_event_at_once_and_outlive_a_restart(site, agent):
    page = (REPO / "docs/reference/agent.md").read_text()
    (code,) = re.findall(r"```python\n(import sys.*?)```", page, re.S)
    assert len(code.splitlines()) <= 10
    agent.start()
    folder, name = os.path.split(socket_path(agent.config))
    ours, salts, manuals = (site.work / name for name in ("ours", "salts", "manuals"))
    follow = [BIN / "localsalt", "-c", site.etc, "-l", "info", "events"]
    watch = [BIN / "salt-call", "-c", site.etc, "-l", "info", "state.event"]
    with (
        running(ours, *follow, "my/*", "--json", "--count", "2") as follower,
        running(salts, *watch, "my/(1|9)", "count=1", "pretty=True") as call,
        running(manuals, sys.executable, "-c", code, name, cwd=folder),
    ):
        wait_for(lambda: all("following" in file.read_text() for file in (ours, salts)))
        wait_for(lambda: "subscribed" in manuals.read_text())
        agent.send("other")
        agent.send("my/1", {"n": 1})
        wait_for(lambda: all("my/1" in file.read_text() for file in (ours, manuals)))
        assert call.wait(60) == 0
        agent.stop()
        agent.start()
        wait_for(lambda: "is back" in ours.read_text())
        wait_for(lambda: manuals.read_text().count("subscribed") == 2)
        agent.send("my/2")
        assert follower.wait(60) == 0
        wait_for(lambda: "my/2" in manuals.read_text())
    lines = [json.loads(line) for line in ours.read_text().splitlines() if line.startswith("{")]
    assert [line["tag"] for line in lines] == ["my/1", "my/2"]
    assert re.search(r'^my/1\t{\n    "_stamp": ".*",\n    "n": 1\n}$', salts.read_text(), re.M)


def test_an_event_cannot_drive_the_terminal_or_break_the_json():
    data = {"a": "\x1b[2J\x9b\x7f", b"k": b"\xff", 1: float("nan")}
    event = Event("t\x1b]0;x\x07\n\t\u202e", data)
    for text in (as_text(event).replace("\t", "", 1), as_json(event)):
        assert text.isprintable()
    assert json.loads(as_json(event))["data"] == {"a": data["a"], "k": "\\xff", "1": "nan"}
    assert as_text(event, pretty=True).count("\n") == 4


def test_following_with_no_agent_says_so(site):
    for result in (site.localsalt("events"), site.call("state.event")):
        assert result.status == 1 and "no agent is running" in result.stderr


def test_status_shows_what_the_agent_says_of_itself(edge):
    edge.commit("one")
    edge.apply()
    said = {
        "parts": {"bus": {"socket": "/s"}, "watch": {"files": 3, "warnings": ["a \x1b fight"]}},
        "problems": {"beacons": "broken"},
        "dropped": {"malformed messages": 7},
    }
    running_agent = {"pid": os.getpid(), "next_run": None}
    edge.site.write("root/run/localsalt/agent.json", json.dumps(said | running_agent))
    found = edge.json("status")
    assert found["status"] == "warning" and found["agent"] == said | {"pid": os.getpid()}
    assert found["reasons"] == ["beacons: broken", "watch: a \x1b fight"]
    text = edge.site.localsalt("status").stdout
    assert "Watch:        files: 3\nDropped:      7 malformed messages" in text
    assert "\x1b" not in text
    metrics = edge.site.localsalt("status", "--prometheus").stdout
    assert 'localsalt_agent_dropped_total{what="malformed messages"} 7' in metrics
    assert 'localsalt_agent_warnings{part="watch"} 1' in metrics
