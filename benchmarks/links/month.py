"""The agent lives through a calendar month under a budget, with the waits between jobs cut out.

libfaketime puts the agent's clocks forward to its next job, so every connection is real. The host
also reports to a status repository. To save time, `interval` is 12 hours after the third day.
"""

import datetime
import json
import random

from benchmarks.links.agent import Agent, FakedClock
from benchmarks.links.figures import Figure, size

TITLE = "a month, 30 small commits, `data_budget: 20MB`"
BUDGET, COMMITS, DAY = 20e6, 30, 86400
# A month of half-hourly highstates would take most of the row's time.
_DAYS_WITH_DEFAULT_INTERVAL, _LATER_INTERVAL = 3, "12h"


def next_long_month():
    """The Unix time at which the next month of 31 days begins."""
    day = datetime.datetime.now(datetime.UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    day += datetime.timedelta(days=1)
    while day.day != 1 or (day + datetime.timedelta(days=30)).day != 31:
        day += datetime.timedelta(days=1)
    return day.timestamp()


def measure(host, scale):
    """A smaller `scale` stops early, and allows that share of the budget."""
    start = next_long_month()
    end = start + scale * 31 * DAY
    chance = random.Random(0)
    planned = [start + (day + chance.random()) * DAY for day in range(round(COMMITS * scale))]
    clock = FakedClock(host, start + 1)
    reports = host.report_to_new_repo()
    host.commit("v0")
    host.configure(data_budget="20MB")
    host.apply()
    agent = Agent(host, clock)
    agent.settle()

    pushed, delays, has_default_interval = {}, [], True
    while agent.next_due < end - 60 and host.link.bytes <= BUDGET * scale:
        if planned and planned[0] <= agent.next_due:
            version = f"v{len(pushed) + len(delays) + 1}"
            host.commit(version)
            pushed[version] = planned.pop(0)
        if has_default_interval and clock.now() > start + _DAYS_WITH_DEFAULT_INTERVAL * DAY:
            host.configure(interval=_LATER_INTERVAL)
            agent.reload()
            has_default_interval = False
        agent.step()
        if host.version in pushed:
            delays += [clock.now() - moment for moment in pushed.values()]
            pushed.clear()

    counted, spent = host.status()["traffic"]["used"], host.link.bytes
    report = json.loads(reports.on_server("show", "hosts/shop1.example.test:report.json"))
    assert clock.now() - report["time"] < 2 * report["heartbeat"], "the host has fallen silent"
    wanted = round(COMMITS * scale)
    days = (min(agent.next_due, end) - start) / DAY
    total = f"{size(spent)} in {days:.1f} days"
    return [
        Figure("bytes on the link", total, "inside the budget", spent <= BUDGET * scale),
        Figure("the host's own count", f"{size(counted)}, {counted / spent:.0%} of that"),
        Figure("connections", f"{host.link.connections:,}"),
        Figure("commits applied", f"{len(delays)} of {wanted}", "all", len(delays) == wanted),
        Figure("the longest wait for one", f"{max(delays, default=0) / 60:.0f} min"),
        Figure("the heartbeat, at the end", f"{report['heartbeat'] / 3600:.1f} h"),
    ]
