"""`test: True` in the pillar or a grain holds a host to dry runs, until it is taken away."""

import shutil
from pathlib import Path

from localsalt.core.config.load import load_config
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.engine.job import Call
from localsalt.gitops.runner import JobRunner
from tests.support.edge import commits

WHY = "`test: True` in its pillar holds this host to dry runs"


def hold(edge, content, **more):
    return edge.commit(content, files={"pillar/data.sls": f"a: {content}\ntest: True"}, **more)


def test_one_commit_holds_the_host_and_the_next_lifts_that(edge):
    first = edge.commit("one")
    assert edge.outcome() == (0, "one")
    held = hold(edge, "two", health=[{"cmd": "false"}])
    assert (edge.poll(), edge.content) == (0, "one")
    assert edge.poll() == "skipped"
    status = edge.json("status")
    assert (commits(status["applied"]), commits(status["wanted"])) == ([first], [held])
    assert status["reasons"][0] == f"{WHY}; states out of line: 1"
    assert not status["unconfirmed"] and not status["quarantined"]
    assert edge.json("history")[0]["outcome"] == "dry run"
    report = edge.apply()
    assert (report["test"], report["code"], edge.content) == (True, "dry_runs", "one")

    lifted = edge.commit("three")
    assert (edge.poll(), edge.content) == (0, "three")
    status = edge.json("status")
    assert commits(status["last_healthy"]) == [lifted]
    assert "dry_runs" not in status["reason_codes"]


def test_the_applied_revision_does_not_get_round_the_hold(edge):
    edge.commit("one")
    edge.apply()
    hold(edge, "two")
    edge.poll()
    (edge.work / "a").write_text("edited")

    runner = JobRunner(load_config(str(edge.site.etc)), Secrets(), Trigger.REACTION)
    returned = runner.run(Call("state.sls", ["main"], {}))
    assert [result["result"] for result in returned.value.values()] == [None]

    edge.commit("three", files={"pillar/data.sls": "{{ broken"})
    report = edge.apply()
    assert report["test"] and report["code"] == "does_not_compile"
    assert edge.content == "edited"
    assert edge.json("status")["reason_codes"][:2] == ["does_not_compile", "dry_runs"]


def test_a_grain_holds_a_new_host(edge):
    edge.commit("one")
    grains = edge.site.write("etc/grains", "test: True")
    assert edge.outcome() == (0, None)
    assert not edge.json("status")["applied"]
    grains.unlink()
    assert edge.outcome() == (0, "one")


def test_a_commit_that_sets_the_grain_is_rolled_back(edge):
    edge.commit("one")
    edge.apply()
    edge.commit("two", "hold: {grains.present: [name: test, value: true]}")
    assert "every run would be a dry run" in edge.apply()["rollback"]["reasons"][0]
    edge.commit("three")
    assert edge.outcome() == (0, "three")


def test_a_stored_hold_is_read(edge):
    shutil.copytree(Path(__file__).parent / "stored/dry-runs-1", edge.state_dir)
    assert WHY in edge.json("status")["reasons"]
