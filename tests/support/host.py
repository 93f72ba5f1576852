"""A disposable Debian host with real systemd and apt, and no network but its own loopback."""

import compileall
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from tests.support.needs import need_program, need_root
from tests.support.target import BIN, REPO, Result, Target

TESTHOST = REPO / "tests/testhost/testhost"


def build_image():
    need_root()
    need_program("mmdebstrap")
    lines = (TESTHOST.parent / "packages.txt").read_text().splitlines()
    packages = [line for line in lines if line and not line.startswith("#")]
    env = os.environ | {"TESTHOST_PREINSTALL": "git gnupg"}
    subprocess.run([TESTHOST, "build", *packages], env=env, check=True)
    compileall.compile_dir(REPO / "localsalt", quiet=2)  # a host sees the checkout read-only


class Host(Target):
    """The product is on its PATH, and reads /etc/salt, /srv/salt and /srv/pillar as usual."""

    def __init__(self, read_only=(), writable=()):
        self.name = f"t{os.urandom(4).hex()}"
        self._read_only = {str(REPO), sys.prefix, sys.base_prefix, *map(str, read_only)} - {"/usr"}
        self._writable = writable

    def __enter__(self):
        binds = [
            word for path in sorted(self._read_only) for word in ("--bind-ro", f"{path}:{path}")
        ]
        binds += [word for path in self._writable for word in ("--bind", f"{path}:{path}")]
        subprocess.run([TESTHOST, "up", self.name, *binds], check=True)
        self.run("ln", "-s", BIN / "salt-call", BIN / "localsalt", "/usr/local/bin")
        return self

    def __exit__(self, *exception):
        subprocess.run([TESTHOST, "down", self.name], check=True)

    @property
    def pid(self):
        """That of its systemd, as this machine sees it."""
        root = subprocess.check_output([TESTHOST, "root", self.name], text=True)
        return int(Path(root.strip()).with_name("pid").read_text())

    def run(self, *argv, stdin=b"", check=True):
        command = [TESTHOST, "exec", self.name, "--", *map(str, argv)]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=600)
        out, err = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
        result = Result(done.returncode, out, err)
        assert not check or result.status == 0, f"{argv}: {result.output}"
        return result

    def sh(self, script, check=True):
        """The output of a shell script, which stops at its first failure."""
        return self.run("sh", "-ec", textwrap.dedent(script), check=check).stdout

    def install(self, *packages):
        self.run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qq", *packages)

    def write(self, path, content):
        data = textwrap.dedent(content).encode() if isinstance(content, str) else content
        self.run("sh", "-ec", 'mkdir -p "${0%/*}/"; cat >"$0"', path, stdin=data)

    def read(self, path):
        """None if there is no such file."""
        result = self.run("cat", path, check=False)
        return None if result.status else result.stdout

    def serve_git(self, repo):
        """Serve a repository that is bound into the host, at git://127.0.0.1/NAME."""
        base = f"--base-path={repo.path.parent}"
        self.run("systemd-run", "git", "daemon", "--listen=127.0.0.1", "--export-all", base)
        url = f"git://127.0.0.1/{repo.path.name}"
        wait_for(lambda: self.run("git", "ls-remote", url, check=False).status == 0)

    def start_agent(self):
        self.run("cp", REPO / "packaging/localsalt.service", "/etc/systemd/system")
        self.run("systemctl", "enable", "--now", "localsalt")

    def write_state_file(self, path, text):
        self.write(f"/srv/salt/{path}", text)

    def salt_call(self, *args):
        return self.run("salt-call", "--local", *args, check=False)


def outcomes_in_a_container(host, sls):
    """Each state's result, or "deferred", when the host is told that it is being built."""
    host.write_state_file("main.sls", sls)
    call = ["salt-call", "--local", "--out=json", "state.apply", "main"]
    states = host.run("env", "LOCALSALT_LIVE=0", *call, check=False).states
    return {id_: "deferred" if it.get("deferred") else it["result"] for id_, it in states.items()}


def wait_for(condition, seconds=60):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.1)
    return value
