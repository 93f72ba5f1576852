"""Gathers what `report` in localsalt.yaml asks for, and keeps it for the host's next reports.

A revision's code runs only in children with deadlines, and only after a whole cycle. By then this
process knows the secrets that the run has used, and so can mask them.
"""

from __future__ import annotations

import json
import logging
import time
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from localsalt.core.config import Config
from localsalt.core.context import Context
from localsalt.core.data import shortened
from localsalt.core.errors import HostError, LocalsaltError
from localsalt.core.redact import Secrets
from localsalt.gitops.fleet.outbox import FACTS_NOTE
from localsalt.gitops.fleet.report import LONGEST_FACT, Fact, facts_of
from localsalt.gitops.minion import new_context
from localsalt.gitops.revisions import applied_code
from localsalt.gitops.revisions.controls import is_held_to_dry_runs
from localsalt.gitops.revisions.ledger import Pins, pins_of, read_ledger
from localsalt.host.records import read_note, remove_note, write_note

if TYPE_CHECKING:
    from localsalt.gitops.fleet.asked import FactCall

SECONDS_FOR_ONE, SECONDS_FOR_ALL = 10.0, 30.0
_SECONDS_TO_START = 10.0  # for the child that opens the revision and compiles its pillar
_SECTION = "report"  # stands in for the facts' names if the section itself cannot be read
log = logging.getLogger("localsalt")


class Gathered(NamedTuple):
    """The outcome of the last gathering."""

    commits: tuple[str, ...] = ()  # of the revision that asked
    grains: tuple[str, ...] = ()  # only their names
    facts: dict[str, Fact] = {}  # noqa: RUF012
    at: float = 0
    changed_at: dict[str, float] = {}  # noqa: RUF012 - by fact; 0 until it has changed
    edition: int = 0  # goes up with each change that is worth a push


def read_gathered(config: Config) -> Gathered:
    return read_note(config.cache_dir, FACTS_NOTE, _parse) or Gathered()


def _parse(fields: dict[str, Any]) -> Gathered:
    return Gathered(
        tuple(map(str, fields["commits"])),
        tuple(map(str, fields["grains"])),
        facts_of(fields["facts"]),
        float(fields["at"]),
        {name: float(at) for name, at in fields["changed_at"].items()},
        int(fields["edition"]),
    )


def gather(config: Config, secrets: Secrets, revision: Pins) -> None:
    """Look up what `revision` asks for, unless it is known to name no facts."""
    last, now = read_gathered(config), time.time()
    commits = tuple(pin.commit for pin in revision)
    if commits and commits == last.commits and not last.facts:
        return
    try:
        seconds = _SECONDS_TO_START + SECONDS_FOR_ALL
        found = applied_code.ask_apart(seconds, secrets, partial(_look, config, secrets))
        grains, facts = tuple(found["grains"]), facts_of(found["facts"])
        if not found["is_whole"]:
            commits = ()  # so the next run looks again
    except applied_code.NoAnswerError as error:
        log.warning("this host's report has no facts: %s", error)
        grains, facts = last.grains, {_SECTION: Fact(error=shortened(str(error), LONGEST_FACT))}
    if not (grains or facts):
        remove_note(config.cache_dir, FACTS_NOTE)
        return
    gathered = _after(last, facts, now, config.settings.heartbeat)
    edition = gathered.edition + int(grains != last.grains)
    gathered = gathered._replace(commits=commits, grains=grains, edition=edition)
    stored = {name: fact._asdict() for name, fact in facts.items()}
    write_note(config.cache_dir, FACTS_NOTE, gathered._asdict() | {"facts": stored})


def _after(last: Gathered, facts: dict[str, Fact], now: float, heartbeat: float) -> Gathered:
    """`last` with new facts. A change is news only if that fact had rested for a heartbeat."""
    changed_at = {name: last.changed_at.get(name, 0) for name in facts}
    is_news = facts.keys() != last.facts.keys()
    for name, fact in facts.items():
        if fact != last.facts.get(name, fact):
            is_news |= abs(now - changed_at[name]) >= heartbeat
            changed_at[name] = now
    edition = last.edition + int(is_news)
    return last._replace(facts=facts, at=round(now), changed_at=changed_at, edition=edition)


def _look(config: Config, secrets: Secrets) -> dict[str, Any]:
    """In a child: the names of the grains, and the facts, masked."""
    from localsalt.gitops.fleet.asked import asked_of

    ctx = new_context(config, secrets, fetch=False)
    try:
        sources = ctx.sources
    except LocalsaltError:  # the host's status says so already
        return {"grains": [], "facts": {}, "is_whole": False}
    asked = asked_of(sources.manifest)
    # A revision that was never applied must run nothing, and neither must one under `test: true`.
    is_applied = set(pins_of(sources.revision)) <= set(read_ledger(config).applied)
    if not asked.facts or not is_applied or is_held_to_dry_runs(config):
        return {"grains": asked.grains, "facts": {}, "is_whole": not asked.facts}
    facts = {name: fact._asdict() for name, fact in _called(ctx, asked.facts).items()}
    return {"grains": asked.grains, "facts": facts, "is_whole": True}


def _called(ctx: Context, calls: dict[str, FactCall]) -> dict[str, Fact]:
    """Each fact, from a child of its own, so that one which hangs spoils no other."""
    give_up = time.monotonic() + SECONDS_FOR_ALL
    try:
        _ = ctx.pillar  # only a secret that has been decrypted can be masked
    except LocalsaltError:
        return dict.fromkeys(calls, Fact(error="not run, since the pillar cannot be read"))
    facts = {}
    for name, call in calls.items():
        left = min(SECONDS_FOR_ONE, give_up - time.monotonic())
        try:
            if left <= 0:
                raise applied_code.NoAnswerError("not run, since those before it took too long")
            facts[name] = Fact(applied_code.ask_apart(left, ctx.secrets, partial(_text, ctx, call)))
        except applied_code.NoAnswerError as error:
            facts[name] = Fact(error=shortened(str(error), LONGEST_FACT))
    return facts


def _text(ctx: Context, call: FactCall) -> str:
    """What the call returns, masked and then cut. A failure is raised."""
    from localsalt.engine.job import run_job

    value, status, _ = run_job(ctx, call.function, call.args, call.kwargs)
    value = ctx.secrets.mask_pillar(call.function, [*call.args, *call.kwargs.values()], value)
    value = ctx.secrets.mask_data(value)
    if not isinstance(value, str):
        value = ctx.secrets.mask(json.dumps(value, default=str, skipkeys=True, ensure_ascii=False))
    if status:
        raise HostError(f"it failed: {value}" if value else "it failed, and printed nothing")
    return shortened(value, LONGEST_FACT)
