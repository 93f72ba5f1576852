"""Debian's cloud-init and Vagrant, for hosts that have no network."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.programs import CACHE
from tests.support.qemu import root_with
from tests.support.target import BIN

# Only the modules that matter here: making locales and SSH keys takes minutes under emulation.
NO_CLOUD = {
    "datasource_list": ["NoCloud"],
    "network": {"config": "disabled"},
    "cloud_init_modules": ["write-files"],
    "cloud_config_modules": ["runcmd"],
    "cloud_final_modules": ["salt-minion", "scripts-user"],
    "system_info": {"distro": "debian"},
}
SEED = "var/lib/cloud/seed/nocloud"
META_DATA = "instance-id: one\nlocal-hostname: web1.example.test\n"
_LIBRARIES = "usr/lib/python3/dist-packages"


def user_data(*arguments):
    return subprocess.check_output([BIN / "localsalt", "user-data", *arguments], text=True)


def cloud_root():
    """A Debian 12 root with cloud-init 22."""
    return root_with(["cloud-init", "dbus", "iproute2"])


def newer_cloud_init():
    """Debian 13's, unpacked. It runs with the libraries of `cloud_root`."""
    kept = CACHE / "localsalt-cloud-init-trixie"
    if kept.exists():
        return kept
    mirror = (cloud_root() / "etc/apt/sources.list").read_text().split()[1]
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        Path(work, "lists/partial").mkdir(parents=True)
        keys = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
        Path(work, "sources.list").write_text(f"deb [{keys}] {mirror} trixie main\n")
        apt = ["apt-get", "-qq", f"-oDir::Etc::sourcelist={work}/sources.list"]
        apt += [
            "-oDir::Etc::sourceparts=-",
            f"-oDir::State::lists={work}/lists",
            f"-oDir::Cache={work}",
        ]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "download", "cloud-init"], cwd=work, check=True)
        subprocess.run(["dpkg-deb", "-x", *Path(work).glob("*.deb"), f"{work}/root"], check=True)
        Path(work, "root").rename(kept)
    return kept


def run_cloud_init(host, root, text):
    """Check `text` against the schema, and run a first boot's stages. Returns the last result."""
    host.sh("rm -rf /var/lib/cloud /run/cloud-init")
    host.write("/etc/cloud/cloud.cfg", json.dumps(NO_CLOUD))
    host.write(f"/{SEED}/meta-data", META_DATA)
    host.write(f"/{SEED}/user-data", text.encode())
    path = f"PYTHONPATH={root / _LIBRARIES}:{cloud_root() / _LIBRARIES}"
    program = ["env", path, "python3", root / "usr/bin/cloud-init"]
    host.run(*program, "schema", "--config-file", f"/{SEED}/user-data")
    for stage in ("init --local", "init", "modules --mode=config"):
        host.run(*program, *stage.split())
    return host.run(*program, "modules", "--mode=final", check=False)


def download_for(host, package, folder):
    """Put a package in `folder`, with what it needs that `host` lacks."""
    (folder / "partial").mkdir(parents=True)
    (folder / "status").write_text(host.read("/var/lib/dpkg/status"))
    places = [f"-oDir::State::status={folder}/status", f"-oDir::Cache={folder}"]
    argv = ["apt-get", "-qq", *places, f"-oDir::Cache::archives={folder}", "install"]
    subprocess.run([*argv, "--download-only", "--no-install-recommends", package], check=True)
