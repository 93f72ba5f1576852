"""`python -m tests.programs`: gets the programs that the tests run.

It puts what it can in the user's cache, and prints the command that installs the rest. With
`--install`, it first installs all of Debian's packages on this machine, as CI does. It needs only
the standard library.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
# Only links to single programs go on PATH: Gitea's package brings a git and an openssl of its own.
ON_PATH = CACHE / "localsalt-ci/path"

# Debian's packages that work only when they are installed.
INSTALLED = [
    *("ca-certificates", "conntrack", "git", "gnupg", "iproute2", "libfaketime", "make"),
    *("mmdebstrap", "mount", "nftables", "openssh-client", "openssh-server", "openssl", "procps"),
    *("binutils", "rpm", "strace", "util-linux", "vim"),
    # For Docker and Podman, which the tests unpack and do not install.
    *("libdevmapper1.02.1", "libglib2.0-0", "libseccomp2"),
    # For `partition.*`, on image files.
    *("fdisk", "parted"),
    # For baking disks.
    *("e2fsprogs", "qemu-utils"),
]
# Those whose programs run from any folder.
UNPACKED = {
    "age": ["age", "age-keygen"],
    "patch": ["patch"],
    "tinyproxy-bin": ["tinyproxy"],
    "unzip": ["unzip"],
    "xz-utils": ["xz"],
    "zip": ["zip"],
    "zstd": ["zstd"],
}
# What Debian 12 lacks: each program, and its package on conda-forge.
FROM_CONDA = {
    "sops": "go-sops",
    "gitea": "gitea=1.25",
    "consul": "consul=1.7.3",
    "docker-compose": "docker-compose=2.40",
}


def from_conda(folder, package, program):
    """The path of a program of conda-forge's, which is installed in `folder` on first use."""
    path = folder / "bin" / program
    if not path.exists():
        create = ["micromamba", "create", "--quiet", "--yes", "-c", "conda-forge"]
        subprocess.run([*create, "--prefix", folder, package], check=True)
    return path


def _link(program):
    ON_PATH.mkdir(parents=True, exist_ok=True)
    link = ON_PATH / program.name
    if not link.exists():
        link.unlink(missing_ok=True)
        link.symlink_to(program)


def _has(program):
    return shutil.which(program, path=f"{ON_PATH}:{os.environ['PATH']}:/usr/sbin:/sbin")


def _is_installed(package):
    if not shutil.which("dpkg-query"):
        return False
    # Debian 13 has added t64 to the names of some libraries.
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status}\n", package, f"{package}t64"]
    return "installed" in subprocess.run(query, capture_output=True, text=True).stdout.split()


def _unpack(package, programs):
    folder = CACHE / f"localsalt-ci-{package}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        download = ["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package]
        subprocess.run(download, cwd=scratch, check=True)
        subprocess.run(["dpkg-deb", "-x", *Path(scratch).glob("*.deb"), folder], check=True)
    for program in programs:
        _link(folder / "usr/bin" / program)


def _get_from_debian():
    """Returns the packages that are still missing."""
    missing = [package for package in INSTALLED if not _is_installed(package)]
    for package, programs in UNPACKED.items():
        if not all(map(_has, programs)):
            try:
                _unpack(package, programs)
            except (OSError, subprocess.CalledProcessError):
                missing.append(package)
    return sorted(missing)


def _get_from_conda():
    """Returns the programs that are still missing."""
    missing = []
    for program, package in FROM_CONDA.items():
        if (ON_PATH / program).exists():
            continue
        try:
            _link(from_conda(CACHE / f"localsalt-ci-{program}", package, program))
        except (OSError, subprocess.CalledProcessError):
            if not _has(program):
                missing.append(program)
    return missing


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--install", action="store_true", help="install Debian's packages too")
    options = parser.parse_args()
    install = ["apt-get", "install", "--no-install-recommends"]
    if options.install:
        subprocess.run(["apt-get", "-qq", "update"], check=True)
        argv = [*install, "-qq", *INSTALLED, *UNPACKED]
        subprocess.run(argv, check=True, stdout=subprocess.DEVNULL)
    packages, programs = _get_from_debian(), _get_from_conda()
    if packages:
        print("Some tests are skipped until you run this, as root:")
        print(f"    apt-get update && {' '.join([*install, *packages])}")
    if programs:
        print(f"Tests that need {', '.join(programs)} are skipped. They come from conda-forge:")
        print("    put micromamba on PATH, let it reach that channel, and run this again")
    return 1 if options.install and (packages or programs) else 0


if __name__ == "__main__":
    sys.exit(main())
