"""localsalt and Salt, and the scratch folders in which they take turns."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks import workload
from benchmarks.compare import checks
from tests.support.gitrepo import GitRepo

STOPWATCH = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py")]
# Salt would otherwise look for a master and for names in the DNS, which could only slow it.
SETTINGS = {
    "id": "bench",
    "file_client": "local",
    "master": "127.0.0.1",
    "master_type": "disable",
    "enable_fqdns_grains": False,
}


class Program(NamedTuple):
    name: str
    bin: Path
    agent: tuple[str, ...]


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak: float  # bytes resident in the largest process

    @classmethod
    def of(cls, name, status, stdout, stderr):
        """From a run under `STOPWATCH`, which must have succeeded."""
        problem = f"{name} ended with status {status}:\n{stdout[-1500:]}{stderr[-1500:]}"
        checks.require(status == 0, problem)
        return cls(*map(float, stderr.splitlines()[-1].split()))


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def in_turn(sides, runs, measure):
    """Each side's median. They alternate, so that a change in the load falls on all of them."""
    rounds = [[measure(side) for side in sides] for _ in range(runs)]
    return [median(costs) for costs in zip(*rounds, strict=True)]


class Scratch:
    """The folders for one program's config, cache and managed files."""

    def __init__(self, name, folder):
        self.name = name
        self.top = folder / name
        self.etc, self.root, self.files = (self.top / name for name in ("etc", "root", "files"))
        self._work = folder / "work"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.top), "LANG": "C.UTF-8"}
        self.etc.mkdir(parents=True)
        self.forget()

    def forget(self):
        for folder in (self.root, self.files):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()

    def run(self, *argv):
        """The cost and output of a command, which must succeed.

        All programs manage the same paths, so each has its files at `work` for its turn.
        """
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        self.files.rename(self._work)
        try:
            done = subprocess.run([*STOPWATCH, *argv], env=self.env, **streams)
        finally:
            self._work.rename(self.files)
        return Cost.of(self.name, done.returncode, done.stdout, done.stderr), done.stdout


class Side(Scratch):
    """localsalt or Salt, with its config."""

    def __init__(self, program, folder, config):
        super().__init__(program.name, folder)
        self.program = program
        options = SETTINGS | config | {"root_dir": self.root}
        (self.etc / "minion").write_text(json.dumps(options, default=str))

    def call(self, *args):
        """The cost and output of a `salt-call`."""
        return self.run(self.program.bin / "salt-call", "--local", "-c", self.etc, *args)

    def first_run(self, states, *args):
        self.forget()
        cost, output = self.call("state.apply", *args)
        checks.require_summary(output, states, changes=True)
        return cost

    def run_without_change(self, states):
        before = checks.stamps(self.files)
        cost, output = self.call("state.apply")
        checks.require_summary(output, states, changes=False)
        checks.require_same(before, checks.stamps(self.files), f"{self.program.name} touched files")
        return cost


def require_same_files(ours, salt):
    left = checks.listing(ours.files), checks.listing(salt.files)
    checks.require_same(*left, "the two left different files")


class Bench:
    """What the rows share. `programs` is localsalt, then Salt."""

    def __init__(self, programs, top, git, keyring, options):
        self.programs = programs
        self.top = top
        self.git = git
        self.keyring = keyring
        self.options = options
        self.trees = {}
        self.repos = {}

    def runs(self, usual):
        return self.options.runs or usual

    def scaled(self, number):
        return max(1, round(number * self.options.scale))

    def publish(self, name, states, pillar):
        """Commits both trees, and returns the config that reads them."""
        self.repos[name] = GitRepo(self.top / name / "states.git")
        self.repos[name].commit(states)
        GitRepo(self.top / name / "pillar.git").commit(pillar)
        urls = (self.git.url(f"{name}/{repo}.git") for repo in ("states", "pillar"))
        return workload.config(*urls, self.keyring.folder)

    def work(self, name):
        return self.top / name / "work"

    def sides(self, name, config):
        return [Side(program, self.top / name, config) for program in self.programs]
