"""Packages, services and users, on a test host for each program.

Each program converges a Debian host of its own, with a state for each package, service and user.
The packages are installed already, and the users' password hashes are gpg values.
"""

import contextlib
import json
import sys

from benchmarks.compare import checks
from benchmarks.compare.programs import SETTINGS, STOPWATCH, Cost, in_turn
from benchmarks.compare.table import faster
from benchmarks.workload import config
from tests.support.gitrepo import GitRepo
from tests.support.host import Host, wait_for
from tests.support.keys import block
from tests.support.target import REPO

KEYS = "/etc/salt/gpgkeys"
URLS = [f"http://127.0.0.1:8080/{name}.git" for name in ("states", "pillar")]
GIT_SERVER = """
import signal, sys
from tests.support.gitservers import HttpServer
server = HttpServer(sys.argv[1], tls=False)
server.port = 8080
server.start()
signal.pause()
"""
STATES = """
{% for name in pillar.packages %}
package-{{ name }}:
  pkg.installed: [name: {{ name }}]
{% endfor %}
{% for name in pillar.services %}
{{ name }}:
  service.running: [enable: true]
{% endfor %}
{% for name, user in pillar.users.items() %}
{{ name }}:
  user.present:
    - uid: {{ user.uid }}
    - shell: /bin/bash
    - password: '{{ user.password }}'
{% endfor %}
"""
UNITS = r"""
for name; do
    printf '[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n' \
        >/etc/systemd/system/$name.service
done
systemctl daemon-reload
"""
FACTS = {
    "packages": "dpkg-query -W",
    "accounts": "cat /etc/passwd /etc/group; cut -d: -f1,2 /etc/shadow",
    "homes": "find /home -printf '%p %M %u %g\\n' | sort",
    "services": "systemctl show -p Id,ActiveState,UnitFileState 'bench*' | sort",
}
STAMPS = {
    "files": "stat -c '%n %i %y' /etc/passwd /etc/group /etc/shadow /var/lib/dpkg/status",
    "processes": "systemctl show -p MainPID 'bench*' | sort",
}


def _pillar(packages, services, users, keyring):
    lines = ["#!yaml|gpg", f"packages: {packages}", f"services: {services}", "users:"]
    for number in range(users):
        password = block("password", keyring.encrypt(f"$6$bench${number:086}"))
        lines += [f"  user{number}:", f"    uid: {2000 + number}"]
        lines += [f"    {line}" for line in password.splitlines()]
    return {"top.sls": "base: {'*': [system]}", "system.sls": "\n".join(lines) + "\n"}


def _set_up(host, folder, services, keyring):
    python = [f"--working-directory={REPO}", sys.executable]
    host.run("systemd-run", *python, "-c", GIT_SERVER, folder)
    wait_for(lambda: host.run("git", "ls-remote", URLS[0], check=False).status == 0)
    host.run("mkdir", "-p", "-m", "700", KEYS)
    host.run("gpg", "--homedir", KEYS, "--batch", "--import", stdin=keyring.secret_key())
    host.run("sh", "-ec", UNITS, "sh", *services)
    host.write("/etc/salt/minion", json.dumps(SETTINGS | config(*URLS, KEYS)))


def _read(host, scripts):
    return {name: host.sh(script) for name, script in scripts.items()}


def _apply(program, host, states, changes):
    before = _read(host, STAMPS)
    done = host.run(*STOPWATCH, program.bin / "salt-call", "--local", "state.apply", check=False)
    cost = Cost.of(program.name, done.status, done.stdout, done.stderr)
    checks.require_summary(done.stdout, states, changes)
    if not changes:
        checks.require_same(before, _read(host, STAMPS), f"{program.name} touched the host")
    return cost


def system(bench):
    packages, services, users = counts = [bench.scaled(number) for number in (50, 20, 10)]
    folder, runs = bench.top / "system", bench.runs(3)
    states, pillar = GitRepo(folder / "states.git"), GitRepo(folder / "pillar.git")
    units = [f"bench{number}" for number in range(services)]
    with contextlib.ExitStack() as stack:
        hosts = [stack.enter_context(Host([folder, one.bin.parent])) for one in bench.programs]
        installed = hosts[0].sh("dpkg-query -Wf '${Package} '").split()[:packages]
        states.commit({"top.sls": "base: {'*': [system]}", "system.sls": STATES})
        pillar.commit(_pillar(installed, units, users, bench.keyring))
        sides = list(zip(bench.programs, hosts, strict=True))
        for program, host in sides:
            _set_up(host, folder, units, bench.keyring)
            _apply(program, host, sum(counts), changes=True)
        costs = in_turn(sides, runs, lambda side: _apply(*side, sum(counts), changes=False))
        checks.require_same(*(_read(host, FACTS) for host in hosts), "the two hosts differ")
    what = f"{packages} packages, {services} services, {users} users"
    yield faster(f"no change on a test host: {what} (n={runs})", *costs, 15)
