"""Changes to a crontab, worked out without touching it."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from localsalt.core.errors import UsageError
from localsalt.modules import _lines
from localsalt.modules.cron.table import Job, Table

# Every month has these days.
_RANDOM = {"minute": (0, 59), "hour": (0, 23), "daymonth": (1, 28), "month": (1, 12)}
_RANDOM_WEEKDAY = (0, 6)


class Times(NamedTuple):
    """When a job runs. A field that is not given is `*`.

    Arguments:
        minute: The minute, as in a crontab. In any of the five fields, `random` or a range such as
            `'10:20'` draws a value once.
        hour: The hour.
        daymonth: The day of the month.
        month: The month.
        dayweek: The day of the week; 0 is Sunday.
    """

    minute: Any = None
    hour: Any = None
    daymonth: Any = None
    month: Any = None
    dayweek: Any = None


class Labels(NamedTuple):
    commented: Any = False
    comment: str | None = None
    identifier: str | None = None


class Edit(NamedTuple):
    verdict: str  # new, updated or removed; with no table, present or absent
    table: Table | None = None


def set_job(table: Table, cmd: str, when: Times | str, labels: Labels) -> Edit:
    """A job that changes moves to the end. Without a comment, it keeps the one that it has."""
    cmd = _lines.one_line("a cron command", cmd)
    if not cmd:
        raise UsageError("a cron job needs a command")
    identifier = _identifier(labels.identifier)
    old = next((job for job in table.jobs if job.is_known_as(cmd, identifier)), None)
    comment = old.comment if old and labels.comment is None else labels.comment
    comment = None if comment is None else str(comment).replace("\r", "")
    new = Job(_schedule(when, old), cmd, identifier, comment, bool(labels.commented))
    if old and _essence(old) == _essence(new):
        return Edit("present")
    jobs = [*table.without_job(old).jobs, new]
    return Edit("updated" if old else "new", table._replace(jobs=jobs))


def _identifier(given: Any) -> str | None:
    return _lines.one_line("a cron identifier", given) if given else None


def _essence(job: Job) -> Job:
    """Without the space and hash signs around comment lines, which reading does not keep."""
    lines = [line.lstrip("# \t").rstrip() for line in (job.comment or "").split("\n")]
    return job._replace(comment="\n".join(lines).strip())


def _schedule(when: Times | str, old: Job | None) -> tuple[str, ...]:
    if not isinstance(when, Times):
        if not re.fullmatch(r"@\w+", str(when)):
            raise UsageError(f"special must be a word such as '@reboot', not {when!r}")
        return (when,)
    current = old.when if old and not old.is_special else ("*",) * 5
    return tuple(map(_field, Times._fields, when, current))


def _field(name: str, given: Any, current: str) -> str:
    """`random` and `LOW:HIGH` are drawn once: a value that fits is kept."""
    text = "*" if given is None else _lines.word(name, given).lower()
    if text == "random":
        low, high = _RANDOM.get(name, _RANDOM_WEEKDAY)
        fits = current != "*"
    elif bounds := re.fullmatch(r"(\d+):(\d+)", text):
        low, high = sorted(map(int, bounds.groups()))
        fits = current.isdecimal() and low <= int(current) <= high
    else:
        return text
    import random

    return current if fits else str(random.randint(low, high))


def remove_job(table: Table, cmd: str, identifier: Any, when: Times | str | None = None) -> Edit:
    for job in table.jobs:
        if job.is_known_as(cmd.strip(), _identifier(identifier)) and _runs_at(job, when):
            return Edit("removed", table.without_job(job))
    return Edit("absent")


def _runs_at(job: Job, when: Times | str | None) -> bool:
    if not isinstance(when, Times):
        return not when or job.when == (when,)
    return not job.is_special and all(
        given is None or _field(name, given, current) == current
        for name, given, current in zip(Times._fields, when, job.when, strict=True)
    )


def set_variable(table: Table, name: str, value: Any) -> Edit:
    name = _lines.word("variable name", name, forbidden="=@")
    text = _lines.one_line(f"the value of {name}", "" if value is None else value) or '""'
    old = dict(table.variables).get(name)
    if old == text:
        return Edit("present")
    variables = [*table.without_variable(name).variables, (name, text)]
    return Edit("new" if old is None else "updated", table._replace(variables=variables))


def remove_variable(table: Table, name: str) -> Edit:
    if name in dict(table.variables):
        return Edit("removed", table.without_variable(name))
    return Edit("absent")
