import pytest

from tests.support.master import Master


@pytest.fixture(scope="session")
def master():
    """Shared, and it accepts any key: give each test's host an id of its own."""
    with Master(auto_accept=True) as running:
        yield running
