"""Spaces out the downloads of a list that keeps failing, for the sake of a metered line."""

from __future__ import annotations

import hashlib
import time
from functools import partial
from typing import NamedTuple

from localsalt.core.back_off import doubled
from localsalt.core.config import Config
from localsalt.engine.compat.packages.errors import DownloadError
from localsalt.host.records import known, read_note, remove_note, write_note

_NOTE = "failure.json"
_HOUR = 3600
_LONGEST_WAIT = 6 * _HOUR
_LONGEST_COSTLY_WAIT = 7 * 24 * _HOUR


class _Failure(NamedTuple):
    places: str = ""  # a digest, since they may hold a password
    cheap: int = 0  # counted apart, so that a long outage does not make one drop wait for days
    costly: int = 0
    at: float = 0
    wait: float = 0
    cause: str = ""
    is_passing: bool = False


class Retries:
    """The failures in a row of one list. A change to where pip looks starts them afresh."""

    def __init__(self, config: Config, folder: str, places: list[str]) -> None:
        self._poll = config.settings.poll
        self._folder = folder
        self._places = hashlib.sha256(repr(places).encode()).hexdigest()
        last = read_note(folder, _NOTE, partial(known, _Failure))
        self._last = last if last and last.places == self._places else _Failure()

    def refuse_if_early(self) -> None:
        """Raise the last failure again, unless its wait is over or the clock has been put back."""
        if 0 <= time.time() - self._last.at < self._last.wait:
            raise DownloadError(self._last.cause, is_passing=self._last.is_passing)

    def failed(self, error: DownloadError) -> None:
        """Note how this try ends. One that is costly would pay for the same bytes again."""
        cheap, costly = self._last.cheap, self._last.costly
        if error.is_costly:
            wait = doubled(_HOUR, costly - 1, _LONGEST_COSTLY_WAIT) if costly else 0
            costly += 1
        else:
            wait = doubled(self._poll, cheap - 1, _LONGEST_WAIT) if cheap else 0
            cheap += 1
        failure = _Failure(
            self._places, cheap, costly, time.time(), wait, error.cause, error.is_passing
        )
        write_note(self._folder, _NOTE, failure._asdict())

    def succeeded(self) -> None:
        self._last = _Failure()
        remove_note(self._folder, _NOTE)
