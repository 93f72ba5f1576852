import base64
import hashlib
import json
import re
import time
from html.parser import HTMLParser

import pytest

from localsalt import __version__
from localsalt.core.config import Config
from localsalt.core.errors import UsageError
from localsalt.gitops.fleet.progress import MOST_ROLLOUTS, rollouts, stage_of
from localsalt.gitops.fleet.report import (
    FAILED,
    HEALTHY,
    ROLLED_BACK,
    HostReport,
    RevisionOutcome,
    Source,
)
from localsalt.gitops.fleet.rows import row_of, selected
from tests.gitops.fleet.reports import publish
from tests.support.edge import not_bad

NOW = time.time()
OLD, NEW, FIX = ((Source("infra.git", "main", digit * 40),) for digit in "123")
NASTY = "</script><!--<img src=x>$script\x1b[2J\x9b\u202e\r\n"


def fared(revision, result=HEALTHY, reason="", at=NOW):
    return RevisionOutcome((revision[0].commit,), result, at, reason)


def host(host_id, wave=2, **fields):
    usual = {"time": NOW - 630, "status": "ok", "applied": OLD, "wanted": NEW}
    usual["outcomes"] = (fared(OLD, at=NOW - 9000),)
    return HostReport(host_id, wave=wave, **usual | fields)


DEBIAN = {"os": "Debian", "osrelease": "12", "roles": ["web"], "ipv4": ["127.0.0.1", "10.0.0.7"]}
FLEET = [
    host("canary1", 1, applied=NEW, outcomes=(fared(NEW), fared(OLD)), drift=2, grains=DEBIAN),
    host("canary2", 1, outcomes=(fared(NEW, ROLLED_BACK, "HTTP 502"), fared(OLD))),
    host("canary3", 1, attempting=NEW, attempting_since=NOW - 630),
    host("db1", waiting="wave 1 rolled it back", grains={"roles": None, "ipv4": ["nonsense"]}),
    host("gone", time=NOW - 10 * 86400, wanted=OLD),
    host("held", paused=True),
]


@pytest.fixture
def repo(status_repo):
    return status_repo


def test_the_table_and_its_summary(site, repo):
    publish(repo, FLEET)
    result = site.localsalt("fleet")
    assert (result.status, result.stderr) == (0, "")
    lines = [re.sub(r"\d+ minutes", "N minutes", line) for line in result.stdout.splitlines()]
    moving = "1111111 -> 2222222"
    assert ["|".join(re.split(" {2,}", line)) for line in lines] == [
        "ID|STAGE|HEALTH|REVISION|WAVE|DRIFT|CONTACT|BRANCH|OS|ROLES|ADDRESS|NOTE",
        "canary1|healthy|ok|2222222|1|2|N minutes ago|main|Debian 12|web|10.0.0.7",
        f"canary2|rolled back|ok|{moving}|1|0|N minutes ago|main|HTTP 502",
        f"canary3|trying|ok|{moving}|1|0|N minutes ago|main|began trying N minutes ago",
        f"db1|waiting|ok|{moving}|2|0|N minutes ago|main|nonsense|wave 1 rolled it back",
        "gone|silent|unknown|1111111|2|0|10 days ago|main|last heard as ok",
        f"held|paused|ok|{moving}|2|0|N minutes ago|main",
        "",
        "Commit 2222222 (main), now on 1 of 6",
        "|wave 1: 1 healthy, 1 trying, 1 rolled back",
        "|wave 2: 1 silent, 1 paused, 1 waiting",
        "",
        "Commit 1111111 (main), now on 5 of 6",
        "|wave 1: 3 healthy",
        "|wave 2: 2 healthy, 1 silent",
        "",
        "6 hosts: 1 healthy, 1 trying, 1 rolled back, 1 silent, 1 paused, 1 waiting",
    ]


@pytest.mark.parametrize(("limit", "tolerated"), [(1, None), (2, ["canary2", "canary3"])])
def test_a_wave_that_has_passed_with_failures_says_so(site, repo, limit, tolerated):
    publish(repo, [report._replace(max_failures=limit) for report in FLEET[:3]])
    # A target hides the hosts, but not what the gate has made of them.
    (wave,) = json.loads(site.localsalt("fleet", "canary1", "--json").stdout)["rollouts"][0][
        "waves"
    ]
    assert wave.get("tolerated") == tolerated
    for args in ([], ["--html"]):
        shown = site.localsalt("fleet", *args).stdout
        assert ("passed, as max_failures covers canary2, canary3" in shown) == bool(tolerated)


