"""What the host remembers of its last run. Unlike the cache, this is not disposable."""

from __future__ import annotations

import json
import logging
import os
from typing import NamedTuple

from localsalt.config import Config
from localsalt.errors import HostError, describe
from localsalt.host import files

FORMAT = 1
log = logging.getLogger("localsalt")


class LastRun(NamedTuple):
    revision: list[list[str]]  # url, ref and commit of each source
    finished: float
    failures: int  # in a row, on this revision
    has_converged: bool  # ever


NEVER = LastRun([], 0, 0, False)


def _path(config: Config) -> str:
    return os.path.join(config.state_dir, "last-run.json")


def last_run(config: Config) -> LastRun:
    """A record that is missing or damaged reads as no run at all, so that the host runs."""
    try:
        stored = json.loads(files.read_text(_path(config)) or "null")
        if stored is not None:
            return LastRun(
                list(stored["revision"]),
                float(stored["finished"]),
                int(stored["failures"]),
                bool(stored["has_converged"]),
            )
    except (OSError, ValueError, TypeError, KeyError) as error:
        log.warning("%s cannot be read, and will be replaced: %s", _path(config), describe(error))
    return NEVER


def has_converged(config: Config) -> bool:
    return last_run(config).has_converged


def save_last_run(config: Config, run: LastRun) -> None:
    try:
        os.makedirs(config.state_dir, 0o700, exist_ok=True)
        files.write(_path(config), json.dumps({"format": FORMAT, **run._asdict()}) + "\n")
    except (OSError, HostError) as error:
        log.warning("the run was not recorded: %s", describe(error))
