"""Builds the .deb, the .rpm and the tarball, and can put them in a signed repository."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import cpython
import elf
import formats
import layout
import repository
from progress import step

from localsalt.core.errors import HostError, LocalsaltError, describe
from localsalt.tools import runtime

REPO = Path(__file__).resolve().parent.parent
TOOLS = {"deb": "dpkg-deb", "rpm": "rpmbuild", "tar": None}
OUR_PYTHON = "{}.{}".format(*sys.version_info)
SHAPES = {  # of options, each with an example
    "python": (r"3\.(1[1-9]|[2-9]\d)", "3.12"),
    "glibc": (r"2\.\d\d", "2.28"),
    "release": (r"\d[a-z\d.]*", "1"),
    "maintainer": (r"[^\n%]+ <[^\s%]+>", "Ann Lee <ann@example.org>"),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--format", action="append", choices=TOOLS, help="may be repeated; default: all")
    add("--out", type=Path, default=REPO / "dist", help="default: dist/")
    add("--python", help="use this Python of the hosts, as 3.12; default: bring one along")
    add(
        "--machine",
        action="append",
        choices=formats.DEBIAN_ARCHITECTURES,
        help="may be repeated; default: this machine's",
    )
    add("--glibc", default="2.28", help="the oldest glibc of the hosts; default: 2.28")
    add("--release", default="1", help="the number after the version; default: 1")
    add("--maintainer", default="localsalt maintainers <localsalt@example.org>")
    add("--tree", type=Path, help="pack this unpacked tarball, and download nothing")
    add("--quick", action="store_true", help="compress weakly")
    add("--repository", type=Path, help="add them to the apt and dnf repository in this folder")
    add("--sign-key", help="the secret key of gpg's that signs the repository")
    return parser


def make_tree(tree: Path, python: str | None, machine: str, glibc: str) -> None:
    """A tree for that Python of the hosts. With None, it has its own wherever one is pinned."""
    if python is None and machine in cpython.PLATFORMS:
        _make_tree_with_python(tree, machine, glibc)
        return
    python = python or OUR_PYTHON
    _install(tree, python, machine, glibc)
    program = sys.executable if python == OUR_PYTHON else shutil.which(f"python{python}")
    if not program or _compile(tree, program).returncode:
        print(f"warning: no python{python} runs here; hosts compile at first use", file=sys.stderr)
    runtime.complete(tree, python, machine)


def _make_tree_with_python(tree: Path, machine: str, glibc: str) -> None:
    _need("readelf", "install binutils")
    shutil.copytree(cpython.prepared(machine), tree / runtime.OWN_PYTHON)
    _install(tree, cpython.VERSION, machine, glibc)
    _compile(tree, str(cpython.native_program())).check_returncode()
    built = runtime.complete(tree, cpython.VERSION, machine)
    count = elf.check(tree, tree / runtime.OWN_PYTHON / cpython.PROGRAM, machine, built.glibc)
    step(f"Checked {count} programs and libraries: they need only glibc {built.glibc}")


def _install(tree: Path, python: str, machine: str, glibc: str) -> None:
    """Fill lib/ from this checkout, and wheels of the versions in constraints.txt."""
    step(f"Installing localsalt and its libraries, for Python {python} on {machine}")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    wheels, lib = tree.with_name("wheels"), tree / "lib"
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", wheels, REPO], check=True)
    platforms = [f"manylinux_2_{minor}" for minor in range(int(glibc[2:]), 16, -1)]
    install = [
        *("install", "--target", str(lib), "--constraint", str(REPO / "constraints.txt")),
        *("--only-binary=:all:", "--no-compile", "--no-warn-conflicts"),
        *("--root-user-action=ignore", "--python-version", python),
        *(f"--platform={name}_{machine}" for name in (*platforms, "manylinux2014")),
    ]
    subprocess.run([*pip, *install, *wheels.iterdir()], check=True)
    shutil.rmtree(lib / "bin")
    for record in lib.glob("*.dist-info/direct_url.json"):  # it names a folder of this machine
        record.unlink()


def _compile(tree: Path, program: str) -> subprocess.CompletedProcess[bytes]:
    step("Compiling them")
    arguments = ["-I", "-m", "compileall", "-q", "-j0", "--invalidation-mode=timestamp", "-s"]
    return subprocess.run([program, *arguments, tree, tree / "lib"])


def _need(program: str, advice: str) -> None:
    if not shutil.which(program):
        raise HostError(f"{program} is not installed; {advice}")


def build(options: argparse.Namespace, work: Path) -> None:
    kinds = list(dict.fromkeys(options.format or TOOLS))
    for kind in kinds:
        for_repository = repository.TOOLS.get(kind, []) if options.repository else []
        for tool in filter(None, [TOOLS[kind], *for_repository]):
            _need(tool, "install it, or choose others with --format")
    fingerprint = repository.fingerprint_of(options.sign_key) if options.repository else ""
    made = []
    for machine in dict.fromkeys(options.machine or [os.uname().machine]):
        (work / machine).mkdir()
        tree = options.tree or work / machine / "tree"
        if not options.tree:
            make_tree(tree, options.python, machine, options.glibc)
        made += _pack(tree, kinds, options, work / machine)
    if options.repository:
        repository.publish(options.repository, made, fingerprint)


def _pack(tree: Path, kinds: list[str], options: argparse.Namespace, work: Path) -> list[Path]:
    if (built := runtime.read(tree)) is None:
        raise HostError(f"{tree} is not an unpacked tarball: it has no valid {runtime.MANIFEST}")
    root = layout.write_root(work / "root", tree)
    options.out.mkdir(parents=True, exist_ok=True)
    package = formats.Package(built, options.release, options.maintainer, options.quick)
    paths = []
    for kind in kinds:
        step(f"Packing the .{kind}")
        made = formats.BUILDERS[kind](package, root, work)
        paths.append(options.out / made.name)
        print(f"{shutil.move(made, paths[-1])}: for {built.needs}", flush=True)
    return paths


def _options() -> argparse.Namespace:
    parser = _parser()
    options = parser.parse_args()
    for name, (shape, example) in SHAPES.items():
        value = getattr(options, name)
        if value is not None and not re.fullmatch(shape, value):
            parser.error(f"--{name} must be like {example!r}")
    if bool(options.repository) != bool(options.sign_key):
        parser.error("--repository and --sign-key go together")
    if options.repository and set(options.format or []) == {"tar"}:
        parser.error("--repository takes a .deb or an .rpm, and --format names neither")
    if options.tree and len(options.machine or []) > 1:
        parser.error("--tree is for one machine")
    return options


def main() -> int:
    options = _options()
    os.umask(0o022)
    os.environ.pop("SOURCE_DATE_EPOCH", None)  # to change the files' times would void the bytecode
    try:
        with tempfile.TemporaryDirectory(prefix="localsalt-build-") as work:
            build(options, Path(work))
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: `{' '.join(map(str, error.cmd[:6]))} ...` failed; see above")
    except (LocalsaltError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
