"""The builds that bring their own Python, on hosts that have none."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from localsalt import __version__
from tests.packaging.plain_hosts import arm64_root, emulated, plain_image
from tests.packaging.support import TOGETHER, BareHost, build
from tests.support.gitrepo import GitRepo
from tests.support.gitservers import HttpServer
from tests.support.host import wait_for
from tests.support.keys import age_encrypt, block, new_ssh_key
from tests.support.needs import need_program, need_root
from tests.support.wheels import tree_with_a_wheel, wheel

pytestmark = [*TOGETHER, pytest.mark.release]
NO_PYTHON = "test -z \"$(find /usr/bin /usr/local/bin -name 'python*')\""
STATES = """
/srv/seen:
  file.managed:
    - contents: '{{ grains.localsaltversion }} {{ grains.osrelease }} {{ grains.cpuarch }}
        {{ salt.shop.version() }}'
env >/srv/environment; cat /proc/self/maps >/srv/maps:
  cmd.run: [creates: /srv/maps]
"""


def new_repo(top):
    """Its states need a package of `python:`, so pip must work."""
    repo = GitRepo(top / "infra.git")
    repo.commit({"top.sls": "base: {'*': [main]}", "main.sls": STATES, **tree_with_a_wheel()})
    return repo


@pytest.fixture(scope="module")
def unpacked(own_packages, tmp_path_factory):
    top = tmp_path_factory.mktemp("any $folder ü")
    argv = ["tar", "-xf", own_packages[".gz"], "-C", top, "--strip-components=1"]
    subprocess.run(argv, check=True)
    yield top
    shutil.rmtree(top)


@pytest.fixture
def plain_host(request, own_packages, tmp_path, monkeypatch):
    for name, value in plain_image(getattr(request, "param", "bookworm")).items():
        monkeypatch.setenv(name, value)
    with BareHost(own_packages[".deb"].parent, tmp_path) as host:
        yield host
        host.sh(NO_PYTHON)


@pytest.mark.parametrize(
    ("plain_host", "debian"), [("bookworm", 12), ("trixie", 13)], indirect=["plain_host"]
)
def test_the_same_deb_installs_enrolls_and_converges(plain_host, debian, own_packages, tmp_path):
    host, repo = plain_host, new_repo(tmp_path)
    host.install("--no-install-recommends", own_packages[".deb"])
    host.sh("test ! -e /etc/ssl/certs/ca-certificates.crt")
    host.write("/etc/salt/minion", "localsalt: {splay: 0, poll: 1}")
    host.sh(f"localsalt enroll file://{repo.path}")
    host.wait_for_log("Converged at")
    assert host.read("/srv/seen") == f"{__version__} {debian} {os.uname().machine} 1.0\n"
    names = {line.partition("=")[0] for line in host.read("/srv/environment").splitlines()}
    assert "PATH" in names
    assert not [name for name in names if name.startswith(("LD_", "PYTHON", "SSL_", "OPENSSL"))]
    assert "/usr/lib/localsalt" not in host.read("/srv/environment") + host.read("/srv/maps")

    # The agent takes a later commit, decrypts, and outlives a tree that turns Salt's minion off.
    recipient = host.sh("grep -om1 'age1[a-z0-9]*' /etc/salt/age.key").strip()
    states = """
        salt-minion: {service.dead: [enable: false], pkg.removed: []}
        /srv/secret: {file.managed: [contents_pillar: password]}
    """
    pillar = block("password", age_encrypt("open sesame", recipient))
    files = {"pillar/top.sls": "base: {'*': [main]}", "pillar/main.sls": pillar}
    repo.commit({"main.sls": states, **files})
    host.wait_for_log("Converged at", 2)
    assert host.read("/srv/secret") == "open sesame\n"
    assert (host.show("ActiveState"), host.show("UnitFileState")) == ("active", "enabled")
    assert "[ERROR" not in host.journal()
    host.sh("/usr/lib/localsalt/current/bin/localsalt-python -m localsalt.agent.selfcheck")

    # As cloud-init does it.
    host.sh("systemctl disable --now localsalt; systemctl enable salt-minion.service")
    host.sh("systemctl restart salt-minion.service")
    assert (host.show("ActiveState"), host.show("UnitFileState")) == ("active", "enabled")


def test_the_arm64_deb_does_so_under_emulation(tmp_path):
    need_program("aarch64-linux-gnu-strip")
    root = tmp_path / "root"
    subprocess.run(["cp", "-a", arm64_root(), root], check=True)
    package = build(root / "srv/dist", "--quick", "--machine", "aarch64", "--format", "deb")[".deb"]
    new_repo(root / "srv")
    # No systemd runs there, so the script starts the agent.
    script = f"""
        {NO_PYTHON}
        apt-get install -qq --no-install-recommends /srv/dist/{package.name}
        echo 'localsalt: {{splay: 0}}' >/etc/salt/minion
        localsalt enroll --no-start file:///srv/infra.git
        localsalt agent 2>/srv/log &
        timeout 900 sh -c 'until grep -Eq "Converged at|ERROR" /srv/log; do sleep 1; done' || true
        cat /srv/log
        {NO_PYTHON}
    """
    enter = 'mount --rbind /dev "$0/dev"; mount --rbind /proc "$0/proc"; exec chroot "$0" "$@"'
    clean = ["env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root"]
    said = emulated(*clean, "unshare", "--net", "sh", "-ec", enter, root, "sh", "-ec", script)
    assert "Converged at" in said
    assert (root / "srv/seen").read_text() == f"{__version__} 12 aarch64 1.0\n"
    shutil.rmtree(root)


@pytest.mark.parametrize(
    "bundle", [None, "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"]
)
def test_it_trusts_the_hosts_bundle_and_nothing_else(unpacked, site, tmp_path, bundle):
    need_root()
    site.configure()
    GitRepo(tmp_path / "infra.git").commit({"top.sls": "base: {'*': [a]}", "a.sls": "a: test.nop"})
    with HttpServer(tmp_path) as server:
        # Without the git program, the bundled libgit2 fetches.
        script = f"""
            cd {tmp_path}; mkdir up busy
            mount -t overlay etc /etc -o lowerdir=/etc,upperdir=up,workdir=busy || exit
            for folder in /etc/ssl /etc/pki; do mkdir -p $folder; mount -t tmpfs none $folder; done
            [ -z "$0" ] || install -D {server.certificate} "$0"
            for git in $(which -a git); do mount --bind /dev/null $git; done
            env -i "$1" -c {site.etc} apply {server.url("infra.git")} >&2
            echo $?
            env -i "$1" -c {site.etc} call --out=txt http.query "$2" status=True
        """
        url = server.url("infra.git") + "/info/refs?service=git-upload-pack"
        argv = ["unshare", "--mount", "sh", "-c", script, bundle or "", unpacked / "bin/localsalt"]
        done = subprocess.run([*argv, url], capture_output=True, text=True)
    status, answer = done.stdout.split("\n", 1)
    assert (status == "0", "'status': 200" in answer) == (bool(bundle), bool(bundle)), done
    assert ("is not trusted" in done.stderr) == (not bundle)


def test_pip_states_install_into_the_users_python(unpacked, site):
    made = wheel("till")
    (site.work / made.file_name).write_bytes(made.content)
    venv = site.work / "venv"
    site.configure()
    path = f"{os.path.dirname(sys._base_executable)}:/usr/bin:/bin"
    call = [unpacked / "bin/salt-call", "-c", site.etc, "--retcode-passthrough", "state.single"]
    for state in (
        ["virtualenv.managed", venv],
        ["pip.installed", site.work / made.file_name, f"bin_env={venv}", "no_index=True"],
    ):
        subprocess.run([*call, *state], env={"PATH": path}, check=True)
    code = "import sys, till; print(till.VERSION, sys.base_prefix)"
    said = subprocess.check_output([venv / "bin/python", "-c", code], text=True)
    assert said == f"1.0 {sys.base_prefix}\n"


def test_it_bakes_an_image_that_needs_no_python(plain_host, own_packages, tmp_path):
    host, repo = plain_host, new_repo(tmp_path)
    host.sh(f"""
        mkdir /run/b; mount -t tmpfs none /run/b; cd /run/b; mkdir upper work root
        tar -xf {own_packages[".gz"]}
        mount -t overlay root root -o lowerdir=/,upperdir=upper,workdir=work
        localsalt-*/bin/localsalt bake root file://{repo.path} --enroll --id web
        rm -r localsalt-* root/srv/seen; mount --rbind /dev root/dev; mount --rbind /tmp root/tmp
        echo 0123456789abcdef0123456789abcdef >root/etc/machine-id
    """)
    clone = f"{NO_PYTHON}; test ! -e /opt/localsalt/python; localsalt first-boot; localsalt apply"
    inside = ["unshare", "--pid", "--fork", "--mount-proc", "--root=/run/b/root"]
    host.run("env", "LOCALSALT_LIVE=1", *inside, "sh", "-ec", clone)
    assert host.read("/run/b/root/srv/seen").startswith(f"{__version__} 12 ")


def test_ssh_reaches_a_host_that_has_no_python(plain_host, unpacked, own_packages, site, tmp_path):
    host, repo = plain_host, new_repo(tmp_path)
    host.install("--no-install-recommends", "openssh-server")
    host.write("/root/.ssh/authorized_keys", new_ssh_key(site.top / "key", "-t", "ed25519"))
    host.sh("systemctl start ssh")
    site.configure()
    site.write("known", "127.0.0.1 " + host.read("/etc/ssh/ssh_host_ed25519_key.pub"))
    site.write("ssh_config", f"UserKnownHostsFile {site.top}/known\nIdentityAgent none\n")
    site.write("etc/roster", f"web: {{host: 127.0.0.1, user: root, priv: {site.top}/key}}")

    def ssh(*words):
        client = [unpacked / "bin/localsalt", "-c", site.etc, "-l", "info", "ssh", "--out=json"]
        client += ["--ssh-config", site.top / "ssh_config", "--repo", f"file://{repo.path}"]
        argv = ["nsenter", "--target", str(host.pid), "--net", *client, *words]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done
        return json.loads(done.stdout)["web"], done.stderr.count("sending the tarball")

    assert ssh("web", "state.apply")[1] == 1
    assert host.read("/srv/seen").startswith(f"{__version__} 12 ")
    assert ssh("web", "test.ping") == (True, 0)
    host.sh("rm -r /var/cache/localsalt-ssh")
    assert ssh("--tarball", own_packages[".gz"], "web", "test.ping") == (True, 1)
    wait_for(lambda: ".localsalt-" not in host.sh("ls -A /root"))


def test_it_carries_its_licences_and_no_readline(unpacked):
    licences = (unpacked / "share/doc/localsalt/copyright").read_text()
    for words in ("PYTHON SOFTWARE FOUNDATION", "\nopenssl 3", "GCC RUNTIME LIBRARY", "\npygit2 "):
        assert words in licences
    assert not list(unpacked.glob("python/**/*readline*.so*"))


def test_it_loads_only_glibc_of_the_host_and_reads_the_hosts_time_zones(unpacked):
    code = (
        "from localsalt.agent import selfcheck; selfcheck.main(); "
        "import bz2, ctypes, decimal, lzma, pyexpat, pysequoia, ssl, zoneinfo; "
        "print(zoneinfo.TZPATH[0]); print(open('/proc/self/maps').read())"
    )
    argv = [unpacked / "bin/localsalt-python", "-c", code]
    said = subprocess.check_output(argv, text=True, env={"LOCALSALT_PYTHON": "/no/such"})
    assert said.splitlines()[1] == "/usr/share/zoneinfo"
    of_host = [line for line in said.splitlines() if ".so" in line and str(unpacked) not in line]
    names = {os.path.basename(line).partition(".")[0].partition("-")[0] for line in of_host}
    assert "libc" in names
    assert names <= {"ld", "libc", "libm", "libdl", "librt", "libpthread", "libutil"}
