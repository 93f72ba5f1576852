import http.server
import json
import os
import signal
import socket
import threading

import pytest

from localsalt.gitops import ledger_rules
from localsalt.gitops.revisions.ledger import Ledger, Source
from localsalt.gitops.rollback.undoing import Undoing
from localsalt.host.undo_journal import UndoJournal
from tests.support.edge import commits, not_bad
from tests.support.gitservers import GitDaemon
from tests.support.host import wait_for
from tests.support.keys import age_encrypt, block, new_age_key

HAVOC = """
WORK/edited: {file.managed: [contents: new, mode: 600]}
WORK/appended: {file.append: [text: more]}
WORK/made/deep/file: {file.managed: [makedirs: true]}
WORK/tree: file.absent
WORK/link: {file.symlink: [target: edited]}
WORK/was-a-file: {file.directory: [force: true]}
WORK/was-a-file/inner: file.managed
was-a-folder: {file.absent: [name: WORK/was-a-folder]}
WORK/was-a-folder: {file.symlink: [target: WORK/bystander]}
WORK/moved: {file.rename: [source: WORK/to-move]}
WORK/modes: {file.directory: [dir_mode: 700, file_mode: 600, recurse: [mode]]}
WORK/modes/file: {file.managed: [contents: changed after its mode]}
note: {cmd.run: [name: echo ran >>WORK/../log]}
"""


@pytest.fixture
def healthy(edge):
    commit = edge.commit("one", health=not_bad())
    assert edge.outcome() == (0, "one")
    return commit


def test_every_kind_of_change_to_files_is_undone(edge, healthy):
    for name in ("edited", "appended", "tree/a", "tree/sub/b", "was-a-file", "was-a-folder/x"):
        edge.site.write(f"work/{name}", f"old {name}\n")
    for name in ("bystander/x/y", "to-move/inner", "modes/file", "modes/sub/other"):
        edge.site.write(f"work/{name}", f"old {name}\n")
    edge.site.write("work/tree/large", os.urandom(2_500_000).hex())
    (edge.work / "link").symlink_to("appended")
    (edge.work / "tree/link").symlink_to("/nowhere")
    os.setxattr(edge.work / "tree/a", "user.note", b"kept")
    before = edge.site.listing(owners=True)

    bad = edge.commit("bad", HAVOC, not_bad())
    report = edge.apply()
    assert report["exit_status"] == 3
    assert edge.site.listing(owners=True) == before
    assert os.getxattr(edge.work / "tree/a", "user.note") == b"kept"
    assert commits(report["rollback"]["revision"]) == [bad]
    assert report["rollback"]["not_undone"] == ["cmd.run note"]
    assert edge.json("history")[1]["counts"] == {"changed": 14, "failed": 0, "unchanged": 0}
    assert not (edge.state_dir / "undo").exists()


def test_the_report_says_what_happened(edge, healthy):
    states = "WORK/data: file.directory\nfill: {cmd.run: [name: touch WORK/data/row]}"
    bad = edge.commit("bad", states, not_bad())
    shown = edge.site.localsalt("apply").stdout
    assert f"Rolled back {bad[:10]} (main of {edge.repo.url}): cmd ! grep -q bad" in shown
    assert "Could not be undone: cmd.run fill\n" in shown
    assert f"Could not be undone: {edge.work}/data: it holds files that no state put there" in shown
    assert f"Converged at {healthy[:10]}" in shown
    assert (edge.work / "data/row").exists()


def test_the_revision_is_quarantined_until_a_newer_one_arrives(edge, healthy):
    edge.commit("bad", "echo ran >>WORK/../log: cmd.run", not_bad())
    assert [edge.poll(), edge.poll()] == [3, "skipped"]
    (edge.work / "a").write_text("drift")
    report = edge.apply()
    assert (report["exit_status"], edge.content) == (3, "one")
    assert "is quarantined until a newer commit" in report["reason"]
    called = edge.site.call("state.apply")
    assert (called.status, edge.content, "quarantined" in called.stderr) == (0, "one", True)
    assert (edge.site.top / "log").read_text() == "ran\n"

    assert edge.outcome("--retry") == (3, "one")
    assert (edge.site.top / "log").read_text() == "ran\nran\n"
    edge.commit("fixed", health=not_bad())
    assert (edge.poll(), edge.content) == (0, "fixed")


