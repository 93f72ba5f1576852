"""How this host is doing, from its records. Nothing is fetched or rendered."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from localsalt.core.agent_status import agent_status, read_agent, warnings_of
from localsalt.core.config import Config
from localsalt.core.config.settings import is_attached, size_in_words
from localsalt.core.errors import AWAITING_REKEY
from localsalt.fileserver.git.downloading import under_way
from localsalt.gitops.commit_jobs import has_a_job
from localsalt.gitops.ledger_rules import is_excused
from localsalt.gitops.reasons import Reason
from localsalt.gitops.records import history, last_fetch
from localsalt.gitops.records.codes import Codes, code_of_last_cycle, read_codes
from localsalt.gitops.report import pins_as_data, waiting_as_data
from localsalt.gitops.revisions import controls, rule
from localsalt.gitops.revisions.ledger import (
    Attempt,
    Ledger,
    Pins,
    Quarantine,
    name_of,
    read_ledger,
)
from localsalt.gitops.revisions.occasion import has_channels, has_rollout
from localsalt.gitops.running import why_disabled
from localsalt.host import budget, traffic
from localsalt.host.records import RecordError

# The exit statuses of a monitoring plug-in.
LEVELS = ("ok", "warning", "critical", "unknown")
_OK, _WARNING, _CRITICAL, _UNKNOWN = range(4)
_MISSED_RUNS = 3
_LEAST_ROOM = 1 << 16  # bytes, for the ledger and the history
_NOT_DIALLING = "not dialling"


class _Finding(NamedTuple):
    level: int
    code: Reason
    text: str


class _Reboot(NamedTuple):
    last_proven: Pins  # the newest healthy revision that waits for no boot
    on_probation: Pins = ()
    findings: tuple[_Finding, ...] = ()
    as_data: dict[str, Any] | None = None


def note_fetch(config: Config) -> None:
    """Note that every remote has just answered."""
    last_fetch.note(config)


def has_audience(config: Config) -> bool:
    """Whether this host pushes reports, or tells anybody of failures."""
    given = config.settings
    return any((given.status_repo, given.notify_webhook, given.slack_webhook, given.slack_token))


def read_status(config: Config) -> dict[str, Any]:
    """All that `localsalt status` shows, as data."""
    ledger, now = read_ledger(config), time.time()
    pause = controls.read_pause(config)
    codes, disabled = read_codes(config), why_disabled(config)
    # The ledger of a host that is held to dry runs stands still, and would only look overdue.
    findings = _dry_run_findings(config) or list(_findings(config, ledger, codes, now))
    findings += _hold_findings(config)
    findings += _host_findings(config, ledger)
    try:
        last = history.last_run(config)
    except RecordError as error:
        last = None
        findings.append(_Finding(_WARNING, Reason.RECORD_DAMAGED, str(error)))
    if last and last["outcome"] in ("interrupted", history.TIMED_OUT):
        text = f"the last run was not finished: {last['outcome']}"
        findings.append(_Finding(_CRITICAL, Reason.INTERRUPTED, text))
    if ledger.attempt:
        findings.append(_unconfirmed(config, ledger.attempt))
    if pause:
        findings.append(_Finding(_WARNING, Reason.PAUSED, str(pause)))
    if disabled:
        findings.append(_Finding(_WARNING, Reason.DISABLED, disabled))
    channel = None
    if has_channels(config):
        from localsalt.gitops.revisions.channels.standing import channel_status

        channel, warnings = channel_status(config, ledger, now)
        findings += [_Finding(_WARNING, *warning) for warning in warnings]
    rollout = _rollout(config, ledger)
    if channel and not channel["ended"]:  # it would not run the commit whose turn it awaits
        rollout["waiting"] = None
    if (waiting := rollout["waiting"]) and waiting["window"] and waiting["detail"]:
        findings.append(_Finding(_WARNING, Reason.AWAITING_WINDOW, waiting["detail"]))
    allowance = budget.read_allowance(config)
    if allowance.is_over:  # with no count in the text, or each poll would change the host's report
        text = f"this month's data_budget of {size_in_words(allowance.budget)} is used up"
        findings.append(_Finding(_WARNING, Reason.OVER_BUDGET, text))
    reboot = _reboot(config, ledger, bool(disabled))
    findings += reboot.findings
    agent = read_agent(config)
    findings += _agent_findings(config, agent)
    if rollout["waiting"]:
        findings += _lost_reports(config)
    level = max((finding.level for finding in findings), default=_OK)
    return {
        "id": config.id,
        "status": LEVELS[level],
        "exit_status": level,
        "reasons": [finding.text for finding in findings],
        "reason_codes": [finding.code.value for finding in findings],
        "wanted": pins_as_data(ledger.attempt.revision if ledger.attempt else ledger.wanted),
        "applied": pins_as_data(ledger.applied),
        "last_healthy": pins_as_data(reboot.last_proven),
        "held": pins_as_data(controls.read_hold(config)),
        "quarantined": [
            _quarantine_as_data(entry, codes)
            for entry in ledger.quarantine
            if not is_excused(entry, codes)
        ],
        "unconfirmed": pins_as_data(ledger.attempt.revision if ledger.attempt else ()),
        "on_probation": pins_as_data(reboot.on_probation),
        "reboot": reboot.as_data,
        "paused": pause._asdict() if pause else None,
        "disabled": disabled,
        "awaiting_rekey": code_of_last_cycle(ledger, codes) is Reason.AWAITING_REKEY,
        **rollout,
        "channel": channel,
        "report": _report(config, now),
        "downloads": [download._asdict() for download in under_way(config)],
        "traffic": _traffic(config, allowance),
        "failing_checks": list(ledger.failing_checks),
        "failing_states": len(ledger.failing_states),
        "failed_states": _failed_states(config, ledger),
        "last_fetch": _moment(last_fetch.read(config), now),
        "last_success": _moment(ledger.last_success, now),
        "last_run": last and {key: value for key, value in last.items() if key != "states"},
        "next_run": agent and agent.pop("next_run"),
        "master": _link(config, agent),
        "agent": agent,
    }


def _failed_states(config: Config, ledger: Ledger) -> list[dict[str, str]]:
    """The states that the ledger counts as failing. It keeps only digests of their names."""
    states = history.failed_states(config, ledger.applied) if ledger.failing_states else []
    keys = ("id", "function", "sls", "comment")
    return [{key: state.get(key, "") for key in keys} for state in states]


def _dry_run_findings(config: Config) -> list[_Finding]:
    if not config["test"]:
        return []
    from localsalt.gitops.records.dry_run import read_dry_run

    found = read_dry_run(config)
    if found is None:
        return []
    if found.error:
        return [_Finding(_CRITICAL, Reason.ERROR, f"the last dry run failed: {found.error}")]
    text = f"it is held to dry runs; states out of line: {found.total}"
    return [_Finding(_WARNING if found.total else _OK, Reason.DRY_RUNS, text)]


def _hold_findings(config: Config) -> list[_Finding]:
    """Why nothing is applied, if the pillar or a grain has `test: True`."""
    held = None if config["test"] else controls.read_dry_runs(config)
    if held is None:
        return []
    from localsalt.engine.policy import hold_in_words
    from localsalt.gitops.records.dry_run import read_dry_run

    text, found = hold_in_words(held.by), read_dry_run(config)
    if found is None:  # a reboot has taken the note
        return [_Finding(_WARNING, Reason.DRY_RUNS, text)]
    text += f"; states out of line: {found.total}"
    return [_Finding(_WARNING if found.total else _OK, Reason.DRY_RUNS, text)]


def _reboot(config: Config, ledger: Ledger, is_disabled: bool) -> _Reboot:
    from localsalt.host.reboot_causes import present_causes

    causes = present_causes(config)
    if not (causes or controls.has_reboot_records(config)):
        return _Reboot(ledger.last_healthy)
    from localsalt.gitops.reboots.outlook import RebootOutlook
    from localsalt.gitops.reboots.plan import read_plan
    from localsalt.gitops.reboots.probation import Probation, read_probation

    plan = read_plan(config)
    if plan and is_disabled:  # no cycle runs that could record it
        plan = plan._replace(obstacle="highstates are disabled")
    outlook = RebootOutlook(config, causes, plan)
    probation = read_probation(config) or Probation("")
    on_probation = ledger.applied if probation.covers(ledger.applied) else ()
    # To wait is no fault, or a whole fleet would be in warning for most of a day.
    troubles = (Reason.REBOOT_BLOCKED, Reason.REBOOT_DID_NOT_HELP)
    findings = tuple(
        _Finding(_WARNING if why.code in troubles else _OK, why.code, why.text)
        for why in outlook.reasons(on_probation)
    )
    last_proven = next(iter(probation.proven(ledger.healthy)), ())
    return _Reboot(last_proven, on_probation, findings, outlook.as_data())


def _traffic(config: Config, allowance: budget.Allowance) -> dict[str, Any]:
    return {
        "month": traffic.month_of(allowance.now),
        "used": allowance.used,
        "budget": allowance.budget or None,
        "over_budget": allowance.is_over,
        "between_polls": budget.between_polls(config) or None,
    }


def _quarantine_as_data(entry: Quarantine, codes: Codes) -> dict[str, Any]:
    code = codes.get(entry.reason, Reason.QUARANTINED)
    return entry._asdict() | {"revision": pins_as_data(entry.revision), "code": code.value}


def _unconfirmed(config: Config, attempt: Attempt) -> _Finding:
    from localsalt.gitops.confirmation.trial import read_trial

    trial, name = read_trial(config), name_of(attempt.revision)
    if trial.silence and attempt.condemned_by is None:
        text = f"{name} is still unconfirmed: {trial.silence}"
        return _Finding(_WARNING, Reason.AWAITING_REMOTE, text)
    if trial.reboots_from and attempt.condemned_by is None:
        text = f"{name} is unconfirmed until its checks have run after the reboot"
        return _Finding(_WARNING, Reason.AWAITING_REBOOT, text)
    return _Finding(_WARNING, Reason.UNCONFIRMED, f"{name} is being tried")


def _host_findings(config: Config, ledger: Ledger) -> Iterator[_Finding]:
    """What keeps the records from being current, and so from being believed."""
    if os.path.isdir(config.state_dir):
        disk = os.statvfs(config.state_dir)
        if disk.f_flag & os.ST_RDONLY or not os.access(config.state_dir, os.W_OK):
            text = f"{config.state_dir} cannot be written, so this may be out of date"
            yield _Finding(_CRITICAL, Reason.RECORDS_UNWRITABLE, text)
        elif disk.f_blocks and disk.f_bfree * disk.f_frsize < _LEAST_ROOM:
            text = f"the disk of {config.state_dir} is full, so this may be out of date"
            yield _Finding(_WARNING, Reason.RECORDS_UNWRITABLE, text)
    if ledger.applied and not is_attached(config) and not _has_a_job(config):
        text = "no job takes commits: set poll or interval, or schedule a highstate"
        yield _Finding(_WARNING, Reason.NO_JOB, text)
    if os.path.exists(os.path.join(config.state_dir, "pruning-stopped.json")):
        from localsalt.gitops.records import pruning_stop

        if stopped := pruning_stop.read(config, ledger.applied):
            yield _Finding(_WARNING, Reason.PRUNING_STOPPED, f"nothing was pruned: {stopped}")


def _has_a_job(config: Config) -> bool:
    """Whether anything takes commits on this host.

    A running agent knows best: it has the pillar's jobs, and may have an older config.
    """
    said = agent_status(config).get("takes_commits")
    if said is not None:
        return bool(said)
    # gitfs brings no jobs of its own: with no agent, cron or a person runs such a host.
    return has_a_job(config) or bool(config["gitfs_remotes"] and not config.settings.repo)


def _link(config: Config, agent: dict[str, Any] | None) -> dict[str, Any] | None:
    said: dict[str, Any] | None = agent and agent["parts"].get("master")
    if said or not is_attached(config):
        return said
    cause = "the agent has not taken up the config" if agent else "no agent is running"
    return {"state": _NOT_DIALLING, "cause": cause}


def _agent_findings(config: Config, agent: dict[str, Any] | None) -> Iterator[_Finding]:
    link = _link(config, agent) or {}
    warnings = warnings_of(agent) if agent else ()
    for part, text in warnings:
        is_impostor = part == "master" and link.get("state") == "refused"
        yield _Finding(
            _CRITICAL if is_impostor else _WARNING, Reason.AGENT_PROBLEM, f"{part}: {text}"
        )
    if "cause" in link:
        yield _Finding(
            _WARNING, Reason.AGENT_PROBLEM, f"master: it is not dialled: {link['cause']}"
        )


def _rollout(config: Config, ledger: Ledger) -> dict[str, Any]:
    if has_rollout(config):
        from localsalt.gitops.revisions.rollout.queue import read_queue

        if pending := read_queue(config):
            # While the tips are unusable nothing is taken, whoever's turn it is.
            waiting = None if ledger.verdict == rule.UNUSABLE else pending.waiting
            return {"wave": pending.wave, "waiting": waiting_as_data(waiting)}
    return {"wave": None, "waiting": None}


def _lost_reports(config: Config) -> Iterator[_Finding]:
    from localsalt.gitops.fleet.missed import read_missed, summary_of

    if warnings := read_missed(config):
        yield _Finding(_WARNING, Reason.REPORT_LOST, summary_of(warnings))


def _report(config: Config, now: float) -> dict[str, Any] | None:
    if not config.settings.status_repo:
        return None
    from localsalt.gitops.fleet.outbox import read_outbox

    outbox = read_outbox(config)
    return {"pushed": _moment(outbox.pushed_at or None, now), "problem": outbox.problem}


def _findings(config: Config, ledger: Ledger, codes: Codes, now: float) -> Iterator[_Finding]:
    """What the last cycle has left in the ledger."""
    if ledger.last_run is None:
        yield _Finding(_UNKNOWN, Reason.NEVER_RAN, "no converge cycle has finished on this host")
        return
    code = code_of_last_cycle(ledger, codes)
    level = _CRITICAL if ledger.error else _WARNING
    if code is Reason.AWAITING_REKEY:  # the remedy goes first
        where, phrase, remedy = (ledger.error or ledger.reason or "").partition(AWAITING_REKEY)
        where = f" ({where.strip(' :;')})" if where else ""
        yield _Finding(level, code, f"{phrase}{remedy}{where}")
    elif ledger.error:
        yield _Finding(level, code, f"nothing was applied: {ledger.error}")
    elif ledger.reason:
        yield _Finding(level, code, ledger.reason)
    if ledger.failing_states:
        text = f"states that failed in the last run: {len(ledger.failing_states)}"
        yield _Finding(_CRITICAL, Reason.STATE_FAILED, text)
    for name in ledger.failing_checks:
        yield _Finding(_CRITICAL, Reason.CHECK_FAILED, f"a health check fails: {name}")
    if ledger.fetch_problem:
        text = ledger.fetch_problem.partition("; using the copy")[0]
        yield _Finding(_WARNING, Reason.OFFLINE, text)
    settings = config.settings
    overdue = _MISSED_RUNS * settings.interval + settings.splay
    late = settings.interval and now - ledger.last_run > overdue
    if late and not (controls.read_pause(config) or why_disabled(config)):
        text = f"nothing has run since {controls.local_time(ledger.last_run)}"
        yield _Finding(_CRITICAL, Reason.OVERDUE, text)


def _moment(at: float | None, now: float) -> dict[str, float] | None:
    return None if at is None else {"at": round(at, 3), "age": round(now - at, 3)}
