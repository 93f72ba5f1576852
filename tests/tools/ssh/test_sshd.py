"""Through a real sshd, as a sudo user, on a host where only Debian's python3 is installed.

The client runs in the host's network namespace, and sees this machine's files.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from localsalt.tools import runtime
from tests.support.gitrepo import GitRepo
from tests.support.host import TESTHOST, wait_for
from tests.support.keys import age_encrypt, block, new_age_key, new_ssh_key
from tests.support.layouts import LAID_OUT
from tests.support.needs import need_program
from tests.support.site import Site
from tests.support.target import REPO, Result
from tests.support.wheels import tree_with_a_wheel

pytestmark = pytest.mark.slow
SECRET, OTHERS_SECRET, OTHERS_PLAIN = "s3cret-of-web1", "s3cret-of-db1", "plain-pillar-of-db1"
CACHE = "/var/cache/localsalt-ssh"
FILES = {
    "top.sls": "base: {'*': [app]}",
    "app.sls": """
        /etc/app.conf:
          file.managed:
            - contents: "{{ pillar.password }} {{ pillar.seen }} {{ salt['own.shout']('a') }}"
        echo {{ pillar.password }}: cmd.run
        mine: own.done
        """,
    "localsalt.yaml": "windows: {always: {from: 0:00, to: 24:00}}",
    "slow.sls": """
        salt://slow.sh: {cmd.script: [template: jinja]}
        test.false: {loop.until_no_eval: [expected: true, period: 0.1, timeout: 600]}
        touch /run/went-on: cmd.run
        """,
    "slow.sh": """\
        #!/bin/sh
        # {{ pillar.password }}
        touch /run/started; until [ -e /run/go ]; do sleep 0.1; done
        """,
    "_modules/own.py": "def shout(text):\n    print('noise')\n    return text.upper()\n",
    "_states/own.py": """
        def done(name):
            return {"name": name, "result": True, "changes": {}, "comment": "mine"}
        """,
    "_grains/own.py": "def rack():\n    return {'rack': 'r7'}\n",
    "pillar/top.sls": "base: {web1: [web], db1: [db]}",
}


class Laptop(Site):
    def __init__(self, top, host):
        super().__init__(top)
        self.host = host
        runtime.write_tree(self.top / "tree")  # so that an edit of the checkout makes no new build
        self.public_key = new_ssh_key(self.top / "key", "-t", "ed25519")
        recipient = new_age_key(self.top / "age.key")
        self.configure(
            localsalt={"age_identity": str(self.top / "age.key")},
            roster_defaults={"user": "deploy", "priv": str(self.top / "key"), "sudo": True},
        )
        for path, text in FILES.items():
            self.write(f"repo/{path}", text)
        seen = "seen: {{ grains.id }}/{{ grains.os }}/{{ grains.rack }}/{{ grains.tier }}\n"
        self.write("repo/pillar/web.sls", seen + block("password", age_encrypt(SECRET, recipient)))
        others = block("password", age_encrypt(OTHERS_SECRET, recipient))
        self.write("repo/pillar/db.sls", f"note: {OTHERS_PLAIN}\n{others}")
        self.write("ssh_config", f"UserKnownHostsFile {self.top}/known\nIdentityAgent none\n")
        self.write(
            "etc/roster",
            """
            web1: {host: 127.0.0.1, grains: {tier: front}}
            gone: {host: 127.0.0.1, port: 1}
            mute: {host: 127.0.0.1, port: 2299, timeout: 1}
            plain: {host: 127.0.0.1, sudo: false}
            other: {host: 127.0.0.1, sudo_user: guest}
            homeless: {host: 127.0.0.1, sudo_user: nobody}
            nosudo: {host: 127.0.0.1, user: guest}
            stranger: {host: 127.0.0.1, ssh_options: [HostKeyAlias=stranger]}
            changed: {host: 127.0.0.1, ssh_options: [HostKeyAlias=changed]}
            """,
        )

    def command(self, *args):
        root = subprocess.check_output([TESTHOST, "root", self.host.name], text=True).strip()
        pid = Path(root).with_name("pid").read_text().strip()
        client = [self.top / "tree/bin/localsalt", "-c", self.etc, "-l", "info", "ssh"]
        config = ["--ssh-config", self.top / "ssh_config"]
        return ["nsenter", "--target", pid, "--net", *client, *config, *args]

    def ssh(self, *args):
        done = subprocess.run(self.command(*args), capture_output=True, text=True, timeout=300)
        return Result(done.returncode, done.stdout, done.stderr)

    def call(self, *args):
        return self.ssh("--repo", self.top / "repo", *args)


@pytest.fixture(scope="module")
def laptop(shared_host, tmp_path_factory):
    need_program("ssh")
    host, laptop = shared_host, Laptop(tmp_path_factory.mktemp("laptop"), shared_host)
    # The host is to have nothing of ours: no command, and no sight of the checkout.
    host.sh("rm /usr/local/bin/localsalt /usr/local/bin/salt-call")
    for path in sorted({str(REPO), sys.prefix}, reverse=True):
        host.run("umount", "--lazy", path, check=False)
    assert host.read(f"{REPO}/pyproject.toml") is None
    host.sh("mkdir -p /etc/ssh; for t in rsa ecdsa; do touch /etc/ssh/ssh_host_${t}_key; done")
    host.write(
        "/etc/ssh/sshd_config.d/t.conf",
        "Banner /etc/issue\nHostKey /etc/ssh/ssh_host_ed25519_key\n",
    )
    host.install("--no-install-recommends", "openssh-server", "sudo")
    host.sh(f"""
        for user in deploy guest; do
            useradd -m -s /bin/bash $user; mkdir /home/$user/.ssh
            echo '{laptop.public_key}' >/home/$user/.ssh/authorized_keys
            printf 'printf "{{noise"; printf noise >&2\\n' >/home/$user/.bashrc
        done
        echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
        systemctl start ssh
        """)
    listen = "import socket,time; s=socket.create_server(('127.0.0.1',2299)); time.sleep(3600)"
    host.run("systemd-run", "python3", "-c", listen)
    key = host.read("/etc/ssh/ssh_host_ed25519_key.pub")
    laptop.write("known", f"127.0.0.1 {key}changed {laptop.public_key}\n")
    return laptop


def holders(host, *texts):
    """The files that hold any of `texts`, among all that were written since the host booted."""
    find = "find / /run /dev/shm -xdev -type f -cnewer /etc/hostname -print0"
    patterns = " ".join(f"-e {text}" for text in texts)
    return host.sh(f"{find} | xargs -0 grep -lsF {patterns}", check=False).split()


def test_a_state_with_a_secret_is_applied_and_an_unreachable_host_stops_no_other(laptop):
    laptop.host.sh(f"rm -rf {CACHE}; mkdir -p {CACHE}/runtime-1 {CACHE}/runtime-2 {CACHE}/run-old")
    first = laptop.call("-L", "gone,mute,web1", "state.apply")
    assert first.status == 1, first.output
    assert laptop.host.read("/etc/app.conf") == f"{SECRET} web1/Debian/r7/front A\n", first.output
    assert "Summary for web1\n------------\nSucceeded: 3 (changed=2)" in first.stdout
    assert "Connection refused" in first.stdout
    assert "2 of 3 hosts failed: gone, mute" in first.stderr
    assert "web1: sending the tarball" in first.stderr
    assert "echo **********" in first.stdout
    assert SECRET not in first.output
    assert "noise" not in first.output
    assert holders(laptop.host, SECRET) == ["/etc/app.conf"]
    assert holders(laptop.host, OTHERS_SECRET, OTHERS_PLAIN) == []
    assert laptop.host.run("test", "-e", "/var/cache/localsalt/renderings", check=False).status
    kept = laptop.host.sh(f"ls {CACHE}").split()
    assert sorted(name.partition("-")[0] for name in kept) == ["lock", "runtime", "runtime"]

    second = laptop.call("web1", "state.apply", "test=True", "pillar={seen: x}", "--out=json")
    assert second.status == 0, second.output
    assert "tarball" not in second.stderr
    assert SECRET not in second.output
    results = {it["__id__"]: it["result"] for it in json.loads(second.stdout)["web1"].values()}
    assert results == {"/etc/app.conf": None, "echo **********": None, "mine": True}


def test_a_host_knows_the_repositorys_windows(laptop):
    result = laptop.call("web1", "window.is_open", "always", "--out=json")
    assert json.loads(result.stdout) == {"web1": True}, result.output


def test_a_host_without_pip_installs_the_trees_packages(laptop):
    assert laptop.host.run("/usr/bin/python3", "-m", "pip", check=False).status
    for path, content in tree_with_a_wheel().items():
        laptop.write(f"with-packages/{path}", content)
    result = laptop.ssh(
        "--repo", laptop.top / "with-packages", "web1", "shop.version", "--out=json"
    )
    assert json.loads(result.stdout) == {"web1": "1.0"}, result.output


def test_a_layout_is_followed_and_its_pillar_is_not_sent(laptop):
    for path, content in LAID_OUT.items():
        laptop.write(f"laid-out/{path}", content)
    result = laptop.ssh("--repo", laptop.top / "laid-out", "web1", "state.apply")
    assert (result.status, laptop.host.read("/srv/word")) == (0, "laid out\n"), result.output
    result = laptop.ssh("--repo", laptop.top / "laid-out", "web1", "cp.list_master", "--out=json")
    sent = json.loads(result.stdout)["web1"]
    assert "word.sls" in sent and not [path for path in sent if path.startswith("data/")]


def test_each_host_that_cannot_be_used_says_why(laptop):
    laptop.host.sh("install -d -o guest -m 755 /home/deploy/.cache")
    result = laptop.call("-E", "stranger|changed|nosudo|plain", "test.ping", "--out=json")
    errors = {name: it["error"] for name, it in json.loads(result.stdout).items()}
    assert result.status == 1
    assert "host key is not known" in errors["stranger"]
    assert "host key has changed" in errors["changed"]
    assert "sudo wants a password" in errors["nosudo"]
    assert "other users can change /home/deploy/.cache" in errors["plain"]


def test_a_new_host_is_reached_unattended_but_not_one_whose_key_has_changed(laptop):
    roster = laptop.write(
        "new-roster",
        """
        new: {host: 127.0.0.1, thin_dir: /tmp/t, ssh_options: [HostKeyAlias=new]}
        changed: {host: 127.0.0.1, ssh_options: [HostKeyAlias=changed]}
        """,
    )
    login = ("--roster-file", roster, "--user", "deploy", "--priv", laptop.top / "key", "--sudo")
    result = laptop.ssh(*login, "--accept-host-key", "--out=json", "*", "-r", "id -un")
    answers = json.loads(result.stdout)
    assert "root" in answers["new"]["stdout"]
    assert "host key has changed" in answers["changed"]["error"]
    assert laptop.ssh(*login, "new", "-r", "true").status == 0  # its key is known now


@pytest.mark.release
def test_a_user_without_sudo_has_a_cache_in_the_home_folder(laptop):
    laptop.host.sh("rm -rf /home/deploy/.cache")
    result = laptop.call("plain", "state.single", "cmd.run", "id -un", "--out=json")
    [state] = json.loads(result.stdout)["plain"].values()
    assert state["changes"]["stdout"] == "deploy"
    assert "runtime-" in laptop.host.sh("ls /home/deploy/.cache/localsalt-ssh")


@pytest.mark.release
def test_a_sudo_user_runs_a_named_build_and_needs_a_home(laptop, tmp_path):
    runtime.pack(laptop.top / "tree", tmp_path / "build.tar.gz", top="localsalt-1")
    call = ["state.single", "cmd.run", "id -un", "--tarball", tmp_path / "build.tar.gz"]
    said = json.loads(laptop.call("-L", "other,homeless", *call, "--out=json").stdout)
    assert [it["changes"]["stdout"] for it in said["other"].values()] == ["guest"], said
    assert "nobody cannot make /nonexistent for localsalt's files" in said["homeless"]["error"]


def test_a_raw_command_gives_its_own_output_alone(laptop):
    result = laptop.ssh("web1", "-r", 'id -un; echo "it\'s" >&2; exit 3', "--out=json")
    assert json.loads(result.stdout)["web1"] == {
        "retcode": 3,
        "stdout": "root\n",
        "stderr": "it's\n",
    }
    assert result.status == 2


def test_a_build_for_another_machine_is_refused(laptop, tmp_path):
    (tmp_path / "tree/lib/localsalt/tools/ssh").mkdir(parents=True)
    (tmp_path / "tree/lib/localsalt/tools/ssh/remote.py").touch()
    (tmp_path / "tree/lib/localsalt/__init__.py").write_text('__version__ = "1"')
    runtime.complete(tmp_path / "tree", "3.99", "riscv64")
    runtime.pack(tmp_path / "tree", tmp_path / "other.tar.gz", top="localsalt-1")
    result = laptop.call("web1", "test.ping", "--tarball", tmp_path / "other.tar.gz")
    assert "needs Python 3.99 on riscv64, but the host has Python 3.11" in result.stdout
    assert result.status == 1


def test_a_dropped_connection_ends_the_run_and_leaves_no_secret(laptop):
    host = laptop.host
    command = laptop.command("--repo", laptop.top / "repo", "web1", "state.apply", "slow")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as client:
        try:
            wait_for(lambda: host.read("/run/started") is not None, 120)
            seen = host.sh("cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ", check=False)
        finally:
            os.kill(client.pid, signal.SIGKILL)
    assert "localsalt.tools.ssh.remote" in seen
    assert SECRET not in seen
    host.sh("touch /run/go")
    wait_for(lambda: "run-" not in host.sh(f"ls {CACHE}"))
    assert host.read("/run/went-on") is None
    assert set(holders(host, SECRET)) <= {"/etc/app.conf"}


def test_an_enrolled_host_converges_by_itself(laptop, tmp_path):
    host, repo = laptop.host, GitRepo(tmp_path / "infra.git")
    state = "/etc/enrolled: {file.managed: [contents: '{{ grains.id }}']}"
    repo.commit({"top.sls": "base: {'*': [it]}", "it.sls": state})
    archive = subprocess.check_output(["tar", "-cC", tmp_path, "infra.git"])
    host.run("tar", "-xC", "/srv", stdin=archive)
    host.write("/etc/salt/minion", "localsalt: {splay: 0}")

    failed = laptop.ssh("web1", "--enroll", "file:///srv/none.git")
    assert failed.status == 1, failed.output
    assert host.run("test", "-e", "/opt/localsalt", check=False).status

    public = new_age_key(tmp_path / "given.key")
    flags = ("--identity", tmp_path / "given.key", "--grain", "region=north")
    result = laptop.ssh("web1", "--enroll", "file:///srv/infra.git", *flags)
    assert result.status == 0, result.output
    assert host.read("/etc/salt/grains") == "region: north\n"
    assert f"localsalt secret rekey --add {public}" in result.stdout
    assert wait_for(lambda: host.read("/etc/enrolled"), 120) == "web1\n"
    assert "ExecStart=/opt/localsalt/current/" in host.sh("systemctl cat localsalt")
    assert host.sh("localsalt --version").startswith("localsalt ")


@pytest.mark.release
def test_enrolling_again_takes_signers_and_another_build_and_keeps_the_key(laptop, tmp_path):
    host, repo = laptop.host, GitRepo(tmp_path / "signed.git")
    host.sh("systemctl stop localsalt || true; rm -rf /etc/salt /var/lib/localsalt")
    host.write("/etc/salt/minion", "localsalt: {splay: 0}")
    public = new_ssh_key(tmp_path / "signer", "-t", "ed25519")
    (tmp_path / "signers").write_text(f"me {public}\n")
    repo.git("config", "gpg.format", "ssh")
    tree = {"top.sls": "base: {'*': [it]}", "it.sls": "/etc/signed: {file.managed: [contents: x]}"}
    repo.commit(tree, options=[f"-S{tmp_path / 'signer'}"])
    archive = subprocess.check_output(["tar", "-cC", tmp_path, "signed.git"])
    host.run("tar", "-xC", "/srv", stdin=archive)
    enroll = ["web1", "--enroll", "file:///srv/signed.git"]
    enroll += ["--allowed-signers", tmp_path / "signers"]
    first = laptop.ssh(*enroll)
    assert first.status == 0, first.output
    wait_for(lambda: host.read("/etc/signed"), 120)
    key, before = host.read("/etc/salt/age.key"), host.sh("readlink /opt/localsalt/current")

    shutil.copytree(laptop.top / "tree", tmp_path / "tree")
    (tmp_path / "tree/lib/localsalt/newer.py").touch()
    built = runtime.read(tmp_path / "tree")
    runtime.complete(tmp_path / "tree", built.python, built.machine)
    runtime.pack(tmp_path / "tree", tmp_path / "newer.tar.gz", top="localsalt-2")
    again = laptop.ssh(*enroll, "--tarball", tmp_path / "newer.tar.gz")
    assert again.status == 0, again.output
    after = host.sh("readlink /opt/localsalt/current").strip()
    assert after != before.strip()
    assert host.read("/etc/salt/age.key") == key
    assert public in host.read("/etc/salt/allowed_signers")
    agent = "cat /proc/$(systemctl show -p MainPID --value localsalt)/cmdline"
    wait_for(lambda: after in host.sh(agent, check=False), 180)
