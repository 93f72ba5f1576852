import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from localsalt.tools import runtime
from tests.packaging.support import BareHost, build
from tests.programs import CACHE
from tests.support.first_release import FIRST_RELEASE, unpack_first_release


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    top = tmp_path_factory.mktemp("tree")
    runtime.write_tree(top / "it's a tree")
    yield top / "it's a tree"
    shutil.rmtree(top)


@pytest.fixture(scope="session")
def packages(tree, tmp_path_factory):
    """By suffix."""
    out = tmp_path_factory.mktemp("packages")
    yield build(out, "--quick", "--tree", tree)
    shutil.rmtree(out)


@pytest.fixture(scope="session")
def own_packages(tmp_path_factory):
    """The real .deb and tarball, with their own Python. By suffix."""
    out = tmp_path_factory.mktemp("own")
    yield build(out, "--quick", "--format", "deb", "--format", "tar")
    shutil.rmtree(out)


@pytest.fixture(scope="session")
def released():
    """The folder with the first release's packages, as its own code builds them."""
    folder = CACHE / f"localsalt-released-{FIRST_RELEASE}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            source = unpack_first_release(Path(scratch))
            argv = [sys.executable, source / "packaging/build.py", "--out", f"{scratch}/out"]
            argv.append("--quick")
            subprocess.run(argv, env=os.environ | {"PYTHONPATH": str(source)}, check=True)
            os.rename(f"{scratch}/out", folder)
    return folder


@pytest.fixture
def bare_host(image, packages, tmp_path):
    with BareHost(packages[".deb"].parent, tmp_path) as host:
        yield host
