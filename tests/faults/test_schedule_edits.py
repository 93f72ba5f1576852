import time

import pytest

from tests.support.gitservers import wait_for


@pytest.mark.slow
def test_an_edit_to_the_schedule_wins_after_a_restart(follower):
    follower.settings.pop("repo")
    job = {"function": "test.echo", "args": ["old"], "cron": "0 0 1 1 *"}
    follower.site.configure(schedule={"job": job, "dropped": job})
    with follower.agent():
        wait_for((follower.state_dir / "schedule.json").exists)
    follower.site.configure(
        schedule={"job": {"function": "test.echo", "args": ["new"], "hours": 1}}
    )
    with follower.agent():
        wait_for(lambda: 'schedule:job: test.echo: "new"' in follower.log)
        assert follower.json("status")["next_run"]["at"] <= time.time() + 3601
    assert "dropped" not in follower.log