def test_a_first_revision_is_reported_and_tried_again(edge):
    edge.commit("bad", "echo ran >>WORK/../log: cmd.run", not_bad())
    assert [edge.poll(), edge.poll(), edge.content] == [2, 2, "bad"]
    assert (edge.site.top / "log").read_text() == "ran\nran\n"
    status = edge.json("status")
    assert (status["status"], status["last_healthy"], status["quarantined"]) == ("critical", [], [])


def test_a_check_that_failed_already_condemns_nothing(edge):
    checks = [{"cmd": "test ! -e WORK/outage", "within": 0}]
    edge.commit("one", health=checks)
    edge.apply()
    (edge.work / "outage").touch()
    assert edge.outcome() == (2, "one")
    edge.commit("attempted fix", health=checks)
    assert edge.outcome() == (2, "attempted fix")


def test_a_revision_is_judged_by_its_own_checks_for_this_host(edge, healthy):
    edge.commit("bad but allowed", health=[{"cmd": "false", "match": "db* or G@id:other"}])
    assert edge.outcome() == (0, "bad but allowed")


def end_the_quarantine(edge):
    ledger = json.loads((edge.state_dir / "ledger.json").read_text())
    assert ledger["quarantine"][0]["retry_at"] > ledger["quarantine"][0]["since"]
    ledger["quarantine"][0]["retry_at"] = 1
    (edge.state_dir / "ledger.json").write_text(json.dumps(ledger))


def test_where_rolling_back_did_not_help_the_revision_is_tried_again(edge):
    checks = [{"cmd": "test ! -e WORK/outage", "within": 0}]
    edge.commit("one", health=checks)
    edge.apply()
    (edge.work / "outage").touch()
    edge.commit("innocent", health=checks)
    assert edge.outcome() == (2, "one")
    (edge.work / "outage").unlink()
    assert edge.outcome() == (3, "one")
    end_the_quarantine(edge)
    assert (edge.poll(), edge.content, edge.json("status")["quarantined"]) == (0, "innocent", [])


def test_each_retry_waits_twice_as_long():
    ledger, revision, waits = Ledger(), (Source("u", "main", "c"),), []
    for _ in range(9):
        ledger = ledger_rules.with_retry(ledger_rules.quarantined(ledger, revision, ["why"], 0), 0)
        waits.append(ledger.quarantine[0].retry_at / 60)
    assert waits == [15, 30, 60, 120, 240, 480, 960, 1440, 1440]


@pytest.mark.slow
def test_a_revision_that_cuts_off_the_remote_is_undone_and_tried_again_later(edge):
    with GitDaemon(edge.site.top) as server:
        edge.configure(repo=server.url("infra.git"), fetch_timeout=5)
        edge.commit("one")
        edge.apply()
        cuts_off = f"{edge.repo.path}/HEAD: {{file.absent: [unless: test -e WORK/ok]}}"
        edge.commit("two", cuts_off, confirm_within=1)
        report = edge.apply()
        assert (report["exit_status"], edge.content) == (3, "one")
        assert report["rollback"]["reasons"][0].startswith("the Git remote answers: CHECK FAILED: ")
        (edge.work / "ok").touch()
        end_the_quarantine(edge)
        assert edge.outcome() == (0, "two")


def test_a_revision_that_breaks_the_hosts_config_is_undone(edge, healthy):
    edge.commit("two", f"{edge.site.etc}/minion: {{file.append: [text: '{{ not yaml']}}")
    report = edge.apply()
    assert (report["exit_status"], edge.content) == (3, "one")
    assert report["rollback"]["reasons"][0].startswith("the host's config loads: CHECK FAILED: ")
    assert edge.site.call("test.ping").data is True


class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        ready = self.path == "/up" or (self.path == "/slow" and self.server.requests > 4)
        self.send_response(200 if ready else 503)
        self.end_headers()

    def log_message(self, *args):
        pass


