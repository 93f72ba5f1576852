"""Debian's packages, unpacked into the cache. Nothing is installed, so no service starts."""

import fcntl
import os
import subprocess
import tempfile
import uuid
from pathlib import Path


def unpacked(name, packages):
    """The folder that holds the files of `packages`, a string of names. It is made on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache.mkdir(exist_ok=True)
    folder = cache / f"localsalt-{name}-{uuid.uuid5(uuid.NAMESPACE_OID, packages).hex[:12]}"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download"]
                subprocess.run([*download, *packages.split()], cwd=scratch, check=True)
                for package in Path(scratch).glob("*.deb"):
                    subprocess.run(["dpkg-deb", "-x", package, f"{scratch}/tree"], check=True)
                os.rename(f"{scratch}/tree", folder)
    return folder
