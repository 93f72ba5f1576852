"""status, history, metrics, pause, resume and rollback."""

import shutil
import sqlite3
import time

import pytest

from localsalt.gitops.records import history
from tests.support.edge import commits, not_bad
from tests.support.host import wait_for
from tests.support.keys import age_encrypt, block, new_age_key


def test_status_is_a_monitoring_check(edge):
    def check():
        status = edge.json("status")
        return status["exit_status"], " ".join(status["reasons"])

    assert check() == (3, "no converge cycle has finished on this host")
    first = edge.commit("one")
    edge.apply()
    assert check() == (0, "")
    status = edge.json("status")
    assert [commits(status[key]) for key in ("wanted", "applied", "last_healthy")] == [[first]] * 3
    assert 0 <= status["last_fetch"]["age"] <= time.time() - status["last_run"]["started"]
    assert status["last_success"]["at"] >= status["last_run"]["started"]

    edge.repo.path.rename(edge.site.top / "away")
    assert (edge.poll(), check()[0]) == ("skipped", 1)
    (edge.site.top / "away").rename(edge.repo.path)
    assert (edge.poll(), check()) == ("skipped", (0, ""))

    second = edge.commit("two", "{{ broken")
    edge.apply()
    shown = edge.site.localsalt("status")
    assert shown.status == 1
    assert shown.stdout.startswith(f"WARNING: web1.example.test\n  infra.git@{second[:7]}:states/")
    assert f"Wanted:       {second[:10]}" in shown.stdout
    assert f"Applied:      {first[:10]}" in shown.stdout

    edge.commit("three", "b: test.fail_without_changes")
    edge.apply()
    assert check() == (2, "states that failed in the last run: 1")


def test_status_names_failed_states_under_their_own_reason(edge):
    edge.commit("one", "printer: test.fail_without_changes")
    edge.apply()
    edge.site.localsalt("pause", "--reason", "stocktaking")
    count, state, pause = edge.site.localsalt("status").stdout.splitlines()[1:4]
    assert count == "  states that failed in the last run: 1"
    assert state.startswith("    printer (test.fail_without_changes): ")
    assert pause.startswith("  paused by ")


def test_a_host_that_has_stopped_running_is_critical(edge):
    edge.commit("one")
    edge.apply()
    edge.configure(interval=0.001, splay=0)
    assert "nothing has run since" in edge.json("status")["reasons"][0]


def test_history_tells_drift_from_intended_change(edge):
    first = edge.commit("one")
    edge.apply()
    edge.apply()
    edge.apply("--test")
    assert edge.poll() == "skipped"
    (edge.work / "a").write_text("drift\n")
    edge.site.call("state.apply")
    second = edge.commit("two")
    edge.poll()
    runs = edge.json("history")
    assert [(run["trigger"], run["kind"], commits(run["revision"])) for run in runs] == [
        ("poll", "new revision", [second]),
        ("salt-call state.apply", "drift repair", [first]),
        ("apply", "no change", [first]),
        ("apply", "new revision", [first]),
    ]
    (state,) = runs[1]["states"]
    assert (state["id"], state["function"]) == ("a", "file.managed")
    assert "-drift\n+one\n" in state["changes"]["diff"]
    assert 0 <= state["seconds"] <= runs[1]["seconds"]
    table = edge.site.localsalt("history", "-n", "2").stdout.splitlines()
    assert len(table) == 3
    assert all(word in table[2] for word in (first[:10], "converged", "drift repair"))
    assert "-drift" in edge.site.localsalt("history", runs[1]["id"]).stdout


def test_a_one_off_run_repairs_no_drift(edge):
    edge.commit("one", files={"states/release.sls": "step: test.succeed_with_changes"})
    edge.apply()
    edge.site.call("state.orchestrate", "release")
    edge.site.call("state.single", "test.succeed_with_changes", "name=step")
    runs = edge.json("history")[:2]
    assert [(run["trigger"], run["kind"], run["counts"]["changed"]) for run in runs] == [
        ("salt-call state.single", "change", 1),
        ("salt-call state.orchestrate", "change", 1),
    ]


def test_history_is_bounded(edge, monkeypatch):
    monkeypatch.setattr(history, "KEPT", 3)
    loud = "".join(f"s{n}: {{module.run: [test.echo: [{'x' * 900}]]}}\n" for n in range(300))
    edge.commit("one", loud)
    for _ in range(5):
        edge.apply()
    runs = edge.json("history")
    assert [run["id"] for run in runs] == [5, 4, 3]
    assert runs[0]["counts"]["changed"] == 300
    assert len(str(runs[0])) < 80_000


@pytest.mark.parametrize("name", ["history.sqlite", "ledger.json", "trust.json"])
def test_a_damaged_record_is_set_aside_and_the_host_goes_on(edge, name):
    edge.commit("one")
    edge.apply()
    (edge.state_dir / name).write_text("damaged" * 100)
    edge.commit("two")
    assert edge.outcome() == (0, "two")
    assert (edge.state_dir / f"{name}.unreadable").read_text().startswith("damaged")
    assert edge.json("status")["exit_status"] == 0


