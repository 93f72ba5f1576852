"""Starts an agent, and reads what its processes cost."""

import array
import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

from benchmarks.compare.checks import require

_PAGE = os.sysconf("SC_PAGE_SIZE")
_PRESENT, _FRAME = 1 << 63, (1 << 55) - 1  # in an entry of /proc/PID/pagemap


class Agent:
    def __init__(self, side):
        self.side = side
        self._log = side.top / "agent.log"

    def __enter__(self):
        script, *args = self.side.program.agent
        argv = [self.side.program.bin / script, "-c", self.side.etc, *args]
        with open(self._log, "w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen(
                argv, env=self.side.env, start_new_session=True, **streams
            )
        self.pid = self._process.pid
        return self

    def __exit__(self, *exception):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()

    def wait_until(self, condition, what, pause=0.01):
        deadline = time.monotonic() + 300
        while not (value := condition()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                require(False, f"{self.side.program.name} never {what}:\n{self._log.read_text()}")
            time.sleep(pause)
        return value


def family(pid):
    """The process, and all below it."""
    children = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for file in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, file.read_text().split())
    return [pid, *(below for child in children for below in family(child))]


def children_cpu(pid):
    """Seconds, of the children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def cpu(pids):
    """Seconds so far. A process's own clock is exact, where /proc counts hundredths."""
    return sum(time.clock_gettime(~pid << 3 | 2) + children_cpu(pid) for pid in pids)


def pss(pids):
    """As the kernel has it: any other Python on the machine takes a share of the interpreter."""
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(re.search(r"^Pss: +(\d+)", text, re.MULTILINE)[1]) * 1024 for text in rollups)


def pss_alone(pids):
    """Their PSS if nothing else ran: each page that any of them has in memory, once and whole."""
    frames = {frame for pid in pids for frame in _frames(pid)}
    require(len(frames) > 1, "the kernel hides page frames from this user")
    return len(frames) * _PAGE


def _frames(pid):
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) // _PAGE for address in line.split()[0].split("-"))
            entries = array.array("Q", os.pread(pagemap.fileno(), (end - start) * 8, start * 8))
            yield from (entry & _FRAME for entry in entries if entry & _PRESENT)
