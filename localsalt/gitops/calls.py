"""Puts state runs that are no cycle, such as `salt-call`'s, in the history and on the bus."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any

from localsalt.core.config import Config
from localsalt.core.context import Context, Key
from localsalt.core.registry import traits_by_name
from localsalt.core.trigger import Trigger
from localsalt.engine.job import Return, run_job

# The functions that declare `takes_run_lock`, for the agent's loop, which must not import them.
_RUNS = (
    "apply test highstate top sls sls_id single high low template template_str request run_request"
)
LOCKING = frozenset(f"state.{name}" for name in _RUNS.split())
# These run what their caller hands them, so a change says nothing of drift from the host's states.
_ONE_OFF = frozenset(
    f"state.{name}"
    for name in ("orchestrate", "orch", "single", "high", "low", "template", "template_str")
)
ORIGIN = Key[Mapping[str, str]]("the `user` and `jid` of a master's job")


def waits_for_the_lock(config: Config, name: str, kwargs: Mapping[str, Any]) -> bool:
    """Whether a call is a state run that queues behind another, rather than failing."""
    queue = config["state_queue"] if kwargs.get("queue") is None else kwargs["queue"]
    if not queue or kwargs.get("concurrent"):
        return False
    return traits_by_name("modules", name).takes_run_lock


def run_recorded(
    ctx: Context, trigger: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Return:
    """Make a call. A real state run goes in the history, and its return on the bus."""
    if not name.startswith("state.") or ctx.lookup("modules", name).outputter != "highstate":
        return run_job(ctx, name, args, kwargs)

    from localsalt.bus import standard_events
    from localsalt.gitops.revisions.controls import read_pause

    config = ctx.config
    if pause := read_pause(config):
        ctx.warn(f"this host is {pause}")
    is_dry = kwargs.get("test", config["test"]) or kwargs.get("mock")
    if is_dry or name in ("state.test", "state.request") or not ctx.live:
        return run_job(ctx, name, args, kwargs)
    jid = standard_events.jid_of(ctx)
    returned = _run_in_history(ctx, trigger, name, args, kwargs)
    if not Trigger(trigger).traits.agent_announces and not config.get("no_return_event"):
        job = standard_events.JobReturn(jid, name, args, kwargs, returned.value, returned.retcode)
        standard_events.announce_return(config, ctx.secrets, job, out="highstate")
    return returned


def _run_in_history(
    ctx: Context, trigger: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Return:
    from localsalt.engine.policy import HELD_BY
    from localsalt.gitops.records import history
    from localsalt.gitops.report import pins_as_data
    from localsalt.gitops.revisions.ledger import pins_of, read_ledger

    config = ctx.config
    entry = history.begin(config, f"{trigger} {name}", ctx.run.cache.get(ORIGIN))
    started = time.monotonic()
    outcome, results = "not applied", {}
    try:
        returned = run_job(ctx, name, args, kwargs)
        if isinstance(returned.value, dict) and ctx.run.cache.get(HELD_BY) is not None:
            outcome = "dry run"
        elif isinstance(returned.value, dict):
            outcome = "failed" if returned.retcode else "converged"
            results = returned.value
    except KeyboardInterrupt:
        outcome = "interrupted"
        raise
    finally:
        revision = pins_of(ctx.sources.revision if ctx.lazy_sources.loaded else ())
        # The ledger is a cycle's. Without one, this host does not know what it ran before.
        applied = read_ledger(config).applied
        kind = history.kind_of(revision if applied else (), applied, results)
        if kind == "drift repair" and name in _ONE_OFF:
            kind = "change"
        facts = {
            "revision": pins_as_data(revision),
            "kind": kind,
            "seconds": round(time.monotonic() - started, 3),
        }
        history.update(config, entry, outcome, facts | history.state_facts(results, ctx.secrets))
    return returned
