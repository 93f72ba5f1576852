"""Salt's own extensions, installed without Salt, and a test host that has them on its path."""

import fcntl
import hashlib
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.host import Host, wait_for

# Each list is whole: what it leaves out, localsalt itself depends on.
REDIS = "saltext-redis==1.0.2 redis==8.2.1"
FOUR = f"""
    {REDIS}
    saltext-consul==1.1.0 python-consul==1.1.0 six==1.17.0
    saltext-ufw==0.8.3
    saltext-boto3==1.2.0 boto3==1.45.11 botocore==1.45.11 s3transfer==0.19.5
    moto==5.2.7 responses==0.26.3 xmltodict==1.1.1
    flask==3.1.3 flask-cors==6.1.0 werkzeug==3.1.9 blinker==1.9.0 itsdangerous==2.2.0 click==8.5.1
"""


def installed(pins):
    """A folder that holds these packages and no others."""
    return _filled_once(pins, "install", "--upgrade", "--target")


def wheels_of(pins):
    """A folder that holds the wheels of these packages."""
    return _filled_once(pins, "download", "--only-binary=:all:", "--dest")


def _filled_once(pins, *command):
    """The folder in the cache that a command of pip's fills, for all who use it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache.mkdir(parents=True, exist_ok=True)
    key = hashlib.sha256(f"{sys.version_info[:2]}{command}{pins.split()}".encode()).hexdigest()
    folder = cache / f"localsalt-extensions-{key[:12]}"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".filled").exists():
            pip = [sys.executable, "-m", "pip", *command, folder, "--quiet", "--no-deps"]
            subprocess.run([*pip, *pins.split()], check=True)
            (folder / ".filled").touch()
    return folder


class ExtendedHost(Host):
    """A test host where `pins` lie beside localsalt. `programs` are bound into it."""

    def __init__(self, pins, programs=(), read_only=()):
        self.packages = installed(pins)
        self._programs = [Path(program).resolve() for program in programs]
        self.env = {"PYTHONPATH": str(self.packages)}
        folders = [program.parent for program in self._programs]
        super().__init__(read_only=[self.packages, *folders, *read_only])

    def __enter__(self):
        super().__enter__()
        for program in self._programs:
            self.run("ln", "-s", program, "/usr/local/bin")
        return self

    def with_env(self, *argv):
        return ["env", *(f"{name}={value}" for name, value in self.env.items()), *argv]

    def salt_call(self, *args):
        return self.run(*self.with_env("salt-call", "--local", *args), check=False)

    @contextmanager
    def configured(self, options):
        """Add these minion options until the block ends."""
        self.write("/etc/salt/minion.d/test.conf", json.dumps(options))
        try:
            yield
        finally:
            self.run("rm", "/etc/salt/minion.d/test.conf")

    def serve(self, *argv, ready):
        """Start a server, and wait until the shell command `ready` succeeds."""
        self.run("systemd-run", *self.with_env(*argv))
        wait_for(lambda: self.run("sh", "-c", ready, check=False).status == 0, seconds=180)
