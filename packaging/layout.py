"""The files that the packages install."""

from __future__ import annotations

import gzip
import os
import re
import shutil
from importlib import metadata
from pathlib import Path

import completions
import cpython
import manuals

from localsalt.core.errors import HostError
from localsalt.tools import runtime

FILES = Path(__file__).with_name("files")
PREFIX = "usr/lib/localsalt"
CONFIG = "etc/salt/minion.d/00-localsalt.conf"  # Salt's packages own /etc/salt/minion
KEYS = "etc/salt/pki/minion"
UNIT = "usr/lib/systemd/system/localsalt.service"
UNIT_ALIAS = "usr/lib/systemd/system/salt-minion.service"
_LICENCE = re.compile(r"(?i)licen[cs]e|copying|notice|authors")


def write_root(root: Path, tree: Path) -> Path:
    shutil.copytree(tree, root / PREFIX / "shipped")
    shutil.rmtree(root / PREFIX / "shipped/share", ignore_errors=True)  # a tarball has its own
    shutil.copy(FILES / "switch", root / PREFIX)
    (root / PREFIX / "switch").chmod(0o755)
    _write(root / CONFIG, (FILES / Path(CONFIG).name).read_bytes())
    # Without this folder, cloud-init puts a pre-seeded key where no minion looks.
    (root / KEYS).mkdir(mode=0o700, parents=True)
    _write(root / UNIT, _unit(tree).encode())
    os.symlink(Path(UNIT).name, root / UNIT_ALIAS)
    _write(root / "usr/share/doc/localsalt/copyright", _licences(tree).encode())
    (root / "usr/bin").mkdir()
    os.symlink("../lib/localsalt/current/bin/salt-minion", root / "usr/bin/salt-minion")
    for command in (manuals.localsalt(), manuals.salt_call()):
        name, share = command.name, root / "usr/share"
        os.symlink(f"../lib/localsalt/current/bin/{name}", root / "usr/bin" / name)
        page = gzip.compress(manuals.man_page(command).encode(), mtime=0)
        _write(share / f"man/man1/{name}.1.gz", page)
        _write(share / f"bash-completion/completions/{name}", completions.bash(command).encode())
        _write(share / f"zsh/site-functions/_{name}", completions.zsh(command).encode())
        _write(share / f"fish/vendor_completions.d/{name}.fish", completions.fish(command).encode())
    return root


def _unit(tree: Path) -> str:
    text = (tree / "lib/localsalt/tools/enroll/localsalt.service").read_text()
    lines = (
        "ExecStart=/usr/bin/localsalt agent\n"
        "# Goes back to the version before, if a new one keeps failing.\n"
        f"ExecStopPost=-/{PREFIX}/switch stopped"
    )
    return re.sub("(?m)^ExecStart=.*$", lines, text)


def _licences(tree: Path) -> str:
    """Ours first. What a wheel does not say about its own libraries is in files/."""
    lib = tree / "lib"
    folders = sorted(lib.glob("*.dist-info"), key=lambda it: ("localsalt" not in it.name, it))
    parts = ["localsalt, and the software that is bundled with it."]
    for folder in folders:
        about = metadata.PathDistribution(folder).metadata
        paths = [path for path in sorted(folder.rglob("*")) if path.is_file()]
        texts = [
            path.read_text(errors="replace")
            for path in paths
            if _LICENCE.search(str(path.relative_to(folder)))
        ]
        texts = texts or about.get_all("License-Expression") or about.get_all("License") or []
        if not texts:
            raise HostError(f"{folder.name} names no licence, so it cannot be bundled")
        parts += [f"{'=' * 79}\n{about['Name']} {about['Version']}\n{'=' * 79}", *texts]
    if libraries := sorted(str(path.relative_to(lib)) for path in lib.glob("*.libs/*")):
        parts += [(FILES / "libraries.txt").read_text(), "\n".join(libraries)]
    if (tree / runtime.OWN_PYTHON).is_dir():
        parts.append((tree / runtime.OWN_PYTHON / cpython.LICENCES).read_text())
    return "\n\n".join(part.strip("\n") for part in parts) + "\n"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
