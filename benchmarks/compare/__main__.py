"""Runs localsalt and its peers in turn on the same work, and says which targets are met.

Needs root. Exits with 1 if a target is missed, and with 2 if a run did not do its work.

It needs git, gpg, ip, 2 GB in TMPDIR, and mmdebstrap for the `host` row. The first run puts Salt,
CFEngine and Puppet under ~/.cache. Use a quiet machine, since the ratios are of wall time.
"""

import argparse
import compileall
import ctypes
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.compare import (
    download,
    idle,
    long_idle,
    output,
    peers,
    polling,
    runs,
    system,
    table,
)
from benchmarks.compare.checks import Invalid
from benchmarks.compare.programs import Bench, Program
from tests.support.gitservers import HttpServer
from tests.support.host import build_image
from tests.support.keys import Keyring
from tests.support.master import salt_venv
from tests.support.target import BIN, REPO

PAGE = REPO / "docs/performance.md"
ROWS = {
    "ping": runs.ping,
    "100": runs.small,
    "cold": runs.cold,
    "1000": runs.large,
    "commit": runs.commit,
    "10000": runs.growth,
    "cfengine100": peers.cfengine_small,
    "cfengine1000": peers.cfengine_large,
    "puppet100": peers.puppet_small,
    "puppet1000": peers.puppet_large,
    "host": system.system,
    "idle": idle.idle,
    "poll": polling.poll,
    "download": download.download,
    "output": output.output,
    "week": long_idle.long_idle,
}
ON_REQUEST = ("week",)  # it takes minutes
_CLONE_NEWNET = 0x40000000


def read_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)} (default: all but week)")
    parser.add_argument("--runs", type=int, help="of each program in each row (default: by row)")
    parser.add_argument("--scale", type=float, default=1, help="shrink the work, as in 0.1")
    parser.add_argument("--write", action="store_true", help=f"put these rows in docs/{PAGE.name}")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; there are {', '.join(ROWS)}")
    if not 0 < options.scale <= 1 or (options.runs is not None and options.runs < 1):
        parser.error("--scale is above 0 and at most 1, and --runs is at least 1")
    if os.geteuid() != 0:
        parser.error("run as root: it needs a network namespace and test hosts")
    chosen = options.rows or ROWS.keys() - ON_REQUEST
    options.rows = [name for name in ROWS if name in chosen]
    return options


def install():
    """Both programs. pip has compiled the bytecode of all but this checkout."""
    compileall.compile_dir(REPO / "localsalt", quiet=1)
    return [
        Program("localsalt", BIN, ("localsalt", "agent")),
        Program("salt", salt_venv() / "bin", ("salt-minion",)),
    ]


def leave_the_network():
    """From here on, this process and all that it starts have only a loopback of their own."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise SystemExit(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def measure(bench):
    """The table's rows by name, and the names of those whose runs went wrong."""
    results, invalid = {}, []
    for name in bench.options.rows:
        started = time.monotonic()
        try:
            found = list(ROWS[name](bench))
        except Invalid as problem:
            print(f"{name}: {problem}", file=sys.stderr)
            found = [table.Row(name, "a run did not do its work", met=False)]
            invalid.append(name)
        print(f"{name} took {time.monotonic() - started:.0f} s", *found, sep="\n", file=sys.stderr)
        results[name] = found
    return results, invalid


def report(results, invalid, load, options):
    """Returns the exit status."""
    rows = [row for found in results.values() for row in found]
    caption = f"From `make bench` on {table.hardware()}. The peers are {peers.versions()}."
    loads = f"The load average was {load:.1f} before and {os.getloadavg()[0]:.1f} after."
    print(f"\n{table.with_targets(rows)}\n\n{caption} {loads}", flush=True)
    if options.write:
        valid = {name: found for name, found in results.items() if name not in invalid}
        table.replace_in(PAGE, valid, ROWS, caption)
    if invalid:
        print(f"there are no figures for {', '.join(invalid)}; see above", file=sys.stderr)
        return 2
    return int(any(row.met is False for row in rows))


def main():
    options = read_options()
    os.umask(0o022)
    programs = install()
    peers.unpack()
    if "host" in options.rows:
        build_image()
    leave_the_network()
    load = os.getloadavg()[0]
    with (
        tempfile.TemporaryDirectory() as top,
        HttpServer(top, tls=False) as git,  # Salt refuses git:// addresses
        Keyring() as keyring,
    ):
        results, invalid = measure(Bench(programs, Path(top).resolve(), git, keyring, options))
        return report(results, invalid, load, options)  # now: removing the trees is slow


if __name__ == "__main__":
    raise SystemExit(main())
