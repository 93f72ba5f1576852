"""The check that a build needs only glibc, on programs of this machine."""

import importlib.util
import os
import shutil

import pytest

from localsalt.core.errors import HostError
from tests.support.needs import need_program
from tests.support.target import REPO

MACHINE = os.uname().machine
OTHER_MACHINE = "aarch64" if MACHINE == "x86_64" else "x86_64"


@pytest.fixture
def check(tmp_path):
    need_program("readelf")
    spec = importlib.util.spec_from_file_location("elf", REPO / "packaging/elf.py")
    elf = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(elf)
    (tmp_path / "notes.txt").write_text("no program")

    def check(program, machine, glibc):
        shutil.copy(need_program(program), tmp_path)
        return elf.check(tmp_path, tmp_path / program, machine, glibc)

    return check


def test_a_program_that_needs_only_glibc_passes(check):
    assert check("true", MACHINE, "2.99") == 1


@pytest.mark.parametrize(
    ("program", "machine", "glibc", "fault"),
    [
        ("true", MACHINE, "2.28", "true needs GLIBC_2.34"),
        ("true", OTHER_MACHINE, "2.99", "true is for "),
        ("bash", MACHINE, "2.99", "bash needs libtinfo.so.6, which it would not find"),
    ],
)
def test_one_that_needs_more_is_named(check, program, machine, glibc, fault):
    with pytest.raises(HostError, match=fault):
        check(program, machine, glibc)
