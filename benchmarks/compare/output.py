"""A state whose command prints 200 MB, beside one that prints 20 MB."""

import re

from benchmarks.compare import checks
from benchmarks.compare.programs import Side, in_turn
from benchmarks.compare.table import Row, megabytes, seconds

FLAT = 5e6  # bytes of growth
LINE = "a line of about the length that a build or a backup prints"


def _printing(side, size):
    command = f"echo START; yes {LINE} | head -c {size}000000; echo END"
    cost, output = side.call("state.single", "cmd.run", command)
    checks.require_summary(output, 1, changes=True)
    is_cut = re.search(r"^ +START$.* bytes of output.*END$", output, re.DOTALL | re.MULTILINE)
    checks.require(is_cut, "the result lacks the start, the end or word of the cut")
    return cost


def output(bench):
    side, runs = Side(bench.programs[0], bench.top / "output", {}), bench.runs(3)
    small, big = in_turn([20, 200], runs, lambda size: _printing(side, size))
    yield Row(
        f"a command that prints 200 MB (n={runs})",
        f"{seconds(big.wall)}, {megabytes(big.peak)} ({megabytes(small.peak)} for 20 MB)",
        target=f"flat: within {FLAT / 1e6:g} MB, and the cut is stated",
        met=big.peak - small.peak <= FLAT,
    )
