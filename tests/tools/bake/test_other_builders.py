"""A builder that is not the machine's root, or has another processor than the image."""

import subprocess

import pytest

from tests.support.disk_images import tiny_root, write_files
from tests.support.needs import need_root
from tests.support.target import BIN

GRAINS = """/grains: {file.managed: [contents:
    '{{ grains.cpuarch }} {{ grains.osarch }} {{ grains.systemd.version }}']}"""


def bake(root, states, *namespaces):
    need_root()
    repo = write_files(root.parent / "repo", {"top.sls": "base: {'*': [a]}", "a.sls": states})
    argv = ["unshare", "--net", *namespaces, BIN / "localsalt", "bake", root, repo]
    return subprocess.run(argv, capture_output=True, text=True)


def foreign_root(folder, machine, files):
    """Its programs are only headers, so they do not run even where there is an emulator."""
    root = tiny_root(folder, files | {"usr/lib/abi/systemd/libsystemd-shared-252.so": ""})
    header = b"\x7fELF\2\1\1".ljust(18, b"\0") + machine.to_bytes(2, "little")
    for name in ("sh", "dpkg", "systemctl", "localectl"):
        (root / "bin" / name).write_bytes(header)
        (root / "bin" / name).chmod(0o755)
    return root


@pytest.mark.parametrize(
    ("machine", "packages", "grains"),
    [
        (21, "", "ppc64le ppc64el 252\n"),
        (40, "Package: dpkg\nEssential: yes\nArchitecture: armel\n", "armv7l armel 252\n"),
    ],
)
def test_grains_are_those_of_the_images_processor(tmp_path, machine, packages, grains):
    root = foreign_root(tmp_path / "root", machine, {"var/lib/dpkg/status": packages})
    done = bake(root, GRAINS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (root / "grains").read_text() == grains


def test_an_unknown_processor_is_refused(tmp_path):
    done = bake(foreign_root(tmp_path / "root", 8, {}), GRAINS)
    assert done.returncode == 1 and "a processor that no grain can name" in done.stderr


def test_a_folder_is_baked_in_a_user_namespace(tmp_path):
    root = tiny_root(tmp_path / "root", programs=["cat"])
    done = bake(root, "cat /proc/self/mounts >/mounts: cmd.run", "--user", "--map-root-user")
    assert done.returncode == 0, done.stdout + done.stderr
    mounts = [line.split() for line in (root / "mounts").read_text().splitlines()]
    access = {options[:2] for _, point, _, options, *_ in mounts if point.startswith("/sys")}
    assert access == {"ro"}
