"""A crontab as data. The marker lines are Salt's, so that either program can take over."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from localsalt.modules import _lines

MARKER = "# Lines below here are managed by Salt, do not edit"
_IDENTIFIER = "SALT_CRON_IDENTIFIER"
_NO_IDENTIFIER = "NO ID SET"
_DISABLED = "#DISABLED#"
_VARIABLE = re.compile(r"\s*([^\s=#@]+)\s*=\s*(.*)")
_JOB = re.compile(r"\s*(@\S+|[\d*~]\S*(?:\s+\S+){4})\s+(\S.*)")


class Job(NamedTuple):
    when: tuple[str, ...]  # five fields, or one word such as @reboot
    cmd: str
    identifier: str | None = None
    comment: str | None = None
    commented: bool = False

    @property
    def is_special(self) -> bool:
        return len(self.when) == 1

    def is_known_as(self, cmd: str, identifier: str | None) -> bool:
        """By its identifier; a job that has none is known by its command."""
        if self.identifier in (None, _NO_IDENTIFIER):
            return self.cmd == cmd
        return self.identifier == identifier

    def lines(self) -> Iterator[str]:
        if self.comment is not None or self.identifier is not None:
            comment = (self.comment or "").rstrip() if self.is_special else self.comment
            label = self.identifier and f"{_IDENTIFIER}:{self.identifier}"
            heading = " ".join(filter(None, ["#", comment, label]))
            yield from heading.replace("\n", "\n# ").split("\n")
        yield f"{_DISABLED if self.commented else ''}{' '.join(self.when)} {self.cmd}"


class Table(NamedTuple):
    unmanaged: list[str]  # the lines above the marker
    variables: list[tuple[str, str]]
    jobs: list[Job]
    leftovers: list[str]  # lines below the marker that belong to no job
    notes: Mapping[str, list[str]] = {}  # the comments above each variable

    def text(self) -> str:
        jobs = sorted(self.jobs, key=lambda job: job.is_special)
        return _lines.join(
            [
                *self.unmanaged,
                MARKER,
                *self._variable_lines(),
                *(line for job in jobs for line in job.lines()),
                *self.leftovers,
            ]
        )

    def _variable_lines(self) -> Iterator[str]:
        notes = dict(self.notes)
        for name, value in self.variables:
            yield from notes.pop(name, ())
            yield f"{name}={value}"

    def without_job(self, job: Job | None) -> Table:
        return self._replace(jobs=[other for other in self.jobs if other is not job])

    def without_variable(self, name: str) -> Table:
        return self._replace(variables=[pair for pair in self.variables if pair[0] != name])


def parse(text: str) -> Table:
    lines = _lines.split(text)
    start = lines.index(MARKER) if MARKER in lines else len(lines)
    notes: dict[str, list[str]] = {}
    # Others' lines keep any CR. Ours get none, as cron would take it for part of the command.
    table = Table(text.split("\n")[:start], [], [], [], notes)
    heading: list[str] = []
    for line in lines[start:]:
        if line == MARKER or not line.strip():
            continue
        if job := _JOB.fullmatch(line.removeprefix(_DISABLED)):
            when, disabled = tuple(job[1].split()), line.startswith(_DISABLED)
            table.jobs.append(Job(when, job[2], *_read_heading(heading), disabled))
            heading = []
        elif line.lstrip().startswith("#"):
            heading.append(line)
        elif variable := _VARIABLE.fullmatch(line):
            table.variables.append((variable[1], variable[2]))
            if not any(_IDENTIFIER in comment for comment in heading):
                notes.setdefault(variable[1], []).extend(heading)
                heading = []
        else:
            table.leftovers.append(line)
    table.leftovers.extend(heading)
    return table


def _read_heading(lines: list[str]) -> tuple[str | None, str | None]:
    """The identifier and the comment that stand above a job."""
    identifier = None
    comments = []
    for line in lines:
        comment, labelled, label = line.lstrip("# \t").partition(f"{_IDENTIFIER}:")
        identifier = label or identifier
        comments.append(comment.rstrip() if labelled else comment)
    return identifier, "\n".join(comments) if comments else None
