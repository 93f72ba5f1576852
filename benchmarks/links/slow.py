"""A new host's agent fetches 5 MB at 64 kbit/s, on a line that drops every 60 s.

`tc` shapes the line in each direction, and adds no delay. At a drop it carries nothing for 3 s, and
every connection is aborted at both ends. The files are random bytes, of at most 200 kB each.
"""

import random
import time

from benchmarks.links.agent import Agent
from benchmarks.links.figures import Figure, size

TITLE = "first fetch of 5 MB at 64 kbit/s, the line dropping every 60 s"
TOTAL, KILOBITS, UP, DOWN = 5e6, 64, 60, 3
_GIVES_UP_AFTER = 6  # times what the bytes alone would take
_STATE = "/srv/files: {file.recurse: [source: 'salt://files']}\n"


def ordinary_files(total):
    """Mostly a few kB each, and up to 200 kB. They do not compress, so all must cross the link."""
    chance, files = random.Random(0), {}
    while total > 0:
        length = min(round(chance.lognormvariate(8.5, 1.3)) + 1, 200_000, total)
        files[f"app{len(files) % 20}/file{len(files)}"] = chance.randbytes(length)
        total -= length
    return files


def measure(host, scale):
    """A smaller `scale` keeps the files, and makes the line faster and every time shorter."""
    files = ordinary_files(round(TOTAL))
    tree = {f"states/files/{name}": content for name, content in files.items()}
    host.commit("v1", tree | {"states/more.sls": _STATE})
    if scale != 1:
        host.configure(poll=max(round(60 * scale), 1), fetch_timeout=max(round(60 * scale), 1))
    host.link.throttle(round(KILOBITS / scale))

    started, drops = time.monotonic(), 0
    deadline = started + _GIVES_UP_AFTER * scale * TOTAL * 8 / (KILOBITS * 1000)
    Agent(host)
    next_drop = started + UP * scale
    while not host.version and time.monotonic() < deadline:
        time.sleep(0.2)
        if time.monotonic() >= next_drop:
            host.link.drop(DOWN * scale)
            drops += 1
            next_drop += UP * scale
    minutes = (time.monotonic() - started) / 60

    converged = bool(host.version) and _is_deployed(host, files)
    spent = host.link.bytes
    return [
        Figure("converges", "yes" if converged else "no", "yes", converged),
        Figure("time", f"{minutes:.1f} min, with {drops} drops"),
        Figure(
            "bytes on the link",
            f"{size(spent)}, {spent / TOTAL:.2f} times the files",
            "at most twice",
            converged and spent <= 2 * TOTAL,
        ),
        Figure("the host's own count of those", size(host.counted_bytes)),
    ]


def _is_deployed(host, files):
    """Whether all the files are in place, once the run that has begun has had time to end."""
    deadline = time.monotonic() + 120
    paths = {host.root / "srv/files" / name: content for name, content in files.items()}
    while not all(path.exists() and path.read_bytes() == paths[path] for path in paths):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True
