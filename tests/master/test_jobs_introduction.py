"""What the agent tells a real master without being asked."""

import pytest

from tests.support.host import wait_for

pytestmark = pytest.mark.slow


def test_the_master_learns_the_grains_and_the_mine_and_their_changes(master, attach):
    mine = {"colour": [{"mine_function": "grains.get"}, "colour"]}
    host = attach(start=False, mine_functions=mine)
    host.site.write("etc/grains", "colour: red")
    host.start().wait_until_attached()

    def in_the_mine():
        # The master matches this target against its cache of grains.
        return host.job("mine.get", f"id:{host.id}", "colour", "grain")["return"].get(host.id)

    wait_for(lambda: in_the_mine() == "red")
    host.job("grains.setval", "colour", "blue")
    wait_for(lambda: in_the_mine() == "blue")
    since = master.mark()
    assert host.job("saltutil.refresh_pillar")["return"] is True
    master.wait_for_event(f"minion/refresh/{host.id}", since)
    host.stop()
