"""Makes a .deb, an .rpm or a tarball of one root. Each leaves that root as it found it."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from layout import CONFIG, FILES, PREFIX, UNIT, UNIT_ALIAS

from localsalt.tools import runtime

DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64el"}
SUMMARY = "Masterless Salt minion that converges a host from Git"
DESCRIPTION = "It reads Salt's states, pillar and config. `localsalt enroll URL` starts it."


class Package(NamedTuple):
    runtime: runtime.Runtime
    release: str
    maintainer: str
    quick: bool

    @property
    def full_release(self) -> str:
        """Builds for two Pythons can stand in one repository, and the newer is an upgrade."""
        if self.runtime.has_python:
            return self.release
        return f"{self.release}.py{self.runtime.python.replace('.', '')}"


def deb(package: Package, root: Path, work: Path) -> Path:
    built, top = package.runtime, _linked_copy(root, work / "deb")
    (top / "usr/share/zsh/site-functions").rename(top / "usr/share/zsh/vendor-completions")
    files = [path for path in sorted(top.rglob("*")) if path.is_file() and not path.is_symlink()]
    version = f"{built.version}-{package.full_release}"
    architecture = DEBIAN_ARCHITECTURES[built.machine]
    needs = [f"libc6 (>= {built.glibc or 2.17})"]
    if not built.has_python:
        needs = [f"python{built.python}", *needs, "libgcc-s1", "libstdc++6"]
    control = {
        "Package": "localsalt",
        "Version": version,
        "Architecture": architecture,
        "Maintainer": package.maintainer,
        "Installed-Size": sum(-(-path.stat().st_size // 1024) for path in files),
        "Depends": ", ".join(needs),
        "Recommends": "ca-certificates, git, gnupg, openssh-client",
        "Provides": "salt-minion",
        "Conflicts": "salt-common, salt-minion",
        "Section": "admin",
        "Priority": "optional",
        "Description": f"{SUMMARY}\n {DESCRIPTION}",
    }
    sums = (f"{_md5(path)}  {path.relative_to(top)}\n" for path in files if path != top / CONFIG)
    texts = {
        "control": "".join(f"{key}: {value}\n" for key, value in control.items()),
        "conffiles": f"/{CONFIG}\n",
        "md5sums": "".join(sums),
        "postinst": _script("configure | abort-remove", "installed.sh"),
        "prerm": _script("remove", "removing.sh"),
        "postrm": (FILES / "postrm").read_text(),
    }
    (top / "DEBIAN").mkdir()
    for name, text in texts.items():
        (top / "DEBIAN" / name).write_text(text)
        (top / "DEBIAN" / name).chmod(0o755 if text.startswith("#!") else 0o644)
    path = work / f"localsalt_{version}_{architecture}.deb"
    options = ["--root-owner-group", "-Znone" if package.quick else "-Zxz"]
    subprocess.run(["dpkg-deb", *options, "-b", top, path], check=True, stdout=subprocess.DEVNULL)
    return path


_SPEC = """\
# The wheels are packed as they are: no stripping, no new bytecode, no guessed dependencies.
%global __os_install_post %{{nil}}
%global debug_package %{{nil}}
%global _build_id_links none
%global source_date_epoch_from_changelog 0
%global _binary_payload {payload}
Name: localsalt
Version: {built.version}
Release: {package.full_release}
Summary: {summary}
License: Apache-2.0, and others for what is bundled
Packager: {package.maintainer}
AutoReqProv: no
Requires: {needs}
Requires: coreutils, findutils, sed, /usr/bin/flock
Recommends: ca-certificates, git-core, gnupg2, openssh-clients
Provides: salt-minion
Conflicts: salt, salt-minion

%description
{description}

%install
cp -alT "$LOCALSALT_ROOT" "%{{buildroot}}"

%posttrans
{installed}
%preun
[ "$1" = 0 ] || exit 0
systemctl --quiet disable localsalt.service || true
{removing}
%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || true

%files
%defattr(-,root,root,-)
%dir /etc/salt
%dir /etc/salt/minion.d
%dir /etc/salt/pki
%dir /etc/salt/pki/minion
%config(noreplace) /{config}
/{prefix}
/{unit}
/{alias}
/usr/bin/*
%dir /usr/share/doc/localsalt
%license /usr/share/doc/localsalt/copyright
/usr/share/man/man1/*
/usr/share/bash-completion/completions/*
/usr/share/zsh/site-functions/*
/usr/share/fish/vendor_completions.d/*
"""


def rpm(package: Package, root: Path, work: Path) -> Path:
    """It activates in %posttrans, since until then the old version's files are still there."""
    built, top = package.runtime, work / "rpm"
    top.mkdir()
    needs = [f"glibc >= {built.glibc or 2.17}"]
    if not built.has_python:
        needs = [f"/usr/bin/python{built.python}", *needs, "libgcc", "libstdc++"]
    spec = _SPEC.format(
        built=built,
        package=package,
        payload="w1.gzdio" if package.quick else "w6.xzdio",
        needs=", ".join(needs),
        summary=SUMMARY,
        description=DESCRIPTION,
        installed=(FILES / "installed.sh").read_text(),
        removing=(FILES / "removing.sh").read_text(),
        config=CONFIG,
        prefix=PREFIX,
        unit=UNIT,
        alias=UNIT_ALIAS,
    )
    (top / "localsalt.spec").write_text(spec)
    folders = [f"--define={name} {top}" for name in ("_topdir", "_tmppath", "_dbpath")]
    argv = ["rpmbuild", "--quiet", "-bb", f"--target={built.machine}-linux", *folders]
    environment = os.environ | {"LOCALSALT_ROOT": str(root)}
    argv.append(str(top / "localsalt.spec"))
    subprocess.run(argv, check=True, env=environment, stdout=subprocess.DEVNULL)
    return next(top.glob("RPMS/*/*.rpm"))


def tar(package: Package, root: Path, work: Path) -> Path:
    built, top = package.runtime, _linked_copy(root / PREFIX / "shipped", work / "tar")
    _linked_copy(root / "usr/share", top / "share")
    name = f"localsalt-{built.version}-{package.full_release}-{built.machine}"
    runtime.pack(top, work / f"{name}.tar.gz", name, level=1 if package.quick else 9)
    return work / f"{name}.tar.gz"


def _script(actions: str, file: str) -> str:
    body = (FILES / file).read_text()
    return f'#!/bin/sh\nset -e\ncase "$1" in {actions}) ;; *) exit 0 ;; esac\n{body}'


def _linked_copy(source: Path, target: Path) -> Path:
    shutil.copytree(source, target, symlinks=True, copy_function=os.link)
    return target


def _md5(path: Path) -> str:
    return hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()


BUILDERS = {"deb": deb, "rpm": rpm, "tar": tar}
