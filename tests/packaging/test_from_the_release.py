"""Hosts that the first release set up take this checkout's .deb from a state."""

import json
import os
from pathlib import Path

import pytest

from localsalt import __version__
from tests.packaging.support import TOGETHER, BareHost
from tests.support.edge import commits
from tests.support.gitrepo import GitRepo
from tests.support.host import wait_for
from tests.support.keys import age_encrypt, block, new_age_key

pytestmark = [*TOGETHER, pytest.mark.release]
URL = "git://127.0.0.1/infra.git"
TOP = "base: {'*': [main]}"
OLD = "/opt/unpacked/bin/localsalt"
PATIENCE = 300


@pytest.fixture(scope="module")
def deb(own_packages):
    """This checkout's, with a Python of its own. LOCALSALT_TEST_DEB names one that is built."""
    if built := os.environ.get("LOCALSALT_TEST_DEB"):
        return Path(built).resolve()
    return own_packages[".deb"]


class Shop:
    """A host and its repository. Each commit writes its word, and the version that applied it."""

    def __init__(self, host, top):
        self.host, self.repo = host, GitRepo(top / "infra.git")
        self.key = top / "key"
        secret = block("token", age_encrypt("hunter2hunter2", new_age_key(self.key)))
        self.repo.commit({"top.sls": TOP, "pillar/top.sls": TOP, "pillar/main.sls": secret})

    def commit(self, word, package=None):
        states = f"""
            /srv/word: {{file.managed: [contents: '{word} {{{{ grains.localsaltversion }}}}']}}
            /srv/token: {{file.managed: [contents_pillar: token]}}
        """
        if package:
            states += f"    localsalt: {{pkg.installed: [sources: [localsalt: {package}]]}}\n"
        return self.repo.commit({"main.sls": states})

    def status(self):
        return json.loads(self.host.sh("localsalt status --json", check=False))

    def converges(self, commit, word, version, state="ok"):
        def is_there():
            if self.host.read("/srv/word") != f"{word} {version}\n":
                return False
            status = self.status()
            return (status["status"], commits(status["last_healthy"])) == (state, [commit])

        try:
            wait_for(is_there, PATIENCE)
        except AssertionError:
            pytest.fail(f"not at {word} with {version}:\n{self.host.journal()}")
        assert self.host.sh("localsalt --version") == f"localsalt {version}\n"
        assert self.host.read("/srv/token") == "hunter2hunter2\n"

    def agents_command(self):
        return self.host.read(f"/proc/{self.host.show('MainPID')}/cmdline") or ""


@pytest.fixture
def shop(image, released, deb, tmp_path):
    with BareHost(released, deb.parent, tmp_path) as host:
        made = Shop(host, tmp_path)
        host.serve_git(made.repo)
        host.write("/etc/dpkg/dpkg.cfg.d/quick", "force-unsafe-io\n")
        host.write("/etc/salt/minion", "localsalt: {splay: 0, poll: 3}")
        yield made