def test_json_with_a_target_and_a_repository(site, repo):
    publish(repo, FLEET)
    site.configure(localsalt={})
    found = json.loads(
        site.localsalt("fleet", "g* or canary1", "--repo", repo.url, "--json").stdout
    )
    assert [(it["id"], it["stage"], it["silent"]) for it in found["hosts"]] == [
        ("canary1", "healthy", False),
        ("gone", "silent", True),
    ]
    assert found["rollouts"][0]["waves"] == [
        {"wave": 1, "hosts": 1, "stages": {"healthy": 1}},
        {"wave": 2, "hosts": 1, "stages": {"silent": 1}},
    ]


@pytest.mark.slow
def test_what_a_real_host_reports(edge, repo):
    edge.configure(status_repo=repo.url)
    good = edge.commit("good")
    edge.apply()
    bad = edge.commit("bad", health=not_bad())
    edge.apply()
    lines = edge.site.localsalt("fleet", "G@os:*").stdout.splitlines()
    assert re.match(rf"web1.example.test +rolled back +\w+ +{good[:7]} -> {bad[:7]} ", lines[1])
    assert f" main    {__version__} " in lines[1]
    title = f"Commit {bad[:7]} (main), now on 0 of 1: Change files"
    assert lines[3:5] == [title, "  no wave: 1 rolled back"]


def test_forgetting_a_host_and_an_ignored_ref(site, repo):
    publish(repo, FLEET[:1])
    repo.git("checkout", "-q", "--orphan", "hosts/Odd")
    repo.commit({"report.json": "{}"})
    assert "refs/heads/hosts/Odd is ignored" in site.localsalt("fleet").stderr
    assert "They report these grains: ipv4, os," in site.localsalt("fleet", "nobody").stdout
    for name in ("canary1", "refs/heads/hosts/Odd"):
        assert site.localsalt("fleet", "--forget", name).status == 0
    assert site.localsalt("fleet").output == "No host has reported yet.\n"


@pytest.mark.parametrize(
    ("args", "error"),
    [
        ([], "give --repo URL, or set status_repo"),
        ([], "`git config localsalt.statusRepo URL`"),
        (["--json", "--html"], "not both"),
        (["web*", "--forget", "web1"], "--forget takes one id"),
        (["--wave", "1", "--forget", "web1"], "--forget takes one id"),
        (["--csv", "--forget", "web1"], "--forget takes one id"),
        (["--csv", "--prometheus"], "give --prometheus or --csv, not both"),
        (["--wait", "1234567", "--json"], "give --json or --wait, not both"),
        (["--wait", "1234567", "--stage", "healthy"], "--wait takes no --stage"),
        (["--timeout", "5m"], "--timeout goes with --wait"),
        (["--stage", "helthy"], "--stage takes one of healthy, "),
        (["--status", "bad"], "--health takes one of ok, "),
        (["--wave", "first"], "--wave takes a number"),
        (["--branch", ""], "--branch has an empty value"),
        (["--commit", "no-such"], "is not a commit's id"),
        (["--repo", "ftp://127.0.0.1/x"], "--repo: ftp:// is not supported"),
        (["--repo", "/no/such/folder"], "cannot read /no/such/folder: there is no such folder"),
    ],
)
def test_mistakes(site, args, error):
    result = site.localsalt("fleet", *args)
    assert (result.status, result.stdout) == (1, "")
    assert error in result.stderr


@pytest.mark.parametrize(
    ("target", "ids"),
    [
        ("canary[12]", ["canary1", "canary2"]),
        ("G@roles:web or L@db1,other", ["canary1", "db1"]),
        ("G@roles:*", ["canary1"]),
        ("S@10.0.0.0/8", ["canary1"]),
        ("G@id:held", ["held"]),
        ("not E@canary and not g*", ["db1", "held"]),
    ],
)
def test_targets(target, ids):
    assert [report.id for report in selected(Config(), FLEET, target)] == ids


@pytest.mark.parametrize(("target", "error"), [("a and", "invalid target"), ("I@a:b", "pillar")])
def test_targets_that_cannot_work(target, error):
    with pytest.raises(UsageError, match=error):
        selected(Config(), [], target)


