import shutil

import pytest

from localsalt.tools import runtime
from tests.packaging.support import BareHost, build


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


@pytest.fixture
def bare_host(image, packages, tmp_path):
    with BareHost(packages[".deb"].parent, tmp_path) as host:
        yield host
