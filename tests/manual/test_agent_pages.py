"""The pages about the agent, its config and its parts, on one host that follows a repository."""

import contextlib
import re
import shlex

import pytest

from tests.manual.page import Page, Shell, matches
from tests.support.host import wait_for
from tests.support.master import Master

pytestmark = pytest.mark.release

REPOSITORY = "/srv/infra"
SWAP = {"https://git.example.org/infra.git": f"file://{REPOSITORY}"}
DROP_INS = "/etc/salt/minion.d"


@pytest.fixture(scope="module")
def enrolled(shared_host):
    shared_host.install("cron")
    root = Shell(shared_host)
    root.sh(f"""
        localsalt init {REPOSITORY}
        localsalt enroll file://{REPOSITORY} --id web1
        systemctl start cron
    """)
    wait_for(lambda: "interval: Converged" in log_of(root))
    # From here on the agent starts no run that could be in the way of a page's commands.
    shared_host.write(f"{DROP_INS}/quiet.conf", "localsalt: {poll: 0, interval: 0}")
    root.sh(f"cp -a {DROP_INS} /root/enrolled")
    reload(root)
    return root


@pytest.fixture
def root(enrolled):
    """Root's terminal on that host. The config is put back afterwards."""
    yield enrolled
    enrolled.sh(f"rm {DROP_INS}/*; cp /root/enrolled/* {DROP_INS}")
    reload(enrolled)


def log_of(root):
    return root.sh("journalctl -u localsalt -o cat")


@contextlib.contextmanager
def until_reloaded(root):
    """`systemctl reload` returns before the agent has read its config."""
    before = log_of(root).count("reloaded; jobs")
    yield
    wait_for(lambda: log_of(root).count("reloaded; jobs") > before)


def reload(root):
    with until_reloaded(root):
        root.sh("systemctl reload localsalt")


def commit(root):
    """Commit the repository's working tree, and apply it."""
    root.sh(f"git -C {REPOSITORY} add -A; git -C {REPOSITORY} commit -qm Change")
    root.sh("localsalt apply --queue")


@contextlib.contextmanager
def following(root, command):
    """Run `localsalt events` in another terminal, until it has printed what the page shows."""
    # The log says when it is listening.
    verbose = command.text.replace("localsalt", "localsalt -l info", 1)
    job = root.sh(f"{verbose} >/root/heard 2>/root/log & echo $!")
    wait_for(lambda: "following" in root.sh("cat /root/log"))
    yield
    wait_for(lambda: matches(command.shown, root.sh("cat /root/heard")))
    root.sh(f"kill {int(job)}; rm /root/heard; : >/root/log")


def test_the_agent(root):
    with Page("docs/agent.md", root, SWAP) as page:
        page.run("journalctl")
        page.write(f"{DROP_INS}/timing.conf")
        with until_reloaded(root):
            page.run("reload")


def test_commands(root):
    with Page("docs/commands.md", root, SWAP) as page:
        page.run_rest()


def test_config(root):
    with Page("docs/config.md", root, SWAP) as page:
        page.write(f"{DROP_INS}/localsalt.conf")
        with until_reloaded(root):
            page.run("reload")
        root.sh(f"sed -i s/poll:/pol:/ {DROP_INS}/localsalt.conf")
        page.run("test.ping", status=1)


def test_targeting(root):
    with Page("docs/targeting.md", root) as page:
        page.run_rest()
        page.write("/srv/targets/top.sls", "# top.sls")
        root.sh("mkdir /srv/etc; cp /etc/salt/grains /srv/etc")
        top = root.sh("salt-call -c /srv/etc --id web1 --file-root /srv/targets state.show_top")
        assert "nginx" in top


def test_the_schedule(root):
    with Page("docs/schedule.md", root) as page:
        page.write(f"{DROP_INS}/schedule.conf")
        # So that nothing depends on whether the job's hours have come.
        root.sh(f"sed -i s/certs/hello/ {DROP_INS}/schedule.conf")
        page.write(f"{DROP_INS}/disks.conf")
        with until_reloaded(root):
            page.run("reload")
        page.run_rest()
    root.sh("salt-call schedule.run_job disks")
    wait_for(lambda: "disk.usage" in (root.where.read("/var/log/salt/events") or ""))


