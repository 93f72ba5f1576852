"""A new revision counts only once a new process has shown that the host can take the next."""

import json
import os
import shutil
import signal
import subprocess

import pytest

from localsalt.gitops.fleet.outbox import read_outbox
from localsalt.gitops.reasons import Reason
from tests.support import entry_points
from tests.support.agent import read
from tests.support.edge import commits, not_bad
from tests.support.gitrepo import GitRepo
from tests.support.host import wait_for
from tests.support.keys import age_encrypt, block, new_age_key
from tests.support.target import REPO


def drop_in(edge, **options):
    """A state that writes `options` over the host's config."""
    arguments = [{"makedirs": True}, {"dataset": options}]
    return json.dumps({f"{edge.site.etc}/minion.d/z.conf": {"file.serialize": arguments}})


def codes(edge):
    return edge.json("status")["reason_codes"]


@pytest.fixture
def edge(edge):
    edge.configure(fetch_timeout=2)
    edge.commit("one")
    assert edge.outcome() == (0, "one")
    return edge


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"localsalt": {"ref": "mian"}}, "has no branch or tag or commit 'mian'"),
        ({"localsalt": {"repo": ""}}, "repo"),
        ({"localsalt": {"poll": 0, "interval": 0}}, "no job would take commits"),
        ({"localsalt": {"run_timeout": 0.01}}, "run_timeout is too short"),
        ({"localsalt": {"allowed_signers": "/nowhere"}}, "/nowhere"),
        ({"test": True}, "z.conf:1: every run would be a dry run"),
        ({"state_top": "salt://other.sls"}, "there is no other.sls"),
        ({"disable_modules": ["state"]}, "switched off"),
        ({"grains": {"state_runs_disabled": ["highstate"]}}, "highstate is disabled"),
        ({"schedule": {"job": {"function": "test.ping", "cron": "often"}}}, "often"),
    ],
)
def test_a_commit_that_cuts_the_host_off_is_undone_and_the_fix_lands(edge, options, cause):
    edge.commit("two", drop_in(edge, **options))
    report = edge.apply()
    assert (report["exit_status"], report["code"], edge.content) == (3, "cut_off", "one")
    assert cause in report["rollback"]["reasons"][0]
    edge.commit("fixed")
    assert edge.outcome() == (0, "fixed")


@pytest.mark.parametrize("has_secret", [True, False])
def test_the_key_comes_back_if_a_commit_removes_it(edge, has_secret):
    key = edge.site.etc / "age.key"
    secret = {"pillar/data.sls": block("a", age_encrypt("hidden-value", new_age_key(key)))}
    edge.configure(age_identity=str(key))
    edge.commit("two", f"{key}: file.absent", files=secret if has_secret else {})
    assert (edge.apply()["code"], key.exists()) == ("cut_off", True)


def test_a_key_that_no_longer_opens_the_pillar_is_put_back(edge):
    key, other = edge.site.etc / "age.key", edge.site.top / "other.key"
    secret = {"pillar/data.sls": block("a", age_encrypt("hidden-value", new_age_key(key)))}
    new_age_key(other)
    edge.configure(age_identity=str(key))
    before = key.read_text()
    edge.commit("two", f"{key}: {{file.copy: [source: {other}, force: true]}}", files=secret)
    assert (edge.apply()["code"], key.read_text()) == ("cut_off", before)


def test_the_reason_code_reaches_status_the_history_and_the_metrics(edge):
    edge.commit("two", drop_in(edge, test=True))
    edge.apply()
    status = edge.json("status")
    assert (status["reason_codes"], status["quarantined"][0]["code"]) == (["cut_off"], "cut_off")
    assert [run["code"] for run in edge.json("history")] == ["cut_off", "cut_off", "converged"]
    metrics = edge.site.localsalt("status", "--prometheus").stdout
    assert 'localsalt_reason{code="cut_off"} 1\n' in metrics
    assert (edge.apply()["code"], codes(edge)) == ("cut_off", ["cut_off"])


def test_the_manual_explains_every_code():
    page = (REPO / "docs/reference/status.md").read_text()
    assert [code for code in Reason if f"`{code}`" not in page] == []


def test_let_go_cuts_off_the_hosts_that_it_names(edge):
    tidy = drop_in(edge, localsalt={"poll": 0, "interval": 0})
    edge.commit("two", tidy, let_go="db*")
    assert edge.outcome() == (3, "one")
    edge.commit("three", tidy, let_go="web*")
    assert edge.outcome() == (0, "three")
    assert codes(edge) == ["no_job"]


