"""Runs that find nothing to change, beside CFEngine and Puppet, from local trees.

The peers are Debian 12's packages, unpacked and not installed. Before it is timed, each program
must repair a file whose content was changed with its size and time kept. That shows that it
compares content, and that no lock makes it skip work.
"""

import os
import re
import subprocess

from benchmarks import workload
from benchmarks.compare import checks, policies
from benchmarks.compare.programs import Scratch, Side, in_turn, require_same_files
from benchmarks.compare.table import faster
from tests.support import master
from tests.support.debs import unpacked

PACKAGES = """
    cfengine3 libpromises3 liblmdb0 libpcre3 libvirt0 libssh-4 libyajl2
    puppet-agent facter hiera ruby3.1 libruby3.1 ruby-rubygems rubygems-integration ruby-augeas
    libaugeas0 ruby-concurrent ruby-deep-merge ruby-hocon ruby-rbtree ruby-semantic-puppet
    ruby-shadow ruby-sorted-set ruby-thor
"""


def unpack():
    return unpacked("peers", PACKAGES)


def versions():
    """The names and versions of all three peers."""
    agent = [unpack() / "usr/bin/cf-agent", "--version"]
    cfengine = subprocess.check_output(agent, env=_libraries(), text=True).split()[-1]
    source = (unpack() / "usr/lib/ruby/vendor_ruby/puppet/version.rb").read_text()
    puppet = re.search(r"PUPPETVERSION = '(.*)'", source)[1]
    return f"Salt {master.VERSION}, CFEngine {cfengine} and Puppet {puppet}"


def _libraries():
    return {"LD_LIBRARY_PATH": _paths("usr/lib", "usr/lib/*-gnu*", "lib/*-gnu*")}


def _paths(*patterns):
    return ":".join(str(path) for pattern in patterns for path in sorted(unpack().glob(pattern)))


def _write(top, files):
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)


class Localsalt(Side):
    def __init__(self, bench, folder, apps):
        states, pillar = folder / "states", folder / "pillar"
        _write(states, workload.states(apps, folder / "work", only_files=True))
        _write(pillar, workload.pillar(apps))
        roots = {"file_roots": {"base": [states]}, "pillar_roots": {"base": [pillar]}}
        super().__init__(bench.programs[0], folder, roots)

    def converge(self):
        return self.call("state.apply")[0]


class Peer(Scratch):
    def __init__(self, name, folder):
        super().__init__(name, folder)
        self.env |= _libraries()


class CFEngine(Peer):
    """The policy is in its usual place, where `cf-agent` validates it only after it changes."""

    def __init__(self, folder, apps):
        super().__init__("CFEngine", folder)
        self.env["CFENGINE_TEST_OVERRIDE_WORKDIR"] = str(self.root)
        _write(self.root / "inputs", policies.cfengine(apps, folder / "work"))
        (self.root / "bin").symlink_to(unpack() / "usr/bin")
        self.run(self.root / "bin/cf-key")
        self.run(self.root / "bin/cf-promises", "--tag-release", self.root / "inputs")

    def converge(self):
        cost, output = self.run(self.root / "bin/cf-agent", "--no-lock")
        checks.require(not output, f"CFEngine said:\n{output[-1500:]}")
        return cost


class Puppet(Peer):
    def __init__(self, folder, apps):
        super().__init__("Puppet", folder)
        self.env["RUBYLIB"] = _paths(
            "usr/lib/ruby/vendor_ruby",
            "usr/lib/*-gnu*/ruby/vendor_ruby/3.*",
            "usr/lib/ruby/3.*",
            "usr/lib/*-gnu*/ruby/3.*",
        )
        self.env["GEM_PATH"] = _paths(
            "usr/lib/ruby/gems/3.*", "usr/share/rubygems-integration/*", "usr/lib/*/rubygems-*/3.*"
        )
        self._environment = self.etc / "code/environments/production"
        _write(self._environment, policies.puppet(apps, folder / "work"))

    def converge(self):
        folders = ("vardir", "logdir", "rundir", "ssldir", "publicdir")
        options = [f"--{name}={self.root / name}" for name in folders]
        options += [f"--confdir={self.etc}", f"--codedir={self.etc / 'code'}", "--no-report"]
        program = [unpack() / "usr/bin/ruby3.1", unpack() / "usr/bin/puppet"]
        return self.run(*program, "apply", *options, self._environment / "manifests")[0]


def _spoil(file):
    status = file.stat()
    file.write_bytes(b"x" * status.st_size)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def _prepare(side):
    side.converge()
    wanted = checks.listing(side.files)
    for name in ("app.conf", "README"):
        checks.require((side.files / "app0000" / name).exists(), f"{side.name} made no {name}")
        _spoil(side.files / "app0000" / name)
    side.converge()
    checks.require_same(wanted, checks.listing(side.files), f"{side.name} did not repair files")


def _no_change(side):
    before = checks.stamps(side.files)
    cost = side.converge()
    checks.require_same(before, checks.stamps(side.files), f"{side.name} touched files")
    return cost


def _compare(bench, peer, files, runs, target=None):
    apps, runs = bench.scaled(files / workload.FILES_AN_APP), bench.runs(runs)
    folder = bench.top / f"{peer.__name__.lower()}{files}"
    sides = [Localsalt(bench, folder, apps), peer(folder, apps)]
    for side in sides:
        _prepare(side)
    costs = in_turn(sides, runs, _no_change)
    require_same_files(*sides)
    measure = f"no change, {apps * workload.FILES_AN_APP:,} files (n={runs})"
    yield faster(measure, *costs, target, sides[1].name)


def cfengine_small(bench):
    return _compare(bench, CFEngine, 100, runs=21, target=0.9)


def cfengine_large(bench):
    return _compare(bench, CFEngine, 1000, runs=11, target=2)


def puppet_small(bench):
    return _compare(bench, Puppet, 100, runs=3)


def puppet_large(bench):
    return _compare(bench, Puppet, 1000, runs=3)
