import contextlib

import pytest

from tests.support.attached import AttachedAgent
from tests.support.master import Master


@pytest.fixture(scope="session")
def master():
    """Shared. It accepts any key unless the id starts with `manual-`; use ids of your own."""
    peers = {"peer": {"peer-.*": ["test.echo"]}, "peer_run": {"peer-.*": ["test.arg"]}}
    with Master(file_recv=True, file_recv_max_size=1, **peers) as running:
        yield running


@contextlib.contextmanager
def _agents(top, master):
    made = []

    def attach(name="host", start=True, wait=True, **options):
        made.append(agent := AttachedAgent(top, master, name, **options))
        if start:
            agent.start()
        return agent.wait_until_attached() if start and wait else agent

    try:
        yield attach
    finally:
        for agent in made:
            agent.end()


@pytest.fixture
def attach(master, tmp_path_factory):
    """Call it, with minion options, for an agent that the master can reach."""
    with _agents(tmp_path_factory.mktemp("a"), master) as make:
        yield make


@pytest.fixture(scope="module")
def attach_shared(master, tmp_path_factory):
    """As `attach`, for a file's own fixtures."""
    with _agents(tmp_path_factory.mktemp("a"), master) as make:
        yield make


@pytest.fixture(scope="module")
def attached(attach_shared):
    """One agent for a whole file."""
    return attach_shared()
