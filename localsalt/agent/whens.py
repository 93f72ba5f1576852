"""Phrases for `when`, from `whens` in grains and pillar. A child process reads those."""

from __future__ import annotations

import subprocess

from localsalt.agent.children import Child, leave_answer, receive_order
from localsalt.agent.journal import log, start_journal
from localsalt.agent.moments import parse_moment
from localsalt.config import Config
from localsalt.errors import LocalsaltError
from localsalt.redact import Secrets

_TIMEOUT = 90  # within the unit's limits for starting and for the watchdog


class Whens:
    """Asks at most once, and only if a job has a phrase."""

    def __init__(self, config: Config, remembered: dict[str, str]) -> None:
        self.used: dict[str, str] = {}
        self._config = config
        self._remembered = remembered
        self._defined: dict[str, str] | None = None

    def meaning(self, phrase: str) -> str | None:
        if self._defined is None:
            self._defined = _ask_child(self._config)
        if phrase in self._defined:
            self.used[phrase] = self._defined[phrase]
        elif phrase in self._remembered:
            # A bad commit must not keep the agent from starting, and so from taking the next.
            log.warning("whens no longer gives a time for %r; keeping its last one", phrase)
            self.used[phrase] = self._remembered[phrase]
        return self.used.get(phrase)


def _ask_child(config: Config) -> dict[str, str]:
    child = Child("localsalt.agent.whens", config, _TIMEOUT)
    try:
        child.process.wait(_TIMEOUT)
    except subprocess.TimeoutExpired:
        log.warning("gave up reading whens after %s s", _TIMEOUT)
        child.kill()
        child.process.wait()
    return dict(child.answer() or {})


def _defined(config: Config) -> dict[str, str]:
    from localsalt.minion import new_context

    secrets = Secrets()
    start_journal(config, secrets)
    ctx = new_context(config, secrets)
    found: dict[str, str] = {}
    for source in (ctx.lazy_grains, ctx.lazy_pillar):
        try:
            whens = source.get().get("whens")
        except LocalsaltError as error:
            log.warning("cannot read whens: %s", error)
            continue
        if isinstance(whens, dict):
            found |= {str(phrase): secrets.mask(str(time)) for phrase, time in whens.items()}
    return {phrase: time for phrase, time in found.items() if _is_time(phrase, time)}


def _is_time(phrase: str, text: str) -> bool:
    try:
        parse_moment(text)
    except ValueError as error:
        log.warning("whens: %s: %r is not a time: %s", phrase, text, error)
        return False
    return True


if __name__ == "__main__":
    leave_answer(_defined(receive_order()))