def test_a_fix_overtakes_a_bad_commit():
    past = (fared(FIX), fared(NEW, FAILED, at=NOW - 60), fared(OLD))
    fixed = {"applied": FIX, "wanted": FIX}
    other_branch = (Source("infra.git", "staging", "4" * 40),)
    hosts = [
        host("canary", 1, outcomes=past, **fixed),
        host("quick", outcomes=past[::2], **fixed),
        host("slow"),
        host("apart", applied=other_branch, wanted=other_branch, outcomes=(), time=NOW - 900),
    ]
    assert [(it.source.commit[0], it.stages) for it in rollouts(hosts, NOW)] == [
        ("3", {"canary": "healthy", "quick": "healthy", "slow": "waiting"}),
        ("4", {"apart": "healthy"}),
        ("2", {"canary": "failed", "quick": "skipped", "slow": "waiting"}),
        ("1", {"canary": "healthy", "quick": "healthy", "slow": "healthy"}),
    ]


def test_only_the_newest_commits_are_followed():
    revisions = [(Source("infra.git", "main", f"{n:040}"),) for n in range(20)]
    hosts = [host(str(n), wanted=it, time=NOW + n) for n, it in enumerate(revisions)]
    assert [it.source for it in rollouts(hosts, NOW)] == [
        it[0] for it in revisions[::-1][:MOST_ROLLOUTS]
    ]


def test_waiting_for_new_pillar_alone():
    assert stage_of(host("web1", wanted=OLD + NEW), NOW) == "waiting"


def test_a_host_that_died_trying_and_one_that_never_ran():
    dead = host("dead", attempting=NEW, time=NOW - 86400)
    assert stage_of(dead, NOW) == rollouts([dead], NOW)[0].stages["dead"] == "silent"
    assert stage_of(HostReport("new", NOW), NOW) == "waiting"
    assert stage_of(HostReport("new", NOW, status="critical"), NOW) == "failed"


@pytest.fixture
def nasty(repo):
    revision = (Source(NASTY, NASTY, "a" * 40),)
    grains = dict.fromkeys(("os", "roles", "ipv4", NASTY), NASTY)
    texts = dict.fromkeys(("waiting", "version", "branch"), NASTY)
    report = host(NASTY, wanted=revision, reasons=(NASTY,), grains=grains, **texts)
    publish(repo, [report._replace(status="warning", subjects={"a" * 40: NASTY})])


@pytest.mark.parametrize(
    "args", [[], ["--json"], ["--html"], ["nobody"], ["--check"], ["--prometheus"], ["--csv"]]
)
def test_no_output_can_drive_a_terminal(site, nasty, args):
    printed = site.localsalt("fleet", *args).stdout
    assert "[2J" in printed
    assert printed.replace("\n", "").isprintable()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []  # [tag, attributes, text]
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append([tag, dict(attributes), ""])

    def handle_data(self, data):
        if self.elements and not self.elements[-1][2]:
            self.elements[-1][2] = data


def test_the_page_loads_nothing_and_runs_only_its_own_script(site, nasty):
    elements = Page(site.localsalt("fleet", "--html").stdout).elements
    assert not [it for it in elements if {"src", "href", "style"} & it[1].keys()]
    (policy,) = (it[1]["content"] for it in elements if "http-equiv" in it[1])
    style, data, script = (it[2] for it in elements if it[0] in ("style", "script"))
    assert policy.startswith("default-src 'none'; ") and "unsafe" not in policy
    for kind, text in ("style", style), ("script", script):
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        assert f"{kind}-src 'sha256-{digest}';" in policy
    (shown,) = json.loads(data)["hosts"]
    assert shown["id"] == r"</script><!--<img src=x>$script\x1b[2J\x9b\u202e\r\n"


def test_a_host_awaiting_rekey_shows_the_command_first():
    command = "localsalt secret rekey --add age1abc pillar/a.sls"
    reason = f"awaiting rekey: the key in a file cannot read this; run `{command}`, then push"
    failed = (fared(NEW, FAILED, f"infra.git@1234567:pillar/a.sls: {reason}"),)
    report = host("new", awaiting_rekey=True, reasons=(reason,), outcomes=failed)
    assert row_of(report, NOW).note == f"awaiting rekey: {command}"
    assert row_of(report._replace(reasons=()), NOW).note == "awaiting rekey"
    by_name = row_of(report._replace(public_key="age1abc"), NOW).note
    assert by_name == f"awaiting rekey: localsalt host accept new, or {command}"


def test_a_failure_does_not_hide_who_paused_the_host():
    reasons = ("states that failed in the last run: 1", "paused by ann: stocktaking")
    report = host("a", paused=True, reasons=reasons, reason_codes=("states_failed", "paused"))
    assert row_of(report, NOW).note == "; ".join(reasons)
