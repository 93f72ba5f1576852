"""The signed repository, with real apt and dnf, on a host that has the first release's package."""

import subprocess
import sys

import pytest

from localsalt import __version__
from tests.packaging.support import TOGETHER, BareHost, build
from tests.support.needs import need_program
from tests.support.target import REPO

pytestmark = [*TOGETHER, pytest.mark.release]
# Debian's own packages are not in rpm's database.
BASE_SPEC = """\
Name: base
Version: 1
Release: 1
Summary: What any host has
License: none
BuildArch: noarch
Provides: glibc = 2.28, coreutils, findutils, sed, /usr/bin/flock, /bin/sh
%description
%files
"""
DNF_REPO = """
    [localsalt]
    name=localsalt
    baseurl=file:///srv/site/rpm
    gpgkey=file:///srv/site/localsalt.asc
    gpgcheck=1
    repo_gpgcheck=1
"""
APT_SOURCE = "deb [signed-by=/etc/apt/keyrings/localsalt.asc] file:/srv/site/deb ./\n"


@pytest.fixture(scope="module")
def top(own_packages, tmp_path_factory):
    """It has the repository in site/."""
    for program in ("gpg", "apt-ftparchive", "createrepo_c", "rpmsign"):
        need_program(program)
    top = tmp_path_factory.mktemp("repository")
    (top / "gpg").mkdir(0o700)
    (top / "tree").mkdir()
    unpack = ["tar", "-xf", own_packages[".gz"], "-C", top / "tree", "--strip-components=1"]
    subprocess.run(unpack, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GNUPGHOME", str(top / "gpg"))
        make_key = ["gpg", "--batch", "--passphrase=", "--quick-gen-key", "ops@example.org"]
        subprocess.run([*make_key, "rsa2048"], check=True)
        options = ["--quick", "--tree", top / "tree", "--repository", top / "site"]
        options += ["--sign-key", "ops@example.org"]
        build(top / "new", *options, "--format", "deb", "--format", "rpm")
        yield top
        subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=True)


@pytest.fixture
def host(image, top, released):
    with BareHost(top, released) as host:
        host.sh(f"cp -r {top}/site /srv")
        yield host


def test_apt_upgrades_the_release_and_refuses_a_changed_index(host, released):
    host.install(*released.glob("*.deb"))
    assert host.sh("localsalt --version") == "localsalt 0.1.0\n"
    host.write("/etc/apt/sources.list.d/localsalt.list", APT_SOURCE)
    assert "NO_PUBKEY" in host.run("apt-get", "update", check=False).output
    host.sh("cp /srv/site/localsalt.asc /etc/apt/keyrings; apt-get update; apt-get -qq upgrade")
    assert host.sh("localsalt --version") == f"localsalt {__version__}\n"
    assert host.sh("dpkg-query -Wf '${Depends}' localsalt") == "libc6 (>= 2.28)"

    host.sh("apt-get -qq purge localsalt; apt-get -qq install salt-minion")
    assert host.sh("localsalt --version") == f"localsalt {__version__}\n"

    host.sh("sed -i s/^Label:.*/Label:\\ x/ /srv/site/deb/InRelease; rm -r /var/lib/apt/lists")
    assert "BADSIG" in host.run("apt-get", "update", check=False).output


def test_dnf_upgrades_the_release_and_checks_both_signatures(host, top, released):
    (top / "base.spec").write_text(BASE_SPEC)
    folders = [f"--define={name} {top}" for name in ("_topdir", "_dbpath")]
    subprocess.run(["rpmbuild", "--quiet", "-bb", *folders, top / "base.spec"], check=True)
    host.install("dnf", "rpm")
    host.run("rpm", "-i", "--nodeps", *top.glob("RPMS/noarch/*.rpm"), *released.glob("*.rpm"))
    assert host.sh("localsalt --version") == "localsalt 0.1.0\n"
    host.write("/etc/yum.repos.d/localsalt.repo", DNF_REPO)
    dnf = "dnf -y --releasever=9"
    host.sh(f"{dnf} upgrade")
    assert host.sh("localsalt --version") == f"localsalt {__version__}\n"
    assert "signatures OK" in host.sh("rpm -K /srv/site/rpm/*.rpm")

    host.sh(f"rpm -e localsalt; {dnf} install salt-minion")
    assert host.sh("localsalt --version") == f"localsalt {__version__}\n"

    host.sh(f"echo >>/srv/site/rpm/repodata/repomd.xml; {dnf} clean all")
    assert "Bad GPG signature" in host.sh(f"{dnf} makecache 2>&1", check=False)


def test_a_published_package_is_never_replaced_and_earlier_ones_stay(top):
    def publish(*words):
        argv = [sys.executable, REPO / "packaging/build.py", "--quick", "--format=deb"]
        argv += ["--tree", top / "tree", "--out", top / "again", "--repository", top / "site"]
        return subprocess.run([*argv, *words], capture_output=True, text=True)

    assert "gpg has 0 for nobody" in publish("--sign-key=nobody").stderr
    assert "go together" in publish().stderr
    assert "give a higher --release" in publish("--sign-key=ops@", "--maintainer=A <a@b>").stderr
    assert "Packing the .deb" in publish("--sign-key=ops@", "--release=0").stdout
    index = (top / "site/deb/Packages").read_text()
    assert all(f"Version: {__version__}-{release}\n" in index for release in (0, 1))
