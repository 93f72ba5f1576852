"""Both agents side by side, each with a schedule, a beacon and a reactor.

Each has run its hourly job and one reaction, and its beacon looks each second. The kernel's PSS
flatters a process that shares its interpreter with this harness. So the memory is judged by
/proc/PID/pagemap, where each page that an agent's processes hold counts once and in full.
"""

import time

from benchmarks.compare.processes import Agent, cpu, family, pss, pss_alone
from benchmarks.compare.programs import Side
from benchmarks.compare.table import Row, megabytes, smaller

SETTLE, WINDOW = 8, 30  # seconds
MOST_CPU = 0.001


def _side(bench, program):
    folder = bench.top / "idle"
    top = folder / program.name
    hourly = {"function": "cmd.run", "args": [f"touch {top}/scheduled"], "hours": 1}
    config = {
        "schedule": {"hourly": hourly | {"run_on_start": True}},
        "beacons": {"diskusage": [{"/": "99%"}]},
        "reactor": [{"bench/knock": [f"{top}/react.sls"]}],
        "engines": [{"reactor": {}}],
    }
    side = Side(program, folder, config)
    (top / "react.sls").write_text(
        f"answer: {{caller.cmd.run: [args: [cmd: touch {top}/reacted]]}}"
    )
    return side


def _exercise(agent):
    """An agent that has done nothing yet may be smaller than one that has."""

    def reacted():
        agent.side.call("event.fire", "{}", "bench/knock")
        time.sleep(1)
        return (agent.side.top / "reacted").exists()

    agent.wait_until((agent.side.top / "scheduled").exists, "ran its schedule")
    agent.wait_until(reacted, "reacted")


def _cpu_shares(families, window):
    started, before = time.monotonic(), [cpu(pids) for pids in families]
    time.sleep(window)
    elapsed = time.monotonic() - started
    return [(cpu(pids) - then) / elapsed for pids, then in zip(families, before, strict=True)]


def _settled(agent):
    """Its processes, once no job is starting or ending."""

    def steady():
        before = family(agent.pid)
        time.sleep(2)
        return before == family(agent.pid) and before

    return agent.wait_until(steady, "settled")


def idle(bench):
    window = max(10, bench.scaled(WINDOW))
    sides = [_side(bench, program) for program in bench.programs]
    with Agent(sides[0]) as ours, Agent(sides[1]) as salt:
        _exercise(ours)
        _exercise(salt)
        time.sleep(SETTLE)
        families = [_settled(ours), _settled(salt)]
        shares = _cpu_shares(families, window)
        alone, shared = list(map(pss_alone, families)), list(map(pss, families))
    yield smaller("idle agent: memory", *alone, 0.25)
    ratio = f"{shared[0] / shared[1]:.1%}"
    yield Row("idle agent: the kernel's PSS", *map(megabytes, shared), ratio)
    counts = [str(len(pids)) for pids in families]
    yield Row("idle agent: processes", *counts, target="1", met=counts[0] == "1")
    yield Row(
        f"idle agent: share of a core over {window} s",
        *(f"{share:.3%}" for share in shares),
        target=f"under {MOST_CPU:.1%}",
        met=shares[0] < MOST_CPU,
    )
