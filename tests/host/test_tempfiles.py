import os
import re

import pytest

from localsalt.host import tempfiles
from tests.support.target import REPO

# What conda-forge's Pythons lack, since they are built against glibc 2.17.
NOT_IN_EVERY_BUILD = re.compile(
    r"\b(os|signal|fcntl)\.(memfd_create|copy_file_range|pidfd_\w+|P_PIDFD|MFD_\w+|RWF_\w+"
    r"|F_\w*SEAL\w*)\b"
)


@pytest.mark.parametrize("python_has_it", [True, False])
def test_a_file_in_memory_has_no_path_and_is_not_inherited(monkeypatch, python_has_it):
    if not python_has_it:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    with open(tempfiles.in_memory("label"), "r+b") as stream:
        stream.write(b"text")
        stream.flush()
        assert os.pread(stream.fileno(), 10, 0) == b"text"
        assert os.readlink(f"/proc/self/fd/{stream.fileno()}") == "/memfd:label (deleted)"
        assert not os.get_inheritable(stream.fileno())


def test_the_c_librarys_refusal_is_an_error(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with pytest.raises(OSError, match="Invalid argument"):
        tempfiles.in_memory("too long" * 100)


def test_nothing_else_calls_what_some_pythons_lack():
    sources = (REPO / "localsalt").rglob("*.py")
    callers = [path.name for path in sources if NOT_IN_EVERY_BUILD.search(path.read_text())]
    assert callers == ["tempfiles.py"]
