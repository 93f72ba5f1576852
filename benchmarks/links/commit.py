"""`localsalt apply` of a one-line commit, beside a large file that does not change.

The memory of all processes is their summed PSS, sampled every 10 ms. Bytes written are the
kernel's count for the processes, which leaves out the file system's journal.
"""

import os
import random

from benchmarks.links.figures import Figure, size, size_under

TITLE = "one-line commit beside an unchanged 100 MB file"
_STATE = "/srv/firmware.bin: {file.managed: [source: 'salt://firmware.bin']}\n"


def measure(host, scale):
    content = random.Random(0).randbytes(round(100e6 * scale))
    host.repo.git("config", "core.compression", "0")  # random bytes would not shrink
    host.commit("v1", {"states/firmware.bin": content})
    host.configure(fetch_timeout=600)  # so that the first run waits for it on a busy machine too
    host.apply()
    unused = _one_line(host, "v2")

    host.commit("v3", {"states/more.sls": _STATE})
    host.apply()
    deployed = _one_line(host, "v4")
    assert (host.root / "srv/firmware.bin").read_bytes() == content
    prefix = "when a state deploys the file: "
    return unused + [figure._replace(measure=prefix + figure.measure) for figure in deployed]


def _one_line(host, version):
    host.commit(version)
    os.sync()  # the kernel does not count a write to a page that is dirty already
    own, on_link, counted = host.repo.git_bytes, host.link.bytes, host.counted_bytes
    usage = host.apply()
    assert host.version == version
    return [
        size_under("Git's own bytes", host.repo.git_bytes - own, 10e3),
        Figure("bytes on the link", size(host.link.bytes - on_link)),
        Figure("the host's own count of those", size(host.counted_bytes - counted)),
        size_under("memory of the largest process", usage.largest_process, 80e6),
        size_under("memory of all processes", usage.all_processes, 80e6),
        size_under("written", usage.written, 1e6),
    ]
