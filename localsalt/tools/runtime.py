"""A tree of localsalt and its dependencies that runs from any folder.

bin/localsalt, bin/salt-call    launchers, as is bin/salt-minion; links to them work
bin/localsalt-python            what `sys.executable` is inside them
lib/                            the packages, with their bytecode and licences
python/                         its own CPython; a tree that has none uses the host's
runtime.json                    a `Runtime`
"""

from __future__ import annotations

import compileall
import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping
from importlib import util
from pathlib import Path
from typing import Any, NamedTuple

import localsalt
from localsalt.core.errors import HostError
from localsalt.host.distributions import shipped

COMMANDS = ("localsalt", "salt-call")
MANIFEST = "runtime.json"
OWN_PYTHON = "python"  # the folder
_PACKAGE = Path(localsalt.__file__).parent
_TEMPLATES = Path(__file__).with_name("launch")
_UNUSED_TARBALL_LIFE = 7 * 86400
Files = Mapping[str, Path]  # by their path below lib/


class Runtime(NamedTuple):
    """What a tree holds, and what a host needs to run it."""

    id: str  # changes with the content
    version: str
    python: str  # exactly this, such as "3.11"
    machine: str  # as `uname -m` says it
    glibc: str  # at least this; empty if the wheels do not say
    has_python: bool = False  # it brings that Python along

    @property
    def needs(self) -> str:
        glibc = f" with glibc {self.glibc} or newer" if self.glibc else ""
        if self.has_python:
            return f"Linux on {self.machine}{glibc}"
        return f"Python {self.python} on {self.machine}{glibc}"


def formulas_folder() -> Path:
    """The formulas that come with localsalt: in the package, or beside it in a checkout."""
    inside = _PACKAGE / "formulas"
    return inside if inside.is_dir() else _PACKAGE.with_name("formulas")


def running() -> Runtime:
    """What `write_tree` and `tarball` would give."""
    return _describe(_installed_files(), _own_python(), os.uname().machine, _running_tree())


