"""Reads what programs and libraries ask of the host, and checks that glibc is all of it."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from localsalt.core.errors import HostError

_OF_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread|util|resolv)\.so\.\d|ld-linux-[\w-]+\.so\.\d")
_PROCESSORS = {"x86_64": "Advanced Micro Devices X86-64", "aarch64": "AArch64"}


class Elf(NamedTuple):
    """One program or shared library."""

    path: Path
    processor: str
    libraries: list[str]
    glibc_versions: list[str]  # that its symbols have, such as "2.17"
    search_path: list[Path]
    uses_programs_path: bool  # a RUNPATH turns off the RPATH of the program that loads it

    @property
    def beyond_glibc(self) -> list[str]:
        return [name for name in self.libraries if not _OF_GLIBC.fullmatch(name)]


def read(path: Path) -> Elf:
    argv = ["readelf", "--wide", "--file-header", "--dynamic", "--version-info", str(path)]
    text = subprocess.check_output(argv, text=True, env=os.environ | {"LC_ALL": "C"})
    folders = ":".join(re.findall(r"Library r(?:un)?path: \[(.*)\]", text)).split(":")
    return Elf(
        path,
        processor=re.findall(r"Machine: +(.*)", text)[0],
        libraries=re.findall(r"\(NEEDED\).*\[(.*)\]", text),
        glibc_versions=re.findall(r"Name: GLIBC_(\S+) +Flags", text.partition("Version needs")[2]),
        search_path=[
            path.parent / folder.removeprefix("$ORIGIN").lstrip("/")
            for folder in folders
            if folder.startswith("$ORIGIN")
        ],
        uses_programs_path="(RUNPATH)" not in text,
    )


def files_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            with open(path, "rb") as stream:
                if stream.read(4) == b"\x7fELF":
                    yield path


def check(tree: Path, program: Path, machine: str, glibc: str) -> int:
    """Raises if a file of `tree`, loaded by `program`, needs more than that glibc. Counts them."""
    inherited = read(program).search_path
    files = [read(path) for path in files_in(tree)]
    faults = [
        f"{file.path.relative_to(tree)} {fault}"
        for file in files
        for fault in _faults(file, inherited, machine, glibc)
    ]
    if faults:
        heading = f"the build would not run on every {machine} host with glibc {glibc}:"
        raise HostError("\n  ".join([heading, *faults]))
    return len(files)


def _faults(file: Elf, inherited: list[Path], machine: str, glibc: str) -> Iterator[str]:
    if file.processor != _PROCESSORS[machine]:
        yield f"is for {file.processor}"
    for version in sorted(set(file.glibc_versions)):
        # One that is no number, such as ABI_DT_RELR, is later than any floor of ours.
        if not version[0].isdigit() or _numbers(version) > _numbers(glibc):
            yield f"needs GLIBC_{version}"
    folders = file.search_path + (inherited if file.uses_programs_path else [])
    for name in file.beyond_glibc:
        if not any((folder / name).is_file() for folder in folders):
            yield f"needs {name}, which it would not find in the build"


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