@pytest.mark.parametrize(
    "key", [{"let_go": "G@nocolon"}, {"confirm_within": "soon"}, {"let_go": 7}]
)
def test_a_malformed_term_is_refused_with_its_line(edge, key):
    edge.commit("two", **key)
    report = edge.apply()
    assert (report["exit_status"], edge.content) == (3, "one")
    assert f"localsalt.yaml:1: {next(iter(key))}" in report["reason"]
    checked = edge.site.localsalt("check", edge.repo.work)
    assert checked.status == 1
    assert "localsalt.yaml:1" in checked.output


@pytest.mark.parametrize("works", [True, False])
def test_a_host_may_be_moved_to_a_repository_that_works(edge, works):
    other = GitRepo(edge.site.top / "other.git")
    other.commit({"top.sls": "base: {'*': [a]}", "a.sls": "a: test.nop" if works else "{{ a"})
    edge.commit("two", drop_in(edge, localsalt={"repo": other.url}))
    assert edge.outcome() == ((0, "two") if works else (3, "one"))
    assert edge.apply()["wanted"][0]["url"] == (other.url if works else edge.repo.url)


def test_the_first_commit_after_a_move_has_a_trial_too(edge):
    edge.repo = GitRepo(edge.site.top / "other.git")
    edge.configure(repo=edge.repo.url)
    edge.commit("two", drop_in(edge, test=True))
    assert (edge.apply()["code"], edge.content) == ("cut_off", "one")
    edge.commit("fixed")
    assert edge.outcome() == (0, "fixed")


def test_a_host_that_was_never_healthy_goes_back_to_the_applied_revision(edge):
    shutil.rmtree(edge.state_dir)
    edge.commit("first", "stubborn: test.fail_without_changes")
    assert edge.outcome() == (2, "first")
    edge.commit("two", drop_in(edge, test=True))
    assert (edge.apply()["code"], edge.content) == ("cut_off", "first")
    (edge.work / "a").write_text("drift")
    assert edge.outcome() == (2, "first")


def test_a_retry_is_confirmed_again_only_if_it_gets_further(edge):
    states = json.loads(drop_in(edge, test=True)) | {"flaky": {"cmd.run": [{"name": "ls WORK/ok"}]}}
    next(iter(states.values()))["file.serialize"].append({"require": ["flaky"]})
    edge.commit("two", json.dumps(states))
    first, second = edge.apply(), edge.apply()
    assert [bool(report["checks"]) for report in (first, second)] == [True, False]
    (edge.work / "ok").touch()
    assert (edge.apply()["code"], edge.content) == ("cut_off", "one")


def test_a_fault_that_the_healthy_revision_shares_leaves_room_for_a_retry(edge):
    source = edge.site.write("outside.json", "{}")
    edge.site.configure(ext_pillar=[{"cmd_json": f"cat {source}"}])
    edge.commit("two", f"rm {source}: cmd.run")
    assert edge.apply()["code"] == "cut_off"
    assert edge.json("status")["quarantined"][0]["retry_at"]


def test_the_pillars_only_job_is_missed_whoever_runs_the_cycle(edge, agent):
    job = "{schedule: {pull: {function: state.highstate, days: 1, run_on_start: false}}, a: two}"
    edge.commit("two", files={"pillar/data.sls": job})
    edge.apply()
    edge.configure(poll=0, interval=0)
    agent.start()
    wait_for(lambda: agent.status["takes_commits"])
    edge.commit("three")
    assert (edge.apply("--queue")["code"], edge.content) == ("cut_off", "two")


def test_an_operator_sees_the_revision_on_trial_and_can_leave_it(edge):
    two = edge.commit("two", f"WORK/b: file.managed\n{STOPS_ONCE['onchanges']}")
    assert edge.apply()["summary"].startswith("Not finished: ")
    assert commits(edge.json("status")["wanted"]) == [two]
    assert edge.site.localsalt("rollback").status == 0
    assert (edge.content, list(edge.site.listing())) == ("one", ["a"])


def test_a_host_may_be_moved_to_another_branch(edge):
    edge.commit("two", drop_in(edge, localsalt={"ref": "next"}))
    subprocess.run(["git", "-C", edge.repo.path, "branch", "next", "main"], check=True)
    assert edge.outcome() == (0, "two")
    assert edge.apply()["wanted"][0]["ref"] == "next"


