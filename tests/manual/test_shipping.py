"""The pages on packages, provisioning, SSH and moving from Salt, with the packages that they build.

tests/tools/bake/test_recipe.py runs the page on images.
"""

import os
import shutil
import sys

import pytest
import yaml

from localsalt import __version__
from tests.manual.page import Page, Shell
from tests.packaging.support import BareHost
from tests.programs import CACHE
from tests.support.gitrepo import GitRepo
from tests.support.host import wait_for
from tests.support.master import salt_venv
from tests.support.needs import need_program
from tests.support.packages import deb, unpack
from tests.support.target import REPO

pytestmark = [pytest.mark.release, pytest.mark.xdist_group("manual_shipping")]
STATES = {
    "top.sls": "base: {'*': [motd]}",
    "motd.sls": "/etc/motd: {file.managed: [contents: 'I am {{ grains.id }}']}",
}


@pytest.fixture(scope="module")
def built(image, tmp_path_factory):
    """The folder where docs/packages.md has left dist/ and www/, and that page."""
    for program in ("gpg", "apt-ftparchive", "createrepo_c", "rpmbuild", "rpmsign"):
        need_program(program)
    top = tmp_path_factory.mktemp("built")
    prefixes = ("PIP_", "SSL_", "REQUESTS_", "CONDA_", "MAMBA_")
    env = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    env |= {"XDG_CACHE_HOME": CACHE, "XDG_CONFIG_HOME": os.path.expanduser("~/.config")}
    builder = Shell(top, env=env | {"ARGS": f"--quick --out {top}/dist"})
    # The second build packs the tree of the first.
    again = f"{top}/www --quick --tree {top}/tree --out {top}/again"
    swap = {"/srv/www/localsalt": again, "https://example.org/localsalt": f"file:{top}/www"}
    page = Page("docs/packages.md", builder, swap)
    try:
        builder.sh("gpg --batch --passphrase= --quick-gen-key ops@example.org rsa2048")
        builder.sh(f"cd {REPO}")
        page.run("make packages")
        builder.sh("mkdir ~/tree; tar -xf ~/dist/*.tar.gz -C ~/tree --strip-components=1")
        page.run("--repository")
    finally:
        builder.sh("gpgconf --kill all")
    yield top, page
    shutil.rmtree(top)


def test_packages(built):
    top, page = built
    assert sorted(path.suffix for path in (top / "dist").iterdir()) == [".deb", ".gz", ".rpm"]
    with page, BareHost(top) as host:
        root = Shell(host)
        root.sh(f"cp {top}/dist/*.deb .")
        page.run("apt-get install", on=root)
        assert host.show("ActiveState") == "inactive"

        root.sh(f"apt-get purge -y localsalt; cp {top}/www/localsalt.asc /etc/apt/keyrings")
        page.write("/etc/apt/sources.list.d/localsalt.list", on=root)
        root.sh("apt-get update; apt-get install -y localsalt")
        assert root.sh("localsalt --version") == f"localsalt {__version__}\n"


def test_provisioning(built, tmp_path):
    key = built[0] / "www/localsalt.asc"
    shutil.copy(key, tmp_path)
    with Page("docs/provisioning.md", Shell(tmp_path)) as page:
        page.run_rest()
    user_data = (tmp_path / "web.yaml").read_text()
    assert user_data.startswith("#cloud-config\n")
    assert yaml.safe_load(user_data)["runcmd"]


def install_salt(host, salt):
    """Packages with the names of Salt's. Their salt-call is real, and their service only sleeps."""
    salt_call = f'#!/bin/sh\nexec {salt}/bin/salt-call "$@"\n'
    unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    common = deb("salt-common", files={"usr/bin/salt-call": salt_call})
    files = {"usr/lib/systemd/system/salt-minion.service": unit}
    unpack(host, "/tmp/salt", common | deb("salt-minion", files=files, depends="salt-common"))
    host.sh("cd /tmp/salt; for tree in *; do dpkg-deb -b $tree; done; dpkg -i *.deb")
    host.sh("systemctl enable --now salt-minion")


def test_moving_from_salt(built):
    top, salt = built[0], salt_venv()
    with BareHost(top, salt, *{sys.base_prefix} - {"/usr"}) as host:
        install_salt(host, salt)
        host.write("/etc/salt/minion", "id: shop1\nfile_client: local\n")
        for name, text in STATES.items():
            host.write_state_file(name, text)
        root = Shell(host)
        root.sh(f"cp {top}/dist/* .")
        with Page("docs/moving-from-salt.md", root) as page:
            page.run_through("apply --test")
            assert "shop1" not in host.read("/etc/motd")
            page.run_rest()
        assert host.read("/etc/motd") == "I am shop1\n"
        assert host.show("ActiveState") == "active"
        assert "localsalt" in host.sh("readlink -f /usr/bin/salt-call")


def test_ssh(built, tmp_path):
    """The one test host is Ada's laptop, and under two addresses both hosts of her roster."""
    top, repo = built[0], GitRepo(tmp_path / "infra.git")
    repo.commit(STATES)
    swap = {"192.0.2.": "127.0.0.", "https://git.example.org": "git://127.0.0.1"}
    with BareHost(top, tmp_path) as host:
        host.serve_git(repo)
        host.install("--no-install-recommends", "openssh-server", "sudo")
        host.sh(f"cp -r {top}/tree /mnt; useradd -m ada; useradd -m deploy")
        ada = Shell(host, "ada", {"PATH": "/mnt/tree/bin:/usr/bin:/bin"})
        ada.sh("""
            mkdir .ssh
            for key in deploy id_ed25519; do ssh-keygen -t ed25519 -N '' -f .ssh/$key; done
            git clone git://127.0.0.1/infra.git
            cd infra
        """)
        host.sh("""
            install -D /home/ada/.ssh/deploy.pub /home/deploy/.ssh/authorized_keys
            install -D /home/ada/.ssh/id_ed25519.pub /root/.ssh/authorized_keys
            echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
            systemctl start ssh
        """)
        ada.sh("ssh-keyscan 127.0.0.9 >~/.ssh/known_hosts")
        with Page("docs/ssh.md", ada, swap) as page:
            page.write("/etc/salt/roster", on=Shell(host))
            page.run_through("test=True")
            assert "web1" not in host.read("/etc/motd")
            page.run_through("uptime")
            assert host.read("/etc/motd") == "I am web1\n"
            assert "age1" in page.run("--enroll")
        wait_for(lambda: host.show("ActiveState") == "active")
