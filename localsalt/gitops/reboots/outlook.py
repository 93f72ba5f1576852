"""What a host's reboots look like from outside a cycle: for `status`, and for the agent."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import Any

from localsalt.core.config import Config
from localsalt.gitops.reasons import Reason, Why
from localsalt.gitops.reboots.plan import Plan, read_plan
from localsalt.gitops.reboots.probation import read_probation
from localsalt.gitops.revisions import controls
from localsalt.gitops.revisions.ledger import Pins, name_of
from localsalt.host import reboots
from localsalt.host.reboot_causes import Cause, in_words, predates_this_boot, present_causes


def seconds_until_a_cycle(config: Config) -> float:
    """How soon a cycle is needed: to reboot, to look at a new cause, or to judge a new boot."""
    if controls.is_held_to_dry_runs(config):
        return math.inf
    plan, probation = read_plan(config), read_probation(config)
    if probation and probation.has_booted():
        return 0
    if plan is None:
        return math.inf
    if plan.boot != reboots.boot_id():
        return 0 if plan.pending or plan.spent else math.inf
    if set(present_causes(config, may_ask_dnf=False)) - {*plan.pending, *plan.spent}:
        return 0
    if not plan.pending or plan.obstacle:
        return math.inf
    now = time.time()
    return plan.due_at(config.id, now) - now


class RebootOutlook:
    """The causes that hold now, and what is to become of them."""

    def __init__(self, config: Config, present: tuple[Cause, ...], plan: Plan | None) -> None:
        self._config = config
        self._plan = plan
        self._now = time.time()
        spent, pending = (plan.spent, plan.pending) if plan else ((), ())
        if plan and plan.boot != reboots.boot_id():  # no cycle has looked since the boot
            spent, pending = spent + pending, ()
            self._plan = Plan(window=plan.window)
        # One that is pending came in this boot, however old a step of the clock makes it look.
        passed_over = [it for it in present if it not in pending and predates_this_boot(config, it)]
        self.stuck = tuple(cause for cause in present if cause in spent or cause in passed_over)
        self.fresh = tuple(cause for cause in present if cause not in self.stuck)

    def as_data(self) -> dict[str, Any] | None:
        if not (self.fresh or self.stuck):
            return None
        plan = self._plan
        is_planned = bool(self.fresh) and plan is not None and not self._obstacle()
        return {
            "causes": list(map(str, self.fresh)),
            "did_not_help": list(map(str, self.stuck)),
            "automatic": is_planned,
            "window": plan.window.name if plan and plan.window else None,
            "at": round(max(self._due_at(), self._now)) if is_planned else None,
        }

    def reasons(self, on_probation: Pins = ()) -> Iterator[Why]:
        """What to tell a person. The words stay the same while the wait does."""
        if self.fresh:
            is_blocked = self._plan is not None and bool(self._obstacle() or self._plan.problem)
            code = Reason.REBOOT_BLOCKED if is_blocked else Reason.REBOOT_REQUIRED
            yield Why(code, (f"a reboot {self._when()}: {in_words(self.fresh)}",))
        if self.stuck:
            text = f"a boot has not helped, so none is tried again: {in_words(self.stuck)}"
            yield Why(Reason.REBOOT_DID_NOT_HELP if self._plan else Reason.REBOOT_REQUIRED, (text,))
        if on_probation:
            text = f"{name_of(on_probation)} is healthy only once its checks pass after the reboot"
            yield Why(Reason.AWAITING_REBOOT, (text,))

    def _when(self) -> str:
        plan, due_at = self._plan, self._due_at()
        if plan is None:
            return "is required"
        if obstacle := self._obstacle():
            return f"is required, but is not started ({obstacle})"
        at = controls.local_time(due_at)
        if plan.problem:
            return f"has failed ({plan.problem}), and is tried again from {at}"
        if plan.has_asked:
            return "has been started"
        if due_at <= self._now:
            return "is due now"
        return f"waits for the window {plan.window.name}, at {at}" if plan.window else f"is at {at}"

    def _due_at(self) -> float:
        return self._plan.due_at(self._config.id, self._now) if self._plan else 0

    def _obstacle(self) -> str:
        if controls.read_pause(self._config):
            return "the host is paused"
        if controls.is_held_to_dry_runs(self._config):
            return "`test` makes every run a dry run"
        return self._plan.obstacle if self._plan else ""
