import os
import time
from types import SimpleNamespace

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.parity")

from localsalt.fileserver.git import scratch  # noqa: E402
from tests.programs import ON_PATH  # noqa: E402
from tests.support.agent import RunningAgent  # noqa: E402
from tests.support.containers import compose, docker, docker_engine, podman, podman_engine  # noqa: E402, F401
from tests.support.edge import Edge  # noqa: E402
from tests.support.host import Host, build_image  # noqa: E402
from tests.support.keys import Keyring  # noqa: E402
from tests.support.master_fixtures import attach, attach_shared, attached, master  # noqa: E402, F401
from tests.support.site import Site  # noqa: E402

# The suite may itself run in a container, which would count as an image being built.
os.environ["LOCALSALT_LIVE"] = "1"
os.environ["PATH"] = f"{ON_PATH}:{os.environ['PATH']}"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared_host" in item.fixturenames:  # keep them on one worker, and so on one host
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
        if "master" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("master"))
            item.add_marker(pytest.mark.slow)
        for engine in {"docker_engine", "podman_engine"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(engine))
            item.add_marker(pytest.mark.slow)
        if "image" in item.fixturenames:
            item.add_marker(pytest.mark.host)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"in CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def usual_umask():
    os.umask(0o022)


@pytest.fixture(scope="session", autouse=True)
def true_age_of_scratch_folders():
    """All workers share /dev/shm, so one that moves its clock would sweep another's new folder."""
    scratch.time = SimpleNamespace(time=time.time)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def agent(site):
    """Not yet started."""
    running = RunningAgent(site)
    yield running
    running.end()


@pytest.fixture
def edge(site):
    return Edge(site)


@pytest.fixture(scope="session")
def image():
    build_image()


@pytest.fixture
def host(image):
    """A fresh host for one test."""
    with Host() as fresh:
        yield fresh


@pytest.fixture(scope="module")
def shared_host(image):
    """One host for a whole file of tests, where setting it up is slow."""
    with Host() as shared:
        yield shared


@pytest.fixture(scope="session")
def keyring():
    with Keyring() as made:
        yield made
