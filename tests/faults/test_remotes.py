"""Remotes that are down, slow, or not to be trusted."""

import os
import random
import subprocess
import time

import pytest

from tests.support.gitrepo import GitRepo
from tests.support.gitservers import GitDaemon, HttpServer, SshServer, Throttle, wait_for
from tests.support.target import BIN

TOKEN = "token-0123456789"


def test_a_remote_that_is_down_leaves_the_cache_enforced_and_says_its_age(either):
    either.converge_on("one")
    either.daemon.stop()
    (record,) = either.cache_dir.glob("git/*/record.json")
    os.utime(record, (0, time.time() - 3.5 * 3600))
    for run, status in ((either.site.localsalt, 3), (either.site.salt_call, 0)):
        either.drift()
        result = run("apply" if status else "state.apply")
        assert (result.status, either.content) == (status, "one")
        assert "using the copy from 3 hours ago" in result.stderr
    assert either.url in either.json("status")["reasons"][0]


def test_a_remote_that_is_down_with_no_cache_is_named_with_the_cause(either):
    either.commit("one")
    either.daemon.stop()
    for result in (either.site.localsalt("apply"), either.site.call("state.apply")):
        assert (result.status, either.content) == (1, None)
        assert f"cannot fetch {either.url}: " in result.output
        assert "Connection refused" in result.output
        assert "top" not in result.output


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_mistyped_folder_is_named(site, scheme):
    result = site.localsalt("apply", f"{scheme}{site.top}/nope")
    assert (result.status, "/nope: there is no such folder" in result.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("trickles", [False, True])
def test_a_remote_that_stalls_is_given_up(either, trickles):
    with Throttle(either.daemon) as line:
        either.follow(line.url("infra.git"))
        either.converge_on("one")
        either.commit("two", files={"noise": random.Random(1).randbytes(100_000).hex()})
        either.drift()
        either.configure(fetch_timeout=0.5)
        line.limit, line.trickles = 10_000 if trickles else 0, trickles
        report = either.apply()
    assert (report["exit_status"], either.content) == (3, "one")
    assert "within fetch_timeout (0.5 s); using the copy" in report["fetch_problem"]


@pytest.mark.slow
def test_bad_credentials_fail_at_once_without_a_prompt_and_polls_back_off(follower):
    follower.commit("one")
    with HttpServer(follower.site.top, login=f"bot:{TOKEN}") as server:
        follower.site.configure(gitfs_ssl_verify=False)
        follower.follow(server.url("infra.git").replace("://", "://bot:wrong-password@"))
        ours, terminal = os.openpty()  # on which a prompt would wait for ever
        command = ["setsid", "-wc", BIN / "localsalt", "-c", follower.site.etc, "apply"]
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, timeout=50)
        os.close(ours), os.close(terminal)
        assert (done.returncode, server.refused_logins) == (1, 1)
        assert "refused the user and password" in done.stderr

        def backed_off():
            upcoming = follower.json("status")["next_run"]
            return upcoming and upcoming["at"] > time.time() + 2

        follower.configure(poll=0.5, interval=0)
        with follower.agent():
            wait_for(lambda: time.sleep(0.3) or backed_off())


@pytest.mark.parametrize("known", ["no key", "another key"])
def test_a_host_key_that_is_not_known_is_refused_until_it_is_added(either, known):
    site = either.site
    either.commit("one")
    with SshServer(site.top) as ssh:
        site.env["HOME"] = str(site.top / "home")
        site.write("home/.ssh/id_ed25519", ssh.key.read_text())
        site.write("home/.ssh/known_hosts", "" if known == "no key" else ssh.known_hosts(ssh.key))
        either.follow(ssh.url("infra.git"))
        result = site.localsalt("apply")
        assert (result.status, either.content) == (1, None)
        assert f"`ssh-keyscan -p {ssh.port} 127.0.0.1`" in result.stderr
        assert f"add it to {site.top}/home/.ssh/known_hosts" in result.stderr
        site.write("home/.ssh/known_hosts", ssh.known_hosts())
        assert either.outcome() == (0, "one")


def test_a_certificate_that_is_not_trusted_is_refused_until_it_is_named(either):
    either.commit("one")
    with HttpServer(either.site.top) as server:
        either.follow(server.url("infra.git"))
        result = either.site.localsalt("apply")
        assert (result.status, either.content) == (1, None)
        assert "name it in SSL_CERT_FILE" in result.stderr
        env = os.environ | {"SSL_CERT_FILE": str(server.certificate)}
        subprocess.run([BIN / "localsalt", "-c", either.site.etc, "apply"], env=env, check=True)
    assert either.content == "one"


def test_a_token_in_a_url_is_in_no_output_and_no_record(either):
    site = either.site
    site.configure(gitfs_ssl_verify=False, git_pillar_ssl_verify=False, log_level="all")
    site.configure(log_file="/var/log/minion", log_level_logfile="all")
    either.configure(metrics_file=str(site.top / "root/metrics"))
    with HttpServer(site.top, login=f"bot:{TOKEN}") as server:
        either.follow(server.url("infra.git").replace("://", f"://bot:{TOKEN}@"))
        either.converge_on("one")
    results = [site.localsalt(*line.split()) for line in ("apply", "status", "history --json")]
    results.append(site.call("config.items"))
    assert [result.status for result in results] == [3, 1, 0, 0]
    stored = [path.read_bytes() for path in (site.top / "root").rglob("*") if path.is_file()]
    for content in (*(result.output.encode() for result in results), *stored):
        assert TOKEN.encode() not in content


@pytest.mark.parametrize("fault", ["down and cold", "branch deleted", "down and damaged"])
def test_a_pillar_that_cannot_be_read_never_counts_as_empty(follower, fault):
    site = follower.site
    pillar = GitRepo(site.top / "pillar.git", "master")
    pillar.commit({"top.sls": "base: {'*': [b]}", "b.sls": "b: from the pillar"})
    states = "WORK/%s: {file.managed: [contents: {{ pillar.get('b', 'the default') }}]}"
    with GitDaemon(site.top) as server:
        site.configure(ext_pillar=[{"git": [f"master {server.url('pillar.git')}"]}])
        follower.commit("one", states % "b")
        if fault != "down and cold":
            follower.apply()
        if fault == "branch deleted":
            pillar.branch("other")
            pillar.delete_branch("master")
        else:
            server.stop()
        if fault == "down and damaged":
            for pack in follower.cache_dir.rglob("*.pack"):
                pack.chmod(0o600)
                os.truncate(pack, 40)
        for name in site.listing():
            (site.work / name).unlink()
        follower.commit("two", states % "c")
        result = site.call("state.apply")
        assert (result.status, site.listing()) == (1, {})
        assert "pillar.git" in result.output
        status = follower.apply()["exit_status"]
    found = {name: entry["content"] for name, entry in site.listing().items()}
    whole = (3, {"a": "one\n", "b": "from the pillar\n"})
    assert (status, found) == ((1, {}) if fault == "down and cold" else whole)
