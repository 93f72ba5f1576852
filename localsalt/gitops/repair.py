"""One drift repair: rerun the states of the paths that have changed, and record it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import Any

from localsalt.core.config import Config
from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError, describe
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.engine import policy
from localsalt.engine.drift import record as records
from localsalt.engine.drift.fingerprint import differs, subject, unit_at
from localsalt.engine.drift.footprints import MOST_PATHS
from localsalt.engine.drift.record import Record
from localsalt.engine.drift.recorder import setup_of
from localsalt.engine.drift.rerun import Rerun, states_of
from localsalt.engine.drift.tracking import Tracker
from localsalt.engine.requisites import Result
from localsalt.fileserver.configured import configured_sources
from localsalt.fileserver.sources import Sources
from localsalt.gitops.report import counts_of, pins_as_data
from localsalt.gitops.revisions import controls, rule
from localsalt.gitops.revisions.ledger import Pins, pins_of, read_ledger
from localsalt.gitops.revisions.occasion import Occasion
from localsalt.gitops.runner import JobRunner
from localsalt.host import commands
from localsalt.host.run_marker import running_states
from localsalt.pillar.compile import decrypt_on_demand

# What became of a path: its states found nothing to do; they mended it; they could not; systemd is
# still working on it; or it may not be touched for now.
SOUND, REPAIRED, FAILED, BUSY, WITHHELD = "sound", "repaired", "failed", "busy", "withheld"
_SETTLED = ("active", "inactive", "failed")


class _Withheld(LocalsaltError):
    """There is drift, but it is not for a repair to mend."""


class Repair:
    """Reruns the states of drifted paths, under the run lock, and notes the fate of each path."""

    def __init__(
        self, config: Config, secrets: Secrets, on_context: Callable[[Context], None] | None = None
    ) -> None:
        self.fates: dict[str, tuple[str, str]] = {}  # by path, with the reason
        self.runner = JobRunner(config.overridden(test=False), secrets, Trigger.WATCH)
        self._config = config
        self._secrets = secrets
        self._on_context = on_context
        self._results: dict[str, Result] = {}
        self._contexts: list[Context] = []
        self._revision: Pins = ()

    def run(self, suspects: Collection[str]) -> dict[str, Any]:
        """Repair those of `suspects` that have drifted, and return the answer for the agent.

        The answer is masked. Its `report` is None if no state changed or failed.
        """
        with self.runner.lock("a drift repair"):
            started = time.monotonic()
            # A run that this one queued behind may have written them, or mended them.
            record = records.read(self._config)
            paths = [p for p in suspects if p in record.looks and differs(p, record.looks[p])]
            if not self.runner.is_paused():
                self._mend_all(record, paths)
            seconds = time.monotonic() - started
        report = self._recorded(seconds)
        return {"fates": self._secrets.mask_data(self.fates), "report": report}

    def _mend_all(self, record: Record, paths: list[str]) -> None:
        self.fates |= dict.fromkeys(_in_transition(paths), (BUSY, ""))
        origins = {path: known.origin for known in record.steps.values() for path in known.paths}
        groups: dict[str, list[str]] = {}
        for path in paths:
            if path not in self.fates:
                groups.setdefault(origins[path], []).append(path)
        for origin, group in groups.items():
            try:
                self._mend(self._context(record.origins[origin]), record, group)
            except LocalsaltError as error:
                fate = WITHHELD if isinstance(error, _Withheld | policy.DisabledError) else FAILED
                self.fates = dict.fromkeys(group, (fate, describe(error))) | self.fates
        if self._results:
            records.write(self._config, record)

    def _context(self, origin: dict[str, Any]) -> Context:
        """A context on the revision that the states were last applied from. Nothing is fetched."""
        config, pins = self._config, pins_of(origin["revision"])
        if origin["setup"] != setup_of(config):
            raise _Withheld("it was last applied with other sources or pillar than the agent has")
        ledger = read_ledger(config)
        if ledger.attempt:
            raise _Withheld("an interrupted run has yet to be finished or undone")
        chosen = None if set(pins) <= set(ledger.applied) else self._cached(pins)
        ctx = self.runner.context(chosen)
        if self._on_context:
            self._on_context(ctx)
        decrypt_on_demand(ctx)
        _ = ctx.sources
        policy.refuse_disabled(ctx, ["highstate"])
        if place := policy.held_by(ctx) or controls.held_by_a_newer_revision(config):
            raise _Withheld(policy.hold_in_words(place))
        self._contexts.append(ctx)
        self._revision = pins
        return ctx

    def _cached(self, pins: Pins) -> Sources:
        """The sources of a revision that is in the cache, and is not the applied one.

        `salt-call` applies the newest revision without making it the applied one.
        """
        config = self._config
        occasion = Occasion(None, in_cycle=False, fetch=False)
        configured = configured_sources(config, self._secrets)
        candidate = rule.candidate_in_turn(config, configured, read_ledger(config), occasion)
        if not candidate.is_at(pins):
            raise _Withheld("the revision that it was last applied from is no longer at hand")
        return candidate.usable_sources()

    def _mend(self, ctx: Context, record: Record, paths: list[str]) -> None:
        graph = Rerun(ctx, record, states_of(record, paths))
        if policy.disabled_patterns(ctx):
            paths = [path for path in paths if self._is_allowed(ctx, record, graph, path)]
            graph = Rerun(ctx, record, states_of(record, paths))
        tracker = Tracker(ctx, graph.steps, record.looks)
        with running_states(ctx.config), tracker.following():
            results = graph.run()
        self._results |= results
        of_path: dict[str, list[Result]] = {path: [] for path in paths}
        for key in states_of(record, paths):
            tag = graph.chunk(key).tag
            for path in of_path.keys() & record.steps[key].paths:
                of_path[path].append(results.get(tag, {"result": False, "comment": "Not run"}))
            _adopt(ctx, record, key, tracker.paths.get(tag, ()))
        self.fates |= {path: _fate(found) for path, found in of_path.items()}
        for path, seen in tracker.looks.items():
            # What could not be mended keeps its old fingerprint, and so is tried again. So does a
            # service, which may have died of its restart, unless its states are content with it.
            fate = self.fates.get(path, ("",))[0]
            is_settled = (fate == SOUND) if unit_at(path) else (fate != FAILED)
            if path in record.looks and is_settled:
                record.looks[path] = seen

    def _is_allowed(self, ctx: Context, record: Record, graph: Rerun, path: str) -> bool:
        chunks = [graph.chunk(key) for key in states_of(record, [path])]
        try:
            policy.refuse_disabled(
                ctx, [n for c in chunks for n in (c.function, c.declaration.sls)]
            )
        except policy.DisabledError as error:
            self.fates[path] = (WITHHELD, str(error))
        return path not in self.fates

    def _recorded(self, seconds: float) -> dict[str, Any] | None:
        counts = counts_of(self._results)
        errors = sorted({why for fate, why in self.fates.values() if fate == FAILED})
        if not (counts["changed"] or counts["failed"] or errors):
            return None
        from localsalt.gitops.records import history

        drifted = [subject(p) for p, (fate, _) in self.fates.items() if fate in (REPAIRED, FAILED)]
        if counts["failed"]:
            outcome = "failed"
        elif errors:
            outcome = "not applied"
        else:
            outcome = "converged"
        named = ", ".join(drifted[:5])
        if len(drifted) > 5:
            named += f" and {len(drifted) - 5} more"
        headline = "Repaired" if outcome == "converged" else "Could not fully repair"
        totals = f"{counts['changed']} changed, {counts['failed']} failed, in {seconds:.1f} s"
        results = self._results if self._knows_every_secret() else _bare(self._results)
        facts: dict[str, Any] = {
            "revision": pins_as_data(self._revision),
            "kind": "drift repair",
            "seconds": round(seconds, 3),
            "drifted": drifted[:200],
            "summary": "; ".join([f"{headline} {named}: {totals}", *errors[:3]]),
        }
        facts = self._secrets.mask_data(facts) | history.state_facts(results, self._secrets)
        history.update(self._config, history.begin(self._config, Trigger.WATCH), outcome, facts)
        return {**facts, "outcome": outcome}

    def _knows_every_secret(self) -> bool:
        """Decrypt the whole pillar, and say whether that worked.

        A diff or a command's output may hold one that the repair had no need to decrypt.
        """
        try:
            for ctx in self._contexts:
                ctx.pillar.items()
        except LocalsaltError:
            return False
        return True


def _bare(results: dict[str, Result]) -> dict[str, Result]:
    return {
        tag: result | {"comment": "", "changes": dict.fromkeys(result["changes"], "...")}
        for tag, result in results.items()
    }


def _adopt(ctx: Context, record: Record, key: str, paths: Collection[str]) -> None:
    """Add a state's new paths to the record.

    The state of a folder covers the files that have come into it since.
    """
    known = record.steps[key]
    for path in sorted(set(paths).difference(known.paths)):
        if ctx.secrets.mask(path) == path and len(known.paths) <= MOST_PATHS:
            known.paths.append(path)
            record.looks.setdefault(path, "")


def _fate(results: list[Result]) -> tuple[str, str]:
    for result in results:
        if result["result"] is False:
            return FAILED, str(result["comment"]).partition("\n")[0]
    return (REPAIRED if any(result["changes"] for result in results) else SOUND), ""


def _in_transition(paths: list[str]) -> list[str]:
    """The paths of the services that systemd is starting, stopping or about to restart."""
    units = {path: unit for path in paths if (unit := unit_at(path))}
    if not units:
        return []
    done = commands.run(["systemctl", "show", "-p", "ActiveState,Job", "--", *units.values()])
    blocks = done.stdout.strip().split("\n\n")
    shown = (dict(line.partition("=")[::2] for line in block.splitlines()) for block in blocks)
    return [
        path
        for path, unit in zip(units, shown, strict=False)
        if unit.get("Job") or unit.get("ActiveState", "failed") not in _SETTLED
    ]
