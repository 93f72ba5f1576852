"""The terminal side of `status`, `history`, `pause`, `resume`, `rollback` and `accept-rewrite`."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from typing import Any

from localsalt.cli import output
from localsalt.cli.output.nested import nested_lines
from localsalt.core.config import Config
from localsalt.core.config.settings import duration_in_words, parse_duration, size_in_words
from localsalt.core.data import shortened
from localsalt.core.errors import UsageError
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.gitops.fleet.text import visible
from localsalt.gitops.reasons import Reason
from localsalt.gitops.records import history as run_history
from localsalt.gitops.records import job_log
from localsalt.gitops.records.metrics import as_metrics, write_metrics
from localsalt.gitops.records.status import has_audience, read_status
from localsalt.gitops.records.subjects import subjects_in, subjects_of
from localsalt.gitops.revisions import controls
from localsalt.gitops.revisions.controls import local_time
from localsalt.gitops.revisions.ledger import Source, name_of, pins_of
from localsalt.host import accounts

_MOST_FAILED, _LONGEST_CAUSE = 10, 160
_COLORS = {"ok": "green", "warning": "yellow", "critical": "red", "unknown": "yellow"}
_OUTCOME_COLORS = {
    "converged": "green",
    "succeeded": "green",
    "behind": "yellow",
    "running": "cyan",
    "unconfirmed": "cyan",
    "rebooting": "cyan",
}


def status(config: Config, json: bool, prometheus: bool) -> int:
    found = read_status(config)
    if prometheus:
        output.emit(as_metrics(found).rstrip("\n"))
        return int(found["exit_status"])
    found |= _for_people(config, found)
    if json:
        output.emit(output.to_json(found))
    else:
        output.emit("\n".join(_status_lines(found, output.Style.of(config))))
    return int(found["exit_status"])


def _for_people(config: Config, found: dict[str, Any]) -> dict[str, Any]:
    """What `read_status` leaves out, since every poll calls it."""
    from localsalt.gitops.fleet.details import public_key

    waiting = found["waiting"]["revision"] if found["waiting"] else []
    revisions = (found["wanted"], found["applied"], found["last_healthy"], waiting)
    main_commits = [Source(**revision[0]) for revision in revisions if revision]
    key, its_fingerprint = public_key(config) or None, None
    if key:
        from localsalt.secrets.editing.names import fingerprint

        its_fingerprint = fingerprint(key)
    subjects = subjects_of(config, Secrets(), main_commits)
    return {"subjects": subjects, "public_key": key, "fingerprint": its_fingerprint}


def _status_lines(found: dict[str, Any], style: output.Style) -> Iterator[str]:
    title = f"{found['status'].upper()}: {found['id']}"
    title += " is awaiting rekey" if found["awaiting_rekey"] else ""
    yield style.paint(_COLORS[found["status"]], title)
    for code, reason in zip(found["reason_codes"], found["reasons"], strict=True):
        yield style.paint(_COLORS[found["status"]], f"  {reason}")
        if code == Reason.STATE_FAILED:
            yield from _failed_lines(found["failed_states"], style)
    upcoming, subjects = found["next_run"], found["subjects"]
    rows = {
        "Wanted": _revision(found["wanted"], subjects),
        "Applied": _revision(found["applied"], subjects),
        "Last healthy": _revision(found["last_healthy"], subjects),
        "Last fetch": _ago(found["last_fetch"]),
        "Last success": _ago(found["last_success"]),
        "Next run": f"{upcoming['job']} at {local_time(upcoming['at'])}"
        if upcoming
        else "none (no agent is waiting for one)",
    }
    if channel := found["channel"]:
        until = f" until {local_time(channel['until'])}" if channel["until"] else ""
        rows["Channel"] = channel["ref"] + until + (" (ended)" if channel["ended"] else "")
    if found["wave"]:
        rows["Wave"] = str(found["wave"])
    if waiting := found["waiting"]:
        rows["Rollout"] = " ".join(waiting["summary"].split())
        rows["Rollout"] += _quoted_subject(waiting["revision"], subjects)
    if report := found["report"]:
        problem = f"; the latest is not pushed: {report['problem']}" if report["problem"] else ""
        rows["Last report"] = _ago(report["pushed"]) + problem
    if found["downloads"]:
        rows["Download"] = "; ".join(
            f"{it['url']}, {size_in_words(it['received'])} so far" for it in found["downloads"]
        )
    if found["traffic"]["used"] or found["traffic"]["budget"]:
        rows["Traffic"] = _traffic(found["traffic"])
    if found["master"]:
        rows["Master"] = _link(found["master"])
    if found["fingerprint"]:
        rows["Key"] = found["fingerprint"]
    for label, text in [*rows.items(), *_agent_rows(found["agent"])]:
        yield f"{label and label + ':':<14}{style.paint('bold', text)}"


def _failed_lines(states: list[dict[str, str]], style: output.Style) -> Iterator[str]:
    for state in states[:_MOST_FAILED]:
        cause = shortened(" ".join(state["comment"].split()), _LONGEST_CAUSE)
        yield style.paint("red", visible(f"    {state['id']} ({state['function']}): {cause}"))
    if len(states) > _MOST_FAILED:
        yield f"    and {len(states) - _MOST_FAILED} more, which `localsalt history` has"


def _traffic(traffic: dict[str, Any]) -> str:
    text = size_in_words(traffic["used"])
    if traffic["budget"]:
        text += f" of {size_in_words(traffic['budget'])}"
    text += " this month"
    if traffic["between_polls"]:
        text += f"; polls are stretched to {duration_in_words(traffic['between_polls'])}"
    return text


def _link(link: dict[str, Any]) -> str:
    text = str(link["state"])
    if "master" in link:
        text += f" ({link['master']}, since {local_time(link['since'])})"
    return text + (f"; {link['spooled']} in the spool" if link.get("spooled") else "")


def _agent_rows(agent: dict[str, Any] | None) -> Iterator[tuple[str, str]]:
    if not agent:
        return
    sections = {name: list(_facts(part)) or ["on"] for name, part in agent["parts"].items()}
    sections.pop("master", None)  # it has a row of its own
    sections["dropped"] = [f"{count} {what}" for what, count in agent["dropped"].items()]
    for name, lines in sections.items():
        for number, line in enumerate(lines):
            yield "" if number else name.capitalize(), " ".join(line.split())


def _facts(part: Any) -> Iterator[str]:
    """A part's warnings are among the reasons already."""
    if not isinstance(part, dict):
        yield from () if part is None else [_in_brief(part)]
        return
    for key, value in part.items():
        if key != "warnings" and value not in (None, [], {}):
            yield f"{key}: {_in_brief(value)}"