def test_the_released_deb_upgrades_itself_and_turns_back(shop, released, deb):
    host, (old_deb,) = shop.host, released.glob("*.deb")
    one = shop.commit("one")
    host.install(old_deb)
    host.sh(f"localsalt enroll {URL} --identity {shop.key}")
    shop.converges(one, "one", "0.1.0")
    two = shop.commit("two")
    shop.converges(two, "two", "0.1.0")
    pid, config = host.show("MainPID"), host.sh("cat /etc/salt/age.key /etc/salt/minion.d/l*")
    runs = host.history()

    def has_lost_nothing(runs, pid):
        assert host.history()[-len(runs) :] == runs
        assert host.sh("cat /etc/salt/age.key /etc/salt/minion.d/l*") == config
        assert host.sh("find /var/lib/localsalt -name '*.unreadable'") == ""
        assert (host.show("MainPID"), host.show("ActiveState")) == (pid, "active")

    def rolls_back_offline(commit, word, version):
        """From the kept revision alone: there is no cache, and no repository."""
        host.sh("systemctl stop localsalt; rm -r /var/cache/localsalt/git /srv/token")
        away = shop.repo.path.rename(shop.repo.path.with_name("away"))
        host.sh("localsalt rollback")
        assert commits(shop.status()["applied"]) == [commit]
        assert host.read("/srv/word") == f"{word} {version}\n"
        assert host.read("/srv/token") == "hunter2hunter2\n"
        away.rename(shop.repo.path)
        host.sh("localsalt resume; systemctl start localsalt")

    shop.converges(shop.commit("up", deb), "up", __version__)
    assert "/python/bin/python3" in shop.agents_command()
    has_lost_nothing(runs, pid)
    rolls_back_offline(two, "two", __version__)

    three = shop.commit("three")
    shop.converges(three, "three", __version__)
    runs, pid = host.history(), host.show("MainPID")
    shop.converges(shop.commit("down", old_deb), "down", "0.1.0")
    assert shop.agents_command().startswith("/usr/bin/python3.11\0")
    has_lost_nothing(runs, pid)
    rolls_back_offline(three, "three", "0.1.0")
    shop.converges(shop.commit("four"), "four", "0.1.0")


def by_ssh(shop):
    shop.host.install("openssh-server", "openssh-client")
    shop.host.write("/root/laptop/roster", "shop: {host: 127.0.0.1, user: root}")
    shop.host.sh(f"""
        systemctl start ssh; mkdir -p /root/.ssh; cd /root/.ssh
        ssh-keygen -q -t ed25519 -N '' -f id_ed25519; cp id_ed25519.pub authorized_keys
        echo "127.0.0.1 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >known_hosts
        {OLD} ssh --roster-file /root/laptop/roster shop --enroll {URL} --identity {shop.key}
    """)


def by_bake(shop):
    """Into an image with no Python, whose new files then replace the host's, as on a clone."""
    remove_python = "rm -r /usr/bin/python3* /usr/lib/python3*"
    shop.host.sh(f"""
        mkdir /run/image; cd /run/image; mkdir upper work root
        mount -t overlay root root -o lowerdir=/,upperdir=upper,workdir=work
        chroot root sh -c '{remove_python}'
        {OLD} bake root {URL} --enroll --id shop
        tar -cC root opt/localsalt usr/local/bin etc/salt etc/systemd var/lib/localsalt | tar -xC /
        umount --recursive --lazy root; cd /; rm -r --one-file-system /run/image
        {remove_python}
        grep LOCALSALT_PYTHON /usr/local/bin/localsalt
        install -m 600 {shop.key} /etc/salt/age.key
        systemctl daemon-reload; systemctl start localsalt
    """)


@pytest.mark.parametrize("enroll", [by_bake, by_ssh])
def test_a_package_reaches_a_host_that_the_release_enrolled(shop, released, deb, enroll):
    host, (tarball,) = shop.host, released.glob("*.tar.gz")
    one = shop.commit("one")
    host.sh(f"mkdir /opt/unpacked; tar -xf {tarball} -C /opt/unpacked --strip-components=1")
    enroll(shop)
    host.sh("rm -r /opt/unpacked")
    shop.converges(one, "one", "0.1.0")
    runs = host.history()

    shop.converges(shop.commit("up", deb), "up", __version__)
    wait_for(lambda: "\0/usr/bin/localsalt\0" in shop.agents_command())
    assert host.history()[-len(runs) :] == runs
    assert "interrupted" not in host.sh("localsalt history")
    pid = host.show("MainPID")
    assert "The service is running" in host.sh(f"localsalt enroll {URL}")
    assert host.show("MainPID") == pid

    # The copy that it came with is what the package goes back to.
    host.sh("for n in 1 2 3; do SERVICE_RESULT=exit-code /usr/lib/localsalt/switch stopped; done")
    host.sh("systemctl restart localsalt")
    shop.converges(shop.commit("back"), "back", "0.1.0", "warning")
    assert "0.1.0 is in use again" in shop.status()["reasons"][0]