def test_events(root):
    with Page("docs/events.md", root, {"10.0.0.5": "127.0.0.1"}) as page:
        follow = page.take("localsalt events")
        with following(root, follow):
            page.run("event.send")

        page.write(f"{REPOSITORY}/states/myapp.sls", "# myapp.sls")
        commit(root)
        with following(root, follow):
            root.sh("salt-call state.apply myapp queue=True")

        page.swap["PUBLIC KEY OF A CLIENT"] = page.run("bus-key").strip()
        page.write(f"{DROP_INS}/bus.conf")
        reload(root)
        wait_for(lambda: "127.0.0.1:4510" in root.sh("ss -Hltn"))


def test_beacons(root):
    with Page("docs/beacons.md", root) as page:
        page.write(f"{DROP_INS}/beacons.conf")
        with until_reloaded(root):
            page.run("reload")
        follow = page.take("localsalt events")
        with following(root, follow):
            root.sh("systemctl stop cron")

        page.write(f"{REPOSITORY}/states/_beacons/backlog.py", "# _beacons/backlog.py")
        commit(root)
        root.sh("mkdir /var/spool/orders; touch /var/spool/orders/{1..101}")
        page.write(f"{DROP_INS}/beacons.conf", "backlog:")
        reload(root)
        heard = root.sh("timeout 60 localsalt events 'salt/beacon/*/backlog/long' --count 1")
        assert '"waiting": 101' in heard


def test_the_reactor(root):
    with Page("docs/reactor.md", root) as page:
        page.write(f"{DROP_INS}/reactor.conf")
        page.write(f"{REPOSITORY}/states/reactor/restart.sls", "# reactor/restart.sls")
        page.write(f"{REPOSITORY}/states/release.sls", "# release.sls")
        commit(root)
        last_run = int(root.sh("localsalt history -n 1").splitlines()[1].split()[0])
        page.swap["\n2 "] = f"\n{last_run + 1} "
        root.sh("systemctl stop cron")
        with until_reloaded(root):
            page.run("reload")
        page.run("event.send")
        page.run("history", wait=True)
        root.sh("systemctl is-active cron; systemctl stop cron")
        page.run("orchestrate")
        root.sh("systemctl is-active cron")


def test_watch(root):
    state = "\n/etc/motd: {file.managed: [contents: Welcome to the shop.]}\n"
    root.sh(f"cat >>{REPOSITORY}/states/hello.sls", state)
    commit(root)
    with Page("docs/watch.md", root) as page:
        page.write(f"{DROP_INS}/watch.conf")
        with until_reloaded(root):
            page.run("reload")
        page.run_through("echo")
        page.run("cat", wait=True)
        wait_for(lambda: re.search(r"\bwatch\b", root.sh("localsalt history -n 1")))
        page.run_rest()


def terminal_of(master, home):
    """A terminal in which `salt` and `salt-key` are this master's."""
    for program in ("salt", "salt-key"):
        argv = [*master.prefix, master.bin / program, "-c", master.etc]
        (home / program).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n')
        (home / program).chmod(0o755)
    return Shell(home, env={"PATH": f"{home}:/usr/bin:/bin"})


def test_masters(root, tmp_path):
    root.sh("echo 127.0.0.1 salt.example.com >>/etc/hosts")
    inside = ["nsenter", f"--target={root.where.pid}", "--net"]
    options = {"ret_port": 4506, "publish_port": 4505, "autosign_file": "/accepts-nobody"}
    with (
        Master(prefix=inside, **options) as master,
        Page("docs/masters.md", root) as page,
    ):
        there = terminal_of(master, tmp_path)
        shown = page.take("salt-key -F")
        printed = there.sh(shown.text)
        finger = re.search(r"master.pub:\s+(\S+)", printed)[1]
        assert matches(shown.shown.replace("aa:6e:96:...", finger), printed), printed
        page.swap["aa:6e:96:..."] = finger
        page.run("localsalt attach")
        page.run("salt-key -y", on=there)
        page.run("test.ping", on=there, wait=True)
        page.run("state.apply", on=there, wait=True)

        page.write(f"{DROP_INS}/allow.conf")
        reload(root)
        page.run("cmd.run", on=there, status=1, wait=True)
        page.run("detach")