def _in_brief(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ", ".join(value)
    return value if isinstance(value, str) else output.to_json(value, indent=-1)


def _revision(pins: list[dict[str, str]], subjects: dict[str, str]) -> str:
    if not pins:
        return "none"
    return name_of(pins_of(tuple(pin.values()) for pin in pins)) + _quoted_subject(pins, subjects)


def _quoted_subject(pins: list[dict[str, str]], subjects: dict[str, str]) -> str:
    subject = subjects.get(pins[0]["commit"]) if pins else None
    return f' "{visible(subject)}"' if subject else ""


def _ago(moment: dict[str, float] | None) -> str:
    return (
        f"{local_time(moment['at'])} ({duration_in_words(moment['age'])} ago)"
        if moment
        else "never"
    )


def history(config: Config, number: int | None, limit: int, json: bool) -> int:
    runs = run_history.read(config, limit if number is None else run_history.KEPT)
    if number is None:
        runs = job_log.beside(config, runs, limit)
    if number is not None and not (runs := [run for run in runs if run["id"] == number]):
        raise UsageError(f"the history has no run {number}")
    style = output.Style.of(config)
    if json:
        output.emit(output.to_json(runs if number is None else runs[0]))
    elif number is None:
        output.emit("\n".join(_history_lines(runs, style)))
    else:
        details = {key: value for key, value in runs[0].items() if value not in (None, [])}
        output.emit(
            "\n".join(nested_lines(details | {"started": local_time(details["started"])}, style))
        )
    return 0


def _history_lines(runs: list[dict[str, Any]], style: output.Style) -> Iterator[str]:
    rows: list[tuple[str, ...]] = [
        ("RUN", "STARTED", "TRIGGER", "REVISION", "OUTCOME", "KIND", "CHANGED", "FAILED", "TOOK")
    ]
    for run in runs:
        counts = run.get("counts", {})
        commit = next((pin["commit"][:10] for pin in run.get("revision", ())), "")
        took = f"{run['seconds']:.1f} s" if "seconds" in run else ""
        rows.append(
            (
                *(
                    str(run["id"] or "-"),
                    local_time(run["started"]),
                    run["trigger"],
                    commit,
                    run["outcome"],
                ),
                *(
                    run.get("kind", ""),
                    str(counts.get("changed", "")),
                    str(counts.get("failed", "")),
                    took,
                ),
            )
        )
    if any("jid" in run for run in runs):
        origins = [("USER", "JID"), *((run.get("user", ""), run.get("jid", "")) for run in runs)]
        rows = [row + origin for row, origin in zip(rows, origins, strict=True)]
    if known := subjects_in(runs):
        commits = (next((pin["commit"] for pin in run.get("revision", ())), "") for run in runs)
        subjects = ["SUBJECT", *(visible(known.get(commit, "")) for commit in commits)]
        rows = [(*row, subject) for row, subject in zip(rows, subjects, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        line = "  ".join(map(str.ljust, row, widths)).rstrip()
        yield style.paint("bold" if row is rows[0] else _OUTCOME_COLORS.get(row[4], "red"), line)


def pause(config: Config, secrets: Secrets, reason: str, duration: str | None) -> int:
    try:
        seconds = None if duration is None else parse_duration(duration)
    except ValueError as error:
        raise UsageError(f"--for: {error}") from None
    if not reason.strip() or seconds == 0:
        raise UsageError("a pause needs a reason, and --for must be more than 0")
    who = os.environ.get("SUDO_USER") or str(accounts.user_name(os.getuid()))
    paused = controls.Pause(reason, who, time.time(), seconds and time.time() + seconds)
    controls.write_pause(config, paused)
    _publish(config, secrets)
    output.emit(output.Style().paint("bold", f"This host is {paused}"))
    return 0


def resume(config: Config, secrets: Secrets) -> int:
    ended = controls.release(config)
    _publish(config, secrets)
    output.emit(
        f"Ended the {' and the '.join(ended)}." if ended else "This host was not paused or held."
    )
    return 0


def _publish(config: Config, secrets: Secrets) -> None:
    write_metrics(config)
    if has_audience(config):
        from localsalt.gitops.fleet.publish import publish

        publish(config, secrets)


def rollback(config: Config, secrets: Secrets, commit: str | None) -> int:
    from localsalt.cli.terminal import apply
    from localsalt.gitops.operator import hold
    from localsalt.gitops.report import BEHIND
    from localsalt.host.locks import exclusive_run

    with exclusive_run(config, "a rollback", queue=True):
        held = hold(config, secrets, commit)
        output.emit(f"Holding {name_of(held)} until `localsalt resume`.")
        exit_status = apply.run(config, secrets, apply.Options(), Trigger.ROLLBACK)
    output.emit("Its states are applied again; what a later revision added is left in place.")
    return 0 if exit_status == BEHIND else exit_status


def accept_rewrite(config: Config, secrets: Secrets, commits: list[str]) -> int:
    from localsalt.gitops import operator

    accepted = operator.accept_rewrite(config, secrets, commits)
    output.emit("\n".join(accepted) or "There is no rewrite to accept.")
    return 0
