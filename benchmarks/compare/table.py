"""The results, as Markdown."""

import os
import platform
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

START, END = "<!-- bench: start -->", "<!-- bench: end -->"


class Row(NamedTuple):
    measure: str
    ours: str
    salt: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self):
        verdict = {True: "yes", False: "**no**", None: ""}[self.met]
        return f"| {' | '.join([*self[:-1], verdict])} |"


def megabytes(size):
    return f"{size / 1e6:.1f} MB"


def seconds(time):
    return f"{time:.{3 if time < 1 else 2 if time < 10 else 1}f} s"


def spent(cost):
    return f"{seconds(cost.wall)} (CPU {seconds(cost.cpu)}), {megabytes(cost.peak)}"


def faster(measure, ours, salt, times):
    ratio = salt.wall / ours.wall
    return Row(measure, spent(ours), spent(salt), f"{ratio:.1f}x", f"{times}x", ratio >= times)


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


def markdown(rows, salt_version, caption):
    head = f"| measure | localsalt | Salt {salt_version} | ratio | target | met |"
    wrapped = textwrap.fill(caption, 100, break_on_hyphens=False)
    return "\n".join([head, "|---" * 6 + "|", *map(str, rows), "", wrapped])


def replace_in(page, text):
    before, _, rest = page.read_text().partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"{page} needs the lines {START} and {END}; it was left as it is")
    page.write_text(f"{before}{START}\n\n{text}\n\n{END}{after}")