def test_a_repository_from_the_command_line_needs_no_config(edge):
    edge.site.configure(localsalt={})
    edge.commit("two")
    assert edge.outcome(edge.repo.url) == (0, "two")


@pytest.mark.parametrize("more", ["", "stop: {cmd.run: [name: kill -TERM $PPID]}"])
def test_a_trial_keeps_the_arguments_of_its_highstate(edge, more):
    edge.commit("two", f"{more}\n{{{{ pillar.given }}}}: test.nop")
    entry_points.schedule_highstate(edge.site, pillar={"given": "by the job"})
    if more:
        assert edge.outcome() == (0, "two")
    assert (edge.content, edge.json("status")["status"]) == ("two", "ok")


def test_a_remote_that_was_silent_before_the_run_is_not_waited_for(edge):
    gone = f"file://{edge.site.top}/gone.git"
    GitRepo(edge.site.top / "gone.git").commit({"other.sls": ""})
    edge.site.configure(fileserver_backend=["gitfs"], gitfs_remotes=[gone])
    assert edge.outcome() == (0, "one")
    shutil.rmtree(edge.site.top / "gone.git")
    edge.commit("two", confirm_within=0)
    assert edge.outcome() == (3, "two")


def test_a_broken_commit_that_arrives_meanwhile_is_not_held_against_this_one(edge):
    bare = f"git -C {edge.repo.path}"
    two = edge.commit("two", f"{bare} update-ref refs/heads/main next: cmd.run")
    edge.commit("three", "{{ broken")
    subprocess.run(f"{bare} branch next main; {bare} update-ref refs/heads/main {two}", shell=True)
    assert edge.outcome() == (0, "two")
    assert edge.apply()["code"] == "does_not_compile"


class Line:
    """The way to the repository, which a test or a command can take down."""

    def __init__(self, edge):
        self._here, self._away = edge.repo.path, edge.site.top / "away"
        self.drops = f"drop: {{cmd.run: [name: mv {self._here} {self._away}, onchanges: [a]]}}"

    def down(self):
        self._here.rename(self._away)

    def up(self):
        self._away.rename(self._here)


@pytest.fixture
def reporting(edge):
    subprocess.run(["git", "init", "-q", "--bare", edge.site.top / "status.git"], check=True)
    edge.configure(status_repo=f"file://{edge.site.top}/status.git")
    return edge


def host_report(edge):
    return edge.json("fleet")["hosts"][0]


@pytest.mark.slow
def test_a_remote_that_answers_in_time_confirms_the_revision(reporting):
    edge, line = reporting, Line(reporting)
    two = edge.commit("two", line.drops)
    with edge.start("apply") as run:
        wait_for(lambda: "awaiting_remote" in codes(edge))
        assert commits(edge.json("status")["unconfirmed"]) == [two]
        wait_for(lambda: "awaiting_remote" in host_report(edge)["reason_codes"])
        assert commits(host_report(edge)["attempting"]) == [two]
        line.up()
        assert run.wait(60) == 0
    assert (edge.content, codes(edge)) == ("two", [])
    assert host_report(edge)["outcomes"][0]["result"] == "healthy"


@pytest.mark.slow
def test_an_outage_that_outlasts_the_rollback_blames_no_commit(reporting):
    edge, line = reporting, Line(reporting)
    drops_once = line.drops.replace("onchanges: [a]", f"onlyif: mkdir {edge.work}/once")
    two = edge.commit("two", drops_once, confirm_within=1)
    report = edge.apply()
    assert (report["exit_status"], report["code"], edge.content) == (3, "outage", "one")
    assert "the commit is not blamed" in report["rollback"]["reasons"][0]
    assert (edge.json("status")["quarantined"], edge.poll()) == ([], "skipped")
    assert edge.outcome() == (3, "one")
    outbox = read_outbox(edge.site.context().config)
    assert [it for it in outbox.outcomes if two in it.commits] == []
    assert commits(host_report(edge)["attempting"]) == [two]
    line.up()
    assert (edge.poll(), edge.content) == (0, "two")


@pytest.mark.slow
def test_a_commit_that_meets_an_outage_each_time_is_tried_ever_more_rarely(edge):
    line = Line(edge)
    edge.commit("two", line.drops, confirm_within=0)
    for _ in range(2):
        assert edge.apply()["code"] == "outage"
        line.up()
    assert edge.outcome() == (3, "one")
    (entry,) = edge.json("status")["quarantined"]
    assert entry["retry_at"] > entry["since"] + 900


