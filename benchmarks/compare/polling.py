"""Polls that find nothing, by a real agent against Git's HTTP server.

The servers count connections. A state file and a pillar file log each time that they are rendered.
The CPU time is that of the agent's children.
"""

import json
import statistics

from benchmarks import workload
from benchmarks.compare import checks
from benchmarks.compare.processes import Agent, children_cpu, family
from benchmarks.compare.programs import Side
from benchmarks.compare.table import Row
from tests.support.gitservers import HttpServer

MOST_CPU = 0.2


def _publish(bench, witness):
    """The workload, with a state file and a pillar file that write to `witness` when rendered."""
    apps = bench.scaled(100)
    tell = f"{{% do salt['cmd.shell']('echo WHAT >>{witness}') %}}\n{{}}\n"
    states = workload.states(apps, bench.work("poll"), ["witness"])
    pillar = workload.pillar(apps, bench.scaled(50), bench.keyring)
    pillar["top.sls"] = f"base:\n  '*': {[*workload.names(apps), 'witness']}\n"
    states["witness.sls"] = tell.replace("WHAT", "states")
    pillar["witness.sls"] = tell.replace("WHAT", "pillar")
    bench.publish("poll", states, pillar)


def _next_poll(agent):
    """Waits for the agent to begin a poll and to end it. Returns the CPU time of its children."""
    status = agent.side.root / "run/localsalt/agent.json"

    def last_poll():
        return json.loads(status.read_text())["last_runs"].get("poll")

    before, earlier = children_cpu(agent.pid), last_poll()
    agent.wait_until(lambda: last_poll() != earlier, "polled")
    agent.wait_until(lambda: family(agent.pid) == [agent.pid], "ended a poll")
    return children_cpu(agent.pid) - before


def poll(bench):
    folder, runs = bench.top / "poll", bench.runs(7)
    witness = folder / "rendered"
    _publish(bench, witness)
    with HttpServer(folder, tls=False) as states, HttpServer(folder, tls=False) as pillar:
        urls = states.url("states.git"), pillar.url("pillar.git")
        config = workload.config(*urls, bench.keyring.folder) | {"localsalt": {"poll": 2}}
        with Agent(Side(bench.programs[0], folder, config)) as agent:
            agent.wait_until(bench.work("poll").exists, "applied the commit")
            _next_poll(agent)  # it may come right behind that run
            _next_poll(agent)
            rendered = set(witness.read_text().split())
            checks.require(rendered == {"states", "pillar"}, "the first run left no witness")
            witness.write_text("")
            states.connections = pillar.connections = 0
            cpu = statistics.median(_next_poll(agent) for _ in range(runs))
            counts = [server.connections / runs for server in (states, pillar)]
    renders = len(witness.read_text().split())
    yield Row(
        f"a poll that finds nothing (n={runs})",
        f"connections to each remote: {counts[0]:g} and {counts[1]:g}; "
        f"{'rendered' if renders else 'no rendering'}; CPU {cpu:.2f} s",
        "a full run",
        target=f"1 each, no rendering, under {MOST_CPU} s",
        met=counts == [1, 1] and not renders and cpu < MOST_CPU,
    )
