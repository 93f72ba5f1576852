"""A poll by the running agent that finds nothing, beside 2,000 other refs.

The figures are the mean of 20 polls. A path counts as written if its change time has moved, so a
file that is made and deleted shows by its folder.
"""

from benchmarks.links.agent import Agent
from benchmarks.links.figures import Figure, size, size_under

TITLE = "idle poll, 2,000 other refs"
PERIOD = 4  # seconds: long enough for the host to fall quiet between polls


def measure(host, scale):
    polls = max(round(20 * scale), 2)
    host.commit("v1")
    host.repo.add_other_refs(2000)
    host.configure(poll=PERIOD)
    host.apply()
    agent = Agent(host)
    for _ in range(3):  # the first may have something to note
        agent.step()

    def totals():
        return host.repo.git_bytes, host.link.bytes, host.counted_bytes, host.cpu()

    connections, times, before = host.link.connections, host.change_times(), totals()
    for _ in range(polls):
        assert agent.step() == {"poll"}, agent.log
    means = [(now - then) / polls for now, then in zip(totals(), before, strict=True)]
    own, on_link, counted, cpu = means
    connections = (host.link.connections - connections) / polls
    written = sorted(path for path, at in host.change_times().items() if at != times.get(path))

    # Polls that had stopped looking would be cheaper still.
    host.commit("v2")
    for _ in range(2):
        agent.step()
    assert host.version == "v2", agent.log
    return [
        size_under("Git's own bytes", own, 1000),
        Figure("bytes on the link", size(on_link)),
        Figure("the host's own count of those", size(counted)),
        Figure("connections", f"{connections:.3g}"),
        Figure("CPU of the agent and its children", f"{cpu:.3f} s", "under 0.05 s", cpu < 0.05),
        Figure("written outside /run", _listed(written), "nothing", not written),
    ]


def _listed(paths):
    if len(paths) > 3:
        return f"{len(paths)} paths, among them {', '.join(paths[-3:])}"
    return ", ".join(paths) or "nothing"
