"""The rule for choosing a revision.

A run gets the newest tips, unless an operator holds a revision, or the tips are unusable or
quarantined. Then it gets the held revision, or else the last healthy one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from localsalt.config import Config
from localsalt.errors import SourceError
from localsalt.fileserver.plan import read_plan
from localsalt.fileserver.sources import Sources, build_sources
from localsalt.redact import Secrets
from localsalt.revisions import controls
from localsalt.revisions.ledger import Ledger, Pins, Quarantine, name_of, read_ledger

if TYPE_CHECKING:
    from localsalt.revisions.offer import Offer

HELD, UNUSABLE, QUARANTINED = "held", "unusable", "quarantined"


class Verdict(NamedTuple):
    """Empty if the tips are to run."""

    kind: str = ""
    reason: str | None = None
    instead: Pins = ()


def quarantine_of(ledger: Ledger, offer: Offer) -> Quarantine | None:
    return next((entry for entry in ledger.quarantine if offer.is_at(entry.revision)), None)


def judge(offer: Offer, ledger: Ledger, held: Pins, now: float) -> Verdict:
    """No I/O. A quarantine whose time to retry is not after `now` is over."""
    if held:
        return Verdict(HELD, "an operator holds this revision until `localsalt resume`", held)
    if offer.error:
        return Verdict(UNUSABLE, str(offer.error), ledger.last_healthy)
    entry = quarantine_of(ledger, offer)
    # Not while offline: there would be no telling whether the revision cuts the host off.
    if entry is None or (entry.retry_at and entry.retry_at <= now and not offer.fetch_problem):
        return Verdict()
    return Verdict(QUARANTINED, explain(entry), ledger.last_healthy)


def explain(entry: Quarantine) -> str:
    until = (
        f"a retry at {controls.local_time(entry.retry_at)}" if entry.retry_at else "a newer commit"
    )
    return f"{name_of(entry.revision)} is quarantined until {until}: {entry.reason}"


def sources_for_a_call(config: Config, secrets: Secrets, fetch: bool) -> Sources:
    """For `salt-call` and other jobs, which report an error rather than fall back.

    Without `fetch` it is the applied revision, if there is one.
    """
    plan = read_plan(config, secrets)
    if not (plan.remotes or plan.folder):
        return build_sources(config, plan, None)

    from localsalt.revisions import saved
    from localsalt.revisions.offer import open_offer
    from localsalt.revisions.trust import Gate

    ledger, held = read_ledger(config), controls.read_hold(config)
    if not fetch and ledger.applied:
        try:
            return saved.open_saved(config, plan, ledger.applied)[0]
        except SourceError:
            pass  # the config has other sources now
    offer = open_offer(config, secrets, plan, fetch, Gate(config))
    verdict = judge(offer, ledger, held, now=0)  # only a cycle, which can roll back, retries
    if verdict.kind in ("", UNUSABLE):
        return offer.usable_sources()
    sources = saved.open_saved(config, plan, verdict.instead)[0]
    return sources._replace(warnings=[f"using {name_of(verdict.instead)}: {verdict.reason}"])
