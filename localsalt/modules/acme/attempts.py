"""Remembers what an authority has been asked, to stay within its rate limits.

Let's Encrypt allows five failures an hour for a name, and five alike certificates a week.
"""

from __future__ import annotations

import time
from typing import NamedTuple

from localsalt.core.back_off import doubled
from localsalt.core.config import Config
from localsalt.host import records
from localsalt.modules._checksums import digest_of

_FIRST_WAIT, _LONGEST_WAIT = 20 * 60, 24 * 3600
_WEEK = 7 * 24 * 3600
_MOST_IN_A_WEEK = 4


class _History(NamedTuple):
    issued: list[float]
    failures: int = 0  # in a row
    failed_at: float = 0
    problem: str = ""


def _parse(note: records.Fields) -> _History:
    issued = [float(at) for at in note["issued"]]
    return _History(issued, int(note["failures"]), float(note["failed_at"]), str(note["problem"]))


class Attempts:
    """Those with one set of certbot's options. A changed state so starts afresh."""

    def __init__(self, config: Config, options: list[str]) -> None:
        self._folder = config.cache_dir
        self._name = f"acme/attempts-{digest_of([repr(options).encode()])[:32]}.json"
        self._earlier = records.read_note(self._folder, self._name, _parse) or _History([])

    def reason_to_wait(self) -> str | None:
        now, last = time.time(), self._earlier
        wait = doubled(_FIRST_WAIT, last.failures - 1, _LONGEST_WAIT) if last.failures else 0
        recent = [at for at in last.issued if 0 <= now - at < _WEEK]
        if 0 <= now - last.failed_at < wait:
            until, why = last.failed_at + wait, f"The last try failed: {last.problem}"
        elif len(recent) >= _MOST_IN_A_WEEK:
            until, why = min(recent) + _WEEK, f"It has been issued {len(recent)} times in a week"
        else:
            return None
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(until))
        path = records.note_path(self._folder, self._name)
        return f"The authority is not asked again until {when}, unless {path} is removed. {why}"

    def note_failure(self, problem: str) -> None:
        """Count this try as failed. A second call only rewords the problem."""
        self._write(
            _History(self._earlier.issued, self._earlier.failures + 1, time.time(), problem)
        )

    def note_success(self) -> None:
        self._write(_History([*self._earlier.issued, time.time()][-_MOST_IN_A_WEEK:]))

    def take_back(self) -> None:
        """Do not count this try: the authority has not heard of it."""
        self._write(self._earlier)

    def _write(self, history: _History) -> None:
        records.write_note(self._folder, self._name, history._asdict())
