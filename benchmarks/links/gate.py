"""The agent waits at a shut gate, while the 5,000 hosts of its fleet go on reporting.

The host is in the second wave, behind 50 canaries. Each report is replaced once an hour. Each case
lasts 62 polls, and its mean includes the host's own heartbeat and its `interval` runs. At the end
the gate opens, and the host must take the commit.
"""

import statistics
import time

from benchmarks.fleet import made_up_report
from benchmarks.links.agent import Agent, FakedClock
from benchmarks.links.figures import Figure, size
from localsalt.gitops.fleet.report import HEALTHY, ROLLED_BACK, RevisionOutcome, Source
from tests.gitops.fleet.reports import commands_for

TITLE = "waiting at a shut gate, 5,000 reports"
HOSTS = 5000
_CANARIES = range(0, HOSTS, 100)
_ROLLOUT = "rollout:\n  - {match: 'G@roles:canary'}\n  - {percent: 100}\n"


class Fleet:
    """The other hosts, as the status repository has them. One in a hundred is a canary."""

    def __init__(self, host, clock, commit):
        self._repo, self._clock = host.report_to_new_repo(), clock
        self._url = host.url(host.repo)
        self._applied = self._revision(commit)
        self._verdicts = {}
        self._minute = 0
        self._publish(range(HOSTS))
        self._repo.on_server("gc", "--quiet")

    def pass_a_minute(self):
        """A sixtieth of the hosts send their hourly heartbeat."""
        self._minute += 1
        self._publish(n for n in range(HOSTS) if n * 60 // HOSTS == self._minute % 60)

    def judge(self, commit, result, canaries):
        outcome = RevisionOutcome((commit,), result, self._clock.now())
        self._verdicts |= dict.fromkeys(canaries, outcome)
        self._publish(canaries)

    def _revision(self, commit):
        return (Source(self._url, "main", commit),)

    def _publish(self, numbers):
        commands = commands_for(map(self._report, numbers))
        self._repo.on_server("fast-import", "--quiet", "--force", stdin=commands)

    def _report(self, number):
        made = made_up_report(number, outcomes=20)
        is_canary = number in _CANARIES
        report = made._replace(
            time=self._clock.now(),
            status="ok",
            applied=self._applied,
            wanted=self._applied,
            attempting=(),
            waiting="",
            wave=1 if is_canary else 2,
            grains=made.grains | ({"roles": ["canary"]} if is_canary else {}),
        )
        if verdict := self._verdicts.get(number):
            wanted = self._revision(verdict.commits[0])
            report = report._replace(wanted=wanted, outcomes=(verdict, *report.outcomes))
        return report


def measure(host, scale):
    minutes = max(round(62 * scale), 5)  # just over an hour, so that each case has a heartbeat
    clock = FakedClock(host, time.time())
    fleet = Fleet(host, clock, host.commit("v1", {"localsalt.yaml": _ROLLOUT}))
    fleet.judge(host.repo.git("rev-parse", "HEAD"), HEALTHY, _CANARIES)
    host.apply()
    agent = Agent(host, clock)
    agent.settle()

    def polls(count):
        """The bytes from each poll to the next, with any other job between them."""
        spent = []
        for _ in range(count):
            fleet.pass_a_minute()
            before = host.link.bytes
            while "poll" not in agent.step():
                continue
            spent.append(host.link.bytes - before)
        return spent

    idle = statistics.median(polls(5))

    def waiting(why):
        spent = polls(minutes)
        assert host.version == "v1" and host.status()["waiting"], agent.log
        return [
            _against(idle, f"{why}: the median poll", statistics.median(spent)),
            _against(idle, f"{why}: the mean, with heartbeats", statistics.mean(spent)),
        ]

    commit = host.commit("v2")
    figures = [
        Figure("an idle poll", size(idle)),
        Figure("once, to fetch the commit and find the gate shut", size(sum(polls(1)))),
        *waiting("no word from 50 canaries"),
    ]
    fleet.judge(commit, ROLLED_BACK, _CANARIES[:1])
    fleet.judge(commit, HEALTHY, _CANARIES[1:])
    figures += waiting("one canary rolled back")

    # A host that had stopped looking would be cheaper still.
    fleet.judge(commit, HEALTHY, _CANARIES[:1])
    spent = []
    while host.version != "v2":
        assert len(spent) < 120, f"the open gate went unnoticed: {agent.log}"
        spent += polls(1)
    opening = f"{size(sum(spent))}, at poll {len(spent)}"
    return [*figures, Figure("once, to find the gate open and take the commit", opening)]


def _against(idle, measure, spent):
    value = f"{size(spent)}, {spent / idle:.1f} idle polls"
    return Figure(measure, value, "at most 3", spent <= 3 * idle)
