"""Tiny roots and disks to bake. A root has a shell and a few of this machine's programs."""

import re
import shutil
import subprocess

from tests.support.needs import need_program

MIB = 1 << 20


def sh(*argv, stdin=None):
    argv = [need_program(argv[0]), *map(str, argv[1:])]
    done = subprocess.run(argv, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write_files(folder, files):
    """A text that starts with `#!` is a program, and None is a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        path = folder / name
        (path if text is None else path.parent).mkdir(parents=True, exist_ok=True)
        if text is not None:
            path.write_text(text)
            path.chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def tiny_root(folder, files=None, programs=()):
    basics = {
        "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
        "etc/group": "root:x:0:\n",
        "etc/os-release": "ID=debian\nNAME=Debian\nVERSION_ID=12\n",
    }
    folders = dict.fromkeys(["bin", "boot", "root", "tmp", "usr", "var"])
    write_files(folder, folders | basics | (files or {}))
    for name in ("sh", *programs):
        shutil.copy(path := need_program(name), folder / "bin" / name)
        for library in re.findall(r"/\S+", sh("ldd", path)):
            (copy := folder / library.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)
    return folder


def make_disk(path, mib, table, contents):
    """A raw disk from a script for sfdisk. `contents` has a label and a folder by partition."""
    with open(path, "wb") as stream:
        stream.truncate(mib * MIB)
    sh("sfdisk", "--no-reread", "--no-tell-kernel", path, stdin=table)
    places = partitions(path)
    for number, (label, folder) in contents.items():
        start, size = places[number]
        options = ["-q", "-F", "-L", label, "-d", folder, "-E", f"offset={start},nodiscard"]
        sh("mkfs.ext4", *options, path, f"{size // 1024}k")
    return path


def partitions(disk):
    """The start and size of each, in bytes, by number."""
    rows = sh("partx", "--noheadings", "--output=NR,START,SECTORS", disk).splitlines()
    numbers = (map(int, row.split()) for row in rows)
    return {number: (start * 512, size * 512) for number, start, size in numbers}


def file_system(disk, number):
    """A partition of a raw disk, as e2fsprogs names it."""
    return f"{disk}?offset={partitions(disk)[number][0]}"


def read_file(disk, number, path):
    """Empty if there is no such file."""
    return sh("debugfs", "-R", f"cat {path}", file_system(disk, number))


def as_raw(disk):
    sh("qemu-img", "check", "-f", "qcow2", disk)
    sh("qemu-img", "convert", "-f", "qcow2", disk, raw := disk.with_suffix(".converted"))
    return raw
