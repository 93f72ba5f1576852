"""A real salt-master on loopback, from a virtual environment of its own."""

import contextlib
import fcntl
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tests.support.host import wait_for
from tests.support.target import Result

VERSION = os.environ.get("SALT_MASTER_VERSION", "3008.4")
_STARTS_WITHIN = 180


def salt_venv(version=VERSION):
    """Installed once for all workers and runs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache.mkdir(parents=True, exist_ok=True)
    venv = cache / f"localsalt-salt-{version}"
    with open(f"{venv}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (venv / ".installed").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            # Salt's gitfs does not work with the pygit2 that we use.
            packages = [f"salt=={version}", "pygit2==1.18.2"]
            subprocess.run([venv / "bin/pip", "install", "--quiet", *packages], check=True)
            (venv / ".installed").touch()
    return venv


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Master:
    """It takes many seconds to start, so share one. `prefix` goes before each of its commands."""

    def __init__(self, version=VERSION, prefix=(), **options):
        self.bin = salt_venv(version) / "bin"
        self.prefix = list(prefix)
        self.top = Path(tempfile.mkdtemp(prefix="m"))  # short: Unix sockets live below it
        self.etc = self.top / "etc"
        self.processes = []
        self.options = {
            "id": "master",
            "root_dir": str(self.top),
            "user": pwd.getpwuid(os.geteuid()).pw_name,
            "interface": "127.0.0.1",
            "ret_port": free_port(),
            "publish_port": free_port(),
            "worker_threads": 1,
            "loop_interval": 1,
            "enable_fqdns_grains": False,
            "file_roots": {"base": [str(self.top / "states")]},
            "pillar_roots": {"base": [str(self.top / "pillar")]},
        } | options
        self.write("etc/master", json.dumps(self.options))

    @property
    def address(self):
        return f"{self.options['interface']}:{self.options['ret_port']}"

    @property
    def pki(self):
        return self.top / "etc/salt/pki/master"

    def write(self, path, text):
        file = self.top / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def start(self, program="salt-master"):
        """Returns at once; see `wait_until_ready`."""
        with open(self.top / f"{program}.log", "a") as log:
            argv = [*self.prefix, self.bin / program, "-c", self.etc]
            process = subprocess.Popen(argv, stdout=log, stderr=log, start_new_session=True)
        self.processes.append(process)
        return self

    def wait_until_ready(self):
        """A worker answers, if only to say that the request is no good."""
        import zmq

        def answers():
            assert self.processes[0].poll() is None, (self.top / "salt-master.log").read_text()
            with zmq.Context() as context, context.socket(zmq.REQ) as asking:
                asking.linger = 0
                asking.connect(f"tcp://{self.address}")
                asking.send(b"\x80")
                return asking.poll(2000)

        wait_for(answers, _STARTS_WITHIN)
        return self

    def run(self, program, *args):
        argv = [*self.prefix, self.bin / program, "-c", self.etc, *map(str, args)]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=_STARTS_WITHIN)
        return Result(done.returncode, done.stdout, done.stderr)

    def stop(self):
        while self.processes:
            process = self.processes.pop()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def __enter__(self):
        self.start()
        try:
            return self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.top, ignore_errors=True)