def test_no_new_revision_starts_while_the_remote_is_down(edge):
    line = Line(edge)
    edge.commit("two")
    assert edge.site.function("pillar.get", "a") == "two"  # so the cache has it
    line.down()
    (edge.work / "a").write_text("drift")
    report = edge.apply()
    assert (report["exit_status"], report["code"], edge.content) == (3, "offline", "one")
    assert edge.poll() == "skipped"
    line.up()
    assert (edge.poll(), edge.content) == (0, "two")


def test_a_first_revision_does_start_while_the_remote_is_down(edge):
    Line(edge).down()
    shutil.rmtree(edge.state_dir)
    (edge.work / "a").unlink()
    assert edge.outcome() == (3, "one")


STOP = "echo stop >>WORK/../stops; kill -TERM $PPID"
STOPS_ONCE = {
    "onchanges": f"stop: {{cmd.run: [name: '{STOP}', onchanges: [a]]}}",
    "watch": f"stop: {{cmd.wait: [name: '{STOP}', watch: [a]]}}",
    "listen": f"stop: {{cmd.wait: [name: '{STOP}', listen: [a]]}}",
    "onfail": f"stop: {{cmd.run: [name: '{STOP}', onfail: [x]]}}\nx: test.fail_without_changes",
    "each run": f"stop: {{cmd.wait: [name: '{STOP}', watch: [x]]}}\nx: test.succeed_with_changes",
    "a plain command": f"stop: {{cmd.run: [name: '{STOP}']}}",
    "a function": f"stop: {{module.run: [cmd.shell: ['{STOP}']]}}",
}


@pytest.mark.parametrize("how", STOPS_ONCE)
def test_what_stops_the_run_happens_once_and_the_run_goes_on(edge, how):
    later = "later: {cmd.run: [name: echo ran >>WORK/../later, onchanges: [a], order: last]}"
    edge.commit("two", f"{STOPS_ONCE[how]}\n{later}")
    assert edge.apply()["code"] == "interrupted"
    report = edge.apply()
    assert (report["rollback"], edge.content) == (None, "two")
    assert [read(edge.site.top / name) for name in ("stops", "later")] == ["stop\n", "ran\n"]
    assert not (edge.state_dir / "undo").exists()


def test_the_health_checks_run_after_the_stop_with_the_journal_still_there(edge):
    edge.commit("bad", f"WORK/b: file.managed\n{STOPS_ONCE['onchanges']}", not_bad())
    edge.apply()
    assert (edge.apply()["code"], list(edge.site.listing())) == ("check_failed", ["a"])


def test_kills_and_stops_count_towards_one_limit(edge):
    ends = "test $(wc -l <WORK/../stops) = 2 && kill -TERM $PPID || kill -KILL $PPID"
    command = f"echo >>WORK/../stops; {ends}"
    edge.commit("two", f"end: {{cmd.run: [name: '{command}', onlyif: 'true']}}")
    statuses = [edge.site.localsalt("apply").status for _ in range(4)]
    assert (statuses, edge.content) == ([-signal.SIGKILL, 1, -signal.SIGKILL, 3], "one")
    (entry,) = edge.json("status")["quarantined"]
    assert (entry["code"], "cut short 3 times" in entry["reason"]) == ("interrupted", True)


def test_an_agent_that_starts_on_the_ruined_config_gets_the_old_one_back(edge, agent):
    own = edge.site.write(
        "etc/minion.d/own.conf", json.dumps({"localsalt": edge.settings | {"poll": 1}})
    )
    edge.site.configure(localsalt={})
    edge.commit("two", f"{own}: file.absent\n{STOPS_ONCE['onchanges']}")
    edge.apply()
    assert not own.exists()
    agent.start()
    agent.wait_for_log("Rolled back")
    edge.commit("fixed")
    wait_for(lambda: edge.content == "fixed")


def test_a_host_that_cannot_write_its_records_never_says_ok(edge):
    if os.geteuid():
        pytest.skip("needs root")
    subprocess.run(["mount", "--bind", "-o", "ro", edge.state_dir, edge.state_dir], check=True)
    try:
        assert (edge.json("status")["status"], codes(edge)) == ("critical", ["records_unwritable"])
    finally:
        subprocess.run(["umount", "--lazy", edge.state_dir], check=True)


def test_an_agent_with_no_job_never_says_ok(edge, agent):
    edge.configure(poll=0, interval=0)
    agent.start()
    edge.configure(poll=60)  # which it has not read
    assert (edge.json("status")["status"], codes(edge)) == ("warning", ["no_job"])
