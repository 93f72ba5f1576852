"""The systemd timer that finishes a trial if the revision has stopped the agent.

Its units stay installed, so that it outlasts a reboot. Each has a condition, and so does nothing
while no revision is on trial or on probation.
"""

from __future__ import annotations

import logging
import os
import sys

from localsalt.core.config import Config
from localsalt.core.errors import LocalsaltError, describe
from localsalt.gitops.confirmation import trial
from localsalt.host import agent_unit, commands, files

TIMER = "localsalt-confirm.timer"
SERVICE = "localsalt-confirm.service"
_FOLDER = "/etc/systemd/system"
_HEAD = """\
# Written by localsalt before a new revision runs.
[Unit]
Description=localsalt: finish the trial of a new revision
ConditionPathExists=|{record}
ConditionPathExists=|{probation}

"""
_TIMER = """\
[Timer]
OnCalendar=*:*:0/20
AccuracySec=1s

[Install]
WantedBy=timers.target
"""
_SERVICE = """\
[Service]
Type=oneshot
ExecStart={python} -P -m localsalt.gitops.confirmation.finish
User=root
TimeoutStartSec={timeout:.0f}
KillMode=mixed
OOMPolicy=continue
"""
log = logging.getLogger("localsalt")


def arm(config: Config) -> None:
    """Start the timer, once the trial's record is written. Trouble with it stops no commit."""
    head = _HEAD.format(
        record=os.path.join(config.state_dir, trial.NAME),
        probation=os.path.join(config.state_dir, trial.PROBATION),
    )
    python = agent_unit.quoted(sys.executable)
    service = _SERVICE.format(python=python, timeout=config.settings.run_timeout)
    service += agent_unit.python_setting()
    try:
        written = [_install(TIMER, head + _TIMER), _install(SERVICE, head + service)]
        if any(written) or not os.path.lexists(f"{_FOLDER}/timers.target.wants/{TIMER}"):
            _systemctl("enable", TIMER)  # which also has systemd read the files
        _systemctl("start", TIMER)
    except (OSError, LocalsaltError) as error:
        log.warning("if this run stops the agent, nothing will finish it: %s", describe(error))


def disarm() -> None:
    commands.run(["systemctl", "stop", TIMER], timeout=agent_unit.TIMEOUT)


def _install(name: str, text: str) -> bool:
    """Write a unit if it differs, and say whether it did."""
    path = os.path.join(_FOLDER, name)
    if files.read_text(path) == text:
        return False
    files.write(path, text, files.Attributes(mode=0o644), follow_symlinks=False)
    return True


def _systemctl(*words: str) -> None:
    commands.check(["systemctl", *words], timeout=agent_unit.TIMEOUT)
