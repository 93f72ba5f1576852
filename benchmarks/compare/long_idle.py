"""The idle agent's memory over 10,000 polls of a real `git daemon`.

Each poll starts as soon as the last has ended, so a week of polls takes minutes. Every ten seconds
the agent also runs its states, as it does each `interval`, and that counts as a poll. The figure is
its anonymous memory, which is all that it could leak. The first tenth of the polls lets that
settle. At the end the agent must take a commit, which shows that its polls were still looking.
"""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.compare.processes import Agent
from benchmarks.compare.programs import Side
from benchmarks.compare.table import Row
from tests.support.gitrepo import GitRepo
from tests.support.gitservers import GitDaemon

FLAT = 200e3  # bytes of growth: less than if each poll left one number behind
# For the benchmark's own loopback. Delayed acknowledgements would take most of each poll's time.
_NO_DELAY = "ip route change local 127.0.0.1 dev lo table local quickack 1"


def _anonymous(pid):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(r"^Anonymous: +(\d+)", rollup, re.MULTILINE)[1]) * 1024


def _open_files(pid):
    """The fewest in a second, since a poll under way has some of its own."""
    counts = []
    for _ in range(1000):
        counts.append(len(os.listdir(f"/proc/{pid}/fd")))
        time.sleep(0.001)
    return min(counts)


def _after(polls, agent, server):
    while server.connections < polls:
        seen = server.connections
        agent.wait_until(lambda seen=seen: server.connections > seen, "polled", pause=0.2)
    return _anonymous(agent.pid), _open_files(agent.pid)


def long_idle(bench):
    subprocess.run(_NO_DELAY.split(), check=True)
    with tempfile.TemporaryDirectory(dir="/dev/shm") as top:  # as /run is, so no sync waits
        yield _measure(bench, Path(top), bench.scaled(10_000))


def _measure(bench, folder, polls):
    repo, file = GitRepo(folder / "states.git"), folder / "version"
    state = f"{file}: {{file.managed: [contents: VERSION]}}"
    repo.commit({"top.sls": "base: {'*': [one]}", "one.sls": state.replace("VERSION", "old")})
    with GitDaemon(folder) as server:
        settings = {"repo": server.url("states.git"), "poll": 0.01, "interval": 10, "splay": 0}
        with Agent(Side(bench.programs[0], folder, {"localsalt": settings})) as agent:
            agent.wait_until(file.exists, "applied the commit")
            early, early_files = _after(polls // 10, agent, server)
            late, late_files = _after(polls, agent, server)
            repo.commit({"one.sls": state.replace("VERSION", "new")})
            agent.wait_until(lambda: file.read_text() == "new\n", "took a commit")
    return Row(
        f"idle agent: its own memory after {polls // 10:,} and {polls:,} polls",
        f"{early / 1e6:.2f} MB and {late / 1e6:.2f} MB; {early_files} and {late_files} open files",
        target=f"flat: within {FLAT / 1e3:g} kB",
        met=late - early <= FLAT and late_files <= early_files,
    )
