"""The CPython that a build brings along: conda-forge's, cut down to what a host needs."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import elf
from progress import step

from localsalt.core.errors import HostError

VERSION = "3.13"
PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
PROGRAM = f"bin/python{VERSION}"
LICENCES = "LICENCES.txt"
_LIBRARY = f"lib/python{VERSION}"
_FILES = Path(__file__).with_name("files")
_PINS = _FILES / "cpython.txt"
_SSL_ADDITION = _FILES / "ssl_addition.txt"
_GCC_LICENCE = _FILES / "gcc-licence.txt"
# Where OpenSSL looks for its config and modules. Nothing is there, and only root could change that.
_COMPILED_IN_PREFIX = "/usr/lib/localsalt/python"
_LEFT_OUT = """__pycache__ *.orig site-packages config-3* test _test* _ctypes_test* xx* _xx*
    idlelib turtle* tkinter _tkinter* pydoc_data ensurepip readline* curses _curses* _uuid*"""
_FOR_WHEELS = ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")  # they expect these of any host
_HOST_ZONES = "/usr/share/zoneinfo:/usr/lib/zoneinfo:/usr/share/lib/zoneinfo:/etc/zoneinfo"
_CHANGES = """\
CPython and its libraries are conda-forge's builds, stripped of debugging data. In CPython, ssl.py
has an addition that finds the host's CA certificates, TZPATH names the host's time zones, and the
tests, IDLE, Tk, curses, readline and ensurepip are left out."""


def prepared(machine: str) -> Path:
    """The folder of that machine's Python. It is made once, and kept in the user's cache."""
    recipe = (Path(__file__), _PINS, _SSL_ADDITION, _GCC_LICENCE)
    key = hashlib.sha256(b"".join(path.read_bytes() for path in recipe)).hexdigest()[:12]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / f"localsalt-cpython-{machine}-{key}"
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix="localsalt-cpython-") as work:
            _prepare(machine, Path(work, "whole"), Path(work, "cut"))
            if not folder.is_dir():  # another build may have made it meanwhile
                Path(work, "cut").rename(folder)
    return folder


def native_program() -> Path:
    """The same version for this machine. Its bytecode serves every architecture."""
    machine = os.uname().machine
    if machine not in PLATFORMS:
        raise HostError(f"a build with its own Python cannot be made on {machine}; use --python")
    return prepared(machine) / PROGRAM


def _prepare(machine: str, whole: Path, cut: Path) -> None:
    strip = _strip_for(machine)
    step(f"Downloading CPython {VERSION} for {machine}")
    packages = _download(machine, whole)
    step("Stripping and compiling it")
    _copy_what_is_needed(whole, cut)
    subprocess.run([strip, "--strip-unneeded", *elf.files_in(cut)], check=True)
    _fit_to_any_host(cut / _LIBRARY)
    compiler = cut / PROGRAM if machine == os.uname().machine else native_program()
    options = ["-f", "-q", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(cut)]
    subprocess.run([compiler, "-I", "-m", "compileall", *options, cut / _LIBRARY], check=True)
    (cut / LICENCES).write_text(_licences(packages, whole))


def _strip_for(machine: str) -> str:
    if machine == os.uname().machine:
        return "strip"
    name = f"{machine}-linux-gnu"
    if not shutil.which(f"{name}-strip"):
        raise HostError(f"{name}-strip is not installed; install binutils-{name.replace('_', '-')}")
    return f"{name}-strip"


def _download(machine: str, prefix: Path) -> list[dict[str, Any]]:
    """Installs the pinned packages, and gives conda's record of each."""
    if not shutil.which("micromamba"):
        raise HostError("micromamba is not installed; install it, or use the hosts' with --python")
    rows = (line.split() for line in _PINS.read_text().splitlines())
    pins = {row[1]: row[2] for row in rows if row[:1] == [machine]}
    # Apart, since conda would insist on the very SQLite that Python was built with, and for arm64
    # that one needs ICU.
    libraries = prefix.with_name("libraries")
    _install([pin for pin in pins if pin.startswith("python=")], machine, prefix)
    _install([pin for pin in pins if not pin.startswith("python=")], machine, libraries)
    shutil.copytree(libraries, prefix, symlinks=True, dirs_exist_ok=True)
    packages = []
    for pin, sha256 in pins.items():
        package = json.loads((prefix / f"conda-meta/{pin.replace('=', '-')}.json").read_text())
        if package["sha256"] != sha256:
            raise HostError(f"{pin} has the hash {package['sha256']}, which {_PINS} does not list")
        packages.append(package)
    return packages


def _install(pins: list[str], machine: str, prefix: Path) -> None:
    argv = [
        *("micromamba", "create", "--yes", "--no-deps", "--no-pyc"),
        *("--prefix", str(prefix), "--relocate-prefix", _COMPILED_IN_PREFIX),
        *("--platform", PLATFORMS[machine], "--override-channels", "--channel", "conda-forge"),
    ]
    subprocess.run([*argv, *pins], check=True, stdout=subprocess.DEVNULL)


def _copy_what_is_needed(whole: Path, cut: Path) -> None:
    """With no links, which `localsalt ssh` refuses in a tarball."""
    ignored = shutil.ignore_patterns(*_LEFT_OUT.split())
    shutil.copytree(whole / _LIBRARY, cut / _LIBRARY, ignore=ignored)
    (cut / "bin").mkdir()
    shutil.copy(whole / PROGRAM, cut / PROGRAM)
    wanted = [name for path in elf.files_in(cut) for name in elf.read(path).beyond_glibc]
    wanted += _FOR_WHEELS
    while wanted:
        library = cut / "lib" / wanted.pop()
        if not library.exists():
            shutil.copy(whole / "lib" / library.name, library)
            wanted += elf.read(library).beyond_glibc


def _fit_to_any_host(library: Path) -> None:
    with open(library / "ssl.py", "a") as stream:
        stream.write(_SSL_ADDITION.read_text())
    for path in library.glob("_sysconfigdata_*.py"):
        path.write_text(re.sub(r"'TZPATH': '.*'", f"'TZPATH': '{_HOST_ZONES}'", path.read_text()))


def _licences(packages: list[dict[str, Any]], whole: Path) -> str:
    parts = [_CHANGES]
    for package in packages:
        title = "{name} {version} ({license})".format(**package)
        paths = sorted(Path(package["extracted_package_dir"], "info/licenses").rglob("*"))
        paths += [whole / name for name in package["files"] if name.startswith("share/licenses/")]
        texts = [path.read_text(errors="replace") for path in paths if path.is_file()]
        if not texts and package["license"] != "blessing":  # SQLite is in the public domain
            raise HostError(f"{title} has no text of its licence, so it cannot be bundled")
        parts += [f"{'=' * 79}\n{title}\n{'=' * 79}", *texts]
    return "\n\n".join(part.strip("\n") for part in [*parts, _GCC_LICENCE.read_text()]) + "\n"
