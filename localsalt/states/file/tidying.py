"""States that clear old things out of a folder.

Arguments:
    name: The path of the folder.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError, UsageError, suggestion
from localsalt.core.outcome import Applied, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import files
from localsalt.modules.file import changing
from localsalt.modules.file.arguments import absolute
from localsalt.modules.file.patterns import compiled
from localsalt.states.file.cleaning import parents_of
from localsalt.states.file.common import when_present

if TYPE_CHECKING:
    from datetime import datetime

# Each rule keeps the first backup of its latest periods.
_PERIODS: dict[str, Callable[[datetime], Any]] = {
    "most_recent": lambda made: object(),  # each is a period of its own
    "first_of_hour": lambda made: (made.date(), made.hour),
    "first_of_day": lambda made: made.date(),
    "first_of_week": lambda made: made.isocalendar()[:2],
    "first_of_month": lambda made: (made.year, made.month),
    "first_of_year": lambda made: made.year,
}


class Limits(NamedTuple):
    """How old or big a file must be. With no limit, every file is.

    Arguments:
        age: Remove files that are at least so many days old.
        size: Remove files of at least this size, such as `500`, `10k` or `2GB`.
        time_comparison: Which time gives the age: `atime`, `ctime` or `mtime`.
        age_size_logical_operator: With `OR`, either limit is enough. With `AND`, a file must reach
            both.
        age_size_only: `age` or `size`, to apply that limit alone.
    """

    age: float = 0
    size: Any = 0
    time_comparison: str = "atime"
    age_size_logical_operator: str = "OR"
    age_size_only: str | None = None

    def test(self) -> Callable[[os.stat_result], bool]:
        from datetime import date

        field = _one_of("time_comparison", self.time_comparison, "atime", "ctime", "mtime")
        operator = _one_of("age_size_logical_operator", self.age_size_logical_operator, "or", "and")
        only = self.age_size_only and _one_of("age_size_only", self.age_size_only, "age", "size")
        if not isinstance(self.age, int | float):
            raise UsageError(f"age must be a number of days, not {self.age!r}")
        size, today = _bytes(self.size), date.today()
        # A limit that is not given must not select everything.
        only = only or ("age" if not size else "size" if not self.age else None)

        def is_over(status: os.stat_result) -> bool:
            old = abs(today - date.fromtimestamp(getattr(status, f"st_{field}"))).days >= self.age
            big = (status.st_size if stat.S_ISREG(status.st_mode) else 0) >= size
            if only:
                return old if only == "age" else big
            return (old and big) if operator == "and" else (old or big)

        return is_over


def _one_of(argument: str, value: Any, *choices: str) -> str:
    if str(value).lower() not in choices:
        raise UsageError(f"{argument} must be one of {', '.join(choices)}, not {value!r}")
    return str(value).lower()


def _bytes(size: Any) -> int:
    """`1k` and `1KiB` are 1024; `1kB` is 1000."""
    parts = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgtp]?)(i?b)?", str(size or 0).strip().lower())
    if parts is None:
        raise UsageError(f"{size!r} is not a size, such as 500, 10k or 2GB")
    base = 1000 if parts[3] == "b" else 1024
    return int(float(parts[1]) * base ** " kmgtp".index(parts[2] or " "))


def _remove_each(paths: list[str]) -> None:
    for path in paths:
        files.remove(path)


def _no_folder(path: str) -> Outcome:
    error = HostError(f"{path} is not a folder")
    return Failed(str(error)) if os.path.exists(path) else when_present(error, f"tidy {path}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def tidied(
    ctx: Context,
    name: str,
    *,
    limits: Limits,
    matches: Any = None,
    exclude: Any = None,
    full_path_match: bool = False,
    rmdirs: bool = False,
    rmlinks: bool = True,
    followlinks: bool = False,
) -> Outcome:
    """Remove the old or big files below a folder. With neither `age` nor `size`, all files go.

    Arguments:
        matches: Regular expressions, one of which must match the start of a file's name.
        exclude: Regular expressions for the names to spare.
        full_path_match: Match against the whole path, and not the name.
        rmdirs: Remove folders too, with all that they hold, unless they hold something that is
            excluded.
        rmlinks: Remove links too.
        followlinks: Also look in the folders that links lead to.
    """
    top = absolute(name)
    is_over = limits.test()
    if not os.path.isdir(top):
        return _no_folder(top)
    wanted = [compiled(str(regex)) for regex in as_list("" if matches is None else matches)]
    spared = [compiled(str(regex)) for regex in as_list(exclude)]
    doomed, sheltering = [], set[str]()
    for folder, folders, names in os.walk(top, topdown=False, followlinks=followlinks):
        for entry in [*sorted(names), *sorted(folders)]:
            path = os.path.join(folder, entry)
            subject = path if full_path_match else entry
            status = files.status(path, follow_symlinks=False)
            if any(pattern.match(subject) for pattern in spared):
                sheltering.update(parents_of(path))
            elif status and path not in sheltering and any(p.match(subject) for p in wanted):
                kinds = {stat.S_IFDIR: rmdirs, stat.S_IFLNK: rmlinks}
                if kinds.get(stat.S_IFMT(status.st_mode), True) and is_over(status):
                    doomed.append(path)
    if not doomed:
        return Converged(f"There is nothing to remove from {top}")
    return Pending({"removed": doomed}, lambda: _remove_each(doomed), f"tidy {top}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def retention_schedule(
    ctx: Context,
    name: str,
    retain: Any,
    strptime_format: str | None = None,
    timezone: str | None = None,
) -> Outcome:
    """Remove the backups in a folder that no rule of `retain` keeps.

    Arguments:
        retain: A mapping of rules to a count or `all`. The rules are `most_recent`,
            `first_of_hour`, `first_of_day`, `first_of_week`, `first_of_month` and `first_of_year`.
        strptime_format: Read a backup's time from its name, by this format, and leave names that do
            not fit. By default the time is its mtime.
        timezone: The zone in which an mtime is read, such as `Europe/Paris`.
    """
    top = absolute(name)
    if not isinstance(retain, Mapping) or not retain:
        raise UsageError(f"retain must map some of {', '.join(_PERIODS)} to a count")
    if not os.path.isdir(top):
        return _no_folder(top)
    times = {entry: _time_of(top, entry, strptime_format, timezone) for entry in os.listdir(top)}
    dated = {entry: made for entry, made in times.items() if made is not None}
    kept = {entry for rule, count in retain.items() for entry in _kept_by(rule, count, dated)}
    deleted = sorted(dated.keys() - kept, reverse=True)
    if not deleted:
        return Converged(f"There is nothing to remove from {top}")
    changes = {
        "retained": sorted(kept, reverse=True),
        "deleted": deleted,
        "ignored": sorted({".", "..", *times} - dated.keys(), reverse=True),
    }
    paths = [os.path.join(top, entry) for entry in deleted]
    return Pending(changes, lambda: _remove_each(paths), f"remove {len(paths)} backups from {top}")


def _time_of(folder: str, entry: str, form: str | None, timezone: str | None) -> datetime | None:
    from datetime import datetime
    from zoneinfo import ZoneInfo

    if form:
        try:
            return datetime.strptime(entry, form)
        except ValueError:
            return None
    try:
        zone = ZoneInfo(timezone) if timezone else None
    except (KeyError, ValueError):
        raise UsageError(f"there is no time zone {timezone!r}") from None
    return datetime.fromtimestamp(os.lstat(os.path.join(folder, entry)).st_mtime, zone)


def _kept_by(rule: Any, count: Any, dated: Mapping[str, datetime]) -> list[str]:
    if rule not in _PERIODS:
        raise UsageError(f"retain has no rule {rule!r}{suggestion(str(rule), _PERIODS)}")
    if count != "all" and not str(count).isdecimal():
        raise UsageError(f"retain: {rule} must be a count or `all`, not {count!r}")
    firsts: dict[Any, str] = {}
    for entry in sorted(dated, key=lambda entry: (dated[entry], entry)):
        firsts.setdefault(_PERIODS[rule](dated[entry]), entry)
    # Salt keeps one week more than it is asked to; fewer would lose backups that users count on.
    limit = None if count == "all" else int(count) + (rule == "first_of_week")
    return list(reversed(firsts.values()))[:limit]


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def pruned(
    ctx: Context,
    name: str,
    recurse: bool = False,
    ignore_errors: bool = False,
    older_than: Any = None,
) -> Outcome:
    """Remove a folder if it is empty.

    Arguments:
        recurse: First remove the empty folders in it.
        ignore_errors: Remove whichever folders are empty, and succeed even if others remain.
        older_than: Spare folders that have changed within so many days.
    """
    top, recurse = absolute(name), recurse or ignore_errors
    if not os.path.isdir(top):
        return Converged(f"Directory {top} is not present")
    candidates = changing.prunable(top, recurse, older_than)
    if not candidates or (ignore_errors and all(map(os.listdir, candidates))):
        return Converged(f"There is nothing to remove from {top}")

    def apply() -> Applied:
        done = changing.rmdir(ctx, top, recurse, True, older_than)
        if done.pop("result") or ignore_errors:
            return {"deleted": sorted(done["deleted"]) if recurse else top}
        return Failed(f"{top} cannot be removed: {done['errors'][0][1]}", done)

    return Pending({"deleted": top}, apply, f"remove {top}")
