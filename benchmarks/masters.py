"""A ping of many hosts from a real salt-master, and their memory: ours, then Salt's own minions.

    python -m benchmarks.masters [HOSTS] [--pings N] [--only localsalt|salt]

Everything runs on this machine, so the hosts share its cores, and the pages of their programs.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

from tests.support.agent import read
from tests.support.attached import AttachedAgent
from tests.support.master import VERSION, Master

STARTING_AT_ONCE = 4
SETTLE_SECONDS = 10


def start_localsalt(stack, master, host):
    return stack.enter_context(host).start().process.pid


def start_salt(stack, master, host):
    address, port = master.address.split(":")
    options = {"master": address, "master_port": int(port), "user": master.options["user"]}
    host.site.configure(sock_dir="/s", enable_fqdns_grains=False, **options)
    return stack.enter_context(master.minion(host.site.etc)).pid


STARTERS = {"localsalt": start_localsalt, "salt": start_salt}


def family(pid):
    lists = (read(path) for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(it for text in lists for child in text.split() for it in family(child))]


def memory(pid):
    """PSS and private memory of a process, in MB."""
    lines = (line.split() for line in read(f"/proc/{pid}/smaps_rollup").splitlines()[1:])
    sizes = {name: int(size) / 1024 for name, size, _ in lines}
    return sizes.get("Pss:", 0), sizes.get("Private_Clean:", 0) + sizes.get("Private_Dirty:", 0)


def time_a_ping(master, kind, hosts):
    """From the job's announcement to the last return, by the stamps on the master's bus."""
    jid = master.publish(f"{kind}-*", "test.ping")
    returns = [master.returned(jid, host.id, 300) for host in hosts]
    assert all(returned["return"] is True for returned in returns)
    began = datetime.fromisoformat(master.wait_for_event(f"salt/job/{jid}/new")["_stamp"])
    return (max(datetime.fromisoformat(it["_stamp"]) for it in returns) - began).total_seconds()


def measure(master, top, kind, count, pings):
    hosts = [AttachedAgent(top, master, kind, file_client="remote") for _ in range(count)]
    with contextlib.ExitStack() as stack:
        pids = []
        for number, host in enumerate(hosts):
            if number >= STARTING_AT_ONCE:
                wait_for_start(master, hosts[number - STARTING_AT_ONCE])
            pids.append(STARTERS[kind](stack, master, host))
        for host in hosts:
            wait_for_start(master, host)
        time.sleep(SETTLE_SECONDS)
        load = os.getloadavg()[0]
        times = [time_a_ping(master, kind, hosts) for _ in range(pings)]
        time.sleep(SETTLE_SECONDS)
        processes = [member for pid in pids for member in family(pid)]
        pss, private = (sum(sizes) / count for sizes in zip(*map(memory, processes), strict=True))
    print(
        f"{kind}: {count} hosts answer in {statistics.median(times):.2f} s "
        f"(median of {pings}; {min(times):.2f} to {max(times):.2f}; load {load:.1f} before); "
        f"a host is {len(processes) / count:.1f} processes, {pss:.1f} MB PSS, "
        f"{private:.1f} MB private",
        flush=True,
    )


def wait_for_start(master, host):
    master.wait_for_event(f"salt/minion/{host.id}/start", seconds=300)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", type=int, nargs="?", default=50)
    parser.add_argument("--pings", type=int, default=5)
    parser.add_argument("--only", choices=STARTERS)
    args = parser.parse_args()
    print(f"salt-master {VERSION}, {os.cpu_count()} cores")
    with Master(worker_threads=3) as master, tempfile.TemporaryDirectory(prefix="b") as top:
        master.listen()
        for kind in [args.only] if args.only else STARTERS:
            measure(master, Path(top), kind, args.hosts, args.pings)


if __name__ == "__main__":
    main()
