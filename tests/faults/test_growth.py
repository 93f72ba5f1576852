import pytest

from benchmarks.growth import SLACK, take_commits


@pytest.mark.slow
def test_an_agent_that_takes_commits_does_not_grow(follower):
    samples = take_commits(follower, 14)
    settled, last = samples[6], samples[-1]  # by then it keeps all the revisions that it ever will
    for figure, slack in SLACK.items():
        assert last[figure] <= settled[figure] + slack, figure