def read(tree: str | Path) -> Runtime | None:
    """None if there is no whole tree in that folder."""
    try:
        return from_manifest(json.loads(Path(tree, MANIFEST).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def from_manifest(fields: Any) -> Runtime:
    """Raises KeyError or TypeError if `fields` is not what a runtime.json holds."""
    texts = {name: str(fields[name]) for name in ("id", "version", "python", "machine", "glibc")}
    return Runtime(**texts, has_python=bool(fields.get("has_python")))


def write_tree(folder: str | Path) -> Runtime:
    """Copy the running installation into `folder`, which must be empty or not exist."""
    tree = Path(folder)
    tree.mkdir(parents=True, exist_ok=True)
    if any(tree.iterdir()):
        raise HostError(f"{tree} is not empty, so localsalt cannot be copied into it")
    for name, source in _installed_files().items():
        _copy(source, tree / "lib" / name)
    compileall.compile_dir(tree / "lib", quiet=2, stripdir=str(tree))
    if (ours := _running_tree()) and (ours / OWN_PYTHON).is_dir():
        shutil.copytree(ours / OWN_PYTHON, tree / OWN_PYTHON)
    return complete(tree, _own_python(), os.uname().machine)


def complete(tree: Path, python: str, machine: str) -> Runtime:
    """Make a tree of a folder whose lib/ and any python/ are full, for that Python and machine."""
    runtime = _describe(dict(_walk(tree / "lib")), python, machine, tree)
    launcher = "own_python.sh" if runtime.has_python else "launcher.sh"
    for folder in ("bin", "libexec"):
        (tree / folder).mkdir(exist_ok=True)
    (tree / "libexec/start.py").write_text(_filled("start.py", runtime))
    for command in (*COMMANDS, "salt-minion", "localsalt-python"):
        text = _filled(launcher, runtime).replace("@COMMAND@", command)
        (tree / "bin" / command).write_text(text)
        (tree / "bin" / command).chmod(0o755)
    (tree / MANIFEST).write_text(json.dumps(runtime._asdict(), indent=2) + "\n")
    for path in (tree, *tree.rglob("*")):  # whatever the umask was
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    return runtime


def tarball(cache_dir: str | Path) -> tuple[Path, Runtime]:
    """A .tar.gz of the running installation, made once. `bin/` and `lib/` are at its top."""
    cache, runtime = Path(cache_dir), running()
    path = cache / f"localsalt-{runtime.id}.tar.gz"
    with contextlib.suppress(FileNotFoundError):
        os.utime(path)
        return path, runtime
    cache.mkdir(parents=True, exist_ok=True)
    for old in cache.glob("localsalt-*.tar.gz"):
        with contextlib.suppress(OSError):
            if old.stat().st_mtime < time.time() - _UNUSED_TARBALL_LIFE:
                old.unlink()
    with tempfile.TemporaryDirectory(dir=cache) as work:
        runtime = write_tree(Path(work, "tree"))
        pack(Path(work, "tree"), Path(work, "packed"), level=1)
        with open(Path(work, "packed"), "rb") as stream:
            os.fsync(stream.fileno())
        return Path(work, "packed").replace(cache / f"localsalt-{runtime.id}.tar.gz"), runtime


def pack(tree: Path, path: Path, top: str = "", level: int = 9) -> None:
    """Write a .tar.gz whose files belong to root, below the folder `top` if there is one."""

    def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid = member.gid = 0
        member.uname = member.gname = "root"
        member.mtime = int(member.mtime)
        return member

    with tarfile.open(path, "w:gz", compresslevel=level) as archive:
        if top:
            archive.add(tree, top, filter=as_root)
            return
        # The manifest goes last, so that it marks a tree that was unpacked in full.
        for entry in sorted(tree.iterdir(), key=lambda entry: (entry.name == MANIFEST, entry)):
            archive.add(entry, entry.name, filter=as_root)


def _own_python() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def _running_tree() -> Path | None:
    tree = _PACKAGE.parent.parent
    return tree if read(tree) else None


def _filled(template: str, runtime: Runtime) -> str:
    text = (_TEMPLATES / template).read_text()
    for name in ("python", "machine", "glibc"):
        text = text.replace(f"@{name.upper()}@", getattr(runtime, name))
    return text


def _describe(files: Files, python: str, machine: str, tree: Path | None) -> Runtime:
    """`tree` is where to look for a Python of its own."""
    digest = hashlib.sha256(f"{python} {machine}".encode())
    own_python = dict(_walk(tree / OWN_PYTHON)) if tree else {}
    files = {**files, **{f"../{OWN_PYTHON}/{name}": path for name, path in own_python.items()}}
    glibc: tuple[int, ...] = ()
    for name in sorted(files):
        data = files[name].read_bytes()
        digest.update(os.fsencode(f"\0{name}\0{len(data)}\0") + data)
        if name.endswith(".dist-info/WHEEL"):
            floors = re.findall(rb"manylinux_(\d+)_(\d+)", data)
            glibc = max(glibc, min((tuple(map(int, floor)) for floor in floors), default=()))
    version = re.findall(r'__version__ = "(.*)"', files["localsalt/__init__.py"].read_text())[0]
    floor = ".".join(map(str, glibc))
    return Runtime(digest.hexdigest()[:16], version, python, machine, floor, bool(own_python))


def _installed_files() -> Files:
    if _running_tree():
        return dict(_walk(_PACKAGE.parent))
    # Our own files are taken from the folder, since an editable install does not list them.
    files = {f"localsalt/{name}": path for name, path in _walk(_PACKAGE)}
    files |= {f"localsalt/formulas/{name}": path for name, path in _walk(formulas_folder())}
    for name, distribution in shipped().items():
        if distribution.files is None:
            raise HostError(f"{name} does not list its files; install localsalt with pip in a venv")
        for file in distribution.files:
            if file.parts[0] == ".." or "__pycache__" in file.parts or file.suffix == ".pth":
                continue
            if file.name != "direct_url.json":
                files[str(file)] = Path(str(file.locate()))
    return files


def _walk(folder: Path) -> Iterator[tuple[str, Path]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        prefix = os.path.relpath(parent, folder)
        for name in names:
            yield os.path.normpath(os.path.join(prefix, name)), Path(parent, name)


def _copy(source: Path, target: Path) -> None:
    """With its time, and any bytecode: that is valid for as long as the time is kept."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    status = source.stat()
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    if source.suffix == ".py" and (compiled := Path(util.cache_from_source(str(source)))).exists():
        (target.parent / "__pycache__").mkdir(exist_ok=True)
        shutil.copyfile(compiled, target.parent / "__pycache__" / compiled.name)
