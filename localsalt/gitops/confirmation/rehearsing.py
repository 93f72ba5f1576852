"""Starts the process that rehearses the next cycle, as the service would start, and hears it out.

The process may be of another release, so only JSON passes between the two. `agent/rehearsal.py` is
the other end.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from typing import IO, Any, NamedTuple

from localsalt.core.config import Config
from localsalt.core.redact import Secrets
from localsalt.fileserver.configured import configured_sources
from localsalt.gitops.confirmation.lifeline import Lifeline, options_of
from localsalt.gitops.reasons import Reason
from localsalt.gitops.revisions.ledger import Attempt
from localsalt.host import agent_unit, commands, files, tempfiles

# The names of the built-in checks.
REMOTE = "the Git remote answers"
CONFIG = "the host's config loads"
SERVICE = "the agent's service"
NEXT_CYCLE = "a rehearsal of the next cycle"

FLAG = "--rehearse"  # of `localsalt agent`
ANSWER = "localsalt rehearsal: "  # starts its line, among whatever templates print
_UNIT = "localsalt-rehearsal.service"
_SUITABLE_TYPES = ("", "notify", "notify-reload", "simple", "exec", "idle")
_UNKNOWN_FLAG = f"No such option: {FLAG}"
# After the text of the agent's own unit, so that its user, environment and limits all apply.
_OVERRIDES = """
[Unit]
Description=localsalt: rehearse the next cycle
CollectMode=inactive-or-failed

[Service]
Type=oneshot
Restart=no
RestartForceExitStatus=
RuntimeMaxSec=infinity
WatchdogSec=0
PIDFile=
RuntimeDirectoryPreserve=yes
TimeoutStartSec={timeout:.0f}
StandardInput=file:{order}
StandardOutput=append:{output}
StandardError=inherit
ExecStartPost=
ExecStop=
ExecStopPost=
ExecStart=
ExecStart={command} {flag}
"""


class Finding(NamedTuple):
    """Why the next cycle could not run."""

    code: Reason  # `REMOTE_SILENT` may pass; any other is the revision's doing
    check: str
    problem: str

    def __str__(self) -> str:
        # A name such as "the host's config loads" would read as good news by itself. Scripts
        # match on it, so it stays in front.
        return f"{self.check}: CHECK FAILED: {self.problem}"


def rehearse(
    config: Config, attempt: Attempt, lifeline: Lifeline, arguments: Mapping[str, Any]
) -> Finding | None:
    """What would keep the host, as it now is, from taking the next commit; None if nothing.

    `arguments` are those of the cycle's highstate, such as `saltenv`.
    """
    remotes = configured_sources(config, Secrets()).remotes
    order = {
        "revision": attempt.revision,
        "silent_before": [it.url for it in remotes if it.url not in attempt.answered],
        "arguments": dict(arguments),
        "lifeline": lifeline._asdict(),
        "options": options_of(config),
    }
    text = json.dumps(order, default=str, skipkeys=True)
    if not lifeline.service_command:
        return _finding_in(_as_our_child(config, text), NEXT_CYCLE)
    unit = agent_unit.read_unit(afresh=True)
    if finding := _fault_of(unit, lifeline):
        return finding
    if _starts_the_agent(unit.command):
        has_started, said = _as_the_service(config, unit, lifeline, text)
        # If systemd refuses our copy, or the package has turned back to the first release, that
        # says nothing against the revision.
        if has_started is not None and _UNKNOWN_FLAG not in said:
            finding = _finding_in(said, SERVICE)
            if finding or has_started:
                return finding
            return Finding(Reason.CUT_OFF, SERVICE, "a new ExecStartPost fails")
    return _finding_in(_as_our_child(config, text), NEXT_CYCLE)


def _fault_of(unit: agent_unit.Unit, before: Lifeline) -> Finding | None:
    if not unit.text:
        return Finding(Reason.CUT_OFF, SERVICE, "its unit is gone, masked or cannot be loaded")
    if before.service_enabled and not unit.enabled:
        return Finding(Reason.CUT_OFF, SERVICE, "it is no longer enabled")
    if unit.command != before.service_command and not _starts_the_agent(unit.command):
        problem = "its ExecStart no longer ends with `agent`, so it cannot be tried"
        return Finding(Reason.CUT_OFF, SERVICE, problem)
    if unit.setting("Type") not in (before.service_type, *_SUITABLE_TYPES):
        return Finding(Reason.CUT_OFF, SERVICE, f"Type={unit.setting('Type')} does not suit it")
    if before.service_running and unit.is_stopped:
        return Finding(Reason.AGENT_STOPPED, SERVICE, "it has been stopped")
    return None


def _starts_the_agent(command: str) -> bool:
    return command.split()[-1:] == ["agent"]


def _as_our_child(config: Config, order: str) -> str:
    argv = [sys.executable, "-P", "-m", "localsalt.agent.rehearsal", config.folder]
    timeout = config.settings.run_timeout
    # The answer is one short line at the end, so a cut spares it.
    done = commands.run(
        argv, stdin=order, timeout=timeout, merge_stderr=True, dies_with_us=True, shown=Secrets()
    )
    return done.stdout


def _as_the_service(
    config: Config, unit: agent_unit.Unit, before: Lifeline, order: str
) -> tuple[bool | None, str]:
    """Run a copy of the agent's unit. Returns whether it started, and all that was printed.

    None stands for a copy that systemd cannot load, though it has loaded the original.
    """
    path, timeout = f"/run/systemd/system/{_UNIT}", config.settings.run_timeout
    with _shared("order") as (given, order_path), _shared("output") as (output, output_path):
        given.write(order)
        given.flush()
        overrides = _OVERRIDES.format(
            timeout=timeout, order=order_path, output=output_path, command=unit.command, flag=FLAG
        )
        # A hook that fails stops the agent. Old ones are left out: they may announce a start.
        for hook in unit.settings("ExecStartPost"):
            if hook not in before.service_hooks:
                overrides += f"ExecStartPost={hook}\n"
        files.write(path, unit.text + overrides, files.Attributes(mode=0o644))
        try:
            if not agent_unit.is_loadable(_UNIT):
                return None, ""
            # It must not wait for network-online.target: the network is what is in question.
            argv = ["systemctl", "restart", "--quiet", "--job-mode=ignore-dependencies", _UNIT]
            done = commands.run(argv, timeout=timeout + agent_unit.TIMEOUT)
        finally:
            files.remove(path)
        said = output.read()
        if done.retcode and not said:
            said = f"systemd could not start it; see `journalctl -u {_UNIT}`"
        return not done.retcode, said


@contextlib.contextmanager
def _shared(name: str) -> Iterator[tuple[IO[str], str]]:
    """A file in memory, and a path by which systemd can open it. The config may hold passwords."""
    with open(tempfiles.in_memory(name), "w+", errors="replace") as stream:
        yield stream, f"/proc/{os.getpid()}/fd/{stream.fileno()}"


def _finding_in(said: str, check: str) -> Finding | None:
    """What the process found. If it gave no answer, that is a failure of `check`."""
    lines = said.strip().splitlines()
    answers = [line.removeprefix(ANSWER) for line in lines if line.startswith(ANSWER)]
    if not answers:
        cause = f": {lines[-1][:300]}" if lines else ""
        return Finding(Reason.CUT_OFF, check, f"a new process gave no answer{cause}")
    answer: dict[str, Any] | None = json.loads(answers[-1])
    if answer is None:
        return None
    code = Reason.REMOTE_SILENT if answer["code"] == Reason.REMOTE_SILENT else Reason.CUT_OFF
    return Finding(code, answer["check"], answer["problem"])
