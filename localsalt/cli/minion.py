"""`salt-minion`: the agent, under the name and flags that provisioners and old units use."""

from __future__ import annotations

import argparse
import os

from localsalt import SALT_VERSION, __version__
from localsalt.core.logs import LEVELS

_FOREGROUND = "the agent stays in the foreground; use `systemctl start localsalt`"
_REFUSED = {
    ("-d", "--daemon"): _FOREGROUND,
    ("--pid-file",): _FOREGROUND,
    ("-u", "--user"): "the agent runs as whoever starts it; set User= in its unit",
    ("--saltfile",): "give the flags themselves, or put the options in the config",
}


class _Refused(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        parser.error(f"{'/'.join(self.option_strings)} is not supported: {self.const}")


def _log_target(text: str) -> str:
    return text if "://" in text else os.path.abspath(text)


def parse_flags(argv: list[str]) -> argparse.Namespace:
    """Exits, as argparse does, for `--help`, `--version` and a flag that we do not take."""
    return _parser().parse_args(argv)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "salt-minion", description="Run localsalt's agent in the foreground."
    )
    add = parser.add_argument
    release = ".".join(map(str, SALT_VERSION))
    add("--version", action="version", version=f"salt-minion {release} (localsalt {__version__})")
    add("-V", "--versions-report", action="store_true", help="show the versions of the libraries")
    add("-c", "--config-dir", metavar="DIR", help="the config folder; default: /etc/salt")
    add("-l", "--log-level", choices=LEVELS, metavar="LEVEL", help="how much to log")
    add(
        "--log-file",
        type=_log_target,
        metavar="FILE",
        help="log to this file too, below any root_dir",
    )
    add(
        "--log-file-level",
        dest="log_level_logfile",
        choices=LEVELS,
        metavar="LEVEL",
        help="the level for that file",
    )
    add("--disable-keepalive", action="store_true", help="always so: systemd restarts the agent")
    for names, advice in _REFUSED.items():
        add(*names, nargs="?", action=_Refused, const=advice, help=argparse.SUPPRESS)
    return parser


def overrides_of(flags: argparse.Namespace) -> dict[str, str]:
    """The config options that the flags set."""
    keys = ("log_level", "log_file", "log_level_logfile")
    return {key: getattr(flags, key) for key in keys if getattr(flags, key)}
