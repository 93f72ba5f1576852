"""A real agent, whose clock libfaketime moves."""

import glob
import json
import os
import signal
import time
from datetime import datetime

import pytest

from tests.support.gitservers import wait_for

pytestmark = pytest.mark.slow

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"  # as a rule, which needs no zone files
FAR = 10**8


class Clock:
    """One job, daily at 02:30 in Berlin: a time that spring skips and autumn repeats."""

    def __init__(self, follower, timing):
        libraries = glob.glob("/usr/lib/*/faketime/libfaketime.so.1")
        if not libraries:
            pytest.skip("needs libfaketime")
        self._follower = follower
        self._top = follower.site.top
        self.env = os.environ | {
            "LD_PRELOAD": libraries[0],
            "FAKETIME_TIMESTAMP_FILE": str(self._top / "offset"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "TZ": BERLIN,
        }
        follower.settings.pop("repo")
        # A period counts uptime, so its published time shows which clock the agent has seen.
        witness = {"function": "test.echo", "args": ["hello"], "seconds": FAR}
        daily = {"function": "test.ping", **timing}
        follower.site.configure(schedule={"daily": daily, "witness": witness})

    def set(self, moment):
        self._now = instant(moment)
        (self._top / "offset.new").write_text(f"{self._now - time.time():+.0f}\n")
        (self._top / "offset.new").replace(self._top / "offset")

    def runs_until(self, next_run, agent):
        """How often the job has run, once the agent is idle and waits for `next_run`."""

        def is_waiting():
            path = self._top / "root/run/localsalt/agent.json"
            if not path.exists():
                return False
            agent.send_signal(signal.SIGCHLD)  # cuts its sleep short, as the end of any job does
            status = json.loads(path.read_text())
            daily, witness = (status["jobs"][f"schedule:{name}"] for name in ("daily", "witness"))
            has_seen = abs(witness - FAR - self._now) < 900
            return has_seen and daily == instant(next_run) and not status["running"]

        wait_for(is_waiting)
        return self._follower.log.count("test.ping: true")


def instant(moment):
    return round(datetime.fromisoformat(moment).timestamp())


@pytest.mark.parametrize("timing", [{"cron": "30 2 * * *"}, {"when": "2:30am"}], ids=str)
def test_each_due_job_runs_once_whatever_the_clock_does(follower, timing):
    clock = Clock(follower, timing)
    clock.set("2031-03-30 01:00+01")
    with follower.agent(clock.env) as agent:
        assert clock.runs_until("2031-03-30 03:00+02", agent) == 0
        for now, next_run, runs in [
            ("2031-03-30 01:59:59+01", "2031-03-31 02:30+02", 1),  # ticks into summer time
            ("2031-10-25 12:00+02", "2031-10-26 02:30+02", 2),  # months ahead: one run for all
            ("2031-10-26 02:29:59+02", "2031-10-27 02:30+01", 3),  # the first 02:30
            ("2031-10-26 02:31+01", "2031-10-27 02:30+01", 3),  # the second
            ("2031-10-23 12:00+02", "2031-10-24 02:30+02", 3),
            ("2031-10-25 02:31+02", "2031-10-27 02:30+01", 3),  # meets two slots that have run
        ]:
            clock.set(now)
            assert clock.runs_until(next_run, agent) == runs, now
    for runs in (1, 0):  # off for a week, and then just restarted
        clock.set("2031-11-03 12:00+01")
        with follower.agent(clock.env) as agent:
            assert clock.runs_until("2031-11-04 02:30+01", agent) == runs
