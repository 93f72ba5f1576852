import os

import pytest

from localsalt.agent.beacons import users
from tests.support.agent import next_event

pytestmark = pytest.mark.slow

COUNTER = """
    import os
    import salt.utils.beacons

    def __virtual__():
        return "counter"

    def validate(config):
        return "file" in salt.utils.beacons.list_to_dict(config), "it needs a file"

    def beacon(config):
        __context__["calls"] = __context__.get("calls", 0) + 1
        seen = [__salt__["test.echo"]("hi"), __grains__["kernel"], __pillar__.get("a"), config]
        return [{"tag": "VERSION", "calls": __context__["calls"], "pid": os.getpid(), "seen": seen}]

    def close(config):
        with open(config[0]["file"], "a") as stream:
            stream.write("closed ")
"""


def test_a_beacon_from_git_follows_the_applied_revision(rig, edge):
    def commit(version):
        edge.commit(version, files={"states/_beacons/c.py": COUNTER.replace("VERSION", version)})

    closed = edge.work / "closed"
    config = [{"file": str(closed)}, {"interval": 0.05}]
    commit("one")
    edge.apply()
    commit("two")
    rig.configure(counter=config)
    tag, first = rig.take("counter")[0]
    assert tag == "one"
    assert first["seen"] == ["hi", "Linux", "one", [config[0], {"_beacon_name": "counter"}]]
    edge.apply()
    rig.configure(counter=config, refused=[{"beacon_module": "counter"}])
    rig.until(lambda: rig.events and rig.events[-1].tag.endswith("/two"))
    _, last = rig.take("counter")[-1]
    assert (last["pid"], last["seen"][2], closed.read_text()) == (first["pid"], "two", "closed ")
    assert last["calls"] > 1
    rig.until(lambda: "it refuses its config: it needs a file" in rig.warnings)
    rig.configure(memusage=[{"percent": 101}])
    rig.until(lambda: not os.path.exists(f"/proc/{first['pid']}"))
    assert closed.read_text() == "closed closed "


FAULTS = {
    "raises": ("1 / 0", "raises.py:3: ZeroDivisionError"),
    "leaves": ("sys.exit(3)", "SystemExit: 3"),
    "exits": ("os._exit(3)", "exits: its process ended, with status 3"),
    "crashes": ("os.kill(os.getpid(), 11)", "crashes: its process ended, with signal 11"),
    "sleeps": ("time.sleep(999)", "sleeps: it was interrupted"),
    "hangs": ("signal.setitimer(0, 0); time.sleep(999)", "hangs: it hung"),
    "floods": ("return iter(dict, None)", "floods: it returned more events"),
    "babbles": ("return 'text'", "must return a list of mappings"),
    "unfinished": ("(", "unfinished.py:3: invalid Python"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_faulty_beacon_is_reported_and_stops_no_other(rig, site, monkeypatch, name):
    code, said = FAULTS[name]
    if name in ("sleeps", "hangs"):
        monkeypatch.setattr(users, "_LONGEST_LIMIT", 0.3)
        monkeypatch.setattr(users, "_GRACE", 0.3 if name == "hangs" else 60)
    head = "import os, resource, signal, sys, time; resource.setrlimit(4, (0, 0))"
    site.write(f"states/_beacons/{name}.py", f"{head}\ndef beacon(config):\n    {code}\n")
    site.write("states/_beacons/good.py", "def beacon(config): return [{'a': 1}]")
    rig.configure(**{name: [{"interval": 600}]}, good=[])
    rig.until(lambda: said in rig.warnings)
    assert rig.take("good")[0] == ("", {"a": 1})
    assert rig.hub.dropped["runs of beacons that failed"] >= 1


def test_a_missing_beacon_keeps_no_process_and_is_retried(rig, site):
    rig.configure(inotfy=[])
    rig.until(lambda: "did you mean 'inotify'" in rig.warnings)
    rig.until(lambda: not rig.part.descriptors())  # on a busy machine, a retry may be under way
    site.write("states/_beacons/inotfy.py", "def beacon(config): return [{}]")
    rig.take("inotfy")
    assert not rig.warnings


def test_secrets_are_masked_and_the_agent_closes_it(agent, site):
    code = """
        from localsalt.engine.compat.dunders import current

        def beacon(config):
            current().ctx.secrets.add("swordfish")  # as decrypting the pillar does
            print("printed swordfish", flush=True)
            if "tell" in config[0]:
                return [{"tag": "swordfish", "object": ValueError("swordfish")}]
            raise ValueError("swordfish")

        def close(config):
            import sys; print("closing", file=sys.stderr)
    """
    site.write("states/_beacons/leaky.py", code)
    agent.start(beacons={"leaky": [], "other": [{"beacon_module": "leaky", "tell": 1}]})
    with agent.subscribed() as events:
        assert "swordfish" not in str(next_event(events, "salt/beacon/*/other/*"))
    agent.wait_for_log("leaky.py:9: ValueError")
    agent.stop()
    assert "swordfish" not in agent.log
    assert "closing" in agent.log
