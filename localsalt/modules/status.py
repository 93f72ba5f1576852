"""The state of the running system, from /proc."""

from __future__ import annotations

import os
import socket
import time
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from localsalt.core.agent_status import agent_status
from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.host.grains.hardware import colon_fields
from localsalt.host.mounts import read_mounts
from localsalt.modules import _proc

_RECEIVED = ("bytes", "packets", "errs", "drop", "fifo", "frame", "compressed", "multicast")
_SENT = ("bytes", "packets", "errs", "drop", "fifo", "colls", "carrier", "compressed")
_DISK_COUNTERS = (
    *("reads_issued", "reads_merged", "sectors_read", "ms_spent_reading"),
    *("writes_completed", "writes_merged", "sectors_written", "ms_spent_writing"),
    *("io_in_progress", "ms_spent_in_io", "weighted_ms_spent_in_io"),
)


def _numbered(names: Any, values: list[str]) -> dict[str, Any]:
    return dict(zip(names, map(int, values), strict=False))


@function
def uptime(ctx: Context) -> dict[str, Any]:
    """How long the host has been up, since when (in UTC), and how many users are logged in."""
    seconds = int(float(_proc.rows("/proc/uptime")[0][0]))
    boot = time.time() - seconds
    report = {
        "seconds": seconds,
        "since_iso": datetime.fromtimestamp(boot, UTC).replace(tzinfo=None).isoformat(),
        "since_t": int(boot),
        "days": seconds // 86400,
        "time": f"{seconds // 3600 % 24}:{seconds // 60 % 60}",
    }
    if commands.which("who"):
        report["users"] = len(commands.check(["who"]).splitlines())
    return report


@function
def loadavg(ctx: Context) -> dict[str, float]:
    """The load averages over 1, 5 and 15 minutes."""
    return dict(zip(("1-min", "5-min", "15-min"), os.getloadavg(), strict=True))


@function
def meminfo(ctx: Context) -> dict[str, dict[str, str]]:
    """Each line of /proc/meminfo, as a `value` and perhaps a `unit`."""
    lines = colon_fields(_proc.read("/proc/meminfo"))
    return {key: dict(zip(("value", "unit"), text.split(), strict=False)) for key, text in lines}


@function
def cpuinfo(ctx: Context) -> dict[str, Any]:
    """What /proc/cpuinfo says of the last processor."""
    lines = colon_fields(_proc.read("/proc/cpuinfo"))
    return {key: text.split() if key == "flags" else text for key, text in lines}


@function
def cpustats(ctx: Context) -> dict[str, Any]:
    """The counters of /proc/stat."""
    report: dict[str, Any] = {}
    for name, first, *others in _proc.rows("/proc/stat"):
        if name == "cpu":
            report[name] = _numbered(_proc.CPU_TIMES, [first, *others])
        elif name in ("intr", "softirq"):
            parts = "irqs" if name == "intr" else "softirqs"
            report[name] = {"total": int(first), parts: [int(count) for count in others]}
        else:
            report[name] = int(first)
    return report


@function
def vmstats(ctx: Context) -> dict[str, int]:
    """The counters of /proc/vmstat."""
    return {name: int(count) for name, count in _proc.rows("/proc/vmstat")}


@function
def diskstats(ctx: Context) -> dict[str, dict[str, Any]]:
    """The input and output counters of each block device."""
    return {
        device: {"major": int(major), "minor": int(minor), "device": device}
        | _numbered(_DISK_COUNTERS, counts)
        for major, minor, device, *counts in _proc.rows("/proc/diskstats")
    }


@function
def diskusage(ctx: Context, *args: Any) -> dict[str, dict[str, int | None]]:
    """Available and total bytes, for paths and for globs of file system types; by default all."""
    words = [str(arg) for arg in args] or ["*"]
    paths = [word for word in words if word.startswith("/")]
    paths += [m.mountpoint for m in read_mounts() if any(fnmatchcase(m.fstype, w) for w in words)]
    return {path: _space(path) for path in paths if os.path.exists(path)}


def _space(path: str) -> dict[str, int | None]:
    try:
        size = os.statvfs(path)
    except OSError:
        return {"available": None, "total": None}
    return {"available": size.f_bavail * size.f_frsize, "total": size.f_blocks * size.f_frsize}


@function
def netdev(ctx: Context) -> dict[str, dict[str, Any]]:
    """The traffic counters of each interface."""
    names = [f"rx_{name}" for name in _RECEIVED] + [f"tx_{name}" for name in _SENT]
    lines = colon_fields(_proc.read("/proc/net/dev"))
    return {iface: {"iface": iface} | _numbered(names, counts.split()) for iface, counts in lines}


@function
def netstats(ctx: Context) -> dict[str, dict[str, int]]:
    """The counters of /proc/net/netstat, by protocol."""
    table = _proc.rows("/proc/net/netstat")
    pairs = zip(table[::2], table[1::2], strict=True)
    return {names[0].rstrip(":"): _numbered(names[1:], counts[1:]) for names, counts in pairs}


@function
def nproc(ctx: Context) -> int:
    """How many processors this process may use."""
    return len(os.sched_getaffinity(0))


@function
def procs(ctx: Context) -> dict[str, dict[str, str]]:
    """The user and command line of each process, by its id."""
    return {str(p.pid): {"user": p.username, "cmd": p.command} for p in _proc.processes()}


@function
def pid(ctx: Context, sig: str) -> str:
    """The ids, one a line, of the processes whose command line matches a regular expression."""
    pattern = _proc.regex(sig)
    return "\n".join(str(p.pid) for p in _proc.other_processes() if pattern.search(p.command))


@function
def version(ctx: Context) -> str:
    """The kernel's description of itself."""
    return _proc.read("/proc/version").strip()


@function
def time_(ctx: Context, format_: str = "%A, %d. %B %Y %I:%M%p") -> str:
    """The local time, in a `strftime` format."""
    return datetime.now().strftime(format_)


@function(refuses={"connected": "the agent watches its link by itself"})
def master(ctx: Context, master: str | None = None) -> bool:
    """Whether the agent is connected to a Salt master, or to the one with this name or address."""
    from localsalt.bus.master.options import parse_address

    link = agent_status(ctx.config).get("parts", {}).get("master") or {}
    if link.get("state") != "connected":
        return False
    if master is None:
        return True
    linked = parse_address(link["master"])
    try:
        asked = parse_address(str(master), linked.port)
    except ValueError as error:
        raise UsageError(f"master: {error}") from None
    if asked.port != linked.port:
        return False
    return asked.host == linked.host or bool(_addresses(asked.host) & _addresses(linked.host))


def _addresses(host: str) -> set[str]:
    try:
        return {str(found[4][0]) for found in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return set()