def test_a_history_from_a_later_release_is_left_alone(edge):
    edge.commit("one")
    edge.apply()
    with sqlite3.connect(edge.state_dir / "history.sqlite") as database:
        database.execute("PRAGMA user_version = 99")
    assert edge.outcome() == (0, "one")
    assert "its format is 99" in edge.site.localsalt("history").stderr
    assert database.execute("SELECT count(*) FROM runs").fetchone() == (1,)


def test_no_record_holds_a_secret(edge):
    key = edge.site.top / "age.key"
    pillar = {"pillar/data.sls": block("a", age_encrypt("bad-secret-value", new_age_key(key)))}
    edge.configure(age_identity=str(key), metrics_file=str(edge.site.top / "root/metrics"))
    edge.commit("one")
    edge.apply()
    checks = [{"cmd": "cat WORK/a; false", "within": 0}]
    edge.commit("", "echo {{ pillar.a }}; false: cmd.run", checks, pillar)
    shown = edge.site.localsalt("apply")
    assert "status 1 **********" in shown.stdout
    stored = [path.read_bytes() for path in (edge.site.top / "root").rglob("*") if path.is_file()]
    assert not any(b"secret-value" in content for content in (shown.output.encode(), *stored))


def test_metrics(edge):
    folder = edge.site.top / "root/var/lib/prometheus/node-exporter"
    folder.mkdir(parents=True)
    first = edge.commit("one", health=not_bad())
    edge.apply()
    edge.commit("bad", health=not_bad())
    edge.apply()
    text = (folder / "localsalt.prom").read_text()
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")
    assert (samples["localsalt_status"], samples["localsalt_behind"]) == ("1", "1")
    assert float(samples["localsalt_last_fetch_timestamp_seconds"]) <= time.time()
    labels = f'role="applied",url="{edge.repo.url}",ref="main",commit="{first}"'
    assert samples[f"localsalt_revision_info{{{labels}}}"] == "1"
    assert edge.site.localsalt("status", "--prometheus").stdout == text


def test_a_pause_stops_automatic_runs_and_warns_a_person(edge):
    edge.commit("one")
    assert edge.site.localsalt("pause", "--reason", "disk \033[2Jswap").status == 0
    assert (edge.poll(), edge.content) == ("skipped", None)
    for result in (edge.site.localsalt("apply"), edge.site.call("state.apply")):
        assert (result.status, "is paused by" in result.stderr) == (0, True)
    assert "disk \\x1b[2Jswap" in edge.site.localsalt("status").stdout
    assert edge.site.localsalt("resume").stdout == "Ended the pause.\n"
    edge.commit("two")
    assert (edge.poll(), edge.content) == (0, "two")


def test_a_pause_with_a_time_ends_by_itself(edge):
    edge.commit("one")
    edge.site.localsalt("pause", "--reason", "a", "--for", "2h")
    paused = edge.json("status")["paused"]
    assert round(paused["until"] - paused["since"]) == 7200
    edge.site.localsalt("pause", "--reason", "a", "--for", "0.01")
    assert wait_for(lambda: edge.poll() == 0)
    assert "not a duration" in edge.site.localsalt("pause", "--reason", "a", "--for", "soon").stderr


@pytest.mark.slow
def test_an_agent_that_starts_while_paused_runs_nothing(edge):
    edge.commit("one")
    edge.configure(poll=0.2, splay=0)
    job = {"function": "cmd.run", "args": [f"touch {edge.work}/job"], "seconds": 1}
    edge.site.configure(schedule={"job": job}, startup_states="highstate")
    edge.site.localsalt("pause", "--reason", "testing")
    with edge.start("agent") as agent:
        try:
            first = wait_for(lambda: edge.json("status")["next_run"])["at"]
            wait_for(lambda: edge.json("status")["next_run"]["at"] >= first + 3)
            assert edge.site.listing() == {}
            edge.site.localsalt("resume")
            wait_for(lambda: list(edge.site.listing()) == ["a", "job"])
        finally:
            agent.terminate()


def test_rollback_holds_until_resumed(edge):
    assert "no earlier healthy revision" in edge.site.localsalt("rollback").stderr
    first = edge.commit("one")
    edge.apply()
    edge.commit("two")
    edge.apply()
    result = edge.site.localsalt("rollback")
    assert (result.status, edge.content) == (0, "one")
    assert f"Holding {first[:10]}" in result.stdout

    third = edge.commit("three")
    (edge.work / "a").write_text("drift")
    assert edge.outcome() == (3, "one")
    assert (edge.site.call("state.apply").status, edge.content) == (0, "one")
    status = edge.json("status")
    assert (commits(status["held"]), commits(status["wanted"])) == ([first], [third])
    edge.site.localsalt("resume")
    assert (edge.poll(), edge.content) == (0, "three")


def test_rollback_to_a_named_commit(edge):
    never_applied = edge.commit("zero")
    unmerged = edge.repo.branch("other") and edge.commit("unmerged")
    edge.repo.switch("main")
    first = edge.commit("one")
    edge.apply()
    for commit in (unmerged, "0" * 10, "main"):
        assert (edge.site.localsalt("rollback", commit).status, edge.content) == (1, "one")
    assert edge.json("status")["held"] == []
    assert (edge.site.localsalt("rollback", never_applied[:7]).status, edge.content) == (0, "zero")
    shutil.rmtree(edge.repo.path)
    shutil.rmtree(edge.cache_dir)
    assert (edge.site.localsalt("rollback", first).status, edge.content) == (0, "one")
