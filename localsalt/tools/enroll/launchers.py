"""Tells which installation of localsalt a command or a unit starts."""

from __future__ import annotations

import os
import re
import shlex
from typing import NamedTuple

from localsalt.host import agent_unit, commands

PYTHON_VARIABLE = "LOCALSALT_PYTHON"  # names the interpreter for a tree that has none
PACKAGE_HOME = "/usr/lib/localsalt"
LINKS = "/usr/local/bin"
# What `bake --enroll` puts in LINKS when it has copied a Python into the image.
_WRAPPER = re.compile(rf'#!/bin/sh\nexport {PYTHON_VARIABLE}=(\S+)\nexec (\S+) "\$@"\n')
_WORD = r'(?:"[^"]*"|[^\s"]+)'
_EXEC_START = re.compile(rf"[-:+!]*({_WORD})(\s+-m\s+localsalt)?(\s.*)")


class Launcher(NamedTuple):
    """A program that starts localsalt, with every link and wrapper resolved."""

    path: str
    python: str | None = None

    @property
    def tree(self) -> str:
        """The folder that has its bin/."""
        return os.path.dirname(os.path.dirname(self.path))

    @property
    def is_packaged(self) -> bool:
        return self.path.startswith(f"{os.path.realpath(PACKAGE_HOME)}/")


class Start(NamedTuple):
    """How a unit starts the agent."""

    program: str
    arguments: str  # as they are written, with the space before them
    launcher: Launcher


def behind(program: str) -> Launcher:
    """What `program` comes to."""
    try:
        with open(program, errors="replace") as stream:
            wrapper = _WRAPPER.fullmatch(stream.read(1000))
    except OSError:
        wrapper = None
    if wrapper:
        return Launcher(os.path.realpath(wrapper[2]), wrapper[1])
    return Launcher(os.path.realpath(program))


def start_of(unit_text: str) -> Start | None:
    """None if the unit starts some other program, such as a script of the user's."""
    unit = agent_unit.Unit(unit_text, enabled=False, active_state="", has_job=False)
    found = _EXEC_START.fullmatch(unit.command)
    if found is None:
        return None
    program = agent_unit.unquoted(found[1])
    if os.path.basename(program) != "localsalt" and not found[2]:
        return None
    launcher = behind(commands.which(program) or program)
    for line in unit.settings("Environment"):
        for named in re.findall(rf'"{PYTHON_VARIABLE}=([^"]*)"|{PYTHON_VARIABLE}=(\S+)', line):
            launcher = launcher._replace(python=agent_unit.unquoted("".join(named)))
    return Start(program, found[3], launcher)


def naming_python(script: str, python: str) -> str:
    """The text of a tree's launcher, changed so that it always takes that interpreter."""
    first, _, rest = script.partition("\n")
    return f"{first}\n{PYTHON_VARIABLE}={shlex.quote(python)}\n{rest}"
