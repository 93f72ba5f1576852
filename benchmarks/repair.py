"""Measures the time from an edit until the file is back and Apache has reloaded, on a test host.

    python -m benchmarks.repair [--states 1000] [--secrets 50 0] [--edits 15]

Needs root. Exits with 1 if a median is not under a second.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from benchmarks import workload
from tests.support.gitrepo import GitRepo
from tests.support.host import Host, build_image, wait_for
from tests.support.keys import Keyring

TARGET = 1.0
TOP, KEYS = "/srv/apps", "/etc/salt/gpgkeys"
WEB = f"""
/etc/apache2/conf-enabled/apps.conf:
  file.managed: [contents: IncludeOptional {TOP}/*/site.conf]
apache2:
  service.running:
    - reload: true
    - watch: [file: /etc/apache2/conf-enabled/apps.conf, file: {TOP}/*/site.conf]
"""
# Runs on the host. Apache logs this line when it serves with its new config.
STOPWATCH = """
import pathlib, sys, time
file, log = pathlib.Path(sys.argv[1]), pathlib.Path("/var/log/apache2/error.log")
reloads = lambda: log.read_text().count("resuming normal operations")
good, before, start = file.read_text(), reloads(), time.monotonic()
file.write_text("# edited")
while file.read_text() != good or reloads() == before:
    assert time.monotonic() - start < 60, "it was not repaired"
    time.sleep(0.01)
print(time.monotonic() - start)
"""


def set_up(host, top, apps, secrets, keyring):
    states, pillar = GitRepo(top / "states.git"), GitRepo(top / "pillar.git")
    states.commit(workload.states(apps, TOP, ["web"]) | {"web.sls": WEB})
    pillar.commit(workload.pillar(apps, secrets, keyring))
    host.serve_git(states)
    host.install("apache2")
    host.run("mkdir", "-p", "-m", "700", KEYS)
    host.run("gpg", "--homedir", KEYS, "--batch", "--import", stdin=keyring.secret_key())
    config = workload.config("git://127.0.0.1/states.git", "git://127.0.0.1/pillar.git", KEYS)
    host.write("/etc/salt/minion", json.dumps(config | {"localsalt": {"watch": True}}))
    host.run("localsalt", "apply")
    host.start_agent()


def is_idle(host, repairs):
    status = json.loads(host.read("/run/localsalt/agent.json") or "{}")
    watch = status.get("parts", {}).get("watch", {})
    return watch.get("watched") and watch["repairs"] == repairs and not status["running"]


def measure(apps, secrets, edits):
    with tempfile.TemporaryDirectory() as top, Keyring() as keyring, Host([top]) as host:
        set_up(host, Path(top), apps, secrets, keyring)
        times = []
        for app in workload.names(apps)[:edits]:  # those with a secret, if any has one
            wait_for(lambda: is_idle(host, len(times)))
            done = host.run("python3", "-c", STOPWATCH, f"{TOP}/{app}/site.conf")
            times.append(float(done.stdout))
        return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--states", type=int, default=1000)
    parser.add_argument("--secrets", type=int, nargs="+", default=[50, 0])
    parser.add_argument("--edits", type=int, default=15)
    options = parser.parse_args()
    build_image()
    medians = []
    for secrets in options.secrets:
        times = measure(options.states // workload.STATES_AN_APP, secrets, options.edits)
        medians.append(statistics.median(times))
        print(
            f"{options.states} states, {secrets} secrets: median {medians[-1]:.2f} s, "
            f"{min(times):.2f} to {max(times):.2f} s over {len(times)} edits; "
            f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores",
            flush=True,
        )
    return int(max(medians) >= TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
