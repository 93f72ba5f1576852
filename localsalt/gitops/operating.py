"""What an operator can ask of a host: hold a revision, accept a rewrite."""

from __future__ import annotations

from typing import TYPE_CHECKING

from localsalt.config import Config
from localsalt.errors import SourceError, UsageError
from localsalt.fileserver.git.refs import may_be_commit
from localsalt.fileserver.plan import read_plan
from localsalt.redact import Secrets
from localsalt.revisions import controls, saved
from localsalt.revisions.ledger import Ledger, Pins, name_of, pins_of, read_ledger
from localsalt.revisions.offer import open_offer
from localsalt.revisions.trust import Gate, check_signature

if TYPE_CHECKING:
    from localsalt.fileserver.git.store import Store
    from localsalt.fileserver.snapshot import Pin


def hold(config: Config, secrets: Secrets, commit: str | None) -> Pins:
    """Hold the revision that has `commit`, or else the healthy one before the applied one."""
    ledger = read_ledger(config)
    if commit is None:
        revision = _previous(ledger)
    elif not may_be_commit(commit):
        raise UsageError(f"{commit!r} is not a commit: give at least 7 of its digits")
    else:
        kept = (ledger.applied, *ledger.healthy)
        known = (
            pins for pins in kept if any(pin.commit.startswith(commit.lower()) for pin in pins)
        )
        revision = next(known, ()) or _save_from_cache(config, secrets, commit.lower())
    saved.open_saved(config, read_plan(config, secrets), revision)  # hold nothing that cannot run
    controls.write_hold(config, revision)
    return revision


def _previous(ledger: Ledger) -> Pins:
    for pins in ledger.healthy:
        if set(pins) != set(ledger.applied):
            return pins
    raise UsageError("this host has no earlier healthy revision; name a commit")


def _save_from_cache(config: Config, secrets: Secrets, prefix: str) -> Pins:
    """The newest revision, with that commit in it. Signatures count; the floor does not."""

    def choose(pin: Pin, store: Store, asked: str | None) -> Pin:
        if asked is not None:
            commit = store.find_commit(prefix)
            if commit and store.descends(pin.commit, commit):
                pin = pin._replace(commit=commit)
            check_signature(config, pin, store)
        return pin

    offer = open_offer(config, secrets, read_plan(config, secrets), True, Gate(config), choose)
    revision = pins_of(offer.usable_sources().revision)
    if not any(pin.commit.startswith(prefix) for pin in revision):
        raise SourceError(f"there is no commit {prefix} in the history of {name_of(revision)}")
    saved.save(config, revision, offer.revision)
    return revision


def accept_rewrite(config: Config, secrets: Secrets, commits: list[str]) -> list[str]:
    """Make the current tips the newest trusted commits; with `commits`, only those. Says which."""

    def accepts(pin: Pin) -> bool:
        return not commits or pin.commit.startswith(tuple(commit.lower() for commit in commits))

    gate = Gate(config, accepts)
    offer = open_offer(config, secrets, read_plan(config, secrets), True, gate)
    if gate.refusals and not gate.rewrites:
        raise gate.refusals[0]
    if offer.fetch_problem and not gate.rewrites:
        raise SourceError(offer.fetch_problem)
    return [*gate.rewrites, *map(str, gate.refusals)]
