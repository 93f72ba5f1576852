"""The list of masters as one channel: the first that answers is kept until it fails."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from localsalt.bus.master.channel import Channel
from localsalt.bus.master.encoding import decoded
from localsalt.bus.master.errors import MasterError
from localsalt.bus.master.keys import Keys
from localsalt.bus.master.options import Address, is_attached, read_options
from localsalt.core.agent_status import agent_status
from localsalt.core.config import Config
from localsalt.core.context import Context, Key

_RESTS_FOR = 60  # seconds after all have failed, so that a run does not wait once for each state
_MASTERS: Key[Masters] = Key("the masters of a run")


def channel_of(ctx: Context, opened: Masters | None = None) -> Masters:
    """The run's one way to its masters. Nothing is dialled until something is asked.

    A run that has none yet takes over `opened`.
    """
    return ctx.once(_MASTERS, lambda: opened or Masters(ctx.config))


def attached_channel(ctx: Context) -> Masters:
    """As `channel_of`, for a function that means nothing without a master."""
    if not is_attached(ctx.config):
        raise MasterError("this needs a master: see `localsalt attach`, and leave out --local")
    return channel_of(ctx)


class Masters:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._timeout = config.settings.fetch_timeout
        self._channels: list[Channel] = []
        self._outage: MasterError | None = None
        self._outage_at = self._waited = 0.0

    @property
    def in_use(self) -> Address:
        """The master that gave the last answer."""
        return self._channels[0].address

    def ask(self, command: str, /, **given: Any) -> Any:
        return decoded(self.ask_raw(command, **given))

    def ask_raw(self, command: str, /, **given: Any) -> Any:
        return self._first(lambda channel: channel.ask_raw(command, **given))

    def pillar(self, **given: Any) -> Any:
        return self._first(lambda channel: channel.pillar(**given))

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[Masters]:
        """Less patience with each master, for a question that the run can do without."""
        usual, self._timeout = self._timeout, min(self._timeout, seconds)
        try:
            yield self
        finally:
            self._timeout = usual

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def _first(self, ask: Callable[[Channel], Any]) -> Any:
        is_recent = time.monotonic() < self._outage_at + _RESTS_FOR
        if self._outage and is_recent and self._timeout <= self._waited:
            raise self._outage
        self._channels = self._channels or _channels(self._config)
        errors = []
        for channel in list(self._channels):
            channel.timeout = self._timeout
            try:
                answer = ask(channel)
            except MasterError as error:
                errors.append(error)
                self._channels.append(self._channels.pop(0))
            else:
                self._outage = None
                return answer
        causes = dict.fromkeys(error.cause for error in errors)
        self._outage = errors[0] if len(causes) == 1 else MasterError("; ".join(causes))
        self._outage_at, self._waited = time.monotonic(), self._timeout
        raise self._outage


def _channels(config: Config) -> list[Channel]:
    options = read_options(config)
    if not options.masters:
        raise MasterError("no master is set: see `localsalt attach`")
    keys, connected = Keys(options), _agents_master(config)
    ordered = sorted(options.masters, key=lambda address: str(address) != connected)
    return [Channel(keys, address, config.settings.fetch_timeout) for address in ordered]


def _agents_master(config: Config) -> Any:
    """Only a hint at which of the configured masters to try first."""
    try:
        return agent_status(config)["parts"]["master"]["master"]
    except (LookupError, TypeError):
        return None
