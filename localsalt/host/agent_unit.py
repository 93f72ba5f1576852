"""The systemd unit that runs the agent, as systemd has it now."""

from __future__ import annotations

import os
import re
import sys
from typing import NamedTuple

from localsalt.core.config import DEFAULT_DIR, Config
from localsalt.host import commands

NAME = "localsalt.service"
ALIAS = "salt-minion.service"  # the packages give it this name too
TIMEOUT = 120  # seconds, for systemctl
_SHOWN = "LoadState,ActiveState,Job"


class Unit(NamedTuple):
    text: str  # with its drop-ins; empty if systemd cannot load it
    enabled: bool  # it starts at boot
    active_state: str
    has_job: bool  # systemd is about to start or stop it

    @property
    def is_stopped(self) -> bool:
        return self.active_state in ("inactive", "failed") and not self.has_job

    @property
    def command(self) -> str:
        """Its `ExecStart`, as written."""
        return self.setting("ExecStart")

    def setting(self, name: str) -> str:
        """The last value of a setting; empty if it has none."""
        return ["", *self.settings(name)][-1]

    def settings(self, name: str) -> list[str]:
        """The values of a setting that may be repeated. An empty one clears those before it."""
        values: list[str] = []
        for value in re.findall(rf"(?m)^\s*{name}\s*=(.*)$", self.text.replace("\\\n", " ")):
            values = [*values, value.strip()] if value.strip() else []
        return values


def obstacle(config: Config) -> str | None:
    """Why this process cannot give the config a service."""
    if config["root_dir"] != "/":
        return "root_dir is set, so this config is not the whole machine's"
    if os.geteuid() != 0:
        return "that needs root"
    if not os.path.isdir("/run/systemd/system") or not commands.which("systemctl"):
        return "systemd is not running here"
    return None


def read_unit(afresh: bool = False) -> Unit:
    """The unit. `afresh` has systemd read its files first, as the next boot would.

    Its own word on whether that is needed misses a new folder of drop-ins.
    """
    if afresh:
        commands.run(["systemctl", "daemon-reload"], timeout=TIMEOUT)
    done = commands.run(["systemctl", "show", "--property", _SHOWN, NAME], timeout=TIMEOUT)
    shown = dict(line.partition("=")[::2] for line in done.stdout.splitlines())
    text = ""
    if shown.get("LoadState") == "loaded":
        text = commands.run(["systemctl", "cat", NAME], timeout=TIMEOUT).stdout
    # `show` remembers its answer, and so misses a link that a state has removed by itself.
    enabled = commands.run(["systemctl", "is-enabled", NAME], timeout=TIMEOUT).stdout.strip()
    return Unit(text, enabled == "enabled", shown.get("ActiveState", ""), bool(shown.get("Job")))


def is_loadable(name: str) -> bool:
    """Whether systemd accepts the file of some unit."""
    argv = ["systemctl", "show", "--property=LoadState", "--value", name]
    return commands.run(argv, timeout=TIMEOUT).stdout.strip() == "loaded"


def config_dir_of(unit: str) -> str:
    """The config folder that the text of a unit starts the agent with."""
    word = r"""("[^"]*"|'[^']*'|[^\s"']+)"""
    starts = re.findall(r"(?m)^ExecStart=(.*)$", unit) or [""]
    named = re.findall(rf"\s(?:-c|--config-dir)[= ]+{word}", starts[-1]) or re.findall(
        rf"(?m)^Environment=.*SALT_CONFIG_DIR={word}", unit
    )
    return unquoted(named[-1].replace("$$", "$")) if named else DEFAULT_DIR


def unquoted(word: str) -> str:
    """What one word of a unit file stands for."""
    word = word.strip("\"'").replace("%%", "%")
    return re.sub(r"\\x(\w\w)", lambda match: chr(int(match[1], 16)), word)


def python_setting() -> str:
    """The line by which a unit gets the interpreter that this tree was told to use, if any."""
    python = os.environ.get("LOCALSALT_PYTHON")
    if not python or os.path.basename(sys.executable) != "localsalt-python":
        return ""
    path = os.path.abspath(commands.which(python) or python)
    return f"Environment={quoted(f'LOCALSALT_PYTHON={path}')}\n"


def quoted(word: str) -> str:
    """One word of a command, as a unit file needs it."""
    word = word.replace("%", "%%")
    if re.fullmatch(r"[\w/.%$+=@:-]+", word):
        return word
    return '"' + re.sub(r'[\\"\x00-\x1f]', lambda match: f"\\x{ord(match[0]):02x}", word) + '"'
