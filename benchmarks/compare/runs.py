"""The rows that time `salt-call` on this machine.

Both programs have one commit and one config. States come from gitfs and pillar from git_pillar,
over HTTP on loopback. Salt has its defaults and pygit2, apart from `SETTINGS` in programs.py. A
cold run has no clone, cache or managed files; localsalt syncs each file that it writes, so that
row depends on the disk. CPU time includes the children that a run waits for, and so not the
`gpg-agent` that Salt uses.
"""

import re

from benchmarks import workload
from benchmarks.compare import checks
from benchmarks.compare.programs import Side, in_turn, median, require_same_files
from benchmarks.compare.table import Row, faster, smaller, spent
from localsalt.gitops.confirmation.rehearsing import NEXT_CYCLE

MOST_GROWTH = 11


class Tree:
    """The workload at one size, with a side for each program."""

    def __init__(self, bench, apps, secrets):
        self.name = name = f"apps{apps}"
        apps = bench.scaled(apps)
        secrets = min(apps, bench.scaled(secrets))
        self.states = apps * workload.STATES_AN_APP
        self.label = f"{self.states:,} states, {secrets} secrets"
        states = workload.states(apps, bench.work(name))
        self.config = bench.publish(name, states, workload.pillar(apps, secrets, bench.keyring))
        self.ours, self.salt = self.sides = bench.sides(name, self.config)

    @classmethod
    def shared(cls, bench, apps, secrets):
        """Rows share a tree, since Salt is slow to converge one."""
        if apps not in bench.trees:
            bench.trees[apps] = cls(bench, apps, secrets)
        return bench.trees[apps]

    def first_run(self, side):
        return side.first_run(self.states)

    def no_change(self, side):
        if not any(side.files.iterdir()):
            self.first_run(side)
        return side.run_without_change(self.states)

    def compare(self, runs, measure):
        costs = in_turn(self.sides, runs, measure)
        require_same_files(*self.sides)
        return costs


def ping(bench):
    def answer(side):
        cost, output = side.call("test.ping")
        checks.require(output.split() == ["local:", "True"], f"test.ping printed {output!r}")
        return cost

    sides, runs = bench.sides("ping", {}), bench.runs(11)
    in_turn(sides, 1, answer)  # makes their folders, and fills the page cache
    yield faster(f"`test.ping` (n={runs})", *in_turn(sides, runs, answer), 6)


def small(bench):
    tree, runs = Tree.shared(bench, 10, 10), bench.runs(5)
    yield faster(f"no change, {tree.label} (n={runs})", *tree.compare(runs, tree.no_change), 10)


def cold(bench):
    tree, runs = Tree.shared(bench, 100, 50), bench.runs(2)
    costs = tree.compare(runs, tree.first_run)
    yield faster(f"first run, cold cache, {tree.label} (n={runs})", *costs, 8)


def large(bench):
    tree, runs = Tree.shared(bench, 100, 50), bench.runs(3)
    ours, salt = tree.compare(runs, tree.no_change)
    yield faster(f"no change, {tree.label} (n={runs})", ours, salt, 50)
    yield smaller("peak memory of that", ours.peak, salt.peak, 0.5)


def commit(bench):
    """`localsalt apply` and `salt-call state.apply` take the same one-line commits.

    Each commit changes a line of one app's SLS, and so the mode of a file. localsalt fetches it,
    runs it and confirms it in a second process. It has a side of its own, whose records are those
    of a host that only ever ran `apply`.
    """
    tree, runs = Tree.shared(bench, 100, 50), bench.runs(2)
    repo, rounds = bench.repos[tree.name], []
    ours = Side(bench.programs[0]._replace(name="cycles"), bench.top / tree.name, tree.config)
    _localsalt(ours, "apply")
    if not any(tree.salt.files.iterdir()):
        tree.first_run(tree.salt)
    for number in range(runs):
        sls = repo.work / "app0000/init.sls"
        mode = "0640" if number % 2 else "0600"
        text = re.sub(r"mode: '06\d0'", f"mode: '{mode}'", sls.read_text(), count=1)
        repo.commit({"app0000/init.sls": text})
        cost = _localsalt(ours, "apply")[0]
        _require_confirmed(ours)
        salts, output = tree.salt.call("state.apply")
        checks.require_summary(output, tree.states, changes=True)
        taken = (ours.files / "app0000/app.conf").stat().st_mode & 0o777 == int(mode, 8)
        checks.require(taken, "localsalt did not take the commit")
        require_same_files(ours, tree.salt)
        rounds.append((cost, salts))
    if runs % 2:  # the other rows' side has yet to take the last commit
        tree.ours.call("state.apply")
    costs = map(median, zip(*rounds, strict=True))
    yield faster(f"a one-line commit, confirmed, {tree.label} (n={runs})", *costs, 25)


def _localsalt(side, *args):
    return side.run(side.program.bin / "localsalt", "-c", side.etc, *args)


def _require_confirmed(side):
    last_run = _localsalt(side, "status", "--json")[1]
    checks.require(NEXT_CYCLE in last_run, f"localsalt did not confirm the commit:\n{last_run}")


def growth(bench):
    trees, runs = [Tree.shared(bench, 100, 50), Tree.shared(bench, 1000, 50)], bench.runs(3)
    base, huge = in_turn(trees, runs, lambda tree: tree.no_change(tree.ours))
    ratio = huge.wall / base.wall
    yield Row(
        f"no change, {trees[1].label} (n={runs})",
        spent(huge),
        ratio=f"{ratio:.1f} times that of {trees[0].states:,}",
        target=f"at most {MOST_GROWTH}",
        met=ratio <= MOST_GROWTH,
    )
