"""Reboots and power cuts of a virtual machine, whose agent runs under systemd."""

import contextlib
import fcntl
import json
import random
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from itertools import pairwise

import pytest
import yaml

from localsalt.core.config import Config
from localsalt.gitops.revisions import archive
from localsalt.gitops.revisions.ledger import read_ledger
from localsalt.host import tempfiles
from localsalt.host.undo_journal import UndoJournal
from tests.support.edge import Edge, commits
from tests.support.gitrepo import GitRepo
from tests.support.host import wait_for
from tests.support.machine import MANAGED, PATIENCE, STATE, Machine, make_image
from tests.support.needs import need_root
from tests.support.qemu import console_of
from tests.support.verdicts import commit_of, is_healthy, is_judged, is_rolled_back, quarantine_of

pytestmark = pytest.mark.release

# With D-Bus, a reboot goes through logind, as on most hosts. No state enforces `precious`.
FIRST_STATES = f"""
apt-get update && apt-get install -y dbus: {{cmd.run: [creates: /usr/bin/dbus-daemon]}}
mkdir {MANAGED} && echo precious >{MANAGED}/precious: {{cmd.run: [creates: {MANAGED}]}}
"""
PRECIOUS = {"precious": b"precious\n"}


@pytest.fixture(scope="module")
def baked(tmp_path_factory, worker_id):
    """A folder with the root, its disk and its repository. Parallel workers share it."""
    need_root()
    base = tmp_path_factory.getbasetemp()
    top = (base if worker_id == "master" else base.parent) / "baked"
    with open(top.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not top.exists():
            repo = GitRepo(top / "infra.git")
            repo.commit({"top.sls": "base: {'*': [main]}", "main.sls": FIRST_STATES})
            make_image(top / "root", top / "new.img", repo)
            (top / "new.img").rename(top / "disk.img")
    return top


@pytest.fixture
def machine(baked, tmp_path):
    """A fresh copy of the host, and of its repository."""
    disk, repo = tmp_path / "disk.img", GitRepo(tmp_path / "infra.git")
    subprocess.run(["cp", "--sparse=always", baked / "disk.img", disk], check=True)
    repo.git("pull", "-q", baked / "infra.git", "main")
    repo.push()
    machine = Machine(baked / "root", disk, repo)
    try:
        machine.power_on()
        machine.start_agent()
        yield machine
    finally:
        machine.cut_power()
        disk.unlink()
    print("The console is in", console_of(disk))
    assert "Traceback" not in machine.console


# Reboots.

REBOOTS = {
    "cmd.run": f"systemctl reboot: {{cmd.run: [onchanges: [file: {MANAGED}/conf]]}}",
    "module.run": f"go: {{module.run: [system.reboot: [], onchanges: [file: {MANAGED}/conf]]}}",
}
NOTE_THE_BOOT = f"cat /proc/sys/kernel/random/boot_id >>{MANAGED}/checked"


def revision(conf, *states, check="true"):
    first = f"{MANAGED}/conf: {{file.managed: [contents: {conf}]}}"
    manifest = {"health": [{"cmd": check, "within": 0}]}
    return {"main.sls": "\n".join([first, *states]), "localsalt.yaml": json.dumps(manifest)}


@pytest.mark.parametrize("how", REBOOTS)
def test_a_commit_reboots_the_machine_once_and_converges(machine, how):
    later = f"{MANAGED}/later: {{file.managed: [contents: later]}}"
    commit = machine.push(revision("new", REBOOTS[how], later, check=NOTE_THE_BOOT))
    machine.wait_until(is_healthy(commit))
    assert len(machine.boots) == 2
    found = machine.read(MANAGED)
    assert set(found.pop("checked").decode().split()) == {machine.boots[1]}
    assert found == PRECIOUS | {"conf": b"new\n", "later": b"later\n"}
    assert machine.sh("systemctl is-system-running") != "stopping\n"


def test_a_check_that_fails_only_after_the_boot_rolls_back_and_a_fix_lands(machine):
    # No healthy revision manages these files, so only the journal can bring them back.
    before = commit_of(machine.ledger["applied"])
    machine.write({f"{MANAGED}/conf": b"by hand\n", "/run/first-boot": b""})
    check = f"test -e /run/first-boot || ! grep -q bad {MANAGED}/conf"
    changes = f"{MANAGED}/precious: file.absent\n{MANAGED}/extra: file.managed"
    bad = machine.push(revision("bad", changes, REBOOTS["cmd.run"], check=check))
    machine.wait_until(is_rolled_back(bad, to=before))
    assert check in quarantine_of(machine.ledger, bad)[0]
    assert machine.read(MANAGED) == PRECIOUS | {"conf": b"by hand\n"}
    assert len(machine.boots) == 2

    machine.wait_until(is_healthy(machine.push(revision("fixed", check=check))))
    assert machine.read(MANAGED) == PRECIOUS | {"conf": b"fixed\n"}


def test_the_timer_rolls_back_a_commit_that_disables_the_agent_and_reboots(machine):
    before = commit_of(machine.ledger["applied"])
    bad = machine.push(revision("bad", "localsalt: service.disabled", REBOOTS["cmd.run"]))
    machine.wait_until(is_rolled_back(bad, to=before))
    assert "no longer enabled" in quarantine_of(machine.ledger, bad)[0]
    assert machine.read(MANAGED) == PRECIOUS

    machine.wait_until(is_healthy(machine.push(revision("fixed"))))
    assert "no longer enabled" in machine.sh("journalctl --unit localsalt-confirm.service")
    service = machine.sh("systemctl is-enabled localsalt; systemctl is-active localsalt")
    assert service.split() == ["enabled", "active"]
    assert len(machine.boots) == 2


# Reboots in a window.

STATUS_REPO = "/srv/status.git"
NIGHTLY = {
    "windows": {"night": {"from": "02:00", "to": "06:00", "zone": "UTC"}},
    "reboot": {"when": "required", "window": "night"},
}
# QEMU boots the kernel that it is given, so this one is still the newest after the boot.
NEW_KERNEL = f"""
/boot/vmlinuz-99.0.0-1-cloud-amd64: file.managed
touch /run/reboot-required: {{cmd.run: [onchanges: [file: {MANAGED}/conf]]}}
"""


def nightly_revision(conf, states, check, **manifest):
    files = revision(conf, states)
    return files | {"localsalt.yaml": json.dumps(NIGHTLY | {"health": [check]} | manifest)}


def set_clock(machine, moment):
    assert not machine.sh(f"date --utc --set '{moment}' >/dev/null")


def status_of(machine):
    return json.loads(machine.sh("localsalt status --json"))


class LaterWave:
    """A scratch host of the second wave. It reads copies of the machine's reports."""

    def __init__(self, machine, site, tmp_path):
        self._machine, self._reports = machine, tmp_path / "status.git"
        subprocess.run(["git", "init", "-q", "--bare", self._reports], check=True)
        assert not machine.sh(f"mkdir -p {STATUS_REPO}/objects/pack {STATUS_REPO}/refs/heads")
        copied = {it: (self._reports / it).read_bytes() for it in ("HEAD", "config")}
        machine.write({f"{STATUS_REPO}/{name}": content for name, content in copied.items()})
        conf = "/etc/salt/minion.d/localsalt.conf"
        settings = yaml.safe_load(machine.sh(f"cat {conf}"))
        settings["localsalt"]["status_repo"] = f"file://{STATUS_REPO}"
        machine.write({conf: json.dumps(settings).encode()})
        assert not machine.sh("systemctl restart localsalt")
        self.host = Edge(site, machine.repo)
        self.host.configure(status_repo=f"file://{self._reports}")

    def read_reports(self):
        copy = f"rm -rf /run/copy && flock {STATE}/report.lock cp -a {STATUS_REPO} /run/copy"
        assert not self._machine.sh(copy)  # under the lock, so that no push is half done
        for name, content in self._machine.read("/run/copy").items():
            path = self._reports / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(content)

    def wait_for_report(self, holds):
        """Until something is true of the machine's row in `localsalt fleet`. Returns that row."""

        def found():
            self.read_reports()
            rows = [it for it in self.host.json("fleet")["hosts"] if it["id"] != self.id]
            return rows and holds(rows[0]) and rows[0]

        return wait_for(found, PATIENCE)

    @property
    def id(self):
        return self.host.site.context().config.id

    def apply(self):
        """The commit that it is on after a cycle."""
        self.read_reports()
        return commits(self.host.apply()["revision"])[0]


def test_a_host_reboots_once_in_its_window_and_the_gate_opens_after_the_boot(
    machine, site, tmp_path
):
    later = LaterWave(machine, site, tmp_path)
    set_clock(machine, "tomorrow 12:00")
    top = f"base: {{'not {later.id}': [main], '{later.id}': [idle]}}"
    before = machine.push({"top.sls": top, "idle.sls": "idle: test.nop"})
    later.wait_for_report(lambda row: commits(row["applied"]) == [before])
    assert later.apply() == before

    canary = f"not {later.id}"
    cmd = f"test ! -e {MANAGED}/not-yet && {NOTE_THE_BOOT}"
    check = {"cmd": cmd, "match": canary, "within": PATIENCE}
    waves = [{"match": canary}, {"percent": 100}]
    commit = machine.push(nightly_revision("new", NEW_KERNEL, check, rollout=waves))
    row = later.wait_for_report(lambda row: "awaiting_reboot" in row["reason_codes"])
    assert (row["stage"], commits(row["applied"])) == ("trying", [commit])
    assert "a reboot waits for the window night" in later.host.site.localsalt("fleet").stdout
    assert (later.apply(), len(machine.boots)) == (before, 1)

    machine.write({f"{MANAGED}/not-yet": b""})
    set_clock(machine, "tomorrow 03:00")
    machine.wait_until(lambda ledger: len(machine.boots) == 2 and ledger["attempt"])
    set_clock(machine, "3 days 03:00")  # it is in its window again
    assert later.apply() == before

    assert not machine.sh(f"rm {MANAGED}/not-yet")
    later.wait_for_report(lambda row: row["stage"] == "healthy")
    assert later.apply() == commit
    assert machine.read(MANAGED)["checked"].decode().split()[-1] == machine.boots[1]

    assert "a boot has not helped" in machine.sh("localsalt apply --queue --reboot")
    assert status_of(machine)["reason_codes"] == ["reboot_did_not_help"]
    assert machine.sh("systemctl is-system-running") != "stopping\n"
    assert len(machine.boots) == 2


def test_the_timer_rolls_back_a_commit_whose_agent_does_not_start_after_its_window(machine):
    before = commit_of(machine.ledger["applied"])
    set_clock(machine, "tomorrow 12:00")
    machine.write({"/run/first-boot": b""})
    drop_in = {
        "/etc/systemd/system/localsalt.service.d/bad.conf": {
            "file.managed": [
                {"contents": ["[Unit]", "ConditionPathExists=/run/first-boot"]},
                {"makedirs": True},
            ]
        }
    }
    states = f"{json.dumps(drop_in)[1:-1]}\n{REBOOTS['module.run']}"
    bad = machine.push(nightly_revision("bad", states, {"cmd": "true"}))
    machine.wait_until(lambda ledger: is_judged(ledger, bad))
    status = status_of(machine)
    assert (commits(status["on_probation"]), len(machine.boots)) == ([bad], 1)

    set_clock(machine, "tomorrow 03:00")
    machine.wait_until(lambda ledger: quarantine_of(ledger, bad))
    machine.wait_until(is_rolled_back(bad, to=before))
    assert machine.read(MANAGED) == PRECIOUS
    machine.wait_until(is_healthy(machine.push(revision("fixed"))))
    assert len(machine.boots) == 2


# Power cuts.

CUTS = 10  # for each seed
FILES = [f"f{number}" for number in range(6)]
UNFLUSHED = "/srv/unflushed"
# Each boot is faster without these.
STARTED_FOR_REBOOTS = "/lib/systemd/system/*.wants/dbus.* /lib/systemd/system/*.wants/*logind*"


class Version:
    """A commit, and the files that it leaves. A bad one fails its health check."""

    def __init__(self, kind, number):
        self.kind, name = kind, f"{kind}-{number}"
        payload = f"{name}\n".encode() * 8000  # many blocks, and each tells its version
        self.files = dict.fromkeys(FILES, payload) | {"link": f"-> {name}".encode()}
        states = {it: {"file.managed": [{"source": "salt://payload"}]} for it in FILES}
        states["link"] = {"file.symlink": [{"target": name}]}
        if kind == "bad":  # only the journal can undo these two
            states |= {"extra": states[FILES[0]], "precious": "file.absent"}
            self.files["extra"] = payload
        else:
            self.files |= PRECIOUS
        check = {"cmd": f"! grep -q bad {MANAGED}/{FILES[0]}", "within": 0}
        self.tree = {
            "main.sls": json.dumps({f"{MANAGED}/{it}": state for it, state in states.items()}),
            "payload": payload,
            "localsalt.yaml": json.dumps({"health": [check]}),
        }


class PowerCuts:
    """Pushes commits, and cuts the power while the agent works on them.

    A *step* is the time from one change of a managed file or a record to the next. A cut comes at
    a random point of a random step, so the brief ones that write files get their share. The seed
    fixes the aim; where a cut landed is read from the ledger that the disk has kept.
    """

    def __init__(self, machine, scratch, seed):
        self.landed = Counter()
        self.mixed = 0  # cuts that left files of two versions
        self.lost_unflushed = 0
        self._machine, self._scratch = machine, scratch
        self._random = random.Random(seed)
        self._pushed = 0
        self._steps = {}  # the seconds that each takes, by the kind of commit and the phase
        self._measure("good", ["run"])
        self._measure("bad", ["run", "rollback"])

    def cut_once(self):
        machine = self._machine
        aim = min(["run", "rollback"], key=self.landed.__getitem__)
        kind = "bad" if aim == "rollback" else self._random.choice(["good", "good", "bad"])
        steps = self._steps[kind, aim]
        step = int(self._random.random() * len(steps))
        delay = self._random.random() * steps[step]

        self._push(kind)
        self._wait_for(aim)
        unflushed = self._commit.encode()  # under a new name: ext4 flushes a file that replaces one
        machine.write({f"{UNFLUSHED}/{self._commit}": unflushed})
        self._wait_for_moment(aim, step, delay)
        machine.cut_power()

        machine.replay_journal()
        machine.power_on()
        self._check_records()
        phase = self._phase()
        print(f"{kind} commit, {delay:.2f} s into step {step} of the {aim}: landed in {phase}")
        self.landed[phase] += 1
        self.lost_unflushed += machine.read(UNFLUSHED).get(self._commit) != unflushed
        self._check_whole()
        machine.start_agent()
        self._check_converges()

    def _push(self, kind):
        self._pushed += 1
        self._new = Version(kind, self._pushed)
        self._commit = self._machine.push(self._new.tree)

    def _phase(self):
        ledger = self._machine.ledger
        attempt = ledger["attempt"]
        if attempt:
            return "run" if attempt["condemned_by"] is None else "rollback"
        is_over = commit_of(ledger["applied"]) == self._commit
        return "the end" if is_over or quarantine_of(ledger, self._commit) else "the fetch"

    def _wait_for(self, phase):
        self._machine.wait_until(lambda _: self._phase() in (phase, "the end"))

    def _changes_in(self, phase):
        """Yields at once, and then at each change until the phase is over."""
        changes = self._machine.changes()
        while self._phase() == phase:
            yield
            next(changes)

    def _measure(self, kind, phases):
        self._push(kind)
        for phase in phases:
            self._wait_for(phase)
            times = [time.monotonic() for _ in self._changes_in(phase)] + [time.monotonic()]
            self._steps[kind, phase] = [end - start for start, end in pairwise(times)]
        self._check_converges()

    def _wait_for_moment(self, phase, step, delay):
        for number, _ in enumerate(self._changes_in(phase)):
            if number == step:
                with contextlib.suppress(TimeoutError):
                    next(self._machine.changes(delay))  # the step may be shorter this time
                return

    def _check_whole(self):
        """Each file is as the healthy revision had it, or as the new one has it."""
        found, old, new = self._machine.read(MANAGED), self._healthy.files, self._new.files
        # A staged file is no managed one. It must be gone once the host has converged.
        found = {name: it for name, it in found.items() if not name.endswith(tempfiles.SUFFIX)}
        torn = [it for it in found | old if found.get(it) not in (old.get(it), new.get(it))]
        assert not torn, {name: found.get(name, b"(missing)")[:30] for name in torn}
        self.mixed += found not in (old, new)
        if self._phase() == "the end":  # the ledger must not be ahead of the files
            assert found == (new if self._new.kind == "good" else old)

    def _check_records(self):
        """The product's own readers can read a copy of the state folder."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        config = Config({"root_dir": str(self._scratch)})
        for name, content in self._machine.read(STATE).items():
            path = self._scratch / STATE.lstrip("/") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            if path.suffix == ".json":
                assert json.loads(content)["format"], name
        healthy = read_ledger(config).healthy
        assert healthy and all(archive.is_saved(config, pins) for pins in healthy)
        journal = UndoJournal(config)
        for kind in ("file", "attributes", "state", "setting", "sysctls", "services", "firewall"):
            for entry in journal.entries(kind):
                list(journal.content(entry))
        assert not journal.gaps
        with contextlib.closing(sqlite3.connect(f"{config.state_dir}/history.sqlite")) as history:
            assert history.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert history.execute("SELECT id FROM runs").fetchall()

    def _check_converges(self):
        if self._new.kind == "good":
            self._machine.wait_until(is_healthy(self._commit))
            self._healthy, self._healthy_commit = self._new, self._commit
        else:
            self._machine.wait_until(is_rolled_back(self._commit, to=self._healthy_commit))
        assert self._machine.read(MANAGED) == self._healthy.files


@pytest.mark.parametrize("seed", [1, 2])
def test_the_host_converges_with_no_torn_file_after_each_power_cut(machine, tmp_path, seed):
    assert not machine.sh(f"rm {STARTED_FOR_REBOOTS} && sync")
    cuts = PowerCuts(machine, tmp_path / "copy", seed)
    while cuts.landed["run"] + cuts.landed["rollback"] < CUTS:
        assert cuts.landed.total() < 2 * CUTS, f"too many cuts miss: {cuts.landed}"
        cuts.cut_once()
    print(f"seed {seed}; cuts landed in: {dict(cuts.landed)}")
    print(f"{cuts.mixed} left a mix of versions, and {cuts.lost_unflushed} lost an unflushed file")
    assert min(cuts.landed["run"], cuts.landed["rollback"]) >= CUTS // 4
    assert cuts.mixed, "no cut came while files were changing"
    assert cuts.lost_unflushed >= CUTS // 2, "these cuts do not lose the page cache"
    assert len(machine.boots) == 1 + cuts.landed.total()
