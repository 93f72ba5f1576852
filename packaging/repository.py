"""Keeps a signed apt and dnf repository in a folder, which any web server can serve.

localsalt.asc    the public key
deb/             a flat apt repository
rpm/             a dnf repository

Each holds every architecture, and the versions that were put there before.
"""

from __future__ import annotations

import filecmp
import gzip
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from progress import step

from localsalt.core.errors import HostError

TOOLS = {"deb": ["gpg", "apt-ftparchive"], "rpm": ["gpg", "rpmsign", "createrepo_c"]}


def fingerprint_of(key: str) -> str:
    """That of the one secret key that gpg knows by this name."""
    argv = ["gpg", "--batch", "--with-colons", "--list-secret-keys", "--", key]
    listed = subprocess.run(argv, capture_output=True, text=True).stdout
    rows = [line.split(":") for line in listed.splitlines()]
    found = [rows[index + 1][9] for index, row in enumerate(rows) if row[0] == "sec"]
    if len(found) != 1:
        raise HostError(f"--sign-key must name one secret key, and gpg has {len(found)} for {key}")
    return found[0]


def publish(folder: Path, packages: Sequence[Path], fingerprint: str) -> None:
    """Add the .deb and .rpm files among `packages`. The .rpm files are signed where they lie."""
    debs = [path for path in packages if path.suffix == ".deb"]
    rpms = [path for path in packages if path.suffix == ".rpm"]
    for path in (*debs, *rpms):
        _refuse_to_replace(_place_of(path, folder), path)
    if rpms:
        step("Signing the .rpm")
        _sign_rpms(rpms, fingerprint)
    for path in (*debs, *rpms):
        _put(_place_of(path, folder), path.read_bytes())
    _put(folder / "localsalt.asc", _output("gpg", "--armor", "--export", fingerprint))
    if debs:
        step(f"Writing the apt repository in {folder / 'deb'}")
        _index_for_apt(folder / "deb", fingerprint)
    if rpms:
        step(f"Writing the dnf repository in {folder / 'rpm'}")
        _index_for_dnf(folder / "rpm", fingerprint)


def _place_of(package: Path, folder: Path) -> Path:
    return folder / package.suffix.lstrip(".") / package.name


def _refuse_to_replace(published: Path, package: Path) -> None:
    if published.exists() and not filecmp.cmp(published, package, shallow=False):
        raise HostError(
            f"{published} is there already, and hosts that have it would not take another "
            "of that name; give a higher --release"
        )


def _sign_rpms(paths: Sequence[Path], fingerprint: str) -> None:
    settings = [f"--define=_gpg_name {fingerprint}", f"--define=__gpg {shutil.which('gpg')}"]
    _output("rpmsign", "--addsign", "--digest-algo=sha256", *settings, *map(str, paths))


def _index_for_apt(folder: Path, fingerprint: str) -> None:
    packages = _output("apt-ftparchive", "packages", ".", cwd=folder)
    _put(folder / "Packages", packages)
    _put(folder / "Packages.gz", gzip.compress(packages, mtime=0))
    names = [f"-oAPT::FTPArchive::Release::{field}=localsalt" for field in ("Origin", "Label")]
    release = _output("apt-ftparchive", *names, "release", ".", cwd=folder)
    _put(folder / "InRelease", _signed("--clearsign", release, fingerprint))


def _index_for_dnf(folder: Path, fingerprint: str) -> None:
    _output("createrepo_c", "--quiet", "--general-compress-type=gz", str(folder))
    index = folder / "repodata/repomd.xml"
    _put(index.with_suffix(".xml.asc"), _signed("--detach-sign", index.read_bytes(), fingerprint))


def _signed(how: str, content: bytes, fingerprint: str) -> bytes:
    argv = ["gpg", "--local-user", fingerprint, "--digest-algo=SHA256", "--armor", how]
    return subprocess.check_output(argv, input=content)


def _output(*argv: str, cwd: Path | None = None) -> bytes:
    return subprocess.check_output(argv, cwd=cwd)


def _put(path: Path, content: bytes) -> None:
    """In one step, since the folder may be being served."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{path.name}.new")
    staged.write_bytes(content)
    os.replace(staged, path)