def test_http_and_tcp_checks(edge):
    with http.server.HTTPServer(("127.0.0.1", 0), Site) as server, socket.socket() as closed:
        server.requests = 0
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        edge.site.env["http_proxy"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        checks = [
            {"http": f"http://{address}/up"},
            {"http": f"http://{address}/down", "within": 0},
            {"http": f"http://{address}/slow", "within": "1m"},
            {"tcp": address},
            {"tcp": closed.getsockname()[1], "within": 0},
        ]
        edge.commit("one", health=checks)
        problems = [check["problem"] for check in edge.apply()["checks"]]
        server.shutdown()
    assert problems == [None, "status 503", None, None, "Connection refused"]


def killed_at(edge, marker):
    with edge.start("apply") as process:
        wait_for((edge.site.top / marker).exists)
        os.killpg(process.pid, signal.SIGKILL)


def hangs_once(marker):
    return f"test -e WORK/../{marker} || {{ touch WORK/../{marker}; sleep 600; }}"


def test_a_kill_during_the_run_is_resumed_with_its_journal_and_its_triggers(edge, healthy):
    edge.site.write("work/b", "original")
    states = f"""
        WORK/b: {{file.managed: [contents: new]}}
        hang: {{cmd.run: [name: '{hangs_once("running")}']}}
        react: {{cmd.run: [name: touch WORK/../reacted, onchanges: [a]]}}
    """
    edge.commit("bad", states, not_bad())
    killed_at(edge, "running")
    assert edge.json("status")["status"] == "critical"
    stored = b"".join(path.read_bytes() for path in (edge.state_dir / "undo").iterdir())
    assert stored
    assert b"original" not in stored

    assert (edge.poll(), edge.content, (edge.work / "b").read_text()) == (3, "one", "original")
    assert (edge.site.top / "reacted").exists()
    outcomes = [run["outcome"] for run in edge.json("history")]
    assert outcomes == ["behind", "rolled back", "interrupted", "converged"]


def test_an_interrupted_revision_is_undone_before_a_newer_one_runs(edge, healthy):
    edge.commit(
        "two", f"WORK/b: file.managed\nhang: {{cmd.run: [name: '{hangs_once('running')}']}}"
    )
    killed_at(edge, "running")
    edge.commit("three")
    assert (edge.outcome(), list(edge.site.listing())) == ((0, "three"), ["a"])


def test_a_kill_during_the_rollback_is_resumed_by_the_agent_at_once(edge):
    hang = f"hang: {{cmd.run: [name: '{hangs_once('undoing')}', onlyif: test -e WORK/../log]}}"
    edge.commit("one", hang, not_bad())
    edge.apply()
    key = edge.site.top / "age.key"
    secret = {"pillar/data.sls": block("a", age_encrypt("bad-secret", new_age_key(key)))}
    edge.configure(age_identity=str(key))
    states = "WORK/b: file.managed\n{{ pillar.a }}: {cmd.run: [name: echo ran >>WORK/../log]}"
    edge.commit("bad", states, not_bad(), secret)
    killed_at(edge, "undoing")
    edge.configure(poll=0, interval="1d", splay="1d")
    with edge.start("agent") as agent:
        try:
            wait_for(lambda: not (edge.state_dir / "undo").exists())
        finally:
            agent.terminate()
    assert (edge.content, list(edge.site.listing())) == ("one", ["a"])
    assert (edge.site.top / "log").read_text() == "ran\n"
    resumed = edge.json("history")[1]
    assert (resumed["trigger"], resumed["rollback"]["not_undone"]) == (
        "resume",
        ["cmd.run **********"],
    )


@pytest.mark.parametrize(
    ("noted", "lasting"),
    [
        ({}, ["cmd.run x", "mine.present x"]),  # as version 0.1.0 wrote it
        ({"undo": ["PACKAGES"]}, ["file.managed x", "cmd.run x", "mine.present x"]),
    ],
)
def test_the_journal_of_another_version_is_rolled_back(site, noted, lasting):
    path = site.write("work/a", "old")
    journal = UndoJournal(site.context().config)
    for module, fun in (("file", "managed"), ("cmd", "run"), ("mine", "present")):
        facts = {"state": module, "__id__": "x", "name": "x", "fun": fun}
        journal.put("state", module, facts | {"shown": f"{module}.{fun} x"} | noted)
    journal.note(str(path))
    path.write_text("new")
    undoing = Undoing(journal)
    undoing.restore()
    assert (undoing.finish(), path.read_text()) == (([str(path)], lasting), "old")


def test_a_removed_fstab_entry_is_put_back_and_not_said_to_last(edge, healthy):
    table = edge.site.write("work/fstab", "/dev/x /data ext4 defaults 0 0\n")
    edge.commit(
        "bad", "/dev/x: {mount.fstab_absent: [fs_file: /data, config: WORK/fstab]}", not_bad()
    )
    rollback = edge.apply()["rollback"]
    assert (str(table) in rollback["restored"], rollback["not_undone"]) == (True, [])
    assert "/data" in table.read_text()
