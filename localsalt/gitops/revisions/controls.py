"""What an operator has asked for: a pause, a revision to hold, and dry runs.

`resume` ends the first two.
"""

from __future__ import annotations

import logging
import os
import time
from typing import Any

from localsalt.core.config import Config
from localsalt.core.tuples import NamedTuple
from localsalt.gitops.revisions.ledger import Pins, pins_of, read_ledger
from localsalt.host.records import (
    RecordError,
    known,
    read_note,
    read_record,
    remove_note,
    write_note,
    write_record,
)

_PAUSE, _HOLD = "pause.json", "hold.json"
_DRY_RUNS = "dry-runs.json"
log = logging.getLogger("localsalt")
REBOOT_FOLDER = "reboot"


class Pause(NamedTuple):
    """An operator's pause of automatic runs: why, by whom, and until when."""

    reason: str
    by: str
    since: float
    until: float | None = None

    def __str__(self) -> str:
        end = f" until {local_time(self.until)}" if self.until else ""
        return f"paused by {self.by}{end}: {self.reason}"


class DryRuns(NamedTuple):
    """The last cycle found `test: True` in the pillar or a grain, and so applied nothing."""

    by: str  # `pillar` or `grains`
    revision: Pins  # that was tried; the applied one need not have that `test`


def has_reboot_records(config: Config) -> bool:
    """Whether the host has run a revision that has `reboot`. If not, none of its code is loaded."""
    return os.path.isdir(os.path.join(config.state_dir, REBOOT_FOLDER))


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def read_pause(config: Config) -> Pause | None:
    """The pause that is in force, if there is one.

    A record that cannot be read still means that somebody wanted the host left alone.
    """

    def parse(fields: dict[str, Any]) -> Pause | None:
        pause = known(Pause, fields)
        return pause if pause.until is None or pause.until > time.time() else None

    try:
        return read_record(config, _PAUSE, parse)
    except RecordError as error:
        return Pause(str(error), "somebody", 0)


def write_pause(config: Config, pause: Pause) -> None:
    write_record(config, _PAUSE, pause._asdict())


def read_hold(config: Config) -> Pins:
    """The revision that an operator holds; empty if there is none.

    A record that cannot be read holds the applied revision, which is most likely its own.
    """
    try:
        return read_record(config, _HOLD, lambda fields: pins_of(fields["revision"])) or ()
    except RecordError as error:
        log.warning("%s; holding the applied revision", error)
        return read_ledger(config).applied


def write_hold(config: Config, revision: Pins) -> None:
    write_record(config, _HOLD, {"revision": revision})


def read_dry_runs(config: Config) -> DryRuns | None:
    """What holds the host to dry runs, apart from the option `test`; None if nothing does."""
    if not os.path.exists(os.path.join(config.state_dir, _DRY_RUNS)):
        return None
    return read_note(
        config.state_dir, _DRY_RUNS, lambda it: DryRuns(str(it["by"]), pins_of(it["revision"]))
    )


def write_dry_runs(config: Config, held: DryRuns | None) -> None:
    """Note that the host is held to dry runs or, with None, that it no longer is."""
    if held == read_dry_runs(config):
        return
    if held:
        write_note(config.state_dir, _DRY_RUNS, held._asdict())
    else:
        remove_note(config.state_dir, _DRY_RUNS)


def is_held_to_dry_runs(config: Config) -> bool:
    """Whether the option `test` says so, or else the pillar or a grain did in the last cycle."""
    return bool(config["test"] or read_dry_runs(config))


def held_by_a_newer_revision(config: Config) -> str | None:
    """`DryRuns.by`, for a run of an earlier revision, which cannot see that `test` for itself."""
    held = read_dry_runs(config)
    is_newer = held and not set(held.revision) <= set(read_ledger(config).applied)
    return held.by if held and is_newer else None


def release(config: Config) -> list[str]:
    """End the pause and the hold; returns which of the two there were."""
    ended = []
    for name in (_PAUSE, _HOLD):
        path = os.path.join(config.state_dir, name)
        if os.path.lexists(path):
            os.unlink(path)
            ended.append(name.removesuffix(".json"))
    return ended
