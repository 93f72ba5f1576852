"""The agent's link, against a real master."""

import pytest

from tests.support.host import wait_for

pytestmark = pytest.mark.slow


def link_of(agent):
    return agent.status["parts"].get("master", {})


def test_the_agent_connects_and_answers(master, agent):
    agent.start(id="linked", master=master.address, use_master_when_local=True)
    wait_for(lambda: link_of(agent).get("state") == "connected")
    assert "True" in master.run("salt", "-t", 60, "linked", "test.ping").stdout
    agent.stop()
