"""The results, as Markdown."""

import os
import platform
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

START, END = "<!-- bench: start -->", "<!-- bench: end -->"


class Row(NamedTuple):
    """A line of the table. `theirs` is the figure of the program that `peer` names."""

    measure: str
    ours: str
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None
    peer: str = "Salt"
    cpu: str = ""

    def figures(self):
        theirs = self.theirs and f"{self.peer}: {self.theirs}"
        return f"| {self.measure} | {self.ours} | {theirs} | {self.ratio} |"

    def __str__(self):
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"{self.figures()} {self.cpu} | {self.target} | {verdict} |"


def megabytes(size):
    return f"{size / 1e6:.1f} MB"


def seconds(time):
    return f"{time:.{3 if time < 1 else 2 if time < 10 else 1}f} s"


def spent(cost):
    return f"{seconds(cost.wall)}, {megabytes(cost.peak)}"


def faster(measure, ours, theirs, times=None, peer="Salt"):
    """A row of two costs. Its target, if it has one, is to be so many `times` as fast."""
    ratio = theirs.wall / ours.wall
    shown = f"{ratio:.{2 if ratio < 3 else 1}f}x"
    cpu = f"{seconds(ours.cpu)} and {seconds(theirs.cpu)}"
    row = Row(measure, spent(ours), spent(theirs), shown, peer=peer, cpu=cpu)
    return row._replace(target=f"{times}x", met=ratio >= times) if times else row


def smaller(measure, ours, salt, share):
    ratio = ours / salt
    sizes = megabytes(ours), megabytes(salt)
    return Row(measure, *sizes, f"{ratio:.1%}", f"at most {share:.0%}", ratio <= share)


def hardware():
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()}), "
        f"{memory / 1e9:.0f} GB, {platform.freedesktop_os_release()['PRETTY_NAME']}, "
        f"Python {platform.python_version()}"
    )


def with_targets(rows):
    head = "| measure | localsalt | peer | ratio | CPU | target | met |"
    return "\n".join([head, "|---" * 7 + "|", *map(str, rows)])


def replace_in(page, results, order, caption):
    """Put the figures of `results`, which has rows by name, into the page's table.

    The figures of other names stay. Each line ends in a comment with its name, by which a later
    run finds it.
    """
    before, _, rest = page.read_text().partition(START)
    old, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} needs the lines {START} and {END}; it was left as it is")
    lines = ["| measure | localsalt | peer | ratio |", "|---" * 4 + "|"]
    for name in order:
        mark = f"<!--{name}--> |"
        if name in results:
            lines += [row.figures().removesuffix(" |") + mark for row in results[name]]
        else:
            lines += [line for line in old.splitlines() if line.endswith(mark)]
    text = "\n".join([*lines, "", textwrap.fill(caption, 100, break_on_hyphens=False)])
    page.write_text(f"{before}{START}\n\n{text}\n\n{END}{after}")
