"""Jobs and variables in users' crontabs. One that Salt has managed is adopted as it is.

Arguments:
    user: Whose crontab it is.
"""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_mapping
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Managed, Text, Undo
from localsalt.modules import _lines, _sources, cron
from localsalt.modules._sources import Fetching, Sourced
from localsalt.modules.cron import edits
from localsalt.modules.cron.edits import Edit, Labels, Times

_SPOOLS = ("/var/spool/cron/crontabs", "/var/spool/cron")
_VERBS = {"new": "add", "updated": "update", "removed": "remove"}


class Entry(NamedTuple):
    """Whose job it is, and how it stands in the crontab.

    Arguments:
        user: Whose crontab it is.
        identifier: The name by which the job is found again. By default it is the command. Give
            one, so that a changed command replaces the old job.
        special: A word such as `'@reboot'` or `'@daily'`, in place of the five times.
        comment: A comment to write above the job.
        commented: Keep the job in the crontab, but switched off.
    """

    user: str = "root"
    identifier: str | None = False  # type: ignore[assignment]  # False: the command; None: none
    special: str | None = None
    comment: str | None = None
    commented: bool = False

    def labels(self, cmd: str) -> Labels:
        given: Any = self.identifier
        return Labels(self.commented, self.comment, cmd if given is False else given)


class Template(NamedTuple):
    """How a crontab is rendered.

    Arguments:
        template: The engine that renders the source, such as `jinja`.
        context: A mapping of variables for the template. They win over `defaults`.
        defaults: A mapping of variables for the template.
    """

    template: str | None = None
    context: Any = None
    defaults: Any = None


def _crontab(ctx: Context, user: str) -> list[Managed]:
    """The crontab of `user`."""
    spool = next((folder for folder in _SPOOLS if os.path.isdir(folder)), _SPOOLS[-1])
    return [Content(f"{spool}/{user}")]


def _crontab_of_entry(ctx: Context, entry: Entry) -> list[Managed]:
    """The crontab of `user`."""
    return _crontab(ctx, entry.user)


@state(manages=_crontab_of_entry, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(ctx: Context, name: str, *, times: Times, entry: Entry) -> Outcome:
    """Have the command `name` in the crontab of `user`.

    A time that is not given is `*`.

    Arguments:
        name: The command.

    Example:
        nightly-backup:
          cron.present:
            - name: /usr/local/bin/backup --quiet
            - identifier: nightly-backup
            - hour: 3
            - minute: random
    """
    table = cron.read_table(ctx, entry.user)
    edit = edits.set_job(table, name, entry.special or times, entry.labels(name))
    return _outcome(ctx, entry.user, name.strip(), edit)


@state(manages=_crontab_of_entry, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def absent(ctx: Context, name: str, *, times: Times, entry: Entry) -> Outcome:
    """Remove the job known by `identifier`, or by the command `name`.

    Arguments:
        name: The command.
        identifier: The name that the job was given. By default it is the command.
        special: Remove the job only if it runs at this time, such as `'@reboot'`.
        minute, hour, daymonth, month, dayweek, comment, commented: Passed over: they play no part
            in finding the job.
    """
    table = cron.read_table(ctx, entry.user)
    edit = edits.remove_job(table, name, entry.labels(name).identifier, entry.special)
    return _outcome(ctx, entry.user, name.strip(), edit)


@state(manages=_crontab, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def env_present(ctx: Context, name: str, value: str | None = None, user: str = "root") -> Outcome:
    """Set a variable, such as MAILTO, for the managed jobs of `user`.

    Arguments:
        name: The variable.
        value: Its value.
    """
    return _outcome(ctx, user, name, edits.set_variable(cron.read_table(ctx, user), name, value))


@state(manages=_crontab, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def env_absent(ctx: Context, name: str, user: str = "root") -> Outcome:
    """Remove a variable from the crontab of `user`.

    Arguments:
        name: The variable.
    """
    name = name.strip()
    return _outcome(ctx, user, name, edits.remove_variable(cron.read_table(ctx, user), name))


def _outcome(ctx: Context, user: str, name: str, edit: Edit) -> Outcome:
    if edit.table is None:
        return Converged(f"{name} is {edit.verdict} in the crontab of {user}")
    text = edit.table.text()

    def apply() -> Changes:
        cron.install(ctx, user, text)
        return {user: name}

    return Pending({}, apply, f"{_VERBS[edit.verdict]} {name} in the crontab of {user}")


def _whole_table(
    ctx: Context,
    name: Any,
    source_hash: str | None,
    source_hash_name: str | None,
    user: str,
    rendering: Template,
) -> Sourced[Text]:
    variables = {"source": name, "user": user}
    variables |= as_mapping(rendering.defaults) | as_mapping(rendering.context)
    fetching = Fetching(source_hash, source_hash_name)
    return _sources.text_from(ctx, name, fetching, rendering.template, variables)


@state(manages=_crontab, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS, content=_whole_table)
def file(
    ctx: Context,
    name: Any,
    source_hash: str | None = None,
    source_hash_name: str | None = None,
    user: str = "root",
    replace: bool = True,
    backup: Any = None,
    *,
    rendering: Template,
) -> Outcome:
    """Make the source `name` the whole crontab of `user`.

    Arguments:
        name: The URL or path of the crontab's text.
        source_hash: The source's checksum, or the URL of a file that lists checksums. A download
            needs it.
        source_hash_name: The file name to look for in that list.
        replace: With False, a crontab that has anything in it is left alone.
        backup: With `minion`, keep a copy of the old crontab.
    """
    old = cron.raw_cron(ctx, user)
    if old.strip() and not replace:
        return Converged(f"{user} has a crontab, which is not to be replaced")
    table = _whole_table(ctx, name, source_hash, source_hash_name, user, rendering)
    text = _sources.decoded(table.get(ctx))
    new = _lines.join(_lines.split(text.removeprefix("\ufeff")))
    if new == old:
        return Converged(f"The crontab of {user} is as it should be")

    def apply() -> Changes:
        from localsalt.modules.file import backups, diffs

        for spool in _SPOOLS:
            backups.back_up(ctx, f"{spool}/{user}", backup)
        cron.install(ctx, user, new)
        return {"diff": diffs.content_diff(ctx, _encoded(old or "\n"), _encoded(new))}

    return Pending({}, apply, f"replace the crontab of {user}")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
