"""Measures a real host against a real Gitea, counting bytes on a link between two namespaces.

It needs root. The status is 1 if a target is missed, and 2 if a row could not be measured.

It also needs libfaketime, Gitea, 3 GB on a disk in TMPDIR, and a clone on the root file system.
The repositories are private. The server's certificate has an RSA key and one intermediate CA, and
`git daemon` serves git://. Hosts reach it by its address, so no figure includes DNS. Bytes on the
link are all IP packets, both ways; Git's own bytes are what `git upload-pack` reads and writes.
"""

import argparse
import compileall
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

from benchmarks.compare.table import hardware
from benchmarks.links import commit, gate, idle, link, month, slow
from benchmarks.links.figures import table
from benchmarks.links.host import Host
from tests.support.gitea import Gitea
from tests.support.target import REPO

ROWS = {"idle": idle, "commit": commit, "slow": slow, "gate": gate, "month": month}
SCHEMES = ("https", "ssh", "git")
_PROGRAMS = ("gitea", "git", "ssh", "openssl", "ip", "tc", "ss", "unshare", "nsenter")
_INSIDE = "LOCALSALT_LINKS_INSIDE"


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.links", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument(
        "--scheme", action="append", choices=SCHEMES, help="by default all, but HTTPS for month"
    )
    parser.add_argument("--scale", type=float, default=1, help="0.1 is about a tenth of the work")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {', '.join(sorted(unknown))}")
    if not 0 < options.scale <= 1:
        parser.error("--scale must be above 0, and at most 1")
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        parser.error(f"these programs are not on PATH: {', '.join(missing)}")
    if os.geteuid() != 0:
        parser.error("it needs root")
    options.rows = options.rows or list(ROWS)
    return options


def run_in_namespaces():
    """Start again with no network. All processes and mounts end with that run."""
    compileall.compile_dir(REPO / "localsalt", quiet=1)  # as a package has it
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up then too
    unshare = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc"]
    # The shell stays as process 1, to reap what the server and the hosts leave behind.
    argv = [*unshare, "sh", "-c", '"$@"; exit', "sh", sys.executable, "-m", "benchmarks.links"]
    with tempfile.TemporaryDirectory(prefix="localsalt-links-") as top:
        os.chmod(top, 0o755)  # for the server's account
        env = os.environ | {_INSIDE: "1", "TMPDIR": top}
        return subprocess.run([*argv, *sys.argv[1:]], env=env).returncode


def note(text):
    """Show progress, apart from the tables."""
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr)


def measure(gitea, name, scheme, scale):
    """A row's figures over one scheme, or None if it failed."""
    note(f"measuring {name} over {scheme}")
    try:
        with Host(gitea, scheme) as host:
            figures = ROWS[name].measure(host, scale)
    except Exception:
        note(f"{name} over {scheme} was not measured:\n{traceback.format_exc()}")
        return None
    note(f"{name} over {scheme}: {'; '.join(map(str, figures))}")
    return figures


def show(name, results):
    """Print a row's table, and return the exit status that it calls for."""
    measured = {scheme: figures for scheme, figures in results.items() if figures}
    if measured:
        print(f"{table(ROWS[name].TITLE, measured)}\n", flush=True)
    if len(measured) < len(results):
        return 2
    return int(any(figure.met is False for figures in measured.values() for figure in figures))


def main():
    options = parse_arguments()
    if _INSIDE not in os.environ:
        return run_in_namespaces()
    link.set_up_server_side()
    load, statuses = os.getloadavg()[0], []
    with Gitea(link.SERVER) as gitea, gitea.git_daemon(), ThreadPoolExecutor() as beside:

        def schemes(name):
            return options.scheme or (["https"] if name == "month" else SCHEMES)

        # The slow row mostly waits, so it runs beside the others.
        waiting = {
            scheme: beside.submit(measure, gitea, "slow", scheme, options.scale)
            for scheme in (schemes("slow") if "slow" in options.rows else ())
        }
        for name in (name for name in options.rows if name != "slow"):
            results = {one: measure(gitea, name, one, options.scale) for one in schemes(name)}
            statuses.append(show(name, results))
        statuses.append(show("slow", {scheme: it.result() for scheme, it in waiting.items()}))
    if options.scale != 1:
        print(f"Scaled by {options.scale:g}: the titles and targets are those of the whole work.")
    print(f"On {hardware()}; load average {load:.1f} before and {os.getloadavg()[0]:.1f} after.")
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main())
